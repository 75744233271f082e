"""The covariance of stocks' returns: the market, principal components and each stock's own risk."""

from typing import NamedTuple

import numpy as np

from rankglu.risk.returns import Returns, day_weights
from rankglu.system.arrays import Floats, Mask

YEAR = 238  # trading days, as Qlib counts them
HALF_LIFE = 90  # days
COMPONENTS = 10
ROWS_PER_COMPONENT = 10  # stocks or days; with fewer, a component is mostly one stock's noise
# With these, the components of real indices are within 0.001 of the exact ones.
SEARCH_WIDTH, SEARCH_STEPS = 24, 3
QUIETEST = 0.005  # a day's volatility; a stock that hardly moves counts as having this much
# A stock with few bars is mostly new, and lively. Its own variance starts at twice the median.
PRIOR_DAYS, PRIOR_VARIANCE = 10, 2.0

# These two were set on 2017 and 2018, so that expected and realised tracking error agree.
SPECIFIC_SCALE = 1.1  # the components fit some noise, which leaves too little to each stock
SCORE_RISK = 0.11  # of the median stock's own volatility, for each unit of score


class Covariance(NamedTuple):
    """loadings @ loadings.T + diag(specific ** 2), for returns over a year."""

    loadings: Floats  # [stock, component]; they are uncorrelated, each with a variance of 1
    specific: Floats  # [stock]: the volatility that no component explains

    def times(self, weights: Floats) -> Floats:
        """Each stock's covariance with a portfolio."""
        product: Floats = self.loadings @ (weights @ self.loadings) + self.specific**2 * weights
        return product

    def volatility(self, weights: Floats) -> float:
        """Of active weights, this is the tracking error."""
        return float(np.sqrt(weights @ self.times(weights)))

    def with_scores(self, scores: Floats, is_member: Mask) -> Covariance:
        """With the day's standardised scores as one more component.

        Stocks with like scores do well or badly together, as the day's IC goes up and down. Past
        returns cannot show that, since the scores keep changing, and an optimiser would take it
        for a gain without risk. Saxena and Stubbs call this the alpha alignment factor.
        """
        size = SCORE_RISK * np.median(self.specific[is_member])
        return Covariance(np.column_stack([self.loadings, size * scores]), self.specific)


def estimate_covariance(returns: Returns, is_member: Mask) -> Covariance:
    """On a day without a return, a stock moves with the market.

    The components come from the members alone, so other holdings change no member's risk.
    """
    daily, is_known = returns.daily, returns.is_known
    market = daily[is_member].sum(axis=0) / is_known[is_member].sum(axis=0, dtype=np.float32)
    weights = day_weights(len(market), HALF_LIFE)
    over_market = (daily - market) * np.sqrt(weights)
    over_market[~is_known] = 0
    total = np.vecdot(over_market, over_market)

    members = over_market[is_member]
    members /= np.sqrt(total[is_member, None]).clip(min=QUIETEST)
    count = min(COMPONENTS, min(members.shape) // ROWS_PER_COMPONENT)
    largest = largest_eigenvectors(members.T @ members, count)
    market *= np.sqrt(weights)
    components = np.linalg.qr(np.column_stack([market, largest]))[0]  # [day, component]

    explained = over_market @ components
    unexplained = (total - np.vecdot(explained, explained)).clip(min=0).astype(float)
    known_share, prior = is_known @ weights, PRIOR_DAYS * weights[-1]
    usual = max(np.median(unexplained[is_member] / known_share[is_member]), QUIETEST**2)
    variance = (unexplained + prior * PRIOR_VARIANCE * usual) / (known_share + prior)
    loadings = (explained + market @ components).astype(float)
    return Covariance(loadings * YEAR**0.5, SPECIFIC_SCALE * np.sqrt(variance * YEAR))


def largest_eigenvectors(gram: Floats, count: int) -> Floats:
    """As columns, the largest first. Subspace iteration takes a third of the time of `eigh`."""
    gram = gram.astype(float)
    square, basis = gram @ gram.T, gram[:, -SEARCH_WIDTH:]  # NumPy halves the work for x @ x.T
    fourth_power = square @ square.T
    for _ in range(SEARCH_STEPS):
        basis = np.linalg.qr(fourth_power @ (fourth_power @ basis))[0]
    vectors: Floats = basis @ np.linalg.eigh(basis.T @ gram @ basis)[1]
    return vectors[:, ::-1][:, :count].astype(np.float32)

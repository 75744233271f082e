"""The risk model of one evening: a covariance, a benchmark and exposures, from no later bar."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import NamedTuple, Self

import numpy as np

from rankglu.errors import DataError, InputError
from rankglu.market.bars import Bars, Field
from rankglu.market.exchange import INDICES
from rankglu.market.market import Market
from rankglu.risk.benchmark import ESTIMATE_ERROR, IndexWeights, estimated_weights, given_weights
from rankglu.risk.covariance import Covariance, estimate_covariance
from rankglu.risk.exposures import styles_of
from rankglu.risk.returns import DAYS_READ, FIELDS, Returns
from rankglu.scoring.statistics import csnorm
from rankglu.system.arrays import Floats, Mask
from rankglu.system.cores import one_blas_thread

FEWEST_DAYS = 40  # of returns
MEMBERS, GIVEN_WEIGHTS = "the equal-weighted members", "the index weights"
LEAST_OVERLAP = 0.5  # of the given weights, in members; with less they are another index's
WIDEST_SCORE = 3.0  # standard deviations


class TooFewBarsError(DataError):
    """The data has too little history for a risk model."""


class Benchmark(NamedTuple):
    name: str
    weights: Floats  # [stock]
    error: float = 0.0  # the tracking error of estimated weights against the true index
    dated: date | None = None  # of given weights


class RiskModel(NamedTuple):
    """Arrays are [stock]. Weights are shares of the account, and the rest of it is cash."""

    place: Mapping[str, int]
    is_member: Mask
    covariance: Covariance
    benchmark: Benchmark
    styles: Floats  # [stock, style]
    scores: Floats  # standardised; 0 for a stock without one

    @property
    def betas(self) -> Floats:
        """Against the benchmark."""
        with_benchmark = self.covariance.times(self.benchmark.weights)
        betas: Floats = with_benchmark / (self.benchmark.weights @ with_benchmark)
        return betas

    def array(self, by_stock: Mapping[str, float]) -> Floats:
        """0 for the stocks that `by_stock` lacks."""
        values = np.zeros(len(self.place))
        values[[self.place[name] for name in by_stock]] = list(by_stock.values())
        return values

    def scored(self, ranked: Sequence[str], scores: Floats) -> Self:
        """With the day's scores, which carry a risk of their own."""
        # One wild score would otherwise make all the others look equal.
        low, high = np.quantile(scores, [0.05, 0.95])
        scores = scores.clip(2 * low - high, 2 * high - low) if high > low else scores
        own = np.zeros(len(self.place))
        own[[self.place[name] for name in ranked]] = csnorm(scores)
        own = own.clip(-WIDEST_SCORE, WIDEST_SCORE)
        covariance = self.covariance.with_scores(own, self.is_member)
        return self._replace(covariance=covariance, scores=own)

    def tracking_error(self, weights: Floats) -> float:
        active = weights - self.benchmark.weights
        return math.hypot(self.covariance.volatility(active), self.benchmark.error)


def read_for_risk(
    market: Market,
    universe: str,
    named: Iterable[str],
    rows: range,
    index_weights: IndexWeights | None,
    fields: Collection[Field] = FIELDS,
) -> Bars:
    """From a year before `rows`: the named stocks in order, then other members and constituents."""
    members = market.membership(universe).during(market.calendar.days[rows.start : rows.stop])
    others = set(members).union(*(index_weights or {}).values()).difference(names := [*named])
    return market.bars([*names, *sorted(others)], range(rows.start - DAYS_READ, rows.stop), fields)


class RiskData:
    """The bars behind the risk model of each day of a period."""

    def __init__(
        self,
        market: Market,
        universe: str,
        instruments: Iterable[str],
        rows: range,
        index_weights: IndexWeights | None = None,
        bars: Bars | None = None,  # from `read_for_risk`, if they are at hand
    ) -> None:
        self.universe, self.rows, self.index_weights = universe, rows, index_weights
        self._calendar, days = market.calendar, market.calendar.days[rows.start : rows.stop]
        bars = bars or read_for_risk(market, universe, instruments, rows, index_weights)
        self.place = {name: stock for stock, name in enumerate(bars.instruments)}
        self.is_member = market.membership(universe).contains(bars.instruments, days)
        self.returns = Returns.of(bars)
        self._index = None
        if index := INDICES.get(universe.lower()):
            name = index.instrument
            self._index = name, Returns.of(market.bars([name], bars.rows, FIELDS))

    @one_blas_thread()
    def model(self, column: int) -> RiskModel:
        """At the close of `rows[column]`. Raises TooFewBarsError."""
        returns = self.returns.year_to(column)
        is_member = self.is_member[:, column] & returns.is_known.any(axis=1)
        has_returns = returns.is_known[is_member].any(axis=0)
        if (days := np.count_nonzero(has_returns)) < FEWEST_DAYS:
            raise TooFewBarsError(
                f"Risk is estimated from at least {FEWEST_DAYS} days of returns, and on "
                f"{self._calendar[self.rows[column]]} the members of {self.universe} have {days}. "
                "Add earlier bars."
            )
        with_data = returns if days == DAYS_READ else returns.part(np.s_[:, has_returns])
        with ThreadPoolExecutor(1) as pool:  # BLAS has one thread, so this uses a second core
            covariance = pool.submit(estimate_covariance, with_data, is_member)
            benchmark = self._benchmark(column, returns, is_member)
            styles, no_scores = styles_of(returns, is_member), np.zeros(len(self.place))
        return RiskModel(self.place, is_member, covariance.result(), benchmark, styles, no_scores)

    def returns_on(self, columns: range) -> Floats:
        """[stock, day], with dividends; 0 on a day without a sound bar."""
        period = self.returns.daily[:, -len(self.rows) :]
        return period[:, columns.start : columns.stop].astype(float)

    def returns_of_given_weights(self) -> Floats:
        """On each day, from the weights of the evening before; 0 on the first day."""
        returns = self.returns_on(range(1, len(self.rows))).T
        return np.array([0, *(self._given(n).weights @ each for n, each in enumerate(returns))])

    def _benchmark(self, column: int, returns: Returns, is_member: Mask) -> Benchmark:
        if self.index_weights:
            return self._given(column)
        if self._index:
            name, index = self._index[0], self._index[1].year_to(column).part(0)
            if index.is_known[-FEWEST_DAYS:].all():
                weights = np.zeros(len(self.place))
                weights[is_member] = estimated_weights(returns.part(is_member), index)
                return Benchmark(name, weights, ESTIMATE_ERROR)
        return Benchmark(MEMBERS, is_member / is_member.sum())

    def _given(self, column: int) -> Benchmark:
        days = self._calendar.days[: self.rows[column] + 1]
        daily = self.returns.year_to(column).daily
        weights, dated = given_weights(self.index_weights or {}, self.place, daily, days)
        if (overlap := weights[self.is_member[:, column]].sum()) < LEAST_OVERLAP:
            raise InputError(
                f"Members of {self.universe} have only {overlap:.0%} of the index weights of "
                f"{dated}. Give this universe's weights, or choose that index's universe."
            )
        return Benchmark(GIVEN_WEIGHTS, weights, dated=dated)

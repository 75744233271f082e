"""A backtested portfolio's risk over time, and how much of its return its exposures explain."""

from contextlib import suppress

import numpy as np
import pandas as pd

from rankglu.evaluation.trading import Trading
from rankglu.risk.covariance import YEAR
from rankglu.risk.exposures import STYLES
from rankglu.risk.model import RiskModel, TooFewBarsError
from rankglu.risk.statement import active_by_industry, figures_of, portfolio_risk
from rankglu.system.arrays import Floats

MEASURED_EVERY = 20  # trading days; each measurement needs a new risk model
EXPOSURES = ("beta", *STYLES)


class RiskHistory:
    def __init__(self, trading: Trading) -> None:
        self._trading, track = trading, trading.held
        industries, days = trading.account.industries, track.days.index
        figures, by_industry, explained = {}, [], []
        for row in range(0, len(days), MEASURED_EVERY):
            with suppress(TooFewBarsError):
                model = trading.risk_model(row + 1)  # the track starts on the second day
                weights = np.zeros((len(days[row : row + MEASURED_EVERY]), len(model.place)))
                weights[:, : track.weights.shape[1]] = track.weights[row : row + MEASURED_EVERY]
                figures[days[row]] = figures_of(portfolio_risk(model, weights[0], {}))
                by_industry.append(active_by_industry(model, weights[0], industries))
                explained.append(self._explained(model, weights, row))
        # On each day that is measured: the expected tracking error and the exposures.
        self.figures = pd.DataFrame.from_dict(figures, orient="index").rename_axis("date")
        # Each industry's mean weight over the benchmark's, the furthest from 0 first.
        self.industries = (
            pd.DataFrame(by_industry).fillna(0).mean().sort_values(key=lambda w: -abs(w))
        )
        # On every day: the return over the benchmark that each exposure brought.
        parts = pd.concat(explained) if explained else pd.DataFrame()
        self.explained = parts.reindex(days).fillna(0)

    def _explained(self, model: RiskModel, weights: Floats, row: int) -> pd.DataFrame:
        """For the day after each row of `weights`.

        Each day the members' returns are regressed on their exposures. That gives what a unit of
        each exposure earned, and the portfolio earned that times its own exposure.
        """
        trading, is_member = self._trading, model.is_member
        days = trading.held.days.index[row + 1 : row + 1 + len(weights)]
        active = weights[: len(days)] - model.benchmark.weights
        returns = trading.risk_data.returns_on(range(row + 2, row + 2 + len(days)))[is_member]

        own = pd.Series([trading.account.industries.get(name) for name in model.place])
        in_industry = pd.get_dummies(own).to_numpy(float)
        exposures = np.column_stack([model.betas, model.styles, in_industry])
        exposures -= exposures[is_member].mean(axis=0)
        market = returns.mean(axis=0)
        earned = np.linalg.lstsq(exposures[is_member], returns - market)[0]
        parts = (active @ exposures) * earned.T  # [day, exposure]

        explained = pd.DataFrame(parts[:, : len(EXPOSURES)], days, list(EXPOSURES))
        explained["beta"] += active.sum(axis=1) * market  # cash misses the market's move
        if in_industry.size:
            explained["industries"] = parts[:, len(EXPOSURES) :].sum(axis=1)
        return explained


def realised_tracking_error(daily_excess: pd.Series) -> float:
    return float(daily_excess.std() * YEAR**0.5)


def expected_tracking_error(figures: pd.DataFrame) -> float:
    """Over a period. Variances add up, so this is the root of the mean square."""
    return float((figures["tracking_error"] ** 2).mean() ** 0.5)

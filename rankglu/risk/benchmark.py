"""A benchmark's weights on one day: from the user's table, or estimated from the index's bars."""

from collections.abc import Mapping
from datetime import date

import numpy as np

from rankglu.errors import InputError
from rankglu.risk.covariance import QUIETEST
from rankglu.risk.returns import DAYS_READ, Returns, day_weights
from rankglu.system.arrays import Days, Floats

IndexWeights = Mapping[date, Mapping[str, float]]  # each date's add up to 1

# Set on 2016 to 2018, where the estimated weights missed each index by 0.7% a year.
HALF_LIFE, RIDGE, ESTIMATE_ERROR = 60, 0.2, 0.007


def estimated_weights(members: Returns, index: Returns) -> Floats:
    """The weights that best give the index's daily returns, by ridge regression.

    A year has fewer days than most indices have members. So the regression starts from amount over
    variance, which is about proportional to a stock's market value, and moves only where it must.
    """
    first_guess = members.mean_amount() / members.mean_square().clip(QUIETEST**2)
    has_guess = first_guess > 0
    first_guess[~has_guess] = 0 if has_guess.any() else 1
    first_guess /= first_guess.sum()

    returns, target = members.daily, index.daily
    emphasis = np.sqrt(day_weights(len(target), HALF_LIFE)) * index.is_known
    # A stock that has risen since a day had less weight on that day.
    returns = returns * (emphasis * _growth_since(target)) / _growth_since(returns)
    moved = returns * first_guess[:, None].astype(np.float32)
    gram = (moved.T @ moved).astype(float)
    gram += np.eye(len(gram)) * (RIDGE * gram.diagonal().mean() or 1)
    missed = target * emphasis - moved.sum(axis=0)
    correction = moved @ np.linalg.solve(gram, missed).astype(np.float32)
    weights: Floats = (first_guess * (1 + correction)).clip(min=0)
    weights /= weights.sum()
    return weights


def given_weights(
    table: IndexWeights, place: Mapping[str, int], daily: Floats, days: Days
) -> tuple[Floats, date]:
    """The newest weights on or before the last of `days`, moved with prices since; and their date.

    `daily` has each stock's returns, and its last columns are those of `days`.
    """
    today = days[-1].item()
    if (dated := max((day for day in table if day <= today), default=None)) is None:
        raise InputError(
            f"The index weights start on {min(table)}, after {today}. Add earlier ones: later "
            "weights would show the future."
        )
    if (age := len(days) - int(days.searchsorted(np.datetime64(dated), "right"))) >= DAYS_READ:
        raise InputError(
            f"On {today} the index weights of {dated} are over a year old. Add newer ones."
        )
    weights = np.zeros(len(place))
    weights[[place[name] for name in table[dated]]] = list(table[dated].values())
    weights *= (1 + daily[:, daily.shape[1] - age :]).prod(axis=1)
    return weights / weights.sum(), dated


def _growth_since(returns: Floats) -> Floats:
    """From the close before each day to the last close."""
    return (1 + returns)[..., ::-1].cumprod(axis=-1)[..., ::-1]

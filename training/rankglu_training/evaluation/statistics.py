"""Uncertainty of a mean of daily figures. Labels overlap, so days are not independent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.regression.linear_model import OLS

LAGS = 5


class Mean(NamedTuple):
    value: float
    low: float  # of the 95% interval
    high: float
    p: float  # that it is 0


def newey_west(daily: ArrayLike, lags: int = LAGS) -> Mean:
    """On daily differences, `p` is the Diebold-Mariano test."""
    values = np.asarray(daily, dtype=float)
    if len(values) <= lags + 1 or np.ptp(values) == 0:
        return Mean(float(values.mean()), math.nan, math.nan, math.nan)
    fitted = OLS(values, np.ones(len(values))).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    low, high = fitted.conf_int()[0]
    return Mean(float(fitted.params[0]), float(low), float(high), float(fitted.pvalues[0]))


def paired_t(differences: ArrayLike) -> float:
    values = np.asarray(differences)
    return float(stats.ttest_1samp(values, 0).pvalue) if np.ptp(values) else math.nan


def wilcoxon(differences: ArrayLike) -> float:
    values = np.asarray(differences)
    return float(stats.wilcoxon(values).pvalue) if np.ptp(values) else math.nan

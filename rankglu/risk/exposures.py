"""Each stock's size, volatility and momentum, in standard deviations from the members' mean."""

import numpy as np

from rankglu.risk.returns import Returns
from rankglu.scoring.statistics import spread
from rankglu.system.arrays import Floats, Mask

STYLES = ("size", "volatility", "momentum")
RECENT_DAYS = 60  # for size and volatility
REVERSAL_DAYS = 20  # momentum leaves out the last month, whose moves tend to reverse
WIDEST = 3.0  # standard deviations, so that one odd stock does not make a portfolio's exposure


def styles_of(returns: Returns, is_member: Mask) -> Floats:
    """[stock, style]. A stock without the bars for a style counts as average."""
    recent = returns.part(np.s_[:, -RECENT_DAYS:])
    with np.errstate(divide="ignore"):
        size, volatility = np.log(recent.mean_amount()), np.log(recent.mean_square())
    momentum = np.log((1 + returns.daily[:, :-REVERSAL_DAYS]).prod(axis=1))
    return np.column_stack([_standardised(raw, is_member) for raw in (size, volatility, momentum)])


def _standardised(values: Floats, is_member: Mask) -> Floats:
    is_known = np.isfinite(values)
    if not len(members := values[is_member & is_known].astype(float)):
        return np.zeros(len(values))
    z_scores: Floats = np.where(is_known, (values - members.mean()) / spread(members), 0)
    return z_scores.clip(-WIDEST, WIDEST)

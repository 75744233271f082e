"""The `year` family: slow figures from about a year of bars, in no unit of price or volume.

The checks look only at the last 68 days, so a flagged bar here is a missing value. Prices may go
on at another level after such a bar, so every figure is built from daily returns.
"""

from collections.abc import Mapping

import numpy as np

from rankglu.features.recent_days import Columns, day_by_day, log_ratio
from rankglu.market.bars import Bars, Field
from rankglu.quality.raw_checks import UNIT_JUMP
from rankglu.system.arrays import Floats, Mask, carried_forward, jumps, median_of_rows

FIELDS: tuple[Field, ...] = ("open", "close", "volume")
LOOKBACK = 259  # the days before the year give its first return, and the evidence for its flags
YEAR, MONTH = 240, 20
FEWEST_DAYS = YEAR // 2  # with a return; a stock with fewer has only TRADED240
FEWEST_WITH_YEAR = 1 / 3  # of the stocks; with fewer, the data is too short and the family absent

NAMES = (
    *("MOMENTUM120", "MOMENTUM240", "SAME_MONTH", "BELOW_HIGH240", "ABOVE_LOW240"),
    *("EXCESS240", "EXCESS_STD240", "OVERNIGHT240"),
    *("VALUE20", "VALUE60", "QUIET_VALUE240", "TRADED240"),
)


def year(bars: Bars, wanted: Mask) -> Floats:
    fields: tuple[Field, ...] = (*FIELDS, "flag", "evidence")
    return day_by_day(_columns, len(NAMES), fields, bars, wanted, LOOKBACK)


def _columns(bars: Mapping[Field, Floats]) -> Columns:
    """Series are [day, stock], oldest first."""
    # As in the checks, a flag counts only if its evidence lies within the bars that are read.
    is_flagged = ~np.isnan(bars["flag"]) & ~(bars["evidence"] > np.arange(LOOKBACK + 1)[:, None])
    close = np.where(is_flagged, np.inf, bars["close"])  # unlike NaN, it is carried forward
    close, last_close = close[-YEAR:], carried_forward(close.T).T[-YEAR - 1 : -1]
    known = np.isfinite(close) & np.isfinite(last_close)
    if known[0].mean() < FEWEST_WITH_YEAR:
        yield np.full((len(NAMES), known.shape[1]), np.nan, dtype=np.float32)
        return
    close, last_close = (np.where(known, each, np.nan) for each in (close, last_close))
    days = known.sum(axis=0, dtype=np.float32)
    returns = log_ratio(close, last_close)
    figures = [
        *_trend(returns, known),
        *_against_market(returns, known),
        log_ratio(bars["open"][-YEAR:], last_close).sum(axis=0) / days,
        *_traded_value(_in_one_unit(close * bars["volume"][-YEAR:], is_flagged[-YEAR:])),
    ]
    yield np.where(days >= FEWEST_DAYS, np.stack(figures), np.nan)
    yield days / YEAR


def _trend(returns: Floats, known: Mask) -> Columns:
    level = returns.cumsum(axis=0)
    yield returns[-YEAR // 2 : -MONTH].sum(axis=0)
    yield level[-MONTH - 1]
    yield np.where(known[:MONTH].any(axis=0), level[MONTH - 1], np.nan)
    yield level[-1] - level.max(axis=0)
    yield level[-1] - level.min(axis=0)


def _against_market(returns: Floats, known: Mask) -> Columns:
    market = returns.sum(axis=1) / np.maximum(known.sum(axis=1, dtype=np.float32), 1)
    excess, days = returns - market[:, None] * known, known.sum(axis=0, dtype=np.float32)
    mean = excess.sum(axis=0) / days
    yield mean
    yield np.log((excess * excess).sum(axis=0) / days - mean * mean) / 2


def _in_one_unit(value: Floats, is_flagged: Mask) -> Floats:
    """After a flagged bar, prices or volumes may go on in another unit. Earlier days get it too."""
    for day in np.flatnonzero(is_flagged.any(axis=1)):
        stocks = np.flatnonzero(is_flagged[day])
        before, after = value[:day][-MONTH:, stocks], value[day:][:MONTH, stocks]
        change = median_of_rows(after.T) / median_of_rows(before.T)
        value[:day, stocks] *= np.where(jumps(change, UNIT_JUMP), change, 1)
    return value


def _traded_value(value: Floats) -> Columns:
    """Close times volume stands for amount, which some data lacks."""
    known = value > 0
    filled = np.where(known, value, 0)
    month, quarter, whole = (
        filled[-days:].sum(axis=0) / known[-days:].sum(axis=0, dtype=np.float32)
        for days in (MONTH, 3 * MONTH, YEAR)
    )
    ordered = np.sort(value.T.copy(), axis=1)  # NaN comes last
    tenth = ordered[np.arange(len(ordered)), known.sum(axis=0) // 10]
    for level in (month, quarter, tenth):
        yield np.log(level / whole)

"""The daily returns and amounts that risk is estimated from."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rankglu.market.bars import Bars
from rankglu.market.market import Market
from rankglu.system.arrays import Floats, latest, take_days

DAYS_READ = 250  # up to and with the day whose risk is estimated
LARGEST_MOVE = 0.3  # the widest price limit. A first day's jump says little about later days.


class Returns(NamedTuple):
    """Both arrays are [stock, day], and NaN on a day without a sound bar."""

    daily: Floats  # since the last bar; also NaN if that bar is flagged
    amounts: Floats  # in yuan

    @classmethod
    def read(cls, market: Market, instruments: Sequence[str], rows: range) -> Self:
        """With the days before `rows` that its first day needs."""
        span = range(rows.start - DAYS_READ, rows.stop)
        bars = market.bars(instruments, span, ["amount", "volume"])
        close = np.where(bars.flagged, np.float32(np.nan), bars["close"])
        before = take_days(close, latest(bars.traded | bars.flagged))
        daily = (close[:, 1:] / before[:, :-1] - 1).clip(-LARGEST_MOVE, LARGEST_MOVE)
        return cls(daily, sound_amounts(bars)[:, 1:])

    def known_on(self, column: int) -> Returns:
        """The days up to and with `rows[column]`, and none after it."""
        return Returns(*(each[:, column : column + DAYS_READ] for each in self))


def sound_amounts(bars: Bars) -> Floats:
    """Volume times the close stands in where the data has no amount. NaN if neither is known."""
    amounts = np.where(bars["amount"] > 0, bars["amount"], bars["volume"] * bars["close"])
    return np.where(bars.traded & ~bars.flagged & (amounts > 0), amounts, np.float32(np.nan))


def day_weights(days: int, half_life: float) -> Floats:
    """Oldest first. They add up to 1."""
    weights: Floats = 0.5 ** (np.arange(days, dtype=np.float32)[::-1] / half_life)
    weights /= weights.sum()
    return weights


def mean_of_known(values: Floats) -> Floats:
    """Of each row; NaN for a row without any value."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    mean: Floats = zero_filled(values).sum(axis=1) / np.where(counts, counts, np.nan)
    return mean


def zero_filled(values: Floats) -> Floats:
    """Several times faster than `np.nan_to_num`."""
    return np.where(np.isnan(values), 0, values)

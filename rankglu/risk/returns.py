"""The daily returns and amounts that risk is estimated from."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rankglu.market.bars import Bars, Field
from rankglu.market.market import Market
from rankglu.system.arrays import Floats, carried_forward

FIELDS: tuple[Field, ...] = ("amount", "volume")
DAYS_READ = 250  # up to and with the day whose risk is estimated
LARGEST_MOVE = 0.3  # the widest price limit. A first day's jump says little about later days.


class Returns(NamedTuple):
    """Both arrays are [stock, day], and NaN on a day without a sound bar."""

    daily: Floats  # since the last bar; also NaN if that bar is flagged
    amounts: Floats  # in yuan

    @classmethod
    def read(cls, market: Market, instruments: Sequence[str], rows: range) -> Self:
        """With the days before `rows` that its first day needs."""
        return cls.of(market.bars(instruments, range(rows.start - DAYS_READ, rows.stop), FIELDS))

    @classmethod
    def of(cls, bars: Bars) -> Self:
        """From the second day of the bars on."""
        close = bars["close"].copy()
        close[bars.flagged] = -1  # not NaN, or the next return would reach back past the bad bar
        before, close = carried_forward(close)[:, :-1], close[:, 1:]
        daily = (close / before - 1).clip(-LARGEST_MOVE, LARGEST_MOVE)
        daily[(before < 0) | (close < 0)] = np.nan
        return cls(daily, sound_amounts(bars)[:, 1:])

    def known_on(self, column: int) -> Returns:
        """The days up to and with `rows[column]`, and none after it."""
        return Returns(*(each[:, column : column + DAYS_READ] for each in self))


def sound_amounts(bars: Bars) -> Floats:
    """Volume times the close stands in where the data has no amount. NaN if neither is known."""
    amounts = bars["volume"] * bars["close"]
    np.copyto(amounts, bars["amount"], where=bars["amount"] > 0)
    amounts[~bars.traded | bars.flagged | (amounts <= 0)] = np.nan
    return amounts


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
    filled = values.copy()
    np.copyto(filled, 0, where=np.isnan(values))
    return filled

"""The daily returns and amounts that risk is estimated from."""

from typing import Any, NamedTuple, Self

import numpy as np

from rankglu.market.bars import Bars, Field
from rankglu.system.arrays import Floats, Mask, carried_forward

FIELDS: tuple[Field, ...] = ("amount", "volume")
DAYS_READ = 250  # up to and with the day whose risk is estimated
LARGEST_MOVE = 0.3  # the widest price limit. A first day's jump says little about later days.


class Returns(NamedTuple):
    """Each array is [stock, day]. An unknown value is 0, so that sums and products pass over it."""

    daily: Floats  # since the last bar
    is_known: Mask  # False without a sound bar, and after a flagged one
    amounts: Floats  # in yuan

    @classmethod
    def of(cls, bars: Bars) -> Self:
        """From the second day of the bars on."""
        close = bars["close"].copy()
        close[bars.flagged] = -1  # not NaN, or the next return would reach back past the bad bar
        before, close = carried_forward(close)[:, :-1], close[:, 1:]
        daily = (close / before - 1).clip(-LARGEST_MOVE, LARGEST_MOVE)
        is_known = (before > 0) & (close > 0)
        daily[~is_known] = 0
        return cls(daily, is_known, sound_amounts(bars)[:, 1:])

    def part(self, cells: Any) -> Returns:
        """`cells` is any index of NumPy's."""
        return Returns(self.daily[cells], self.is_known[cells], self.amounts[cells])

    def year_to(self, column: int) -> Returns:
        """The days up to and with a period's column, and none after it."""
        return self.part(np.s_[:, column : column + DAYS_READ])

    def mean_amount(self) -> Floats:
        return _per_day(self.amounts.sum(axis=1), self.amounts > 0)

    def mean_square(self) -> Floats:
        return _per_day(np.vecdot(self.daily, self.daily), self.is_known)


def sound_amounts(bars: Bars) -> Floats:
    """Volume times the close stands in where the data has no amount. 0 if neither is known."""
    amounts = bars["volume"] * bars["close"]
    np.copyto(amounts, bars["amount"], where=bars["amount"] > 0)
    amounts[~(bars.traded & ~bars.flagged & (amounts > 0))] = 0
    return amounts


def day_weights(days: int, half_life: float) -> Floats:
    """Oldest first. They add up to 1."""
    weights: Floats = 0.5 ** (np.arange(days, dtype=np.float32)[::-1] / half_life)
    weights /= weights.sum()
    return weights


def _per_day(totals: Floats, is_counted: Mask) -> Floats:
    """NaN for a stock with no day that counts."""
    days = is_counted.sum(axis=1, dtype=np.int16)
    means: Floats = totals / np.where(days, days, np.nan)
    return means

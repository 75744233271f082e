"""Lot sizes, limit prices, commission and stamp duty."""

import math
from datetime import date
from typing import Any, NamedTuple

from rankglu.market.instruments import canonical
from rankglu.system.arrays import Integers, Mask
from rankglu.system.cache import cached_if_short

WHOLE = 10_000  # basis points


class Lot(NamedTuple):
    """An order is for `least` shares or more, in steps, and for `most` at most."""

    least: int
    step: int
    most: int

    def within(self, shares: float) -> int:
        """The largest purchase of no more than `shares`; 0 if there is none."""
        return int(shares // self.step) * self.step if shares >= self.least else 0

    def covering(self, shares: float, held: int) -> int:
        """The smallest sale of no fewer than `shares`. An odd lot goes only with all the rest."""
        return min(max(-int(-shares // self.step) * self.step, self.least), held)

    def split(self, shares: int) -> list[tuple[int, int]]:
        """Each size of order, and how many orders have it. The last has any odd lot.

        They are as few as the board takes, and about equal.
        """
        if shares <= self.most:
            return [(shares, 1)]
        each = math.ceil(shares / (math.ceil(shares / self.most) * self.step)) * self.step
        count, rest = divmod(shares, each)
        if 0 < rest < self.least:
            return [(each, count - 1), (each - self.least, 1), (rest + self.least, 1)]
        return [(each, count), (rest, int(rest > 0))]


# By the start of a name; the longer match counts. The largest sizes are those of limit orders.
LOTS = {
    "SH68": Lot(200, 1, 100_000),
    "SZ30": Lot(100, 100, 300_000),
    "BJ": Lot(100, 1, 1_000_000),
    "SH": Lot(100, 100, 1_000_000),
    "SZ": Lot(100, 100, 1_000_000),
}
SINGLE_SHARES = Lot(1, 1, 10**18)

# From which day A-shares pay what share of a purchase, and of a sale. Newest first.
STAMP_DUTY = (
    (date(2023, 8, 28), 0.0, 0.0005),
    (date(2008, 9, 19), 0.0, 0.001),
    (date(2008, 4, 24), 0.001, 0.001),
    (date(2007, 5, 30), 0.003, 0.003),
    (date(2005, 1, 24), 0.001, 0.001),
    (date.min, 0.002, 0.002),
)


@cached_if_short
def lot_of(instrument: str) -> Lot:
    name = canonical(instrument)
    if len(name) == 8 and name[2:].isdigit():
        return LOTS.get(name[:4]) or LOTS.get(name[:2], SINGLE_SHARES)
    return SINGLE_SHARES


def limit_cents[Cents: (int, Integers)](
    close: Cents, points: Cents, inward: bool | Mask
) -> tuple[Cents, Cents]:
    """The lowest and the highest price within so many basis points of a close, all in cents.

    Shanghai and Shenzhen round half up, which floats get wrong: 7.25 may fall to 6.53. Beijing
    rounds `inward`, toward the close. A price may always move by one cent.
    """
    half: Any = WHOLE // 2 * (1 - inward)
    lowest = (close * (WHOLE - points) + half + (WHOLE - 1) * inward) // WHOLE
    highest = (close * (WHOLE + points) + half) // WHOLE
    return lowest - ((lowest == close) & (close > 1)), highest + (highest == close)


def rounds_inward(instrument: str) -> bool:
    return instrument.startswith("BJ")


class Tariff:
    """The costs of one day. Without a `stamp_duty`, a share of each sale, it is that day's."""

    def __init__(self, day: date, rate: float, least: float, stamp_duty: float | None) -> None:
        self.rate, self.least = rate, least  # of the commission
        by_law = next(rates[1:] for rates in STAMP_DUTY if day >= rates[0])
        self.duties = by_law if stamp_duty is None else (0.0, stamp_duty)  # to buy, and to sell

    def fee(self, instrument: str, change: int, price: float) -> float:
        """Of buying `change` shares, or of selling them if it is negative."""
        if not change:
            return 0.0
        lot, shares = lot_of(instrument), abs(change)
        fee = 0.0 if lot is SINGLE_SHARES else shares * price * self.duties[change < 0]
        if shares <= lot.most:
            return fee + max(shares * price * self.rate, self.least)
        for size, count in lot.split(shares):
            fee += count * max(size * price * self.rate, self.least)
        return fee

    def affordable(self, instrument: str, wanted: float, price: float, cash: float) -> int:
        """The largest purchase of up to `wanted` shares that `cash` pays for, with its fee."""
        lot = lot_of(instrument)
        shares = lot.within(min(wanted, cash / price))
        while shares and shares * price + (fee := self.fee(instrument, shares, price)) > cash:
            shares = lot.within(min(shares - 1, (cash - fee) / price))
        return shares

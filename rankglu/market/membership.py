"""Which stocks were in a universe on each day."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import compress, repeat
from typing import Self

import numpy as np

from rankglu.errors import DataError
from rankglu.market.dates import EPOCH
from rankglu.market.exchange import Exchange, exchange_of
from rankglu.system.arrays import Days, Mask

ALWAYS = ((date.min - EPOCH).days, (date.max - EPOCH).days)
# One unbroken period of membership: an instrument, its first day and its last, as days since 1970.
Spell = tuple[str, int, int]


@dataclass(frozen=True)
class Membership:
    """One entry per spell: an instrument, its first day and its last."""

    universe: str
    instruments: tuple[str, ...]
    first: Days
    last: Days
    # Stocks that are no members, but that a ranking names as skipped. The key is the reason.
    left_out: Mapping[str, Membership] = field(default_factory=dict)

    @classmethod
    def of(cls, universe: str, spells: Sequence[Spell]) -> Self:
        first, last = (np.array([spell[n] for spell in spells], "datetime64[D]") for n in (1, 2))
        return cls(universe, tuple(spell[0] for spell in spells), first, last)

    @property
    def end(self) -> date:
        day: date = self.last.max().item()
        return day

    @cached_property
    def exchange(self) -> Exchange:
        return exchange_of(self.instruments)

    def require_dates(self) -> None:
        if (self.first == np.datetime64(date.min)).any():
            raise DataError(
                f"The members of {self.universe} have no dates, and today's list flatters the past "
                "(survivorship bias). Give each line as: instrument, first day, last day."
            )

    def on(self, days: Days) -> tuple[tuple[str, ...], Mask]:
        """Everyone who is a member on any of `days`, sorted, and when: [stock, day]."""
        if days[-1] > self.last.max():
            raise DataError(
                f"The membership of {self.universe} ends on {self.end}, before {days[-1]}. "
                f"Extend instruments/{self.universe}.txt."
            )
        names = sorted(set(self.during(days)))
        is_member = self.contains(names, days)
        if not is_member.any():
            raise DataError(
                f"{self.universe} has no members on {days[-1]}; its membership runs from "
                f"{self.first.min()} to {self.end}. Choose a date that it covers."
            )
        ever = is_member.max(axis=1)
        return tuple(compress(names, ever.tolist())), is_member[ever]

    def during(self, days: Days) -> Iterable[str]:
        """The instrument of each spell that overlaps the period."""
        overlaps = (self.first <= days[-1]) & (days[0] <= self.last)
        return compress(self.instruments, overlaps.tolist())

    def contains(self, instruments: Sequence[str], days: Days, *, so_far: bool = False) -> Mask:
        """[stock, day]: is it a member on that day or, with `so_far`, on any day up to it?"""
        place_of = {name: place for place, name in enumerate(instruments)}
        starts = days.searchsorted(self.first)
        stops = np.full_like(starts, len(days)) if so_far else days.searchsorted(self.last, "right")
        overlaps = starts < stops
        # The spells of other instruments go to a spare last row.
        names = compress(self.instruments, overlaps.tolist())
        stocks = np.fromiter(map(place_of.get, names, repeat(-1)), int)
        # A running sum of +1 at each start and -1 at each stop counts the spells of each day.
        changes = np.zeros((len(instruments) + 1, len(days) + 1), np.int16)
        np.add.at(changes, (stocks, starts[overlaps]), np.int16(1))
        np.add.at(changes, (stocks, stops[overlaps]), np.int16(-1))
        return changes.cumsum(axis=1, out=changes)[:-1, :-1] != 0

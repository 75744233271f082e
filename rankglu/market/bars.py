"""A block of adjusted and checked daily bars, and what a source of them must offer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol, Self

import numpy as np

from rankglu.system.arrays import Floats, Integers, Mask

Field = Literal[
    "open",
    "high",
    "low",
    "close",
    "vwap",
    "volume",
    "amount",
    "factor",  # the adjusted price over the traded one, where the bars prove the traded one
    "is_st",  # 1 or 0
    "flag",  # on a bad bar: which of `Bars.problems` it has
    "evidence",  # on a bad bar: how many days before it the evidence starts
]
NEVER_LISTED = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Bars:
    """Each field is float32 [stock, day], and NaN where it is missing or unknown."""

    instruments: tuple[str, ...]
    rows: range  # of the calendar; may reach past either end
    listed: Integers  # the calendar row of each stock's first price
    values: Mapping[Field, Floats]
    problems: tuple[str, ...] = ()  # each is "what the bar has; the remedy"

    @classmethod
    def blank(cls, instruments: Sequence[str], rows: range, fields: Collection[Field]) -> Self:
        shape = len(instruments), len(rows)
        values = {name: np.full(shape, np.nan, dtype=np.float32) for name in fields}
        return cls(tuple(instruments), rows, np.full(len(instruments), NEVER_LISTED), values)

    def __getitem__(self, name: Field) -> Floats:
        return self.values[name]

    @cached_property
    def traded(self) -> Mask:
        return ~np.isnan(self["close"])

    @cached_property
    def flagged(self) -> Mask:
        """A flagged bar must not be a label, a fill or a valuation."""
        return ~np.isnan(self["flag"])

    @property
    def age(self) -> Integers:
        """Trading days since listing, negative before it: [stock, day]."""
        days: Integers = np.arange(self.rows.start, self.rows.stop) - self.listed[:, None]
        return days

    def part(self, stocks: Integers | slice = slice(None), columns: slice = slice(None)) -> Self:
        """With a slice of the stocks it is a view, which copies nothing."""
        names = self.instruments
        chosen = names[stocks] if isinstance(stocks, slice) else [names[n] for n in stocks.tolist()]
        return replace(
            self,
            instruments=tuple(chosen),
            rows=self.rows[columns],
            listed=self.listed[stocks],
            values={field: values[stocks, columns] for field, values in self.values.items()},
        )


class BarSource(Protocol):
    def read(self, instruments: Sequence[str], rows: range, fields: Collection[Field]) -> Bars:
        """An unknown instrument or field is all NaN."""


@dataclass(frozen=True)
class HeldBars:
    """A source of bars that are in memory, from the calendar's first day on."""

    held: Bars

    def read(self, instruments: Sequence[str], rows: range, fields: Collection[Field]) -> Bars:
        bars = replace(Bars.blank(instruments, rows, fields), problems=self.held.problems)
        place = {name: stock for stock, name in enumerate(self.held.instruments)}
        known = [position for position, name in enumerate(instruments) if name in place]
        stocks = [place[instruments[position]] for position in known]
        bars.listed[known] = self.held.listed[stocks]
        first, lead = max(rows.start, 0), max(-rows.start, 0)
        for name in self.held.values.keys() & fields:
            held = self.held[name][stocks, first : max(rows.stop, 0)]
            bars[name][known, lead : lead + held.shape[1]] = held
        return bars

"""`CheckWindow`, the bars that the checks look at, and `Fault`, what a check finds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rankglu.market.bars import Bars
from rankglu.market.exchange import INDICES, exchange_of
from rankglu.market.history import History
from rankglu.quality.bar_checks import WRONG_CLOSE, BarChanges
from rankglu.system.arrays import Floats, Integers, Mask, previous

NOWHERE = np.iinfo(np.int32).max
LONGEST_WINDOW = 250  # days checked at once, which bounds the memory
WRONG_CLOSES = 0.01  # the share of stocks that tells a bad download from bad luck
MOST = 0.5  # the share that "most" means in a message
FEWEST_FOR_MASS = 4  # in a tiny universe, one suspension is a large share


@dataclass(frozen=True)
class Fault:
    """A problem in the bars. It counts on a day only if the day's bars hold all its evidence.

    So a day has the same verdict alone as within a backfill.
    """

    problem: str
    remedy: str
    cells: Mask  # [instrument, column], or [column] for the market as a whole
    evidence_days: Integers | int = 0  # how many columns before a cell its evidence starts
    days: Mask | bool = True  # those on which the model reads what is at fault
    names: tuple[str, ...] = ()  # of the rows, if they are not the stocks


class CheckWindow(BarChanges):
    """The members' bars for days with one list of members, and the days before that they read.

    `all` changes daily and is not split: a stock that is not in it has no recent bar to count.
    """

    def __init__(self, history: History, days: range) -> None:
        self.history, self.days, self.lead = history, days, history.lead
        is_member = history.is_member[:, days.start : days.stop]
        self.members = np.flatnonzero(is_member.any(axis=1))
        self.is_member = is_member[self.members]
        self.size = self.is_member.sum(axis=0)  # [day]
        columns = slice(days.start, days.stop + self.lead)
        super().__init__(history.stocks.part(self.members, columns), history.dates[columns])
        self.indices = history.indices.part(columns=columns)
        self.count = self.traded.sum(axis=0)
        self.exchange = exchange_of(self.stocks.instruments)
        self.index = INDICES.get(history.universe.lower())

    @classmethod
    def all_of(cls, history: History) -> Iterator[Self]:
        is_member, days = history.is_member, len(history.days)
        changes = np.flatnonzero((is_member[:, 1:] != is_member[:, :-1]).any(axis=0)) + 1
        cuts = {*range(0, days, LONGEST_WINDOW), *([] if history.is_whole_market else changes)}
        for start, stop in pairwise([*sorted(cuts), days]):
            if is_member[:, start:stop].any():
                yield cls(history, range(start, stop))

    @cached_property
    def flags(self) -> list[Fault]:
        return list(flags_of(self.stocks))

    @cached_property
    def many_wrong_closes(self) -> Mask:
        """[column]: many stocks' previous close is above their last close, which no dividend is."""
        wrong = [fault.cells for fault in self.flags if WRONG_CLOSE.startswith(fault.problem)]
        return np.asarray(
            self.where_widespread(wrong[0], WRONG_CLOSES).any(axis=0) if wrong else False
        )

    @cached_property
    def signs_of_swap(self) -> Integers:
        """[stock, day]: a count that grows when open and close are swapped.

        Each bar adds 1 if its close is nearer to the previous open than its open is to the
        previous close, and subtracts 2 if it is the other way round, as is normal.
        """
        open_, close = self.stocks["open"], self.stocks["close"]
        forwards, backwards = np.abs(open_ - previous(close)), np.abs(close - previous(open_))
        signs = (backwards < forwards) - 2 * (forwards < backwards).astype(np.int32)
        so_far = signs.cumsum(axis=1)
        return np.asarray(so_far[:, self.lead :] - so_far[:, : len(self.days)])

    @cached_property
    def index_amount(self) -> Floats:
        """[column]: that of the universe's own index, where it was read; else NaN."""
        names, amount = self.indices.instruments, self.indices.values.get("amount")
        if self.index and self.index.instrument in names and amount is not None:
            return np.asarray(amount[names.index(self.index.instrument)])
        return np.full(len(self.dates), np.nan)

    @cached_property
    def amount_over_index(self) -> Floats:
        """[column]: the members' amount over their index's, in whatever units."""
        # A new listing can trade as much as the whole index, which it has yet to join.
        total = np.nansum(self.stocks["amount"] * ~self.is_new, axis=0, dtype=np.float64)
        return np.where(total > 0, total / self.index_amount, np.nan)

    def where_widespread(
        self, cells: Mask, share: float | Floats = MOST, among: Mask | None = None
    ) -> Mask:
        """The cells, on the columns where they are over that share of the bars."""
        if not cells.any():  # as is usual, and counting takes far longer
            return cells
        count, out_of = cells.sum(axis=0), self.count if among is None else among.sum(axis=0)
        widespread: Mask = cells & is_many(count, out_of, share)
        return widespread

    def days_read(self, values: NDArray[Any]) -> NDArray[Any]:
        """[..., day, column that it reads]"""
        return sliding_window_view(values, self.lead + 1, axis=-1)

    def fault_on_days(
        self, problem: str, remedy: str, marked: Mask, names: tuple[str, ...] = ()
    ) -> Fault:
        """A fault in single days, from [instrument, day] or [day]."""
        before = np.zeros((*marked.shape[:-1], self.lead), dtype=bool)
        cells = np.concatenate([before, marked], axis=-1)
        return Fault(problem, remedy, cells, evidence_days=self.lead, names=names)

    def first_columns(self, fault: Fault) -> Integers:
        """[instrument, day]: the first of the fault's columns that counts then, or NOWHERE."""
        cells = np.atleast_2d(fault.cells)
        row, column = np.nonzero(cells)
        start = column - np.broadcast_to(fault.evidence_days, cells.shape)[row, column]
        first = np.full(cells.shape, NOWHERE)
        np.minimum.at(first, (row[start >= 0], start[start >= 0]), column[start >= 0])
        first = np.minimum.accumulate(first[:, ::-1], axis=1)[:, ::-1][:, : len(self.days)]
        is_past = first <= np.arange(self.lead, len(self.dates))
        return np.where(is_past & fault.days, first, NOWHERE)


def is_many(count: Integers, out_of: Integers | int, share: float | Floats) -> Mask:
    many: Mask = (count > share * out_of) & (count >= np.minimum(FEWEST_FOR_MASS, out_of))
    return many


def flags_of(bars: Bars) -> Iterator[Fault]:
    """A fault for each problem that the import flagged in these bars."""
    evidence = np.nan_to_num(bars["evidence"]).astype(np.int32)
    for number in np.unique(bars["flag"][bars.flagged]).tolist():
        problem, _, remedy = bars.problems[int(number)].rpartition("; ")
        cells = bars["flag"] == number
        yield Fault(problem, as_sentence(remedy), cells, evidence, names=bars.instruments)


def as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."

"""The bars behind a universe's scores for a period. It holds nothing from after the period."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import compress
from typing import Literal, Protocol, Self

import numpy as np
from blake3 import blake3

from rankglu.errors import some_of
from rankglu.market.bars import Bars, Field
from rankglu.market.exchange import INDICES
from rankglu.market.market import Market
from rankglu.market.whole_market import ALL, TOO_YOUNG
from rankglu.system.arrays import Days, Floats, Integers, Mask, count_in_last

logger = logging.getLogger(__name__)

NO_BAR = "no bar on this date"
# A few files may run past the rest without setting the newest day.
MOST_AHEAD = 0.02  # as a share of the members
MOST_DAYS_AHEAD = 10


class Needs(Protocol):
    """What a model reads from the market."""

    @property
    def fields(self) -> tuple[Field, ...]: ...
    @property
    def optional_fields(self) -> tuple[Field, ...]: ...  # read where the data has them
    @property
    def indices(self) -> tuple[str, ...]: ...
    @property
    def needs_indices(self) -> bool: ...  # or else reads them where the data has them
    @property
    def activity(self) -> Field: ...
    @property
    def lead(self) -> int: ...  # days before a date that are checked
    @property
    def reach(self) -> int: ...  # days before a date that are read; no fewer
    def own_values(
        self, market: Market, instruments: Sequence[str], rows: range
    ) -> Floats | None: ...


@dataclass(frozen=True)
class History:
    universe: str
    origin: Literal["data", "demo"]
    dates: Days  # of every column of `stocks`; NaT before the calendar starts
    needs: Needs
    stocks: Bars
    long_stocks: Bars  # the same, with any earlier columns that are read but not checked
    indices: Bars
    is_member: Mask  # [stock, day of the period]
    # Why each member is left out, as a place in `reasons`; 0 if it is not. A verdict adds more.
    reason_number: Integers
    own: Floats | None = None  # the user's own columns: [stock, day of the period, column]
    reasons: tuple[str, ...] = (NO_BAR,)

    @property
    def lead(self) -> int:
        """How many days of `stocks` come before the period. They are checked too."""
        return self.needs.lead

    @property
    def is_whole_market(self) -> bool:
        return TOO_YOUNG in self.reasons

    @cached_property
    def days(self) -> list[date]:
        return list(self.dates[self.lead :].tolist())

    @property
    def rows(self) -> range:
        """The period's rows of the calendar."""
        return self.stocks.rows[self.lead :]

    @cached_property
    def is_scored(self) -> Mask:
        """The cross-sections: sound members with a bar, as [stock, day of the period]."""
        return np.asarray(
            self.is_member & self.stocks.traded[:, self.lead :] & (self.reason_number == 0)
        )

    def part(self, days: range) -> Self:
        """The history of some of the period's days. Each stock keeps its place."""
        within = slice(days.start, days.stop)
        with_lead = slice(days.start, days.stop + self.lead)
        with_reach = slice(days.start, days.stop + self.needs.reach)
        return replace(
            self,
            dates=self.dates[with_lead],
            stocks=self.stocks.part(columns=with_lead),
            long_stocks=self.long_stocks.part(columns=with_reach),
            indices=self.indices.part(columns=with_lead),
            is_member=self.is_member[:, within],
            reason_number=self.reason_number[:, within],
            own=None if self.own is None else self.own[:, within],
        )

    def skipped(self, day: int) -> tuple[tuple[str, str], ...]:
        """The members that are not scored on a day of the period, each with the reason."""
        names, numbers = self.stocks.instruments, self.reason_number
        return tuple(
            (names[stock], self.reasons[numbers[stock, day]])
            for stock in np.flatnonzero(self.is_member[:, day] & ~self.is_scored[:, day]).tolist()
        )

    def has_field(self, field: Field) -> Mask:
        """[day of the period]: whether most members have it in the bars that the day reads."""
        if field not in self._days_with:
            cells, any_bar = ~np.isnan(self.stocks[field]), self._members_with_bars
            is_complete = np.array_equal(cells, self.stocks.traded)  # as it nearly always is
            given = any_bar if is_complete else self._members_with(cells)
            self._days_with[field] = 2 * given > any_bar
        return self._days_with[field]

    @cached_property
    def _days_with(self) -> dict[Field, Mask]:
        return {}

    @cached_property
    def _members_with_bars(self) -> Integers:
        return self._members_with(self.stocks.traded)

    def _members_with(self, cells: Mask) -> Integers:
        return np.asarray((self._any_in_days_read(cells) & self.is_member).sum(axis=0))

    @cached_property
    def has_indices(self) -> Mask:
        """[day of the period]: whether its bars have every index, with its activity."""
        given = self.indices.traded & ~np.isnan(self.indices[self.needs.activity])
        return np.asarray(self._any_in_days_read(given).all(axis=0)) & bool(self.needs.indices)

    def _any_in_days_read(self, cells: Mask) -> Mask:
        return count_in_last(cells, self.lead + 1)[:, self.lead :] > 0

    def fingerprint(self, *also: Floats) -> str:
        """Changes with any bar, member or date here, and with the arrays given."""
        digest = blake3(repr((self.origin, self.stocks.instruments)).encode())
        digest.update(self.dates.tobytes())
        digest.update(self.is_member.tobytes())
        digest.update(self.reason_number.tobytes())
        for bars in (self.long_stocks, self.indices):
            digest.update((bars.listed - bars.rows.start).clip(-1, len(bars.rows)).tobytes())
            digest.update(repr(bars.problems).encode())
            for values in bars.values.values():
                digest.update(values.tobytes())
        for values in also if self.own is None else (self.own, *also):
            digest.update(values.tobytes())
        return digest.hexdigest()


def read_history(market: Market, universe: str, needs: Needs, start: date, end: date) -> History:
    """All that the features of a period depend on."""
    membership = market.membership(universe)
    period = market.calendar.rows(start, end, membership.exchange)
    days = market.calendar.days
    ranked_days = days[period.start : period.stop]
    left_out = (name for each in membership.left_out.values() for name in each.during(ranked_days))
    members, is_member = membership.on(ranked_days)
    instruments = sorted({*members, *left_out})
    if len(instruments) > len(members):
        is_member = membership.contains(instruments, ranked_days)
    reason_number = np.zeros((len(instruments), len(period)), dtype=np.int32)
    for number, each in enumerate(membership.left_out.values(), start=1):
        reason_number[each.contains(instruments, ranked_days)] = number
    rows = range(period.start - needs.lead, period.stop)
    before_calendar = np.full(max(-rows.start, 0), np.datetime64("NaT", "D"))
    # The checks read these too, whether or not the model does.
    checked: list[Field] = ["volume", "amount", "factor", "evidence"]
    fields = [*needs.fields, *needs.optional_fields, *checked]
    long_stocks = market.bars(instruments, range(period.start - needs.reach, period.stop), fields)
    return History(
        universe=universe,
        origin=market.origin,
        dates=np.concatenate([before_calendar, days[max(rows.start, 0) : rows.stop]]),
        needs=needs,
        stocks=long_stocks.part(columns=slice(needs.reach - needs.lead, None)),
        long_stocks=long_stocks,
        indices=market.bars(needs.indices, rows, [needs.activity, "evidence"]),
        is_member=is_member | (reason_number > 0),
        reason_number=reason_number,
        reasons=(NO_BAR, *membership.left_out),
        own=needs.own_values(market, instruments, period),
    )


def files_version(
    market: Market, universe: str, day: date, others: Iterable[str], own_table: str | None = None
) -> str:
    """Changes with any file behind the day's members and the `others`. It reads no bars."""

    def instruments() -> Iterator[str]:  # lazy, since most folders' versions do not need them
        yield from market.membership(universe).during(np.array([day], "datetime64[D]"))
        yield from others

    # Who is in `all` depends on every stock's bars.
    return market.version_of(None if universe == ALL else instruments(), own_table)


def newest_day(market: Market, universe: str) -> date:
    """The calendar's last day, unless only indices or very few members have bars that far."""
    calendar, membership = market.calendar, market.membership(universe)
    rows = range(max(len(calendar) - MOST_DAYS_AHEAD - 1, 0), len(calendar))
    names = sorted(set(membership.during(calendar.days[rows.start :])))
    indices = [index.instrument for index in INDICES.values()]
    traded = market.bars([*names, *indices], rows, []).traded
    counts = traded[: len(names)].sum(axis=0)
    few = min(max(2, MOST_AHEAD * counts.max()), counts.max() / 4)
    column = max(np.flatnonzero(counts > few), default=len(rows) - 1)
    if column < len(rows) - 1:
        ahead = [*compress([*names, *indices], traded[:, column + 1 :].sum(axis=1))] or [
            "other instruments"
        ]
        logger.warning(
            "The bars of %s end on %s, though those of %s run to %s. --date names another day.",
            *(universe, calendar[rows[column]], some_of(ahead), calendar[-1]),
        )
    return calendar[rows[column]]

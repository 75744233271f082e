"""Prices as they were traded. What is known of a day comes from that day and earlier ones."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankglu.market.bars import Bars, Field
from rankglu.market.exchange import ANY_EXCHANGE, board_of, price_limits
from rankglu.market.market import Market
from rankglu.market.membership import Membership
from rankglu.market.trading_rules import WHOLE, limit_cents, rounds_inward
from rankglu.quality.bar_checks import WILD_MOVE
from rankglu.risk.model import RiskModel
from rankglu.risk.returns import sound_amounts
from rankglu.system.arrays import Days, Floats, Integers, Mask, latest, previous, take_days

FIELDS: tuple[Field, ...] = ("factor", "is_st", "amount", "volume")
USUAL_DAYS = 20  # over which a stock's amount is averaged
LOOK_BACK = 16  # times further each time, for the last close of a suspended stock
LONG_SUSPENSION = 10  # days, after which a stock may return without a price limit
NEAR_LIMIT = 0.005  # a share of the price, where the cents are unknown
WITHOUT_LIMIT = 0.1  # how far a limit price is from the close, where the exchange sets no limit

type ByStockMaker = Callable[[Mapping[str, int], NDArray[Any]], Mapping[str, Any]]


class ByStock(Mapping[str, Any]):
    """A day's values, read from an array when they are asked for. It lacks those not above 0.

    A backtest of the whole market looks at few of its stocks on any one day.
    """

    __slots__ = ("place", "row")

    def __init__(self, place: Mapping[str, int], row: NDArray[Any]) -> None:
        self.place, self.row = place, row.data

    def get(self, name: str, default: Any = None) -> Any:
        stock = self.place.get(name)
        return value if stock is not None and (value := self.row[stock]) > 0 else default

    def __contains__(self, name: Any) -> bool:
        return (stock := self.place.get(name)) is not None and self.row[stock] > 0

    def __getitem__(self, name: str) -> Any:
        if (value := self.row[self.place[name]]) > 0:
            return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return compress(self.place, np.asarray(self.row) > 0)

    def __len__(self) -> int:
        return int((np.asarray(self.row) > 0).sum())


def all_by_stock(place: Mapping[str, int], row: NDArray[Any]) -> dict[str, Any]:
    """The same values at once, which is faster where most of the stocks are looked at."""
    return dict(compress(zip(place, row.tolist(), strict=True), (row > 0).tolist()))


class Closes(NamedTuple):
    """What orders may know on one evening."""

    day: date
    prices: Mapping[str, float] = {}  # the last close, as traded
    halted: Mapping[str, int] = {}  # trading days since the last bar
    departed: Container[str] = ()  # once members, and no longer
    members: Container[str] = ()
    at_limit: Container[str] = ()  # closed at one of the day's price limits
    limits: Mapping[str, int] = {}  # the next day's, in basis points
    amounts: Mapping[str, float] = {}  # of a usual day, in yuan
    risk: RiskModel | None = None  # with the evening's scores

    def limit_prices(self, name: str, within: float | None) -> tuple[float, float]:
        """Of a sale and of a purchase: the next day's price limits, or else `within` the close."""
        close, points = max(round(100 * self.prices[name]), 1), self.limits.get(name)
        inward = rounds_inward(name)
        if not points or (within and within * WHOLE < points):
            points, inward = round((within or WITHOUT_LIMIT) * WHOLE), True
        lowest, highest = limit_cents(close, points, inward)
        return lowest / 100, highest / 100


@dataclass(frozen=True, eq=False)
class Quotes:
    """Each array is [stock, day]. A suspended or flagged stock keeps its last sound close."""

    instruments: Sequence[str]
    days: Days
    adjusted: Floats
    factor: Floats  # adjusted = traded x factor; NaN where the traded price is unknown
    days_halted: Integers  # since the last sound bar
    limit_up: Mask  # closed at it
    limit_down: Mask
    next_limit: Integers  # in basis points; 0 if there is none
    usual_amount: Floats  # NaN if it is unknown
    is_member: Mask
    has_left: Mask  # the universe

    @cached_property
    def place(self) -> dict[str, int]:
        return {name: stock for stock, name in enumerate(self.instruments)}

    @cached_property
    def has_bar(self) -> Mask:
        return np.asarray(self.days_halted == 0)

    @cached_property
    def at_limit(self) -> Mask:
        return self.limit_up | self.limit_down

    @cached_property
    def traded(self) -> Floats:
        """A-shares move in cents, and float32 does not."""
        ticks = np.array([100.0 if board_of(name) else 1e4 for name in self.instruments])[:, None]
        prices: Floats = np.rint(self.adjusted / self.factor * ticks) / ticks
        return prices

    def closes(self, column: int, by_stock: ByStockMaker = ByStock) -> Closes:
        def on_day(values: NDArray[Any]) -> Mapping[str, Any]:
            return by_stock(self.place, values[:, column])

        return Closes(
            self.days[column].item(),
            prices=on_day(self.traded),
            halted=on_day(self.days_halted),
            departed=on_day(self.has_left),
            members=on_day(self.is_member),
            at_limit=on_day(self.at_limit),
            limits=on_day(self.next_limit),
            amounts=on_day(self.usual_amount),
        )


def read_quotes(market: Market, universe: str, instruments: Sequence[str], rows: range) -> Quotes:
    bars = market.bars(instruments, range(rows.start - USUAL_DAYS, rows.stop), FIELDS)
    return quotes_of(market, universe, bars)


def quotes_of(market: Market, universe: str, bars: Bars) -> Quotes:
    """For the days of the bars, after the first `USUAL_DAYS`."""
    instruments, rows = bars.instruments, bars.rows[USUAL_DAYS:]
    days = market.calendar.days[rows.start : rows.stop]
    close, factor, days_halted = _last_closes(market, bars, USUAL_DAYS)
    last, close, factor = close[:, :-1], close[:, 1:], factor[:, 1:]
    is_st = bars["is_st"][:, USUAL_DAYS:] > 0
    today, tomorrow = (
        np.nan_to_num(price_limits(instruments, each, is_st) * WHOLE, posinf=0).round().astype("i2")
        for each in (days, np.busday_offset(days, 1, roll="backward"))
    )
    spells = market.membership(universe)
    is_member = spells.contains(instruments, days)
    return Quotes(
        instruments,
        days,
        close,
        factor,
        days_halted[:, 1:],
        *_at_limits(instruments, _after_flags(bars, last, close, today), close, factor, today),
        next_limit=tomorrow,
        usual_amount=_usual_amounts(bars),
        is_member=is_member,
        has_left=_were_members(spells, instruments, days) & ~is_member & ~np.isnan(close),
    )


def _last_closes(market: Market, bars: Bars, lead: int) -> list[NDArray[Any]]:
    """The last sound close, its factor and the days since, from the last of the `lead` days on.

    Only the stocks that have no sound bar in those days are read from further back.
    """
    is_sound = _is_sound(bars)
    days_since = np.arange(len(bars.rows), dtype=np.int32) - latest(is_sound)
    found = [each[:, lead - 1 :] for each in (*_sound_closes(bars), days_since)]
    lacking = np.flatnonzero((bars.listed < bars.rows.start) & ~is_sound[:, :lead].any(axis=1))
    if len(lacking):
        more = min(lead * LOOK_BACK, bars.rows.start)
        names = [bars.instruments[stock] for stock in lacking]
        longer = market.bars(names, range(bars.rows.start - more, bars.rows.stop), ["factor"])
        for own, earlier in zip(found, _last_closes(market, longer, lead + more), strict=True):
            own[lacking] = earlier
    return found


def _after_flags(bars: Bars, last: Floats, close: Floats, points: Integers) -> Floats:
    """The close that the day's limits rest on: a flagged one, if the day stays within those."""
    cells = stocks, days = np.nonzero(bars.flagged[:, USUAL_DAYS - 1 : -1])
    today = days + USUAL_DAYS
    move = bars["close"][stocks, today] / bars["close"][stocks, today - 1]
    agrees = ~bars.flagged[stocks, today] & (abs(move - 1) <= points[cells] / WHOLE + NEAR_LIMIT)
    last = last.copy()
    last[cells] = np.where(agrees, close[cells] / move, last[cells])
    return last


def _at_limits(
    instruments: Collection[str], last: Floats, close: Floats, factor: Floats, points: Integers
) -> tuple[Mask, Mask]:
    """Closes at the upper limit, and at the lower one. The day's factor makes `last` ex-rights."""
    before, now = (np.nan_to_num(np.rint(100 * x / factor)).astype(np.int64) for x in (last, close))
    inward = np.array([*map(rounds_inward, instruments)], dtype=bool)[:, None]
    lowest, highest = limit_cents(before, points.astype(np.int64), inward)
    change, near = close / last - 1, points / WHOLE - NEAR_LIMIT
    return (
        np.where(before > 0, now >= highest, change >= near) & (points > 0),
        np.where(before > 0, now <= lowest, change <= -near) & (points > 0),
    )


def _usual_amounts(bars: Bars) -> Floats:
    """The mean of the sound bars among the last days, from column `USUAL_DAYS` on."""
    amounts = sound_amounts(bars)
    total, count = (
        so_far[:, USUAL_DAYS:] - so_far[:, :-USUAL_DAYS]
        for so_far in (amounts.cumsum(1, float), (amounts > 0).cumsum(1, np.int32))
    )
    mean: Floats = total / np.where(count, count, np.nan)
    return mean


def _were_members(spells: Membership, instruments: Sequence[str], days: Days) -> Mask:
    """A list from which nobody ever left, as one of a single date, may have had any stock."""
    if (spells.last < spells.last.max()).any():
        return spells.contains(instruments, days, so_far=True)
    is_stock = [spells.exchange is ANY_EXCHANGE or bool(board_of(name)) for name in instruments]
    return np.array(is_stock, dtype=bool)[:, None]


def _is_sound(bars: Bars) -> Mask:
    return bars.traded & ~bars.flagged


def _sound_closes(bars: Bars) -> tuple[Floats, Floats]:
    """The last sound close and its factor, on each day.

    After flagged bars the prices may go on at another level, as when a factor resets. A move that
    no price limit allows is then no gain or loss, unless a long suspension can explain it.
    """
    is_sound = _is_sound(bars)
    last_bar = latest(is_sound)
    # A suspended day has a factor where the data gives its price after bonus shares.
    last_factor = latest(is_sound | (~bars.traded & ~bars.flagged & (bars["factor"] > 0)))
    close = take_days(bars["close"], last_bar).astype(float)
    factor = take_days(bars["factor"], last_factor).astype(float)
    after_flags = is_sound & previous(latest(bars.flagged) > last_bar, False)
    for stock, day in np.argwhere(after_flags & (previous(last_bar, -1) >= 0)).tolist():
        before = last_bar[stock, day - 1]
        sessions = int(bars.traded[stock, before + 1 : day + 1].sum())
        board, move = board_of(bars.instruments[stock]), close[stock, day] / close[stock, before]
        widest = (1 - board.limits[-1][1]) ** -sessions if board else WILD_MOVE
        if day - before - sessions < LONG_SUSPENSION and not 1 / widest < move < widest:
            close[stock, day:] /= move
            factor[stock, day:] /= move
    return close, factor

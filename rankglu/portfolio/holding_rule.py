"""The holding rule: buy from the top, and hold a stock until it falls out of a wider band.

Asking again after fills at the limit prices gives no more. Buying goes on until the account, as it
then stands, calls for nothing; and it stops short of the caps, so that its own costs breach none.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from rankglu.portfolio.book import Book
from rankglu.portfolio.rules import Rules
from rankglu.portfolio.selection import Selection

IDLE_CASH = 0.02  # of the portfolio; any more tops up the holdings
FULLEST = 1.25  # of an equal weight; how far a holding is topped up
SMALLEST_ENTRY, SMALLEST_TOP_UP = 0.25, 0.1  # of a full position
SHARED_ENTRY = 0.75  # of an equal weight; down to which the empty places share the cash equally
UNDER_CAP = 0.98  # so that a day's move seldom brings a trim


class HoldingRule(Book):
    """Sets each stock's target in turn, since it depends on what the lots before it have left."""

    def __init__(
        self, selection: Selection, held: Mapping[str, int], cash: float, rules: Rules
    ) -> None:
        super().__init__(selection, held, cash, rules)
        self.has_caps = bool(rules.stock_cap or rules.industry_cap)
        self.staying = [name for name in selection.staying if name in self.shares]
        self.frozen = [name for name in selection.frozen if name in self.shares]
        # Skipped for bad data, and not suspended: the last close of these may be the bad bar.
        self.doubtful = [name for name in self.frozen if name not in self.closes.halted]
        self.uncapped_from = 0.0  # the account's value from which the caps trim no holding

    @property
    def equal_share(self) -> float:
        """What each stock is worth at equal weights. A doubtful close cannot lift it by much."""
        stocks, value = self.selection.stocks, self.value * (1 - self.rules.reserve)
        if not self.doubtful:
            return value / stocks
        sound = value - sum(map(self.worth, self.doubtful))
        return min(value / stocks, FULLEST * sound / max(stocks - len(self.doubtful), 1))

    @property
    def least_value(self) -> float:
        """The account's value if all the cash is spent at the worst limit price."""
        fees = 2 * self.selection.stocks * self.tariff.least
        return self.value - max(self.spare, 0) * self._worst_loss - fees

    @cached_property
    def _worst_loss(self) -> float:
        """The largest share of a purchase that its limit price and its fees can take."""
        prices = self.closes.prices
        kept = (
            prices[n] / self.limit_price(n, 1) for n in self.selection.eligible() if n in prices
        )
        return 1 - min(kept, default=1) + self.tariff.rate + self.tariff.duties[0]

    def sell(self, capped_at: float) -> None:
        """`capped_at` is the value of which the caps are shares."""
        self._sell_by_rule(capped_at)
        if self.spare < 0:
            equal = max(self.equal_share, 0)
            self.raise_cash(reversed(self.staying), down_to=lambda _: equal)
            self.raise_cash(reversed(self.staying), down_to=lambda _: 0)
            self._sell_by_rule(capped_at)  # there may now be cash for the fee of a tiny sale

    def buy(self) -> None:
        while self._enter() or self._top_up():
            pass

    def _sell_by_rule(self, capped_at: float) -> None:
        leaving, shares = self.selection.leaving.items(), self.shares
        sales = [(name, shares[name], why) for name, why in leaving if name in shares]
        if self.has_caps or len(self.staying) + len(self.frozen) > self.selection.stocks:
            sales += self._trims(capped_at)
        # The largest sale comes first, since its proceeds pay the fees of the small ones.
        sales.sort(key=lambda sale: (-sale[1] * self.prices[sale[0]], sale[0]))
        for name, sold, reason in sales:
            self._trade(name, -sold, reason)

    def _trims(self, capped_at: float) -> Iterator[tuple[str, int, str]]:
        """Each holding that is one too many or over a cap, with the shares to sell and why.

        Better ranks have the first claim on the places, and on an industry's room.
        """
        selection, rules = self.selection, self.rules
        places, taken = selection.stocks - len(self.frozen), defaultdict[str | None, float](float)
        for name in self.frozen:
            taken[rules.industries.get(name)] += self.worth(name)
        for name in filter(self.shares.__contains__, self.staying):
            kept, industry = self.shares[name], rules.industries.get(name)
            if places <= 0:
                yield name, kept, selection.why_surplus(name)
                continue
            needed = self._value_for(worth := self.worth(name), taken[industry])
            self.uncapped_from = max(self.uncapped_from, needed)
            if worth > self._room(capped_at, taken[industry]):
                target = self._room(UNDER_CAP * capped_at, taken[industry])
                kind = "stock" if worth > (rules.stock_cap or math.inf) * capped_at else "industry"
                if sold := self.sale_to(name, target):
                    yield name, sold, selection.why_capped(name, kind)
                kept -= sold
            places -= kept > 0
            taken[industry] += kept * self.prices[name]

    def _enter(self) -> bool:
        """Fills empty places from the top. True if anything was bought."""
        before, prices = self.cash, self.closes.prices
        for name in self.selection.eligible():
            empty = self.selection.stocks - len(self.shares)
            if empty <= 0 or self.spare < SMALLEST_ENTRY * self._full():
                break
            if name not in self.shares and name in prices:
                shared = self.spare / empty * prices[name] / self.limit_price(name, 1)
                equal = self.equal_share
                size = min(max(shared, SHARED_ENTRY * equal), equal)
                self._add(name, size, SMALLEST_ENTRY, self.selection.why_bought(name))
                if name not in self.shares and size < equal:  # one lot may be too much for that
                    self._add(name, equal, SMALLEST_ENTRY, self.selection.why_bought(name))
        return self.cash < before

    def _top_up(self) -> bool:
        """Adds idle cash to the holdings, in order of rank. True if anything was bought."""
        before, rank = self.cash, self.selection.rank
        if self.spare <= IDLE_CASH * self.value:
            return False
        bought = (name for name, trade in self.trades.items() if trade.change > 0)
        names = sorted({*self.staying, *bought} & self.shares.keys(), key=rank.__getitem__)
        for weight in (1, FULLEST):
            size, least = weight * self.equal_share, SMALLEST_TOP_UP * self._full()
            for name in names:
                if self.spare < least:
                    break
                if size - self.worth(name) >= least:
                    reason = f"rank {rank[name]}: topped up with idle cash"
                    self._add(name, size, SMALLEST_TOP_UP, reason)
        return self.cash < before

    def _add(self, name: str, size: float, smallest: float, reason: str) -> None:
        """Buy until the stock is worth `size`, but for at least `smallest` of a position."""
        # Many stay at a limit: at the top the cash lies idle, and at the bottom the fall goes on.
        if name in self.closes.at_limit or name in self.cut:
            return
        full = self._full()
        if self.has_caps:
            peers = self._peers_worth(name) if self.rules.industry_cap else 0
            size = min(size, self._room(UNDER_CAP * self.least_value, peers))
        self.buy_to(name, size, reason, smallest * full)
        if name not in self.shares and self.lot_worth(name) > full:
            self.too_dear.add(name)

    def _full(self) -> float:
        """What a full position is worth."""
        if self.has_caps:
            return min(self.equal_share, self._room(UNDER_CAP * self.least_value, 0))
        return self.equal_share

    def _room(self, value: float, peers: float) -> float:
        """What the caps let a stock be worth, beside `peers` in its industry."""
        stock_cap, industry_cap = self.rules.stock_cap, self.rules.industry_cap
        return min(
            stock_cap * value if stock_cap else math.inf,
            industry_cap * value - peers if industry_cap else math.inf,
        )

    def _value_for(self, worth: float, peers: float) -> float:
        """The inverse of `_room`: the least value at which the caps allow this worth."""
        stock_cap, industry_cap = self.rules.stock_cap, self.rules.industry_cap
        return max(worth / (stock_cap or math.inf), (worth + peers) / (industry_cap or math.inf))

    def _peers_worth(self, name: str) -> float:
        """Of the other holdings in the stock's industry."""
        industry = (industry_of := self.rules.industries.get)(name)
        return sum(self.worth(n) for n in self.shares if industry_of(n) == industry and n != name)


def hold(selection: Selection, held: Mapping[str, int], cash: float, rules: Rules) -> Book:
    """Orders lower the value of which the caps are shares, so they may be worked out again."""
    capped_at = math.inf
    while True:
        book = HoldingRule(selection, held, cash, rules)
        book.sell(capped_at := min(capped_at, book.value))
        book.buy()
        if not book.has_caps or book.value >= capped_at or capped_at <= 0:
            return book
        capped_at = book.value * (1 + UNDER_CAP) / 2
        if capped_at > book.uncapped_from:  # the orders would be the same again
            return book

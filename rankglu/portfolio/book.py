"""Turns target weights into orders in whole lots. Both rules for orders trade only through it.

Every order counts as filled at its limit price. That is the worst case, so orders that the book
can pay for cannot overdraw the account.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import starmap
from typing import NamedTuple

from rankglu.market.trading_rules import lot_of
from rankglu.portfolio.rules import Rules
from rankglu.portfolio.selection import Selection


class Trade(NamedTuple):
    change: int  # shares to buy; negative for a sale
    reason: str
    cost: float = 0.0  # at the limit price, with fees; negative for proceeds


class Totals(NamedTuple):
    """After the orders are filled at the last close."""

    value: float
    cash: float
    costs: float


NO_TRADE = Trade(0, "")


class Book:
    """An account as orders are added to it. A target is a weight times the account's value.

    Stocks count at their last close. A holding with no price, or outside the universe, is left out.
    """

    def __init__(
        self, selection: Selection, held: Mapping[str, int], cash: float, rules: Rules
    ) -> None:
        self.selection, self.closes, self.rules = selection, selection.closes, rules
        self.tariff = rules.tariff(self.closes.day)
        inside = (name for name in held if name not in selection.outside)
        self.prices = {name: price for name in inside if (price := self.closes.prices.get(name))}
        self.shares = {name: held[name] for name in self.prices}
        self.cash = self._first_cash = cash
        self.value = cash + math.fsum([held[name] * price for name, price in self.prices.items()])
        self._first_shares, self._first_value = self.shares.copy(), self.value
        self.trades: dict[str, Trade] = {}  # a stock has one order, and so pays one commission
        self.cut: dict[str, int] = {}  # by the volume cap: the change that was wanted
        self.too_dear: set[str] = set()  # not bought, since one lot costs more than a position
        self.unmet: list[str] = []  # a sentence for each limit that the orders do not meet
        self._limits: dict[str, tuple[float, float]] = {}

    @property
    def spare(self) -> float:
        """The cash that may be spent. If it is negative, that much has to be raised."""
        return self.cash - self.rules.reserve * max(self.value, 0)

    def worth(self, name: str) -> float:
        return self.shares[name] * self.prices[name] if name in self.shares else 0.0

    def limit_price(self, name: str, change: float) -> float:
        if name not in self._limits:
            self._limits[name] = self.closes.limit_prices(name, self.rules.limit_within)
        return self._limits[name][change > 0]

    def lot_worth(self, name: str) -> float:
        """What the smallest order for this stock is worth."""
        return lot_of(name).least * self.closes.prices[name]

    def largest_order(self, name: str) -> float:
        """In shares, by the volume cap. One lot is always allowed."""
        amount = (self.rules.volume_cap or math.inf) * self.closes.amounts.get(name, math.inf)
        return max(amount / self.closes.prices[name], lot_of(name).least)

    def buy_to(self, name: str, target: float, reason: str, smallest: float = 0) -> bool:
        """Buy the lots that fit under the target and that the cash pays for, if there are any.

        An order that is worth less than `smallest` is left out.
        """
        price = self.closes.prices[name]
        wanted = _shares(target - self.worth(name), price)
        shares = self.tariff.affordable(name, wanted, self.limit_price(name, 1), self.spare)
        if is_bought := bool(shares and shares * price >= smallest):
            self._trade(name, shares, reason)
        return is_bought

    def sell_to(self, name: str, target: float, reason: str) -> None:
        """Sell the fewest lots that leave no more than the target."""
        if shares := self.sale_to(name, target):
            self._trade(name, -shares, reason)

    def sale_to(self, name: str, target: float) -> int:
        """The shares that `sell_to` asks for."""
        if not (held := self.shares.get(name, 0)) or target <= 0:
            return held
        wanted = _shares(self.worth(name) - target, self.prices[name])
        return lot_of(name).covering(wanted, held) if wanted > 0 else 0

    def raise_cash(self, names: Iterable[str], down_to: Callable[[str], float]) -> None:
        """Sell these in turn, each no further than `down_to`, until no cash is lacking."""
        for name in names:
            while self.spare < 0 and (worth := self.worth(name)) > down_to(name):
                shares = (self.tariff.least - self.spare) / self.limit_price(name, -1)
                target = max(worth - shares * self.prices[name], down_to(name))
                self.sell_to(name, target, "sold to raise cash")
                if self.worth(name) == worth:
                    break

    def changes(self) -> list[tuple[str, int]]:
        """In the order to place them: sales, the largest first, then purchases as they came."""
        sales_first = sorted(
            self.trades.items(), key=lambda each: each[1].cost if each[1].change < 0 else math.inf
        )
        return [(name, trade.change) for name, trade in sales_first]

    def totals(self) -> Totals:
        fills = [(name, trade.change, self.prices[name]) for name, trade in self.trades.items()]
        costs = math.fsum(starmap(self.tariff.fee, fills))
        cash = self._first_cash - costs - math.fsum([change * price for _, change, price in fills])
        return Totals(cash + sum(map(self.worth, self.shares)), cash, costs)

    def weights(self, totals: Totals | None = None) -> dict[str, float] | None:
        """After the orders so far and their costs. None if the account is worth nothing."""
        return self._weights(self.shares, (totals or self.totals()).value)

    def first_weights(self) -> dict[str, float] | None:
        """Before any order."""
        return self._weights(self._first_shares, self._first_value)

    def _weights(self, shares: Mapping[str, int], value: float) -> dict[str, float] | None:
        prices = self.prices
        return {name: n * prices[name] / value for name, n in shares.items()} if value > 0 else None

    def _trade(self, name: str, more: int, reason: str) -> None:
        """Add `more` shares to the stock's order, as far as lots and the volume cap allow.

        A sale whose fee there is no cash for is left out.
        """
        earlier, now = self.trades.get(name, NO_TRADE), self.shares.get(name, 0)
        if name not in self.prices:
            self.prices[name] = self.closes.prices[name]
        change = self._allowed(name, earlier.change + more, now - earlier.change)
        limit, more = self.limit_price(name, change), change - earlier.change
        cost = change * limit + self.tariff.fee(name, change, limit)
        if change < 0 and cost - earlier.cost > max(self.spare, 0):
            return
        self.cash -= cost - earlier.cost
        self.value += more * self.prices[name] - (cost - earlier.cost)
        if change * earlier.change > 0:
            reason = earlier.reason
        self.trades[name], self.shares[name] = Trade(change, reason, cost), now + more
        if not change:
            del self.trades[name]
        if not self.shares[name]:
            del self.shares[name]

    def _allowed(self, name: str, change: int, held: int) -> int:
        lot, most = lot_of(name), self.largest_order(name)
        change = lot.within(change) if change >= 0 else -lot.covering(-change, held)
        if abs(change) <= most:
            self.cut.pop(name, None)
            return change
        self.cut[name] = change
        return lot.within(most) if change > 0 else -lot.within(most)


def _shares(money: float, price: float) -> float:
    """Rounded, since floats would make 1,000 shares into 999.99999, which is one lot fewer."""
    return round(money / price, 6)

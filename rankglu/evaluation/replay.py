"""The backtester: a strategy's orders, evening after evening, each filled at the next close."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from rankglu.evaluation.backtest_market import BacktestMarket
from rankglu.market.whole_market import RECENT_DAYS
from rankglu.portfolio.quotes import WITHOUT_LIMIT, ByStock
from rankglu.portfolio.rebalance import rebalance
from rankglu.portfolio.rules import Account
from rankglu.portfolio.selection import Selection, Standings
from rankglu.risk.model import RiskModel
from rankglu.system.arrays import Floats


class Track(NamedTuple):
    """A portfolio from the market's second day on."""

    days: pd.DataFrame  # return (before costs), cost and turnover (both ways), as Qlib has them
    weights: Floats  # [day, stock], after the close


class Strategy(Protocol):
    @property
    def market(self) -> BacktestMarket: ...
    @property
    def account(self) -> Account: ...
    def orders(
        self, column: int, amounts: Mapping[int, float], cash: float
    ) -> Iterable[tuple[int, float]]:
        """The stock and the amount to trade at that day's close, negative for a sale."""


@dataclass(frozen=True)
class Trader:
    """Trades as `rankglu orders` would."""

    market: BacktestMarket
    standings: Sequence[Standings | None]  # for each of the market's days
    account: Account
    risk_model: Callable[[int], RiskModel] | None = None  # of a column, for the tracking rule
    unmet: dict[date, list[str]] = field(default_factory=dict)  # the limits, on each such evening

    def orders(
        self, column: int, amounts: Mapping[int, float], cash: float
    ) -> Iterator[tuple[int, float]]:
        """The orders of the evening before, less those whose limit price the close is past."""
        if (standings := self.standings[column - 1]) is None:
            return
        market, closes = self.market, self.market.quotes.closes(column - 1)
        names, factor = market.instruments, market.factor[:, column - 1].data
        held = {names[stock]: round(n * factor[stock]) or 1 for stock, n in amounts.items()}
        if self.risk_model and self.account.tracking_error:
            closes = closes._replace(risk=self.risk_model(column - 1))
        selection = Selection(standings, closes, held, self.account)
        book = rebalance(selection, held, cash, self.account)
        if book.unmet:
            self.unmet[closes.day] = book.unmet
        for name, change in book.changes():
            stock = market.place[name]
            # The market knows the exchange's own limits, which an ex-rights day moves.
            within = self.account.limit_within or (name not in closes.limits and WITHOUT_LIMIT)
            if within and math.copysign(1, change) * market.change.item(stock, column) > within:
                continue
            whole = change == -held.get(name, 0)  # with whatever a split has added overnight
            yield stock, -amounts[stock] if whole else change / market.factor.item(stock, column)


def standings_of(market: BacktestMarket, table: Floats) -> list[Standings | None]:
    """From [stock, day]. A member without a score is skipped, and so is a day without any."""
    names, days = np.array(market.instruments, dtype=object), list[Standings | None]()
    for scores, is_member in zip(table.T, market.quotes.is_member.T, strict=True):
        is_ranked, ranks = ~np.isnan(scores), np.zeros(len(names), dtype=np.int32)
        order = np.argsort(-scores, kind="stable")[: is_ranked.sum()]
        ranks[order] = np.arange(1, len(order) + 1)
        skipped = dict.fromkeys(names[is_member & ~is_ranked], "no score")
        standings = Standings(names[order].tolist(), skipped, ByStock(market.place, ranks))
        days.append(standings if len(order) else None)
    return days


class Delistings:
    """Sells a holding at its last close once it has had no bar for so long that it counts as gone.

    Nobody knows on that day whether it will trade again. If it does, the account still gets the
    gain or loss, so the sale cannot hide a fall.
    """

    def __init__(self, market: BacktestMarket) -> None:
        self.market = market
        self.sold: dict[int, float] = {}  # the amount of each stock

    def proceeds(self, column: int, amounts: dict[int, float]) -> float:
        """The day's cash from such sales. The stocks that are sold are removed from `amounts`."""
        market, cash = self.market, 0.0
        for stock in np.flatnonzero(market.quotes.days_halted[:, column] == RECENT_DAYS).tolist():
            if stock in amounts:
                self.sold[stock] = amounts.pop(stock)
                cash += self.sold[stock] * market.close.item(stock, column)
        for stock in [each for each in self.sold if market.quotes.has_bar[each, column]]:
            before, now = market.close[stock, column - 1 : column + 1].tolist()
            cash += self.sold[stock] * (now - before)
            if not market.cannot_sell[stock, column]:
                del self.sold[stock]
        return cash


def replay(trader: Strategy) -> Track:
    """The account starts in cash. `amounts` are its holdings by stock, in adjusted units."""
    market, account, delistings = trader.market, trader.account, Delistings(trader.market)
    amounts: dict[int, float] = {}
    figures, weights = [], np.zeros(market.close.T.shape)
    value = cash = account.cash
    for column in range(1, len(market.days)):
        close, fees, traded = market.close[:, column], 0.0, 0.0
        tariff = account.tariff(market.quotes.days[column].item())
        for stock, wanted in list(trader.orders(column, amounts, cash)):
            amount, fee = market.fill(stock, column, wanted, cash, tariff)
            paid = amount * close.item(stock)
            cash, fees, traded = cash - paid - fee, fees + fee, traded + abs(paid)
            if held := amounts.pop(stock, 0) + amount:
                amounts[stock] = held
        cash += delistings.proceeds(column, amounts)
        stocks = np.fromiter(amounts, int)
        worth = close[stocks] * np.fromiter(amounts.values(), float)
        before, value = value, cash + float(worth.sum())
        weights[column, stocks] = worth / value
        figures.append([(value - before + fees) / before, fees / before, traded / before])
    return Track(
        pd.DataFrame(figures, market.days[1:], ["return", "cost", "turnover"]), weights[1:]
    )

"""The market of a backtest: what could be traded at each close, and what it is measured against.

A position is an amount in adjusted units, as in Qlib. So a split changes its shares and not its
worth, and a dividend is reinvested.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from rankglu.features.labels import NEXT_DAY
from rankglu.market.exchange import INDICES
from rankglu.market.market import Market
from rankglu.market.trading_rules import Tariff
from rankglu.portfolio.orders import PRICED
from rankglu.portfolio.quotes import read_quotes
from rankglu.system.arrays import Floats, previous

NOMINAL_PRICE = 10.0
LARGEST_DIVIDEND = 1.09  # a factor that steps by more has bonus shares in it


class BacktestMarket:
    """Arrays are [stock, day]. Orders from one day's scores are filled at the next day's close."""

    def __init__(self, market: Market, universe: str, rows: range) -> None:
        days = market.calendar.days[rows.start : rows.stop]
        names, _ = market.membership(universe).on(days)
        quotes = read_quotes(market, universe, names, rows)
        self.days = pd.DatetimeIndex(days).as_unit("ns")
        self.instruments, self.place = names, quotes.place
        self.close = quotes.adjusted
        self.change = self.close / previous(self.close) - 1

        known = pd.DataFrame(quotes.factor).ffill(axis=1).to_numpy()
        self.has_traded_prices = bool((known > 0)[quotes.has_bar].mean() >= PRICED)
        # Lots mean nothing at an adjusted price, so such a stock starts at an ordinary one.
        first = pd.DataFrame(self.close).bfill(axis=1).to_numpy()[:, :1]
        self.factor = np.where(known > 0, known, first / NOMINAL_PRICE)
        self.quotes = replace(quotes, factor=self.factor)

        self.cannot_buy = ~quotes.has_bar | quotes.limit_up
        self.cannot_sell = ~quotes.has_bar | quotes.limit_down

        # The part of each day's return that a price index leaves out.
        step = known / previous(known)
        is_cash = (step < LARGEST_DIVIDEND) & (step > 1 / LARGEST_DIVIDEND)
        self.dividend: Floats = np.where(is_cash, (1 + self.change) * (1 - 1 / step), 0)
        self.members = self.from_first_fill(self._members_returns())
        self.index_name, self.index = None, None
        if index := INDICES.get(universe.lower()):
            before = range(rows.start - 1, rows.stop - 1)
            returns = self.from_first_fill(NEXT_DAY.labels(market, [index.instrument], before)[0])
            if returns.notna().all():
                self.index_name, self.index = index.instrument, returns

    def fill(
        self, stock: int, column: int, amount: float, cash: float, tariff: Tariff
    ) -> tuple[float, float]:
        """What is traded of `amount`, which is negative for a sale, and the fee."""
        if (self.cannot_buy if amount > 0 else self.cannot_sell)[stock, column]:
            return 0.0, 0.0
        name, factor = self.instruments[stock], self.factor.item(stock, column)
        price, shares = self.close.item(stock, column) / factor, round(amount * factor)
        if amount > 0:
            shares = tariff.affordable(name, shares, price, cash)
            return shares / factor, tariff.fee(name, shares, price)
        fee = tariff.fee(name, shares, price)
        return (amount, fee) if fee <= cash - shares * price else (0.0, 0.0)

    def _members_returns(self) -> Floats:
        """Yesterday's members. One that is suspended earns nothing, and then its whole move."""
        counted = previous(self.quotes.is_member, False) & ~np.isnan(self.change)
        total = np.where(counted, self.change, 0).sum(axis=0)
        mean: Floats = total / counted.sum(axis=0).clip(min=1)
        return mean

    def from_first_fill(self, returns: Floats) -> pd.Series:
        """A benchmark's daily returns. Like the account, it is in cash until the second close."""
        return pd.Series(np.r_[0, returns[2:]], self.days[1:], dtype=float)

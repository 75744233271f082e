"""The paper's portfolio: the 30 best scores, all of which may be replaced each day.

It follows Qlib's TopkDropoutStrategy with `only_tradable`. So it picks among the stocks that turn
out to be tradable at the fill, which real orders cannot know.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankglu.evaluation.backtest_market import BacktestMarket
from rankglu.portfolio.rules import Account
from rankglu.system.arrays import Floats

HELD = 30
INVESTED = 0.95  # of the cash, as in Qlib


@dataclass(frozen=True)
class DailyTop:
    market: BacktestMarket
    scores: Floats  # [stock, day]
    account: Account

    @cached_property
    def most_dropped(self) -> int:
        """Qlib sells this many whether or not there are as many others to buy."""
        counts = (~np.isnan(self.scores)).sum(axis=0)
        return min(max(int(np.median(counts[counts > 0])) - HELD, 1), HELD)

    def orders(
        self, column: int, amounts: Mapping[int, float], cash: float
    ) -> Iterator[tuple[int, float]]:
        market, scores = self.market, self.scores[:, column - 1]
        if np.isnan(scores).all():
            return
        is_tradable = ~(market.cannot_buy[:, column] | market.cannot_sell[:, column])
        best_first = np.argsort(-scores, kind="stable")  # those without a score come last
        is_held = np.isin(best_first, list(amounts))
        is_new = ~is_held & is_tradable[best_first] & ~np.isnan(scores[best_first])
        is_new &= is_new.cumsum() <= self.most_dropped + HELD - len(amounts)
        worst = best_first[(is_held | is_new) & is_tradable[best_first]][-self.most_dropped :]
        sold = [stock for stock in amounts if stock in worst]
        tariff = self.account.tariff(market.quotes.days[column].item())
        for stock in sold:
            amount, fee = market.fill(stock, column, -amounts[stock], cash, tariff)
            cash -= amount * market.close.item(stock, column) + fee
            yield stock, -amounts[stock]
        bought = best_first[is_new][: len(sold) + HELD - len(amounts)].tolist()
        for stock in bought:
            yield stock, INVESTED * cash / len(bought) / market.close.item(stock, column)

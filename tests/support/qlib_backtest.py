"""The holding rule and the paper's daily top 30, each run by pyqlib as a check on ours."""

import pandas as pd

from rankglu.evaluation.backtest_market import BacktestMarket
from rankglu.evaluation.daily_top import HELD
from rankglu.evaluation.replay import Track, Trader, standings_of
from rankglu.portfolio.rules import Account


def trader_of(market: BacktestMarket, predictions: pd.DataFrame, account: Account) -> Trader:
    table = predictions["score"].unstack(0).reindex(index=market.instruments, columns=market.days)
    return Trader(market, standings_of(market, table.to_numpy()), account)


def holding_rule(pyqlib, trader: Trader) -> Track:
    def orders(*evening):
        return list(trader.orders(*evening))

    return _run(pyqlib, trader.market, trader.account, None, orders=orders)


def daily_top(pyqlib, market: BacktestMarket, predictions: pd.DataFrame, account: Account) -> Track:
    numbers = {name: str(stock) for name, stock in market.place.items()}
    signal = predictions.rename(index=numbers, level="instrument").sort_index()
    # Qlib sells n_drop stocks whether or not there are as many others to buy.
    others = int(signal.groupby("datetime").size().median()) - HELD
    top = {"signal": signal, "topk": HELD, "n_drop": min(max(others, 1), HELD)}
    return _run(pyqlib, market, account, top)


def _run(pyqlib, market: BacktestMarket, account: Account, top, **callbacks) -> Track:
    fields = {
        "$close": market.close,
        "$factor": market.factor,
        "limit_buy": market.cannot_buy,
        "limit_sell": market.cannot_sell,
    }
    given = market.days, fields, market.members, account.cash, top

    def fill(stock, column, amount, cash):
        return market.fill(stock, column, amount, cash, account.tariff(market.days[column].date()))

    return Track(*pyqlib.call("backtest", *given, fill=fill, **callbacks))

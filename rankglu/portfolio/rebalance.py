"""One evening's trades, by the rule that the settings choose. Orders and the backtest call this."""

from collections.abc import Mapping

from rankglu.portfolio.book import Book
from rankglu.portfolio.holding_rule import hold
from rankglu.portfolio.rules import Rules
from rankglu.portfolio.selection import Selection


def rebalance(selection: Selection, held: Mapping[str, int], cash: float, rules: Rules) -> Book:
    if not rules.tracking_error:
        return hold(selection, held, cash, rules)
    from rankglu.portfolio.tracking_rule import track  # plain orders are spared its import

    if selection.closes.risk is None:
        raise ValueError("The tracking rule needs the evening's risk model.")
    return track(selection, held, cash, rules, selection.closes.risk)

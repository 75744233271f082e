"""The notes and warnings that are printed with the orders."""

from collections.abc import Iterable, Iterator, Mapping

from rankglu.errors import some_of
from rankglu.market.exchange import board_of
from rankglu.market.instruments import canonical
from rankglu.portfolio.book import Book
from rankglu.portfolio.quotes import Closes
from rankglu.portfolio.selection import Selection
from rankglu.risk.model import FEWEST_DAYS
from rankglu.scoring.ranking import Ranking

MUCH_CASH = 0.1  # of the account
STALE_WEIGHTS = 62  # days; vendors give an index's weights every month
MOST_NAMED = 50  # holdings in one note; each row has its reason too


def on_placing(book: Book, cash: float) -> Iterator[str]:
    """A broker sets a purchase's cash aside when it is placed, before the auction's sales fill."""
    if not any(map(board_of, book.trades)):
        return
    needed = sum(trade.cost for trade in book.trades.values() if trade.change > 0)
    if needed > max(cash, 0):
        yield (
            "The purchases need the sales' proceeds, so sell shortly before 14:57. Until then the "
            "exchanges refuse a price over 2% below the best bid: sell at the bid, and not below "
            "limit_price. Then place the purchases at limit_price in the closing auction, 14:57 to "
            "15:00. If a sale does not fill, cut the last purchases."
        )
    else:
        yield (
            "Place the orders at limit_price in the closing auction, 14:57 to 15:00. Before that "
            "the exchanges refuse a price over 2% past the best quote."
        )
    yield (
        "A stock that goes ex-rights on that day, or is ST without a mark in the data, has other "
        "price limits. If its order is refused, place it at the limit that your terminal shows."
    )


def on_money(book: Book) -> Iterator[str]:
    selection, rules = book.selection, book.rules
    cut = [
        f"{name} {abs(book.trades[name].change):,} of {abs(wanted):,} shares"
        for name, wanted in book.cut.items()
        if name in book.trades
    ]
    if cut:
        yield (
            f"Cut to {100 * rules.volume_cap:g}% of a usual day's amount: "
            f"{'; '.join(cut)}. Later evenings' orders go on from there."
        )
    if dear := sorted(book.too_dear - book.shares.keys(), key=selection.rank.__getitem__):
        yield f"Passed over, since one lot costs more than a position: {some_of(dear)}."
    if unpriced := [name for name in selection.eligible() if name not in book.closes.prices]:
        yield f"Not bought, since the data lacks their traded prices: {some_of(unpriced)}."
    if book.spare < -0.005:
        yield (
            f"At their limit prices the sales leave the cash {-book.spare:,.2f} short, and no more "
            "can be sold in one day. Ask again on the next evening, or raise the volume cap."
        )
    elif book.spare > MUCH_CASH * book.value:
        yield (
            f"{book.spare / book.value:.0%} stays in cash even at the limit prices: whole lots and "
            "the limits leave no room for it. Loosen the limits, or ask again on the next evening."
        )


def on_risk(closes: Closes, ranking: Ranking, industries: Mapping[str, str]) -> Iterator[str]:
    if closes.risk is None:
        if closes.members:
            yield f"No risk is stated, since that needs {FEWEST_DAYS} days of the members' returns."
        return
    dated = closes.risk.benchmark.dated
    if dated and (closes.day - dated).days > STALE_WEIGHTS:
        yield f"The index weights are of {dated}, and the members may have changed. Add newer ones."
    ranked = (canonical(row["instrument"]) for row in ranking.scores)
    if industries and (unknown := sorted(set(ranked) - industries.keys())):
        yield f"In no industry's exposure, since the industries lack them: {some_of(unknown)}."


def on_holdings(selection: Selection, held: Mapping[str, int], *, priced: bool) -> Iterator[str]:
    """Every holding that is not traded, though the rule might have wanted to."""
    closes, outside = selection.closes, selection.outside

    def with_days(names: Iterable[str]) -> str:
        days = ((name, closes.halted[name]) for name in names)
        return some_of((f"{name} ({n} day{'s' * (n > 1)})" for name, n in days), MOST_NAMED)

    if strangers := sorted(name for name in outside if name not in closes.departed):
        yield (
            f"Outside the universe, and left alone: {some_of(strangers, MOST_NAMED)}. "
            "Trade them yourself, or leave them out of the holdings."
        )
    absent = [n for n in (*selection.frozen, *outside) if n in closes.halted and n not in strangers]
    if former := sorted(name for name in absent if name in closes.departed):
        yield (
            f"Former members with no bar, and so not sold: {with_days(former)}. If one still "
            "trades, add its bars or sell it yourself. If it was absorbed or delisted, correct the "
            "holdings."
        )
    if suspended := sorted(set(absent) - set(former)):
        yield (
            f"Held at their last close, with no usable bar since: {with_days(suspended)}. If one "
            "is not suspended, update or correct its bars. If it has had bonus shares since, its "
            "weight is too high."
        )
    if unranked := sorted(selection.frozen.keys() - set(absent)):
        yield (
            f"Held, since the ranking lacks them: {some_of(unranked, MOST_NAMED)}. "
            "`rankglu check` says what to correct."
        )
    if priced and (unpriced := sorted(n for n in held.keys() - outside if n not in closes.prices)):
        yield (
            f"Held and not counted, with no traded price: {some_of(unpriced, MOST_NAMED)}. "
            "Add their unadjusted bars, or trade them yourself."
        )
    if left := sorted(name for name in selection.leaving if name not in selection.rank):
        yield (
            f"To be sold, since they are not members now: {some_of(left, MOST_NAMED)}. "
            "To keep one, leave it out of the holdings."
        )


def on_ranking(ranking: Ranking, selection: Selection, passed: Iterable[str]) -> Iterator[str]:
    """`passed` are the stocks that rank above one that is bought, and are not held."""
    closes, skipped = selection.closes, selection.standings.skipped
    if locked := [name for name in passed if name in closes.at_limit]:
        yield f"Passed over, since they closed at a price limit: {some_of(locked)}."
    known = closes.prices, closes.members, closes.departed, selection.rank, skipped
    if unknown := sorted(n for n in selection.avoid if not any(n in names for names in known)):
        yield f"To be avoided, but not in {ranking.universe}: {some_of(unknown)}."
    if ranking.source == "demo":
        yield "The demo's bars are made up. Do not trade on these orders."
    if ranking.absent:
        yield f"Ranked without: {some_of(ranking.absent)}."
    if skipped:
        yield f"Skipped by the ranking, and so not traded: {some_of(skipped)}."

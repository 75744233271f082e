"""An evening's orders, each with its reason, as replies and files hold them."""

import csv
import datetime
import io
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from pydantic import Field

from rankglu.errors import DataError, TooLargeError
from rankglu.market.exchange import ANY_EXCHANGE, Exchange
from rankglu.market.instruments import canonical
from rankglu.market.trading_rules import lot_of
from rankglu.portfolio import notes
from rankglu.portfolio.book import Book
from rankglu.portfolio.quotes import Closes
from rankglu.portfolio.rebalance import rebalance
from rankglu.portfolio.rules import Account, Rules
from rankglu.portfolio.selection import Selection, Standings
from rankglu.portfolio.table import MOST_ROWS
from rankglu.risk.model import RiskModel
from rankglu.risk.statement import Risk, figures_of, portfolio_risk
from rankglu.scoring.ranking import ModelInUse, Ranking
from rankglu.system.values import Value

if TYPE_CHECKING:
    import pyarrow as pa

Side = Literal["buy", "sell", "hold"]
Weights = Mapping[str, float]
PRICED = 0.9  # the share of the stocks that need a traded price, for shares to be counted


class Order(TypedDict):
    """`shares` are those to trade, or those held; `price` is the last close as traded."""

    instrument: str
    side: Side
    shares: int | None
    price: float | None
    weight: float | None
    reason: str
    limit_price: float | None
    name: str | None
    date: datetime.date


class OrderList(Value):
    universe: str
    date: datetime.date = Field(description="Of the ranking and the prices.")
    model: ModelInUse
    revision: int | None = Field(description="Of the published ranking, if that was used.")
    stocks: int
    band: int
    value: float | None = Field(default=None, description="Stocks and cash, after the orders.")
    cash: float | None = Field(default=None, description="After fills at the last close.")
    least_cash: float | None = Field(default=None, description="After fills at the limit prices.")
    costs: float | None = None
    risk: Risk | None = Field(default=None, description="Null without enough market data.")
    notes: list[str]
    orders: list[Order] = Field(description="Sales, then purchases, then what is held.")

    def to_csv(self) -> bytes:
        """Only text in the rows is quoted."""
        csv.writer(text := io.StringIO(), lineterminator="\n").writerow(Order.__annotations__)
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
        writer.writerows(order.values() for order in self.orders)
        return text.getvalue().encode()

    def table(self) -> pa.Table:
        """With the other facts in its metadata."""
        import pyarrow as pa

        from rankglu.system.arrow import table_of_rows

        text, number = pa.string(), pa.float64()
        kinds = (text, text, pa.int64(), number, number, text, number, text, pa.date32())
        facts = {"ranking": self.model_dump_json(exclude={"orders"})}
        schema = pa.schema(zip(Order.__annotations__, kinds, strict=True), facts)
        return table_of_rows(self.orders, schema, self.date)


class Row(NamedTuple):
    instrument: str
    side: Side
    shares: int | None
    weight: float | None
    reason: str
    limit_price: float | None = None


def require_latest(day: datetime.date, exchange: Exchange, now: datetime.datetime) -> None:
    """Orders for which no date is named must follow the exchange's last close."""
    latest = exchange.last_closed(now)
    if exchange is ANY_EXCHANGE:  # whose hours are unknown, so it may not have closed yet
        latest = exchange.previous_open(latest)
    if day < latest:
        raise DataError(
            f"The newest day is {day}, but the last close was on {latest}, so these orders would "
            f"be stale. Bring the data up to date, or name the date: --date {day}, or date={day} "
            f"in Python and over HTTP. {exchange.ignorance_of(latest)}".rstrip()
        )


def list_orders(ranking: Ranking, closes: Closes | None, account: Account) -> OrderList:
    """`closes` is None where there is no market data."""
    closes, held = closes or Closes(ranking.date), account.holdings
    ranked = [canonical(row["instrument"]) for row in ranking.scores]
    skipped = {canonical(row["instrument"]): row["reason"] for row in ranking.skipped}
    selection = Selection(Standings(ranked, skipped), closes, held, account)

    totals, unmet = dict[str, Any](), list[str]()
    in_band = ranked[: selection.band]
    if priced := sum(name in closes.prices for name in in_band) >= PRICED * len(in_band):
        book = rebalance(selection, held, account.cash, account)
        filled = book.totals()
        before, after, unmet = book.first_weights(), book.weights(filled), book.unmet
        totals = filled._asdict() | {"least_cash": book.cash}
        rows = [*_trades(book, filled.value), *_holds(book, held, filled.value)]
        remarks = [*unmet, *notes.on_placing(book, account.cash), *notes.on_money(book)]
    elif account.tracking_error:
        raise DataError(
            f"Tracking an index needs market data with the traded prices of {ranking.date}, to "
            "value the holdings. Use unadjusted bars, or add each bar's factor."
        )
    else:
        rows = list(_in_weights(selection, held, account))
        before, after = None, {row.instrument: row.weight or 0 for row in rows}
        remarks = [
            f"The data does not give the traded prices of {ranking.date}, so these are weights, "
            "with no shares to buy. Use unadjusted bars, or add each bar's factor."
        ]
    rows += [Row(n, "hold", held[n], None, why) for n, why in sorted(selection.outside.items())]
    last_bought = max((selection.rank[r.instrument] for r in rows if r.side == "buy"), default=0)
    passed = (name for name in ranked[:last_bought] if name not in held)
    risk = _risk(closes.risk, before, after, account, unmet) if closes.risk else None
    _require_finite(totals, risk)
    return OrderList.model_construct(  # validation would add half to its time
        universe=ranking.universe,
        date=ranking.date,
        model=ranking.model,
        revision=getattr(ranking, "revision", None),
        stocks=selection.stocks,
        band=selection.band,
        risk=risk,
        notes=[
            *remarks,
            *notes.on_holdings(selection, held, priced=priced),
            *notes.on_risk(closes, ranking, account.industries),
            *notes.on_ranking(ranking, selection, passed),
        ],
        orders=[
            {
                "instrument": name,
                "side": side,
                "shares": shares,
                "price": closes.prices.get(name) if priced else None,
                "weight": weight,
                "reason": reason,
                "limit_price": limit_price,
                "name": account.names.get(name),
                "date": ranking.date,
            }
            for name, side, shares, weight, reason, limit_price in rows
        ],
        **{name: round(amount, 2) for name, amount in totals.items()},
    )


def _risk(
    model: RiskModel, before: Weights | None, after: Weights | None, rules: Rules, unmet: list[str]
) -> Risk:
    first, second = (
        None if weights is None else portfolio_risk(model, model.array(weights), rules.industries)
        for weights in (before, after)
    )
    return Risk(benchmark=model.benchmark.name, before=first, after=second, unmet=unmet)


def _require_finite(totals: Mapping[str, float], risk: Risk | None) -> None:
    """Every row's price and weight goes into these. JSON would show a NaN as null."""
    stated = [figures_of(own) for own in (risk["before"], risk["after"]) if own] if risk else []
    for name, figure in chain(totals.items(), *(own.items() for own in stated)):
        if not math.isfinite(figure):
            raise DataError(f"These orders' {name} is not a number. Run `rankglu check`.")


def _trades(book: Book, value: float) -> list[Row]:
    rank, rows = book.selection.rank, list[Row]()
    for name, change in sorted(book.changes(), key=lambda c: rank[c[0]] if c[1] > 0 else 0):
        side: Side = "buy" if change > 0 else "sell"
        reason = book.trades[name].reason + ("; cut by the volume cap" if name in book.cut else "")
        worth, limit_price = book.worth(name), book.limit_price(name, change)
        for shares, count in lot_of(name).split(abs(change)):  # they share the stock's weight
            if len(rows) + count > MOST_ROWS:
                raise TooLargeError(
                    f"These orders would take over {MOST_ROWS:,} rows, which is the limit. "
                    "Check the shares and the cash, or lower the volume cap."
                )
            weight = worth / value * shares / abs(change) if value > 0 else None
            rows += count * [Row(name, side, shares, weight, reason, limit_price)]
    return rows


def _holds(book: Book, held: Mapping[str, int], value: float) -> Iterator[Row]:
    selection = book.selection
    unmoved = held.keys() - book.trades.keys() - selection.outside.keys()
    for name in sorted(unmoved, key=lambda name: (selection.rank.get(name, 1e9), name)):
        if name in selection.frozen:
            reason = selection.frozen[name]
        elif name not in book.prices:
            reason = "no traded price in the data"
        elif name in selection.leaving:
            reason = "the cash would not pay for its sale"
        else:
            reason = selection.why_held(name)
        weight = book.worth(name) / value if name in book.prices and value > 0 else None
        yield Row(name, "hold", held[name], weight, reason)


def _in_weights(selection: Selection, held: Mapping[str, int], rules: Rules) -> Iterator[Row]:
    """Without prices every stock counts as an equal weight."""
    invested = 1 - rules.reserve
    weight = min(invested / selection.stocks, rules.stock_cap or 1, rules.industry_cap or 1)
    chosen, sold = dict(selection.frozen), dict(selection.leaving)
    peers = Counter(map(rules.industries.get, chosen))
    open_to_us = (
        n for n in selection.eligible() if n in held or n not in selection.closes.at_limit
    )
    for name in sorted(open_to_us, key=lambda name: name not in held):
        industry = rules.industries.get(name)
        if len(chosen) >= selection.stocks:
            sold[name] = selection.why_surplus(name)
        elif round((peers[industry] + 1) * weight, 9) > (rules.industry_cap or 1):
            sold[name] = selection.why_capped(name, "industry")
        else:
            chosen[name] = selection.why_held(name) if name in held else selection.why_bought(name)
            peers[industry] += 1
    yield from (Row(n, "sell", held[n], 0.0, why) for n, why in sold.items() if n in held)
    for name in sorted(chosen, key=held.__contains__):
        side: Side = "hold" if name in held else "buy"
        yield Row(name, side, held.get(name), min(weight, invested / len(chosen)), chosen[name])

"""`rankglu orders`, and the options for the rules, which `evaluate` takes too."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from rankglu.cli import options
from rankglu.errors import InputError
from rankglu.system.allocator import quick_imports
from rankglu.system.files import write_whole

if TYPE_CHECKING:
    from rankglu.portfolio.orders import OrderList
    from rankglu.portfolio.rules import Account

logger = logging.getLogger(__name__)

Stocks = Annotated[float | None, Option(help="How many to hold; below 1, a share of the universe.")]
Band = Annotated[float | None, Option(help="Hold a stock down to this rank, or share.")]
TrackingError = Annotated[
    float | None,
    Option(help="Optimise the weights within this yearly tracking error, such as 0.05."),
]
IndexWeights = Annotated[
    Path | None, Option(help="The benchmark: a file of date, instrument and weight, or a folder.")
]
StockDeviation = Annotated[
    float | None, Option(help="How far a stock may be from its index weight, such as 0.01.")
]
IndustryDeviation = Annotated[
    float | None, Option(help="How far an industry may be from its index weight, such as 0.03.")
]
StockCap = Annotated[float | None, Option(help="The most in one stock, such as 0.05.")]
IndustryCap = Annotated[float | None, Option(help="The most in one industry, such as 0.2.")]
VolumeCap = Annotated[
    float | None,
    Option(help="The largest order, as a share of a usual day's amount.", show_default="0.05"),
]
Reserve = Annotated[float | None, Option(help="A share to keep in cash.", show_default="0")]
LimitWithin = Annotated[
    float | None,
    Option(help="A limit price's distance from the last close.", show_default="the price limit"),
]
Industries = Annotated[Path | None, Option(help="A file of instrument and industry.")]
Avoid = Annotated[
    list[str] | None,
    Option(help="Stocks never to hold: codes with commas between, or a file of them."),
]
Commission = Annotated[float | None, Option(help="A share of each order.", show_default="0.0005")]
MinCommission = Annotated[float | None, Option(help="For each order.", show_default="5")]
AccountEncoding = Annotated[
    str | None,
    Option(help="Of holdings, industries or stocks in neither UTF-8 nor GBK."),
]
StampDuty = Annotated[float | None, Option(help="A share of each sale.", show_default="the date's")]


def orders(
    context: Context,
    data: options.Data,
    universe: options.Universe,
    cash: Annotated[float, Option(help="What may be spent, in yuan; if negative, to be raised.")],
    holdings: Annotated[
        Path | None, Option(help="A file of instrument and shares, or a broker's export.")
    ] = None,
    day: options.Date = None,
    out: Annotated[Path | None, Option(help="A .csv, .parquet or .json file to write.")] = None,
    broker: Annotated[
        str | None, Option(help="Write the file that a terminal imports: qmt or gm.")
    ] = None,
    broker_account: Annotated[str | None, Option(help="The account's ID, for gm.")] = None,
    stocks: Stocks = None,
    band: Band = None,
    tracking_error: TrackingError = None,
    index_weights: IndexWeights = None,
    stock_deviation: StockDeviation = None,
    industry_deviation: IndustryDeviation = None,
    stock_cap: StockCap = None,
    industry_cap: IndustryCap = None,
    industries: Industries = None,
    avoid: Avoid = None,
    volume_cap: VolumeCap = None,
    reserve: Reserve = None,
    limit_within: LimitWithin = None,
    commission: Commission = None,
    min_commission: MinCommission = None,
    stamp_duty: StampDuty = None,
    rankings: options.Rankings = None,
    models: options.Models = None,
    model: options.Model = None,
    scores: Annotated[
        Path | None, Option(help="A file of date, instrument and score, in place of a model.")
    ] = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    account_encoding: AccountEncoding = None,
    settle_seconds: options.SettleSeconds = 1.0,
) -> None:
    """Turn a ranking, holdings and cash into the next day's orders. It places none."""
    with quick_imports():
        from rankglu.pipeline import Pipeline
        from rankglu.portfolio.brokers import broker_file, file_name, format_of

    is_csv = out and out.suffix.lower() == ".csv"
    if broker:
        format_of(broker, broker_account)
        if out and not is_csv:
            raise InputError("A broker's file is CSV. End the name of --out in .csv.")
    elif out and not is_csv:
        from rankglu.scoring.tables import require_table_suffix, write_tables

        require_table_suffix(out)
    inputs = holdings, industries, index_weights, scores
    if out and out.exists() and any(each and out.samefile(each) for each in inputs):
        raise InputError(f"The orders would replace {out}. Give --out another name.")
    with quick_imports():  # the readers of its files import more
        account = account_of(context.params)
    pipeline = Pipeline(
        data, models, rankings, device=device, encoding=encoding, settle_seconds=settle_seconds
    )
    listed = pipeline.order_list(lambda: pipeline.to_trade(universe, day, model, scores), account)
    if broker:
        out = out or Path(file_name(listed, broker))
        write_whole(out, broker_file(listed, broker, broker_account))
        _show_table(listed)
        logger.info("Wrote %s. No terminal has tried this format: check it before you trade.", out)
    elif out and is_csv:
        write_whole(out, listed.to_csv())
    elif out:
        write_tables(out, [listed.table()])
    else:
        _show_table(listed)
    for line in [*_summary(listed), *listed.notes]:
        logger.info("%s", line)


def account_of(given: dict[str, Any]) -> Account:
    """From those of a command's options that are named as an account's fields are."""
    from rankglu.portfolio.rules import Account

    fields = {name: given.get(name) for name in Account.model_fields}
    return Account.of(given.get("account_encoding") or given.get("encoding"), **fields)


def _summary(listed: OrderList) -> list[str]:
    from rankglu.risk.statement import as_text

    published = f", published revision {listed.revision}" if listed.revision else ""
    sides = [order["side"] for order in listed.orders]
    counts = ", ".join(f"{sides.count(side)} to {side}" for side in ("sell", "buy", "hold"))
    lines = [
        f"{listed.universe} on {listed.date}, model {listed.model.version}{published}: {counts}."
    ]
    if listed.value is not None:
        lines.append(
            f"After costs of {listed.costs:,.2f} the portfolio is worth {listed.value:,.2f}, "
            f"with {listed.cash:,.2f} in cash; at the limit prices, {listed.least_cash:,.2f}."
        )
    if risk := listed.risk:
        for when, own in ("before", risk["before"]), ("after", risk["after"]):
            if own:
                lines.append(f"Risk {when}, against {risk['benchmark']}: {as_text(own)}.")
    return lines


def _show_table(listed: OrderList) -> None:
    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    width = max(len(name) for name in ["instrument", *(o["instrument"] for o in listed.orders)])
    figures = f"{'shares':>9}  {'price':>8}  {'limit':>8}  {'weight':>7}"
    lines = [
        f"Orders from the close of {listed.date}",
        f"{'instrument':<{width}}  side  {figures}  reason",
    ]
    for order in listed.orders:
        shares, weight = cell(order["shares"], "d"), cell(order["weight"], ".2%")
        price, limit = cell(order["price"], ".2f"), cell(order["limit_price"], ".2f")
        figures = f"{shares:>9}  {price:>8}  {limit:>8}  {weight:>7}"
        reason = order["reason"] + (f" ({order['name']})" if order["name"] else "")
        lines.append(f"{order['instrument']:<{width}}  {order['side']:<4}  {figures}  {reason}")
    show("\n".join(lines))


def show(text: str) -> None:
    """Prints it, even on a console that has no Chinese for a name or an industry."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))

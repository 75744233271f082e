"""Orders, a stock's exposures and the trader's page. Holdings are neither stored nor logged."""

import base64
import json
from collections import Counter
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from pydantic import Field, ValidationError

from rankglu.errors import InputError, TooLargeError, first_fault, quoted
from rankglu.portfolio.brokers import broker_file, file_name, format_of
from rankglu.portfolio.orders import OrderList
from rankglu.portfolio.rules import Account
from rankglu.portfolio.table import LARGEST_FILE, Upload
from rankglu.risk.statement import Risk, figures_of
from rankglu.risk.stock import StockExposures, stock_exposures
from rankglu.scoring.ranking import Ranking
from rankglu_service.codecs.reply import ALSO_AS_TABLES, CSV, negotiate, stream
from rankglu_service.codecs.request import JSON
from rankglu_service.engine.engine import Engine
from rankglu_service.routes.page import HEADERS, PAGE
from rankglu_service.routes.published import Instrument
from rankglu_service.routes.queries import Day, Name, UniverseQuery
from rankglu_service.routes.uploads import Uploads

EXAMPLE = {"holdings": {"SH600519": 100, "SZ000001": 2500}, "cash": 1_000_000}

# What a body may hold beside an account's fields.
FILES = ("holdings", "industries", "index_weights")
MORE_FIELDS = {
    **{
        f"{name}_file": {"type": "string", "description": "A text file in base64."}
        for name in FILES
    },
    "broker_account": {"type": "string", "description": "The account's ID, for broker=gm."},
}


class OrdersQuery(UniverseQuery):
    date: Day | None = Field(
        None, description="By default the latest trading day. Name a past one."
    )
    model: Name | None = Field(None, description="Only for a service that keeps no record.")
    broker: str | None = Field(None, description="Reply with a terminal's file: qmt or gm.")


class ExposuresQuery(UniverseQuery):
    instrument: Instrument
    date: Day = Field(description="A trading day.")


def add_order_routes(router: APIRouter, engine: Engine, uploads: Uploads) -> None:
    pipeline = engine.pipeline
    schema = Account.model_json_schema()
    schema["properties"] |= MORE_FIELDS
    body = {"schema": schema, "example": EXAMPLE}

    async def to_trade(query: OrdersQuery) -> Ranking:
        day = query.date or await engine.queue.wait_on(partial(pipeline.newest_day, query.universe))
        if pipeline.store or not day:
            return await engine.queue.wait_on(
                partial(pipeline.to_trade, query.universe, day, query.model)
            )
        cached, _ = await engine.rank(query.universe, day, query.model, None, False)
        return Ranking.model_validate_json(cached)

    @router.post(
        "/v1/orders",
        response_model=OrderList,
        responses={200: ALSO_AS_TABLES},
        openapi_extra=OrdersQuery.documented()
        | {"requestBody": {"required": True, "content": {JSON: body}}},
    )
    async def orders(request: Request) -> Response:
        """Orders from the published ranking or, with no record, a fresh one. None is placed."""
        query, media_type = OrdersQuery.of(request), negotiate(request.headers.get("accept", ""))
        async with uploads.held(request) as sent:
            account, broker_account = await engine.queue.compute(partial(_account, sent))
        if query.broker:
            format_of(query.broker, broker_account)
        ranking = await to_trade(query)
        order_list = partial(pipeline.order_list, ranking, account, same_look=not pipeline.store)
        listed = await engine.queue.wait_on(order_list)
        headers = {"Cache-Control": "no-store", "X-Date": str(listed.date)}
        if listed.revision:
            headers["X-Revision"] = str(listed.revision)
        if listed.risk:  # a CSV and a broker's file have no other place for it
            headers["X-Risk"] = _risk_header(listed.risk)
        if query.broker:
            content = broker_file(listed, query.broker, broker_account)
            media_type, name = "application/octet-stream", file_name(listed, query.broker)
            headers["Content-Disposition"] = f'attachment; filename="{name}"'
        elif media_type == JSON:
            content = listed.model_dump_json().encode()
        elif media_type == CSV:
            content = listed.to_csv()
        else:
            table = listed.table()
            content = b"".join(stream([table], table.schema, media_type))
        return Response(content, 200, headers, media_type)

    @router.get("/v1/exposures", openapi_extra=ExposuresQuery.documented())
    async def exposures(request: Request) -> StockExposures:
        """One stock's beta, size, volatility and momentum, against the universe's benchmark."""
        query = ExposuresQuery.of(request)
        measure = partial(
            stock_exposures, universe=query.universe, instrument=query.instrument, day=query.date
        )
        return await engine.queue.wait_on(partial(pipeline.market.read, measure))

    @router.get("/orders", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "orders.html", headers=HEADERS, media_type="text/html")


def _risk_header(risk: Risk) -> str:
    """Without the industries, which would make it too long."""
    before, after = (own and figures_of(own) for own in (risk["before"], risk["after"]))
    return json.dumps({**risk, "before": before, "after": after})


def _account(sent: bytes) -> tuple[Account, str | None]:
    """And the account's ID at the broker, if the body has it."""
    if len(sent) > LARGEST_FILE:
        raise TooLargeError(f"The body is past the limit of {LARGEST_FILE >> 20} MiB for orders.")
    try:
        given = json.loads(sent, object_pairs_hook=_each_key_once)
        if not isinstance(given, dict):
            raise ValueError("give an object with holdings and cash")
        for name in (name for name in FILES if f"{name}_file" in given):
            if name in given:
                raise ValueError(f"give {name} or {name}_file, and not both")
            given[name] = Upload(base64.b64decode(str(given.pop(f"{name}_file"))))
        broker_account = given.pop("broker_account", None)
        return Account.model_validate(given), broker_account and str(broker_account)
    except (ValueError, RecursionError) as error:
        fault = first_fault(error) if isinstance(error, ValidationError) else error
        raise InputError(f"The body is wrong: {fault}. See /docs.") from None


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{quoted(key)} is listed twice. Give it once")
    return found

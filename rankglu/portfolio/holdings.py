"""Holdings, industries and stocks to avoid: from a broker's file, a frame or plain values."""

import math
import re
from collections.abc import Iterator
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from rankglu.errors import InputError, quoted, some_of
from rankglu.ingest.cells import is_blank
from rankglu.ingest.sheet import Sheet
from rankglu.portfolio import columns
from rankglu.portfolio.codes import is_left_alone, market_of, markets_named, stock_code
from rankglu.portfolio.positions import WANTED, Positions
from rankglu.portfolio.table import table_of, without_totals

_TABLES = (".csv", ".txt", ".tsv", ".xls", ".xlsx")


def read_holdings(given: Any, encoding: str | None = None) -> tuple[dict[str, int], dict[str, str]]:
    """The shares of each instrument that is held, and the names that the table gives."""
    table = table_of(given, "holdings", "shares", encoding)
    table.place(columns.CODE, WANTED)
    positions = Positions(table := without_totals(table))
    markets, kinds = table.cells(columns.MARKET), table.cells(columns.KIND)
    _require_known_market(table, markets)
    held, names, seen = dict[str, int](), {}, set()
    rows = zip(
        table.column(columns.CODE),
        table.column(columns.NAME),
        positions.shares,
        map(cache(markets_named), markets, kinds, strict=True),
        table.cells(columns.ACCOUNT),
        strict=True,
    )
    for row, (cell, name, count, said, accounts) in enumerate(rows):
        try:
            if not _is_holding(cell, count, held):
                continue
            code = stock_code(cell, said, name, accounts)
            shares = positions.whole(code, row)
            if shares and (code, accounts) in seen and not is_left_alone(code):
                raise ValueError(f"{code} is listed twice. Keep one line, with all its shares")
        except ValueError as error:
            raise table.refusal(error, table.body[row][0]) from None
        if shares:
            seen.add((code, accounts))
            held[code] = held.get(code, 0) + shares
        if name:
            names[code] = name
    return held, names


def _require_known_market(table: Sheet, markets: list[tuple[str, ...]]) -> None:
    """Or else every holding would be left alone, and bought again."""
    said = sorted({cell[:40] for cells in set(markets) for cell in cells if not is_blank(cell)})
    if said and all(market_of(cell) is None for cell in said):
        raise table.refusal(
            f"none of its markets is known: {some_of(said)}. Write 上海, 深圳 or 北京"
        )


def _is_holding(code: str, shares: float, held: dict[str, int]) -> bool:
    """False for a remark, and for a totals row that does not say so."""
    if math.isnan(shares):
        return bool(re.fullmatch(r"[\w.=\"^-]+", code, re.ASCII)) and not is_blank(code)
    if code.strip("-"):
        return True
    if shares not in (0, 0 if code else sum(held.values())):
        raise ValueError("it has shares and no code. Add the code, or remove the line")
    return False


def read_industries(given: Any, encoding: str | None = None) -> dict[str, str]:
    table = table_of(given, "industries", "industry", encoding)
    at, industries = table.place(columns.INDUSTRY, "industry (or 行业)"), dict[str, str]()
    for line, code, cells in _coded(table):
        if not is_blank(cells[at]) and industries.setdefault(code, cells[at]) != cells[at]:
            raise table.refusal(f"{code} has two industries. Keep one", line)
    return industries


def listed_instruments(given: Any, encoding: str | None = None) -> Iterator[object]:
    """From codes, a text of them with commas between, a file or a frame, or a list of those."""
    is_one = isinstance(given, str) or hasattr(given, "columns") or not hasattr(given, "__iter__")
    if str(getattr(given, "dtype", "")) == "bool":  # a Series that marks its index
        given = given[given].index
    for each in [given] if is_one else given:
        if isinstance(each, str) and (Path(each).suffix.lower() in _TABLES or Path(each).parts[1:]):
            each = Path(each)
        if isinstance(each, PathLike) or hasattr(each, "columns"):
            table = table_of(each, "stocks to avoid", "", encoding)
            yield from (code for _, code, _ in _coded(table))
        elif isinstance(each, str):
            yield from filter(None, re.split(r"[,，\s]+", each))  # noqa: RUF001
        elif hasattr(each, "__iter__"):
            raise InputError(f"{quoted(each)} is no stock to avoid. Give codes, a file or a frame.")
        else:
            yield each


def _coded(table: Sheet) -> Iterator[tuple[int, str, list[str]]]:
    at, table = table.place(columns.CODE, "instrument (or 证券代码)"), without_totals(table)
    as_kinds = cache(partial(markets_named, ()))  # so that only Hong Kong or a fund counts
    markets = map(as_kinds, table.cells(columns.MARKET))
    for (line, cells), named in zip(table.body, markets, strict=True):
        try:
            if cells[at].lower() not in columns.CODE:  # the header of a plain list
                yield line, stock_code(cells[at], named), cells
        except ValueError as error:
            raise table.refusal(error, line) from None

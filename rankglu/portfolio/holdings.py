"""Holdings, industries and stocks to avoid: from a broker's file, a frame or plain values."""

import math
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from rankglu.errors import InputError, quoted, some_of
from rankglu.ingest.cells import is_blank, number
from rankglu.ingest.sheet import Sheet
from rankglu.portfolio import columns
from rankglu.portfolio.codes import is_left_alone, market_of, stock_code
from rankglu.portfolio.table import decimal_mark_of, table_of, without_totals

MOST_SHARES = 10**12
_TABLES = (".csv", ".txt", ".tsv", ".xls", ".xlsx")


def read_holdings(given: Any, encoding: str | None = None) -> tuple[dict[str, int], dict[str, str]]:
    """The shares of each instrument that is held, and the names that the table gives."""
    table = table_of(given, "holdings", "shares", encoding)
    reader, held, names, seen = _Reader(table), dict[str, int](), {}, set()
    for line, cells in without_totals(table):
        try:
            counts = [at for at in reader.counts if not is_blank(cells[at])]
            if not reader.is_holding(cells, counts, held):
                continue
            accounts = [cells[at] for at in reader.accounts]
            code, name = reader.instrument(cells, accounts)
            shares = reader.shares(code, cells, counts)
            account = code, *accounts
            if shares and account in seen and not is_left_alone(code):
                raise ValueError(f"{code} is listed twice. Keep one line, with all its shares")
        except ValueError as error:
            raise table.refusal(error, line) from None
        if shares:
            seen.add(account)
            held[code] = held.get(code, 0) + shares
        if name:
            names[code] = name
    return held, names


class _Reader:
    """Each attribute is where a table has the columns of one meaning."""

    def __init__(self, table: Sheet) -> None:
        self.table, places = table, table.places
        self.available, self.price = places(columns.AVAILABLE)[:1], places(columns.PRICE)[:1]
        self.worth, self.name = places(columns.WORTH)[:1], places(columns.NAME)[:1]
        self.markets, self.kinds = places(columns.MARKET), places(columns.KIND)
        self.accounts = places(columns.ACCOUNT)
        if places(["side"]) or (places(columns.TRADES) and not self.available):
            raise table.refusal("it lists orders or trades. Give the shares that are held")
        groups = *columns.COUNTS, ("amount",) if places(["enable_amount"]) else ()  # PTrade's
        wanted = "instrument (or 证券代码) and shares (or 当前持仓, 股票余额, 证券数量)"
        table.place([name for group in groups for name in group], wanted)
        self.code = table.place(columns.CODE, wanted)
        self.counts = next(filter(None, map(places, groups)))
        self.is_current = bool(places(columns.CURRENT))
        said = {
            cell[:40] for _, row in table.rows for at in self.markets for cell in row[at : at + 1]
        }
        if all(market_of(cell) is None for cell in said) and not all(map(is_blank, said)):
            raise table.refusal(  # or else every holding would be left alone, and bought again
                f"none of its markets is known: {some_of(sorted(said))}. Write 上海, 深圳 or 北京"
            )
        self.mark = decimal_mark_of(table)

    def is_holding(self, cells: list[str], counts: list[int], held: dict[str, int]) -> bool:
        """False for a remark, and for a totals row that does not say so.

        `counts` are the columns of shares that this row fills.
        """
        code = cells[self.code]
        if not counts:
            return bool(re.fullmatch(r"[\w.=\"^-]+", code, re.ASCII)) and not is_blank(code)
        if code.strip("-"):
            return True
        if self._number(cells[self.counts[0]]) not in (0, 0 if code else sum(held.values())):
            raise ValueError("it has shares and no code. Add the code, or remove the line")
        return False

    def instrument(self, cells: list[str], accounts: list[str]) -> tuple[str, str]:
        name = cells[self.name[0]] if self.name else ""
        markets, kinds = [cells[at] for at in self.markets], [cells[at] for at in self.kinds]
        return stock_code(cells[self.code], markets, kinds, name, accounts), name

    def shares(self, code: str, cells: list[str], counts: list[int]) -> int:
        values = [self._number(cells[at]) for at in counts]
        if is_left_alone(code):  # a fund's units have fractions, and a repo's may be negative
            return int(min(max([0, *values]), MOST_SHARES - 1))
        if not values:
            raise ValueError(f"the shares of {code} are missing")
        has_evidence = len(values) > 1 or self.worth or self.available
        shares = self._agreed(code, cells, counts, values) if has_evidence else values[0]
        if not 0 <= shares < MOST_SHARES or shares % 1:
            raise ValueError(
                f"{code} has {shares:g} shares. Give a whole number from 0, and under 1e12"
            )
        return int(shares)

    def _agreed(self, code: str, cells: list[str], counts: list[int], given: list[float]) -> float:
        """Where columns differ, the market value over the price says which is the position."""
        header, values, against = self.table.header, set(given), []
        if self.worth and self.price and not (self.is_current and len(values) == 1):
            worth, price = [self._evidence(cells[at]) for at in self.worth + self.price]
            implied = worth / price if price > 0 else math.nan
            if fitting := {count for count in values if abs(implied - count) < 0.5}:
                values = fitting
            elif implied >= 1 and abs(math.remainder(implied - min(values), 100)) < 0.01:
                against += [f"{header[self.worth[0]]} over {header[self.price[0]]} {implied:.0f}"]
                values.add(implied)
        for at in [] if self.is_current else self.available:
            if (available := self._evidence(cells[at])) > max(values):
                against += [f"{header[at]} {available:g}"]
                values.add(available)
        if len(values) > 1:
            said = [f"{header[at]} {count:g}" for at, count in zip(counts, given, strict=True)]
            raise ValueError(
                f"the columns disagree on the shares of {code}: {', '.join(said + against)}. "
                "Export the holdings after the evening's clearing, or head the right "
                "column 当前持仓"
            )
        return values.pop()

    def _number(self, text: str) -> float:
        return number(text.removesuffix("股"), self.mark)

    def _evidence(self, text: str) -> float:
        """NaN if the cell is no number, since it is not needed."""
        try:
            return self._number(text) if len(text) < 30 and "e" not in text.lower() else math.nan
        except ValueError:
            return math.nan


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
    at, markets = (
        table.place(columns.CODE, "instrument (or 证券代码)"),
        table.places(columns.MARKET),
    )
    for line, cells in without_totals(table):
        try:
            if cells[at].lower() not in columns.CODE:  # the header of a plain list
                yield line, stock_code(cells[at], (), [cells[each] for each in markets]), cells
        except ValueError as error:
            raise table.refusal(error, line) from None

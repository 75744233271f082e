"""A table about an account, as cells of text: from a broker's file, a frame, rows or a mapping."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from rankglu.errors import InputError, TooLargeError
from rankglu.ingest.cells import (
    cell_text,
    decimal_mark,
    known_encoding,
    lines_of,
    opened,
    reading,
    table_encoding,
)
from rankglu.ingest.sheet import Row, Sheet, possible_headers, split_rows
from rankglu.portfolio.columns import CODE

MOST_ROWS, MOST_COLUMNS, LONGEST_LINE, LARGEST_FILE = 20_000, 200, 5000, 4 << 20
LINES_BEFORE_HEADER = 100  # a statement starts with the client and the cash
_SPACE_IN_NAME = r"(?<=[^\d\s]) {1,4}(?=[^\d\s-]+\s)"
_TOTAL = r"(?i)(\S{0,4}(合\s*计|总\s*计|小\s*计|汇\s*总)|(grand |sub)?totals?)[:：]?"  # noqa: RUF001


class Upload(NamedTuple):
    """A file's bytes, which are never written to disk."""

    content: bytes


class TableKind(NamedTuple):
    """How the header of a kind of table is found, and how large the table may be."""

    code_names: Collection[str] = CODE
    most_rows: int = MOST_ROWS
    largest_file: int = LARGEST_FILE


ACCOUNT_TABLE = TableKind()


def table_of(
    given: Any, what: str, column: str, encoding: str | None = None, kind: TableKind = ACCOUNT_TABLE
) -> Sheet:
    """`column` is what the values of a mapping, a Series or pairs are called."""
    if isinstance(given, Upload):
        return _from_bytes(given.content, f"the {what}", encoding, kind)
    if isinstance(given, PathLike):
        with opened(path := Path(given).expanduser(), encoding) as (file, encoding):
            return _from_bytes(file.read(kind.largest_file + 1), str(path), encoding, kind)
    if not (isinstance(given, list) or hasattr(given, "items")):
        raise InputError(f"Give the {what} as rows of instrument and {column}, or as a mapping.")
    _require_few(len(given), 0, f"the {what}", kind)
    if hasattr(given, "columns"):
        frame = given.reset_index(allow_duplicates=True)
        header, rows = list(frame.columns), frame.to_numpy(object).tolist()
    elif hasattr(given, "items") or all(isinstance(row, tuple) and len(row) == 2 for row in given):
        header, rows = ["instrument", column], given.items() if hasattr(given, "items") else given
    elif all(isinstance(row, Mapping) for row in given):
        header = list(dict.fromkeys(name for row in given for name in row))
        rows = ([row.get(name) for name in header] for row in given)
    else:
        raise InputError(f"Each row of the {what} must give instrument and {column}.")
    _require_few(0, len(header), f"the {what}", kind)
    cells = ([*map(cell_text, row)] for row in rows)
    return Sheet(f"the {what}", [*map(str, header)], [*enumerate(cells, start=1)])


def without_totals(table: Sheet) -> Sheet:
    totals = {
        line
        for (line, cells), code in zip(table.body, table.column(CODE), strict=True)
        if not (len(code) >= 6 and code[-1].isdigit())
        and any(re.fullmatch(_TOTAL, cell) for cell in cells)
    }
    return replace(table, rows=[r for r in table.rows if r[0] not in totals]) if totals else table


def decimal_mark_of(table: Sheet) -> str:
    if table.delimiter in (None, ","):
        return "."
    try:
        return decimal_mark((cell for _, row in table.rows for cell in row), table.delimiter)
    except ValueError as error:  # 1,200 shares are never 1.2, but 1.000 may be a thousand
        if table.delimiter == ";":
            raise table.refusal(error) from None
        return "."


def _require_few(rows: int, columns: int, source: str, kind: TableKind) -> None:
    if rows > kind.most_rows or columns > MOST_COLUMNS:
        limit = f"{kind.most_rows:,} rows and {MOST_COLUMNS} columns"
        raise TooLargeError(f"Cannot read {source}: the limit is {limit}.")


def _from_bytes(content: bytes, source: str, encoding: str | None, kind: TableKind) -> Sheet:
    if len(content) > kind.largest_file:
        raise TooLargeError(f"Cannot read {source}: the limit is {kind.largest_file >> 20} MiB.")
    line_ends = max(content.count(b"\n"), content.count(b"\r"))
    _require_few(line_ends // 2, 0, source, kind)  # some exports leave every other line empty
    with reading(source):
        lines = lines_of(content, _encoding(content, known_encoding(encoding)))
        if max(map(len, lines)) > LONGEST_LINE:
            limit = f"{LONGEST_LINE:,} characters in a line"
            raise TooLargeError(f"Cannot read {source}: the limit is {limit}.")
        above, table = _header(lines, source, kind)
        _require_few(0, len(table.header), source, kind)
        if table.delimiter == " ":
            rows = [*_aligned_rows(lines, above)]
        else:
            rows = [*split_rows(lines, above, table.delimiter or ",")]
    _require_few(len(rows), 0, source, kind)
    return replace(table, rows=rows)


def _encoding(content: bytes, named: str | None) -> str:
    """One option serves all of an account's files, so it replaces only GBK, as Big5 would."""
    found = table_encoding(content)
    return named if found == "gb18030" and named and not named.startswith("utf") else found


def _header(lines: list[str], source: str, kind: TableKind) -> tuple[int, Sheet]:
    """Its line's number, and a table with no rows yet. A plain list of codes needs no header."""
    for line, delimiter, cells in possible_headers(lines[:LINES_BEFORE_HEADER]):
        header = lines[line - 1].split() if delimiter == " " else cells
        if len(header) - header.count("") > 1:
            table = Sheet(source, header, [], delimiter)
            if table.places(kind.code_names):
                return line, table
    return 0, Sheet(source, ["instrument"], [], ",")


def _aligned_rows(lines: list[str], header_line: int) -> Iterator[Row]:
    header = lines[header_line - 1].encode("gbk", "replace")
    starts = [word.start() for word in re.finditer(rb"[^ ]+", header)]
    for line, _ in split_rows(lines, header_line, " "):  # which tells the lines that hold a row
        yield line, _aligned(lines[line - 1], starts)


def _aligned(line: str, starts: list[int]) -> list[str]:
    """TongDaXin lines its columns up by GBK bytes. It leaves cells empty, and spaces in names."""
    row = line.rstrip().encode("gbk", "replace")
    cells = [row[start:end].rstrip() for start, end in pairwise([*starts, None])]
    if all(row[max(at - 1, 0) : at].isspace() for at in starts if 0 < at < len(row)) and not any(
        cell.startswith(b" ") or re.search(rb"[\d.] +[\d.-]", cell) for cell in cells
    ):
        return [cell_text(cell.decode("gbk", "replace")) for cell in cells]
    if len(words := line.split()) != len(starts):
        words = re.sub(_SPACE_IN_NAME, "", f"{line} ").split()
    if len(words) < len(starts) and re.search(r"\b\d{6}\b", line):
        raise ValueError("a cell is empty, and the columns do not line up. Export it for Excel")
    return [*map(cell_text, words)]

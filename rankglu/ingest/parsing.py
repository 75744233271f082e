"""From the cells of tables to rows: codes, dates and numbers, as each vendor spells them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import accumulate, groupby
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from rankglu.errors import quoted
from rankglu.ingest.cells import decimal_mark, is_blank, numbers, reading
from rankglu.ingest.file_names import INDEX_CODES, code_of_file, download_of, full_name
from rankglu.ingest.layout import KEYS, Conventions
from rankglu.ingest.rows import Export, Part, Rows
from rankglu.ingest.table_file import Block, read_blocks
from rankglu.ingest.vendors import Vendor
from rankglu.market.date_columns import NO_DAY, days_of_column
from rankglu.market.dates import CHINA, EPOCH
from rankglu.market.exchange import board_of
from rankglu.market.instruments import is_chinese_index, with_leading_zeros
from rankglu.market.session import was_saved_early
from rankglu.market.trading_days import keeps_shanghais_holidays
from rankglu.quality.raw_checks import SAVED_EARLY
from rankglu.system.arrays import Floats, Integers
from rankglu.system.arrow import as_array, distinct
from rankglu.system.cores import in_groups
from rankglu.system.files import status_of

ROWS_AT_ONCE = 800_000
TOTALS = {"total", "Total", "TOTAL", "sum", "Sum", "合计", "总计"}  # SUM is a ticker
FLAGS = {"is_trading", "is_st"}
INDEX_LEVEL = 500  # no stock that shares its digits with one of the indices is priced near it
MOST_BAD_CELLS = 0.01  # past this share, it is the column that is misunderstood


def parse_files(root: Path, files: Iterable[str], conventions: Conventions) -> Iterator[Rows]:
    """Files that are alike are parsed together, so that a day's file need not name every stock."""
    blocks = (block for file in files for block in read_blocks(root, file, conventions))
    for _, alike in groupby(blocks, _kind):
        for some in in_groups(alike, lambda block: len(block.table), ROWS_AT_ONCE):
            yield _Table(root, some, conventions).rows()


def _kind(block: Block) -> tuple[object, ...]:
    """A file stands alone if its name says what it holds, or if it has its own way with numbers."""
    is_typed = block.table.schema.types[-1] != pa.string()
    is_long = "instrument" in block.layout.columns and not code_of_file(block.file)
    place = block.file.rpartition("/")[0] if is_typed and is_long else block.file
    return block.layout, block.table.schema, download_of(block.file), place


class _Table:
    """Blocks of one kind, end to end."""

    def __init__(self, root: Path, blocks: Sequence[Block], conventions: Conventions) -> None:
        self.root, self.blocks = root, blocks
        self.file, self.layout = blocks[0].file, blocks[0].layout
        self.ends = list(accumulate(len(block.table) for block in blocks))
        table = pa.concat_tables([block.table for block in blocks]).combine_chunks()
        self.columns = {name: table[name].chunk(0) for name in table.column_names}
        self.codes, self.stock = self._codes()
        self.names = self._full_names()
        is_chinese = any(board_of(name) or is_chinese_index(name) for name in self.names[:9])
        zone = CHINA if is_chinese else None
        with reading(root / self.file):
            self.day = days_of_column(self.columns["date"], zone, conventions.date_format)
            self.values, self.bad_cells = self._numbers()
        # Shenzhen's codes without their zeros look like Hong Kong's, but the holidays differ.
        are_short = all(name.isdigit() and len(name) < 5 for name in filter(None, self.names))
        if are_short and keeps_shanghais_holidays(self.day[self.day > 0]):
            self.codes = [code and code.zfill(6) for code in self.codes]
            self.names = self._full_names()

    def rows(self) -> Rows:
        is_placed = np.array([bool(name) for name in self.names])[self.stock] & (self.day != NO_DAY)
        for row in np.flatnonzero(~is_placed).tolist():
            self._require_no_bar(row)
        if "close" in self.values:
            self._tell_indices_from_stocks()
        values = _in_common_terms(self.values, self.layout.vendor)
        part = Part(
            Export(self.layout.vendor, tuple(values)),
            download=f"{download_of(self.file)} {self.layout.vendor.name}",
            files=[block.file for block in self.blocks],
            problems=[
                (self.names[self.stock[row]], int(self.day[row]), text)
                for row, text in self.bad_cells + self._saved_early()
            ],
        )
        rows = Rows(part, self.names, self.stock, self.day, values).only(is_placed)
        # One place for each name that has rows, however many ways it was spelt.
        used = np.flatnonzero(np.bincount(rows.stock)).tolist()
        return rows.of(sorted({self.names[place] for place in used}))

    def _codes(self) -> tuple[list[str], Integers]:
        """The different codes, and which of them each row has."""
        if "instrument" not in self.columns:
            stem = PurePosixPath(self.file.removesuffix(".gz")).stem
            return [code_of_file(self.file) or stem], np.zeros(self.ends[-1], np.int32)
        found, stock = distinct(self.columns["instrument"])
        return with_leading_zeros("" if code is None else str(code) for code in found), stock

    def _full_names(self) -> list[str]:
        """Empty for a row of totals."""
        is_index = "instrument" in self.columns and self.layout.heading("instrument") == "指数代码"
        codes = ("" if code in TOTALS else code for code in self.codes)
        return [full_name(code, self.file, is_index=is_index) for code in codes]

    def _numbers(self) -> tuple[dict[str, Floats], list[tuple[int, str]]]:
        """Each column as float32, and the row and problem of any cell that is not a number."""
        columns = {meaning: own for meaning, own in self.columns.items() if meaning not in KEYS}
        texts = {
            meaning: [str(text or "") for text in own.to_pylist()]
            for meaning, own in columns.items()
            if own.type in (pa.string(), pa.large_string()) or pa.types.is_dictionary(own.type)
        }
        every_text = (text for own in texts.values() for text in own)
        values, bad_cells, mark = {}, [], decimal_mark(every_text, self.blocks[0].delimiter)
        for meaning, column in columns.items():
            heading = quoted(self.layout.heading(meaning))
            if meaning not in texts:
                values[meaning] = as_array(column, np.float32, np.nan)
                continue
            values[meaning], rows = _from_text(texts[meaning], mark)
            rows = [row for row in rows if self.day[row] != NO_DAY and meaning not in FLAGS]
            if len(rows) > max(MOST_BAD_CELLS * len(column), 3):
                example = quoted(texts[meaning][rows[0]])
                raise ValueError(f"{example} in its column {heading} is not a number")
            problem = f"for a number in {heading}; correct it in {self.file}"
            bad_cells += [(row, f"{quoted(texts[meaning][row])} {problem}") for row in rows]
        return values, bad_cells

    def _require_no_bar(self, row: int) -> None:
        """A row that lacks its date or its code must be empty, or be the totals."""
        main = [self.values["close"]] if "close" in self.values else self.values.values()
        date = self.columns["date"][row].as_py()
        labels = {str(date).strip(), self.codes[self.stock[row]]}
        if labels & TOTALS or all(np.isnan(own[row]) for own in main):
            return
        with reading(self.root / self.blocks[bisect_right(self.ends, row)].file):
            if self.day[row] != NO_DAY:
                raise ValueError("a row has a date and prices, but no instrument")
            if date is None or is_blank(str(date)):
                raise ValueError("a row has prices but no date")
            raise ValueError(f"{quoted(date)} is not a date, such as 2022-12-30 or 20221230")

    def _tell_indices_from_stocks(self) -> None:
        """000905 is the CSI500 where it stands in the thousands, and a Shenzhen stock elsewhere."""
        for place, code in enumerate(self.codes):
            if code.zfill(6) in INDEX_CODES:
                is_index = (self.stock == place) & (self.values["close"] > INDEX_LEVEL)
                self.stock = np.where(is_index, len(self.names), self.stock)
                self.names.append(f"SH{code.zfill(6)}")

    def _saved_early(self) -> list[tuple[int, str]]:
        """The rows of each file's last day, if the file was written before that day's close."""
        if "close" not in self.values or not any(map(board_of, self.names[:9])):
            return []
        rows: list[int] = []
        for block, start, end in zip(self.blocks, [0, *self.ends], self.ends, strict=False):
            last, status = int(self.day[start:end].max()), status_of(self.root / block.file)
            if last > 0 and was_saved_early(status, EPOCH + timedelta(last)):
                rows += (start + np.flatnonzero(self.day[start:end] == last)).tolist()
        return [(row, SAVED_EARLY) for row in rows]


@np.errstate(all="ignore")
def _in_common_terms(stored: dict[str, Floats], vendor: Vendor) -> dict[str, Floats]:
    """Convert the units, and reduce the ways of stating an adjustment to three."""
    values = dict(stored)
    for name, unit in (("volume", vendor.volume), ("amount", vendor.amount)):
        if name in values and unit != 1:
            values[name] = values[name] * np.float32(unit)
    if "is_trading" in values and "volume" in values:
        values["volume"] = np.where(values.pop("is_trading") == 0, np.float32(0), values["volume"])
    if "change" in values:
        values.setdefault("previous_close", values["close"] - values.pop("change"))
    if "adjusted_close" in values:
        values.setdefault("multiplier", values.pop("adjusted_close") / values["close"])
    if "divisor_since" in values:
        values.setdefault("multiplier_since", 1 / values.pop("divisor_since"))
    if "multiplier_since" in values and "close" in values:
        values.setdefault("multiplier", values.pop("multiplier_since"))
    return values


def _from_text(cells: list[str], mark: str) -> tuple[Floats, list[int]]:
    """The numbers, and the rows that hold none."""
    values, odd = numbers(cells, mark)
    values[odd] = [{"true": 1, "false": 0}.get(cells[row].lower(), np.nan) for row in odd]
    return values.astype(np.float32), [row for row in odd if np.isnan(values[row])]

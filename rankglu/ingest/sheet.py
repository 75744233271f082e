"""The reader of small tables, such as members, a calendar or holdings: cell by cell, as text."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast
from unicodedata import normalize

from rankglu.errors import DataError, InputError, RankGLUError, quoted
from rankglu.ingest.cells import cell_text, is_blank, plain_name, reading
from rankglu.market.dates import stored_days
from rankglu.market.instruments import INSTRUMENT_PATTERN, canonical, with_leading_zeros

DELIMITERS = ",;\t|"
_COMMENT = re.compile("#(?![A-Z/]{3})")
Row = tuple[int, list[str]]  # its line in the file, and its cells
# A unit that changes no number, as in 数量(股); and the English half of CSIndex's 日期Date.
_SUFFIX = re.compile(r"_?[(\[][^手万千%l)\]]*[)\]]$|(?<=[\u4e00-\u9fff])_?(?!_?lots)[a-z_]{4,}$")


@dataclass(frozen=True)
class Sheet:
    """A column is asked for by the names that it may have, the best first."""

    source: str
    header: list[str]
    rows: list[Row]
    delimiter: str | None = None  # None if it is not from a file

    @cached_property
    def _headings(self) -> list[str]:
        return [_SUFFIX.sub("", plain_name(normalize("NFKC", h[:60]))) for h in self.header]

    def places(self, names: Collection[str]) -> list[int]:
        """Of all the columns that have one of these names."""
        return [at for name in names for at, own in enumerate(self._headings) if own == name]

    def place(self, names: Collection[str], wanted: str = "that column") -> int:
        if not (found := self.places(names)):
            raise self.refusal(f"it has no header that names {wanted}. Add one")
        return found[0]

    @cached_property
    def body(self) -> list[Row]:
        """The rows, as long as the header. Where two files were joined, it comes again."""
        width, rows = len(self.header), (row for row in self.rows if row[1] != self.header)
        return [row if len(row[1]) == width else self._padded(*row) for row in rows]

    def _padded(self, line: int, cells: list[str]) -> Row:
        width = len(self.header)
        # A name that is cut in mid-character can swallow a | after it.
        if any(cells[width:]) or (self.delimiter == "|" and len(cells) < width - 1):
            raise self.refusal("its cells do not line up with the header. Correct it", line)
        return line, cells + [""] * (width - len(cells))

    def column_at(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.body]

    def column(self, names: Collection[str]) -> list[str]:
        """The best of these columns. If there is none, every cell is empty."""
        return next(map(self.column_at, self.places(names)), [""] * len(self.body))

    def cells(self, names: Collection[str]) -> list[tuple[str, ...]]:
        """For each row, its cells in all of these columns."""
        columns = map(self.column_at, self.places(names))
        return [*zip(*columns, strict=True)] or [()] * len(self.body)

    def texts(self, names: Collection[str]) -> list[str]:
        if not self.body:
            raise self.refusal("it is empty. Fill it or remove it")
        if self.header.count(name := self.header[at := self.place(names)]) > 1:
            raise self.refusal(f"its header names {quoted(name)} twice. Keep one of them")
        return self.column_at(at)

    def days(self, names: Collection[str], blank: int | None = None) -> list[int]:
        """Counted from 1970. An empty cell is refused unless `blank` is given."""
        distinct = list(dict.fromkeys(texts := self.texts(names)))
        with reading(self.source):
            found = zip(distinct, stored_days(distinct), strict=True)
        days = {text: blank if is_blank(text) else day for text, day in found}
        return self.parsed(texts, days.get, "a date, such as 2022-12-30 or 20221230")

    def instruments(self, names: Collection[str]) -> list[str]:
        return self.parsed(with_leading_zeros(self.texts(names)), _instrument, "an instrument name")

    def parsed[T](self, texts: list[str], parse: Callable[[str], T | None], kind: str) -> list[T]:
        """A column's values. `parse` gives None for a bad cell, which is refused with its line."""
        if None in (values := [*map(parse, texts)]):
            self.refuse_first([values.index(None)], texts, kind)
        return cast("list[T]", values)

    def refuse_first(self, bad_rows: Iterable[int], texts: Sequence[str], kind: str) -> None:
        """Raises if there is a bad row, and says that its text is not of that kind."""
        for row in bad_rows:
            raise self.refusal(f"{quoted(texts[row])} is not {kind}", self.body[row][0])

    def refusal(self, problem: object, line: int | None = None) -> RankGLUError:
        where = "" if line is None else f"{'line' if self.delimiter else 'row'} {line}: "
        kind = DataError if self.delimiter else InputError
        return kind(f"Cannot read {self.source}: {where}{str(problem).rstrip('.')}.")


def possible_headers(lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    """The lines, split by each delimiter in turn: a line's number, the delimiter, the cells."""
    for delimiter in [*DELIMITERS, " "]:
        yield from ((line, delimiter, cells) for line, cells in split_rows(lines, 0, delimiter))


def split_rows(lines: Sequence[str], skipped: int, delimiter: str) -> Iterator[Row]:
    """Without empty rows, ruled lines and # comments; #N/A is a damaged cell, and no comment."""
    form = csv.reader([], delimiter=delimiter, skipinitialspace=True).dialect
    for number, line in enumerate(lines[skipped:], start=skipped + 1):
        if delimiter == " " or '"' in line or "'" in line:
            # Line by line, so that a stray quote cannot swallow the rows after it.
            cells = [*map(cell_text, next(csv.reader([line], form)))]
        else:  # the same, in less than half of the time
            cells = [*map(str.strip, line.split(delimiter))]
        # The first test is the quick one, and nearly every row passes it.
        if line[:1].isalnum() or ("".join(cells).strip("-=") and not _COMMENT.match(cells[0])):
            yield number, cells


def _instrument(text: str) -> str | None:
    name, is_empty = canonical(text), is_blank(text) and not text.isupper()  # NA is a ticker
    return name if re.fullmatch(INSTRUMENT_PATTERN, name) and not is_empty else None

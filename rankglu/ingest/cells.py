"""Text and numbers as people and spreadsheets save them."""

import codecs
import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from unicodedata import normalize

import numpy as np
from pydantic import ValidationError

from rankglu.errors import DataError, InputError, first_fault, quoted
from rankglu.market.instruments import unquoted
from rankglu.system.arrays import Floats

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how they start; a broker's .xls is often text
ENCODINGS = ["utf_8", "utf_16", "gb18030"]
MISSING = ["", " ", "n/a", "null", "NULL", "None", "nan", "NaN", "NA", "N/A", "#N/A", "-", "--"]
_BLANK = {text.lower() for text in MISSING} | {"nat", "<na>", "\\n", "—"}
_ROW_OF_NUMBERS = re.compile(rb"(?m)^.*?(\d[.,;\t]\d|\d{6}).*")
_ORNAMENTS = re.compile(r"[\s'’¥￥$€£元]")  # noqa: RUF001
_NUMBER = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+|\d*)(?:[{1}]\d*)?(?:[eE][+-]?\d+)?"
_SPELLED_WITH = {".": re.compile(_NUMBER.format(*",.")), ",": re.compile(_NUMBER.format(*".,"))}


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Whatever is wrong with a file is raised as a DataError that names the file."""
    try:
        yield
    except (ValueError, csv.Error, NotImplementedError, OSError, EOFError, zlib.error) as error:
        cause = first_fault(error) if isinstance(error, ValidationError) else str(error)
        raise DataError(f"Cannot read {source}: {cause[:400].rstrip('.')}.") from None


def encoding_of(sample: bytes) -> str | None:
    """The first of ENCODINGS that fits, or None. Left to choose, the library often errs."""
    from charset_normalizer import from_bytes

    fitting = (match.encoding for match in from_bytes(sample, cp_isolation=ENCODINGS, threshold=1))
    return min(fitting, key=ENCODINGS.index, default=None)


def known_encoding(name: str | None) -> str | None:
    """Python's spelling of the encoding that a user has named, if any."""
    try:
        return codecs.lookup(name).name if name else None
    except LookupError:
        raise InputError(f"There is no encoding {quoted(name)}. Try utf-8 or gbk.") from None


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[tuple[io.BufferedIOBase, str | None]]:
    """A file's bytes, unpacked, and their encoding if it is known. A workbook comes as CSV."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if path.suffix.lower() in (".xls", ".xlsx") and file.peek(4).startswith(WORKBOOKS):
            yield io.BytesIO(_first_sheet(file, path)), "utf-8"
        else:
            yield file, encoding


def _first_sheet(file: io.BufferedIOBase, path: Path) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(file)
        rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    except CalamineError as error:
        raise DataError(f"Cannot read the workbook {path}: {error}. Save it as CSV.") from None
    cells = ([str(cell).removesuffix(".0").replace("\n", " ") for cell in row] for row in rows)
    csv.writer(text := io.StringIO()).writerows(cells)
    return text.getvalue().encode()


def read_lines(path: Path, encoding: str | None) -> list[str]:
    with reading(path), opened(path, encoding) as (file, encoding):
        return lines_of(file.read(), encoding)


def lines_of(content: bytes, encoding: str | None) -> list[str]:
    """A damaged character is replaced. In a code or a number, it is refused later."""
    if content.startswith(WORKBOOKS):
        raise ValueError("it is a workbook or an archive. Save it as CSV")
    text = content.decode(encoding or table_encoding(content), "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def table_encoding(content: bytes) -> str:
    """The headings tell it where they can, since brokers cut long names in mid-character."""
    if content.isascii():
        return "utf_8"
    headings = _ROW_OF_NUMBERS.sub(b"", content)
    return encoding_of(content if headings.isascii() else headings) or "gb18030"


def plain_name(heading: str) -> str:
    """A column's name without its case, padding or the way its words are joined."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def is_blank(text: str) -> bool:
    return text.strip().lower() in _BLANK


def cell_text(value: object) -> str:
    """NA and NAN are tickers, so only what is not text can be a missing value."""
    if isinstance(value, str):
        return unquoted(value) if value.lstrip().startswith(('="', "'", '"')) else value.strip()
    return "" if is_blank(text := str(value)) else text


def decimal_mark(texts: Iterable[str], delimiter: str) -> str:
    """Told by any number that can be read in only one way, or else by the delimiter."""
    unclear = None
    for text in texts:
        if "." in text or "," in text:
            bare = _ORNAMENTS.sub("", text)
            marks = [mark for mark, form in _SPELLED_WITH.items() if form.fullmatch(bare)]
            if len(marks) == 1:
                return marks[0]
            if marks and delimiter != "," and ("," in text or delimiter == ";"):
                unclear = text
    if unclear:
        raise ValueError(
            f"{quoted(unclear)} could have decimals or thousands. "
            "Save the file with commas between its columns, or without thousands separators"
        )
    return "."


def numbers(cells: Sequence[str], mark: str) -> tuple[Floats, list[int]]:
    """And the rows that hold no number. Those are NaN, as blank cells are."""
    if mark == "." and not "".join(cells).strip("0123456789.+-eE"):  # NumPy would take 1_0 too
        with suppress(ValueError):
            return np.array([text or "nan" for text in cells], float), []
    values = [_number(text, mark) for text in cells]
    return np.array(values, float), [row for row, value in enumerate(values) if value is None]


def _number(text: str, mark: str) -> float | None:
    if text.replace(mark, "", 1).isdecimal():
        return float(text.replace(mark, "."))
    if is_blank(text):
        return math.nan
    bare = _ORNAMENTS.sub("", normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-")
    with suppress(ValueError):  # the pattern also takes a sign or an exponent alone
        if _SPELLED_WITH[mark].fullmatch(bare):
            return float(bare.replace("." if mark == "," else ",", "").replace(mark, "."))
    return None

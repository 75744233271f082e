"""Converts to and from Arrow. Its own `array` and `to_numpy` import pandas, which loads slowly."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankglu.system.arrays import Integers


def as_array(column: pa.Array, kind: type, null: float) -> NDArray[Any]:
    """The values, with `null` for each missing one. The array may be a read-only view."""
    if column.type != pa.from_numpy_dtype(kind):
        column = column.cast(pa.from_numpy_dtype(kind), safe=False)
    validity, data = column.buffers()
    span = slice(column.offset, column.offset + len(column))
    values: NDArray[Any] = np.frombuffer(data or b"", kind, span.stop)[span]
    if not column.null_count:
        return values
    is_given = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
    return np.where(is_given, values, kind(null))


def table_of_rows(rows: Sequence[Mapping[str, Any]], schema: pa.Schema, day: date) -> pa.Table:
    """Like `pa.Table.from_pylist`, for texts and numbers. Every date in the table is `day`."""
    days = [np.datetime64(day).astype(int).item()] * len(rows)
    columns = [
        _column(days if kind == pa.date32() else [row[name] for row in rows], kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    is_text, validity = kind == pa.string(), None
    if None in values:
        is_given = np.array([value is not None for value in values], bool)
        validity = pa.py_buffer(np.packbits(is_given, bitorder="little"))
        values = [("" if is_text else 0) if value is None else value for value in values]
    if is_text:
        texts = [value.encode() for value in values]
        ends = np.fromiter(accumulate(map(len, texts), initial=0), np.int32)
        parts = [ends, b"".join(texts)]
    else:
        parts = [np.array(values, f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}")]
    return pa.Array.from_buffers(kind, len(values), [validity, *map(pa.py_buffer, parts)])


def distinct(column: pa.Array) -> tuple[list[object], Integers]:
    """The unique values, and each row's index into them."""
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    values, places = encoded.dictionary.to_pylist(), encoded.indices
    row_places = as_array(places, np.int32, len(values))
    return [*values, None] if places.null_count else values, row_places

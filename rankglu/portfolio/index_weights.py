"""Reads an index's weights by date: from Tushare's or CSIndex's table, a frame or plain values."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from rankglu.errors import DataError
from rankglu.ingest.cells import numbers, reading
from rankglu.ingest.sheet import Sheet
from rankglu.ingest.vendors import INDEX, LIST_DAY, MEMBER, aliases
from rankglu.market.dates import EPOCH
from rankglu.portfolio.table import TableKind, decimal_mark_of, table_of
from rankglu.system.arrays import Floats

WEIGHT = aliases("weight i_weight weight(%) weight_(%) 权重 权重(%) 权重(%)weight 权重(%)weight(%)")
CONSTITUENT = (*MEMBER, "样本代码")  # as Shenzhen's CNIndex calls it
# Monthly weights of CSI1000 for forty years, or daily ones for two.
WEIGHTS_TABLE = TableKind(code_names=CONSTITUENT, most_rows=500_000, largest_file=32 << 20)
ROUNDING = 0.02  # the share by which a date's weights may miss their total


def read_index_weights(given: Any, encoding: str | None = None) -> dict[date, dict[str, float]]:
    """Each date's weights, which add up to 1. They may be given in percent."""
    if isinstance(given, Path) and given.expanduser().is_dir():
        return _read_folder(given.expanduser(), encoding)
    sheet = table_of(_as_table(given), "index weights", "weight", encoding, WEIGHTS_TABLE)
    sheet.place(WEIGHT, "a weight (or 权重), beside an instrument (or con_code)")
    sheet.place(CONSTITUENT, "an instrument (or con_code)")
    sheet.place(LIST_DAY, "a date (or trade_date)")
    if not sheet.body:
        raise sheet.refusal("it has no rows. Add each member's weight")
    weights = _weights(sheet).tolist()
    columns = sheet.body, sheet.days(LIST_DAY), sheet.instruments(CONSTITUENT), weights
    if sheet.places(INDEX) and len(indices := {c.lstrip("0") for c in sheet.texts(INDEX)}) > 1:
        raise sheet.refusal(f"it lists {len(indices)} indices. Keep the rows of one")
    table = defaultdict[date, dict[str, float]](dict)
    for (line, _), day, name, weight in zip(*columns, strict=True):
        if table[EPOCH + timedelta(day)].setdefault(name, weight) != weight:
            raise sheet.refusal(f"{name} has two weights on one date. Keep one", line)
    return {day: _shares_of_one(sheet, day, table[day]) for day in sorted(table)}


def _read_folder(folder: Path, encoding: str | None) -> dict[date, dict[str, float]]:
    """CSIndex gives one file for each date."""
    table: dict[date, dict[str, float]] = {}
    for path in sorted(folder.glob("[!.~]*")):  # not hidden files, nor Excel's lock files
        if path.is_file():
            for day, weights in read_index_weights(path, encoding).items():
                if table.setdefault(day, weights) != weights:
                    raise DataError(f"{path} and another file differ on {day}. Keep one of them.")
    if not table:
        raise DataError(f"{folder} has no files of index weights.")
    return table


def _as_table(given: Any) -> Any:
    """The forms that only weights come in, as a form that `table_of` reads."""
    if isinstance(given, Path) and given.suffix.lower() == ".parquet":
        import pandas as pd

        with given.expanduser().open("rb") as file, reading(given):
            return pd.read_parquet(file)
    if isinstance(given, Mapping) and all(isinstance(each, Mapping) for each in given.values()):
        return [
            {"date": day, "instrument": name, "weight": weight}
            for day, weights in given.items()
            for name, weight in weights.items()
        ]
    return given.to_frame("weight") if hasattr(given, "to_frame") else given


def _weights(sheet: Sheet) -> Floats:
    texts = sheet.texts(WEIGHT)
    weights, _ = numbers([text.removesuffix("%") for text in texts], decimal_mark_of(sheet))
    sheet.refuse_first(np.flatnonzero(~(weights >= 0)), texts, "a weight of 0 or more")
    return weights


def _shares_of_one(sheet: Sheet, day: date, weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    if not any(abs(total / whole - 1) <= ROUNDING for whole in (1, 100)):
        raise sheet.refusal(
            f"the {len(weights)} weights of {day} add up to {total:.4g}, and not to 1 or 100. "
            "If the download was cut short, fetch that date again or remove it"
        )
    return {name: weight / total for name, weight in weights.items()}

"""Scores and features as tables, and tables as files."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rankglu.errors import InputError
from rankglu.features.panel import Panel
from rankglu.scoring.ranking import Ranking
from rankglu.system.arrays import Floats
from rankglu.system.arrow import table_of_rows
from rankglu.system.files import staged

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

ARROW_STREAM = "application/vnd.apache.arrow.stream"
SUFFIXES = (".csv", ".parquet", ".json")
SCORES = pa.schema(
    {"date": pa.date32(), "instrument": pa.string(), "score": pa.float64(), "rank": pa.int32()}
)
DAYS_AT_A_TIME = 250


def score_table(ranking: Ranking) -> pa.Table:
    """With `linear` and `gated` columns too, if the ranking was explained."""
    parts = [(name, pa.float64()) for name in ranking.scores[0] if name not in SCORES.names]
    return table_of_rows(ranking.scores, pa.schema([*SCORES, *parts]), ranking.date)


def described_table(ranking: Ranking) -> pa.Table:
    """With the ranking's other facts in its metadata."""
    facts = ranking.model_dump_json(exclude={"scores"}, exclude_none=True)
    return score_table(ranking).replace_schema_metadata({"ranking": facts})


def period_table(rankings: Iterable[Ranking]) -> pa.Table:
    """Its metadata has the model, the dates that are in sample, and each date's skipped stocks."""
    tables, facts = [], {"in_sample": [], "skipped": []}  # type: ignore[var-annotated]
    for ranking in rankings:
        tables.append(score_table(ranking))
        facts["in_sample"] += [str(ranking.date)] if ranking.in_sample else []
        facts["skipped"] += [{"date": str(ranking.date), **each} for each in ranking.skipped]
    about = ranking.model_dump(include={"universe", "source", "model"}, exclude_none=True)
    return pa.concat_tables(tables).replace_schema_metadata({"ranking": json.dumps(about | facts)})


def as_frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    frame.attrs = json.loads((table.schema.metadata or {}).get(b"ranking", b"{}"))
    # A limit that orders miss must be seen even by a caller who never reads `attrs`.
    for note in (frame.attrs.get("risk") or {}).get("unmet", []):
        logger.warning("%s", note)
    return frame


def feature_tables(
    panel: Panel, names: Sequence[str], labels: Floats | None = None
) -> Iterable[pa.Table]:
    """Each cross-section's raw features on its own date, by date and then instrument."""
    history = panel.history
    instruments = pa.array(history.stocks.instruments)
    for start in range(0, len(history.days), DAYS_AT_A_TIME):
        days, stocks = np.nonzero(history.is_scored.T[start : start + DAYS_AT_A_TIME])
        values = panel.features.table[panel.features.row_of[stocks, start + days]].T.copy()
        keys = [history.dates[history.lead + start + days], instruments.take(stocks)]
        columns = [pa.array(column, from_pandas=True) for column in values]
        table = pa.table([*keys, *columns], names=["date", "instrument", *names])
        if labels is not None:
            table = table.append_column(
                "label", pa.array(labels[stocks, start + days], from_pandas=True)
            )
        yield table


def require_table_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path.name} must end in one of {', '.join(SUFFIXES)}.")


def write_tables(path: Path, tables: Iterable[pa.Table]) -> None:
    """One file from tables of one schema. A failure leaves any earlier file as it was."""
    whole, suffix = pa.concat_tables(tables), path.suffix.lower()
    with staged(path) as draft, draft.open("wb") as file:
        if suffix == ".parquet":
            from pyarrow.parquet import write_table  # slow to import, and CSV does not need it

            write_table(whole, file, use_dictionary=["date", "instrument"])
        elif suffix == ".csv":
            with csv_writer(file, whole.schema) as writer:
                writer.write_table(whole)
        else:
            _write_json(file, whole)


def csv_writer(file: BinaryIO, schema: pa.Schema) -> pyarrow.csv.CSVWriter:
    """Without quotes, since no instrument's name holds a comma or a quote."""
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    return pyarrow.csv.CSVWriter(file, schema, write_options=options)


def _write_json(file: BinaryIO, table: pa.Table) -> None:
    rows = (row for batch in table.to_batches(4096) for row in batch.to_pylist())
    file.write(b"[")
    for number, row in enumerate(rows):
        file.write((",\n" if number else "\n").encode() + json.dumps(row, default=str).encode())
    file.write(b"\n]\n")

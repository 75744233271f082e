"""`rankglu rank`: ranks a day or a period from bars, and prints, saves or publishes it."""

import logging
import os
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Option

from rankglu.cli import options
from rankglu.errors import InputError, some_of
from rankglu.system.allocator import quick_imports
from rankglu.system.files import WINDOWS, when_free

if TYPE_CHECKING:
    from rankglu.record.store import PublishedRankings
    from rankglu.scoring.ranking import Ranking

logger = logging.getLogger(__name__)


def rank(
    data: options.Data,
    universe: options.Universe = "all",
    day: options.Date = None,
    start: Annotated[date | None, options.day_option("The first date of a backfill.")] = None,
    end: Annotated[date | None, options.day_option("Its last date.")] = None,
    out: Annotated[Path | None, Option(help="A .csv, .parquet or .json file to write.")] = None,
    publish: Annotated[bool, Option("--publish", help="Also publish to --rankings.")] = False,
    supersede: Annotated[
        bool, Option("--supersede", help="Replace a live ranking, or one from more families.")
    ] = False,
    rankings: options.Rankings = None,
    models: options.Models = None,
    model: options.Model = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    settle_seconds: options.SettleSeconds = 1.0,
) -> None:
    """Rank one date or a period, from bars."""
    with quick_imports():
        from rankglu.market.calendar import period_of
        from rankglu.pipeline import Pipeline

    if supersede and not publish:
        raise InputError("--supersede is for publishing. Add --publish.")
    period = period_of(day, start, end)
    if out:
        from rankglu.scoring.tables import require_table_suffix

        require_table_suffix(out)
    pipeline = Pipeline(
        data, models, rankings, device=device, encoding=encoding, settle_seconds=settle_seconds
    )
    if publish:
        _publish(
            partial(pipeline.publish_period, universe, period, model, supersede=supersede), out
        )
        if period is None:
            _warn_if_behind(pipeline.record, pipeline.spelled(universe))
        with _despite_failure(sys.stderr):
            sys.stderr.flush()
    elif out:
        _write(out, _logging_notes(pipeline.rank_period(universe, period, model), listing=False))
    else:
        for ranking in _logging_notes(pipeline.rank_period(universe, period, model), listing=True):
            _show(ranking)


def _publish(publishing: Callable[..., Iterable[Ranking]], out: Path | None) -> None:
    """The exit status says only whether it was published, so output never fails afterwards."""
    if out is None:
        for ranking in _logging_notes(publishing(), listing=True):
            with _despite_failure(sys.stdout):
                _show(ranking)
    else:
        if out.is_dir() or (WINDOWS and out.exists()):
            out.open("ab").close()  # fails now, as the renaming would: Excel may hold the file
        pending = out.with_name(f".{uuid.uuid4().hex}{out.suffix}")
        try:
            deque(_logging_notes(publishing(rehearse=partial(_write, pending)), listing=False), 0)
            _put_in_place(pending, out)
        finally:
            with suppress(OSError):
                pending.unlink()


def _put_in_place(pending: Path, out: Path) -> None:
    try:
        when_free(lambda: pending.replace(out))
    except OSError as error:
        logger.error("All is published, but %s is still the old file: %s.", out, error.strerror)


@contextmanager
def _despite_failure(stream: TextIO) -> Iterator[None]:
    """If the stream fails, as on a closed pipe or a full disk, all later output is dropped."""
    try:
        yield
        stream.flush()
    except OSError, UnicodeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _warn_if_behind(store: PublishedRankings, universe: str) -> None:
    from rankglu.record.evening import evening

    tonight = evening(store, universe, None)
    if tonight.calendar_known and tonight.state != "published":
        logger.warning("The data lacks the latest trading day, %s.", tonight.trading_day)


def _write(out: Path, rankings: Iterable[Ranking]) -> None:
    from rankglu.scoring.tables import score_table, write_tables

    write_tables(out, map(score_table, rankings))


def _logging_notes(rankings: Iterable[Ranking], *, listing: bool) -> Iterator[Ranking]:
    """Say on standard error what a reader of the scores alone would miss."""
    from rankglu.market.history import NO_BAR
    from rankglu.market.whole_market import STATES

    said: set[tuple[object, ...]] = set()

    def say(message: str, *facts: object) -> None:
        if (message, *facts) not in said:
            said.add((message, *facts))
            logger.info(message, *facts)

    days = 0
    for days, ranking in enumerate(rankings, start=1):
        if days == 1 and ranking.in_sample:
            say("%s is in sample for the model %s.", ranking.date, ranking.model.version)
        if lender := ranking.model.universe:
            say("%s has no model of its own, and is ranked by %s's.", ranking.universe, lender)
        if ranking.absent:
            say("Ranked without these families of features: %s.", ", ".join(ranking.absent))
        for each in ranking.skipped:
            if each["reason"] not in (NO_BAR, *STATES):  # those are no faults, and would drown them
                say("Skipped %s: %s.", each["instrument"], each["reason"])
        yield ranking
    for reason in (NO_BAR, *STATES) if days == 1 else ():
        if names := [each["instrument"] for each in ranking.skipped if each["reason"] == reason]:
            say("Skipped %s: %s.", some_of(names, 10), reason)
    if days == 1 and not listing:
        say("Ranked %s on %s.", ranking.universe, ranking.date)


def _show(ranking: Ranking) -> None:
    model, rows = ranking.model, ranking.scores
    width = max(len("instrument"), *(len(row["instrument"]) for row in rows))
    print(f"{ranking.universe} on {ranking.date}, model {model.version} on {model.provider}")
    print(f"{'rank':>5}  {'instrument':<{width}}  {'score':>7}")
    for row in rows:
        print(f"{row['rank']:5}  {row['instrument']:<{width}}  {row['score']:7.4f}")
    for skipped in ranking.skipped:
        print(f"{'-':>5}  {skipped['instrument']:<{width}}  skipped: {skipped['reason']}")

"""Rankings from the service's own bars: by universe and interface, and against release 0.1.0."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import date
from functools import partial
from itertools import product, repeat

import numpy as np

from benchmarks.bench import (
    DAY,
    EARLIER,
    EARLIER_MODEL,
    PAPER_SIZE,
    UNIVERSES,
    Bench,
    on_next_day,
    post,
)
from benchmarks.timing import Row, Work, amount, duration, faster, medians, megabytes, stages
from rankglu import Ranker
from rankglu.client import Client
from tests.support.markets import scores_of
from tests.support.processes import Service, succeeds

IMPORTED = {  # by `rankglu rank`, before it does any work
    "its libraries": "numpy, onnxruntime, pyarrow.csv, pydantic.main, sqlite3, typer",
    "those and our code": "rankglu.cli, rankglu.pipeline, rankglu.scoring.tables",
}


def own_bars(bench: Bench) -> Iterator[Row]:
    """Days that were not ranked before, from a Qlib folder of every A-share."""
    data = bench.as_qlib("ashares")
    for version in (each for each in bench.versions if each != PAPER_SIZE):
        models, cost = bench.served(version).models, {}
        ranker = Ranker(data, models, device=bench.device)
        with bench.service(models=models, data=data) as service, Client(service.url) as client:
            for universe in (*UNIVERSES, "all"):
                days, subject = bench.days_back(), f"{universe}, {version}"
                calls = {"HTTP": _bodiless(service, universe, days)}
                stocks = len(json.loads(calls["HTTP"]())["scores"])
                if universe == "csi300":
                    calls["the Python client"] = on_next_day(client.rank, universe, days)
                    calls["`Ranker.rank`"] = on_next_day(ranker.rank, universe, days)
                taken = medians(calls, *((1, 5) if universe == "all" else (3, 5)))
                cost[universe] = taken["HTTP"] / stocks
                for interface, each in taken.items():
                    yield Row(f"A new day by {interface}, {subject}", duration(each))
                yield stages(f"a new day, {subject}", service, calls["HTTP"], 5)
            micros = {universe: f"{each * 1e6:.0f} µs" for universe, each in cost.items()}
            work, peer = (
                f"Each of {stocks:,} stocks in all, {version}",
                f"csi300, {micros['csi300']}",
            )
            yield Row(work, micros["all"], peer, f"{cost['all'] / cost['csi300']:.2f} of its time")
            peak = megabytes(service.process.pid, "VmHWM")
            yield amount(f"The service's peak memory, {version}", peak, "MB")


def earlier(bench: Bench) -> Iterator[Row]:
    """Side by side with commit EARLIER, on the same files and the same bundle."""
    for kind, data in (("Parquet", bench.tables), ("Qlib", bench.qlib)):
        where = {"data": data, "models": bench.served(EARLIER_MODEL).models, "device": bench.device}
        with (
            Service(bench.scratch, **where) as ours,
            Service(bench.scratch, bench.earlier, **where) as theirs,
        ):
            for universe in UNIVERSES:
                yield from _both_services(bench, kind, universe, ours, theirs)
        for universe in UNIVERSES:
            options = {"universe": universe, "date": DAY, "out": bench.scratch / "day.csv"}
            rank = partial(succeeds, "rank", **where, **options)
            processes = {"ours": rank, EARLIER: partial(rank, env=bench.earlier)}
            taken = medians(processes | {name: _importing(name) for name in IMPORTED}, 4, 2)
            work = f"`rankglu rank`, whole process, {universe}, {kind}"
            yield faster(work, taken["ours"], EARLIER, taken[EARLIER])
            for name in IMPORTED:
                yield faster(f"Only importing {name}", taken[name], EARLIER, taken[EARLIER])


def _importing(name: str) -> Work:
    return partial(subprocess.run, [sys.executable, "-c", f"import {IMPORTED[name]}"], check=True)


def _both_services(
    bench: Bench, kind: str, universe: str, ours: Service, theirs: Service
) -> Iterator[Row]:
    subject = f"{universe}, {kind}"
    replies = [json.loads(_bodiless(each, universe, repeat(DAY))()) for each in (ours, theirs)]
    np.testing.assert_equal(*(reply["input_sha256"] for reply in replies))
    new, old = map(scores_of, replies)
    np.testing.assert_allclose([new[name] for name in old], [*old.values()], rtol=0, atol=1e-5)

    questions = {"A new day": bench.days_back, "A repeated day": partial(repeat, DAY)}
    calls = {
        (question, service): _bodiless(service, universe, questions[question]())
        for question, service in product(questions, (ours, theirs))
    }
    if kind == "Qlib":  # a repeated question must look at each member's files, to be never stale
        files = [str(f) for name in old for f in (bench.qlib / "features" / name.lower()).iterdir()]
        calls["stat"] = lambda: [*map(os.stat, files)]
    taken = medians(calls, 7, 3)
    for question in questions:
        work = f"{question} from the service's bars, {subject}"
        yield faster(work, taken[question, ours], EARLIER, taken[question, theirs])
        yield stages(f"{question.lower()}, {subject}", ours, calls[question, ours])
    if "stat" in taken:
        work = f"`os.stat` of its {len(files):,} files, which bounds that"
        yield faster(work, taken["stat"], EARLIER, taken["A repeated day", theirs])


def _bodiless(service: Service, universe: str, days: Iterator[date]) -> Work:
    def path() -> str:
        return f"/v1/rank?universe={universe}&date={next(days)}"

    return post(service.port, path, b"", "application/json")

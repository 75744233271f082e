"""What orders add to a ranking, through each interface, with the shipped models."""

import base64
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bench import DAY, Bench, on_next_day
from benchmarks.timing import Row, in_turns, medians, relative, with_interval
from rankglu import Ranker
from rankglu.market.stored_bars import BLOCK_DAYS
from tests.support.processes import Service, succeeds

EXPORT = {  # a broker's other columns
    "证券名称": "某某股份",
    "股票余额": 5000,
    "可用余额": 5000,
    "冻结数量": 0,
    "成本价": 10.123,
    "市价": 11.2,
    "盈亏": 5385.0,
    "市值": 56000.0,
    "股东帐户": "0000000000",
}
ROUNDS = {"csi300": 60, "csi800": 240}  # a process's time varies by more than orders add
EVE, LIMIT = DAY - timedelta(days=1), 0.05
RISK_ALONE = """
import datetime, os, sys, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in the command
import numpy as np
from rankglu.pipeline import Pipeline
from rankglu.system.allocator import reuse_freed_memory

reuse_freed_memory()
data, universe, day = *sys.argv[1:3], datetime.date.fromisoformat(sys.argv[3])
pipeline = Pipeline(data, device="cpu", settle_seconds=0)

def timed(market):  # in one reading of the files, as in the command
    ranking = pipeline.to_trade(universe, day, None)
    began = time.perf_counter()
    from rankglu.risk.model import RiskData
    from rankglu.risk.statement import portfolio_risk

    names, scores = zip(*((row["instrument"], row["score"]) for row in ranking.scores))
    model = RiskData(market, universe, names, market.calendar.rows(day, day)).model(0)
    model = model.scored(names, np.array(scores))
    for held in (names[:30], names[30:60]):
        portfolio_risk(model, model.array(dict.fromkeys(held, 1 / 30)), {})
    return time.perf_counter() - began

print(pipeline.market.read(timed))
"""


def orders(bench: Bench) -> Iterator[Row]:
    """Whole processes, with the result printed and with it saved."""
    where = {"data": bench.qlib, "device": bench.device, "settle_seconds": 0, "date": DAY}
    for universe, subject, account in _accounts(bench):
        forms = _forms(bench, universe, account)
        for how, out in (("printed", {}), ("as CSV", {"out": bench.scratch / "out.csv"})):
            command = partial(succeeds, **where, **out, universe=universe)
            commands = {form: partial(command, "orders", **own) for form, own in forms.items()}
            command("rank")  # which may have to import the bars
            taken = in_turns(commands | {"rank": partial(command, "rank")}, ROUNDS[universe])
            for form in forms:
                work = f"`rankglu orders`, {subject}, {form}, {how}"
                yield with_interval(work, taken[form], "`rankglu rank`", taken["rank"])


def added_by_orders(bench: Bench) -> Iterator[Row]:
    """From a broker's export: in Python, and over HTTP with JSON, for each kind of folder."""
    for kind, data in (("Qlib", bench.qlib), ("Parquet", bench.tables)):
        where = {"data": data, "device": bench.device, "settle_seconds": 0}
        for universe, subject, account in _accounts(bench):
            ranker, exported = Ranker(**where), _forms(bench, universe, account)["exported"]
            calls = {"rank": ranker.rank, "orders": partial(ranker.orders, **exported)}
            yield from _added(bench, f"`Ranker`, {subject}, {kind}", universe, calls)
            file = base64.b64encode(exported["holdings"].read_bytes()).decode()
            body = json.dumps({"holdings_file": file, "cash": account["cash"]}).encode()
            with Service(bench.scratch, **where) as service:
                calls = {
                    "rank": partial(_post, service, "/v1/rank", None),
                    "orders": partial(_post, service, "/v1/orders", body),
                }
                yield from _added(bench, f"HTTP, {subject}, {kind}", universe, calls)


def _post(service: Service, path: str, body: bytes | None, universe: str, day: date) -> None:
    query = {"universe": universe, "date": str(day)}
    service.http.post(path, params=query, content=body).raise_for_status()


def _accounts(bench: Bench) -> Iterator[tuple[str, str, dict]]:
    """A usual account holds a twentieth of the members. A large one has them all."""
    for universe, every in (("csi300", 20), ("csi800", 1)):
        members, _ = bench.market.membership(universe).on(np.array([DAY], "datetime64[D]"))
        held = pd.DataFrame({"instrument": members[::every], "shares": 5000})
        subject, account = f"{universe}, {len(held)} holdings", {"cash": 1e6}
        yield universe, subject, account | {"holdings": _saved(bench, held)}


def _forms(bench: Bench, universe: str, account: dict) -> dict[str, dict]:
    """The account from two columns, from a broker's export in GBK, and with both caps."""
    held = pd.read_csv(account["holdings"])["instrument"]
    markets = held.str[:2].map({"SH": "上海A股", "SZ": "深圳A股"})
    export = pd.DataFrame({"证券代码": held.str[2:], **EXPORT, "交易市场": markets})
    export.to_csv(path := bench.scratch / "export.xls", sep="\t", index=False, encoding="gbk")
    names = sorted(set(bench.market.membership(universe).instruments))
    everyone = pd.DataFrame({"instrument": names, "industry": np.arange(len(names)) % 30})
    caps = {"industries": _saved(bench, everyone), "industry_cap": 0.1, "stock_cap": 0.03}
    return {"plain": account, "exported": account | {"holdings": path}, "capped": account | caps}


def _added(bench: Bench, subject: str, universe: str, calls: dict[str, Callable]) -> Iterator[Row]:
    """A day's first orders read its prices and estimate its risk. Later ones find those kept."""
    days, rank = bench.days_back(), calls["rank"]
    eras = [iter(bench.market.calendar.days[n * BLOCK_DAYS :].tolist()) for n in (2, 5)]

    def forget() -> None:
        """Each of these reads two blocks of 800 stocks, which pushes all others out of memory."""
        for era in eras:
            rank("csi800", next(era))

    steps = cycle([forget, on_next_day(rank, universe, days)])  # only the second is timed
    contestants = {("uncached", "rank"): lambda: next(steps)()}
    for name, call in calls.items():
        contestants["first", name] = on_next_day(call, universe, days)
        contestants["later", name] = partial(call, universe, DAY)
    taken = medians(contestants, 40, 1)
    peer = "an uncached ranking", taken["uncached", "rank"]
    yield relative(f"A ranking of bars in memory, by {subject}", taken["first", "rank"], *peer)
    for turn in ("first", "later"):
        added = taken[turn, "orders"] - taken[turn, "rank"]
        yield relative(f"What a day's {turn} orders add, by {subject}", added, *peer)


def risk(bench: Bench) -> Iterator[Row]:
    """Whole processes, for an account that the optimised orders of the day before have built."""
    data, out = bench.as_qlib("ashares"), bench.scratch / "out.csv"
    where = {"data": data, "device": bench.device, "settle_seconds": 0}
    ranker = Ranker(**where)
    for universe in ("csi300", "csi1000", "all"):
        bought = ranker.orders(universe, EVE, cash=1e7, tracking_error=LIMIT)
        held = _saved(bench, bought.groupby("instrument", as_index=False)[["shares"]].sum())
        command = partial(succeeds, **where, universe=universe, date=DAY, out=out)
        plain = partial(command, "orders", holdings=held, cash=1e5)
        optimised = partial(plain, tracking_error=LIMIT)
        commands = {"rank": partial(command, "rank"), "plain": plain, "optimised": optimised}
        taken = medians(commands, 3, 2)
        work = f"`rankglu orders --tracking-error {LIMIT}`, {universe}"
        yield relative(work, taken["optimised"], "`rankglu rank`", taken["rank"])

        stating = _first_risk_statement(data, universe)
        work = f"The risk in plain orders, {universe}"
        yield relative(work, stating, "the rest of `rankglu orders`", taken["plain"] - stating)


def _first_risk_statement(data: Path, universe: str) -> float:
    """Seconds in a new process that has ranked the day: imports, bars, model and figures."""
    command = [sys.executable, "-c", RISK_ALONE, data, universe, str(DAY)]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(5))


def _saved(bench: Bench, table: pd.DataFrame) -> Path:
    table.to_csv(path := bench.scratch / f"{table.columns[-1]}.csv", index=False)
    return path

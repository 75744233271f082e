"""Timing contestants side by side, and the rows that result."""

import random
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import Service

Work = Callable[[], object]


def seconds(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(contestants: Mapping[str, Work], rounds: int, each: int) -> dict[str, float]:
    """They take turns, so that a change in the machine's load falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            time.sleep(0.1)  # the last one's threads stop spinning
            work()
            times[name] += [seconds(work) for _ in range(each)]
    return {name: statistics.median(taken) for name, taken in times.items()}


def in_turns(contestants: Mapping[str, Work], rounds: int) -> dict[str, list[float]]:
    """Every round's times, for work that needs no warming up. Each round has its own order."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for number in range(rounds):
        for name in random.Random(number).sample([*times], len(times)):
            times[name].append(seconds(contestants[name]))
    return times


def duration(taken: float) -> str:
    return f"{taken * 1e3:.1f} ms" if taken < 1 else f"{taken:.2f} s"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""

    def __str__(self) -> str:
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio} |"


HEADER = "| Work | Ours | Peer | Ratio |\n|---|---|---|---|"


def faster(work: str, ours: float, peer_name: str, peer: float) -> Row:
    return Row(work, duration(ours), f"{peer_name}, {duration(peer)}", f"{peer / ours:.2f}x")


def relative(work: str, ours: float, base_name: str, base: float) -> Row:
    peer = f"{base_name}, {duration(base)}"
    return Row(work, duration(ours), peer, f"{ours / base:.2f} of its time")


def with_interval(work: str, ours: list[float], base_name: str, base: list[float]) -> Row:
    """The median of the rounds' ratios, and its 95% interval. A stall would move a mean."""
    ratios = sorted(own / other for own, other in zip(ours, base, strict=True))
    outside = int(len(ratios) / 2 - 0.98 * len(ratios) ** 0.5)  # on each side, by the sign test
    low, high = ratios[outside - 1], ratios[-outside]
    ratio = f"{statistics.median(ratios):.3f} ({low:.3f} to {high:.3f}) of its time"
    peer = f"{base_name}, {duration(statistics.median(base))}"
    return Row(work, duration(statistics.median(ours)), peer, ratio)


def stages(what: str, service: Service, call: Work, count: int = 10) -> Row:
    """Mean milliseconds by the service's own metrics. The rest is HTTP, threads and the client."""

    def totals() -> dict[str, float]:
        families = text_string_to_metric_families(service.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {
            s.labels["stage"]: s.value for s in samples if s.name == "rankglu_stage_seconds_sum"
        }

    before, whole = totals(), sum(seconds(call) for _ in range(count))
    spent = {name: total - before.get(name, 0) for name, total in totals().items()}
    spent["the rest"] = whole - sum(spent.values())
    listed = ", ".join(f"{name} {each / count * 1e3:.1f}" for name, each in spent.items() if each)
    return Row(f"Stages of {what}", duration(whole / count), listed)


def amount(work: str, value: float, unit: str) -> Row:
    return Row(work, f"{value:,.0f} {unit}")


def megabytes(pid: int, measure: str) -> float:
    """VmRSS is a process's memory now, and VmHWM its peak."""
    found = re.search(rf"{measure}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0

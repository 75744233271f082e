"""Timing contestants side by side, and the rows that result."""

import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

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


def duration(taken: float) -> str:
    return f"{taken * 1e3:.1f} ms" if taken < 1 else f"{taken:.2f} s"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        target = self.target + ("" if self.met else ", **missed**")
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio} | {target} |"


HEADER = "| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|"


def faster(work: str, ours: float, peer_name: str, peer: float, target: float = 0) -> Row:
    ratio, goal = peer / ours, f"{target:g}x" if target else ""
    return Row(
        work,
        duration(ours),
        f"{peer_name}, {duration(peer)}",
        f"{ratio:.2f}x",
        goal,
        ratio >= target,
    )


def under(work: str, value: float, limit: float, unit: str) -> Row:
    return Row(work, f"{value:,.0f} {unit}", target=f"under {limit:,g} {unit}", met=value < limit)


def megabytes(pid: int, measure: str) -> float:
    """VmRSS is a process's memory now, and VmHWM its peak."""
    found = re.search(rf"{measure}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0

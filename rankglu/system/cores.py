"""Counts the CPU cores that this process may use, and runs work on them in threads."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

logger = logging.getLogger(__name__)

PROGRESS_SECONDS = 2.0  # between two log lines
MOST_THREADS = 8
CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")
BLAS_THREADS = "OPENBLAS_NUM_THREADS"  # read once, when NumPy is imported
_blas_lock = Lock()


@cache
def usable_cores() -> int:
    """Respects a container's CPU quota. Libraries ignore it, and their threads get throttled."""
    cores = os.process_cpu_count() or 1
    if CONTAINER_QUOTA.exists():
        quota, period = CONTAINER_QUOTA.read_text().split()
        if quota != "max":
            return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def side_by_side() -> int:
    """The number of worker threads. One day for each is faster than many threads on one day."""
    return min(usable_cores(), MOST_THREADS)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small matrices. More threads gain nothing, and then spin on the cores of the next work.

    It does nothing where the variable is set, as the command sets it.
    """
    if BLAS_THREADS in os.environ:
        yield
    else:
        with _blas_lock, _thread_pools().limit(limits=1, user_api="blas"):
            yield


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_threads[T, R](work: Callable[[T], R], steps: Sequence[T], title: str = "") -> Iterator[R]:
    """A parallel `map`, with the results in order. With a title, slow work logs its progress."""
    pool, reported = ThreadPoolExecutor(side_by_side()), time.monotonic()
    try:
        for done, result in enumerate(pool.map(work, steps), start=1):
            if title and time.monotonic() - reported > PROGRESS_SECONDS:
                logger.info("%s: %d%%.", title, 100 * done // len(steps))
                reported = time.monotonic()
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def in_groups[T](items: Iterable[T], size_of: Callable[[T], int], size: int) -> Iterator[list[T]]:
    """Splits the items into batches, in order. A batch ends once its total reaches `size`."""
    group, filled = [], 0
    for item in items:
        group.append(item)
        filled += size_of(item)
        if filled >= size:
            yield group
            group, filled = [], 0
    if group:
        yield group

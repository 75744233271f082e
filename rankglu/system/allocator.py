"""Settings of glibc's malloc and of Python's garbage collector, which save a command time."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
MIB = 1 << 20


def release_freed_memory() -> None:
    """Gives freed memory back to the system. Call it after large work that will not repeat soon."""
    if trim := _from_glibc("malloc_trim"):
        trim(0)


def reuse_freed_memory() -> None:
    """Without this, arrays of a few megabytes cost more in page faults than in arithmetic.

    The setting applies to the whole process, so only the command line calls this.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that Arrow shares that memory
    if mallopt := _from_glibc("mallopt"):
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)
        mallopt(M_TRIM_THRESHOLD, 256 * MIB)  # above what one CSI800 day needs
        mallopt(M_ARENA_MAX, 1)  # or each thread keeps freed memory of its own


@contextmanager
def quick_imports() -> Iterator[None]:
    """Modules live as long as the process, so the collector need not search their objects."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _from_glibc(name: str) -> Any:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None

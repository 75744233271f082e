"""Keeping freed memory for the next array, instead of handing it back to the kernel at once."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
MIB = 1 << 20


def reuse_freed_memory() -> None:
    """Arrays of a few megabytes otherwise cost more in page faults than in arithmetic.

    It changes the whole process, so only the command line calls it.
    """
    if platform.system() == "Linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)
        mallopt(M_TRIM_THRESHOLD, 128 * MIB)
        mallopt(M_ARENA_MAX, 1)  # or each thread keeps a reserve of its own

"""Small caches: single files in the user's cache folder, and results in memory."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from blake3 import blake3
from platformdirs import user_cache_path

from rankglu.system.files import write_whole

CHECKSUM_BYTES = 16
LONGEST_KEY = 40  # characters, as in the longest instrument name
MOST_KEYS = 1 << 15


def cache_folder() -> Path:
    named = os.environ.get("RANKGLU_CACHE_DIR")
    return Path(named) if named else user_cache_path("rankglu", appauthor=False)


def recall(name: str) -> bytes | None:
    """The cached file, or None if it is missing or damaged. New content needs a new name."""
    with suppress(OSError):
        stored = (cache_folder() / name).read_bytes()
        if stored[:CHECKSUM_BYTES] == _checksum(content := stored[CHECKSUM_BYTES:]):
            return content
    return None


def remember(name: str, content: bytes) -> None:
    """Caches a file, or does nothing if the folder is not writable."""
    with suppress(OSError):
        write_whole(cache_folder() / name, _checksum(content) + content)


def cached_if_short[T](function: Callable[[str], T]) -> Callable[[str], T]:
    """A cache that keeps no long text, so that bad requests cannot fill the memory.

    A hit runs no Python code, which matters for a function of every stock's name.
    """

    class Results(dict[str, T]):
        def __missing__(self, text: str) -> T:
            result = function(text)
            if len(self) >= MOST_KEYS:
                self.clear()
            if len(text) <= LONGEST_KEY:
                self[text] = result
            return result

    return Results().__getitem__


def _checksum(content: bytes) -> bytes:
    return blake3(content).digest(CHECKSUM_BYTES)

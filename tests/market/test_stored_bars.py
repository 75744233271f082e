import uuid
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from rankglu.market import stored_bars
from rankglu.market.bars import Bars, HeldBars
from rankglu.market.stored_bars import FIELDS, StoredBars
from rankglu.system.store import DiskCache

NAMES, DAYS = tuple(f"SH6000{n:02}" for n in range(12)), 45


class Files:
    """Bars that can be rewritten. Each stock has its own first day, and may lack fields."""

    names, days = frozenset(NAMES), DAYS

    def __init__(self, random):
        self.random, self.versions, self.imported = random, {}, []
        self.bars = replace(Bars.blank(NAMES, range(DAYS), FIELDS), problems=("a fault",))
        for name in NAMES:
            self.rewrite(name)

    def rewrite(self, name):
        stock, listed = NAMES.index(name), self.random.integers(30)
        self.bars.listed[stock], self.versions[name] = listed, uuid.uuid4().hex
        for number, field in enumerate(FIELDS):
            is_given = (np.arange(DAYS) >= listed) & (number < 8 or self.random.random() < 0.3)
            values = 0 if field == "flag" else self.random.random(DAYS)
            self.bars[field][stock] = np.where(is_given, values, np.nan)

    def version_of(self, name):
        return self.versions[name]

    def unchanging(self, names):
        return nullcontext()

    def import_bars(self, names):
        self.imported += map(self.version_of, names)
        return [HeldBars(self.bars).read(names, range(DAYS), FIELDS)]


@pytest.mark.parametrize("seed", range(5))
def test_any_read_gives_the_files_as_they_are_now_and_imports_each_version_once(seed, monkeypatch):
    for name, small in {"BLOCK_DAYS": 10, "ENTRIES_AT_ONCE": 12, "BLOCKS_IN_MEMORY": 40}.items():
        monkeypatch.setattr(stored_bars, name, small)
    files = Files(random := np.random.default_rng(seed))
    stored = StoredBars(files, DiskCache("test", str(seed), ""))
    for _ in range(150):
        if random.random() < 0.2:
            files.rewrite(random.choice(NAMES))
        names = random.choice([*NAMES, "SZ000001"], random.integers(1, 15)).tolist()
        start = random.integers(-5, DAYS + 5).item()
        asked = names, range(start, start + random.integers(1, 25)), ["flag", *FIELDS[seed::2]]
        found, true = stored.read(*asked), HeldBars(files.bars).read(*asked)
        np.testing.assert_equal((found.listed, found.values), (true.listed, true.values))
    assert len(files.imported) == len(set(files.imported))


def test_bars_that_were_just_read_need_no_disk(monkeypatch):
    stored = StoredBars(Files(np.random.default_rng(0)), store := DiskCache("test", "again", ""))
    first = stored.read(NAMES, range(DAYS), FIELDS)
    monkeypatch.setattr(store, "get", None)
    again = stored.read(NAMES[::2], range(5, DAYS), ["close", "flag"])
    np.testing.assert_equal(again["close"], first["close"][::2, 5:])

"""Checked bars in the disk cache. A stock that is not there yet is imported, with its history."""

import json
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from itertools import batched
from typing import NamedTuple, Protocol, cast, get_args

import numpy as np
from cachetools import LRUCache

from rankglu.market.bars import Bars, Field
from rankglu.market.instruments import is_chinese_index
from rankglu.market.whole_market import Changes, changes_of_state
from rankglu.system.arrays import Floats, Integers, latest
from rankglu.system.cores import in_groups, in_threads
from rankglu.system.store import DiskCache

FIELDS: tuple[Field, ...] = get_args(Field)
BLOCK_DAYS = 500  # a stock's usual fields over these days fill about one page of the disk cache
CELLS_AT_ONCE = 250_000  # stock-days in one step, so that its arrays stay in the processor's cache
ENTRIES_AT_ONCE = 600  # taken from the disk cache
BLOCKS_IN_MEMORY = 2500  # those read last, about 40 MB; a year of CSI1000 fits
MOST_GROUPS = 64  # in memory, since a read looks at each

Entries = Mapping[str, Sequence[bytes]]  # for each stock, its summary and then blocks of its bars


class BarImporter(Protocol):
    """Makes checked bars from the user's files."""

    names: set[str]  # of the instruments
    days: int  # in the calendar

    @property
    def version_of(self) -> Callable[[str], str]:
        """By a stock's name. It changes with anything that the stock's bars depend on."""

    def unchanging(self, names: Sequence[str]) -> AbstractContextManager[None]:
        """Raises StillWritingError if these stocks are no longer as their versions say."""

    def import_bars(self, names: Sequence[str]) -> list[Bars]:
        """The stocks' whole histories, checked, in one or more parts."""


class Summary(NamedTuple):
    """What is stored of a stock beside its blocks of bars."""

    listed: int
    problems: Sequence[str]  # that its flags refer to
    changes: Changes  # in and out of the universe `all`


@lru_cache(maxsize=8192)  # every ranking of `all` reads each stock's summary twice
def _parse_summary(packed: bytes) -> Summary:
    return Summary(*json.loads(packed))


class StoredGroup:
    """Stocks that were loaded together. Each block is one array, so one step copies a field."""

    def __init__(self, entries: Entries, versions: Mapping[str, str], numbers: range) -> None:
        self.versions = {name: versions[name] for name in entries}
        self.place_of = {name: place for place, name in enumerate(entries)}
        summaries, *blocks = zip(*entries.values(), strict=True)
        self.summaries = dict(zip(entries, map(_parse_summary, summaries), strict=True))
        self.blocks = dict(zip(numbers, map(_joined, blocks), strict=True))

    def current(self, versions: Mapping[str, str], numbers: range) -> list[str]:
        """Those of the stocks that it has in these versions, and with these blocks."""
        shared = self.versions.keys() & versions.keys() if {*numbers} <= self.blocks.keys() else ()
        return sorted(name for name in shared if self.versions[name] == versions[name])

    def copy_to(self, bars: Bars, places: Integers, names: Sequence[str], numbers: range) -> None:
        stocks = np.array([self.place_of[name] for name in names])
        bars.listed[places] = [self.summaries[name].listed for name in names]
        for number in numbers:
            (joined, starts), first = self.blocks[number], number * BLOCK_DAYS
            begin, end = max(bars.rows.start, first), min(bars.rows.stop, first + BLOCK_DAYS)
            days = joined[:, begin - first : end - first]
            columns = slice(begin - bars.rows.start, end - bars.rows.start)
            for field, values in bars.values.items():
                rows = starts[stocks] + FIELDS.index(field)
                has_it = rows < starts[stocks + 1]
                values[places[has_it], columns] = days[rows[has_it]]


class StoredBars:
    def __init__(self, importer: BarImporter, store: DiskCache) -> None:
        self.importer, self.store = importer, store
        self._in_memory = LRUCache[StoredGroup, StoredGroup](BLOCKS_IN_MEMORY, getsizeof=_room_for)
        self._lock = threading.Lock()

    def read(self, instruments: Sequence[str], rows: range, fields: Collection[Field]) -> Bars:
        names = [self.quoted_as(name) for name in instruments]
        place_of = {name: place for place, name in enumerate(dict.fromkeys(names))}
        bars = Bars.blank([*place_of], rows, fields)
        start, stop = max(rows.start, 0), min(rows.stop, self.importer.days)
        blocks = range(start // BLOCK_DAYS, -(-stop // BLOCK_DAYS)) if start < stop else range(0)
        problems_of: dict[int, Sequence[str]] = {}
        for group, own in self._groups([*place_of], blocks):
            group.copy_to(bars, np.array([place_of[name] for name in own]), own, blocks)
            problems_of |= {place_of[name]: group.summaries[name].problems for name in own}
        problems = _renumber(bars["flag"], problems_of)
        if len(place_of) < len(names):
            bars = bars.part(np.array([place_of[name] for name in names]))
        return replace(bars, instruments=tuple(instruments), problems=problems)

    def changes_of(self, instruments: Sequence[str]) -> dict[str, Changes]:
        groups = self._groups(instruments, range(0))
        return {name: group.summaries[name].changes for group, own in groups for name in own}

    def quoted_as(self, name: str) -> str:
        """Shenzhen quotes the CSI indices as 399300, 399905 and so on."""
        is_absent = name not in self.importer.names and is_chinese_index(name)
        return f"SZ399{name[5:]}" if is_absent and name[5] in "389" else name

    def _groups(
        self, names: Sequence[str], blocks: range
    ) -> Iterator[tuple[StoredGroup, list[str]]]:
        """Each group with the stocks to take from it: first those in memory, then the others."""
        known = [name for name in names if name in self.importer.names]
        missing = {name: self.importer.version_of(name) for name in known}
        with self._lock:
            in_memory = [*self._in_memory]
        for group in in_memory:
            if own := group.current(missing, blocks):
                self._keep(group)
                for name in own:
                    del missing[name]
                yield group, own
        for group in self._load(missing, blocks, known):
            if 0 < len(known) * len(blocks) <= BLOCKS_IN_MEMORY:  # more would push the others out
                self._keep(group)
            yield group, [*group.versions]

    def _keep(self, group: StoredGroup) -> None:
        """In memory, as the one that was used last."""
        with self._lock:
            self._in_memory[group] = group

    def _load(
        self, versions: Mapping[str, str], blocks: range, whole_read: Sequence[str]
    ) -> Iterator[StoredGroup]:
        """Some at a time: from the disk cache, and then from the files."""
        missing, per_stock = [], 1 + len(blocks)
        for some in in_groups(versions, lambda _: per_stock, ENTRIES_AT_ONCE):
            keys = [(key, versions[name]) for name in some for key in _keys(name, blocks)]
            stored = zip(some, batched(self.store.get(keys), per_stock, strict=True), strict=True)
            if entries := {name: own for name, own in stored if None not in own}:
                yield StoredGroup(cast("Entries", entries), versions, blocks)
            missing += [name for name in some if name not in entries]
        if missing:
            steps = list(in_groups(missing, lambda _: self.importer.days, CELLS_AT_ONCE))
            with self.importer.unchanging(whole_read):
                title = f"Importing {len(missing):,} stocks"
                yield from in_threads(lambda s: self._import(s, versions, blocks), steps, title)

    def _import(
        self, names: Sequence[str], versions: Mapping[str, str], wanted: range
    ) -> StoredGroup:
        """Stores every block, and returns only the `wanted` ones."""
        entries: dict[str, Sequence[bytes]] = {}
        for bars in self.importer.import_bars(names):
            entries |= _packed(bars)
        self.store.put(
            (key, versions[name], entry)
            for name, own in entries.items()
            for key, entry in zip(_keys(name, range(len(own) - 1)), own, strict=True)
        )
        part = {
            name: [summary, *blocks[wanted.start : wanted.stop]]
            for name, (summary, *blocks) in entries.items()
        }
        return StoredGroup(part, versions, wanted)


def _joined(blocks: Sequence[bytes]) -> tuple[Floats, Integers]:
    """A row for each field that a stock has, and each stock's first row, and then the end."""
    joined = np.frombuffer(b"".join(blocks), np.float32).reshape(-1, BLOCK_DAYS)
    return joined, np.cumsum([0, *map(len, blocks)]) // (BLOCK_DAYS * joined.itemsize)


def _room_for(group: StoredGroup) -> int:
    return max(len(group.versions) * len(group.blocks), BLOCKS_IN_MEMORY // MOST_GROUPS)


def _keys(name: str, blocks: range) -> list[str]:
    return [f"bars {name} {part}" for part in ("summary", *blocks)]


def _packed(bars: Bars) -> Entries:
    blocks = range(-(-len(bars.rows) // BLOCK_DAYS))
    shape = len(bars.instruments), len(blocks), len(FIELDS), BLOCK_DAYS
    packed = np.full(shape, np.nan, np.float32)
    for block in blocks:
        for number, field in enumerate(FIELDS):
            own = bars[field][:, block * BLOCK_DAYS : (block + 1) * BLOCK_DAYS]
            packed[:, block, number, : own.shape[1]] = own
    # The last fields are mostly empty, and then take no room.
    fields_kept = latest(~np.isnan(packed).min(axis=-1))[..., -1] + 1
    entries = {}
    for stock, changes in enumerate(changes_of_state(bars)):
        problems = bars.problems if bars.flagged[stock].any() else ()
        summary = json.dumps(Summary(int(bars.listed[stock]), problems, changes)).encode()
        pairs = zip(packed[stock], fields_kept[stock].tolist(), strict=True)
        kept = [block[:count].tobytes() for block, count in pairs]
        entries[bars.instruments[stock]] = [summary, *kept]
    return entries


def _renumber(flags: Floats, problems_of: dict[int, Sequence[str]]) -> tuple[str, ...]:
    """Changes flags from places in each stock's own problems to places in the one list returned.

    That list is sorted, so that equal bars are equal, whichever stocks were imported together.
    """
    stocks, days = np.unravel_index(np.flatnonzero(~np.isnan(flags)), flags.shape)
    pairs = zip(stocks.tolist(), flags[stocks, days].tolist(), strict=True)
    texts = [problems_of[stock][int(place)] for stock, place in pairs]
    number_of = {text: number for number, text in enumerate(sorted(set(texts)))}
    flags[stocks, days] = [number_of[text] for text in texts]
    return tuple(number_of)

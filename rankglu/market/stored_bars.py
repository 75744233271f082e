"""Checked bars in the disk cache. A stock that is not there yet is imported, with its history."""

import json
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from itertools import batched, islice
from typing import NamedTuple, Protocol, Self, get_args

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
STOCKS_AT_ONCE = 250  # taken from the disk cache
BLOCKS_IN_MEMORY = 2500  # those read last, about 40 MB; a year of CSI1000 fits

NameAndVersion = tuple[str, str]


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


class StoredStock(NamedTuple):
    name: str
    summary: Summary
    blocks: dict[int, Floats]  # by number: [field, day], without the last fields if they are empty

    @classmethod
    def unpack(cls, name: str, numbers: range, summary: bytes, *blocks: bytes) -> Self:
        arrays = (np.frombuffer(block, np.float32).reshape(-1, BLOCK_DAYS) for block in blocks)
        return cls(name, _parse_summary(summary), dict(zip(numbers, arrays, strict=True)))


class StoredBars:
    def __init__(self, importer: BarImporter, store: DiskCache) -> None:
        self.importer, self.store = importer, store
        self._in_memory = LRUCache[NameAndVersion, StoredStock](
            BLOCKS_IN_MEMORY, getsizeof=lambda stock: len(stock.blocks)
        )
        self._lock = threading.Lock()

    def read(self, instruments: Sequence[str], rows: range, fields: Collection[Field]) -> Bars:
        names = [self.quoted_as(name) for name in instruments]
        place_of = {name: place for place, name in enumerate(dict.fromkeys(names))}
        bars = Bars.blank([*place_of], rows, fields)
        start, stop = max(rows.start, 0), min(rows.stop, self.importer.days)
        blocks = range(start // BLOCK_DAYS, -(-stop // BLOCK_DAYS)) if start < stop else range(0)
        problems_of: dict[int, Sequence[str]] = {}
        for stocks in filter(None, self._stocks([*place_of], blocks)):
            places = np.array([place_of[stock.name] for stock in stocks])
            bars.listed[places] = [stock.summary.listed for stock in stocks]
            problems_of |= {place_of[s.name]: s.summary.problems for s in stocks}
            for block in blocks:
                first = block * BLOCK_DAYS
                begin, end = max(start, first), min(stop, first + BLOCK_DAYS)
                days = np.s_[:, begin - first : end - first]
                parts = [stock.blocks[block][days] for stock in stocks]
                _fill(bars, places, slice(begin - rows.start, end - rows.start), parts)
        problems = _renumber(bars["flag"], problems_of)
        if len(place_of) < len(names):
            bars = bars.part(np.array([place_of[name] for name in names]))
        return replace(bars, instruments=tuple(instruments), problems=problems)

    def changes_of(self, instruments: Sequence[str]) -> dict[str, Changes]:
        groups = self._stocks(instruments, range(0))
        return {stock.name: stock.summary.changes for stocks in groups for stock in stocks}

    def quoted_as(self, name: str) -> str:
        """Shenzhen quotes the CSI indices as 399300, 399905 and so on."""
        is_absent = name not in self.importer.names and is_chinese_index(name)
        return f"SZ399{name[5:]}" if is_absent and name[5] in "389" else name

    def _stocks(self, names: Sequence[str], blocks: range) -> Iterator[list[StoredStock]]:
        """Some at a time: from memory, then from the disk cache, and then from the files."""
        known = [name for name in names if name in self.importer.names]
        versions = {name: self.importer.version_of(name) for name in known}
        # A larger read would only push the others out.
        fits_in_memory, missing = 0 < len(known) * len(blocks) <= BLOCKS_IN_MEMORY, []
        for some in batched(versions.items(), STOCKS_AT_ONCE, strict=False):
            found = self._from_memory(some, blocks) if fits_in_memory else {}
            on_disk = self._from_disk([each for each in some if each[0] not in found], blocks)
            if fits_in_memory:
                with self._lock:
                    self._in_memory.update({(n, versions[n]): s for n, s in on_disk.items()})
            missing += [name for name, _ in some if name not in found and name not in on_disk]
            yield [*found.values(), *on_disk.values()]
        if missing:
            steps = list(in_groups(missing, lambda _: self.importer.days, CELLS_AT_ONCE))
            with self.importer.unchanging(known):
                title = f"Importing {len(missing):,} stocks"
                yield from in_threads(lambda s: self._import(s, versions, blocks), steps, title)

    def _from_memory(self, keys: Sequence[NameAndVersion], blocks: range) -> dict[str, StoredStock]:
        with self._lock:
            found, numbers = filter(None, map(self._in_memory.get, keys)), set(blocks)
            return {stock.name: stock for stock in found if numbers <= stock.blocks.keys()}

    def _from_disk(self, wanted: list[NameAndVersion], blocks: range) -> dict[str, StoredStock]:
        keys = [(key, version) for name, version in wanted for key in _keys(name, blocks)]
        entries, stocks = iter(self.store.get(keys) if keys else ()), {}
        for name, _ in wanted:
            own = [entry for entry in islice(entries, 1 + len(blocks)) if entry is not None]
            if len(own) == 1 + len(blocks):
                stocks[name] = StoredStock.unpack(name, blocks, *own)
        return stocks

    def _import(
        self, names: Sequence[str], versions: dict[str, str], wanted: range
    ) -> list[StoredStock]:
        """Stores every block, and returns only the `wanted` ones."""
        entries: dict[str, list[bytes]] = {}
        for bars in self.importer.import_bars(names):
            entries |= _packed(bars)
        self.store.put(
            (key, versions[name], entry)
            for name, own in entries.items()
            for key, entry in zip(_keys(name, range(len(own) - 1)), own, strict=True)
        )
        return [
            StoredStock.unpack(name, wanted, summary, *blocks[wanted.start : wanted.stop])
            for name, (summary, *blocks) in entries.items()
        ]


def _fill(bars: Bars, places: Integers, columns: slice, parts: Sequence[Floats]) -> None:
    """Copies in each stock's part, which is [field, day] and may lack the last fields."""
    joined, counts = np.concatenate(parts), np.fromiter(map(len, parts), int)
    starts = counts.cumsum() - counts
    for field, values in bars.values.items():
        has_it = counts > (number := FIELDS.index(field))
        values[places[has_it], columns] = joined[starts[has_it] + number]


def _keys(name: str, blocks: range) -> list[str]:
    return [f"bars {name} {part}" for part in ("summary", *blocks)]


def _packed(bars: Bars) -> dict[str, list[bytes]]:
    """For each stock, its summary and then the blocks of its bars."""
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

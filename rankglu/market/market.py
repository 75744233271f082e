"""The checked market: its calendar, universes and bars. Every other part reads only this."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankglu.errors import DataError, NotFoundError, quoted, some_of
from rankglu.market.bars import Bars, BarSource, Field
from rankglu.market.calendar import Calendar
from rankglu.market.exchange import INDEX_NICKNAMES, INDICES
from rankglu.market.instruments import canonical
from rankglu.market.membership import Membership
from rankglu.market.whole_market import ALL
from rankglu.system.arrays import Days, Floats

FETCHED_LISTS = ("csi300", "csi500", "csi800")


class OwnTable(NamedTuple):
    """A table of the user's own features."""

    names: tuple[str, ...]
    days: Days  # [row]
    instruments: NDArray[np.str_]  # [row]
    values: Floats  # [row, column], NaN where blank


@dataclass(frozen=True)
class Market:
    calendar: Calendar
    source: BarSource
    universes: Sequence[str]
    load_membership: Callable[[str], Membership]
    origin: Literal["data", "demo"] = "data"
    notes: Sequence[str] = ()  # how the files were read
    load_columns: Callable[[str, tuple[str, ...] | None], OwnTable] | None = None
    # Changes with any file behind these instruments (None means all) or a table of own columns.
    # It reads no bars.
    version_of: Callable[[Iterable[str] | None, str | None], str] = lambda *_: ""

    @property
    def description(self) -> list[str]:
        return [f"The bars run from {self.calendar[0]} to {self.calendar[-1]}.", *self.notes]

    def universe_named(self, name: str) -> str:
        """As the data spells it. Raises NotFoundError, which says how to get a list."""
        by_case = {universe.lower(): universe for universe in self.universes}
        if known := name if name in self.universes else by_case.get(name.lower()):
            return known
        if name.lower() == ALL:
            raise NotFoundError(
                f"The data has no A-shares, named like SH600000, so it has no universe `{ALL}`. "
                f"Its universes are {some_of(self.universes)}; list others in instruments/NAME.txt."
            )
        index = INDEX_NICKNAMES.get(name.lower(), name.lower())
        remedy = f"List its members in instruments/{index if index in INDICES else 'NAME'}.txt."
        if index in by_case:
            remedy = f"That index is called {index} here."
        elif index in FETCHED_LISTS:
            remedy = (
                f"Download one with `rankglu fetch --data DIR --universe {index} --members-only`, "
                f"or save a vendor's list as instruments/{index}.csv."
            )
        whole = f" `{ALL}`, every A-share in the data, needs no list." if ALL in by_case else ""
        raise NotFoundError(
            f"The data has no list of members for the universe {quoted(name)}; it has "
            f"{some_of(self.universes)}. {remedy}{whole}"
        )

    def membership(self, universe: str) -> Membership:
        return self.load_membership(self.universe_named(universe))

    def own_columns(self, path: str, columns: Sequence[str] | None = None) -> OwnTable:
        """A table of the user's, by its path in the data folder; all its columns unless named."""
        if self.load_columns is None:
            raise DataError(f"This market has no folder that could hold {quoted(path)}.")
        return self.load_columns(path, None if columns is None else tuple(columns))

    def bars(self, instruments: Sequence[str], rows: range, fields: Collection[Field]) -> Bars:
        """Read-only bars with their flags, for codes in any spelling."""
        wanted: set[Field] = {*fields, "close", "flag"}
        bars = self.source.read([*map(canonical, instruments)], rows, sorted(wanted))
        for values in bars.values.values():
            values.flags.writeable = False
        return bars

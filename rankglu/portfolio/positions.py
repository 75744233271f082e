"""Which of a table's columns gives the shares that are held, row by row."""

import math
from collections.abc import Collection

import numpy as np

from rankglu.ingest.cells import numbers
from rankglu.ingest.sheet import Sheet
from rankglu.portfolio.codes import is_left_alone
from rankglu.portfolio.columns import AVAILABLE, COUNTS, CURRENT, PRICE, TRADES, WORTH
from rankglu.portfolio.table import decimal_mark_of
from rankglu.system.arrays import Floats

MOST_SHARES = 10**12
WANTED = "instrument (or 证券代码) and shares (or 当前持仓, 股票余额, 证券数量)"


class Positions:
    """Where columns differ, the market value over the price says which is the position.

    Arrays are [row] or [column, row]. NaN stands for a cell that says nothing.
    """

    @np.errstate(all="ignore")
    def __init__(self, table: Sheet) -> None:
        places = _places_of_counts(table)
        self._table, self._mark = table, decimal_mark_of(table)
        counts = np.array([self._counts(at) for at in places])
        worth, price, available = map(self._evidence, (WORTH, PRICE, AVAILABLE))
        implied, least = worth / np.where(price > 0, price, np.nan), np.fmin.reduce(counts)
        if table.places(CURRENT):  # it has the day's trades, which the other columns may lack
            implied[least == np.fmax.reduce(counts)] = available[:] = np.nan

        fits = abs(counts - implied) < 0.5
        is_settled = fits.any(axis=0)
        likely = np.where(fits | ~is_settled, counts, np.nan)
        shares = np.fmax.reduce(likely)
        self.shares: list[float] = shares.tolist()

        # Two things contradict a count: a market value that is off by whole lots, as the day's
        # trades would make it, and more shares to sell than are held.
        lots = (implied - least) / 100
        implied[is_settled | (implied < 1) | ~(abs(lots - lots.round()) < 1e-4)] = np.nan
        available[available <= np.fmax(shares, implied)] = np.nan
        claims = np.vstack([likely, implied, available])
        self._disagree = (np.fmin.reduce(claims) < np.fmax.reduce(claims)).tolist()
        self._claims = [
            *zip((table.header[at] for at in places), counts, strict=True),
            (f"{self._heading(WORTH)} over {self._heading(PRICE)}", implied.round()),
            (self._heading(AVAILABLE), available),
        ]

    def whole(self, code: str, row: int) -> int:
        """Raises ValueError unless the row has one whole number of shares."""
        shares = self.shares[row]
        if is_left_alone(code):  # a fund's units have fractions, and a repo's may be negative
            return int(min(shares, MOST_SHARES - 1)) if shares > 0 else 0
        if math.isnan(shares):
            raise ValueError(f"the shares of {code} are missing")
        if self._disagree[row]:
            said = [f"{name} {own[row]:g}" for name, own in self._claims if not np.isnan(own[row])]
            raise ValueError(
                f"the columns disagree on the shares of {code}: {', '.join(said)}. "
                "Export the holdings after the evening's clearing, or head the right "
                "column 当前持仓"
            )
        if not 0 <= shares < MOST_SHARES or shares % 1:
            raise ValueError(
                f"{code} has {shares:g} shares. Give a whole number from 0, and under 1e12"
            )
        return int(shares)

    def _counts(self, at: int) -> Floats:
        texts = self._table.column_at(at)
        counts, bad_rows = numbers([text.removesuffix("股") for text in texts], self._mark)
        self._table.refuse_first(bad_rows, texts, "a number")
        return counts

    def _evidence(self, names: Collection[str]) -> Floats:
        """A cell that is no number says nothing. Nor does 1.23E+06, which has lost digits."""
        if not self._table.places(names):
            return np.full(len(self._table.body), np.nan)
        cells = self._table.column(names)
        texts = [
            cell.removesuffix("股") if len(cell) < 30 and "e" not in cell.lower() else ""
            for cell in cells
        ]
        return numbers(texts, self._mark)[0]

    def _heading(self, names: Collection[str]) -> str:
        return next((self._table.header[at] for at in self._table.places(names)), "")


def _places_of_counts(table: Sheet) -> list[int]:
    """The columns that may be the position."""
    places = table.places
    if places(["side"]) or (places(TRADES) and not places(AVAILABLE)):
        raise table.refusal("it lists orders or trades. Give the shares that are held")
    groups = *COUNTS, ("amount",) if places(["enable_amount"]) else ()  # PTrade's
    table.place([name for group in groups for name in group], WANTED)
    return next(filter(None, map(places, groups)))

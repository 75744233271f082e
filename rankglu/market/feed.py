"""The interface to market data that may be updated while it is in use."""

from collections.abc import Callable
from typing import Protocol

from rankglu.market.calendar import Calendar
from rankglu.market.market import Market


class MarketFeed(Protocol):
    @property
    def last_calendar(self) -> Calendar | None:
        """The real trading days as last read, without touching the disk."""

    def read[T](self, reader: Callable[[Market], T], *, same_look: bool = False) -> T:
        """Apply `reader` to one consistent, current state of the market.

        With `same_look`, the files that the caller has just looked at are not looked at again.
        """

    def peek[T](self, reader: Callable[[Market], T]) -> T:
        """The same for a reader of no bars, which needs no second look at the files afterwards."""

"""Market data that someone else keeps up to date, read only while they are not writing."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar

from rankglu.errors import DataError, StillWritingError
from rankglu.ingest.folder import DataFolder, Stamp
from rankglu.market.calendar import Calendar
from rankglu.market.market import Market
from rankglu.system.allocator import release_freed_memory
from rankglu.system.files import wait_until_settled

PATIENCE = 5  # settling periods to wait for a writer


class LiveFolder:
    """Data counts as whole once no file behind it has changed for `settle_seconds`."""

    def __init__(self, folder: DataFolder, settle_seconds: float) -> None:
        self.folder, self.settle_seconds = folder, settle_seconds
        self._lock = threading.Lock()
        self._being_read = ContextVar[Market | None]("market", default=None)
        self._opened: tuple[Stamp, Market] | None = None
        self.last_calendar: Calendar | None = None

    def read[T](self, reader: Callable[[Market], T], *, same_look: bool = False) -> T:
        if market := self._being_read.get():  # so that all the steps of one reader see one state
            return reader(market)
        deadline = time.monotonic() + PATIENCE * self.settle_seconds + 1
        while True:
            stamp, is_late = self.folder.stamp(), time.monotonic() > deadline
            try:
                with self._being_read.set(market := self._market(stamp, same_look)):
                    result = reader(market)
                if self.folder.stamp() == stamp:
                    return result
            except DataError:  # which may only mean that the writer has not finished
                if self.folder.stamp() == stamp:
                    raise
            except StillWritingError:
                pass
            if is_late:
                raise StillWritingError
            same_look = False

    def peek[T](self, reader: Callable[[Market], T]) -> T:
        """A quicker `read`, for a reader that needs no bars."""
        opened = None if self._being_read.get() else self._opened
        if opened and opened[0] == self.folder.stamp():
            self.folder.look_again()
            with suppress(DataError):  # `read` tells a real fault from a half-written file
                return reader(opened[1])
        return self.read(reader)

    def _market(self, stamp: Stamp, same_look: bool) -> Market:
        with self._lock:
            if self._opened is None or self._opened[0] != stamp:
                has_waited = wait_until_settled(stamp.values(), self.settle_seconds)
                if has_waited and self.folder.stamp() != stamp:
                    raise StillWritingError
                self._opened = stamp, self.folder.open(stamp, self.settle_seconds)
                self.last_calendar = self._opened[1].calendar
                release_freed_memory()
            elif not same_look:
                self.folder.look_again()
            return self._opened[1]

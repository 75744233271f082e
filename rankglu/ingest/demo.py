"""A seeded, synthetic market for trying the service. Its stocks are named DEMO001 and so on."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

import numpy as np

from rankglu.market.bars import Bars, HeldBars
from rankglu.market.calendar import Calendar
from rankglu.market.dates import day_number
from rankglu.market.market import Market
from rankglu.market.membership import Membership
from rankglu.market.synthetic import SUSPENDED, synthetic_bars
from rankglu.quality.bar_checks import checked

FIRST_DAY, LAST_DAY = date(2021, 7, 1), date(2022, 12, 30)
UNIVERSES = {"csi300": 300, "csi800": 800}


class DemoMarket:
    """Random walks with a common factor: nothing in them can be predicted."""

    last_calendar = None  # its weekdays say nothing of real holidays

    def __init__(
        self,
        indices: Sequence[str],
        universes: Mapping[str, int] = UNIVERSES,
        suspended: float = SUSPENDED,
    ) -> None:
        days = np.arange(np.datetime64(FIRST_DAY), np.datetime64(LAST_DAY) + np.timedelta64(1, "D"))
        days = days[np.is_busday(days)]
        stocks = tuple(f"DEMO{number:03}" for number in range(1, max(universes.values()) + 1))
        values = synthetic_bars(len(stocks), len(indices), len(days), suspended=suspended)

        def members(universe: str) -> Membership:
            period = day_number(FIRST_DAY), day_number(LAST_DAY)
            return Membership.of(universe, [(s, *period) for s in stocks[: universes[universe]]])

        names, values["factor"] = (*stocks, *indices), np.ones_like(values["close"])
        source = HeldBars(
            checked(Bars(names, range(len(days)), np.zeros(len(names), int), values), days)
        )
        self.market = Market(Calendar(days), source, list(universes), members, "demo")

    def read[T](self, reader: Callable[[Market], T], **_: bool) -> T:
        return reader(self.market)

    peek = read

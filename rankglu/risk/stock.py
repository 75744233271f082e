"""One stock's exposures, as the page shows them."""

import datetime

from rankglu.errors import NotFoundError
from rankglu.market.instruments import canonical
from rankglu.market.market import Market
from rankglu.risk.model import RiskData
from rankglu.risk.statement import Exposures, exposures_of


class StockExposures(Exposures):
    instrument: str
    date: datetime.date
    benchmark: str


def stock_exposures(
    market: Market, universe: str, instrument: str, day: datetime.date
) -> StockExposures:
    """Those of a portfolio that holds this stock alone."""
    name, rows = canonical(instrument), market.calendar.rows(day, day)
    data = RiskData(market, universe, [name], rows)
    if not data.returns.is_known[0].any():
        raise NotFoundError(f"The data has no bars of {name} in the year to {day}.")
    model = data.model(0)
    exposures = exposures_of(model, model.array({name: 1}))
    return {**exposures, "instrument": name, "date": day, "benchmark": model.benchmark.name}

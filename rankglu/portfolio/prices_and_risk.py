"""Reads what one evening's orders need from the market: the last closes and the risk model.

Both depend on the bars alone, and cost more than the orders do. So they are kept until a file
changes, and a second account, or the same one with other settings, reads nothing again.
"""

from datetime import date
from itertools import chain
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from rankglu.market.exchange import INDICES
from rankglu.market.history import files_version
from rankglu.market.instruments import canonical
from rankglu.market.market import Market
from rankglu.portfolio.quotes import FIELDS, USUAL_DAYS, Closes, all_by_stock, quotes_of
from rankglu.portfolio.rules import Account, Rules
from rankglu.risk.model import RiskData, TooFewBarsError, read_for_risk
from rankglu.risk.returns import DAYS_READ
from rankglu.scoring.ranking import Ranking
from rankglu.system.store import digest

EVENINGS_KEPT = 8


def closes_for(market: Market, ranking: Ranking, account: Account) -> Closes:
    """Of the ranked stocks and the holdings. With too few bars, they have no risk model."""
    ranked = [canonical(row["instrument"]) for row in ranking.scores]
    names = sorted({*ranked, *account.holdings})
    closes = _read(market, ranking.universe, ranking.date, names, account)
    scores = np.array([row["score"] for row in ranking.scores])
    return closes._replace(risk=closes.risk and closes.risk.scored(ranked, scores))


def _key(market: Market, universe: str, day: date, names: list[str], rules: Rules) -> object:
    """A market that is not read from files has no version, and its key matches no other."""
    index = INDICES.get(universe.lower())
    read = chain(names, [index.instrument] if index else [], *rules.index_weights.values())
    version = files_version(market, universe, day, read) or object()
    return version, digest(universe, day, names, rules.index_weights, bool(rules.tracking_error))


@cached(LRUCache(EVENINGS_KEPT), _key, Lock())
def _read(market: Market, universe: str, day: date, names: list[str], rules: Rules) -> Closes:
    rows = market.calendar.rows(day, day)
    # One read serves both. The prices need every field that the returns need, for fewer days.
    year = read_for_risk(market, universe, names, rows, rules.index_weights, FIELDS)
    month = year.part(slice(len(names)), slice(DAYS_READ - USUAL_DAYS, None))
    closes = quotes_of(market, universe, month).closes(0, all_by_stock)
    risk_data = RiskData(market, universe, names, rows, rules.index_weights, year)
    try:
        model = risk_data.model(0)
    except TooFewBarsError:
        if rules.tracking_error:
            raise
        return closes
    return closes._replace(risk=model)

"""An exchange and a broker, written out again, that judge the orders of both rules."""

from collections import Counter
from datetime import date
from decimal import ROUND_DOWN, ROUND_HALF_UP, ROUND_UP, Decimal

from rankglu.scoring.ranking import ModelInUse, Ranking

DAY = date(2022, 12, 30)
BOARDS = {  # the least, the step and the most of an order, and the price limit in percent
    "SH600": (100, 100, 1_000_000, 10),
    "SZ000": (100, 100, 1_000_000, 5),
    "SZ300": (100, 100, 300_000, 20),
    "SH688": (200, 1, 100_000, 20),
    "BJ830": (100, 1, 1_000_000, 30),
}


def ranking(ranked, skipped=(), day=DAY):
    return Ranking.model_construct(
        universe="pool",
        source="data",
        date=day,
        model=ModelInUse(version="v", sha256="0", provider="cpu"),
        scores=[{"instrument": name, "score": -place} for place, name in enumerate(ranked)],
        skipped=[{"instrument": name, "reason": "a bad bar"} for name in skipped],
    )


def price_limits(name, close):
    percent, cent = Decimal(BOARDS[name[:5]][3]) / 100, Decimal("0.01")
    ways = (ROUND_UP, ROUND_DOWN) if name.startswith("BJ") else 2 * (ROUND_HALF_UP,)
    return [
        float((Decimal(str(close)) * (1 + sign * percent)).quantize(cent, way))
        for sign, way in zip((-1, 1), ways, strict=True)
    ]


def placed(listed, account, fill):
    """The holdings and cash after each row is placed, from the top, and filled at `fill(row)`."""
    assert type(listed).model_validate(dict(listed), strict=True) == listed
    held, cash = Counter(account["holdings"]), account["cash"]
    for row in listed.orders:
        name, shares = row["instrument"], row["shares"]
        assert row["reason"]
        if row["side"] == "hold":
            assert shares == held[name]
            continue
        least, step, most, _ = BOARDS[name[:5]]
        selling, worth = row["side"] == "sell", shares * fill(row)
        assert 0 < shares <= most
        assert (shares >= least and shares % step == 0) or (selling and shares == held[name])
        duty = (0.001 if listed.date == DAY else 0.0005) * worth * selling
        cash -= max(worth * account["commission"], account["min_commission"]) + duty
        cash += worth if selling else -worth
        held[name] += -shares if selling else shares
        assert cash >= (min(account["cash"], 0) if selling else 0) - 1e-6
        assert held[name] >= 0
    return +held, cash

"""A fixed synthetic day for a bundle's probe. Its features show whether their code has changed."""

from collections.abc import Sequence

import numpy as np

from rankglu.features.cross_section import NO_MARKET, CrossSection
from rankglu.features.market_state import market_state
from rankglu.features.spec import FeatureSpec
from rankglu.market.bars import Bars, Field
from rankglu.system.arrays import Floats

STOCKS = 32


def probe_section(spec: FeatureSpec, seed: int, listed: Sequence[str] | None) -> CrossSection:
    random = np.random.RandomState(seed)  # the one generator whose stream NumPy will never change
    names = sorted(listed[:STOCKS] if listed else (f"S{n}" for n in range(STOCKS)))
    days = spec.reach + 1
    stocks, market = _bars(names, days, random, gaps=True), NO_MARKET
    if spec.indices:
        market = market_state(_bars(spec.indices, days, random, gaps=False), spec.activity)[-1]

    def last(window: int) -> np.ndarray:
        return np.tile(np.arange(days) >= days - window, (len(names), 1))

    features = spec.feature_set.compute(stocks, last(spec.window))
    extras: dict[str, Floats] = {}
    for name, family in spec.extra_families.items():
        shape = len(names), *family.shape
        if family.compute:
            extras[name] = family.compute(stocks, last(family.window)).reshape(shape)
        else:
            of_any_size = random.standard_normal(shape) * 10.0 ** random.randint(-3, 13, shape)
            extras[name] = of_any_size.astype(np.float32)
    windows = features.reshape(len(names), spec.window, -1)
    return CrossSection(tuple(names), windows, market, extras=extras)


def _bars(names: Sequence[str], days: int, random: np.random.RandomState, *, gaps: bool) -> Bars:
    """In whole cents and shares, so that every processor computes the same bars."""

    def drawn(low: int, high: int) -> Floats:
        return random.randint(low, high, (len(names), days), dtype=np.int32).astype(np.float32)

    at_limit = drawn(0, 40) == 0
    close = 5000 + (drawn(-100, 101) + 700 * at_limit).cumsum(axis=1, dtype=np.float32)
    open_, volume = close - drawn(-60, 61) * ~at_limit, drawn(500, 2000)
    values: dict[Field, Floats] = {
        "open": open_,
        "high": np.maximum(open_, close) + drawn(1, 50) * ~at_limit,
        "low": np.minimum(open_, close) - drawn(1, 50),
        "close": close,
        "vwap": (open_ + close) / 2,
        "volume": volume,
        "amount": volume * close,
    }
    values["flag"] = values["evidence"] = np.full_like(close, np.nan)
    if gaps:
        for each in values.values():
            each[::5, days // 2 : -1 : 11] = np.nan
    return Bars(tuple(names), range(days), np.zeros(len(names), dtype=np.int32), values)

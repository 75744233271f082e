"""Statistics over the last 60 days of one day's stocks, for families that compare the stocks.

Such a family sees this block and nothing else, so neither later bars nor earlier ones can reach it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from rankglu.features.rolling import LOOKBACK
from rankglu.market.bars import Bars, Field
from rankglu.system.arrays import Floats, Mask, carried_forward

SPANS = (5, 20, 60)
_IN_SPAN = (np.arange(LOOKBACK, 0, -1) <= np.array(SPANS)[:, None]).astype(np.float32)
STOCKS_AT_ONCE = 1024  # for more, BLAS wakes its threads, which takes far longer than the product

Columns = Iterator[Floats]  # each [stock], or [several, stock]


def names_with_spans(names: str, spans: Iterable[int] = SPANS) -> list[str]:
    return [f"{name}{days}" for name in names.split() for days in spans]


def log_ratio(above: Floats, below: Floats) -> Floats:
    """0 on a day that lacks either, so that it adds nothing to a sum."""
    ratio: Floats = np.log(above / below)
    np.copyto(ratio, 0, where=np.isnan(ratio))
    return ratio


def _sums(series: Floats | Mask) -> Floats:
    """[span, stock]"""
    values = series.astype(np.float32, copy=False)
    starts = range(0, values.shape[1], STOCKS_AT_ONCE)
    return np.concatenate([_IN_SPAN @ values[:, at : at + STOCKS_AT_ONCE] for at in starts], axis=1)


class RecentDays:
    """Series are [day, stock], oldest first. Statistics are [span, stock], over days with a bar."""

    def __init__(self, bars: Mapping[Field, Floats]) -> None:
        """`bars` start one day early, for the first day's return."""
        self.bars = {field: values[1:] for field, values in bars.items()}
        self.traded = ~np.isnan(self.bars["close"])
        self.days = _sums(self.traded)
        self.last_close = carried_forward(bars["close"][:-1].T).T
        self.returns = log_ratio(self.bars["close"], self.last_close)

    def mean(self, series: Floats | Mask) -> Floats:
        """Of a series that is 0 on the days without a bar."""
        return _sums(series) / self.days

    def covariance(self, one: Floats, other: Floats) -> Floats:
        return self.mean(one * other) - self.mean(one) * self.mean(other)

    def std(self, series: Floats) -> Floats:
        return np.sqrt(np.maximum(self.covariance(series, series), 0))

    def correlation(self, one: Floats, other: Floats) -> Floats:
        return self.covariance(one, other) / (self.std(one) * self.std(other) + 1e-6)


def day_by_day(
    columns: Callable[[Mapping[Field, Floats]], Columns],
    count: int,
    fields: Sequence[Field],
    bars: Bars,
    wanted: Mask,
    lookback: int = LOOKBACK,
) -> Floats:
    """A row for each wanted [stock, day], stock by stock. Undefined values are NaN."""
    rows = np.empty((np.count_nonzero(wanted), count), dtype=np.float32)
    next_row = np.cumsum(days_of := wanted.sum(axis=1)) - days_of  # of each stock
    for day in np.flatnonzero(wanted.any(axis=0)):
        stocks = np.flatnonzero(wanted[:, day])
        block = {field: bars[field][stocks, day - lookback : day + 1].T.copy() for field in fields}
        with np.errstate(all="ignore"):
            values = np.vstack(list(columns(block)))
        values[np.isinf(values)] = np.nan
        rows[next_row[stocks]] = values.T
        next_row[stocks] += 1
    return rows

"""Type aliases for NumPy arrays, and time-series helpers. The last axis is the day."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Days = NDArray[np.datetime64]
Inputs = dict[str, NDArray[Any]]  # of an ONNX graph, by name


def previous(series: NDArray[Any], before_start: object = np.nan) -> NDArray[Any]:
    """Each day's value of the day before. The first day gets `before_start`."""
    return np.concatenate([np.full_like(series[..., :1], before_start), series[..., :-1]], axis=-1)


def latest(marked: Mask) -> Integers:
    """For each column, the index of the last True column up to it; -1 if there is none."""
    columns = marked * np.arange(1, marked.shape[-1] + 1, dtype=np.int32)
    found: Integers = np.maximum.accumulate(columns, axis=-1) - 1
    return found


def take_days(values: NDArray[Any], columns: Integers, none: object = np.nan) -> NDArray[Any]:
    """Like `np.take_along_axis` on the last axis, but a column of -1 gives `none`."""
    starts = np.arange(0, values.size, max(values.shape[-1], 1)).reshape(*values.shape[:-1], 1)
    found: NDArray[Any] = values.take(starts + columns)
    found[columns < 0] = none
    return found


def carried_forward(values: Floats) -> Floats:
    """Forward fill: each NaN takes the last value before it in its row."""
    filled, is_missing = values.copy(order="K"), np.isnan(values)
    has_gaps = is_missing.any(axis=-1)  # over a year, few stocks have any
    filled[has_gaps] = take_days(values[has_gaps], latest(~is_missing[has_gaps]))
    return filled


def count_in_last(marked: Mask, days: int) -> Integers:
    """A rolling count of True over `days` columns, the current one included."""
    so_far = marked.cumsum(axis=-1, dtype=np.int32)
    so_far[..., days:] -= so_far[..., :-days].copy()
    return so_far


def with_days_before(wanted: Mask, days: int) -> Mask:
    """Also mark the `days` days before each marked [stock, day]."""
    return count_in_last(wanted[:, ::-1], days + 1)[:, ::-1] > 0


def jumps(ratio: Floats, limit: float) -> Mask:
    """True where a ratio is a rise or a fall by more than the factor `limit`."""
    return (ratio > limit) | (ratio < 1 / limit)


def median_of_rows(values: Floats) -> Floats:
    """Each row's median, ignoring NaN. Of two middle values it takes the upper one."""
    if not values.shape[1]:
        return np.full(len(values), np.nan)
    middle = (~np.isnan(values)).sum(axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=1), middle, axis=1)[:, 0]

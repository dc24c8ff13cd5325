"""Turn arrays into series. A float64 array in the default order is scanned once and never copied."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.data.frames.columns import find_names
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.numbers import blank_codes
from engine.data.frames.options import AXES
from engine.data.frames.reading import Reading, Table
from engine.data.series import Array, Indices, Series, count_missing
from engine.data.time import TimeAxis

_DEFAULT_AXES = {1: "time", 2: "time,variable", 3: "series,time,variable"}
_ROWS_ARE_VARIABLES = remedy("take each row as a variable", axes="variable,time")


def from_array(
    array: NDArray[Any], reading: Reading, names: Sequence[str] | None = None, axis: TimeAxis | None = None
) -> Table:
    """`axis` has the stamps of one series, which all share."""
    ordered = in_order(array, reading)
    count, steps, width = ordered.shape
    if width > steps and count == 1 and names is None:
        check_axes(steps, width, reading)
    values = np.ascontiguousarray(ordered, dtype=np.float64).reshape(-1, width)
    axis = axis and axis.take(np.tile(np.arange(steps), count))
    return _finish(values, np.full(count, steps), names, reading, axis)


def check_axes(steps: int, width: int, reading: Reading) -> None:
    if reading.options.axes is None:
        reading.warn(
            "check_axes",
            f"The array was read as {steps:,} steps of {width:,} variables. If its rows are the variables, "
            "set `axes=variable,time`.",
            _ROWS_ARE_VARIABLES,
        )


def from_arrays(
    arrays: Sequence[NDArray[Any]], reading: Reading, names: Sequence[str] | None = None
) -> Table:
    """One array for each series. They may differ in length."""
    axes = (reading.options.axes or "").removeprefix("series,")
    if "series" in axes or any(array.ndim > 2 for array in arrays):
        raise ReadError(
            "In a list of series, each is a matrix: `axes` is `time,variable` or `variable,time`."
        )
    parts = [in_order(array, reading, axes)[0] for array in arrays]
    for index, part in enumerate(parts):
        if part.shape[1] != parts[0].shape[1]:
            raise ReadError(
                f"Series {index} has {part.shape[1]} variables, and series 0 has {parts[0].shape[1]}.",
                _ROWS_ARE_VARIABLES,
            )
    reading.layout.axes = f"series,{reading.layout.axes}"
    reading.allow_cells(sum(part.size for part in parts))
    values = np.concatenate(parts, dtype=np.float64)
    return _finish(values, np.array([len(part) for part in parts]), names, reading)


def cut_into_periods(series: Series, reading: Reading) -> Series:
    if (period := reading.options.period) is None:
        return series
    if len(series.lengths) > 1:
        raise ReadError(f"`period` cuts one long record, but the file holds {len(series.lengths):,} series.")
    whole, rest = divmod(len(series.values), period)
    if not whole:
        raise ReadError(f"`period` is {period:,}, but the record has only {rest:,} steps.")
    if rest:
        reading.warn("partial_period", f"The last series has only {rest:,} of the period's {period:,} steps.")
    axis = series.axis
    if axis and axis.kind != "numbers" and axis.sample_time and axis.sample_time < 86_400:
        whole_days = period * axis.sample_time % 86_400 == 0
        if whole_days and axis.wall[:1].view(np.int64)[0] / 1e6 % 86_400 >= axis.sample_time:
            reading.warn(
                "period_start",
                f"The series are cut from the first row, {axis.take([0]).spelt()[0]}, so none starts at midnight. "
                "For calendar days, give the date as `series` and the time of day as `time`, or start at midnight.",
            )
    reading.layout.period, reading.layout.series_labels = period, []
    lengths = np.full(whole + bool(rest), period)
    lengths[whole:] = rest
    return replace(
        series,
        lengths=lengths,
        axis=axis and replace(axis, period=period),
        labels={name: label * len(lengths) for name, label in series.labels.items()},
    )


def in_order(array: NDArray[Any], reading: Reading, axes: str | None = None) -> NDArray[Any]:
    """A view with the axes series, time, variable."""
    reading.refuse_options(
        "series", "time", "variable", because="the data are an array, with no such columns"
    )
    if array.dtype.kind not in "fiub":
        raise ReadError(f"The array holds {array.dtype.name} values. Save real numbers.")
    if array.ndim not in _DEFAULT_AXES or not array.size:
        raise ReadError(f"The array has shape {array.shape}. It needs one to three axes, none of them empty.")
    reading.allow_cells(array.size)
    reading.layout.axes = (reading.options.axes if axes is None else axes) or _DEFAULT_AXES[array.ndim]
    given = reading.layout.axes.split(",")
    if len(given) != array.ndim:
        raise ReadError(f"`axes` names {len(given)} axes, but the array has shape {array.shape}.")
    given += [axis for axis in AXES if axis not in given]
    return array[(..., *[None] * (3 - array.ndim))].transpose([given.index(axis) for axis in AXES])


def _finish(
    values: Array,
    lengths: Indices,
    given: Sequence[str] | None,
    reading: Reading,
    axis: TimeAxis | None = None,
) -> Table:
    names = [f"x{j + 1}" for j in range(values.shape[1])] if given is None else list(given)
    reading.named = given is not None
    if len(names) != values.shape[1]:
        raise ReadError(f"`variables` has {len(names)} names, but the data have {values.shape[1]} variables.")
    if chosen := find_names(reading.options.columns, names, "columns"):
        position = {name: j for j, name in enumerate(names)}
        values, names = values.take([position[name] for name in chosen], axis=1), chosen
    series = Series(blank_codes(values, reading), lengths, tuple(names), axis)
    missing = int(count_missing(series.values, series.lengths, names).sum())
    return reading.table(cut_into_periods(series, reading), missing)

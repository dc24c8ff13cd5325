"""Time series in memory. The steps of all series are stacked as rows, so unequal lengths need no padding."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.data.notice import Notice
from engine.data.time import TimeAxis
from engine.errors import InputError

Array = NDArray[np.floating[Any]]  # always float64, but numpy's annotations lose the width
Indices = NDArray[np.int64]

# Squares of larger values, summed over many rows, overflow.
LARGEST_VALUE = 1e140
_SCAN_CELLS = 1 << 18


def read_only(array: Any, dtype: type = np.float64) -> NDArray[Any]:
    """A C-ordered view that protects the caller's array, and gives the kernels one type to compile for."""
    view: NDArray[Any] = np.ascontiguousarray(array, dtype=dtype).view(np.ndarray)
    view.flags.writeable = False
    return view


def row_offsets(lengths: Indices) -> Indices:
    """(N + 1,) the first row of each series, then the number of rows."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def row_steps(lengths: Indices) -> Indices:
    """(rows,) the step of each row within its series."""
    offsets = row_offsets(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


def pad(rows: Array, lengths: Indices) -> Array:
    """Stacked rows as (N, T, …), with NaN after each series' end. A view where the lengths are equal."""
    shape = (len(lengths), int(lengths.max()), *rows.shape[1:])
    if len(rows) == shape[0] * shape[1]:
        return rows.reshape(shape)
    padded = np.full(shape, np.nan)
    padded[np.arange(shape[1]) < lengths[:, None]] = rows
    return padded


@dataclass(frozen=True)
class Series:
    """A dataset: named columns over one or more series."""

    values: Array  # (rows, n), NaN where missing
    lengths: Indices  # (N,) steps in each series
    variables: tuple[str, ...]
    axis: TimeAxis | None = None
    first_step: int = 0  # of a part that was cut from longer series
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each has a value for each series
    named: bool = True  # false where the names were invented, so that only the columns' order means anything
    transforms: Mapping[str, str] = field(default_factory=dict)  # what the file advises for its columns
    # Of a frame that was read just now:
    notices: tuple[Notice, ...] = ()
    places: Indices | None = None  # where each of its rows went, if any moved

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", read_only(self.values))
        object.__setattr__(self, "lengths", read_only(self.lengths, np.int64))
        object.__setattr__(self, "variables", tuple(self.variables))
        if self.values.size == 0 or self.lengths.min() < 1:
            raise InputError("The data are empty: every series needs at least one step and one variable.")
        if len(self.variables) != self.values.shape[1]:
            raise InputError(f"{len(self.variables)} names were given for {self.values.shape[1]} columns.")
        _refuse_repeats(self.variables, "The data's columns")

    def padded(self) -> Array:
        """(N, T, n), with NaN after each series' end."""
        return pad(self.values, self.lengths)

    def beside(self, other: "Series") -> "Series":
        """These inputs, row for row with the data in `other`, even where reading a frame moved its rows."""
        count = len(other.values if other.places is None else other.places)
        if self.axis is None and self.lengths.tolist() == [count] and (other.axis or other.labels):
            values = self.values
            if other.places is not None:
                values = np.full((len(other.values), values.shape[1]), np.nan)
                values[other.places] = self.values
            return replace(self, values=values, lengths=other.lengths)
        if not np.array_equal(self.lengths, other.lengths):
            raise InputError(
                f"The inputs have {len(self.lengths)} series and {len(self.values)} steps in all, but the data "
                f"have {len(other.lengths)} and {len(other.values)}. Give one row of inputs for each step."
            )
        ours, theirs = self.axis, other.axis
        if ours and theirs and ours.kind == theirs.kind:
            apart = (ours.stamps != theirs.stamps) & (ours.wall != theirs.wall)
            if apart.any():
                first, second = (axis.take([apart.argmax()]).spelt()[0] for axis in (ours, theirs))
                raise InputError(
                    f"The inputs have a row for {first} where the data have {second}. Give both the same times, "
                    "or give the inputs as an array."
                )
        return self

    def split(self, variables: Sequence[str] | None = None, inputs: Sequence[str] = ()) -> "Data":
        """Pick the modelled columns and the inputs by name. By default every other column is modelled."""
        if variables is None:
            taken = set(inputs)
            variables = [name for name in self.variables if name not in taken] if taken else self.variables
        if not variables:
            raise InputError("`variables`: no column is left to model. Leave one out of `inputs`.")
        _refuse_repeats([*variables, *inputs], "`variables` and `inputs`")
        y, u = self._columns(variables, "variables"), self._columns(inputs, "inputs")
        return Data(
            y,
            u,
            self.lengths,
            tuple(variables),
            tuple(inputs),
            self.axis,
            self.first_step,
            self.labels,
            self.variables,
            transforms=self.transforms,
        )

    def _columns(self, names: Sequence[str], option: str) -> Array:
        if tuple(names) == self.variables:
            return self.values
        position = {name: index for index, name in enumerate(self.variables)}
        if unknown := [name for name in names if name not in position]:
            raise InputError(
                f"`{option}`: the data have no column {listed(unknown)}. "
                f"Their columns are {listed(self.variables, 20)}."
            )
        return self.values.take(np.array([position[name] for name in names], dtype=np.int64), axis=1)


@dataclass(frozen=True)
class Data:
    """What one model sees: its variables y and its inputs u. The arrays are read-only and C-ordered."""

    y: Array  # (rows, n), NaN where missing
    u: Array  # (rows, inputs); no columns when there are no inputs
    lengths: Indices  # (N,)
    variables: tuple[str, ...]
    inputs: tuple[str, ...]
    axis: TimeAxis | None = None
    first_step: int = 0  # of a part that was cut from longer series
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each has a value for each series
    columns: tuple[str, ...] | None = None  # of the table that they were picked from, in its order
    input_columns: tuple[str, ...] | None = None  # where the inputs came as a table of their own
    transforms: Mapping[str, str] = field(default_factory=dict)  # what the file advises for its columns

    def __post_init__(self) -> None:
        object.__setattr__(self, "y", read_only(self.y))
        object.__setattr__(self, "u", read_only(self.u))
        object.__setattr__(self, "lengths", read_only(self.lengths, np.int64))

    @cached_property
    def offsets(self) -> Indices:
        """(N + 1,) the first row of each series, then the number of rows."""
        return read_only(row_offsets(self.lengths), np.int64)

    @cached_property
    def steps(self) -> int:
        """T, the length of the longest series."""
        return int(self.lengths.max())

    @cached_property
    def missing_y(self) -> Indices:
        """(n,) missing cells in each variable. Refuses infinite values."""
        return count_missing(self.y, self.lengths, self.variables)

    @cached_property
    def missing_u(self) -> Indices:
        """(inputs,) missing cells in each input. Refuses infinite values."""
        return count_missing(self.u, self.lengths, self.inputs)

    def take_series(self, series: Indices) -> "Data":
        """These series, in this order. One may be repeated."""
        labels = {name: tuple(values[i] for i in series.tolist()) for name, values in self.labels.items()}
        return replace(self._runs(self.offsets[series], self.lengths[series]), labels=labels)

    def heads(self, lengths: Indices | int) -> "Data":
        """The first `lengths` steps of each series, or all that it has."""
        kept = np.minimum(self.lengths, lengths)
        return self if kept.sum() == len(self.y) else self._runs(self.offsets[:-1], kept)

    def from_step(self, step: int) -> "Data":
        """The series that go beyond their first `step` steps, without those."""
        longer = self.take_series(np.flatnonzero(self.lengths > step)) if self.lengths.min() <= step else self
        rest = longer._runs(longer.offsets[:-1] + step, longer.lengths - step)
        return replace(rest, first_step=self.first_step + step)

    def _runs(self, firsts: Indices, lengths: Indices) -> "Data":
        single = len(firsts) == 1  # a slice copies nothing
        rows = (
            slice(firsts[0], firsts[0] + lengths[0])
            if single
            else np.repeat(firsts, lengths) + row_steps(lengths)
        )
        axis = self.axis and self.axis.take(rows)
        return replace(self, y=self.y[rows], u=self.u[rows], lengths=lengths, axis=axis)


def units_of(data: Data, unit: str | None) -> Indices:
    """(N,) each series' unit, numbered in the order of first appearance. By default a series is its own."""
    if unit is None:
        return np.arange(len(data.lengths))
    if unit not in data.labels:
        known = f"Their labels are {listed(list(data.labels))}." if data.labels else "They have no labels."
        raise InputError(
            f"`unit`: the data have no label {unit[:60]!r}. {known} A label is a column that is constant within "
            "each series."
        )
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in data.labels[unit]])


def count_missing(values: Array, lengths: Indices, names: Sequence[str]) -> Indices:
    """Missing cells by column, in one pass that also refuses values too large to compute with."""
    missing = np.zeros(values.shape[1], dtype=np.int64)
    if values.size == 0:
        return missing
    height = max(1, _SCAN_CELLS // values.shape[1])
    for first in range(0, len(values), height):
        block = values[first : first + height]
        with np.errstate(over="ignore", invalid="ignore"):
            if np.vdot(block, block) < LARGEST_VALUE**2:
                continue
        missing += np.isnan(block).sum(axis=0)
        if (too_large := np.abs(block) > LARGEST_VALUE).any():
            row, column = np.argwhere(too_large)[0]
            offsets = row_offsets(lengths)
            series = np.searchsorted(offsets, first + row, side="right") - 1
            raise InputError(
                f"Column {names[column]!r} holds {block[row, column]} at series {series}, step "
                f"{first + row - offsets[series]}. Values must be finite and below {LARGEST_VALUE:.0e} in "
                "size: rescale the column, or mark the cell as missing."
            )
    return missing


def as_series(
    x: Any, variables: Sequence[str] | None = None, prefix: str = "x", measured: Sequence[str] = ()
) -> Series:
    """Read (N, T, n), (T, n), (T,), a data frame, or a list of (T_i, n) or of frames.

    Unnamed columns are x1, x2, … A frame is read as its upload would be, except that its `measured` columns
    are variables, whatever they look like.
    """
    if isinstance(x, Series):
        return x
    frames = x if isinstance(x, list | tuple) else [x]
    if frames and all(hasattr(type(frame), "columns") for frame in frames):
        from engine.data.frames.in_memory import read_frames  # polars is slow to import

        series = read_frames(frames, measured)
        return series if variables is None else replace(series, variables=tuple(variables))
    if (
        hasattr(x, "iloc") and x.index.dtype.kind not in "iu"
    ):  # one pandas column, whose index may be its time
        name = f"{prefix}1"
        return replace(as_series(x.to_frame(name), variables, measured=[name]), named=variables is not None)
    if isinstance(x, list | tuple) and x and _numbers(x[0]).ndim == 2:
        parts = [_numbers(part) for part in x]
        for index, part in enumerate(parts):
            if part.ndim != 2 or part.shape[1] != parts[0].shape[1]:
                raise InputError(f"Series {index} has shape {part.shape}, not (steps, {parts[0].shape[1]}).")
        values, lengths, labelled = np.concatenate(parts), np.array([len(part) for part in parts]), x[0]
    else:
        array = _numbers(x)
        if not 1 <= array.ndim <= 3:
            raise InputError(
                f"The data have shape {array.shape}. Give (N, T, n), (T, n) or a list of (T, n)."
            )
        count, steps, width = (1, len(array), 1) if array.ndim == 1 else (1, *array.shape)[-3:]
        values, lengths, labelled = array.reshape(count * steps, width), np.full(count, steps), x
    if variables is None and hasattr(labelled, "columns"):
        variables = [str(name) for name in labelled.columns]
    if variables is None:
        invented = tuple(f"{prefix}{index + 1}" for index in range(values.shape[1]))
        return Series(values, lengths, invented, named=False)
    return Series(values, lengths, tuple(variables))


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _numbers(x: Any) -> Array:
    try:
        if np.iscomplexobj(x):
            raise TypeError("they are complex")
        if isinstance(x, np.ma.MaskedArray):
            return np.ma.filled(x.astype(np.float64), np.nan)
        return np.asarray(x, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data are not a regular array of real numbers: {error}") from error


def _refuse_repeats(names: Sequence[str], where: str) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{where} name {listed(repeated)} more than once. Name each column once.")

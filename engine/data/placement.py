"""Where a fit lies in time, and where other data lie in relation to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.data.grid import Grid, Ticks
from engine.data.series import Array, Data, Indices, Series, row_offsets
from engine.data.time import TimeAxis, Times, rows_with_successor
from engine.errors import InputError

# A few cells are enough to know the fitted rows again, even where some have since been blanked.
_OPENING_STEPS = np.array([0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610, 987])
_OPENING_COLUMNS = 3
_MOST_KNOTS = 1000  # of jittered stamps; past it, they are kept to within a third of a step
_SLACK = 0.3  # of a step, by which a stamp may miss the grid
_DTYPES = {"dates": "M8[us]", "times of day": "m8[us]"}


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """The fitted record's place in time. From each knot up to the next, the stamps follow the grid."""

    steps: int  # T
    series: int  # N
    first_step: int = 0  # where the fitted rows were cut from longer series
    opening: Array  # a few cells of the first series
    stamped: str | None = None  # "numbers", "dates" or "times of day"; None without stamps
    grid: Grid | None = None  # None where the stamps are uneven
    zone: str | None = None
    shared: bool = True  # each step has one stamp in all series; otherwise the knots are the longest one's
    period: int | None = None
    knots: Indices | None = None  # steps, with the first and the last among them
    stamps: Ticks | None = None  # at the knots: numbers, or microseconds since 1970 or since midnight
    offsets: Indices | None = None  # at the knots: seconds east of UTC

    @classmethod
    def of(cls, data: Data) -> "Timeline":
        known: dict[str, Any] = {} if data.axis is None else _stamped(data, data.axis)
        return cls(
            steps=data.steps,
            series=len(data.lengths),
            first_step=data.first_step,
            opening=_opening(data),
            **known,
        )

    @property
    def sample_time(self) -> float | None:
        return self.grid.sample_time if self.grid else None

    @property
    def seasons(self) -> tuple[int, ...]:
        return self.grid.seasons if self.grid else ()

    def times(self, steps: Any) -> Times | None:
        """The stamps of fitted, earlier or later steps. None unless a step has one stamp in all series."""
        if self.knots is None or not self.shared:
            return None
        steps = np.asarray(steps, dtype=np.int64)
        nearest = np.maximum(np.searchsorted(self.knots, steps, side="right") - 1, 0)
        return _shown(self.axis(), nearest, steps - self.knots[nearest])

    def time(self, step: int) -> str | float | None:
        """One step's stamp, as a plain value."""
        stamp = None if (times := self.times([step])) is None else times.tolist()[0]
        return stamp if stamp == stamp else None

    def axis(self) -> TimeAxis:
        """The stamps at the knots."""
        assert self.stamps is not None
        stamps = self.stamps.view(_DTYPES.get(self.stamped or "", self.stamps.dtype))
        return TimeAxis(stamps, self.zone, self.offsets, self.grid)


def origin_of(timeline: Timeline | None, data: Data, origin: int | None = None) -> int:
    """The step of the fitted record at which the data begin: negative if their stamps are earlier."""
    if timeline is None:
        return origin or 0
    stamped = data.axis is not None and timeline.stamped is not None
    if data.axis is not None and data.axis.kind == timeline.stamped:
        _check_step(timeline, data.axis, data.lengths)
    if origin is not None:
        return origin
    if stamped:
        return _origin_by_stamps(timeline, data)
    if data.first_step:
        return data.first_step - timeline.first_step
    return 0 if timeline.series > 1 or _opens_alike(timeline.opening, _opening(data)) else timeline.steps


def times_of(data: Data | Series) -> Times | None:
    """(N, T) the stamp of each row, with nothing after a series' end. None if the data have no stamps."""
    if data.axis is None:
        return None
    steps = np.arange(data.lengths.max())
    present = steps < data.lengths[:, None]
    if (longest := _shared_rows(data.axis, data.lengths)) is not None and _one_offset(data.axis):
        times = np.tile(data.axis.take(longest).shown(), (len(data.lengths), 1))
    else:
        times = data.axis.shown()[np.where(present, row_offsets(data.lengths)[:-1, None] + steps, 0)]
    return _blanked(times, present)


def times_at(data: Data | Series, steps: Indices, timeline: Timeline | None = None) -> Times | None:
    """(N, H) the stamps at these steps of each series, which are (H,) or (N, H) and may pass its end.

    A few rows say little about their grid, so that of the fit's `timeline` is taken where there is one.
    """
    if (axis := data.axis) is None:
        return None
    if timeline and timeline.grid and timeline.stamped == axis.kind:
        axis = replace(axis, grid=timeline.grid)
    within = np.clip(steps, 0, data.lengths[:, None] - 1)
    return _shown(axis, row_offsets(data.lengths)[:-1, None] + within, steps - within)


def _shown(axis: TimeAxis, rows: Indices, beyond: Indices) -> Times:
    times = axis.take(rows.ravel()).advanced(beyond.ravel()).shown().reshape(rows.shape)
    return times if axis.grid else _blanked(times, beyond == 0)


def _blanked(times: Times, known: np.ndarray) -> Times:
    if known.all():
        return times
    # As floats, nanoseconds since 1970 would lose digits.
    blank: Any = np.nan if times.dtype.kind == "f" else None
    return np.where(known, times, blank)


def _one_offset(axis: TimeAxis) -> bool:
    return axis.offsets is None or axis.zone is not None or not np.ptp(axis.offsets)


def _opening(data: Data) -> Array:
    steps = _OPENING_STEPS[: _OPENING_STEPS.searchsorted(data.lengths[0])]
    return data.y[:, :: -(-data.y.shape[1] // _OPENING_COLUMNS)][steps]


def _opens_alike(fitted: Array, other: Array) -> bool:
    if fitted.shape[1] != other.shape[1]:
        return False
    fitted, other = fitted[: len(other)], other[: len(fitted)]
    telling = ~np.isnan(fitted + other) & ((fitted != 0) | (other != 0))
    if not telling.any():
        return np.array_equal(fitted, other, equal_nan=True)
    # Single precision, or a mended cell, does not make them other data.
    same = np.abs(fitted - other)[telling] <= 1e-7 * np.abs(fitted[telling])
    return bool(same.mean() >= 0.9)


def _shared_rows(axis: TimeAxis, lengths: Indices) -> slice | None:
    """The rows of the longest series, if every series has the same stamps as far as it goes."""
    if len(lengths) == 1:
        return slice(0, lengths[0])
    firsts = row_offsets(lengths)[:-1]
    longest = _longest(lengths)
    if (axis.stamps[firsts] != axis.stamps[0]).any():
        return None
    if axis.exact:
        return longest
    rows = np.arange(len(axis.stamps)) + np.repeat(longest.start - firsts, lengths)
    return longest if np.array_equal(axis.stamps, axis.stamps[rows]) else None


def _longest(lengths: Indices) -> slice:
    first = int(lengths[: (index := lengths.argmax())].sum())
    return slice(first, first + int(lengths[index]))


def _stamped(data: Data, axis: TimeAxis) -> dict[str, Any]:
    shared = _shared_rows(axis, data.lengths)
    record = axis.take(shared or _longest(data.lengths))
    kept = record.take(knots := _knots(record))
    return {
        "stamped": axis.kind,
        "grid": axis.grid,
        "zone": axis.zone,
        "shared": shared is not None,
        "period": axis.period,
        "knots": knots,
        "stamps": kept.stamps if axis.kind == "numbers" else kept.stamps.view(np.int64),
        "offsets": kept.offsets,
    }


def _knots(record: TimeAxis) -> Indices:
    count = len(record.stamps)
    if record.grid is None or count < 3:
        return np.arange(count)
    if record.exact and record.offsets is None:
        return np.array([0, count - 1])
    breaks = np.zeros(count - 1, dtype=bool) if record.exact else record.breaks(np.arange(count - 1))
    if np.count_nonzero(breaks) > _MOST_KNOTS:
        times = record.wall if record.grid.on_calendar else record.stamps
        breaks = np.diff(np.rint(3 * (record.grid.count(times[:1], times) - np.arange(count)))) != 0
    if record.offsets is not None and record.zone is None:
        breaks |= np.diff(record.offsets) != 0
    breaks[-1] = True
    return np.append(0, np.flatnonzero(breaks) + 1)


def _check_step(timeline: Timeline, axis: TimeAxis, lengths: Indices) -> None:
    """The fit's grid is the judge: Monday to Thursday are days and business days alike."""
    if (grid := timeline.grid) is None:
        return
    rows = rows_with_successor(lengths)
    rows = rows[:100] if axis.exact else rows
    times = axis.wall if grid.on_calendar else axis.stamps
    moves = grid.count(times[rows], times[rows + 1])
    if not (off := np.abs(moves - 1) > _SLACK).any():
        return
    # Gaps that were closed on purpose, such as holidays.
    whole = (np.abs(moves - np.rint(moves)) <= _SLACK).all() and moves.min() > 0.5
    alike = axis.grid is None or axis.grid.unit == grid.unit
    if whole and alike and not axis.exact and moves.min() < 1.5:
        return
    row = int(rows[off.argmax()])
    before, after = axis.take(slice(row, row + 2)).shown().tolist()
    theirs = f"a step of {axis.grid}" if axis.grid else "uneven steps"
    raise InputError(
        f"The model was fitted with a step of {grid}, but these data have {theirs}: {before} is followed by "
        f"{after}. Resample them to the fit's step, or fit a model to them."
    )


def _origin_by_stamps(timeline: Timeline, data: Data) -> int:
    assert data.axis is not None
    if data.axis.kind != timeline.stamped:
        raise InputError(
            f"The fit's stamps are {timeline.stamped}, but those of these data are {data.axis.kind}, so they "
            "cannot be placed. Set `origin` to the step of the fitted record at which they begin."
        )
    if not timeline.shared and not (timeline.period and timeline.grid):
        return data.first_step  # each series has its own clock
    starts = data.axis.take(data.offsets[:-1])
    if timeline.series > 1 and timeline.shared and (starts.stamps != starts.stamps[0]).any():
        return data.first_step  # they were lined up by position
    origins = _on_grid(timeline, starts) if timeline.grid else _among_stamps(timeline, data)
    if timeline.period:
        origins %= timeline.period
    first = int(origins.min())
    if first < timeline.steps and origins.max() > first:
        raise InputError(
            f"These series begin at different steps of the fitted record, from {first} to {origins.max()}. "
            "Line them up with `align=time`, give one at a time, or set `origin` for all of them."
        )
    return first


def _comparable(fitted: TimeAxis, other: TimeAxis) -> tuple[Ticks, Ticks]:
    """Instants where both have offsets and count in seconds, and otherwise what the clocks showed."""
    if fitted.kind == "times of day":
        ours, theirs, day = fitted.wall, other.wall, np.timedelta64(1, "D")
        # 00:10 follows a record that ends at 23:50 more closely than it precedes it.
        tomorrow = theirs[0] < ours[0] and theirs[0] + day - ours[-1] < ours[0] - theirs[0]
        return ours, theirs + day * int(tomorrow)
    local = fitted.offsets is None or other.offsets is None or (fitted.grid and fitted.grid.on_calendar)
    return (fitted.wall, other.wall) if local else (fitted.stamps, other.stamps)


def _on_grid(timeline: Timeline, starts: TimeAxis) -> Indices:
    assert timeline.grid and timeline.knots is not None
    fitted, times = _comparable(timeline.axis(), starts)
    nearest = np.maximum(np.searchsorted(fitted, times, side="right") - 1, 0)
    moves = timeline.grid.count(fitted[nearest], times)
    # A step that was estimated from jittered stamps says nothing of the phase far from them.
    steady = len(fitted) <= 2 or timeline.grid.size == float(f"{timeline.grid.size:.4g}")
    off = np.abs(moves - np.rint(moves)) > (0.2 if steady else 0.5)
    if off.any():
        raise InputError(
            f"These data begin at {starts.shown()[off.argmax()]}, which falls between the fit's steps of "
            f"{timeline.grid} from {timeline.axis().shown()[0]}. Resample them to that grid, or set `origin`."
        )
    following = np.append(timeline.knots[1:], np.iinfo(np.int64).max)[nearest]
    steps = timeline.knots[nearest] + np.rint(moves).clip(-(2.0**52), 2.0**52).astype(np.int64)
    return np.minimum(steps, following)  # a stamp in a closed gap belongs to the step after it


def _among_stamps(timeline: Timeline, data: Data) -> Indices:
    """Uneven stamps: where the two records overlap, they must have the same."""
    assert data.axis is not None
    fitted, times = _comparable(timeline.axis(), data.axis)
    places = np.searchsorted(fitted, times)
    firsts = data.offsets[:-1]
    origins = places[firsts] - np.add.reduceat(times < fitted[0], firsts, dtype=np.int64)
    steps = np.arange(len(times)) + np.repeat(origins - firsts, data.lengths)
    wrong = (times >= fitted[0]) & (times <= fitted[-1]) & (fitted[steps.clip(0, len(fitted) - 1)] != times)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"The fit's stamps are uneven, and these data have others: {data.axis.take([row]).shown()[0]} "
            f"stands where the fit has {timeline.time(int(steps[row]))}. Give the same times, or set `origin`."
        )
    return origins

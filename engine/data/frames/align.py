"""Give each row of a table its series and its step."""

from dataclasses import dataclass, replace

import numpy as np

from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.labels import Labels
from engine.data.frames.reading import MOST_LISTED, Reading
from engine.data.series import Indices, row_offsets, row_steps
from engine.data.spacing import Spacing, distinct, find_spacing
from engine.data.time import TimeAxis

_LANDMARKS = 50  # times listed in the layout, where the step is regular and gives the rest
_EMPTIEST = 1000  # steps for each one that the file has, beyond which a wrong time is likelier than a gap
_CLOSE = " Mend a wrong time, or set `gaps=ignore` to close the gaps."


@dataclass(frozen=True)
class Placement:
    rows: Indices  # (file rows,) where each goes among the stacked steps of all series
    lengths: Indices  # (N,)
    axis: TimeAxis | None = None


@dataclass(frozen=True)
class _Visits:
    """The distinct pairs of series and time, sorted."""

    series: Indices
    moments: Indices  # places in `times`
    times: TimeAxis
    first: Indices  # (N,) each series' first visit
    last: Indices

    @property
    def continues(self) -> np.ndarray:
        """(visits − 1,) true where the next visit is of the same series."""
        return self.series[1:] == self.series[:-1]


def count_within(groups: Indices) -> Indices:
    """(rows,) how many earlier rows are of the same group."""
    order = np.argsort(groups, kind="stable")
    counts = np.empty_like(groups)
    counts[order] = np.arange(len(groups)) - row_offsets(np.bincount(groups))[groups[order]]
    return counts


def place_in_order(series: Labels, groups: Indices, width: int, reading: Reading) -> Placement:
    """With no time column, rows follow each other as in the file."""
    if reading.options.align == "time":
        raise ReadError("`align=time` needs a time column. Name it in `time`.")
    steps = count_within(groups)
    lengths = np.zeros(len(series.names), dtype=np.int64)
    np.maximum.at(lengths, series.codes, steps + 1)
    reading.allow_cells(int(lengths.sum()) * width, "The series hold")
    reading.layout.align = "position" if len(lengths) > 1 else None
    return Placement(row_offsets(lengths)[series.codes] + steps, lengths)


def place_by_time(series: Labels, axis: TimeAxis, width: int, reading: Reading) -> Placement:
    times, moments = distinct(axis.settled)
    examples = np.empty(len(times), dtype=np.int64)  # a row for each time
    examples[moments] = np.arange(len(moments))
    pairs, visit_of_row = distinct(series.codes * len(times) + moments)
    owners, moments = np.divmod(pairs, len(times))
    bounds = row_offsets(np.bincount(owners))
    visits = _Visits(owners, moments, axis.take(examples), bounds[:-1], bounds[1:] - 1)
    spacing = find_spacing(times)
    align = reading.options.align if reading.options.align != "auto" else _choose(visits, spacing, series)
    if align == "position":
        spacing = find_spacing(times, moments[:-1][visits.continues], moments[1:][visits.continues])
    moves = np.ones_like(spacing.moves) if reading.options.gaps == "ignore" else spacing.moves
    reading.allow_cells(
        int(moves.sum(dtype=float)) * width, "The times imply at least", _gap_advice(visits.times) + _CLOSE
    )
    steps = _steps(visits, moves, align)
    lengths = steps[visits.last] + 1
    _check_size(int(lengths.sum(dtype=float)), visits, width, reading)
    _report(visits, steps, spacing, align, reading)
    places, known = row_offsets(lengths)[owners] + steps, replace(visits.times, grid=spacing.grid)
    if align == "time":
        stamped = _filled(known, row_offsets(moves), int(lengths.max())).take(row_steps(lengths))
    else:
        stamped = _filled(known.take(moments), places, int(lengths.sum()))
    rows = places[visit_of_row]
    if (
        stamped.offsets is not None and axis.offsets is not None
    ):  # series may see one instant from different zones
        stamped.stamps[rows], stamped.offsets[rows] = axis.stamps, axis.offsets
    return Placement(rows, lengths, stamped.on(spacing.grid, lengths))


def _filled(known: TimeAxis, places: Indices, count: int) -> TimeAxis:
    """Stamps for `count` steps. One that the file lacks follows from the last that it has."""
    last = np.repeat(np.arange(len(places)), np.diff(places, append=count))
    return known.take(last).advanced(np.arange(count) - places[last])


def _choose(visits: _Visits, spacing: Spacing, series: Labels) -> str:
    if len(visits.series) == len(visits.first) * len(visits.times.stamps):
        return "time"
    order = np.argsort(visits.moments[visits.first], kind="stable")
    starts, ends = visits.moments[visits.first][order], visits.moments[visits.last][order]
    reached = np.maximum.accumulate(ends)[:-1]
    if (starts[1:] >= reached).all() and (starts[1:] > starts[:-1]).all():
        return "position"
    adjacent = np.diff(visits.moments)[visits.continues] == 1
    crowding = len(visits.series) / len(visits.times.stamps)
    shared = crowding >= 1.5 or (crowding > 1 and spacing.step)
    if (starts[1:] <= reached).all() and shared and 4 * adjacent.sum() >= len(adjacent):
        return "time"
    spans = [
        f"{series.names[int(order[at])]!r} runs from "
        f"{' to '.join(visits.times.take([starts[at], ends[at]]).spelt())}"
        for at in (0, -1)
    ]
    raise ReadError(
        f"The series neither share one grid of times nor follow each other: {spans[0]}, and {spans[1]}.",
        remedy("line them up by time", align="time"),
        remedy("start each at step 0", align="position"),
        remedy("read one series", series=["none"]),
    )


def _steps(visits: _Visits, moves: Indices, align: str) -> Indices:
    if align == "time":
        return row_offsets(moves)[visits.moments]
    advance = np.zeros(len(visits.series), dtype=np.int64)
    advance[1:][visits.continues] = moves
    steps = np.cumsum(advance)
    return steps - steps[visits.first][visits.series]


def _gap_advice(times: TimeAxis) -> str:
    if len(times.stamps) < 2:
        return ""
    before, after = times.take(np.diff(times.stamps).argmax() + np.arange(2)).spelt()
    return f"The widest gap is from {before} to {after}."


def _check_size(steps: int, visits: _Visits, width: int, reading: Reading) -> None:
    if steps > len(visits.series) or steps * width > reading.limits.max_cells:
        reading.allow_cells(steps * width, "The times imply", _gap_advice(visits.times) + _CLOSE)
    if steps > _EMPTIEST * len(visits.series):
        raise ReadError(
            f"The times imply {steps:,} steps, of which the file has {len(visits.series):,}. "
            + _gap_advice(visits.times),
            remedy("close the gaps", gaps="ignore"),
            *[remedy("start each series at step 0", align="position")] * (len(visits.first) > 1),
        )


def _report(visits: _Visits, steps: Indices, spacing: Spacing, align: str, reading: Reading) -> None:
    layout, times = reading.layout, visits.times
    layout.align = None if len(visits.first) == 1 else "time" if align == "time" else "position"
    closed = reading.options.gaps == "ignore" and spacing.occupancy < 1
    layout.step = None if closed else spacing.step
    layout.inserted_steps = int(steps[visits.last].sum()) + len(visits.first) - len(steps)
    _list_times(visits, steps, align, reading)
    if layout.inserted_steps:
        reading.warn(
            "absent_rows",
            f"{layout.inserted_steps:,} steps have no row in the file, and are missing values. `gaps=ignore` "
            "closes gaps that all series share, and `align=position` starts each series at step 0.",
        )
    if spacing.step is None and len(spacing.moves) and reading.options.gaps == "fill":
        shown = times.take(slice(11)).spelt()
        reading.warn(
            "uneven_steps",
            f"The times are not evenly spaced ({', '.join(shown[:10])}{', …' * (len(shown) > 10)}). "
            "Each is one step, so the model takes a long interval for a short one. Resample them if that "
            "matters.",
        )


def _list_times(visits: _Visits, steps: Indices, align: str, reading: Reading) -> None:
    layout, period = reading.layout, reading.options.period
    if align == "time":
        known, times = np.empty(len(visits.times.stamps), dtype=np.int64), visits.times
        known[visits.moments] = steps
    else:
        known, times = steps[: visits.last[0] + 1], visits.times.take(visits.moments[: visits.last[0] + 1])
        layout.series_starts = visits.times.take(visits.moments[visits.first[:MOST_LISTED]]).spelt()
    if period:
        cuts = np.arange(0, known[-1] + 1, period)[:MOST_LISTED]
        at = np.searchsorted(known, cuts)
        layout.series_starts = [
            t if exact else "" for t, exact in zip(times.take(at).spelt(), known[at] == cuts, strict=True)
        ]
        known = known[known < period]
    count = min(len(known), _LANDMARKS if layout.step else MOST_LISTED)
    chosen = np.linspace(0, len(known) - 1, count).round().astype(np.int64)
    layout.times = dict(zip(known[chosen].tolist(), times.take(chosen).spelt(), strict=True))

"""Tell whether times lie on a regular grid, of plain numbers, clock time, business days or months."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.data.grid import DAY, SECOND, Grid, Ticks, Unit

Indices = NDArray[np.int64]

_JITTER = 0.05  # of a step: loggers are not punctual, and printed times are rounded


@dataclass(frozen=True)
class Spacing:
    moves: Indices  # the steps from each time to the next: 1 throughout if they are uneven
    grid: Grid | None  # None if they are uneven

    @property
    def step(self) -> str | None:
        return str(self.grid) if self.grid else None

    @property
    def occupancy(self) -> float:
        """The share of the grid's steps that have a time."""
        return (len(self.moves) + 1) / (float(self.moves.sum(dtype=float)) + 1) if self.grid else 0.0


def distinct(values: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The sorted distinct values, and each value's place among them. Most files need no sort."""
    if (values[1:] > values[:-1]).all():
        return values, np.arange(len(values))
    if values.dtype.kind == "i" and int(values.max()) - int(low := values.min()) < 4 * len(values):
        present = np.bincount(shifted := values - low) > 0
        return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[shifted]
    found = np.sort(values)
    found = found[np.append(True, found[1:] != found[:-1])]
    return found, np.searchsorted(found, values)


def find_spacing(times: Ticks, earlier: Indices | None = None, later: Indices | None = None) -> Spacing:
    """Judge the moves between sorted distinct `times`: each to the next, or `earlier` to `later`."""
    counts, unit = _on_calendar(times)
    moves = (np.diff(counts) if earlier is None else counts[later] - counts[earlier]).astype(float)
    if not len(moves):
        return Spacing(np.ones(0, dtype=np.int64), None)
    step = moves[moves < 1.5 * moves.min()].mean()
    ratios = np.minimum(moves / step, 2.0**53)
    whole = np.rint(ratios)
    single = np.count_nonzero(whole == 1)
    # Times such as 0, 2, 4, 8, 24, 72 are multiples of one step, yet they are a design and not a grid.
    usual = 2 * single > len(moves) or 3 * (len(moves) + 1) >= 2 * (whole.sum() + 1)
    common = single >= max(20, len(moves) / 4)
    punctual = (np.abs(ratios - whole) <= _JITTER + (whole - 1) / 1000).all()
    if (usual or common) and (punctual or _keeps_pace(moves, whole)):
        return Spacing(whole.astype(np.int64), _grid(times, float(step), unit))
    return Spacing(np.ones(len(moves), dtype=np.int64), None)


def _keeps_pace(moves: Ticks, whole: Ticks) -> bool:
    """Whether many times all stay within a quarter step of one grid, as 256 Hz does in milliseconds."""
    return len(moves) >= 20 and np.ptp(np.cumsum(moves * (whole.sum() / moves.sum()) - whole)) < 0.5


def _on_calendar(times: Ticks) -> tuple[Ticks, Unit]:
    """The times as counts of the unit in which they are likeliest to be even."""
    if times.dtype.kind not in "mM":
        return times, "number"
    micros = times.view(np.int64)
    if times.dtype.kind == "m" or len(times) < 2 or np.diff(micros).min() < DAY * 23 // 24:
        return micros, "second"
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    if np.ptp(micros % DAY) > DAY // 24:  # more than a change to summer time
        return micros, "second"
    next_months = months + np.timedelta64(1, "M")
    since_start, until_end = (days - months).astype(int), (next_months - days).astype(int)
    if (np.diff(months).astype(int) > 0).all() and min(np.ptp(since_start), np.ptp(until_end)) <= 4:
        return months.astype(np.int64), "month"
    if np.is_busday(days).all() and np.diff(days).astype(int).min() == 1 and np.ptp(days).astype(int) > 4:
        return np.busday_count(days[0], days), "business day"
    return days.astype(np.int64), "day"


def _grid(times: Ticks, step: float, unit: Unit) -> Grid:
    size = float(f"{step / SECOND if unit == 'second' else step:.12g}")
    if unit != "month":
        return Grid(unit, size)
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    from_start = (days - months).astype(int) + 1
    from_end = (days - (months + np.timedelta64(1, "M"))).astype(int)
    anchors = (from_end.max(), from_start.min(), from_start.max())
    # Of rules that fit alike, the end of the month comes first only for its last day.
    anchors = anchors if anchors[0] == -1 else anchors[::-1]
    rules = [Grid(unit, size, int(day), weekdays) for weekdays in (False, True) for day in anchors]
    return max(rules, key=lambda rule: np.count_nonzero(rule.days_in(months) == days))


def show(times: Ticks) -> list[str]:
    """Times as a user would write them."""
    if times.dtype.kind == "M":
        micros = times.view(np.int64)
        unit = "us" if (micros % 1_000_000).any() else "s" if (micros % DAY).any() else "D"
        return [str(time) for time in times.astype(f"M8[{unit}]")]
    if times.dtype.kind == "m":
        return [show_clock(micros) for micros in times.view(np.int64).tolist()]
    return [str(time).removesuffix(".0") for time in times.tolist()]


def show_clock(micros: int) -> str:
    seconds, fraction = divmod(abs(micros), 1_000_000)
    clock = f"{'-' * (micros < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}".rstrip("0") if fraction else clock

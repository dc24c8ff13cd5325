"""A regular grid of times: how to step along it, and how many steps lie between two times."""

from dataclasses import dataclass
from math import floor, log10
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Ticks = NDArray[Any]  # int64, float64, datetime64[us] or timedelta64[us]
Unit = Literal["number", "second", "day", "business day", "month"]

SECOND = 1_000_000
DAY = 86_400 * SECOND
_SECONDS = {"number": 1, "second": 1, "day": 86_400, "business day": 86_400, "month": 2_629_746}
_CYCLES = {"second": (3600, 86_400, 604_800), "day": (7,), "business day": (5,), "month": (12,)}
_YEAR = {"day": 365.2425, "business day": 260.8875}
_LARGER_UNITS = {"second": {"hour": 3600, "minute": 60}, "day": {"week": 7}, "month": {"year": 12}}


@dataclass(frozen=True)
class Grid:
    """Seconds count in UTC. Days and months count on the local calendar, where a day may last 23 hours."""

    unit: Unit
    size: float  # units in one step
    day: int = 1  # months: the day of the month, or from its end if negative (−1 is the last)
    weekdays: bool = (
        False  # months: a day on a weekend moves to the next weekday, or the last one if `day` < 0
    )

    @property
    def on_calendar(self) -> bool:
        return self.unit not in ("number", "second")

    @property
    def sample_time(self) -> float:
        """The step in the time column's unit, or in seconds. A month has its mean length."""
        return float(self.size * _SECONDS[self.unit])

    @property
    def seasons(self) -> tuple[int, ...]:
        """The steps in an hour, a day, a week and a year, where those are plausible cycles. Shortest first."""
        lengths = [cycle / self.size for cycle in _CYCLES.get(self.unit, ())]
        whole = [round(length) for length in lengths if abs(length - round(length)) < 1e-3 * length]
        if self.unit in _YEAR:
            whole.append(round(_YEAR[self.unit] / self.size))
        return tuple(length for length in whole if length > 1)

    def __str__(self) -> str:
        larger = _LARGER_UNITS.get(self.unit, {})
        name = next((name for name, units in larger.items() if self.size % units == 0), self.unit)
        size = self.size / larger.get(name, 1)
        return f"{size:.10g}" + ("" if name == "number" else f" {name}{'s' * (size != 1)}")

    def advance(self, times: Ticks, steps: NDArray[np.int64]) -> Ticks:
        """The times that lie so many steps later, or earlier."""
        if self.unit == "number":
            return self._advance_numbers(times, steps)
        if self.unit == "second":
            return times + np.rint(steps * (self.size * SECOND)).astype("m8[us]")
        days, units = times.astype("M8[D]"), np.rint(steps * self.size).astype(np.int64)
        if self.unit == "day":
            later = days + units.astype("m8[D]")
        elif self.unit == "business day":
            later = np.busday_offset(days, units, roll="backward")
        else:
            later = np.where(units == 0, days, self.days_in(times.astype("M8[M]") + units.astype("m8[M]")))
        return later + (times - days)

    def count(self, earlier: Ticks, later: Ticks) -> NDArray[np.float64]:
        """The steps from one time to another: not whole if they are not on one grid."""
        if self.unit == "month":
            units = (later.astype("M8[M]") - earlier.astype("M8[M]")).astype(float)
        elif self.unit == "business day":
            first, last = earlier.astype("M8[D]"), later.astype("M8[D]")
            hours = ((later - last) - (earlier - first)).astype(float) / DAY
            units = np.busday_count(first, last) + hours - 0.5 * ~np.is_busday(last)
        else:
            units = (later - earlier).astype(float) / {"number": 1, "second": SECOND, "day": DAY}[self.unit]
        return units / self.size

    def days_in(self, months: Ticks) -> Ticks:
        """The grid's day in each month."""
        one = np.timedelta64(1, "D")
        first, last = months.astype("M8[D]"), (months + np.timedelta64(1, "M")).astype("M8[D]") - one
        days = np.minimum(first + (self.day - 1) * one, last) if self.day > 0 else last + (self.day + 1) * one
        if self.weekdays:
            return np.busday_offset(days, 0, roll="modifiedfollowing" if self.day > 0 else "backward")
        return days

    def _advance_numbers(self, times: Ticks, steps: NDArray[np.int64]) -> Ticks:
        if times.dtype.kind == "i" and self.size == int(self.size):
            return times + steps * int(self.size)
        later = times + steps * self.size
        # 0.1 + 0.2 is shown as 0.3.
        largest = max(float(np.abs(later).max(initial=0)), self.size)
        return np.round(later, min(9 - floor(log10(self.size)), 14 - floor(log10(largest))))

"""When each row was observed."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from engine.data.grid import DAY, SECOND, Grid, Ticks
from engine.data.spacing import Indices, distinct, find_spacing, show, show_clock
from engine.errors import InputError

# Stamps as users see them: numbers with NaN, or objects that are ISO 8601 text with None.
Times = NDArray[Any]


@dataclass(frozen=True)
class TimeAxis:
    stamps: Ticks  # (rows,) numbers, dates (in UTC if there are `offsets`), or times of day
    zone: str | None = None  # as in `Europe/Berlin`; it gives the offsets of later times
    offsets: Indices | None = None  # (rows,) seconds east of UTC
    grid: Grid | None = None  # None where the stamps are uneven
    exact: bool = False  # each stamp is one step after the last of its series, with no jitter or closed gap
    period: int | None = None  # the series are consecutive cuts, of this many steps, from one record

    @classmethod
    def of(cls, stamps: Any, lengths: Indices | None = None, zone: str | None = None) -> "TimeAxis":
        """The axis of stamps that rise within each series. With a `zone`, they are in UTC."""
        stamps = np.asarray(stamps)
        stamps = stamps.astype({"M": "M8[us]", "m": "m8[us]", "f": float}.get(stamps.dtype.kind, np.int64))
        axis = cls(stamps, zone, _zone_offsets(zone, stamps, local=False) if zone else None)
        return axis.spaced(np.array([len(stamps)]) if lengths is None else np.asarray(lengths))

    def spaced(self, lengths: Indices) -> "TimeAxis":
        """The same stamps, with the grid that they lie on."""
        (times, places), earlier = distinct(self.settled), rows_with_successor(lengths)
        if (places[earlier + 1] <= places[earlier]).any():
            raise InputError("The stamps must rise within each series.")
        return self.on(find_spacing(times, places[earlier], places[earlier + 1]).grid, lengths)

    def on(self, grid: Grid | None, lengths: Indices) -> "TimeAxis":
        """The same stamps, known to lie on this grid."""
        axis = replace(self, grid=grid)
        return replace(axis, exact=grid is not None and not axis.breaks(rows_with_successor(lengths)).any())

    @property
    def kind(self) -> str:
        return {"M": "dates", "m": "times of day"}.get(self.stamps.dtype.kind, "numbers")

    @property
    def sample_time(self) -> float | None:
        """The step in the time column's unit, or in seconds for dates."""
        return self.grid.sample_time if self.grid else None

    @property
    def seasons(self) -> tuple[int, ...]:
        """The cycles, in steps, that the stamps imply: 24 and 168 for hours, 12 for months."""
        return self.grid.seasons if self.grid else ()

    @property
    def wall(self) -> Ticks:
        """The stamps as the local clock showed them."""
        return self.stamps if self.offsets is None else self.stamps + self.offsets.astype("m8[s]")

    @property
    def settled(self) -> Ticks:
        """Local times if there is at most one a day, as a day may last 23 hours. Otherwise UTC."""
        if self.offsets is None or self.kind != "dates" or np.ptp((wall := self.wall).view(np.int64) % DAY):
            return self.stamps
        return self.stamps if len(np.unique(wall)) < len(np.unique(self.stamps)) else wall

    def take(self, rows: Any) -> "TimeAxis":
        offsets = None if self.offsets is None else self.offsets[rows]
        return TimeAxis(self.stamps[rows], self.zone, offsets, self.grid, self.exact, self.period)

    def breaks(self, rows: Indices) -> NDArray[np.bool_]:
        """Whether the stamp after each of these rows is other than the grid's next."""
        assert self.grid
        times = self.wall if self.grid.on_calendar else self.stamps
        if times.dtype.kind == "f":
            return np.abs(self.grid.count(times[rows], times[rows + 1]) - 1) > 1e-9
        return self.grid.advance(times[rows], np.ones(1, dtype=np.int64)) != times[rows + 1]

    def advanced(self, steps: Indices) -> "TimeAxis":
        """Each stamp, so many steps along the grid. Without a zone, its offset is held."""
        if self.grid is None or not steps.any():
            return self
        local = self.grid.on_calendar and self.offsets is not None
        times, offsets = self.grid.advance(self.wall if local else self.stamps, steps), self.offsets
        if self.zone and offsets is not None:
            offsets = offsets.copy()
            offsets[steps != 0] = _zone_offsets(self.zone, times[steps != 0], local)
        if local and offsets is not None:
            times = times - offsets.astype("m8[s]")
        return replace(self, stamps=times, offsets=offsets)

    def shown(self) -> Times:
        """(rows,) numbers as they are, and dates as ISO 8601 text with their own offsets."""
        if self.kind == "numbers":
            return self.stamps
        text = np.array(show(self.wall) if self.kind == "times of day" else self._dates(), dtype=object)
        if self.offsets is None:
            return text
        offsets, places = np.unique(self.offsets, return_inverse=True)
        return text + np.array([_show_offset(offset) for offset in offsets.tolist()], dtype=object)[places]

    def spelt(self) -> list[str]:
        """Each stamp as text for a message."""
        return show(self.stamps) if self.offsets is None else self.shown().tolist()

    def _dates(self) -> NDArray[np.str_]:
        micros = self.wall.view(np.int64)
        # The grid has a say, so that one forecast at midnight is spelt like the rows before it.
        finest = self.grid.size if self.grid and self.grid.unit == "second" else None
        unit: Any = "D"
        if (finest and finest % 1) or (micros % SECOND).any():
            unit = "us"
        elif finest or self.offsets is not None or (micros % DAY).any():
            unit = "s"
        return np.datetime_as_string(micros.view("M8[us]"), unit)


def rows_with_successor(lengths: Indices) -> Indices:
    """Every row but the last of each series."""
    return np.delete(np.arange(lengths.sum()), np.cumsum(lengths) - 1)


def _zone_offsets(name: str, times: Ticks, local: bool) -> Indices:
    zone, (found, places) = ZoneInfo(name), np.unique(times, return_inverse=True)
    # Python's dates end with the year 9999.
    moments: list[datetime] = found.clip(np.datetime64("0002-01-01"), np.datetime64("9998-01-01")).tolist()
    aware = (m.replace(tzinfo=zone) if local else m.replace(tzinfo=UTC).astimezone(zone) for m in moments)
    return np.array([(m.utcoffset() or timedelta()).total_seconds() for m in aware], dtype=np.int64)[places]


def _show_offset(seconds: int) -> str:
    text = show_clock(seconds * SECOND).removesuffix(":00")
    return text if seconds < 0 else f"+{text}"

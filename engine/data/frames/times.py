"""Turn the time columns into one time for each row."""

import re

import numpy as np
import polars as pl

from engine.data.frames.cells import MONTHS, Kind, is_date_or_clock, kind_of, plain_name
from engine.data.frames.columns import Columns
from engine.data.frames.dates import parse_dates
from engine.data.frames.errors import KEEP_ORDER, ReadError, remedy
from engine.data.frames.numbers import as_text, to_numbers
from engine.data.frames.packed import unpack_times
from engine.data.frames.reading import Reading
from engine.data.frames.zones import in_zone
from engine.data.series import Indices, listed
from engine.data.spacing import DAY, Ticks, distinct, find_spacing
from engine.data.time import TimeAxis

# The parts of a date that may stand in columns of their own, with their least and greatest values.
CALENDAR = {
    "year": (1, 9999),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 366),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 60),
}
_MICROSECONDS = {"day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}


def read_times(columns: Columns, names: list[str], reading: Reading) -> tuple[TimeAxis, bool]:
    """Each row's time, and whether those are real times and not mere ranks."""
    axes = {name: _read_column(columns, name, reading) for name in names}
    if len(axes) == 1:
        return axes[names[0]], True
    if (wall := _combine({name: axis.wall for name, axis in axes.items()}, columns)) is not None:
        zoned = [axis.offsets for axis in axes.values() if axis.offsets is not None]
        return TimeAxis(wall - zoned[-1].astype("m8[s]"), offsets=zoned[-1]) if zoned else TimeAxis(
            wall
        ), True
    reading.warn(
        "time_unchecked",
        f"The columns {listed(names)} do not make a date, so they only order the rows, and absent rows "
        "cannot be noticed. To have them checked, give one column of times.",
    )
    ranks = np.zeros(columns.frame.height, dtype=np.int64)
    for axis in axes.values():
        values, places = distinct(axis.stamps)
        ranks = distinct(ranks * len(values) + places)[1]
    return TimeAxis(ranks), False


def past_midnight(times: Ticks, groups: Indices, reading: Reading) -> Ticks:
    """Times of day that run on from 23:59 to 00:00 belong to the next day, and not before the first."""
    if times.dtype.kind != "m":
        return times
    order = np.argsort(groups, kind="stable")
    same = np.diff(groups[order]) == 0
    moves = np.diff(times[order].view(np.int64)) * same
    wraps = moves < 0
    longest = moves.max(initial=0)
    if (
        not wraps.any()
        or not 0 < longest < DAY // 2
        or (moves[wraps] + DAY > max(2 * longest, DAY // 24)).any()
    ):
        return times
    days = np.append(0, np.cumsum(wraps))
    days -= np.maximum.accumulate(days * np.append(True, ~same))
    reading.warn("past_midnight", "The times of day pass midnight, so later rows were put on the next day.")
    return times + (days * DAY).view("m8[us]")[np.argsort(order)]


def check_guessed_time(times: Ticks, groups: Indices, reading: Reading) -> None:
    """Numbers that nobody called the time reorder the rows only if they can be nothing else."""
    if reading.options.time or times.dtype.kind in "mM":
        return
    moves = np.diff(times)[groups[1:] == groups[:-1]]
    falls, rises = np.count_nonzero(moves < 0), np.count_nonzero(moves > 0)
    if not falls or not rises:
        return
    name, values = reading.layout.time[-1], distinct(times)[0]
    if falls == 1 < rises and plain_name(name) in CALENDAR.keys() - {"year"} and len(values) == len(times):
        doubt = "starts again, as a day of the month or an hour does"
    elif (
        4 * min(falls, rises) > len(moves) and 2 * len(values) > len(times) and not find_spacing(values).step
    ):
        doubt = "is neither in order nor evenly spaced, so it may be a measurement"
    else:
        return
    raise ReadError(f"Column {name!r} {doubt}.", remedy("sort the rows by it", time=[name]), KEEP_ORDER)


def _read_column(columns: Columns, name: str, reading: Reading) -> TimeAxis:
    times = _read_cells(columns, name, reading)
    if isinstance(times, TimeAxis):
        return times
    if times.dtype.kind not in "mM":
        times = unpack_times(times, columns, name, reading)
    overflows = times.dtype.kind == "i" and int(times.max()) - int(times.min()) >= 2**62
    return TimeAxis(times.astype(float) if overflows else times)


def _read_cells(columns: Columns, name: str, reading: Reading) -> Ticks | TimeAxis:
    column = columns.by_name[name]
    if column.has_nulls():
        raise _no_time(columns, name, column.is_null().to_numpy())
    if column.dtype.is_temporal():
        return _read_temporal(column)
    if column.dtype.is_integer():
        return column.cast(pl.Int64).to_numpy()
    if not column.dtype.is_numeric():
        column = as_text(column)
        if any(map(is_date_or_clock, column.head(5))):
            return parse_dates(columns, name, reading)
        if (counts := _read_counts(column.str.strip_chars())) is not None:
            return counts
        months = reading.layout.decimal == "comma" and re.fullmatch(r"\d\d?\.\d{4}|\d{4}\.\d\d", column[0])
        if months or not any(kind_of(cell) is Kind.VALUE for cell in column.head(5)):
            return parse_dates(columns, name, reading)
    return _read_numbers(columns, name, reading)


def _read_temporal(column: pl.Series) -> Ticks | TimeAxis:
    if column.dtype == pl.Time:
        return (column.to_physical().to_numpy() // 1000).view("m8[us]")
    if column.dtype == pl.Duration:
        return column.to_numpy().astype("m8[us]")
    return in_zone(column.to_numpy().astype("M8[us]"), getattr(column.dtype, "time_zone", None))


def _read_counts(text: pl.Series) -> Indices | None:
    """Whole numbers, also as the names of months or behind one word, as in `day 1` or `t1`."""
    if text[0][:3].lower() in MONTHS and text[0].isalpha():
        numbered = {month: number for number, month in enumerate(MONTHS, 1)}
        counts = text.str.head(3).str.to_lowercase().replace_strict(numbered, default=None)
    else:
        prefix = text[0].rstrip("0123456789")
        worded = prefix.rstrip(" _").isalpha() and text.str.starts_with(prefix).all()
        counts = (text.str.strip_prefix(prefix) if worded else text).cast(pl.Int64, strict=False)
    return None if counts.has_nulls() else counts.to_numpy()


def _read_numbers(columns: Columns, name: str, reading: Reading) -> Ticks:
    column = columns.by_name[name]
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).to_numpy()
    else:
        numbers = to_numbers(columns, [name], reading, required=True)[0][:, 0]
    if not (usable := np.abs(numbers) < 2.0**62).all():
        raise _no_time(columns, name, ~usable)
    if (numbers == np.rint(numbers)).all():
        return numbers.astype(np.int64)
    # 0.1 + 0.2 in one series and 0.3 in another are the same time.
    return np.round(numbers, 11 - int(np.log10(max(np.ptp(numbers), 1e-100))))


def _combine(parts: dict[str, Ticks], columns: Columns) -> Ticks | None:
    """One instant from a date and a time of day, or from a year, a month and so on."""
    fields = {
        {"M": "date", "m": "clock"}.get(t.dtype.kind, plain_name(name)): name for name, t in parts.items()
    }
    if len(fields) < len(parts) or not set(fields) <= {"date", "clock", *CALENDAR}:
        return None
    values = {field: parts[name] for field, name in fields.items()}
    if any(values[field].dtype.kind not in "mM" for field in {"date", "clock"} & set(fields)):
        return None
    if "date" in fields:
        start = values["date"].astype("M8[D]")
    elif "year" in fields:
        start = _first_days(values, fields, columns)
    elif set(fields) & {"quarter", "month", "week"}:
        return None
    else:
        start = (values.get("day", np.int64(0)) * DAY).astype("m8[us]")
    within = sum(
        values[unit] * float(_MICROSECONDS[unit]) for unit in ("hour", "minute", "second") if unit in values
    )
    return start + np.rint(within).astype("m8[us]") + values.get("clock", np.timedelta64(0, "us"))


def _first_days(values: dict[str, Ticks], fields: dict[str, str], columns: Columns) -> Ticks:
    def check(field: str, wrong: Ticks) -> None:
        if wrong.any():
            cell = columns.cell(fields[field], int(wrong.argmax()))
            raise ReadError(f"{cell}, which is not a possible {field}.", KEEP_ORDER)

    for field in CALENDAR.keys() & fields.keys():
        low, high = CALENDAR[field]
        check(field, (values[field] < low) | (values[field] > high))
    whole = {field: numbers.astype(np.int64) for field, numbers in values.items()}
    years = (whole["year"] - 1970).astype("M8[Y]")
    if "week" in whole and not {"month", "day"} & whole.keys():
        fourth = years.astype("M8[D]") + np.timedelta64(3, "D")
        first_monday = np.busday_offset(fourth, 0, roll="backward", weekmask="Mon")
        return first_monday + (7 * (whole["week"] - 1)).astype("m8[D]")
    month = whole.get("month", 3 * whole.get("quarter", np.int64(1)) - 2)
    months = years.astype("M8[M]") + (month - 1).astype("m8[M]")
    days = months.astype("M8[D]") + (whole.get("day", np.int64(1)) - 1).astype("m8[D]")
    if "day" in whole:
        check("day", days.astype("M8[M]") != months if "month" in whole else days.astype("M8[Y]") != years)
    return days


def _no_time(columns: Columns, name: str, lacking: Ticks) -> ReadError:
    return ReadError(f"{columns.cell(name, int(lacking.argmax()))}, so the row has no time.", KEEP_ORDER)

"""Dates and times of day that are written as one number. As numbers they jump, as from 0859 to 0900."""

import numpy as np
import polars as pl

from engine.data.frames.columns import Columns
from engine.data.frames.dates import parse_dates
from engine.data.frames.reading import Reading
from engine.data.series import Indices
from engine.data.spacing import Ticks, distinct, find_spacing, show

# A spelling is its digits, the format of those, and what completes them to a day and a minute.
_Spelling = tuple[int, str, str]
_DATES: tuple[_Spelling, ...] = (
    (8, "%Y%m%d%H%M", "0000"),
    (10, "%Y%m%d%H%M", "00"),
    (12, "%Y%m%d%H%M", ""),
    (14, "%Y%m%d%H%M%S", ""),
)
_MONTH: _Spelling = (6, "%Y%m%d", "01")
_MONTH_FIRST: _Spelling = (6, "%m%Y%d", "01")
_YEAR_LAST: tuple[_Spelling, ...] = ((8, "%d%m%Y", ""), (8, "%m%d%Y", ""))
# Plain counts can look like these, so they must also close the jumps.
_POSSIBLE: tuple[_Spelling, ...] = (
    *((6, format, "") for format in ("%y%m%d", "%d%m%y", "%m%d%y")),
    _MONTH_FIRST,
    (6, "%G%V%u", "1"),
    (7, "%Y%j", ""),
)
_CALENDAR_STEPS = ("1 day", "1 business day", "1 week", "1 month", "3 months")  # any other is chance
_FEWEST_CLOCK_TIMES = 12


def unpack_times(numbers: Ticks, columns: Columns, name: str, reading: Reading) -> Ticks:
    """(rows,) the times that the numbers spell, or else the numbers."""
    if numbers.dtype.kind == "i":
        if (dates := packed_dates(numbers)) is not None or (dates := _spelled(numbers, _MONTH)) is not None:
            return dates
        if any(_spelled(numbers, spelling) is not None for spelling in _YEAR_LAST):
            parted = _digits(numbers, 8).str.replace(r"(..)(..)", "${1}/${2}/")
            return parse_dates(Columns(parted.to_frame(name), columns.rows), name, reading).stamps
        if (midnights := _unix_midnights(numbers)) is not None:
            return midnights
    values, places = distinct(numbers)
    best = max(_readings(values), key=_single_steps, default=None)
    if best is None or _single_steps(best) <= _single_steps(values):
        return numbers
    reading.warn(
        "packed_times",
        f"{columns.cell(name, 0)}, which was read as {show(best[places[:1]])[0]}, since the column then has "
        "fewer gaps. `time=none` keeps the rows' order.",
    )
    return best[places]


def packed_dates(numbers: Indices) -> Ticks | None:
    """Dates, if the numbers are all like 20240131 or 202401311530."""
    return next((dates for spelling in _DATES if (dates := _spelled(numbers, spelling)) is not None), None)


def _readings(values: Ticks) -> list[Ticks]:
    """Each way in which sorted distinct numbers may be times."""
    if values.dtype.kind == "i":
        found = [_spelled(values, spelling) for spelling in _POSSIBLE]
        found += [_quarters(values), _clock(values, 2), _clock(values, 3)]
    else:  # 2024.01, 2024.1 for a quarter, and 01.2024
        months, quarters, reversed_months = (_whole(values * scale) for scale in (100, 10, 10_000))
        found = [_spelled(months, _MONTH), _quarters(quarters), _spelled(reversed_months, _MONTH_FIRST)]
    return [times for times in found if times is not None]


def _single_steps(times: Ticks) -> int:
    spacing = find_spacing(distinct(times)[0])
    regular = spacing.step in _CALENDAR_STEPS if times.dtype.kind == "M" else spacing.step
    return int(np.count_nonzero(spacing.moves == 1)) if regular else 0


def _whole(values: Ticks) -> Indices:
    """The values as whole numbers, or -1, which spells no time."""
    rounded = np.rint(values)
    return np.where((np.abs(values - rounded) < 1e-6) & (np.abs(values) < 1e15), rounded, -1).astype(np.int64)


def _digits(numbers: Indices, width: int) -> pl.Series:
    return pl.Series(numbers).cast(pl.String).str.zfill(width)


def _spelled(numbers: Indices, spelling: _Spelling) -> Ticks | None:
    width, format, rest = spelling
    if not 10 ** (width - 2) <= numbers.min() <= numbers.max() < 10**width:
        return None
    for part in numbers[:100], numbers:  # most columns are ruled out by their first numbers
        times = (_digits(part, width) + rest).str.to_datetime(format, time_unit="us", strict=False)
        if times.has_nulls() or not times.dt.year().is_between(1800, 2200).all():
            return None
    return times.to_numpy()


def _quarters(numbers: Indices) -> Ticks | None:
    if not 18_000 < numbers.min() <= numbers.max() < 22_000 or ((numbers - 1) % 10 > 3).any():
        return None
    return _spelled(numbers // 10 * 100 + numbers % 10 * 3 - 2, _MONTH)


def _clock(values: Indices, fields: int) -> Ticks | None:
    """Hours and minutes, and with three fields seconds too."""
    if len(values) < _FEWEST_CLOCK_TIMES or values[0] < 0 or values[-1] > 24 * 100 ** (fields - 1):
        return None
    hours, rest = np.divmod(values * 100 ** (3 - fields), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    if max(minutes.max(), seconds.max()) > 59:
        return None
    return ((hours * 60 + minutes) * 60 + seconds).astype("m8[s]").astype("m8[us]")


def _unix_midnights(numbers: Indices) -> Ticks | None:
    """Days since 1970 in seconds or a finer unit. Months are uneven as numbers."""
    low, high = int(numbers.min()), int(numbers.max())
    for unit, per_second in (("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)):
        in_range = 3e8 < high / per_second < 5e9 and low > -5e9 * per_second
        if in_range and not (numbers % (86_400 * per_second)).any():
            return numbers.view(f"M8[{unit}]").astype("M8[us]")
    return None

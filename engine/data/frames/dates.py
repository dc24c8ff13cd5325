"""Read dates and times of day in their usual spellings. The order of day and month is never a guess."""

import numpy as np
import polars as pl

from engine.data.frames.cells import MONTHS
from engine.data.frames.columns import Columns
from engine.data.frames.errors import KEEP_ORDER, ReadError, remedy
from engine.data.frames.numbers import as_text
from engine.data.frames.reading import Reading
from engine.data.frames.zones import HOURS, with_offsets
from engine.data.grid import Ticks
from engine.data.spacing import distinct, find_spacing, show
from engine.data.time import TimeAxis

_ISO = {10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}  # by length
_CLOCK = (
    r"(?<hour>\d{1,4})[:.](?<minute>[0-5]\d)(?:[:.](?<second>[0-5]\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?"
    rf" ?(?<zone>{'|'.join(HOURS)})? ?(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?"
)
_STAMP = rf"^(?<date>.{{5,}}?)(?:[ t_,]+{_CLOCK})?$"
_MONTH = "|".join(MONTHS)
_MONTH_AND_NUMBER = r"^[a-z]{3,9}\W*(?:[0-2]\d|3[01])$"
_STAMP_RESPELLINGS = {
    r"^(\d{8})[ t_-](\d\d)(\d\d)(\d\d)": "${1} ${2}:${3}:${4}",
    r"^(\d{8})[t_:](\d\d)(\d\d)$": "${1} ${2}:${3}",
    r"^(\d{4}-\d\d-\d\d)[ t_-](\d\d)-(\d\d)-(\d\d)$": "${1} ${2}:${3}:${4}",
    r"^([a-z]{3} [a-z]{3} +\d\d?) (\d\d:.+) (\d{4})$": "${1} ${3} ${2}",  # as C's ctime
    r"^(\d\d[a-z]{3}\d{4}):": "${1} ",  # as SAS
    r"(:\d\d:\d\d):(\d{3})$": "${1}.${2}",
    r"([ap])\. ?m\.": "${1}m",
    r"^(\d{4}-\d\d-\d\d[ t]\d\d?)( ?[ap]m)?$": "${1}:00${2}",
    r" - (\d\d?:)": " ${1}",
}

# Once respelled, a date is fields with hyphens between. A pattern guards each format, since %Y takes 24.
_FORMATS = {
    r"\d{4}-\d\d?-\d\d?": "%Y-%m-%d",
    r"\d{8}": "%Y%m%d",
    r"\d\d?-[a-z]{3}-\d{4}": "%d-%b-%Y",
    r"\d\d?-[a-z]{3}-\d\d": "%d-%b-%y",
    r"[a-z]{3}-\d\d?-\d{4}": "%b-%d-%Y",
    r"[a-z]{3}-\d\d?-\d\d": "%b-%d-%y",
    r"\d{4}-[a-z]{3}-\d\d?": "%Y-%b-%d",
    r"\d{4}-w-\d\d?-1": "%G-w-%V-%u",
}
_ORDERED_FORMATS = {
    "dmy": {r"\d\d?-\d\d?-\d{4}": "%d-%m-%Y", r"\d\d?-\d\d?-\d\d": "%d-%m-%y"},
    "mdy": {r"\d\d?-\d\d?-\d{4}": "%m-%d-%Y", r"\d\d?-\d\d?-\d\d": "%m-%d-%y"},
    "ymd": {r"\d\d-\d\d?-\d\d?": "%y-%m-%d"},
}
_RESPELLINGS = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*": "",
    r"(\d)(?:st|nd|rd|th)\b": "${1}",
    rf"({_MONTH})[a-z]*": "-${1}-",
    r"^(\d{4})-?m(\d\d?)$": "${1}-${2}",
    r"^(\d{4})[- ]?w(\d\d?)$": "${1}-w-${2}-1",
    r"^q(\d)[- ]?(\d{4})$": "${2}q${1}",
    **{rf"^(\d{{4}})[- :]?q{quarter + 1}$": f"${{1}}-{3 * quarter + 1}" for quarter in range(4)},
    r"[-/., 年月日]+": "-",
    r"^-|-$": "",
    r"^(\d{4}-(?:\d\d?|[a-z]{3}))$": "${1}-1",
    r"^(\d\d?|[a-z]{3})-(\d{4})$": "${2}-${1}-1",
    r"^([a-z]{3}-\d\d)$": "1-${1}",
}
_LAST_SHORT_YEAR = 2039  # a year written 40 is 1940


def parse_dates(columns: Columns, name: str, reading: Reading) -> TimeAxis:
    """datetime64 for a column of dates, or timedelta64 for one of times of day."""
    column = as_text(columns.by_name[name])
    if (quick := _parse_iso(column)) is not None:
        in_utc = column[0].endswith("Z")
        return TimeAxis(
            _without_spreadsheet_epoch(quick), offsets=np.zeros(len(quick), np.int64) if in_utc else None
        )
    spellings = column.unique(maintain_order=True)
    places = column.cast(pl.Enum(spellings)).to_physical().to_numpy()
    text = spellings.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = _in_usual_spelling(text)
    _require_years(text, columns, name)
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    days = {order: _days(parts["date"], order) for order in _possible_orders(parts["date"], reading)}
    whole = {order: found for order, found in days.items() if not found.has_nulls()}
    if whole:
        order = _choose_order(whole, parts, columns, name, places, reading)
        wall = _midnights(whole[order]) + _time_of_day(parts).view("m8[us]")
        return with_offsets(_without_spreadsheet_epoch(wall), parts, reading).take(places)
    clock = text.str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    if not clock["hour"].has_nulls():
        return with_offsets(_time_of_day(clock).view("m8[us]"), clock, reading).take(places)
    nearest = min([*days.values(), clock["hour"]], key=pl.Series.null_count)
    raise ReadError(
        f"{columns.cell(name, int(nearest.is_null().to_numpy()[places].argmax()))}, which is not a number, "
        "date or time like the rest.",
        *(
            remedy(f"read the dates as {order}", dates=order)
            for order in _ORDERED_FORMATS
            if order not in days
        ),
        KEEP_ORDER,
    )


def _in_usual_spelling(text: pl.Series) -> pl.Series:
    sample = pl.concat([text.head(100), text.tail(100), text.gather_every(1 + len(text) // 1000)])
    for pattern, replacement in _STAMP_RESPELLINGS.items():
        if sample.str.contains(pattern).any():  # a pass over a million stamps is slow
            text = text.str.replace(pattern, replacement)
    return text


def _require_years(text: pl.Series, columns: Columns, name: str) -> None:
    """Jan 20 is a month of 2020 if Feb 20 follows, but a day if Jan 21 does and Feb 01 comes later."""
    if text.head(1).str.contains(_MONTH_AND_NUMBER).all() and text.str.contains(_MONTH_AND_NUMBER).all():
        months = text.str.head(3)
        if months.n_unique() > 1 and 2 * len(months.rle()) <= len(months):
            raise ReadError(f"{columns.cell(name, 0)}, and the dates seem to have no year.", KEEP_ORDER)


def _parse_iso(column: pl.Series) -> Ticks | None:
    first = column[0].removesuffix("Z")
    if first[4:5] != "-" or not (format := _ISO.get(min(len(first), 19))):
        return None
    format = format.replace(" ", first[10:11]) + "%.f" * (len(first) > 19) + "Z" * (first != column[0])
    if first[10:11] not in ("", " ", "T"):
        return None
    parsed = column.str.to_datetime(format, time_unit="us", strict=False, cache=False)
    if parsed.has_nulls() or (parsed.dt.year() < 1000).any():
        return None
    return parsed.to_numpy()


def _without_spreadsheet_epoch(instants: Ticks) -> Ticks:
    """Spreadsheets keep a time of day as an instant on their day zero."""
    for epoch in np.array(["1899-12-31", "1899-12-30"], dtype="M8[us]"):
        if epoch <= instants.min() and instants.max() < np.datetime64("1900-01-03"):
            return instants - epoch if instants.min() < np.datetime64("1900-01-01") else instants
    return instants


def _possible_orders(dates: pl.Series, reading: Reading) -> list[str]:
    if reading.options.dates:
        return [reading.options.dates]
    # Nobody who writes points puts the month first.
    orders = ["dmy"] if dates.str.contains(r"^\d\d?\. ?\d\d?\. ?\d+$").all() else ["dmy", "mdy"]
    return [*orders, "ymd"] if dates.str.contains(r"^\d\d\W\d\d\W\d\d$").all() else orders


def _days(dates: pl.Series, order: str) -> pl.Series:
    spellings = dates.unique().drop_nulls()
    respelled = pl.first()
    for pattern, replacement in _RESPELLINGS.items():
        respelled = respelled.str.replace_all(pattern, replacement)
    readings = []
    for pattern, format in (_FORMATS | _ORDERED_FORMATS[order]).items():
        day = (
            pl.when(pl.first().str.contains(f"^{pattern}$"))
            .then(pl.first())
            .str.to_date(format, strict=False)
        )
        if "%y" in format:
            day = pl.when(day.dt.year() > _LAST_SHORT_YEAR).then(day.dt.offset_by("-100y")).otherwise(day)
        readings.append(day)
    days = spellings.to_frame().select(respelled).select(pl.coalesce(readings)).to_series()
    return dates.replace_strict(spellings, days, default=None, return_dtype=pl.Date)


def _choose_order(
    days: dict[str, pl.Series],
    parts: pl.DataFrame,
    columns: Columns,
    name: str,
    places: Ticks,
    reading: Reading,
) -> str:
    """The only order that gives real dates, or the only one that puts them on a regular grid."""
    spans = {order: np.ptp(found.to_numpy()) for order, found in days.items()}
    if "ymd" in days and spans["ymd"] > min(spans.values()):  # it would take days for years
        del days["ymd"]
    first, *others = days
    if differing := [days[order] != days[first] for order in others if not days[order].equals(days[first])]:
        occupancy = {order: find_spacing(distinct(_midnights(d))[0]).occupancy for order, d in days.items()}
        first, second = sorted(occupancy, key=occupancy.__getitem__, reverse=True)[:2]
        if occupancy[first] < 0.8 or occupancy[second] > 0.2 or days[first].n_unique() < 6:
            row = int(differing[0].to_numpy()[places].argmax())
            meanings = [f"{show(_midnights(found)[places[row : row + 1]])[0]}" for found in days.values()]
            raise ReadError(
                f"{columns.cell(name, row)}, which may be {' or '.join(meanings)}, and no other date settles "
                "it.",
                *(
                    remedy(f"read it as {day}", dates=order)
                    for order, day in zip(days, meanings, strict=True)
                ),
            )
    if parts["date"].str.contains(r"^\d\d?\W+\d\d?\W+\d+$").any():
        reading.layout.dates = first
    return first


def _midnights(days: pl.Series) -> Ticks:
    return days.to_numpy().astype("M8[us]")


def _time_of_day(parts: pl.DataFrame) -> Ticks:
    """Microseconds since midnight."""
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(_field("hour")).otherwise(_field("hour") % 12 + 12 * (half == "pm"))
    seconds = (hour * 60 + _field("minute")) * 60 + _field("second")
    return parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series().to_numpy()


def _field(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

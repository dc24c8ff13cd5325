"""Decide which columns name the series, give the time, or hold a melted table's variables and values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import polars as pl

from engine.data.frames.cells import (
    LIKELY_ID_NAMES,
    LIKELY_TIME_NAMES,
    SERIES_NAMES,
    TIME_NAMES,
    is_date_or_clock,
    plain_name,
)
from engine.data.frames.columns import Columns, find_names, loose
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.options import ReadOptions
from engine.data.frames.packed import packed_dates
from engine.data.frames.reading import Reading
from engine.data.spacing import distinct, find_spacing

_VARIABLE_NAMES = (
    "variable",
    "name",
    "key",
    "channel",
    "sensor",
    "metric",
    "measure",
    "parameter",
    "tag",
    "tagname",
)
_CALENDAR_NAMES = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_CLOCK_NAMES = ("time", "zeit", "uhrzeit", "heure", "hora", "clock", "hour")
TIME_OR_ID_NAMES = {*SERIES_NAMES, *TIME_NAMES, *LIKELY_TIME_NAMES, *LIKELY_ID_NAMES, *_CLOCK_NAMES}
# Row numbers that R or pandas has read back and saved again, and a logger's own.
_ROW_COUNTER = re.compile(r"X(\.\d)?|\.\.\.\d|Unnamed: 0\.\d|RECORD")
# A diary study prompts each person several times a day.
_DIARY_DAYS = ("day", "dayno", "daynr", "daynum", "dayvar", "studyday", "date")
_DIARY_BEEPS = ("beep", "beepno", "beepnr", "beepnum", "beepvar", "prompt", "ping", "occasion")
_FAMILIAR = {*_DIARY_DAYS, *_DIARY_BEEPS, *TIME_OR_ID_NAMES, *_VARIABLE_NAMES, "value"}


@dataclass(frozen=True)
class Roles:
    series: list[str]
    time: list[str]
    variable: str | None
    value: str | None
    rest: list[str]  # the variables, and labels to be left out

    @property
    def keyed(self) -> bool:
        return bool(self.series or self.time or self.variable)


def possible_labels(names: Sequence[str], options: ReadOptions) -> list[str]:
    return _called(names, [*options.series, options.variable or ""], {*SERIES_NAMES, *_VARIABLE_NAMES})


def possible_times(names: Sequence[str], options: ReadOptions) -> list[str]:
    return _called(names, options.time, set(TIME_NAMES))


def _called(names: Sequence[str], given: Sequence[str], obvious: set[str]) -> list[str]:
    found = [name for name, plain in familiar_names(tuple(names)).items() if plain in obvious]
    wanted = {loose(name) for name in given if name}
    return found + [name for name in names if loose(name) in wanted] if wanted else found


@lru_cache(maxsize=1)
def familiar_names(names: tuple[str, ...]) -> dict[str, str]:
    """The plain form of each name that may mean a role."""
    return {name: plain for name in names if (plain := plain_name(name)) in _FAMILIAR}


def assign_roles(columns: Columns, reading: Reading) -> Roles:
    options, names = reading.options, columns.frame.columns
    series, time = (_given(getattr(options, role), names, role) for role in ("series", "time"))
    variable = find_names([options.variable] if options.variable is not None else [], names, "variable")
    value = find_names([options.value] if options.value is not None else [], names, "value")
    given = [*series, *time, *variable, *value]
    if len(set(given)) < len(given):
        raise ReadError("A column can be only one of `series`, `time`, `variable` and `value`.")
    given += reading.measured
    free = {name: plain for name, plain in familiar_names(tuple(names)).items() if name not in given}
    if not variable:
        variable, value = _melted_pair(columns, free)
    if not options.series:
        series = [name for name, plain in free.items() if plain in SERIES_NAMES and _repeats(columns, name)]
    days = {name: plain_name(name) for name in series} | free  # the day may have been given as a series
    if not options.time and (diary := _diary(columns, days)):
        # No step leads across a night, so each day is a series. The person stays among its labels.
        day, beep = diary
        series, time = (
            (series, [day, beep])
            if options.series == ["none"]
            else (list(dict.fromkeys([*series, day])), [beep])
        )
    elif not options.time:
        time = _find_time(columns, free, {*given, *series, *variable, *value}, [*series, *variable])
    if not (series or time or variable or options.series or options.time or options.columns):
        _refuse_unnamed_panel(columns, free, reading)
    used = {*series, *time, *variable, *value}
    rest = [name for name in names if name not in used]
    return Roles(series, time, next(iter(variable), None), next(iter(value), None), rest)


def _diary(columns: Columns, free: dict[str, str]) -> tuple[str, str] | None:
    """The columns of the day and of the prompt, if the prompts are counted afresh each day."""
    day, beep = (next((n for n in free if free[n] in names), None) for names in (_DIARY_DAYS, _DIARY_BEEPS))
    if not day or not beep or (counts := _numbers(columns.by_name[beep])) is None:
        return None
    cells = pl.DataFrame([columns.by_name[day], counts])
    small = ((counts % 1 == 0) & counts.is_between(0, 50)).all()
    return (
        (day, beep) if small and cells.n_unique() > counts.n_unique() > 1 and _repeats(columns, day) else None
    )


def _refuse_unnamed_panel(columns: Columns, free: dict[str, str], reading: Reading) -> None:
    """A count of steps that starts again whenever another column changes: neither is a variable."""
    steps = [name for name, plain in free.items() if plain in LIKELY_TIME_NAMES and name != "T"]
    for step, key in product(
        steps, [name for name in columns.frame.columns[:3] if name not in reading.measured]
    ):
        ids = columns.by_name[key]
        runs = len(ids.rle())
        if key != step and 1 < runs == ids.n_unique() <= len(ids) / 3 and _repeats(columns, step):
            pairs = pl.DataFrame([ids, columns.by_name[step]])
            if pairs.is_unique().all() and _counts_time(columns, step, [key]):
                raise ReadError(
                    f"Column {step!r} starts again wherever {key!r} changes, so the table may hold several series.",
                    remedy(f"tell them apart by {key!r}", series=[key], time=[step]),
                    remedy("read one series, with both as variables", series=["none"], time=["none"]),
                )


def _given(wanted: list[str], names: list[str], option: str) -> list[str]:
    return [] if wanted in (["none"], [""]) and "none" not in names else find_names(wanted, names, option)


def _melted_pair(columns: Columns, free: dict[str, str]) -> tuple[list[str], list[str]]:
    values = [name for name, plain in free.items() if plain == "value"]
    variables = [name for name, plain in free.items() if plain in _VARIABLE_NAMES and _repeats(columns, name)]
    named = [name for name in variables if free[name] == "variable"]
    variables = named or [name for name in variables if _numbers(columns.by_name[name].head(5)) is None]
    return (variables, values) if len(variables) == len(values) == 1 else ([], [])


def _repeats(columns: Columns, name: str) -> bool:
    """Labels repeat. A column called `id` or `trial` that never does is a row number."""
    column = columns.by_name[name]
    return column.head(100).n_unique() < min(len(column), 100) // 2 or 1.2 * column.n_unique() <= len(column)


def _find_time(columns: Columns, free: dict[str, str], taken: set[str], labels: list[str]) -> list[str]:
    """The first candidate that tells the rows apart about as well as any."""
    free = {name: plain for name, plain in free.items() if name not in taken}
    candidates = list(dict.fromkeys(_time_candidates(columns, free, taken, labels)))
    if len(candidates) < 2:
        return list(candidates[0]) if candidates else []
    counts = {}
    for names in candidates:
        counts[names] = pl.DataFrame([columns.by_name[name] for name in (*labels, *names)]).n_unique()
        if counts[names] >= 0.8 * columns.frame.height:
            break
    return next(list(names) for names, count in counts.items() if count >= 0.8 * max(counts.values()))


def _time_candidates(
    columns: Columns, free: dict[str, str], taken: set[str], labels: list[str]
) -> Iterator[tuple[str, ...]]:
    named = {plain: name for name, plain in reversed(free.items())}
    dated = [name for name, cells in columns.not_floats.items() if name not in taken and holds_dates(cells)]
    clock = next((named[plain] for plain in _CLOCK_NAMES if plain in named), None)
    clock = clock or next((name for name in dated if _holds_clock(columns.by_name[name])), None)
    day = next((name for name in [named.get("date"), *dated] if name and name != clock), None)
    obvious = [(named[plain],) for plain in TIME_NAMES if plain in named]
    minute = [named["minute"]] if "minute" in named else []
    if day and clock and clock in dated:
        if (
            plain_name(clock) not in _CLOCK_NAMES
        ):  # it may be a sunrise, where the date alone tells the rows apart
            yield from [(day,)] * (
                pl.DataFrame([columns.by_name[n] for n in (*labels, day)]).is_unique().all()
            )
        yield day, clock
    calendar = tuple(named[plain] for plain in _CALENDAR_NAMES if plain in named)
    if "year" in named and len(calendar) > 1 and not day:
        yield (*calendar, clock) if clock and clock in dated else calendar
    if day and clock and _restarts_daily(columns, day, clock, labels):
        yield day, clock, *minute
    yield from obvious
    yield from ((name,) for name in dated[:3])
    for plain in LIKELY_TIME_NAMES:
        if plain in named and _counts_time(columns, named[plain], labels):
            yield (named[plain],)
    first, index = columns.frame.columns[0], columns.frame.columns[columns.index_position]
    if index in columns.unnamed - taken and _holds_fractions(columns, index, labels):
        yield (index,)
    if first not in taken and _holds_dates_as_numbers(columns.by_name[first]):
        yield (first,)
    if day and clock:
        yield day, clock, *minute
    elif len(calendar) > 1:
        yield calendar


def holds_dates(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column.dtype.is_temporal()
    return any(cell and is_date_or_clock(cell) for cell in column.head(2))


def _holds_clock(column: pl.Series) -> bool:
    """A sheet's time of day stands on its day zero."""
    return bool(re.match(r"\s*(1899-12-3[01] )?\d\d?:\d\d", str(column[0])))


def _holds_dates_as_numbers(column: pl.Series) -> bool:
    head = _numbers(column.head(100))
    if (
        head is None
        or head.has_nulls()
        or head.n_unique() < 3
        or not ((head % 1 == 0) & (head.abs() < 1e15)).all()
    ):
        return False
    whole = head.cast(pl.Int64).to_numpy()
    years = len(whole) > 3 and 1800 < whole.min() < whole.max() < 2100 and set(np.diff(whole)) in ({1}, {-1})
    return years or packed_dates(whole) is not None


def _restarts_daily(columns: Columns, day: str, clock: str, labels: list[str]) -> bool:
    """Whether the date recurs and changes within a series, and the clock falls back when it does."""
    if (hours := _numbers(columns.by_name[clock])) is None:
        return False
    frame = pl.DataFrame([hours, *(columns.by_name[name] for name in (day, *labels))])
    changes, moves = pl.col(day) != pl.col(day).shift(), pl.col(clock).diff()
    if labels:
        changes, moves = changes.over(labels), moves.over(labels)
    falls_back = (moves.filter(changes) * moves.filter(~changes).median() < 0).mean() > 0.5
    return bool(frame.select(falls_back & (changes.mean() < 0.6)).item())


def _holds_fractions(columns: Columns, name: str, labels: list[str]) -> bool:
    """Whether an unnamed index is a time such as 0.0, 0.1, 0.2, and so more than a row number."""
    head = _numbers(columns.by_name[name].head(100))
    return head is not None and (head != head.round()).any() and _counts_time(columns, name, labels)


def _counts_time(columns: Columns, name: str, labels: list[str]) -> bool:
    """Whether the values fill a regular grid, or rise within each series."""
    numbers = _numbers(columns.by_name[name])
    if numbers is None or numbers.n_unique() < 2:
        return False
    frame = pl.DataFrame([numbers, *(columns.by_name[label] for label in labels)]).drop_nulls(name)
    if name != "T":  # a temperature may rise too
        moves = pl.first().diff().over(labels) if labels else pl.first().diff()
        if frame.select((moves >= 0).all() & ((moves > 0).mean() > 0.5)).item():
            return True
        if labels and 2 * numbers.n_unique() <= len(frame) == frame.n_unique():
            return True
    regular = find_spacing(distinct(frame[name].to_numpy())[0]).occupancy >= 0.75
    return regular and frame.n_unique() >= 0.8 * len(frame)


def _numbers(column: pl.Series) -> pl.Series | None:
    """A rough reading as numbers, good enough to judge a column by."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = column.cast(pl.String).str.strip_chars().str.replace(",", ".")
    elif not column.dtype.is_numeric():
        return None
    numbers = column.cast(pl.Float64, strict=False)
    numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
    return numbers if 2 * numbers.count() > len(numbers) else None


def row_numbers(columns: Columns, roles: Roles, reading: Reading) -> list[str]:
    """Columns that only number the rows: an unnamed index, or a count called `id` or the like."""
    names, found = columns.frame.columns, []
    counts = (*SERIES_NAMES, "index", "step")
    named = [name for name, plain in familiar_names(tuple(names)).items() if plain in counts]
    named += [name for name in names[:4] if _ROW_COUNTER.fullmatch(name)]
    index = names[columns.index_position]
    for name in [name for name in names if name in columns.unnamed] + named:
        numbers = (
            _numbers(columns.by_name[name]) if name in roles.rest and name not in reading.measured else None
        )
        if numbers is None or numbers.has_nulls() or (numbers != numbers.round()).any():
            continue
        is_index = name == index and name in columns.unnamed
        if is_index or (np.diff(np.sort(numbers.to_numpy())) == 1).all():
            found.append(name)
        if is_index and not roles.keyed and (jumps := numbers.diff() != 1).any():
            reading.warn(
                "row_numbers_jump",
                f"The row numbers jump at row {columns.rows[jumps.arg_max()]}, and the rows were taken as "
                f"consecutive steps. If they give the step, set `time={name}`. If another series starts "
                "there, set `period`, or add a column that names the series.",
            )
    return found

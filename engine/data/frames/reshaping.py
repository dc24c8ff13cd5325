"""Tables that need more than their roles before each row is one step of one series."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from engine.data.frames.cells import TIME_NAMES, plain_name
from engine.data.frames.columns import Columns
from engine.data.frames.reading import Reading
from engine.data.frames.roles import Roles, holds_dates
from engine.data.frames.times import read_times
from engine.data.series import Array, listed
from engine.data.spacing import distinct, find_spacing

_TIME_WORD = re.compile(r"Time|Date|(?i:(?<![a-z])(?:time|date|zeit|datum))")


def with_one_time(columns: Columns, reading: Reading) -> Columns:
    """Where each variable has its own column of times to its left, the pairs are joined on those."""
    names = columns.frame.columns
    times, variables = names[::2], names[1::2]

    def is_time(name: str) -> bool:
        if plain_name(name.rstrip("0123456789").rstrip("_.")) in TIME_NAMES:
            return True
        return bool(name in columns.unnamed or _TIME_WORD.search(name)) and holds_dates(columns.by_name[name])

    paired = (
        len(times) == len(variables) > 1 and all(map(is_time, times)) and not any(map(is_time, variables))
    )
    if not paired or reading.options.time not in ([], times[:1]) or reading.measured.intersection(times):
        return columns
    if (
        len({(":" in str(column[0]), str(column[0]).strip()[2:3] == ":") for column in columns.frame[times]})
        > 1
    ):
        return columns  # a date and a time of day
    text, joined = len(set(columns.frame[times].dtypes)) > 1, None
    for time, variable in zip(times, variables, strict=True):
        stamps, cells = columns.by_name[time].alias(times[0]), columns.by_name[variable]
        stamps = stamps.cast(pl.String).str.replace(r"\.0$", "") if text else stamps
        given = (stamps.cast(pl.String).str.strip_chars() != "") | (
            cells.cast(pl.String).str.strip_chars() != ""
        )
        pair = pl.DataFrame([stamps, cells]).filter(given)
        if pair[times[0]].is_duplicated().any():
            return columns
        if joined is not None:
            pair = joined.join(pair, times[0], "full", coalesce=True, maintain_order="left_right")
        reading.allow_cells((joined := pair).height * len(variables))
    assert joined is not None
    reading.drop_columns(times[1:])
    reading.warn("joined_times", f"Each variable was placed by its own column of times: {listed(times)}.")
    return Columns(joined, columns.rows[0] + np.arange(joined.height), columns.unnamed)


def with_labels_filled(columns: Columns, names: list[str], reading: Reading) -> Columns:
    """A label that stands only in its first row, as in merged cells, holds for the empty cells below it."""
    for name in names:
        column = columns.by_name[name]
        column = (
            column.replace("", None) if column.dtype == pl.String and (column.head(2) == "").any() else column
        )
        if (
            column[0] is not None
            and 2 * column.null_count() >= len(column)
            and (column != column.shift()).all()
        ):
            columns = replace(columns, frame=columns.frame.with_columns(column.forward_fill()))
            reading.warn(
                "filled_labels", f"Each label in {name!r} was taken to hold for the empty cells below it."
            )
    return columns


def oldest_first(columns: Columns, rest: list[str], reading: Reading) -> Columns:
    """Periods such as `2020 H2` or `FY2019/20` are not read as times, but their years tell the order."""
    name = next((name for name in rest if name in columns.not_floats), None)
    if name and (column := columns.by_name[name]).dtype == pl.String and column.head(100).is_unique().all():
        years = column.str.extract(r"^\D*((?:19|20)\d\d)(?:$|[^\d.,])").cast(pl.Int32)
        if not years.has_nulls() and years.is_sorted(descending=True) and years[0] > years[-1]:
            message = f"The years in {name!r} fall, so the rows were read from the last. `time=none` keeps their order."
            reading.warn("reversed_rows", message)
            return replace(columns, frame=columns.frame.reverse(), rows=columns.rows[::-1])
    return columns


def without_events(columns: Columns, values: Array, roles: Roles, reading: Reading) -> np.ndarray | None:
    """The rows with values, if those with none, such as a logger's notes, are all that spoils the grid."""
    kept = np.asarray(~np.isnan(values).all(axis=1))
    if kept.all() or not kept.any():
        return None
    stamps = read_times(columns, roles.time, replace(reading, warnings=[]))[0].settled
    times = distinct(stamps)[0]
    whole = find_spacing(times).step and (roles.series or len(times) == len(stamps))
    if whole or not find_spacing(distinct(stamps[kept])[0]).step:
        return None
    reading.skip_rows(rows := columns.rows[~kept].tolist())
    reading.warn(
        "skipped_row", f"Rows with no values, from row {rows[0]}, broke the grid of times and were left out."
    )
    return kept

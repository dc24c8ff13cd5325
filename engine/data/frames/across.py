"""A table in which time runs across: each row is a variable or a series."""

from dataclasses import replace

import numpy as np
import polars as pl

from engine.data.frames.align import place_by_time
from engine.data.frames.arrays import from_array
from engine.data.frames.cells import is_time_heading
from engine.data.frames.columns import Columns, drop_labels, name_columns
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.labels import read_labels
from engine.data.frames.numbers import as_text, missing_by_column, to_numbers
from engine.data.frames.reading import Reading, Table
from engine.data.frames.times import read_times
from engine.data.series import listed


def from_rows(columns: Columns, reading: Reading) -> Table:
    """Columns that are headed by times go where those say. Any others are consecutive steps."""
    header = columns.frame.columns
    dated = _dated(header)
    values, names = to_numbers(columns, dated or header, reading, required=bool(dated))
    filled = missing_by_column(values, names, columns.rows, reading) < len(values)
    # An empty column between others is a step with no values.
    inner = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
    used = inner & [name not in columns.unnamed for name in names]
    values, steps = values[:, used], [name for name, keep in zip(names, used, strict=True) if keep]
    reading.drop_columns(
        [name for name, any_value in zip(names, filled | used, strict=True) if not any_value]
    )
    numeric = set(dated or steps) | {
        name for name, any_value in zip(names, filled, strict=True) if not any_value
    }
    labels = [name for name in header if name not in numeric]
    title = max(labels, key=lambda name: columns.by_name[name].n_unique() == len(values), default=None)
    titles = as_text(columns.by_name[title]).fill_null("").to_list() if title else []
    drop_labels([name for name in labels if name != title], reading)
    axis = None
    if dated and steps and reading.options.time != ["none"]:
        times = Columns(pl.DataFrame({"time": steps}), np.full(len(steps), reading.layout.header_row or 1))
        stamps = read_times(times, ["time"], reading)[0]
        placement = place_by_time(read_labels(times, [], reading), stamps, len(values), reading)
        if len(set(placement.rows.tolist())) < len(steps):
            raise ReadError(
                "Two columns are headed by the same time.", remedy("keep their order", time=["none"])
            )
        placed = np.full((len(values), int(placement.lengths[0])), np.nan)
        placed[:, placement.rows] = values
        values, axis = placed, placement.axis
    if reading.options.axes == "variable,time":
        return from_array(values, reading, name_columns(titles, reading)[0] if any(titles) else None, axis)
    table = from_array(values, reading, axis=axis)
    if title and len(table.series.lengths) == len(titles):
        return replace(table, series=replace(table.series, labels={title: tuple(titles)}))
    return table


def refuse_times_as_names(names: list[str], reading: Reading) -> None:
    if not (reading.measured or reading.options.axes or reading.layout.time) and len(_dated(names)) > 2:
        raise ReadError(
            f"Columns are named {listed(_dated(names), 3)}, so time seems to run across the table.",
            remedy("take each row as a variable", axes="variable,time"),
            remedy("take each row as a series", axes="series,time"),
            remedy("have time run down", axes="time,variable"),
        )


def _dated(names: list[str]) -> list[str]:
    """The names that are times, if most are."""
    if not any(map(is_time_heading, names[:: 1 + len(names) // 16])):  # to try each of 20,000 is slow
        return []
    found = [name for name in names if is_time_heading(name)]
    return found if len(found) > 1 and 2 * len(found) >= len(names) else []

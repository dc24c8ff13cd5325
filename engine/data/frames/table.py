"""Turn a wide, long or melted table into series."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from engine.data.frames.across import from_rows, refuse_times_as_names
from engine.data.frames.align import Placement, place_by_time, place_in_order
from engine.data.frames.arrays import cut_into_periods
from engine.data.frames.cells import SERIES_NAMES, plain_name
from engine.data.frames.columns import Columns, drop_labels, find_names
from engine.data.frames.errors import KEEP_ORDER, ReadError, remedy
from engine.data.frames.labels import Labels, constant_columns, read_labels
from engine.data.frames.numbers import missing_by_column, to_numbers
from engine.data.frames.reading import MOST_LISTED, Reading, Table
from engine.data.frames.reshaping import oldest_first, with_labels_filled, with_one_time, without_events
from engine.data.frames.roles import Roles, assign_roles, row_numbers
from engine.data.frames.times import check_guessed_time, past_midnight, read_times
from engine.data.frames.trim import trim, without_empty_rows
from engine.data.series import Array, Indices, Series, listed
from engine.data.spacing import Ticks, distinct
from engine.data.time import TimeAxis


@dataclass(frozen=True)
class _Keys:
    """What each row is of."""

    series: Labels
    variables: Labels
    times: TimeAxis | None
    stamped: bool  # false where the times only order the rows


def from_columns(columns: Columns, reading: Reading) -> Table:
    columns, blank = trim(columns, reading)
    if reading.options.axes not in (None, "time,variable") and not reading.layout.axes:
        return from_rows(columns.keep(~blank), reading)
    filled = with_one_time(columns.keep(~blank), reading)
    roles = assign_roles(filled, reading)
    if roles.keyed:
        columns = with_labels_filled(filled, roles.series, reading)
    else:
        columns = without_empty_rows(columns, blank, reading)
    if not roles.time and not reading.options.time:
        columns = oldest_first(columns, roles.rest, reading)
    layout = reading.layout
    layout.shape = "melted" if roles.variable else "long" if roles.series else "wide"
    layout.series, layout.time = roles.series, roles.time
    layout.variable, layout.value = roles.variable, roles.value
    series, missing = (_from_melted if roles.variable else _from_wide)(columns, roles, reading)
    return reading.table(cut_into_periods(series, reading), missing)


def _from_wide(columns: Columns, roles: Roles, reading: Reading) -> tuple[Series, int]:
    values, names, missing = _read_variables(columns, roles, reading)
    if (
        roles.time
        and missing >= len(names)
        and (kept := without_events(columns, values, roles, reading)) is not None
    ):
        columns, values, missing = columns.keep(kept), values[kept], missing - len(names) * int((~kept).sum())
    keys = _read_keys(columns, roles, reading)
    labels = constant_columns(columns, keys.series, roles.series, roles.rest)
    if not roles.keyed and reading.options.align != "time":
        return Series(values, np.array([len(values)]), tuple(names), labels=labels), missing
    placement = _place(keys, keys.series.codes, len(names), reading)
    height, moved = int(placement.lengths.sum()), None
    if height != len(values) or (np.diff(placement.rows) != 1).any():
        values = _scatter(values, placement.rows, height, columns, names, reading)
        missing, moved = int(np.count_nonzero(np.isnan(values))), placement.rows
    return Series(
        values, placement.lengths, tuple(names), placement.axis, labels=labels, places=moved
    ), missing


def _from_melted(columns: Columns, roles: Roles, reading: Reading) -> tuple[Series, int]:
    assert roles.variable and roles.value
    if reading.options.columns:
        labels = read_labels(columns, [roles.variable], reading)
        chosen = find_names(reading.options.columns, labels.names.to_list(), "columns")
        columns = columns.keep(labels.names.is_in(chosen).to_numpy()[labels.codes])
    reading.drop_columns([name for name in roles.rest if name in columns.unnamed])
    drop_labels([name for name in roles.rest if name not in columns.unnamed], reading)
    values, _ = to_numbers(columns, [roles.value], reading, required=True)
    missing_by_column(values, [roles.value], columns.rows, reading)
    keys = _read_keys(columns, roles, reading)
    names, codes = keys.variables.names.to_list(), keys.variables.codes
    if reading.options.columns:
        place = {name: index for index, name in enumerate(name for name in chosen if name in set(names))}
        names, codes = list(place), np.array([place[name] for name in names])[codes]
    placement = _place(keys, distinct(keys.series.codes * len(names) + codes)[1], len(names), reading)
    size = int(placement.lengths.sum()) * len(names)
    cells = _scatter(values, placement.rows * len(names) + codes, size, columns, [roles.value], reading)
    missing = int(np.count_nonzero(np.isnan(cells)))
    constant = constant_columns(columns, keys.series, roles.series, roles.rest)
    return Series(
        cells.reshape(-1, len(names)), placement.lengths, tuple(names), placement.axis, labels=constant
    ), missing


def _read_variables(columns: Columns, roles: Roles, reading: Reading) -> tuple[Array, list[str], int]:
    """The values in the file's order of rows, their names, and the number of missing cells."""
    if reading.options.columns:
        keys = {*roles.series, *roles.time}
        chosen = find_names(reading.options.columns, columns.frame.columns, "columns")
        values, names = to_numbers(
            columns, [name for name in chosen if name not in keys], reading, required=True
        )
        missing = missing_by_column(values, names, columns.rows, reading)
    else:
        refuse_times_as_names(roles.rest, reading)
        reading.drop_columns(counters := row_numbers(columns, roles, reading))
        wanted = [name for name in roles.rest if name not in counters]
        values, names = to_numbers(columns, wanted, reading, required=False)
        numeric = set(names)
        drop_labels([name for name in wanted if name not in numeric], reading)
        missing = missing_by_column(values, names, columns.rows, reading)
        if (unused := _drop_unused(names, missing / len(values), columns, reading)).any():
            values, missing = values.compress(~unused, axis=1), missing[~unused]
            names = [names[j] for j in np.flatnonzero(~unused)]
    if not names:
        separators = ("comma", "semicolon", "tab", "space") if reading.layout.encoding else ()
        example = f" {columns.cell(roles.rest[-1], 0)}." if roles.rest else ""
        raise ReadError(
            f"No column of numbers is left to be a variable, among {listed(columns.frame.columns)}.{example}",
            *(remedy(f"part the cells at each {name}", separator=name) for name in separators),
            remedy("take no column for a key", series=["none"], time=["none"]),
        )
    return values, names, int(missing.sum())


def _drop_unused(names: list[str], absent: Array, columns: Columns, reading: Reading) -> np.ndarray:
    """(n,) true for an empty column, and for a few numbers under no name: someone's working beside the table."""
    unused = absent > (1 if reading.keep_empty else 0.9)
    unused[unused] = [
        names[j] not in reading.measured and (absent[j] == 1 or names[j] in columns.unnamed)
        for j in np.flatnonzero(unused)
    ]
    drop_labels([names[j] for j in np.flatnonzero(unused & (absent < 1))], reading)
    reading.drop_columns(empty := [names[j] for j in np.flatnonzero(unused & (absent == 1))])
    if named := [name for name in empty if name not in columns.unnamed and name != f"x{columns.frame.width}"]:
        reading.warn("empty_columns", f"The columns {listed(named)} hold no values, and were left out.")
    return unused


def _read_keys(columns: Columns, roles: Roles, reading: Reading) -> _Keys:
    series = read_labels(columns, roles.series, reading)
    variables = read_labels(columns, [roles.variable] if roles.variable else [], reading)
    times, stamped = read_times(columns, roles.time, reading) if roles.time else (None, False)
    if times is not None:
        series = _merge_cases(series, variables, times.stamps, reading)
        variables = _merge_cases(variables, series, times.stamps, reading)
        groups = series.codes * len(variables.names) + variables.codes
        times = replace(times, stamps=past_midnight(times.stamps, groups, reading))
        check_guessed_time(times.stamps, groups, reading)
    if roles.series:
        reading.layout.series_labels = series.names.head(MOST_LISTED).to_list()
    return _Keys(series, variables, times, stamped)


def _merge_cases(labels: Labels, others: Labels, times: Ticks, reading: Reading) -> Labels:
    """`a` and `A` are one label typed in two ways, unless both have a row at the same time."""
    if (merged := labels.ignoring_case()) is None:
        return labels
    moments = distinct(times)[1]
    slots = distinct(others.codes * len(times) + moments)[1] * len(labels.names)
    if len(distinct(slots + merged.codes)[0]) < len(distinct(slots + labels.codes)[0]):
        return labels
    reading.warn(
        "merged_labels", "Labels that differ only in letter case or a full stop were taken to be the same."
    )
    return merged


def _place(keys: _Keys, groups: Indices, width: int, reading: Reading) -> Placement:
    if keys.times is None:
        return place_in_order(keys.series, groups, width, reading)
    placement = place_by_time(keys.series, keys.times, width, reading)
    return placement if keys.stamped else replace(placement, axis=None)


def _scatter(
    values: Array, places: Indices, height: int, columns: Columns, names: list[str], reading: Reading
) -> Array:
    """Put each row in its place. Rows that share a place must agree."""
    placed = np.full((height, values.shape[1]), np.nan)
    placed[places] = values
    occupied = np.zeros(height, dtype=bool)
    occupied[places] = True
    if repeats := len(places) - int(np.count_nonzero(occupied)):
        kept = placed[places]
        if (differs := (kept != values) & ~(np.isnan(kept) & np.isnan(values))).any():
            row, column = divmod(int(differs.argmax()), values.shape[1])
            raise _conflict(
                columns, row, int(np.flatnonzero(places == places[row])[-1]), names[column], reading
            )
        reading.layout.merged_rows = repeats
        reading.warn(
            "duplicate_rows", f"{repeats:,} rows repeat another row's time and values, and were merged."
        )
    return placed


def _conflict(columns: Columns, first: int, second: int, name: str, reading: Reading) -> ReadError:
    layout, cells = reading.layout, columns.by_name
    keys = [*layout.series, *layout.time, *([layout.variable] if layout.variable else [])]
    shared = ", ".join(f"{key} {str(cells[key][first])[:60]}" for key in keys)
    others = [key for key in cells if key not in (*keys, layout.value)]
    numeric = [key for key in others if key not in layout.dropped]
    apart = [key for key in others if cells[key][first] != cells[key][second]]
    apart = [key for key in apart if key not in numeric or _groups(cells[key])]
    remedies = []
    for key in apart[:3]:
        if len(numeric) == 1 and key not in numeric:
            remedies.append(remedy(f"name the variables by {key!r}", variable=key, value=numeric[0]))
        label = f"tell the series apart by {key!r}"
        remedies.append(remedy(label, series=[key, *layout.series], time=layout.time))
        if len(layout.series) == 1 and plain_name(layout.series[0]) not in SERIES_NAMES:  # a diary's day
            remedies.append(remedy(f"{label} alone", series=[key], time=[*layout.series, *layout.time]))
    return ReadError(
        f"Rows {columns.rows[first]} and {columns.rows[second]} are both for {shared}, but column {name!r} "
        f"holds {cells[name][first]} in one and {cells[name][second]} in the other."
        + (f" They also differ in {listed(apart)}." if apart else ""),
        *remedies,
        KEEP_ORDER,
    )


def _groups(column: pl.Series) -> bool:
    """Whether numbers may be ids: they are whole, and stand in runs or are few."""
    if column.dtype.is_float() and (column != column.round()).any():
        return False
    return 2 * len(column.rle()) <= len(column) or 20 * column.n_unique() <= len(column)

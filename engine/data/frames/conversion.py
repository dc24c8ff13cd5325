"""pandas and polars frames as one kind of table. pandas itself is never imported."""

from typing import Any

import numpy as np
import polars as pl

from engine.data.frames.cells import LIKELY_TIME_NAMES, SERIES_NAMES, TIME_NAMES, plain_name
from engine.data.series import Series
from engine.errors import InputError

_TIMELIKE = {*TIME_NAMES, *LIKELY_TIME_NAMES}


def table_of(frame: Any, given: dict[str, Any]) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The frame with its index as columns, and the reading options: those `given`, over those of the index."""
    if isinstance(frame, pl.LazyFrame):
        return frame.collect(), given
    if isinstance(frame, pl.DataFrame):
        return frame.clone(), given
    if hasattr(frame, "column_names"):
        return from_arrow(frame), given
    if not hasattr(frame, "iloc"):
        return pl.DataFrame(frame), given
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The frame has several columns named {repeated!r}. Name each column once.")
    if all(dtype == np.float64 for dtype in frame.dtypes):  # one block, however wide
        cells = [pl.Series(n, v, nan_to_null=True) for n, v in zip(names, frame.to_numpy().T, strict=True)]
    else:
        cells = [_column(name, column) for name, (_, column) in zip(names, frame.items(), strict=True)]
    levels, implied = _index(frame.index, cells)
    options = implied | given
    # A level that has lost its role to `given` must not become a variable.
    unused = _keys(implied) - _keys(options)
    return pl.DataFrame([*(level for level in levels if level.name not in unused), *cells]), options


def from_arrow(table: Any) -> pl.DataFrame:
    """An Arrow table, with the types that polars lacks as ones that it has."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_decimal(column.type):
            table = table.set_column(index, name, column.cast(pa.string()).cast(pa.float64()))  # rounds once
        elif pa.types.is_timestamp(column.type) and (column.type.tz or " ")[0] in "+-":
            table = table.set_column(index, name, pc.strftime(column, "%Y-%m-%dT%H:%M:%S%z"))
    return pl.DataFrame(table)


def long_table(series: Series) -> tuple[pl.DataFrame, dict[str, Any]]:
    """A table, and the options that read it as exactly these series."""
    taken = {*series.variables, *series.labels}
    key, time = _unused("series", taken), _unused("time", taken)
    owners = np.repeat(np.arange(len(series.lengths)), series.lengths)
    labels = {
        name: each for name, each in series.labels.items() if name not in series.variables and all(each)
    }
    keys = [pl.Series(key, owners), *(pl.Series(name, each).gather(owners) for name, each in labels.items())]
    options = {"series": [column.name for column in keys], "time": ["none"]}
    if axis := series.axis:
        stamps = pl.Series(time, axis.stamps if axis.offsets is None or axis.zone else axis.shown().tolist())
        keys.append(stamps.dt.convert_time_zone(axis.zone) if axis.zone else stamps)
        options["time"] = [time]
    values = pl.from_numpy(series.values, list(series.variables), orient="row")
    return pl.DataFrame(keys).hstack(values), options | {"align": "position", "gaps": "ignore"}


def _index(index: Any, cells: list[pl.Series]) -> tuple[list[pl.Series], dict[str, Any]]:
    """An index holds keys and never measurements: a level gives the time, names the series, or is left out."""
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu":
        return [], {}
    columns = {column.name: column for column in cells}
    levels: list[pl.Series] = []
    for number, name in enumerate(index.names):
        given = str(name) if name is not None else f"level_{number}" if index.nlevels > 1 else "index"
        level = _column(given, index.get_level_values(number).to_series())
        if given in columns and level.equals(columns[given]):  # kept by `set_index(drop=False)`
            del cells[[column.name for column in cells].index(given)]
        levels.append(level.alias(_unused(given, {column.name for column in (*cells, *levels)})))
    times = [level.name for level in levels if level.dtype.is_temporal()][-1:]
    if len(levels) > 1:
        times = times or [level.name for level in levels if plain_name(level.name) in _TIMELIKE]
        if not times and not _has_time(cells) and levels[-1].dtype.is_numeric():
            times = [levels[-1].name]
        keys = [level.name for level in levels if level.name not in times]
        if not times and levels[-1].dtype.is_integer() and index.names[-1] is None:  # as `concat` leaves it
            keys, levels = keys[:-1], levels[:-1]
        return levels, {"series": keys, "time": times}
    only = levels[0]
    if times or not only.dtype.is_numeric() or plain_name(only.name) in SERIES_NAMES:
        return levels, {"time": times}
    counts = plain_name(only.name) in _TIMELIKE or (only.diff() > 0).all()
    return (levels, {"time": [only.name]}) if counts and not _has_time(cells) else ([], {})


def _keys(options: dict[str, Any]) -> set[str]:
    named = (options.get(role, []) for role in ("series", "time", "variable", "columns"))
    return {name for names in named for name in ([names] if isinstance(names, str) else names or [])}


def _has_time(cells: list[pl.Series]) -> bool:
    return any(plain_name(column.name) in TIME_NAMES or column.dtype.is_temporal() for column in cells)


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _column(name: str, column: Any) -> pl.Series:
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "c":
        raise InputError(f"Column {name!r} holds complex numbers. Give their real and imaginary parts.")
    if column.dtype.kind == "M" and (tz := getattr(column.dtype, "tz", None)):
        if zone := getattr(tz, "key", None) or getattr(tz, "zone", None):
            return _column(name, column.dt.tz_convert(None)).dt.convert_time_zone(zone)
        column = column.map(lambda stamp: stamp.isoformat(), na_action="ignore")  # a bare offset
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        values = column.to_numpy()
        unit = {"M": "M8[us]", "m": "m8[us]", "f": np.float64}.get(values.dtype.kind, values.dtype)
        return pl.Series(name, values.astype(unit, copy=False), nan_to_null=True)
    cells = column.astype(object).where(column.notna(), None).tolist()
    kinds = {type(cell) for cell in cells} - {type(None)}
    if kinds in ({int}, {float}, {bool}, {str}):
        return pl.Series(name, cells, strict=False)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)

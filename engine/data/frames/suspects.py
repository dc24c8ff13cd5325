"""Warn of what was read as a measurement and may be none: a time, an id, or a code for missing."""

from dataclasses import replace

import numpy as np

from engine.data.frames.errors import remedy
from engine.data.frames.options import ReadOptions
from engine.data.frames.reading import Doubt, Table
from engine.data.frames.roles import TIME_OR_ID_NAMES, familiar_names
from engine.data.notice import Notice
from engine.data.series import Array, Series, listed

_CODES = (-99, -99.9, -99.99, -200, -999, -999.9, -999.99, -9999, -99999, -32768, 999, 999.9, 9999, 99999)
_SAMPLE_CELLS = 1 << 18
_HEAD_ROWS = 100
_MOST_SCANNED = 8  # columns that are followed to their end


def with_suspicions(table: Table, options: ReadOptions, measured: frozenset[str] = frozenset()) -> Table:
    found = [
        None if options.columns else _possible_keys(table, measured),
        _possible_code(table.series, options),
    ]
    return replace(table, warnings=(*table.warnings, *filter(None, found)))


def _possible_keys(table: Table, measured: frozenset[str]) -> Notice | None:
    series, names = table.series, table.series.variables
    head = series.values[: min(_HEAD_ROWS, max(6, _SAMPLE_CELLS // len(names)))]
    moves = np.diff(head[: series.lengths[0]], axis=0)
    even = np.abs(moves - moves[:1]) < 0.01 * np.abs(moves[:1])
    suspect = np.count_nonzero(even, axis=0) == max(4, len(moves))
    for column in np.flatnonzero(_counts_up(head) & ~suspect)[:_MOST_SCANNED]:
        whole = series.values[:, column : column + 1]
        suspect[column] = len(whole) > 5 and _counts_up(whole)[0] and np.ptp(whole) > 0
    familiar = familiar_names(names)
    suspects = [
        name
        for name, counts in zip(names, suspect, strict=True)
        if counts
        or name.lower().endswith(("_id", " id"))
        or (name != "T" and familiar.get(name) in TIME_OR_ID_NAMES)
    ]
    if not (suspects := [name for name in suspects if name not in measured]):
        return None
    remedies = [remedy("leave them out", columns=[name for name in names if name not in suspects])][
        : len(names) <= 200
    ]
    if table.layout.shape != "array":
        first = suspects[0]
        if len(np.unique(head[:, names.index(first)])) < len(head):
            remedies.insert(
                0, remedy(f"tell the series apart by {first!r}", series=[*table.layout.series, first])
            )
        if not table.layout.time:
            remedies.insert(0, remedy(f"take {suspects[-1]!r} as the time", time=suspects[-1:]))
    return Doubt(
        "possible_key",
        f"{listed(suspects)} may be a time or an id, but was read as a variable. If so, name it in `time` "
        "or `series`, or leave it out of `columns`. If not, list the variables in `columns`.",
        tuple(each for each in remedies if all(each.options.values())),
    )


def _counts_up(values: Array) -> np.ndarray:
    """(n,) true for whole numbers that rise in runs, as ids do, or count and start again, as steps do."""
    moves = np.diff(values, axis=0)
    in_runs = (moves >= 0).all(axis=0) & (3 * np.count_nonzero(moves, axis=0) < len(values))
    restarts = ((moves == 1) | ((moves < -1) & (values[1:] == values[0]))).all(axis=0)
    return (in_runs | restarts) & (values == np.rint(values)).all(axis=0)


def _possible_code(series: Series, options: ReadOptions) -> Notice | None:
    """A usual code that stands further from the rest of its column than their whole range."""
    sample = series.values[:: min(len(series.values), 1 + series.values.size // _SAMPLE_CELLS)]
    for extremes in (np.fmin.reduce(sample), np.fmax.reduce(sample)):
        for column in np.flatnonzero(np.isin(extremes, _CODES))[: 4 * _MOST_SCANNED]:
            code = extremes[column]
            distances = np.abs(sample[:, column] - code)
            distances = distances[distances > 0]
            if len(distances) > 1 and distances.min() > np.ptp(distances) > 0:
                return Doubt(
                    "possible_missing_code",
                    f"Column {series.variables[column]!r} holds {code:g}, far from its other values. It was "
                    f"read as a measurement. If it marks a missing value, set `missing={code:g}`.",
                    (remedy("take it as missing", missing=[*options.missing, f"{code:g}"]),),
                )
    return None

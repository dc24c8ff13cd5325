"""Read data frames as an upload of them would be read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from engine.data.frames.columns import from_frame
from engine.data.frames.conversion import table_of
from engine.data.frames.errors import ReadError
from engine.data.frames.layout import Layout
from engine.data.frames.options import ReadLimits, ReadOptions
from engine.data.frames.reading import Reading, Table
from engine.data.frames.suggestions import read_or_suggest
from engine.data.frames.suspects import with_suspicions
from engine.data.frames.table import from_columns
from engine.data.notice import Notice
from engine.data.series import Series, listed
from engine.data.time import TimeAxis
from engine.errors import InputError

_REPEATED = ("series", "time", "columns", "missing")


def read_frame(frame: Any, **options: Any) -> Series:
    """A pandas or polars frame as series, with the options of an upload, such as `time="none"`."""
    for name in options.keys() & _REPEATED:
        given = options[name] if isinstance(options[name], list | tuple) else [options[name]]
        options[name] = [str(item) for item in given]
    try:
        ReadOptions(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"`{next(iter(problem['loc']), 'variable')}`: {problem['msg']}.") from None
    return _read(frame, options, (), keep_empty=False)


def read_frames(frames: Sequence[Any], measured: Sequence[str] = ()) -> Series:
    """One frame, or several whose columns are matched by name. `measured` columns are never keys."""
    try:
        parts = [_read(frame, {}, measured, keep_empty=len(frames) > 1) for frame in frames]
    except ReadError as error:
        raise ReadError(f"{error} Reading options go in `engine.read_frame(frame, …)`.") from None
    return parts[0] if len(parts) == 1 else _stacked(parts)


def _read(frame: Any, options: dict[str, Any], measured: Sequence[str], keep_empty: bool) -> Series:
    table, options = table_of(frame, options)
    if table.is_empty():
        raise InputError("The data are empty: every series needs at least one step and one variable.")
    limits = ReadLimits(max_cells=max(ReadLimits().max_cells, table.height * table.width))
    header = table.columns
    start = Reading(ReadOptions(), limits)
    columns = from_frame(table, header, start)
    # Names lose their stray spaces, but one that the caller uses stays as it is spelt.
    wanted = set(measured)
    spelt = {tidy: name for name, tidy in zip(header, columns.frame.columns, strict=True) if name in wanted}
    variables = frozenset(wanted | spelt.keys())

    def attempt(options: ReadOptions) -> Table:
        reading = Reading(
            options, limits, Layout(format="frame"), [*start.warnings], True, variables, keep_empty
        )
        return with_suspicions(from_columns(columns, reading), options, variables)

    read = read_or_suggest(attempt, ReadOptions(**options), warnings=False)
    names = tuple(spelt.get(name, name) for name in read.series.variables)
    return replace(
        read.series, variables=names, notices=tuple(Notice(w.code, w.message) for w in read.warnings)
    )


def _stacked(parts: list[Series]) -> Series:
    names = parts[0].variables
    for index, part in enumerate(parts):
        if differing := sorted(set(names) ^ set(part.variables)):
            raise InputError(
                f"Frames are matched by name, but only one of frames 0 and {index} has {listed(differing)}. "
                "Give each the same columns, with NaN where one was not measured."
            )
    lengths = np.concatenate([part.lengths for part in parts])
    common = [name for name in parts[0].labels if all(name in part.labels for part in parts)]
    notices = {notice.code: notice for part in reversed(parts) for notice in part.notices}
    return Series(
        np.concatenate([part.split(names).y for part in parts]),
        lengths,
        names,
        _joined([part.axis for part in parts], lengths),
        labels={name: tuple(label for part in parts for label in part.labels[name]) for name in common},
        transforms=parts[0].transforms,
        notices=tuple(notices.values()),
    )


def _joined(given: list[TimeAxis | None], lengths: np.ndarray) -> TimeAxis | None:
    axes = [axis for axis in given if axis]
    if len(axes) < len(given) or len({axis.kind for axis in axes}) > 1:
        return None
    grids = sorted((axis.grid for axis in axes if axis.grid), key=lambda grid: grid.sample_time)
    if grids and grids[-1].sample_time > 1.1 * grids[0].sample_time:
        raise InputError(
            f"One frame has a step of {grids[0]} and another of {grids[-1]}, so one model cannot serve both. "
            "Resample them to one step."
        )
    offsets = [axis.offsets for axis in axes if axis.offsets is not None]
    if len(offsets) < len(axes):
        joined = TimeAxis(np.concatenate([axis.wall for axis in axes]))
    else:
        zone = axes[0].zone if len({axis.zone for axis in axes}) == 1 else None
        joined = TimeAxis(np.concatenate([axis.stamps for axis in axes]), zone, np.concatenate(offsets))
    return joined.spaced(lengths)

"""`POST /v1/datasets?after=ID`, in a child process: reading further rows as a stored dataset's were read."""

from dataclasses import replace
from typing import Any

import numpy as np

from engine import InputError, Notice, Series
from engine.data.extension import Extension, Rules, extended
from service import intake, readers
from service.readers import Layout, ReadError, ReadLimits, ReadOptions, Table, TooLargeError
from service.storage.files import DatasetFiles

# The new file may have another format or shape than the old, so ever fewer of the old options are tried.
_OF_THE_TABLE = ("missing", "columns", "series", "time", "variable", "value", "dates")
_OF_THE_VALUES = ("missing",)
# These decide where rows go, which is for the dataset to say.
_PLACING = ("align", "gaps", "period")


def append_upload(
    files: DatasetFiles,
    options: ReadOptions,
    limits: ReadLimits,
    earlier: DatasetFiles,
    about: dict[str, Any],
) -> bytes:
    """As `intake.read_upload`, after the rows of the `earlier` dataset, whose record is `about`."""
    from engine.data.frames.arrays import cut_into_periods  # the API process never needs the parsers
    from engine.data.frames.reading import Reading

    old, layout = earlier.load(), Layout.model_validate(about["layout"])
    given = options.model_dump(exclude_defaults=True)
    if options.period not in (None, layout.period):
        raise InputError("`period` cannot be changed with `after`: the dataset's own applies. Leave it out.")
    if layout.period:
        old = _as_one_record(old)
    table, found = _read_after(files, old, layout, given, limits)
    reading = Reading(ReadOptions(period=layout.period), limits)
    series = cut_into_periods(found.series, reading)
    files.save(series)
    warnings = [notice for notice in table.warnings if notice.code not in ("absent_rows", "possible_key")]
    if found.blank_steps:
        message = f"{found.blank_steps:,} new steps have no row in the file, and are missing values."
        warnings.append(Notice("absent_rows", message))
    counts = {name: getattr(found, name) for name in ("added_steps", "filled_cells", "revised_cells")}
    return intake.described(
        series,
        options.name or about["name"],
        int(np.count_nonzero(np.isnan(series.values))),
        _grown(layout, table.layout, found),
        (*warnings, *reading.warnings),
        after={"dataset": about["id"], **counts},
    )


def _read_after(
    files: DatasetFiles, old: Series, layout: Layout, given: dict[str, Any], limits: ReadLimits
) -> tuple[Table, Extension]:
    known = {name: value for name, value in layout.options.items() if name not in _PLACING}
    if not old.named:
        known.pop("skip", None)  # with no names to check, it could drop rows unnoticed
    rules = Rules(
        keys=layout.series,
        aligned=layout.align == "time",
        close_gaps=layout.options.get("gaps") == "ignore",
        most_cells=limits.max_cells,
    )
    # Rows are read as they stand, and placed on the old grid afterwards.
    fixed = given | {"align": "position", "gaps": "ignore", "period": None}
    errors: list[InputError] = []
    for names in dict.fromkeys(
        tuple(n for n in known if n in kept) for kept in (known, _OF_THE_TABLE, _OF_THE_VALUES)
    ):
        try:
            options = ReadOptions(**{name: known[name] for name in names} | fixed)
            table = readers.read(files.values, options, limits, old.variables)
            return table, extended(
                old, table.series, replace(rules, some_columns=table.layout.shape == "melted")
            )
        except TooLargeError:
            raise
        except InputError as error:
            errors.append(error)
    raise next((error for error in errors if not isinstance(error, ReadError)), errors[0])


def _as_one_record(series: Series) -> Series:
    labels = {name: each[:1] for name, each in series.labels.items()}
    return replace(series, lengths=np.array([len(series.values)]), labels=labels)


def _grown(layout: Layout, new: Layout, found: Extension) -> Layout:
    """The first file's account, which later rows are read by, with what it says of the series brought up to date."""
    series, times = found.series, dict(layout.times)
    if series.axis is not None and times and not layout.period:
        longest = int(series.lengths.argmax()) if layout.align == "time" else 0
        last = int(series.lengths[: longest + 1].sum()) - 1
        times[int(series.lengths[longest]) - 1] = series.axis.take([last]).spelt()[0]
    names = list(dict.fromkeys([*layout.series_labels, *new.series_labels]))[: intake.MOST_LABELS]
    changes = {
        "times": times,
        "series_labels": names if layout.series_labels else [],
        "inserted_steps": layout.inserted_steps + found.blank_steps,
    }
    return layout.model_copy(update=changes)

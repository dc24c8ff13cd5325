"""Work on datasets that runs in a child process: reading, generating, checking and exporting."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

import engine
from engine.data.placement import times_of
from engine.data.series import row_offsets, row_steps
from service import readers
from service.errors import MemoryLimitError, in_units
from service.readers import ReadLimits, ReadOptions, TooLargeError
from service.results import to_csv, to_json
from service.storage.files import DatasetFiles, write_npy
from service.submissions import options_in

_BLOCK_CELLS = 1 << 20
MOST_LABELS = 1000  # series whose labels a description lists; `values` has them all


@dataclass(frozen=True)
class Selection:
    series: int | None
    columns: list[str]
    max_steps: int | None


def read_upload(files: DatasetFiles, options: ReadOptions, limits: ReadLimits) -> bytes:
    """Turn the upload, which lies at `files.values`, into a dataset's files. Returns its description."""
    table = readers.read(files.values, options, limits)
    files.save(table.series, verbatim=table.verbatim)
    return described(table.series, options.name, table.missing, table.layout, table.warnings)


def generate(files: DatasetFiles, options: engine.SyntheticOptions) -> bytes:
    series, truth = engine.generate(options)
    files.save(series, truth)
    name = f"{options.generator} generator, seed {options.seed}"
    return described(series, name, 0, readers.Layout(format="synthetic"), (), options)


def check_fit(files: DatasetFiles, options_json: str, limit: int) -> int:
    """Refuse what cannot be fitted, and return the bytes that the fit is expected to need."""
    options = options_in(options_json)
    data = files.load().split(options.variables, options.inputs)
    engine.check(data, options)
    if (needed := engine.memory_needed(data, options)) > limit:
        raise MemoryLimitError(
            f"This fit needs about {in_units(needed)} of memory, and the limit is {in_units(limit)} "
            "(`max_memory`). Fit fewer variables, steps, lags or states, or use a larger server."
        )
    return int(needed)


def write_values(
    target: Path, files: DatasetFiles, selection: Selection, format: str, max_cells: int
) -> None:
    series, stride = _selected(files.load(), selection)
    if (
        format != "csv"
        and len(series.lengths) * int(series.lengths.max()) * len(series.variables) > max_cells
    ):
        raise TooLargeError(
            "The series differ so much in length that padding them passes `max_cells`. Ask for `format=csv`, or "
            "for one `series`."
        )
    if format == "npy":
        write_npy(series.padded(), target)
        return
    with target.open("wb") as file:
        if format == "csv":
            _write_csv(file, series, selection.series or 0, stride)
        else:
            _write_json(file, series, stride)


def described(
    series: engine.Series,
    name: str | None,
    missing: int,
    layout: Any,
    warnings: Any,
    synthetic: Any = None,
    after: Any = None,
) -> bytes:
    shape = {"series": len(series.lengths), "steps": series.lengths.max(), "variables": series.variables}
    labels = {name: each[:MOST_LABELS] for name, each in series.labels.items()}
    rest = {
        "missing": missing,
        "labels": labels,
        "layout": layout,
        "warnings": warnings,
        "synthetic": synthetic,
        "after": after,
    }
    return to_json({"name": name, **shape, **rest})


def _selected(series: engine.Series, selection: Selection) -> tuple[engine.Series, int]:
    """The wanted part, and the stride between its steps."""
    values, lengths, names = series.values, series.lengths, series.variables
    axis, labels = series.axis, series.labels
    if (index := selection.series) is not None:
        if index >= len(lengths):
            raise engine.InputError(f"`series` cannot be {index}. Use 0 to {len(lengths) - 1}.")
        rows = slice(*row_offsets(lengths)[index : index + 2])
        values, lengths, axis = values[rows], lengths[index : index + 1], axis and axis.take(rows)
        labels = {name: each[index : index + 1] for name, each in labels.items()}
    stride = -(-int(lengths.max()) // selection.max_steps) if selection.max_steps else 1
    if stride > 1:
        kept = row_steps(lengths) % stride == 0
        values, lengths, axis = values[kept], -(-lengths // stride), axis and axis.take(kept)
    if selection.columns:
        try:
            data = engine.Series(values, lengths, names).split(selection.columns)
        except engine.InputError as error:
            raise engine.InputError(
                f"`columns`:{str(error).partition('`:')[2] or ' one is repeated.'}"
            ) from None
        values, names = data.y, data.variables
    return engine.Series(values, lengths, names, axis, labels=labels), stride


def _write_json(file: IO[bytes], series: engine.Series, stride: int) -> None:
    padded = series.padded()
    steps = np.arange(padded.shape[1]) * stride
    about = {
        "variables": series.variables,
        "steps": steps,
        "times": times_of(series),
        "labels": series.labels,
    }
    file.writelines([memoryview(to_json(about))[:-1], b',"values":['])
    height = max(1, _BLOCK_CELLS // padded[0].size)
    for first in range(0, len(padded), height):
        file.writelines([b"," if first else b"", memoryview(to_json(padded[first : first + height]))[1:-1]])
    file.write(b"]}")


def _write_csv(file: IO[bytes], series: engine.Series, first_series: int, stride: int) -> None:
    import polars as pl  # the API process imports this module for its names alone

    taken = set(series.variables)
    file.write(
        to_csv([*(name + "_" * (name in taken) for name in ("series", "step")), *series.variables], [])
    )
    owners = first_series + np.repeat(np.arange(len(series.lengths)), series.lengths)
    places = pl.DataFrame({"series": owners, "step": row_steps(series.lengths) * stride})
    height = max(1, 4 * _BLOCK_CELLS // len(series.variables))
    for first in range(0, len(owners), height):
        cells = pl.from_numpy(series.values[first : first + height], orient="row").fill_nan(None)
        text = (
            places.slice(first, height).hstack(cells).write_csv(include_header=False, line_terminator="\r\n")
        )
        file.write(text.encode())

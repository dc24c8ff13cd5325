"""Leave out the rows of a table that are not data: totals and notes at its foot, and empty rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from engine.data.frames.cells import Kind, is_row_title, kind_of
from engine.data.frames.columns import Columns, blank_rows
from engine.data.frames.errors import ReadError, Suggestion
from engine.data.frames.reading import Reading

_TOTALS = {
    *("total", "totals", "grand total", "sum", "count", "mean", "average", "avg", "median"),
    *("min", "max", "minimum", "maximum", "std", "stdev", "stddev", "std dev", "sd", "standard deviation"),
    *("summe", "gesamt", "mittelwert", "durchschnitt", "somme", "moyenne"),
}
# The codes of FRED-MD and FRED-QD, from 1.
_TRANSFORMS = (
    *("none", "difference", "second-difference", "log", "log-difference", "second-log-difference"),
    "growth-difference",
)
_LONGEST_FOOT = 20
# Programs write these, with data only.
_EXACT_FORMATS = (
    "parquet",
    "arrow",
    "json",
    "jsonl",
    "npy",
    "npz",
    "frame",
    "mat",
    "hdf5",
    "dta",
    "sav",
    "rds",
)


def trim(columns: Columns, reading: Reading) -> tuple[Columns, np.ndarray]:
    """The table down to its last row of data, and where it has empty rows above that."""
    while _opens_with_description(columns.frame):
        skip_description(int(columns.rows[0]), columns.frame.columns, columns.frame.row(0), reading)
        columns = replace(columns, frame=columns.frame[1:], rows=columns.rows[1:])
    blank = blank_rows(columns.frame)
    filled = np.flatnonzero(~blank)
    footer = 0 if reading.layout.format in ("csv", "tsv", "text") else reading.options.footer or 0
    end = max(0, len(filled) - footer)  # a text file has lost its footer already
    while end > max(1, len(filled) - _LONGEST_FOOT) and _is_foot(
        columns.frame, int(filled[end - 1]), reading
    ):
        end -= 1
    if not end:
        raise ReadError("The file holds no rows of data.")
    if foot := columns.rows[filled[end:]].tolist():
        reading.skip_rows(foot)
        reading.warn(
            "skipped_row", f"The rows from {foot[0]} on were taken for totals or notes, and left out."
        )
    height = filled[end - 1] + 1 if foot or reading.layout.format not in _EXACT_FORMATS else len(blank)
    return replace(columns, frame=columns.frame.head(height), rows=columns.rows[:height]), blank[:height]


def skip_description(
    number: int, names: Sequence[str], row: Sequence[Any], reading: Reading, *remedies: Suggestion
) -> None:
    """Leave out a row of units or codes, and keep what it advises."""
    cells = ["" if cell is None else str(cell).strip() for cell in row]
    if cells[0].lower().rstrip(":") == "transform":
        known = {str(code): name for code, name in enumerate(_TRANSFORMS, 1)}
        codes = zip(names, (cell.removesuffix(".0") for cell in cells), strict=False)
        reading.layout.transforms = {name: known[code] for name, code in codes if code in known}
    reading.skip_rows([number])
    shown = ", ".join(cell[:20] for cell in cells[:4])
    reading.warn(
        "skipped_row", f"Row {number} ({shown}) was taken to describe the columns, and left out.", *remedies
    )


def _opens_with_description(frame: pl.DataFrame) -> bool:
    """A table that another program has read may still hold such a row, above its dates."""
    first = [str(cell) for cell in frame.to_series(0).head(4)]
    return len(first) > 1 and is_row_title(first[0]) and kind_of(first[-1]) is Kind.VALUE


def without_empty_rows(columns: Columns, blank: np.ndarray, reading: Reading) -> Columns:
    """With no time column an empty row may be a step. To drop it would join steps that never met."""
    if reading.options.gaps == "ignore":
        return columns.keep(~blank)
    if blank.any() and reading.layout.format not in _EXACT_FORMATS:
        reading.warn(
            "empty_rows",
            f"{blank.sum():,} empty rows, from row {columns.rows[blank.argmax()]}, were read as steps with "
            "no values. If they only space the table out, set `gaps=ignore`.",
        )
    if 0 < 4 * np.count_nonzero(jumps := np.diff(columns.rows) > 1) < len(jumps):
        reading.warn(
            "joined_blocks",
            f"The steps run on across the empty line or comment below row {columns.rows[jumps.argmax()]}. "
            "If another series starts there, set `period`, or add a column that names the series.",
        )
    return columns


def _is_foot(frame: pl.DataFrame, index: int, reading: Reading) -> bool:
    if frame.width == 1 or reading.layout.format in _EXACT_FORMATS:
        return False
    cells = [(j, cell) for j, cell in enumerate(frame.row(index)) if cell is not None and str(cell).strip()]
    position, first = cells[0]
    if not isinstance(first, str) or kind_of(first, reading.missing_words) is not Kind.WORD:
        return False
    if len(cells) > 1 and first.strip(" :").lower() not in _TOTALS:
        return False
    return (frame.to_series(position) == first).sum() == 1

"""CSV, TSV and padded text. A regular file is one typed read; any other is checked row by row."""

import mmap
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from engine.data.frames.cells import Kind, is_comment, kind_of
from engine.data.frames.columns import Columns, blank_rows
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.numbers import evident_mark, points_may_group
from engine.data.frames.reading import Reading
from engine.data.frames.roles import possible_labels, possible_times
from service.readers.heading import Heading, find_heading
from service.readers.text import SEPARATORS, TextFile, find_separator, first_lines, split

_BATCH_CELLS = 1 << 20
_SCAN_BYTES = 1 << 18


@dataclass(frozen=True)
class _Body:
    """The part of a file below its heading."""

    file: TextFile
    separator: str
    heading: Heading
    lines_above: int
    bytes_above: int
    sample: list[list[str]]


@dataclass(frozen=True)
class _Types:
    schema: dict[str, type[pl.DataType]]
    missing: list[str]
    mark: str | None = None


def read_delimited(file: TextFile, reading: Reading) -> Columns:
    lines = first_lines(file, reading.options.skip or 0)
    separator = find_separator(lines, reading)
    reading.layout.separator = next(name for name, mark in SEPARATORS.items() if mark == separator)
    reading.layout.format = {"\t": "tsv", " ": "text"}.get(separator, "csv")
    reading.allow_cells(max((line.count(separator) for line in lines if separator != " "), default=0))
    reader, rows, ends = split(lines, separator), list[list[str]](), [0]
    for row in reader:
        rows.append([] if not rows and lines[0].lstrip('"').startswith("sep=") else row)
        ends.append(reader.line_num)
    if separator == " ":
        _rejoin_names(rows, lines, ends)
    heading = find_heading(rows, reading)
    if len(heading.names) == 1:  # nothing is separated, so nothing hints at the decimal mark
        reading.layout.separator = None
    above = ends[heading.start]
    size_above = len("".join(lines[:above]).encode(file.encoding))
    body = _Body(file, separator, heading, above, size_above, rows[heading.start :])
    plain_lines = not file.encoding.startswith("utf-16") and not any(line.endswith("\r") for line in lines)
    frame = (
        _read_regular(body, reading)
        if plain_lines and not (reading.options.encoding or reading.options.footer)
        else None
    )
    if frame is None:
        return _read_row_by_row(body, reading)
    return Columns(frame, np.arange(above + 1, above + 1 + frame.height), heading.unnamed)


def _rejoin_names(rows: list[list[str]], lines: list[str], ends: list[int]) -> None:
    """In padded text a name may hold a space, as `Time (s)` does, if wider gaps part the names."""
    filled = [row for row in rows if row]
    width = len(filled[len(filled) // 2]) if filled else 0
    for index, row in enumerate(rows):
        if len(row) > width > 1 and not is_comment(row):
            names = re.split(r"\s{2,}|\t", lines[ends[index]].strip())
            if len(names) == width and Kind.VALUE not in map(kind_of, names):
                rows[index] = names


def _read_regular(body: _Body, reading: Reading) -> pl.DataFrame | None:
    """The table, if each line is a row with a cell for every column."""
    width = len(body.heading.names)
    with body.file.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        tail = data[max(body.bytes_above, len(data) - 1000) :]
        span = range(body.bytes_above, len(data) - len(tail) + len(tail.rstrip(b"\r\n")))
        height = _count(data, span, "\n") + 1
        if height * width > len(span) + 1:
            return None
        reading.allow_cells(height * width)
        if any(row and (len(row) != width or is_comment(row)) for row in body.sample):
            return None
        as_text = _Types(dict.fromkeys(body.heading.names, pl.String), [])
        for types in (_guess_types(body, data, reading), as_text):
            frame = _read_typed(body, types, height, reading) if types else None
            if types and frame is not None:
                # polars pads a short row in silence, and that leaves a null in the last column.
                padded = frame.to_series(width - 1).has_nulls()
                if padded and _count(data, span, body.separator) != height * (width - 1):
                    return None
                reading.layout.decimal = types.mark
                return frame
    return None


def _count(data: mmap.mmap, span: range, character: str) -> int:
    view = np.frombuffer(data, np.uint8)[span.start : span.stop]
    blocks = range(0, len(view), _SCAN_BYTES)
    return sum(int(np.count_nonzero(view[at : at + _SCAN_BYTES] == ord(character))) for at in blocks)


def _guess_types(body: _Body, data: mmap.mmap, reading: Reading) -> _Types | None:
    """Numbers for the columns whose first cells are plain numbers, if they can be read in only one way."""
    names = body.heading.names
    cells = pl.Series([cell for row in body.sample for cell in row], dtype=pl.String)
    mark = reading.options.decimal or evident_mark(cells)
    if mark is None and points_may_group(cells, np.arange(len(cells)) % len(names), reading.layout.separator):
        return None
    # With decimal commas polars would still read 1.234 as a fraction.
    if mark == "comma" and (body.separator == "," or data.find(b".", body.bytes_above) >= 0):
        return None
    numbers = (cells.str.replace(",", ".") if mark == "comma" else cells).cast(pl.Float64, strict=False)
    spelled = numbers.is_null() & cells.str.to_lowercase().is_in(reading.missing_words)
    numeric: Any = (numbers.is_not_null() | spelled).to_numpy().reshape(-1, len(names)).all(axis=0)
    schema: dict[str, type[pl.DataType]] = {
        name: pl.Float64 if plain else pl.String for name, plain in zip(names, numeric, strict=True)
    }
    # Floats would round long counts and merge labels such as 1.1 and 1.10.
    for name in possible_times(names, reading.options):
        whole = all(row[names.index(name)].isdigit() for row in body.sample if row)
        schema[name] = pl.Int64 if whole else schema[name]
    schema.update(dict.fromkeys(possible_labels(names, reading.options), pl.String))
    return _Types(schema, [word for word in cells.filter(spelled).unique() if word], mark)


def _read_typed(body: _Body, types: _Types, height: int, reading: Reading) -> pl.DataFrame | None:
    try:
        frame = pl.read_csv(
            body.file.path,
            glob=False,
            has_header=False,
            skip_lines=body.lines_above,
            separator=body.separator,
            schema=types.schema,
            null_values=types.missing or None,
            decimal_comma=types.mark == "comma",
        ).head(height)
    except pl.exceptions.PolarsError:
        return None
    first = frame.to_series(0)
    if frame.height != height or (first.dtype == pl.String and first.str.contains(r"^\s*(#|%|//)").any()):
        return None
    if body.separator == " " and any(frame.null_count().row(0)):
        return None
    if types.missing:  # NA may be a label, and a row of NA is not an empty row
        labels = possible_labels(frame.columns, reading.options)
        if any(frame[name].has_nulls() for name in labels) or blank_rows(frame).any():
            return None
    text = (frame[name] for name, dtype in types.schema.items() if dtype is pl.String)
    return None if any(column.str.starts_with(' "').any() for column in text) else frame


def _read_row_by_row(body: _Body, reading: Reading) -> Columns:
    schema = dict.fromkeys(body.heading.names, pl.String)
    numbers: list[int] = []
    rows, parts = _checked_rows(body, numbers, reading), []
    while batch := list(islice(rows, max(1, _BATCH_CELLS // len(schema)))):
        reading.allow_cells(len(numbers) * len(schema), "The file holds at least")
        parts.append(pl.DataFrame(batch, schema=schema, orient="row"))
    if not parts:
        raise ReadError("The file holds no rows of data.")
    return Columns(pl.concat(parts), np.array(numbers), body.heading.unnamed)


def _checked_rows(body: _Body, numbers: list[int], reading: Reading) -> Iterator[list[str]]:
    """Rows of the table's width, without blank lines and comments. Their line numbers go to `numbers`."""
    names, width = body.heading.names, len(body.heading.names)
    needed = max((j + 1 for j, name in enumerate(names) if name not in body.heading.unnamed), default=width)
    if reading.layout.header_row is None and not any(row[-1].strip() for row in body.sample if row):
        needed -= 1
    reader, comments = split(islice(body.file.lines(), body.lines_above, None), body.separator), []
    held, footer = deque[tuple[int, list[str]]](), reading.options.footer or 0
    for row in reader:
        number = body.lines_above + reader.line_num
        if is_comment(row) and (len(row) != width or Kind.VALUE not in map(kind_of, row)):
            comments.append(number)
        elif len(row) == width or (width == 1 and not footer) or any(map(str.strip, row)):
            held.append((number, row))
            if len(held) > footer:
                number, row = held.popleft()
                numbers.append(number)
                yield row if len(row) == width else _fitted(row, width, needed, number, footer)
    reading.skip_rows([*comments, *(number for number, _ in held)])


def _fitted(row: list[str], width: int, needed: int, number: int, footer: int) -> list[str]:
    """Add or drop empty cells at the end. With a cell too few or too many, no value's column is known."""
    if row and not any(kind_of(cell) is Kind.VALUE for cell in row) and kind_of(row[0]) is Kind.WORD:
        row = [" ".join(row)]  # a note, which is left out if it stands below the data
    elif (row and len(row) < needed) or any(map(str.strip, row[width:])):
        raise ReadError(
            f"Row {number} has {len(row)} cells, and the table has {width} columns. The file may be cut "
            "short, or a cell may hold the separator without quotes.",
            *[remedy("leave out the last row", footer=footer + 1)] * (len(row) < needed),
        )
    return (row + [""] * width)[:width]

"""JSON and JSON Lines: a nested array, rows as objects, an object of columns, or `{values, variables}`."""

import re
from itertools import chain, repeat
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from engine.data.frames.arrays import check_axes, from_array, from_arrays
from engine.data.frames.cells import Kind, is_date_or_clock, kind_of
from engine.data.frames.columns import Columns, find_names, from_frame
from engine.data.frames.errors import ReadError, TooLargeError, remedy
from engine.data.frames.reading import Reading, Table
from engine.data.frames.table import from_columns
from engine.data.series import Array, listed
from service.readers.text import TextFile

_OPENING = re.compile(r"""\s*(\{\s*(["'}]|\w+\s*:)|\[\s*([\[{"\]]|[-\d.eE+]+\s*[,\]]|null|NaN|true|false))""")
_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)")
_FAULT = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_ADVICE = {
    "EOF": "It may be cut short, or a bracket or quote is never closed.",
    "trailing characters": "Put several records in one list, or each on a line of its own with no comma after.",
    "key must be": "Names need double quotes.",
    "control character": "A quote is never closed.",
    "expected": "Text needs double quotes, a missing value is `null`, and commas part the items.",
}
_ESCAPE, _STRING = re.compile(rb"\\.", re.DOTALL), re.compile(rb'"[^"]*+"?')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_BLOCK_BYTES = 1 << 20


def is_json(file: TextFile) -> bool:
    with file.open() as text:
        return bool(_OPENING.match(text.read(4096)))


def read_json(file: TextFile, reading: Reading) -> Table:
    with file.open() as text:
        data = text.read().encode()
    _check_structure(data, reading)
    if reading.options.format == "jsonl" or _is_json_lines(data):
        reading.layout.format = "jsonl"
        lines = enumerate(data.splitlines(), 1)
        return _from_list([_parse(line, n) for n, line in lines if line.strip()], None, reading)
    reading.layout.format = "json"
    document = _parse(data)
    return (
        _from_object(document, reading) if isinstance(document, dict) else _from_list(document, None, reading)
    )


def _is_json_lines(data: bytes) -> bool:
    """Whether the first line closes all that it opens, and more follows."""
    line = _FIRST_LINE.match(data)
    assert line
    if not re.compile(rb"\S").search(data, line.end()):
        return False
    marks = _structure(line[1])
    return marks.count(b"[") + marks.count(b"{") == marks.count(b"]") + marks.count(b"}")


def _structure(data: bytes) -> bytes:
    """The brackets and commas that stand outside strings."""
    # Most strings are empty once only the structure is left, and need no regular expression.
    return _STRING.sub(b"", _ESCAPE.sub(b"", data).translate(None, _NOT_STRUCTURE).replace(b'""', b""))


def _check_structure(data: bytes, reading: Reading) -> None:
    """Apply the limits before any object is built."""
    marks = _structure(data)
    reading.allow_cells(marks.count(b","), "The file holds at least")
    brackets = np.frombuffer(marks.replace(b",", b""), np.uint8)
    depth = 0
    for at in range(0, len(brackets), _BLOCK_BYTES):
        block = brackets[at : at + _BLOCK_BYTES]
        depths = depth + np.cumsum(np.where((block == ord("[")) | (block == ord("{")), 1, -1))
        if depths.max() > reading.limits.max_nesting:
            raise TooLargeError(
                f"The JSON is nested deeper than the limit of {reading.limits.max_nesting} (`max_nesting`), "
                "or its brackets are never closed."
            )
        depth = depths[-1]


def _parse(data: bytes, first_line: int = 1) -> Any:
    try:
        return from_json(data, allow_inf_nan=True)  # Python writes NaN, which strict parsers refuse
    except ValueError as error:
        if not (fault := _FAULT.fullmatch(str(error))):
            raise
        cause, line, column = fault[1], first_line + int(fault[2]) - 1, fault[3]
        advice = next((advice for start, advice in _ADVICE.items() if cause.startswith(start)), "Mend it.")
        raise ReadError(f"Line {line} is not valid JSON, at column {column}: {cause}. {advice}") from error


def _from_object(document: dict[str, Any], reading: Reading) -> Table:
    lists = [key for key, value in document.items() if isinstance(value, list)]
    tables = [key for key in lists if document[key] and isinstance(document[key][0], list | dict)]
    if reading.options.key:
        tables = find_names(reading.options.key, lists, "key")
    elif "values" in tables or ("values" in lists and set(lists) <= {"values", "variables"}):
        tables = ["values"]
    if len(tables) > 1:
        each = (remedy(f"read {key!r}", key=[key]) for key in tables[:20])
        raise ReadError(f"The file holds {listed(tables)}, and `key` must choose one.", *each)
    if not tables:
        return from_columns(_from_column_object(document, reading), reading)
    reading.layout.key = tables[0]
    rows, names = document[tables[0]], document.get("variables", document.get("columns"))
    if names is not None and not (
        isinstance(names, list) and all(isinstance(name, str | int) for name in names)
    ):
        raise ReadError("`variables` must be a list of names.")
    if "columns" in document and names:  # a table, as pandas splits it
        cells = _transposed(rows, len(names))
        index = [document["index"]] if "index" in lists else []
        return from_columns(_columns([""] * len(index) + names, index + cells, reading), reading)
    return _from_list(rows, None if names is None else [str(name) for name in names], reading)


def _from_column_object(document: dict[str, Any], reading: Reading) -> Columns:
    """`{name: [cells]}`, or pandas' `{name: {row: cell}}` and `{row: {name: cell}}`."""
    if document and all(isinstance(column, dict) for column in document.values()):
        names, index = list(document), list(dict.fromkeys(chain.from_iterable(document.values())))
        reading.allow_cells(len(index) * len(names))
        cells = [[column.get(row) for row in index] for column in document.values()]
        outer, inner, wide = _row_likeness(names), _row_likeness(index), len(names) > len(index)
        if outer > inner and (wide or outer == 2):
            names, index, cells = index, names, _transposed(cells, len(index))
        elif outer == inner and wide:
            check_axes(len(index), len(names), reading)
        dated = all(row.isdigit() and len(row) > 11 for row in index)  # milliseconds since 1970
        return _columns(["timestamp" if dated else "", *names], [index, *cells], reading)
    lists = {name: column for name, column in document.items() if isinstance(column, list)}
    if not lists:
        raise ReadError("The JSON object holds no list. Send `{values, variables}`, or a list of rows.")
    return _columns(list(lists), list(lists.values()), reading)


def _row_likeness(keys: list[str]) -> int:
    """2 for dates, 1 for other numbers, and 0 for names."""
    first = keys[:20]
    if all(is_date_or_clock(key) or (key.isdigit() and len(key) > 9) for key in first):
        return 2
    return all(kind_of(key) is Kind.VALUE for key in first)


def _from_list(items: Any, names: list[str] | None, reading: Reading) -> Table:
    if not isinstance(items, list) or not items:
        raise ReadError(
            "The JSON holds no data. Send a nested array, a list of rows or `{values, variables}`."
        )
    first = items[0]
    if isinstance(first, dict):
        return from_columns(_from_records(items, reading), reading)
    if isinstance(first, list) and first and isinstance(first[0], list):
        arrays = [_array(item, f"Series {index}", reading) for index, item in enumerate(items)]
        if len({array.shape for array in arrays}) > 1:
            return from_arrays(arrays, reading, names)
        return from_array(np.stack(arrays), reading, names)
    options = reading.options
    if isinstance(first, list) and (
        options.series or options.time or options.variable or str in map(type, first)
    ):
        return from_columns(_from_rows(items, names, reading), reading)
    if isinstance(first, list) and options.axes == "series,time":
        arrays = [_array(item, f"Series {index}", reading) for index, item in enumerate(items)]
        return from_arrays(arrays, reading, names)
    return from_array(_array(items, "The array", reading), reading, names)


def _from_rows(rows: list[Any], names: list[str] | None, reading: Reading) -> Columns:
    """Rows as lists with text in them. The first is a header if it is all text and the second is not."""
    headed = reading.options.header
    if headed is None and len(rows) > 1 and isinstance(rows[1], list):
        headed = set(map(type, rows[0])) == {str} and all(not cell[:1].isdigit() for cell in rows[0])
    if headed and names is None:
        names, rows = rows[0], rows[1:]
    reading.named = bool(names)
    names = names or [f"x{j + 1}" for j in range(len(rows[0]))]
    return _columns(names, _transposed(rows, len(names)), reading)


def _from_records(records: list[Any], reading: Reading) -> Columns:
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ReadError(f"Row {number} is not an object, as the first row is.")
    names = list(dict.fromkeys(chain.from_iterable(records)))
    reading.allow_cells(len(records) * len(names))
    return _columns(names, [list(map(dict.get, records, repeat(name))) for name in names], reading)


def _transposed(rows: list[Any], width: int) -> list[list[Any]]:
    _check_rows(rows, width, "The table")
    return [[row[j] for row in rows] for j in range(width)]


def _check_rows(rows: list[Any], width: int, where: str) -> None:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            raise ReadError(f"{where}: row {number} is not a list of {width} values, as the others are.")


def _columns(names: list[Any], cells: list[list[Any]], reading: Reading) -> Columns:
    for name, column in zip(names, cells, strict=True):
        if len(column) != len(cells[0]):
            raise ReadError(f"{name!r} has {len(column)} values, and {names[0]!r} has {len(cells[0])}.")
    frame = pl.DataFrame([_column(str(j), column) for j, column in enumerate(cells)])
    return from_frame(frame, [str(name) for name in names], reading)


def _column(name: str, cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types == {int} and max(abs(cell or 0) for cell in cells) < 2**63:
        return pl.Series(name, cells, pl.Int64)
    if float in types and types <= {int, float}:
        return pl.Series(name, np.array(cells, dtype=float), nan_to_null=True)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def _array(items: Any, where: str, reading: Reading) -> Array:
    try:
        return np.array(items, dtype=float)
    except (ValueError, TypeError, OverflowError):
        if not isinstance(items, list):
            raise ReadError(f"{where} is not a list of rows.") from None
    rows = items if isinstance(items[0], list) else [[item] for item in items]
    _check_rows(rows, len(rows[0]), where)
    cells = [
        [_number(cell, where, i, j, reading) for j, cell in enumerate(row)] for i, row in enumerate(rows)
    ]
    return np.array(cells) if rows is items else np.array(cells).ravel()


def _number(cell: Any, where: str, row: int, column: int, reading: Reading) -> float:
    if cell is None or str(cell).strip().lower() in reading.missing_words:
        return np.nan
    try:
        return float(cell)
    except (ValueError, TypeError, OverflowError):
        raise ReadError(
            f"{where}: row {row + 1}, column {column + 1} holds {str(cell)[:60]!r}, which is not a number.",
            remedy("take it as missing", missing=[*reading.options.missing, str(cell)]),
        ) from None

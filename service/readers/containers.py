"""Files that hold arrays and tables by name: which of them are the data, and how several go side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.data.frames.arrays import from_array, from_arrays, in_order
from engine.data.frames.columns import find_names, from_frame
from engine.data.frames.conversion import table_of
from engine.data.frames.errors import ReadError, remedy
from engine.data.frames.reading import Reading, Table
from engine.data.frames.table import from_columns
from engine.data.series import listed


@dataclass(frozen=True)
class Entry:
    shape: tuple[int, ...]
    load: Callable[[], Any]  # gives an array, a list with an array for each series, or a data frame
    whole: bool = False  # a table or a list of series, whatever its shape

    @classmethod
    def of(cls, value: Any) -> "Entry":
        shape = (len(value), *value[0].shape) if isinstance(value, list) else value.shape
        return cls(shape, lambda: value, not isinstance(value, np.ndarray))


def read_entries(entries: dict[str, Entry], reading: Reading, names: Sequence[str] | None = None) -> Table:
    keys = _named(entries, reading) or _obvious(entries, reading)
    reading.layout.key = (keys if len(keys) > 1 else keys[0]) or None
    reading.allow_cells(sum(prod(entries[key].shape) for key in keys))
    if len(keys) == 1:
        return from_value(entries[keys[0]].load(), reading, names)
    short = [key.rpartition(".")[2] for key in keys]
    titles = short if len(set(short)) == len(keys) else keys
    return _side_by_side(
        {title: entries[key].load() for title, key in zip(titles, keys, strict=True)}, reading
    )


def from_value(value: Any, reading: Reading, names: Sequence[str] | None = None) -> Table:
    if isinstance(value, list):
        return from_arrays(value, reading, names)
    if isinstance(value, np.ndarray) and not (value.dtype.names and value.ndim == 1):
        return from_array(value, reading, names)
    if isinstance(value, np.ndarray):
        frame = pl.DataFrame([_column(name, value[name]) for name in value.dtype.names or ()])
    else:
        frame = table_of(value, {})[0]
    return from_columns(from_frame(frame, frame.columns, reading), reading)


def _named(entries: dict[str, Entry], reading: Reading) -> list[str]:
    """The name of a struct or a group stands for its arrays."""
    keys = []
    for given in reading.options.key:
        key = given if given in entries else given.strip("/").replace("/", ".")
        inner = [
            name for name, entry in entries.items() if name.startswith(f"{key}.") and prod(entry.shape) > 1
        ]
        keys += inner if inner and key not in entries else find_names([key], list(entries), "key")
    return list(dict.fromkeys(keys))


def _obvious(entries: dict[str, Entry], reading: Reading) -> list[str]:
    """The only entry that could be the data."""
    sized = sorted(
        (key for key in entries if prod(entries[key].shape) > 1), key=lambda k: -prod(entries[k].shape)
    )
    matrices = [
        key for key in sized if entries[key].whole or sum(size > 1 for size in entries[key].shape) > 1
    ]
    # A small matrix beside larger vectors is a setting, and not the data.
    if len(matrices) == 1 and matrices[0] != sized[0]:
        matrices = sized
    candidates = ["values"] if "values" in entries else matrices or sized or list(entries)
    if not candidates:
        raise ReadError("The file holds no array of numbers. Save the data as a full matrix or a table.")
    steps = max(entries[candidates[0]].shape, default=1)
    alike = [key for key in entries if key in sized and steps in entries[key].shape]
    together = [remedy(f"read {listed(alike)} side by side", key=alike)] * (1 < len(alike) <= 1000)
    if len(candidates) > 1:
        held = ", ".join(f"{key!r} ({' × '.join(map(str, entries[key].shape))})" for key in candidates[:20])
        each = (remedy(f"read {key!r}", key=[key]) for key in candidates[:20])
        raise ReadError(f"The file holds {held}, and `key` must choose.", *together, *each)
    # A vector as long as the matrix may be an input or an output, which must not be lost in silence.
    if others := [key for key in sized if key not in candidates]:
        reading.warn(
            "other_arrays", f"The file also holds {listed(others)}. `key` chooses the arrays.", *together
        )
    return candidates


def _side_by_side(values: dict[str, Any], reading: Reading) -> Table:
    """The columns of `y` are y1, y2, … Those of one record make a table, so one of them may be its time."""
    if not all(isinstance(value, np.ndarray) and not value.dtype.names for value in values.values()):
        if (
            not all(isinstance(value, list) for value in values.values())
            or len(set(map(len, values.values()))) > 1
        ):
            raise ReadError("Only arrays, or lists of as many series, go side by side. Give `key` once.")
        records = [
            _joined(dict(zip(values, parts, strict=True)), reading)
            for parts in zip(*values.values(), strict=True)
        ]
        turned = reading.options.axes in ("variable,time", "series,variable,time")
        arrays = [np.array(columns) if turned else np.array(columns).T for _, columns in records]
        return from_arrays(arrays, reading, records[0][0])
    if any(value.ndim > 2 for value in values.values()) or "series" in (reading.options.axes or ""):
        parts = {key: in_order(value, reading) for key, value in values.items()}
        _require_one_length({key: part.shape[:2] for key, part in parts.items()})
        names = [name for key, part in parts.items() for name in _numbered(key, part.shape[2])]
        axes, options = reading.layout.axes, reading.options
        reading.options = options.model_copy(update={"axes": None})
        table = from_array(np.concatenate(list(parts.values()), axis=2), reading, names)
        table.layout.axes = table.layout.options["axes"] = axes
        return table
    names, columns = _joined(values, reading)
    reading.layout.axes = reading.options.axes or "time,variable"
    frame = pl.DataFrame([_column(str(j), column) for j, column in enumerate(columns)])
    return from_columns(from_frame(frame, names, reading), reading)


def _joined(values: dict[str, NDArray[Any]], reading: Reading) -> tuple[list[str], list[NDArray[Any]]]:
    turned = (reading.options.axes or "").endswith("variable,time")
    rows = {
        key: v.reshape(1, -1) if v.ndim < 2 or v.shape[1] == 1 else v if turned else v.T
        for key, v in values.items()
    }
    _require_one_length({key: part.shape[1:] for key, part in rows.items()})
    names = [name for key, part in rows.items() for name in _numbered(key, len(part))]
    return names, [row for part in rows.values() for row in part]


def _require_one_length(shapes: dict[str, tuple[int, ...]]) -> None:
    if len(set(shapes.values())) > 1:
        held = ", ".join(
            f"{key!r} has {' × '.join(map(str, shape))}" for key, shape in list(shapes.items())[:20]
        )
        turn = remedy("take each row as a variable", axes="variable,time")
        raise ReadError(f"Arrays side by side need the same steps, but {held}.", turn)


def _numbered(key: str, count: int) -> list[str]:
    return [key] if count == 1 else [f"{key}{j + 1}" for j in range(count)]


def _column(name: str, cells: NDArray[Any]) -> pl.Series:
    if cells.dtype.kind == "c" or cells.ndim > 1:
        raise ReadError("A column holds complex numbers or arrays. Save one real number in each cell.")
    kinds: dict[str, Any] = {"S": str, "O": str, "M": "M8[us]", "m": "m8[us]"}
    return pl.Series(name, cells.astype(kinds.get(cells.dtype.kind) or cells.dtype.newbyteorder("=")))

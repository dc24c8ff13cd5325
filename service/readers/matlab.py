"""MAT files of every version: matrices, structs, tables, and cell arrays with one matrix for each series."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import matio
import numpy as np
from numpy.typing import NDArray

from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading, Table
from service.readers.containers import Entry, read_entries
from service.readers.hdf import own_datasets

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED, _COMPLEX = 14, 15, 0x800
_NUMBER_TYPES = (*range(1, 8), 9, 12, 13, 16, 17, 18)
_BLOCK_BYTES = 1 << 14


def read_mat(path: Path, reading: Reading) -> Table:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            reading.allow_unpacked(sum(data.nbytes for data in own_datasets(file, reading)))
    _check_elements(path, reading)
    with warnings.catch_warnings(action="ignore"):  # of each kind of object that it leaves as it is
        contents = matio.load_from_mat(path)
    named = {name: value for name, value in contents.items() if not name.startswith("__")}
    return read_entries(dict(_entries(named, "", reading)), reading)


def _entries(value: Any, key: str, reading: Reading) -> Iterator[tuple[str, Entry]]:
    """Every array and table, by its path. The elements of a cell array or a struct array are series."""
    value = getattr(
        value, "properties", value
    )  # an object such as `iddata` is read as the struct that it holds
    if isinstance(value, dict):
        for name, inner in value.items() if "function_handle" not in value else ():
            yield from _entries(inner, f"{key}.{name}".lstrip("."), reading)
    elif hasattr(value, "columns"):
        yield key, Entry.of(value)
    elif not isinstance(value, np.ndarray) or not value.size:
        return
    elif value.dtype.names:
        yield from _entries({name: value[name] for name in value.dtype.names}, key, reading)
    elif value.dtype.kind in "fiubcMm":
        yield key, Entry.of(_as_vector(np.asarray(value), reading))
    elif value.dtype == object:
        cells = value.ravel(order="F").tolist()
        if len(cells) == 1:
            yield from _entries(cells[0], key, reading)
        elif all(isinstance(cell, np.ndarray) and cell.dtype.kind in "fiub" for cell in cells):
            scalars = all(cell.size == 1 for cell in cells)
            yield key, Entry.of(np.ravel(cells) if scalars else [_as_vector(cell, reading) for cell in cells])
        else:
            yield from _entries(dict(enumerate(cells, 1)), key, reading)


def _as_vector(array: NDArray[Any], reading: Reading) -> NDArray[Any]:
    """MATLAB has no array of one axis, so a row is one variable over time."""
    return array.ravel() if array.shape[:-1] == (1,) and reading.options.axes in (None, "time") else array


def _check_elements(path: Path, reading: Reading) -> None:
    """The parser would unpack any size, and trust it before its checksum is seen."""
    total, packed = 0, path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
        if b"\0" in head[:4] or head.endswith(b"\0\2IM"):  # versions 4 and 7.3 have no such elements
            return
        order = "<" if head.endswith(b"IM") else ">"
        while tag := file.read(8):
            kind, size = struct.unpack(f"{order}II", tag)
            end = file.tell() + size
            if end > packed:
                raise ReadError("The file is cut short: an array runs past its end.")
            if kind == _COMPRESSED:
                stream = zlib.decompressobj()
                while block := file.read(min(_BLOCK_BYTES, end - file.tell())):
                    total += len(stream.decompress(block))
                    reading.allow_unpacking(total, file.tell() / packed, packed)
            else:
                total += size
                _check_tags(file, end, order)
            file.seek(end)


def _check_tags(file: BinaryIO, end: int, order: str) -> None:
    """No checksum guards a plain array, and the parser crashes on a tag that is not of the type it expects."""
    flags_next, numbers_due = True, 0
    while (start := file.tell()) < end:
        kind, size = struct.unpack(f"{order}II", file.read(8))
        if kind == _MATRIX and not numbers_due:
            flags_next = size > 0
            continue
        if kind >> 16:  # a small element stands inside its tag
            kind, size = kind & 0xFFFF, 0
        if kind not in _NUMBER_TYPES or (flags_next and size != 8):
            raise ValueError(f"byte {start} opens no known element")
        numbers_due = max(0, numbers_due - 1)
        if flags_next:  # the shape and the name follow, then the real part, and perhaps an imaginary one
            flags, _ = struct.unpack(f"{order}II", file.read(8))
            numbers_due = 3 + bool(flags & _COMPLEX) if 4 <= flags & 0xFF <= 15 else 0
        flags_next = False
        file.seek(start + 8 + size + -size % 8)
    if numbers_due:
        raise ValueError(f"the array before byte {end} lacks its numbers")

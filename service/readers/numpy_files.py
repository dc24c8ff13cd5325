"""NPY and NPZ. Neither is ever unpickled."""

import zipfile
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading, Table
from service.readers.containers import Entry, from_value, read_entries

_HEADER_BYTES = 1 << 20  # numpy's own limit stops at some 500 named columns


def read_npy(path: Path, reading: Reading) -> Table:
    with path.open("rb") as file:
        _checked_header(file, path.stat().st_size, reading)
    array = np.load(path, mmap_mode="r", allow_pickle=False, max_header_size=_HEADER_BYTES)
    table = from_value(array, reading)
    values = table.series.values
    # The values are the file's own bytes only if no step on the way had to copy them.
    unchanged = array.flags.c_contiguous and values.size == array.size and np.may_share_memory(values, array)
    return replace(
        table, verbatim=bool(unchanged and array.dtype == "<f8" and not reading.layout.compression)
    )


def read_npz(path: Path, reading: Reading) -> Table:
    with zipfile.ZipFile(path) as archive:
        members = {
            m.filename.removesuffix(".npy"): m for m in archive.infolist() if m.filename.endswith(".npy")
        }
        headers = {}
        for key, member in members.items():
            with archive.open(member) as file:
                headers[key] = _header(file)

        def load(key: str) -> NDArray[Any]:
            with archive.open(members[key]) as file:
                _checked_header(file, members[key].file_size, reading)
                file.seek(0)
                return npy.read_array(file, allow_pickle=False, max_header_size=_HEADER_BYTES)

        entries = {
            key: Entry(shape, partial(load, key), bool(dtype.names))
            for key, (shape, dtype) in headers.items()
            if dtype.kind not in "US"
        }
        named = "variables" in headers.keys() - entries.keys()
        return read_entries(
            entries, reading, load("variables").astype(str).ravel().tolist() if named else None
        )


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file, max_header_size=_HEADER_BYTES)
    return shape, dtype


def _checked_header(file: IO[bytes], size: int, reading: Reading) -> None:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise ReadError(
            "The array holds Python objects, which are never unpickled. Save an array of numbers, with NaN "
            "after the end of a shorter series."
        )
    reading.allow_cells(prod(shape) * len(dtype.names or "x"), "The array's header declares")
    if prod(shape) * dtype.itemsize > size - file.tell():
        raise ReadError(f"The file is cut short: it is too small for its array of shape {shape}.")

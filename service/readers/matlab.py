"""MAT files up to version 7: a matrix, or a cell array with one matrix for each series."""

import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from numpy.typing import NDArray

from engine.data.frames.arrays import choose_key, from_array, from_arrays
from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading, Table

_CLASSES = (
    "double",
    "single",
    "logical",
    "cell",
    *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
)
_HEADER_BYTES = 128
_MATRIX, _COMPRESSED, _COMPLEX = 14, 15, 0x800
_NUMBER_TYPES = (*range(1, 8), 9, 12, 13, 16, 17, 18)
_BLOCK_BYTES = 1 << 14


def read_mat(path: Path, reading: Reading) -> Table:
    with path.open("rb") as file:
        version = scipy.io.matlab.matfile_version(file)[0]
        if version == 2:
            raise ReadError(
                "This is a MAT file of version 7.3, which is HDF5. Save it with `save(…, '-v7')`."
            )
        unpacked = _unpacked_size(path, reading) if version == 1 else path.stat().st_size
        contents = scipy.io.whosmat(file)
        shapes = {name: shape for name, shape, kind in contents if kind in _CLASSES}
        if contents and not shapes:
            held = ", ".join(f"{name!r} ({kind})" for name, _, kind in contents[:20])
            raise ReadError(
                f"The file holds only {held}. Save the data as a full matrix, or a cell array of them."
            )
        key = choose_key(shapes, reading)
        if np.prod(shapes[key], dtype=float) > unpacked:
            raise ReadError(f"The file is cut short: it is too small for {key!r}, of shape {shapes[key]}.")
        array = scipy.io.loadmat(file, variable_names=[key])[key]
    if array.dtype != object:
        return from_array(_as_vector(array, reading), reading)
    if not array.size or not all(isinstance(cell, np.ndarray) for cell in array.flat):
        raise ReadError(f"Each cell of {key!r} must be a full matrix of numbers.")
    return from_arrays([_as_vector(cell, reading) for cell in array.ravel(order="F")], reading)


def _as_vector(array: NDArray[Any], reading: Reading) -> NDArray[Any]:
    """MATLAB has no array of one axis, so a row is one variable over time."""
    return array.ravel() if array.shape[:-1] == (1,) and reading.options.axes in (None, "time") else array


def _unpacked_size(path: Path, reading: Reading) -> int:
    """Walk the file's elements. scipy would unpack any size, and trust it before its checksum is seen."""
    total, packed = 0, path.stat().st_size
    with path.open("rb") as file:
        order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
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
    return total


def _check_tags(file: BinaryIO, end: int, order: str) -> None:
    """No checksum guards a plain array, and scipy crashes on a tag that is not of the type it expects."""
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

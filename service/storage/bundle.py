"""A tree of JSON values and arrays in one file, whose arrays are read by memory map.

The signature, the format's version and the header's length, then the JSON header, then the arrays' bytes.
The header and each array are padded to 64 bytes. In the header an array is `{"$array": [dtype, shape, offset]}`,
with the offset counted from the end of the header. A number that JSON lacks is `{"$float": "nan"}`, and a key
that opens with `$` gains another.

Format 2 adds those two, arrays within lists, a dataset's stamps and labels, and a model's timeline.
"""

import mmap
import struct
from math import isfinite, prod
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from service.errors import ConflictError

VERSION = 2
_SIGNATURE = b"LDSFIT"
_PREFIX = struct.Struct("<6sHQ")
_ALIGNMENT = 64
_PLAIN = {str, int, bool, type(None)}


def write_bundle(path: Path, tree: dict[str, Any]) -> None:
    """A list of `bytes` is stored as one array of them all, without being joined in memory."""
    pieces: list[Any] = []
    size = 0

    def place(value: Any) -> Any:
        nonlocal size
        if isinstance(value, dict):
            return {f"${k}" if str(k)[:1] == "$" else str(k): place(item) for k, item in value.items()}
        if isinstance(value, float) and not isfinite(value):
            return {"$float": str(value)}
        if isinstance(value, np.ndarray):
            dtype, shape, length = value.dtype.str, value.shape, value.nbytes
            pieces.append(np.ascontiguousarray(value).reshape(-1))
        elif isinstance(value, list) and value and isinstance(value[0], bytes):
            length = sum(map(len, value))
            dtype, shape = "|u1", (length,)
            pieces.extend(value)
        elif isinstance(value, list | tuple) and not set(map(type, value)) <= _PLAIN:
            return [place(item) for item in value]
        else:
            return value
        pieces.append(bytes(-length % _ALIGNMENT))
        offset, size = size, size + length + len(pieces[-1])
        return {"$array": [dtype, shape, offset]}

    header = orjson.dumps(place(tree), option=orjson.OPT_SERIALIZE_NUMPY)
    header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
    with path.open("wb", buffering=1 << 16) as file:
        file.writelines([_PREFIX.pack(_SIGNATURE, VERSION, len(header)), header, *pieces])


def mapped(path: Path) -> mmap.mmap:
    with path.open("rb", buffering=0) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read_bundle(path: Path, *names: str) -> dict[str, Any]:
    """The named branches that the tree has, or all, and its format as `version`.

    Arrays are read-only, and outlive the deletion of the file.
    """
    content = mapped(path)
    signature, version, length = _PREFIX.unpack_from(content)
    if signature != _SIGNATURE or version > VERSION:
        raise ConflictError(
            "This was stored by a later release of ldsfit, or is damaged. Upgrade the server."
        )
    start = _PREFIX.size + length

    def restore(value: Any) -> Any:
        if isinstance(value, list) and not set(map(type, value)) <= _PLAIN:
            return [restore(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$float" in value:
            return float(value["$float"])
        if "$array" not in value:
            return {name.removeprefix("$"): restore(item) for name, item in value.items()}
        dtype, shape, offset = value["$array"]
        return np.frombuffer(content, dtype, prod(shape), start + offset).reshape(shape)

    header = orjson.loads(content[_PREFIX.size : start])
    return {"version": version} | {name: restore(header[name]) for name in names or header if name in header}

"""The engine's records as JSON, NPZ, MAT and CSV. Nothing here needs a server."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import IO, Any, get_args, get_type_hints

import numpy as np
import orjson
from pydantic import BaseModel

from engine import InputError

# A record as dictionaries, lists, scalars and arrays.
Tree = dict[str, Any]

_JSON_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_NON_STR_KEYS
_FORMULA_STARTS = ("=", "+", "-", "@")
_MAT_BYTES = 2**31
_SCALARS = {str, int, float, bool, type(None)}


def to_json(record: Any) -> bytes:
    """Strict JSON of any record or array: NaN and infinities are null, and a model's `SPARSE` fields sparse."""
    return orjson.dumps(record, _for_json, _JSON_OPTIONS)


def members(record: Any, sparse: bool = True) -> Tree:
    """One level of a record, under the names that users see: `lambda_` is `lambda`."""
    if isinstance(record, BaseModel):
        return record.model_dump()
    found = {"kind": record.kind} if isinstance(getattr(type(record), "kind", None), str) else {}
    found |= {field.name.removesuffix("_"): getattr(record, field.name) for field in fields(record)}
    for name in getattr(record, "PRIVATE", ()):
        del found[name]
    for name, kinds in getattr(record, "INLINE", {}).items():
        inner = found.pop(name)
        found |= {field.name: getattr(inner, field.name, None) for kind in kinds for field in fields(kind)}
    for name in getattr(record, "SPARSE", ()) if sparse else ():
        if found[name] is not None:
            found[name] = _coordinates(found[name])
    return found


def to_tree(value: Any) -> Any:
    """Arrays stay dense. A sparse diagonal matrix, which may be too large for that, is `{diagonal}`."""
    if is_dataclass(value) or isinstance(value, BaseModel):
        value = members(value, sparse=False)
    if isinstance(value, Mapping):
        return {name: to_tree(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return list(value) if set(map(type, value)) <= _SCALARS else [to_tree(item) for item in value]
    return {"diagonal": value.diagonal()} if hasattr(value, "tocoo") else value


def narrow(parts: Mapping[str, Mapping[str, Any]], wanted: Sequence[str]) -> dict[str, Tree]:
    """The parts (`loss`) and fields (`model.A`) of a result that are wanted: all of them if none is named."""
    kept: dict[str, Tree] = {}
    for path in wanted or parts:
        part, dot, name = path.partition(".")
        if part not in parts:
            raise InputError(f"`fields`: a result has no {part[:60]!r}. It has {', '.join(parts)}.")
        if dot and name not in parts[part]:
            raise InputError(f"`fields`: `{part}` has no {name[:60]!r}. It has {', '.join(parts[part])}.")
        kept.setdefault(part, {}).update({name: parts[part][name]} if dot else parts[part])
    return kept


def write_npz(record: Any, target: Path | IO[bytes]) -> None:
    """One array for each field, named by its path, as in `model.A`. None needs pickle; nulls are left out."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, array in _flattened(to_tree(record), ""):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def write_mat(record: Any, target: Path | IO[bytes]) -> None:
    """One struct for each part, in the version 5 format that MATLAB and Octave load."""
    from service.matlab import write_structs  # scipy is slow to import

    tree = to_tree(record)
    if sum(array.nbytes for _, array in _flattened(tree, "")) >= _MAT_BYTES:
        raise InputError("The result is too large for a MAT file, which holds 2 GiB. Use NPZ, or `fields`.")
    with target.open("wb") if isinstance(target, Path) else nullcontext(target) as file:
        write_structs(tree, file)


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """Text that a spreadsheet would run as a formula gains a leading apostrophe. None and NaN are empty."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
        return f"'{value}" if runs else value
    return None if value != value else value


def _for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # orjson takes only plain, C-ordered arrays
        direct = value.ndim and value.dtype.kind in "fiub"
        return np.array(value, order="C") if direct else value.tolist()
    return _coordinates(value) if hasattr(value, "tocoo") else members(value)


def _coordinates(array: Any) -> Tree:
    if isinstance(array, np.ndarray):
        present = array != 0
        indices, values = np.nonzero(present), array[present]
    else:
        entries = array.tocoo()
        indices, values = entries.coords, entries.data
    return {"shape": array.shape, "indices": indices, "values": values}


def _is_vector(items: list[Any]) -> bool:
    return all(isinstance(item, str) for item in items) or all(
        isinstance(item, int | float | np.number) for item in items
    )


def _flattened(value: Any, path: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _flattened(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and not _is_vector(value):
        yield path, np.array(to_json(value).decode())  # a table, such as the warnings
    elif isinstance(value, np.ndarray) and value.dtype == object:  # stamps, with None after a series' end
        cells = value.ravel().tolist()
        blank = "" if any(isinstance(cell, str) for cell in cells) else np.nan
        yield path, np.array([blank if cell is None else cell for cell in cells]).reshape(value.shape)
    elif value is not None:
        yield path, np.asarray(value)


def columns_of_items(reply: type) -> list[str]:
    """The fields of each of a reply's `items`, which are known even when it has none."""
    return [field.name for field in fields(get_args(get_type_hints(reply)["items"])[0])]

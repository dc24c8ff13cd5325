"""Reading back a result that was saved as JSON, NPZ or MAT.

Each format loses something: JSON the types of its arrays, NPZ its nesting and its nulls, and MAT the
difference between a number, a vector and a column. The records' annotations say what each value was.
"""

import zipfile
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import orjson
from scipy import io, sparse

import engine
from engine.data.series import Array, Indices
from engine.result import Details

# The arrays that have two axes even where one has a single entry. All others in a MAT file are then vectors.
_MATRICES = {*"ABCDQRSK", "precision", "initial_covariance", "loadings", "memory", "weights", "first"}
_MATRICES |= {
    "opening",
    "distances",
    "doubts",
    "autocorrelation",
    "input_correlation",
    "input_lag",
    "input_p",
}


class _Dotted(dict[str, Any]):
    """An NPZ file's arrays below some record, by the rest of their paths."""

    def nested(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        for path, value in self.items():
            name, dot, rest = path.partition(".")
            if dot:
                tree.setdefault(name, _Dotted())[rest] = value
            else:
                tree[name] = value
        return tree


def load_fit(path: Path) -> "engine.Fit[Any]":
    try:
        tree = _tree_in(path)
        if absent := [part for part in ("model", "loss", "diagnostics", "options") if part not in tree]:
            raise engine.InputError(f"{path.name} has no `{absent[0]}`. Load a fit's whole result.")
        return _Reader(tree, columns=path.suffix.lower() == ".mat").fit()
    except engine.InputError:
        raise
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, io.matlab.MatReadError) as error:
        raise engine.InputError(f"{path.name} is not a saved fit, or is damaged: {error}") from None


def _tree_in(path: Path) -> dict[str, Any]:
    match path.suffix.lower():
        case ".json":
            return dict(orjson.loads(path.read_bytes()))
        case ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return _Dotted(archive).nested()
        case ".mat":
            with path.open("rb") as file:
                found = io.loadmat(file, mat_dtype=True)
            return {name: _from_mat(value) for name, value in found.items() if not name.startswith("__")}
    raise engine.InputError(f"{path.name} must end in .json, .npz or .mat.")


def _from_mat(value: Any) -> Any:
    if sparse.issparse(value):
        return {"diagonal": value.diagonal()}
    if value.dtype.names:
        return {name: _from_mat(value[name].item()) for name in value.dtype.names}
    if value.dtype.kind == "U":
        return "".join(value.ravel())
    if value.dtype == object:
        return [_from_mat(cell) for cell in value.ravel()]
    return None if value.shape == (0, 0) else value


class _Reader:
    def __init__(self, tree: dict[str, Any], columns: bool):
        self._parts = {name: _fields_in(part) for name, part in tree.items()}
        self._columns = columns  # every vector was stored as a column
        self._kind = str(self._parts["model"]["kind"])
        self._single = len(self._parts["model"]["variables"]) == 1

    def fit(self) -> "engine.Fit[Any]":
        parts, stepwise = self._parts, self._kind == engine.TimeVariantModel.kind
        schema = engine.METHODS[str(parts["options"]["method"])].options
        options = {
            name: self._value(field.annotation, parts["options"][key], name)
            for name, field in schema.model_fields.items()
            if (key := field.alias or name) in parts["options"]
        }
        known = {name for name, value in parts["diagnostics"].items() if value is not None}
        details = max(
            Details.__subclasses__(), key=lambda kind: len(known & {field.name for field in fields(kind)})
        )
        return engine.Fit(
            self._record(engine.TimeVariantModel if stepwise else engine.StateSpaceModel, parts["model"]),
            self._record(engine.Loss, parts["loss"]),
            self._record(
                engine.Diagnostics, parts["diagnostics"], details=self._record(details, parts["diagnostics"])
            ),
            engine.parse_options(options),
        )

    def _record(self, kind: Any, tree: Any, within: str = "", **given: Any) -> Any:
        tree, hints = _fields_in(tree), get_type_hints(kind)
        for field in fields(kind):
            value = tree.get(field.name.removesuffix("_"))
            if field.init and field.name not in given and (value is not None or _is_required(field)):
                given[field.name] = self._value(hints[field.name], value, field.name, within)
        return kind(**given)

    def _value(self, annotation: Any, value: Any, name: str, within: str = "") -> Any:
        choices = _choices(annotation)
        origins = {get_origin(choice) or choice: choice for choice in choices}
        if isinstance(value, np.ndarray) and value.dtype.kind == "U" and not value.ndim:
            value = str(value)
            value = orjson.loads(value) if value.startswith("[") and str not in origins else value
        sequence = origins.get(tuple) or origins.get(list)
        if value is None and NoneType not in choices:  # a NaN, or something empty, is stored alike
            if choices == [float]:
                return np.nan
            value = np.empty((0, 1) if self._columns else 0)
        if value is None:
            return None
        if isinstance(value, str):
            return value
        if array := next(
            (c for c in choices if c in (Array, Indices) or (get_origin(c) or c) is np.ndarray), None
        ):
            return self._array(array, value, name, within, sparse.dia_array in choices)
        if mapping := origins.get(dict) or origins.get(Mapping):
            pairs = value if isinstance(value, list) and value and isinstance(value[0], dict) else None
            if pairs or isinstance(value, dict):
                items = [(pair["name"], pair["value"]) for pair in pairs] if pairs else value.items()
                return {key: self._value(get_args(mapping)[1], item, name) for key, item in items}
        if isinstance(value, dict):
            return self._record(next(choice for choice in choices if is_dataclass(choice)), value, name)
        return self._plain(choices, sequence, value, name)

    def _plain(self, choices: list[Any], sequence: Any, value: Any, name: str) -> Any:
        """A number, or a list of anything."""
        numbers = [choice for choice in (bool, int, float) if choice in choices]
        if isinstance(value, np.ndarray):
            lone = value.size == 1 and ((self._columns and (numbers or not sequence)) or not value.ndim)
            value = (
                value.item()
                if lone
                else (value[:, 0] if self._columns and value.shape[1] == 1 else value).tolist()
            )
        if isinstance(value, list):
            nested = value and isinstance(value[0], list)
            forms = [get_args(choice)[0] for choice in choices if get_origin(choice) in (tuple, list)]
            inner = next((form for form in forms if (get_origin(form) is list) == bool(nested)), forms[0])
            return get_origin(sequence)(self._value(inner, item, name) for item in value)
        if isinstance(value, float) and value.is_integer() and int in choices:
            return int(value)
        return bool(value) if numbers == [bool] else value

    def _array(self, annotation: Any, value: Any, name: str, within: str, may_be_diagonal: bool) -> Any:
        if isinstance(value, dict):
            if "diagonal" in value:
                return sparse.diags_array(np.ravel(value["diagonal"]))
            indices = tuple(np.array(value["indices"], np.int64))
            entries = sparse.coo_array(
                (np.array(value["values"], float), indices), shape=tuple(value["shape"])
            )
            diagonal = (
                may_be_diagonal and self._parts["model"].get("S") is None and (indices[0] == indices[1]).all()
            )
            return sparse.diags_array(entries.diagonal()) if diagonal else entries.toarray()
        array = np.array(
            value, {Array: np.float64, Indices: np.int64, np.ndarray: np.bool_}.get(annotation), order="C"
        )
        array = array.astype(np.float64) if array.dtype == object else array
        if name == "stamps" and str(_fields_in(self._parts["model"]["timeline"])["stamped"]) != "numbers":
            array = array.astype(np.int64)
        if (
            not self._columns
            or array.shape[1:] != (1,)
            or (name in _MATRICES and (within, name) != ("levels", "memory"))
        ):
            return array
        by_step = name == "mean" and self._single and within != "inputs" and len(array) > 1
        return array if by_step or (name == "intercept" and self._kind == "time-variant") else array[:, 0]


def _fields_in(tree: Any) -> dict[str, Any]:
    return tree.nested() if isinstance(tree, _Dotted) else tree


def _is_required(field: Any) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def _choices(annotation: Any) -> list[Any]:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _choices(inner[0])
    if origin in (Union, UnionType):
        return [choice for each in inner for choice in _choices(each)]
    return [] if origin is Literal else [annotation]

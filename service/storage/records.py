"""Records from their stored trees. The annotations say what each branch was, so a new field needs no code here.

A field that a tree lacks takes its default. A change that a default cannot bridge raises `bundle.VERSION`,
and adds a step to `_UPGRADES`.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel

import engine
from service.results import Tree


def _with_no_timeline(model: Tree) -> Tree:
    """Format 1 did not say where a fit lay in time, so other data begin at its step 0."""
    return {"timeline": None, "sample_time": None, **model}


# From each format to the next.
_UPGRADES: dict[int, Callable[[Tree], Tree]] = {1: _with_no_timeline}


def model_of(tree: Tree, version: int) -> "engine.Model":
    for since, upgrade in _UPGRADES.items():
        tree = upgrade(tree) if version <= since else tree
    return restored(engine.Model, tree)


def with_private(model: "engine.Model", private: Tree) -> "engine.Model":
    """These are large and seldom read, so they stay mapped."""
    known = _fields(type(model))  # type: ignore[arg-type]
    return replace(
        model, **{name: restored(known[name][1], each, copy=False) for name, each in private.items()}
    )


def restored(annotation: Any, value: Any, copy: bool = True) -> Any:
    """The inverse of `to_tree`. Arrays are copied by default, as kernels are compiled for writable ones."""
    if isinstance(value, np.ndarray):
        return value.copy() if copy else value
    if not isinstance(value, dict | list):
        return value
    choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return _from_list(choices, value, copy) if isinstance(value, list) else _from_dict(choices, value, copy)


def _from_list(choices: tuple[Any, ...], items: list[Any], copy: bool) -> Any:
    annotation = next((c for c in choices if hasattr(get_origin(c) or c, "index") and c is not str), tuple)
    build, inner = (list if get_origin(annotation) is list else tuple), get_args(annotation) or (Any,)
    if not {dict, list, np.ndarray} & set(map(type, items)):
        return build(items)
    kinds = inner if len(inner) > 1 and inner[1] is not ... else inner[:1] * len(items)
    return build(restored(kind, item, copy) for kind, item in zip(kinds, items, strict=True))


def _from_dict(choices: tuple[Any, ...], tree: Tree, copy: bool) -> Any:
    records: list[Any] = [
        c for c in choices if is_dataclass(c) and getattr(c, "kind", None) in (None, tree.get("kind"))
    ]
    records = records or [c for c in choices if is_dataclass(c)]
    if records:
        record = max(records, key=lambda choice: len(tree.keys() & _fields(choice).keys()))
        known = _fields(record).items()
        return record(**{name: restored(kind, tree[key], copy) for key, (name, kind) in known if key in tree})
    for choice in choices:
        if get_origin(choice) in (dict, Mapping):
            key, kind = get_args(choice)
            return {int(k) if key is int else k: restored(kind, item, copy) for k, item in tree.items()}
        if isinstance(choice, type) and issubclass(choice, BaseModel):
            return choice.model_validate(tree)
    if tree.keys() == {"diagonal"}:
        from scipy import sparse  # the API process never needs it

        return sparse.diags_array(tree["diagonal"].copy())
    return {key: restored(Any, item, copy) for key, item in tree.items()}


@cache
def _fields(record: Any) -> dict[str, tuple[str, Any]]:
    """Each field's name and annotation, under the name that it is stored by."""
    hints = get_type_hints(record)
    return {f.name.removesuffix("_"): (f.name, hints[f.name]) for f in fields(record) if f.init}

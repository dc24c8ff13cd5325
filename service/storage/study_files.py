"""The files of a study: the outcomes of each part, and the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from engine import InputError
from engine.studies.table import Outcome
from service.results import Tree, members, to_json, to_tree
from service.storage.bundle import read_bundle, write_bundle


@dataclass(frozen=True)
class PartFile:
    path: Path

    def save(self, outcomes: Mapping[int, Outcome]) -> None:
        write_bundle(self.path, {"outcomes": {str(piece): outcome for piece, outcome in outcomes.items()}})

    def load(self) -> dict[int, Outcome]:
        # Not mapped: each map holds a file open, and a study may have thousands of parts.
        outcomes = read_bundle(self.path, "outcomes")["outcomes"]
        return {int(piece): _copied(outcome) for piece, outcome in outcomes.items()}


@dataclass(frozen=True)
class StudyFile:
    """A bundle of the result's arrays, and of each field's JSON: serving it then only copies bytes."""

    path: Path

    def save(self, result: Any) -> None:
        texts: list[bytes] = []
        end = 0

        def span(value: Any) -> Any:
            nonlocal end
            if is_dataclass(value):
                return {name: span(item) for name, item in members(value).items()}
            texts.append(to_json(value))
            return [end, end := end + len(texts[-1])]

        write_bundle(self.path, {"spans": span(result), "json": texts, "result": _storable(to_tree(result))})

    def tree(self, wanted: Sequence[str] = ()) -> Tree:
        return _narrowed(read_bundle(self.path, "result")["result"], wanted)

    def json(self, wanted: Sequence[str] = ()) -> list[bytes | memoryview]:
        """Pieces that add up to the JSON of the wanted fields."""
        stored = read_bundle(self.path, "json", "spans")
        return list(_spliced(_narrowed(stored["spans"], wanted), stored["json"].data))


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _copied(item) for name, item in value.items()}
    return value.copy() if hasattr(value, "dtype") else value


def _storable(value: Any) -> Any:
    """A bundle keeps arrays only in dictionaries, so those in lists become lists. Nor does it keep objects."""
    if isinstance(value, np.ndarray) and value.dtype == object:  # stamps, with None where there is none
        is_text = any(isinstance(stamp, str) for stamp in value.flat)
        return np.where(value.astype(bool), value, "").astype(str) if is_text else value.astype(float)
    if isinstance(value, dict):
        return {name: _storable(item) for name, item in value.items()}
    return orjson.loads(to_json(value)) if isinstance(value, list) else value


def _narrowed(tree: Any, wanted: Sequence[str], within: str = "the result") -> Tree:
    """`wanted` are paths such as `baselines.mean`. All is kept if there is none."""
    below: dict[str, list[str]] = {}
    for path in wanted:
        name, _, rest = path.partition(".")
        if not isinstance(tree, dict):
            raise InputError(f"`fields`: {within} cannot be narrowed. Ask for all of it.")
        if name not in tree:
            raise InputError(f"`fields`: {within} has no {name[:60]!r}. It has {', '.join(tree)}.")
        below.setdefault(name, []).append(rest)
    kept = {
        name: _narrowed(tree[name], rest if all(rest) else (), f"`{name}`") for name, rest in below.items()
    }
    return kept or tree


def _spliced(spans: Tree, text: memoryview) -> Iterator[bytes | memoryview]:
    yield b"{"
    for place, (name, span) in enumerate(spans.items()):
        yield f'{"," if place else ""}"{name}":'.encode()
        yield from _spliced(span, text) if isinstance(span, dict) else [text[slice(*span)]]
    yield b"}"

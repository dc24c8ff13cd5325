"""Replies that are written by a child process, into the file that the API then streams."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import engine
from service.errors import NotFoundError
from service.results import narrow, to_json, to_tree, write_mat, write_npz
from service.storage.files import DatasetFiles, ResultFile


def write_returned(target: Path, function: Callable[..., Any], *arguments: Any) -> None:
    """Bytes as they are, and anything else as JSON."""
    value = function(*arguments)
    target.write_bytes(value if isinstance(value, bytes) else to_json(value))


def write_result(
    target: Path, result: ResultFile, wanted: Sequence[str], format: str, natural: bool, memory_limit: int
) -> None:
    parts = result.tree()
    if natural:
        model = engine.natural_parameters(result.model(), memory_limit=memory_limit)
        parts["model"] = {"kind": "natural", **to_tree(model)}
    kept = narrow(parts, wanted)
    with target.open("wb") as file:
        if format == "json":
            file.write(to_json(kept))
        else:
            {"npz": write_npz, "mat": write_mat}[format](kept, file)


def write_truth(target: Path, files: DatasetFiles) -> None:
    if (truth := files.truth()) is None:
        raise NotFoundError("Only a synthetic dataset has a true model, and this one was uploaded.")
    target.write_bytes(to_json({"model": truth}))

"""These run in a worker process."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

import engine
from engine.numerics import threads
from service.results import to_csv
from service.storage.files import DatasetFiles, ResultFile


def analyse(function: str, result: ResultFile, files: DatasetFiles | None, arguments: dict[str, Any]) -> Any:
    """Call one of the engine's functions. It comes by name, so that the API's process need not load it."""
    data = () if files is None else (files.load(),)
    model = result.model()
    with threads.threaded_blas(max((len(model.variables), *model.A.shape[-2:])) >= threads.LARGE_MATRIX):
        return getattr(engine, function)(model, *data, **arguments)


def couplings_csv(result: ResultFile, arguments: dict[str, Any]) -> bytes:
    names = [field.name for field in fields(engine.Coupling)]
    rows = engine.couplings(result.model(), **arguments).items
    return to_csv([name.removesuffix("_") for name in names], map(attrgetter(*names), rows))

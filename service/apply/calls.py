"""These run in a worker process."""

from dataclasses import fields
from typing import Any

from engine.analysis.table import Analysis
from engine.numerics import threads
from service.results import to_csv, to_json
from service.storage.files import DatasetFiles, ResultFile


def analyse(
    analysis: Analysis,
    result: ResultFile,
    files: dict[str, DatasetFiles],
    arguments: dict[str, Any],
    format: str,
) -> Any:
    """`files` are datasets, by the keyword under which the function takes each."""
    model, data = result.model(), {keyword: dataset.load() for keyword, dataset in files.items()}
    with threads.threaded_blas(max((len(model.variables), *model.A.shape[-2:])) >= threads.LARGE_MATRIX):
        reply = analysis.function(model, **data, **arguments)
    return items_csv(analysis, reply) if format == "csv" else reply


def items_csv(analysis: Analysis, reply: Any) -> bytes:
    """A row for each of the reply's `items`. A field that holds more than one value is JSON in its cell."""
    names = [field.name for field in fields(analysis.item)]  # type: ignore[arg-type]
    rows = ([_flat(getattr(item, name)) for name in names] for item in reply.items)
    return to_csv([name.removesuffix("_") for name in names], rows)


def _flat(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else to_json(value).decode()

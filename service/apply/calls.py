"""What an analysis is asked, and its running in a child process."""

import pickle
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, create_model

from engine import InputError, parse_options
from engine.analysis.table import Analysis
from engine.numerics import threads
from service.results import to_csv, to_json
from service.storage.files import DatasetFiles, ResultFile
from service.submissions import explained, json_in

Format = Literal["json", "csv"]
_DATASET = "The id of a dataset with the model's columns. By default, the one that was fitted."


def request_of(analysis: Analysis) -> type[BaseModel]:
    """The analysis's arguments, with those that only a server has."""
    added: dict[str, Any] = {}
    if analysis.on_data:
        added["dataset"] = (str | None, Field(None, description=_DATASET))
    if analysis.verb == "GET" and analysis.item:
        added["format"] = (Format, "json")
    # Every value in a query is text. Python's spelling, as in `from_`, is no name in a request.
    settings = {"strict": analysis.verb == "POST", "validate_by_name": False}
    return create_model(
        analysis.arguments.__name__, __base__=analysis.arguments, __cls_kwargs__=settings, **added
    )


def arguments_in(analysis: Analysis, asked: BaseModel) -> dict[str, Any]:
    return {name: getattr(asked, name) for name in analysis.arguments.model_fields}


def read_arguments(analysis: Analysis, body: Path) -> str | None:
    """Check a large body, and leave its arguments in its file for `analyse`. Returns the dataset that it names."""
    try:
        asked = request_of(analysis).model_validate(json_in(body, "Send a JSON object."))
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
        raise InputError(explained({**each, "loc": ("body", *each["loc"])} for each in details)) from None
    with body.open("wb") as file:
        pickle.dump(arguments_in(analysis, asked), file)
    return getattr(asked, "dataset", None)


def analyse(
    analysis: Analysis,
    result: ResultFile,
    files: dict[str, DatasetFiles],
    arguments: dict[str, Any] | Path,
    format: str,
    memory_limit: int,
) -> Any:
    """`files` are datasets, by the keyword under which the function takes each."""
    given = pickle.loads(arguments.read_bytes()) if isinstance(arguments, Path) else arguments
    model, data = result.model(), {keyword: dataset.load() for keyword, dataset in files.items()}
    if analysis.takes_options:
        given["options"] = parse_options(result.tree()["options"])
    with threads.threaded_blas(max((len(model.variables), *model.A.shape[-2:])) >= threads.LARGE_MATRIX):
        reply = analysis.function(model, **data, **given, memory_limit=memory_limit)
    return items_csv(analysis, reply) if format == "csv" else reply


def items_csv(analysis: Analysis, reply: Any) -> bytes:
    """A row for each of the reply's `items`. A field that holds more than one value is JSON in its cell."""
    names = [field.name for field in fields(analysis.item)]  # type: ignore[arg-type]
    rows = ([_flat(getattr(item, name)) for name in names] for item in reply.items)
    return to_csv([name.removesuffix("_") for name in names], rows)


def _flat(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else to_json(value).decode()

"""From the body of a request to its checked fields. For a large body this runs in a child process."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

import engine
from engine import InputError
from engine.methods import options_like
from service.storage.files import ResultFile

_PLACES = {"query": "query parameter", "header": "header", "body": "field", "path": "path parameter"}
_WHOLE_BODY = {
    "missing": "The body is empty. Send a JSON object.",
    "model_attributes_type": "The body is not a JSON object. Send one, with the fields that /docs lists.",
}


@dataclass(frozen=True)
class Submission:
    """The options stay text, which is cheap to hold however many they are."""

    subject: str  # the dataset of a fit, or the fit of a study
    method: str  # or a study's kind
    options_json: str
    timeout: float | None = None
    like: str | None = None  # a fit, whose options these have yet to be laid over


def of_fit(body: bytes | Path) -> Submission:
    dataset, given = _split(body, "dataset", "the id that an upload returned", '"method": "st-lds"')
    if (like := given.pop("like", None)) is not None:
        if not isinstance(like, str):
            raise InputError("`like` must be the id of a fit that has succeeded, or the name of a model.")
        return Submission(dataset, "", to_json(given).decode(), like=like)
    options = engine.parse_options(given)
    return Submission(dataset, options.method, options.model_dump_json(), options.timeout)


def completed(asked: Submission, earlier: ResultFile, earlier_id: str) -> Submission:
    """With the options of the fit that it is `like`. They name that fit, for the runner to start from."""
    options = options_like(earlier.tree()["options"], from_json(asked.options_json))
    text = to_json(options.model_dump(mode="json") | {"like": earlier_id}).decode()
    return Submission(asked.subject, options.method, text, options.timeout)


def options_in(text: str) -> engine.FitOptions:
    return engine.parse_options({name: value for name, value in from_json(text).items() if name != "like"})


def of_study(body: bytes | Path) -> Submission:
    fit, given = _split(body, "fit", "the id of a fit that has succeeded", '"kind": "backtest"')
    arguments = engine.parse_study(given)
    return Submission(fit, arguments.kind, arguments.model_dump_json())


def json_in(body: bytes | Path, advice: str) -> Any:
    try:
        return from_json(body.read_bytes() if isinstance(body, Path) else body)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}. {advice}") from None


def explained(details: Iterable[Any]) -> str:
    """pydantic's errors, each with its place in the request first in `loc`, as a few sentences."""
    sentences: dict[str, None] = {}
    for detail in details:
        sentences[_sentence(detail)] = None
        if len(sentences) == 5:
            break
    return " ".join(sentences)


def _split(body: bytes | Path, field: str, meaning: str, example: str) -> tuple[str, dict[str, Any]]:
    """The id in `field`, and the rest. The engine checks that, so a mistake reads the same here and in Python."""
    advice = f'Send an object such as {{"{field}": "ID", {example}}}.'
    given = json_in(body, advice)
    if not isinstance(given, dict) or not isinstance(subject := given.pop(field, None), str):
        raise InputError(f"`{field}` is required, as {meaning}. {advice}")
    return subject, given


def _sentence(detail: Any) -> str:
    place, *path = detail["loc"]
    message = detail["msg"].removeprefix("Value error, ").rstrip(".")
    if detail["type"] == "json_invalid":
        return f"The body is not JSON: {detail['ctx']['error']} at character {path[0]}."
    if not path:
        return _WHOLE_BODY.get(detail["type"], f"{message[0].upper()}{message[1:]}.")
    name = f"`{str(path[0])[:60]}`"
    if detail["type"] == "extra_forbidden":
        return f"{name} is not a {_PLACES[place]} of this route. /docs lists those that are."
    return f"{name} is required." if detail["type"] == "missing" else f"{name}: {message}."

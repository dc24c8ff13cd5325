"""The shapes of requests and replies, for validation and for the OpenAPI document."""

import operator
import types
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache, reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, WithJsonSchema, create_model

import engine
from engine.data.time import Times
from service.readers import Layout, ReadOptions, Suggestion

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Nested = Annotated[list, WithJsonSchema({"type": "array", "items": {"type": ["number", "null", "array"]}})]
Stamps = Annotated[
    list,
    WithJsonSchema(
        {"type": "array", "items": {"type": "array", "items": {"type": ["string", "number", "null"]}}}
    ),
]


class Sparse(BaseModel):
    """`scipy.sparse.coo_array((values, tuple(indices)), shape=shape)` reads it."""

    shape: list[int]
    indices: list[list[int]] = Field(description="One list for each axis.")
    values: list[float | None]


@cache
def schema_of(record: type, partial: bool = False) -> type[BaseModel]:
    """What `service.results.to_json` makes of one of the engine's dataclasses. `partial`: any field may be absent."""
    hints = get_type_hints(record)
    shapes: dict[str, Any] = {"kind": Literal[record.kind]} if hasattr(record, "kind") else {}
    for field in fields(record):
        if field.name in getattr(record, "PRIVATE", ()):
            continue
        sparse = field.name in getattr(record, "SPARSE", ())
        shapes[field.name] = Sparse | None if sparse else _in_json(hints[field.name])
    for name, kinds in getattr(record, "INLINE", {}).items():
        del shapes[name]
        shapes |= {key: _in_json(hint) | None for kind in kinds for key, hint in get_type_hints(kind).items()}
    absent = {"default_factory": list} if partial else {}
    described: dict[str, Any] = {
        name: (shape, Field(alias=name.removesuffix("_"), **absent))  # type: ignore[call-overload]
        for name, shape in shapes.items()
    }
    return create_model(record.__name__, __doc__=None, **described)


def _in_json(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint == Times:
        return Stamps
    if np.ndarray in (hint, origin) or origin is NDArray:  # an alias of its own in newer numpy
        return Nested
    if origin in (Union, types.UnionType):
        return reduce(operator.or_, map(_in_json, arguments))
    if origin in (tuple, list):
        return list[_in_json(arguments[0])]  # type: ignore[misc]
    if origin is dict:
        return dict[str, _in_json(arguments[1])]  # type: ignore[misc]
    if isinstance(hint, type) and is_dataclass(hint):
        return schema_of(hint)
    return float | None if hint is float else hint  # JSON has no NaN


class Message(BaseModel):
    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="What is wrong and what to try.")


class Upload(ReadOptions):
    after: str | None = Field(
        None,
        max_length=100,
        description="The id of a dataset. The new one has its rows and then these, read by its `layout.options`. "
        "A row for a known time revises it, except in blank cells.",
    )
    source: str | None = Field(
        None,
        max_length=1100,
        description="In place of a body: an object to read, as s3://bucket/key, under a prefix that the operator "
        "has allowed you.",
    )


class Appended(BaseModel):
    dataset: str
    added_steps: int
    filled_cells: int = Field(description="Cells of known steps that were blank.")
    revised_cells: int = Field(description="Cells that had another value.")


class UploadWarning(Message):
    suggestions: list[Suggestion] = Field([], description="Other sets of options that read the file.")


class Dataset(BaseModel):
    id: str
    name: str | None
    series: int
    steps: int = Field(description="The length of the longest series.")
    variables: list[str]
    missing: int = Field(description="Missing cells.")
    labels: dict[str, list[str]] = Field(
        description="The columns that are constant within each series, with the values of the first 1,000 series."
    )
    layout: Layout
    warnings: list[UploadWarning]
    synthetic: engine.SyntheticOptions | None = Field(description="How it was generated, if it was.")
    after: Appended | None = Field(description="What it changed in the dataset that it extends, if any.")
    created_at: datetime


class Values(BaseModel):
    variables: list[str]
    steps: list[int] = Field(description="The numbers of the steps that are given.")
    times: Stamps | None = Field(description="Series × steps stamps; null if the data have none.")
    labels: dict[str, list[str]] = Field(description="Each label's value for each series that is given.")
    values: list[list[list[float | None]]] = Field(
        description="Series × steps × variables; null where missing."
    )


class Fit(BaseModel):
    id: str
    dataset: str
    status: Status
    options: dict[str, Any] = Field(description="As asked, with the defaults filled in.")
    progress: engine.Progress | None
    error: Message | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Study(Fit):
    fit: str
    kind: str


class Naming(BaseModel, extra="forbid"):
    fit: str = Field(description="The id of a fit that has succeeded, or another name.")


class Model(Fit):
    name: str
    fit: str
    named_at: datetime


class Job(Fit):
    owner: str
    role: Literal["fit", "study"]
    memory: int = Field(description="The bytes that it is expected to need.")


class Owner(BaseModel):
    owner: str
    queued: int
    running: int
    stored_bytes: int
    connections: int = Field(description="Requests that are open on this replica.")


class Owners(BaseModel):
    items: list[Owner]


class Page(BaseModel):
    next: str | None = Field(description="Pass it as `after` for the next page. Null on the last.")


class Datasets(Page):
    items: list[Dataset]


class Fits(Page):
    items: list[Fit]


class Studies(Page):
    items: list[Study]


class Models(Page):
    items: list[Model]


class Jobs(Page):
    items: list[Job]


class Method(BaseModel):
    name: str
    title: str
    options_schema: dict[str, Any] = Field(alias="schema", description="The JSON schema of its options.")


class Methods(BaseModel):
    items: list[Method]


class Readiness(BaseModel):
    status: Literal["ready"]
    workers: int = Field(description="Fits that can run at once.")


class Health(BaseModel):
    status: Literal["ok"]


_Model: Any = schema_of(engine.TimeVariantModel, True) | schema_of(engine.StateSpaceModel, True)
Truth = create_model("Truth", model=_Model)
_parts: dict[str, Any] = {
    "model": _Model | schema_of(engine.NaturalParameters, True),
    "loss": schema_of(engine.Loss, True),
    "diagnostics": schema_of(engine.Diagnostics, True),
    "options": dict[str, Any],
}
_optional_parts: dict[str, Any] = {
    name: (shape, Field(default_factory=dict)) for name, shape in _parts.items()
}
Result = create_model(
    "Result", __doc__="Every field is present, unless `fields` narrows it.", **_optional_parts
)

if TYPE_CHECKING:
    StudyKind = str
else:
    StudyKind = Literal[*engine.STUDIES]
StudyResult: Any = reduce(operator.or_, (schema_of(kind.result, True) for kind in engine.STUDIES.values()))
STUDY_REQUESTS: dict[str, type[BaseModel]] = {
    name: create_model(
        kind.arguments.__name__.replace("Arguments", "Request"),
        __base__=kind.arguments,
        __doc__=kind.title,
        fit=(str, Field(description="The id of a fit that has succeeded.")),
        kind=(Literal[name], ...),  # type: ignore[arg-type]
    )
    for name, kind in engine.STUDIES.items()
}

# One request for each method: its options, and the dataset.
FIT_REQUESTS: dict[str, type[BaseModel]] = {
    name: create_model(
        method.options.__name__.replace("Options", "Request"),
        __base__=method.options,
        __doc__=method.title,
        dataset=(str, Field(description="The id of the dataset.")),
        like=(
            str | None,
            Field(
                None,
                description="The id of an earlier fit. Its settled options, `method` among them, are taken where "
                "none is given here, and its model is the start.",
            ),
        ),
        method=(Literal[name], ...),  # type: ignore[arg-type]
    )
    for name, method in engine.METHODS.items()
}

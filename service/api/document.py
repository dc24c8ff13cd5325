"""The OpenAPI document: what FastAPI derives from the routes, with the keys and problems that the gate adds."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from service.api import problems, schemas

_REFERENCE = "#/components/schemas/{model}"
_PROBLEM = {problems.MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
_ERRORS = {
    "4XX": {"description": "The request is refused. `detail` says what to change.", "content": _PROBLEM},
    "5XX": {
        "description": "Try again later: something is away (503) or the disk is full (507).",
        "content": _PROBLEM,
    },
}


def openapi(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        servers=app.servers,
    )
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= _ERRORS
    known = document["components"]["schemas"]
    del known["HTTPValidationError"], known["ValidationError"]
    models: list[Any] = [problems.Problem, *schemas.FIT_REQUESTS.values(), *schemas.STUDY_REQUESTS.values()]
    for model in models:
        schema = model.model_json_schema(ref_template=_REFERENCE)
        known |= schema.pop("$defs", {}) | known | {model.__name__: schema}
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}, {}]
    return document

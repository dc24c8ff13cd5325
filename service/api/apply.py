"""A route for each row of `engine.ANALYSES`. Each gives 409 until the fit has succeeded."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, create_model

from engine.analysis.table import ANALYSES, Analysis
from service.api.context import caller
from service.api.heavy import JSON, attachment
from service.api.routing import also_as, new_router
from service.api.schemas import schema_of
from service.apply.calls import analyse

Format = Literal["json", "csv"]
_DATASET = "The id of a dataset with the model's columns. By default, the one that was fitted."


def add_route(router: APIRouter, analysis: Analysis) -> None:
    router.add_api_route(
        f"/v1/fits/{{fit}}/{analysis.route}",
        _endpoint(analysis),
        methods=[analysis.verb],
        name=analysis.name,
        description=analysis.summary,
        response_model=schema_of(analysis.reply),
        responses=also_as("text/csv") if analysis.item else None,
    )


def _endpoint(analysis: Analysis) -> Callable[..., Awaitable[Response]]:
    """FastAPI learns what a route takes from its function's signature, so each form has its own."""
    asked = _request_of(analysis)
    required = any(field.is_required() for field in asked.model_fields.values())
    Body, default = (asked, ...) if required else (asked | None, None)

    async def get(request: Request, fit: str, query: Annotated[asked, Query()]) -> Response:  # type: ignore[valid-type]
        return await _answer(analysis, request, fit, query, getattr(query, "format", "json"))

    async def post(request: Request, fit: str, body: Body = default) -> Response:  # type: ignore[valid-type]
        return await _answer(analysis, request, fit, body or asked(), "json")

    async def post_for_items(
        request: Request,
        fit: str,
        body: Body = default,  # type: ignore[valid-type]
        format: Format = "json",
    ) -> Response:
        return await _answer(analysis, request, fit, body or asked(), format)

    return get if analysis.verb == "GET" else post_for_items if analysis.item else post


def _request_of(analysis: Analysis) -> type[BaseModel]:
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


async def _answer(analysis: Analysis, request: Request, fit: str, asked: BaseModel, format: str) -> Response:
    service, owner = caller(request)
    result, fitted = await service.result(owner, fit)
    arguments = {name: getattr(asked, name) for name in analysis.arguments.model_fields}
    arguments["memory_limit"] = service.settings.max_memory
    datasets = {analysis.fitted_as: fitted} if analysis.fitted_as else {}
    if analysis.on_data:
        datasets["x"] = fitted if (other := dict(asked)["dataset"]) is None else other
    files = {keyword: await service.dataset_files(owner, dataset) for keyword, dataset in datasets.items()}
    return await service.analysis.reply(
        request,
        analyse,
        *(analysis, result, files, arguments, format),
        media_type=JSON if format == "json" else "text/csv",
        headers=None if format == "json" else attachment(f"{fit}-{analysis.route}.csv"),
    )


router = new_router("apply")
for row in ANALYSES.values():
    add_route(router, row)

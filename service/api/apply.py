"""A route for each row of `engine.ANALYSES`. Each gives 409 until the fit has succeeded."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from engine import InputError
from engine.analysis.table import ANALYSES, Analysis
from service.api.context import caller
from service.api.heavy import JSON, attachment
from service.api.routing import also_as, new_router
from service.api.schemas import schema_of
from service.apply.calls import Format, analyse, arguments_in, read_arguments, request_of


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
    asked = request_of(analysis)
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

    post.with_large_body = post_for_items.with_large_body = partial(_answer_large, analysis)  # type: ignore[attr-defined]
    return get if analysis.verb == "GET" else post_for_items if analysis.item else post


async def _answer(analysis: Analysis, request: Request, fit: str, asked: BaseModel, format: str) -> Response:
    return await _run(
        analysis, request, fit, getattr(asked, "dataset", None), arguments_in(analysis, asked), format
    )


async def _answer_large(analysis: Analysis, request: Request) -> Response:
    if (format := request.query_params.get("format", "json")) not in get_args(Format):
        raise InputError("`format`: Input should be 'json' or 'csv'.")
    service, _ = caller(request)
    dataset = await service.analysis.call(request, read_arguments, analysis, request.state.body)
    return await _run(analysis, request, request.path_params["fit"], dataset, request.state.body, format)


async def _run(
    analysis: Analysis,
    request: Request,
    fit: str,
    other: str | None,
    arguments: dict[str, Any] | Path,
    format: str,
) -> Response:
    service, owner = caller(request)
    result, fitted = await service.result(owner, fit)
    datasets = {analysis.fitted_as: fitted} if analysis.fitted_as else {}
    if analysis.on_data:
        datasets["x"] = fitted if other is None else other
    files = {keyword: await service.dataset_files(owner, dataset) for keyword, dataset in datasets.items()}
    return await service.analysis.reply(
        request,
        analyse,
        *(analysis, result, files, arguments, format, service.work_memory),
        media_type=JSON if format == "json" else "text/csv",
        headers=None if format == "json" else attachment(f"{fit}-{analysis.route}.csv"),
    )


router = new_router("apply")
for row in ANALYSES.values():
    add_route(router, row)

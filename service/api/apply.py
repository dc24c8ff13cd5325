"""The routes that put a fit to work. Each gives 409 until the fit has succeeded."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel

import engine
from service.api.context import Service, caller
from service.api.heavy import attachment
from service.api.routing import also_as, new_router
from service.api.schemas import schema_of
from service.apply import calls, requests

router = new_router("apply")


@router.post("/v1/fits/{fit}/forecast", response_model=schema_of(engine.Forecast))
async def forecast(request: Request, fit: str, body: requests.ForecastRequest) -> Response:
    """Means and intervals for the steps to come, each series × horizon × variables."""
    return await _analysed(request, fit, "forecast", body)


@router.post("/v1/fits/{fit}/score", response_model=schema_of(engine.Score))
async def score(request: Request, fit: str, body: requests.ScoreRequest | None = None) -> Response:
    """One-step, k-step and free-run errors by variable, with the coverage of 90% intervals and two baselines."""
    return await _analysed(request, fit, "score", body or requests.ScoreRequest())


@router.post("/v1/fits/{fit}/predict", response_model=schema_of(engine.Prediction))
async def predict(request: Request, fit: str, body: requests.PredictRequest | None = None) -> Response:
    """One series beside its one-step predictions and their intervals, each steps × variables."""
    return await _analysed(request, fit, "predict", body or requests.PredictRequest())


@router.post("/v1/fits/{fit}/smooth", response_model=schema_of(engine.Smoothed))
async def smooth(request: Request, fit: str, body: requests.SmoothRequest | None = None) -> Response:
    """The data with their gaps filled, and any latent states, each with its variances."""
    return await _analysed(request, fit, "smooth", body or requests.SmoothRequest())


@router.post("/v1/fits/{fit}/diagnose", response_model=schema_of(engine.Diagnosis))
async def diagnose(request: Request, fit: str, body: requests.DiagnoseRequest | None = None) -> Response:
    """Whiteness and normality tests of every one-step error, and the model's stability in full."""
    return await _analysed(request, fit, "diagnose", body or requests.DiagnoseRequest())


@router.post("/v1/fits/{fit}/simulate", response_model=schema_of(engine.Simulation))
async def simulate(request: Request, fit: str, body: requests.SimulateRequest) -> Response:
    """Seeded draws from the model: series × steps × variables."""
    return await _analysed(request, fit, "simulate", body)


@router.get("/v1/fits/{fit}/impulse-response", response_model=schema_of(engine.ImpulseResponse))
async def impulse_response(
    request: Request, fit: str, query: Annotated[requests.ImpulseQuery, Query()]
) -> Response:
    """The change in each variable from one more unit of each source: (horizon + 1) × variables × sources."""
    return await _analysed(request, fit, "impulse_response", query)


@router.get(
    "/v1/fits/{fit}/couplings", response_model=schema_of(engine.Couplings), responses=also_as("text/csv")
)
async def couplings(
    request: Request, fit: str, query: Annotated[requests.CouplingsQuery, Query()]
) -> Response:
    """The entries of A that are strongest in the units of the fit. One that lasts is listed where it begins."""
    if query.format == "json":
        return await _analysed(request, fit, "couplings", query)
    service, owner = caller(request)
    result, _ = await service.result(owner, fit)
    return await service.analysis.reply(
        request,
        calls.couplings_csv,
        result,
        _arguments(service, query),
        media_type="text/csv",
        headers=attachment(f"{fit}-couplings.csv"),
    )


async def _analysed(request: Request, fit: str, function: str, asked: BaseModel) -> Response:
    service, owner = caller(request)
    result, fitted = await service.result(owner, fit)
    files = None
    if isinstance(asked, requests.OnData):
        files = await service.dataset_files(owner, fitted if asked.dataset is None else asked.dataset)
    return await service.analysis.reply(
        request, calls.analyse, function, result, files, _arguments(service, asked)
    )


def _arguments(service: Service, asked: BaseModel) -> dict[str, object]:
    given = {name: value for name, value in asked if name not in ("dataset", "format")}
    return given | {"memory_limit": service.settings.max_memory}

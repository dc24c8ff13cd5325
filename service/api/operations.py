"""The routes about the server itself: its methods, probes and metrics."""

from functools import cache
from typing import Any

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

import engine
from service.api import schemas
from service.api.context import Service, caller
from service.api.metrics import FitMetrics
from service.api.replies import json_reply
from service.api.routing import new_router
from service.errors import UnavailableError

router = new_router("server")
_NO_KEY: dict[str, Any] = {"security": []}


@router.get("/v1/methods", response_model=schemas.Methods)
async def list_methods() -> Response:
    """The methods that can be fitted, each with the JSON schema of its options."""
    return json_reply({"items": _methods()})


@router.get("/healthz", response_model=schemas.Health, openapi_extra=_NO_KEY)
async def health() -> Response:
    """The process answers."""
    return json_reply({"status": "ok"})


@router.get("/readyz", response_model=schemas.Readiness, openapi_extra=_NO_KEY)
async def readiness(request: Request) -> Response:
    """The database and the store can be written to, and a worker is ready. Otherwise 503, with the reason."""
    service: Service = request.app.state.service
    await service.check_storage()
    if not (workers := service.housekeeping.workers):
        raise UnavailableError("No worker is ready yet. Fits are accepted, and wait for one.")
    return json_reply({"status": "ready", "workers": workers})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    service, _ = caller(request)
    fits = await service.blocking(
        generate_latest, FitMetrics(service.store.fits, service.housekeeping.workers)
    )
    own = generate_latest(request.app.state.metrics.registry)
    return Response(own + fits, media_type="text/plain; version=0.0.4")


@cache
def _methods() -> list[dict[str, Any]]:
    return [
        {"name": name, "title": method.title, "schema": method.options.model_json_schema()}
        for name, method in engine.METHODS.items()
    ]

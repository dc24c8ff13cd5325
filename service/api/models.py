"""The routes of named models. The gate takes /v1/models/{name}/… to the routes of a fit."""

from typing import Any

from fastapi import Request, Response

from service.api import jobs, schemas
from service.api.context import caller
from service.api.replies import After, Limit, json_reply, moment, page
from service.api.routing import new_router
from service.logs import log
from service.storage.fits import FitRow

router = new_router("models")


@router.put(
    "/v1/models/{name}",
    response_model=schemas.Model,
    response_description="The name has been moved",
    responses={201: {"model": schemas.Model, "description": "The name is new"}},
)
async def name_model(request: Request, name: str, body: schemas.Naming) -> Response:
    """Name a fit that has succeeded, or move the name to it. Retention spares a named fit.

    Every route of a fit then works as `/v1/models/{name}/…`, and the name stands wherever the fit's id can.
    """
    service, owner = caller(request)
    fit = await service.blocking(service.store.fits.get, owner, body.fit)
    is_new = await service.blocking(service.store.models.put, name, fit)
    log("model named", model=name, fit=fit.id)
    row = await service.blocking(service.store.models.get, owner, name)
    return json_reply(_shown(row), 201 if is_new else 200, {"Location": f"/v1/models/{name}"})


@router.get("/v1/models", response_model=schemas.Models)
async def list_models(request: Request, limit: Limit = 50, after: After = None) -> Response:
    """Your names, newest first."""
    service, owner = caller(request)
    rows = await service.blocking(service.store.models.page, owner, limit + 1, int(after) if after else None)
    return page(rows, limit, _shown)


@router.get("/v1/models/{name}", response_model=schemas.Model)
async def get_model(request: Request, name: str) -> Response:
    """The fit that has this name."""
    service, owner = caller(request)
    return json_reply(_shown(await service.blocking(service.store.models.get, owner, name)))


@router.delete("/v1/models/{name}", status_code=204)
async def delete_model(request: Request, name: str) -> None:
    """Delete the name. The fit stays."""
    service, owner = caller(request)
    await service.blocking(service.store.models.delete, owner, name)


def _shown(row: FitRow) -> dict[str, Any]:
    return {"name": row.name, "fit": row.id, "named_at": moment(row.named_at), **jobs.shown(row)}

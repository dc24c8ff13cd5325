"""The operator's view of every owner's work. It shows records, and never data or results."""

import logging
from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from service.api import jobs, schemas
from service.api.context import Service
from service.api.replies import After, Limit, json_reply, page
from service.api.routing import new_router
from service.errors import NotFoundError
from service.logs import log
from service.storage.fits import OPEN, FitRow

router = new_router("operator")


@router.get("/v1/operator/fits", response_model=schemas.Jobs)
async def list_all_fits(
    request: Request,
    limit: Limit = 50,
    after: After = None,
    owner: Annotated[str | None, Query(pattern=r"^[^\x00]+$", description="Only this owner's.")] = None,
    status: jobs.WithStatus = None,
    role: Annotated[Literal["fit", "study"] | None, Query(description="Only fits, or only studies.")] = None,
) -> Response:
    """Every owner's fits and studies, newest first."""
    service: Service = request.app.state.service
    cursor = int(after) if after else None
    return page(
        await service.blocking(service.store.fits.page, owner, limit + 1, cursor, None, status, role),
        limit,
        _shown,
    )


@router.get("/v1/operator/fits/{fit}", response_model=schemas.Job)
async def get_any_fit(request: Request, fit: str) -> Response:
    """Any owner's fit or study."""
    return json_reply(_shown(await _found(request.app.state.service, fit)))


@router.post("/v1/operator/fits/{fit}/cancel", response_model=schemas.Job)
async def cancel_any_fit(request: Request, fit: str) -> Response:
    """Stop any owner's fit or study. Its `error` tells the owner so."""
    service: Service = request.app.state.service
    row = await _found(service, fit)
    why = {"code": "cancelled_by_operator", "message": f"The server's operator cancelled this {row.role}."}
    row = await service.blocking(service.store.fits.cancel, row.owner, row.id, row.role, why)
    log("operator cancelled", logging.WARNING, None, **{row.role: row.id}, owner=row.owner)
    service.changes.announce(row.id, row)
    return json_reply(_shown(row))


@router.get("/v1/operator/owners", response_model=schemas.Owners)
async def list_owners(request: Request) -> Response:
    """What each owner holds."""
    service: Service = request.app.state.service
    stored = await service.blocking(service.store.usage.by_owner)
    rows = await service.blocking(service.store.fits.open_by_owner)
    counts = Counter({(row.owner, row.status): row.depth for row in rows})
    items = [
        {
            "owner": owner,
            **{status: counts[owner, status] for status in OPEN},
            "stored_bytes": stored[owner],
            "connections": service.connections[owner],
        }
        for owner in sorted(stored.keys() | service.keys.owners)
    ]
    return json_reply({"items": items})


async def _found(service: Service, job: str) -> FitRow:
    if rows := await service.blocking(service.store.fits.of_anyone, [job]):
        return rows[0]
    raise NotFoundError(f"There is no fit or study {job[:60]!r}. GET /v1/operator/fits lists them.")


def _shown(row: FitRow) -> dict[str, Any]:
    return {"owner": row.owner, "role": row.role, "memory": row.memory, **jobs.shown(row)}

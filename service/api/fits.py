"""The routes of fits: submitting, following, stopping and deleting them."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import from_json

import engine
from engine import InputError
from service import intake
from service.api import schemas
from service.api.context import Service, caller
from service.api.replies import After, Limit, json_reply, moment, page
from service.api.routing import new_router
from service.errors import NotFoundError, UnavailableError
from service.logs import log
from service.results import to_json
from service.storage.fits import OPEN, FitRow

router = new_router("fits")

LONGEST_WAIT = 3600
_LOOK_SECONDS = 0.5  # for what another replica or a Dask worker has changed
_KEEP_ALIVE_SECONDS = 15
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE | re.ASCII)
_PREFER = "`wait=S`: answer when the fit ends, or after S seconds."
_KEY = "A request that repeats this key gets the fit that the first one made."
_ID = "the id of a dataset"
_SUBMISSION = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {
                "oneOf": [
                    {"$ref": f"#/components/schemas/{m.__name__}"} for m in schemas.FIT_REQUESTS.values()
                ]
            },
            "examples": {
                "st-lds": {"value": {"dataset": _ID, "method": "st-lds", "lambda": 0.01}},
                "var": {"value": {"dataset": _ID, "method": "lds", "window": "all", "lags": 2}},
                "em": {"value": {"dataset": _ID, "method": "em", "states": 2}},
                "n4sid": {"value": {"dataset": _ID, "method": "n4sid", "inputs": ["x1"], "states": 2}},
            },
        }
    },
}

Prefer = Annotated[str, Header(description=_PREFER, examples=["wait=60"])]


@router.post(
    "/v1/fits",
    status_code=202,
    response_model=schemas.Fit,
    response_description="Queued or running",
    responses={201: {"model": schemas.Fit, "description": "Ended, as `status` says"}},
    openapi_extra={"requestBody": _SUBMISSION},
)
async def submit_fit(
    request: Request, prefer: Prefer = "", idempotency_key: Annotated[str, Header(description=_KEY)] = ""
) -> Response:
    """Check the options against the dataset, and queue the fit. Once accepted, it survives a restart."""
    service, owner = caller(request)
    dataset, options = _parsed(await request.body(), service.settings.max_seconds)
    options_json = options.model_dump_json()
    key = hashlib.sha256(orjson.dumps([owner, idempotency_key])).hexdigest() if idempotency_key else None
    row = await service.blocking(service.store.fits.by_key, key) if key else None
    if row is None:
        files = await service.dataset_files(owner, dataset)
        memory = await service.intake.call(
            request, intake.check_fit, files, options, service.settings.max_memory
        )
        columns = {"dataset": dataset, "method": options.method, "options": options_json, "memory": memory}
        row = await service.blocking(
            partial(service.store.fits.add, owner, key, service.settings.max_queued, **columns)
        )
        log("fit accepted", fit=row.id, dataset=dataset, method=options.method)
    if (row.dataset, row.options) != (dataset, options_json):
        raise InputError(
            "This `Idempotency-Key` was used for another request. Give each fit a key of its own."
        )
    row = await _waited_for(request, row, prefer, offer=True)
    return json_reply(_shown(row), 202 if row.status in OPEN else 201, {"Location": f"/v1/fits/{row.id}"})


@router.get("/v1/fits", response_model=schemas.Fits)
async def list_fits(
    request: Request,
    limit: Limit = 50,
    after: After = None,
    dataset: Annotated[str | None, Query(description="Only the fits of this dataset.")] = None,
    status: Annotated[schemas.Status | None, Query(description="Only the fits with this status.")] = None,
) -> Response:
    """Your fits, newest first."""
    service, owner = caller(request)
    rows = await service.blocking(
        service.store.fits.page, owner, limit + 1, int(after) if after else None, dataset, status
    )
    return page(rows, limit, _shown)


@router.get("/v1/fits/{fit}", response_model=schemas.Fit)
async def get_fit(request: Request, fit: str, prefer: Prefer = "") -> Response:
    service, owner = caller(request)
    row = await service.blocking(service.store.fits.get, owner, fit)
    return json_reply(_shown(await _waited_for(request, row, prefer, offer=False)))


@router.delete("/v1/fits/{fit}", status_code=204)
async def delete_fit(request: Request, fit: str) -> None:
    """Delete a fit and its result, stopping it if it runs."""
    service, owner = caller(request)
    await service.with_blobs(service.store.delete_fit, owner, fit)
    service.changes.announce(fit)


@router.post("/v1/fits/{fit}/cancel", response_model=schemas.Fit)
async def cancel_fit(request: Request, fit: str) -> Response:
    """Stop the work. A fit that has already ended stays as it is."""
    service, owner = caller(request)
    row = await service.blocking(service.store.fits.cancel, owner, fit)
    service.changes.announce(fit)
    return json_reply(_shown(row))


@router.get(
    "/v1/fits/{fit}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def follow_fit(request: Request, fit: str) -> Response:
    """Server-sent events: the fit as JSON, now and at each change. The stream closes when the fit ends."""
    service, owner = caller(request)
    row = await service.blocking(service.store.fits.get, owner, fit)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(service, row), headers=headers, media_type="text/event-stream")


def _parsed(body: bytes, max_seconds: float) -> tuple[str, engine.FitOptions]:
    """The engine checks the options, so that a mistake reads the same here and in Python."""
    example = 'Send an object such as {"dataset": "ID", "method": "st-lds"}.'
    try:
        given = from_json(body)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}. {example}") from None
    if not isinstance(given, dict) or not isinstance(dataset := given.pop("dataset", None), str):
        raise InputError(f"`dataset` is required, as the id that an upload returned. {example}")
    options = engine.parse_options(given)
    if options.timeout and options.timeout > max_seconds:
        raise InputError(
            f"`timeout` cannot be over this server's limit of {max_seconds:g} s (`max_seconds`)."
        )
    return dataset, options


async def _waited_for(request: Request, row: FitRow, prefer: str, offer: bool) -> FitRow:
    """The row once the fit has ended, or when the wait that the client prefers is over."""
    service, _ = caller(request)
    asked = _WAIT.search(prefer)
    now = asyncio.get_running_loop().time
    deadline = now() + (min(float(asked[1]), LONGEST_WAIT) if asked else 0)
    with service.changes.of(row.id) as changed:
        if not offer:
            changed.set()  # the row was read before anyone listened
        elif row.status in OPEN:
            service.delivery.offer(row.id, row.turn)
        while row.status in OPEN and now() < deadline and not service.closing:
            row = await _next_look(service, row, changed, deadline - now())
            if row.status in OPEN and await request.is_disconnected():
                break
    return row


async def _events(service: Service, row: FitRow) -> AsyncIterator[bytes]:
    now = asyncio.get_running_loop().time
    sent, sent_at = None, now()
    with service.changes.of(row.id) as changed, suppress(NotFoundError):
        while not service.closing:
            if row != sent or now() - sent_at > _KEEP_ALIVE_SECONDS:
                yield b":\n\n" if row == sent else b"data: %b\n\n" % to_json(_shown(row))
                sent, sent_at = row, now()
            if row.status not in OPEN:
                return
            row = await _next_look(service, row, changed, _LOOK_SECONDS)


async def _next_look(service: Service, row: FitRow, changed: asyncio.Event, seconds: float) -> FitRow:
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, _LOOK_SECONDS)):
            await changed.wait()
    changed.clear()
    try:
        return await service.blocking(service.store.fits.get, row.owner, row.id)
    except UnavailableError:  # the fit is accepted all the same, and its client must learn its id
        return row


def _shown(row: FitRow) -> dict[str, Any]:
    stored = {name: getattr(row, name) for name in ("options", "progress", "error")}
    return {
        "id": row.id,
        "dataset": row.dataset,
        "status": row.status,
        **{name: text and orjson.Fragment(text) for name, text in stored.items()},
        **{name: moment(getattr(row, name)) for name in ("created_at", "started_at", "finished_at")},
    }

"""What fits and studies share: accepting them once, and following, stopping and showing them."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from pydantic_core import from_json

from engine import InputError
from service.api import schemas
from service.api.context import Service, caller
from service.api.replies import json_reply, moment
from service.errors import NotFoundError, UnavailableError
from service.logs import log
from service.results import to_json
from service.storage.fits import OPEN, PLURALS, FitRow

LONGEST_WAIT = 3600
_LOOK_SECONDS = 0.5  # for what another replica or a Dask worker has changed
_KEEP_ALIVE_SECONDS = 15
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE | re.ASCII)
_PREFER = "`wait=S`: answer when the work ends, or after S seconds."
_KEY = "A request that repeats this key gets what the first one made."

Prefer = Annotated[str, Header(description=_PREFER, examples=["wait=60"])]
IdempotencyKey = Annotated[str, Header(description=_KEY)]
OfDataset = Annotated[str | None, Query(description="Only those of this dataset.")]
WithStatus = Annotated[schemas.Status | None, Query(description="Only those with this status.")]


def submission(reply: type[BaseModel], requests: Iterable[type], examples: dict[str, Any]) -> dict[str, Any]:
    """How the OpenAPI document describes a route that takes any one of these `requests`."""
    body = {
        "schema": {"oneOf": [{"$ref": f"#/components/schemas/{model.__name__}"} for model in requests]},
        "examples": {name: {"value": value} for name, value in examples.items()},
    }
    return {
        "status_code": 202,
        "response_model": reply,
        "response_description": "Queued or running",
        "responses": {201: {"model": reply, "description": "Ended, as `status` says"}},
        "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": body}}},
    }


def read_body(body: bytes, field: str, meaning: str, example: str) -> tuple[str, dict[str, Any]]:
    """The id in `field`, and the rest. The engine checks that, so a mistake reads the same here and in Python."""
    advice = f"Send an object such as {example}."
    try:
        given = from_json(body)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}. {advice}") from None
    if not isinstance(given, dict) or not isinstance(subject := given.pop(field, None), str):
        raise InputError(f"`{field}` is required, as {meaning}. {advice}")
    return subject, given


async def submit(
    request: Request,
    prefer: str,
    idempotency_key: str,
    asked: dict[str, str],
    checked: Callable[[], Awaitable[dict[str, Any]]],
) -> Response:
    """Queue a job, unless the key has. `asked` are the columns that the request sets, and `checked` gives the rest."""
    service, owner = caller(request)
    fits, role = service.store.fits, asked["role"]
    key = hashlib.sha256(orjson.dumps([owner, idempotency_key])).hexdigest() if idempotency_key else None
    row = await service.blocking(fits.by_key, key) if key else None
    if row is None:
        columns: dict[str, Any] = asked | await checked()
        row = await service.blocking(partial(fits.add, owner, key, service.settings.max_queued, **columns))
        log(f"{role} accepted", **{role: row.id}, dataset=row.dataset, method=row.method)
    if any(getattr(row, name) != value for name, value in asked.items()):
        raise InputError(
            f"This `Idempotency-Key` was used for another request. Give each {role} a key of its own."
        )
    offers: Sequence[Any] = [] if row.turn is None else [row]
    if role == "study" and not offers:
        with suppress(UnavailableError):  # it is accepted all the same, and the housekeeping offers its parts
            offers = await service.blocking(fits.unfinished, row.id)
    row = await _waited_for(request, row, prefer, offers)
    location = {"Location": f"/v1/{PLURALS[role]}/{row.id}"}
    return json_reply(shown(row), 202 if row.status in OPEN else 201, location)


def add_routes(router: APIRouter, role: str, reply: type[BaseModel]) -> None:
    """The routes that read, cancel and follow one fit, or one study."""
    path = f"/v1/{PLURALS[role]}/{{{role}}}"

    @router.get(path, name=f"get_{role}", response_model=reply)
    async def get(request: Request, job: Annotated[str, Path(alias=role)], prefer: Prefer = "") -> Response:
        service, owner = caller(request)
        row = await service.blocking(service.store.fits.get, owner, job, role)
        return json_reply(shown(await _waited_for(request, row, prefer)))

    @router.post(f"{path}/cancel", name=f"cancel_{role}", response_model=reply)
    async def cancel(request: Request, job: Annotated[str, Path(alias=role)]) -> Response:
        """Stop the work. What has already ended stays as it is."""
        service, owner = caller(request)
        row = await service.blocking(service.store.fits.cancel, owner, job, role)
        service.changes.announce(job)
        return json_reply(shown(row))

    @router.get(
        f"{path}/events",
        name=f"follow_{role}",
        response_class=StreamingResponse,
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    async def follow(request: Request, job: Annotated[str, Path(alias=role)]) -> Response:
        """Server-sent events: the record as JSON, now and at each change. The stream closes when the work ends."""
        service, owner = caller(request)
        row = await service.blocking(service.store.fits.get, owner, job, role)
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingResponse(_events(service, row), headers=headers, media_type="text/event-stream")


async def delete(request: Request, job: str, role: str, cascade: bool = False) -> None:
    service, owner = caller(request)
    await service.with_blobs(service.store.delete_job, owner, job, role, cascade)
    service.changes.announce(job)


def shown(row: FitRow) -> dict[str, Any]:
    stored = {name: getattr(row, name) for name in ("options", "progress", "error")}
    return {
        "id": row.id,
        **({"fit": row.parent, "kind": row.method} if row.role == "study" else {}),
        "dataset": row.dataset,
        "status": row.status,
        **{name: text and orjson.Fragment(text) for name, text in stored.items()},
        **{name: moment(getattr(row, name)) for name in ("created_at", "started_at", "finished_at")},
    }


async def _waited_for(request: Request, row: FitRow, prefer: str, offers: Sequence[Any] = ()) -> FitRow:
    """The row once the job has ended, or when the wait that the client prefers is over."""
    service, _ = caller(request)
    asked = _WAIT.search(prefer)
    now = asyncio.get_running_loop().time
    deadline = now() + (min(float(asked[1]), LONGEST_WAIT) if asked else 0)
    with service.changes.of(row.id) as changed:
        if not offers:
            changed.set()  # the row was read before anyone listened
        for job in offers:
            service.delivery.offer(job.id, job.turn)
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
                yield b":\n\n" if row == sent else b"data: %b\n\n" % to_json(shown(row))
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
        return await service.blocking(service.store.fits.get, row.owner, row.id, row.role)
    except UnavailableError:  # the job is accepted all the same, and its client must learn its id
        return row

"""What fits and studies share: accepting them once, and following, stopping and showing them."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from engine import InputError
from service.api import schemas
from service.api.context import Service, caller
from service.api.replies import json_reply, moment
from service.errors import NotFoundError, UnavailableError
from service.logs import log
from service.results import to_json
from service.storage.fits import OPEN, PLURALS, FitRow
from service.storage.parts import Offer
from service.submissions import Submission

LONGEST_WAIT = 3600
_LOOK_SECONDS = 1  # for a client that has left
_KEEP_ALIVE_SECONDS = 15
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE | re.ASCII)
_PREFER = "`wait=S`: answer when the work ends, or after S seconds."
_SEEN = "The client has reconnected after the last event, as `Last-Event-ID` shows."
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


async def parsed(request: Request, parse: Callable[[Any], Submission]) -> Submission:
    if isinstance(body := request.state.body, bytes):
        return parse(body)
    return await caller(request)[0].checks.call(request, parse, body)


def key_of(owner: str, idempotency_key: str) -> str | None:
    return hashlib.sha256(orjson.dumps([owner, idempotency_key])).hexdigest() if idempotency_key else None


async def submit(
    request: Request,
    idempotency_key: str,
    asked: dict[str, str],
    checked: Callable[[], Awaitable[dict[str, Any]]],
) -> Response:
    """Queue a job, unless the key has. `asked` are the columns that the request sets, and `checked` gives the rest."""
    service, owner = caller(request)
    fits, role = service.store.fits, asked["role"]
    key = key_of(owner, idempotency_key)
    row = await service.blocking(fits.by_key, key) if key else None
    if row is None:
        columns: dict[str, Any] = asked | await checked()

        def add() -> FitRow:
            service.store.usage.take(owner, 1)
            return fits.add(owner, key, service.settings.max_queued, **columns)

        row = await service.blocking(add)
        log(f"{role} accepted", **{role: row.id}, dataset=row.dataset, method=row.method)
    if any(getattr(row, name) != value for name, value in asked.items()):
        raise InputError(
            f"This `Idempotency-Key` was used for another request. Give each {role} a key of its own."
        )
    offers = [] if row.turn is None else [Offer(row.id, row.turn, owner, row.memory)]
    if role == "study" and not offers:
        with suppress(UnavailableError):  # it is accepted all the same, and the housekeeping offers its parts
            offers = await service.blocking(fits.unfinished, row.id)
    row = await _waited_for(request, row, offers)
    location = {"Location": f"/v1/{PLURALS[role]}/{row.id}"}
    return json_reply(shown(row), 202 if row.status in OPEN else 201, location)


def add_routes(router: APIRouter, role: str, reply: type[BaseModel]) -> None:
    """The routes that read, cancel and follow one fit, or one study."""
    path = f"/v1/{PLURALS[role]}/{{{role}}}"

    @router.get(path, name=f"get_{role}", response_model=reply)
    async def get(request: Request, job: Annotated[str, Path(alias=role)], prefer: Prefer = "") -> Response:
        service, owner = caller(request)
        row = await service.blocking(service.store.fits.get, owner, job, role)
        return json_reply(shown(await _waited_for(request, row)))

    @router.post(f"{path}/cancel", name=f"cancel_{role}", response_model=reply)
    async def cancel(request: Request, job: Annotated[str, Path(alias=role)]) -> Response:
        """Stop the work. What has already ended stays as it is."""
        service, owner = caller(request)
        row = await service.blocking(service.store.fits.cancel, owner, job, role)
        service.changes.announce(row.id, row)
        return json_reply(shown(row))

    @router.get(
        f"{path}/events",
        name=f"follow_{role}",
        response_class=StreamingResponse,
        responses={200: {"content": {"text/event-stream": {}}}, 204: {"description": _SEEN}},
    )
    async def follow(request: Request, job: Annotated[str, Path(alias=role)]) -> Response:
        """Server-sent events: the record as JSON, now and at each change. The stream closes when the work ends."""
        service, owner = caller(request)
        row = await service.blocking(service.store.fits.get, owner, job, role)
        if row.status not in OPEN and "last-event-id" in request.headers:
            return Response(status_code=204)  # or a browser would reconnect for ever
        # Only a client that asks for events by name reconnects. Others get nothing but `data` lines.
        last_id = b"id: end\n" if "text/event-stream" in request.headers.get("accept", "") else b""
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingResponse(
            _events(service, row, last_id), headers=headers, media_type="text/event-stream"
        )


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


async def _waited_for(request: Request, row: FitRow, offers: Sequence[Offer] = ()) -> FitRow:
    """The row once the job has ended, or when the wait that the client prefers is over."""
    service, _ = caller(request)
    asked = _WAIT.search(",".join(request.headers.getlist("prefer")))
    now = asyncio.get_running_loop().time
    deadline = now() + (min(float(asked[1]), LONGEST_WAIT) if asked else 0)
    with service.changes.of(row) as follower:
        for job in offers:
            service.delivery.offer(job)
        if asked and row.status in OPEN and not offers:
            service.changes.announce(row.id)  # the row was read before anyone listened
        while row.status in OPEN and now() < deadline and not service.closing:
            row = await follower.next_row(min(deadline - now(), _LOOK_SECONDS))
            if row.status in OPEN and await request.is_disconnected():
                break
    return row


async def _events(service: Service, row: FitRow, last_id: bytes) -> AsyncIterator[bytes]:
    sent = None
    with service.changes.of(row, wants_progress=True) as follower, suppress(NotFoundError):
        while not service.closing:
            ending = b"" if row.status in OPEN else last_id
            yield b":\n\n" if row == sent else b"data: %b\n%b\n" % (to_json(shown(row)), ending)
            if row.status not in OPEN:
                return
            sent, row = row, await follower.next_row(_KEEP_ALIVE_SECONDS)

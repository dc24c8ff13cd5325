"""What every request passes through: its id, its key, the limit on its body, its errors, its log line."""

import logging
import re
import time
import uuid

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.keys import Keys
from service.api.metrics import RequestMetrics
from service.api.problems import problem, problem_of
from service.logs import log, request_id
from service.settings import Settings

_PUBLIC = re.compile(r"/(healthz|readyz|docs|openapi\.json|(static|docs)/.*)?")
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_PROBES = ("/healthz", "/readyz", "/metrics")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, keys: Keys, metrics: RequestMetrics):
        self._app, self._keys, self._metrics = app, keys, metrics
        self._max_bytes = settings.max_request_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 0
        headers = Headers(scope=scope)
        given = headers.get("x-request-id", "")
        request_id.set(identifier := given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identifier.encode())]
            await send(message)

        try:
            await self._app(scope, self._admitted(scope, headers, receive), send_marked)
        except Exception as error:
            if status:
                raise
            refused = problem(error.status_code, error.detail) if isinstance(error, HTTPException) else None
            await (refused or problem_of(error))(scope, receive, send_marked)
        finally:
            self._record(scope, status, time.perf_counter() - began)

    def _admitted(self, scope: Scope, headers: Headers, receive: Receive) -> Receive:
        self._keys.refuse_foreign_pages(headers)
        if not _PUBLIC.fullmatch(scope["path"]):
            scope["state"]["owner"] = self._keys.owner(headers)
        if scope["method"] != "POST" or scope["path"] == "/v1/datasets":
            return receive
        # Every other body is JSON, whatever it is called: `curl -d` calls it a form.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        self._allow(int(headers.get("content-length", 0)))
        size = 0

        async def receive_limited() -> Message:
            nonlocal size
            message = await receive()
            self._allow(size := size + len(message.get("body", b"")))
            return message

        return receive_limited

    def _allow(self, size: int) -> None:
        if size > self._max_bytes:
            raise HTTPException(
                413, f"The body is over the limit of {self._max_bytes:,} bytes (`max_request_bytes`)."
            )

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern and not the address, which may hold anything, even a misplaced key.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.observe(scope["method"], route, status, seconds)
        ids = {name: value for name, value in scope.get("path_params", {}).items() if status < 400}
        level = logging.DEBUG if route in _PROBES else logging.INFO
        facts = {"method": scope["method"], "route": route, "status": status, "seconds": round(seconds, 5)}
        log("request", level, None, **facts, **ids, owner=scope["state"].get("owner"))

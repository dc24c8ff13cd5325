"""What every request passes through: its id, its key, its owner's share, its body, its errors, its log line."""

import logging
import re
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.bodies import impatient, json_body, replaying, within_share
from service.api.context import Service
from service.api.keys import Keys
from service.api.metrics import RequestMetrics
from service.api.problems import problem, problem_of
from service.logs import log, request_id
from service.settings import Settings

_PUBLIC = re.compile(r"/(healthz|readyz|docs|openapi\.json|(static|docs)/.*)?")
_UNDER_A_NAME = re.compile(r"^/v1/models/(?=[^/]+/.)")
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_PROBES = ("/healthz", "/readyz", "/metrics")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, keys: Keys, metrics: RequestMetrics):
        self._app, self._settings, self._keys, self._metrics = app, settings, keys, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status, root = time.perf_counter(), 0, self._settings.root_path
        headers = Headers(scope=scope)
        given = headers.get("x-request-id", "")
        request_id.set(identifier := given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *(
                        (name, root.encode() + value if name == b"location" else value)
                        for name, value in message["headers"]
                    ),
                    (b"x-request-id", identifier.encode()),
                ]
            await send(message)

        # A proxy may pass the prefix on, or take it off.
        path = (
            scope["path"].removeprefix(root) if f"{scope['path']}/".startswith(f"{root}/") else scope["path"]
        )
        path = _UNDER_A_NAME.sub("/v1/fits/", path)
        scope["path"], scope["root_path"] = root + path, root
        try:
            with ExitStack() as cleanup:
                app = self._app if path else RedirectResponse("/")  # the page's links are relative
                await app(
                    scope, await self._admitted(scope, path or "/", headers, receive, cleanup), send_marked
                )
        except Exception as error:
            if status:
                raise
            refused = (
                problem(error.status_code, error.detail, error.headers)
                if isinstance(error, HTTPException)
                else None
            )
            await (refused or problem_of(error))(scope, receive, send_marked)
        finally:
            self._record(scope, status, time.perf_counter() - began)

    async def _admitted(
        self, scope: Scope, path: str, headers: Headers, receive: Receive, cleanup: ExitStack
    ) -> Receive:
        self._keys.refuse_foreign_pages(headers)
        if _PUBLIC.fullmatch(path):
            return receive
        service: Service = scope["app"].state.service
        owner = scope["state"]["owner"] = self._keys.owner(headers, path, scope["http_version"])
        if owner and service.connections[owner] >= (most := self._settings.max_connections):
            detail = f"You have {most:,} requests open, which is the limit (`max_connections`). Send fewer at once."
            raise HTTPException(429, detail, {"Connection": "close"})
        service.connections[owner] += 1
        cleanup.callback(service.connections.subtract, [owner])
        if scope["method"] not in ("POST", "PUT"):
            return receive
        receive = impatient(receive, self._settings.max_silence)
        if self._keys.is_shared():
            receive = within_share(receive, service, owner, cleanup)
        if path == "/v1/datasets":
            return receive
        # Every other body is JSON, whatever it is called: `curl -d` calls it a form.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        body = scope["state"]["body"] = await json_body(service, headers, receive, cleanup)
        return replaying(b"" if isinstance(body, Path) else body, receive)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern and not the address, which may hold anything, even a misplaced key.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.observe(scope["method"], route, status, seconds)
        ids = {name: value for name, value in scope.get("path_params", {}).items() if status < 400}
        level = logging.DEBUG if route in _PROBES else logging.INFO
        facts = {"method": scope["method"], "route": route, "status": status, "seconds": round(seconds, 5)}
        log("request", level, None, **facts, **ids, owner=scope["state"].get("owner"))

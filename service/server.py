"""Starting the server, and stopping it in good order."""

import gc
import os
import socket
import uuid
from importlib.util import find_spec
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service import logs, machine
from service.api.context import Service
from service.api.keys import Keys
from service.api.problems import MEDIA_TYPE, problem
from service.app import create_app
from service.errors import ServiceError, StartError
from service.settings import Settings
from service.storage.store import Store


def serve(settings: Settings) -> None:
    """Run until SIGTERM or Ctrl-C. If it cannot start, exit with the reason."""
    if os.name != "posix":
        raise SystemExit("ldsfit: The server runs on Linux and macOS. On Windows, use Docker or WSL.")
    logs.configure(settings.log_level)
    machine.allow_open_files()
    try:
        _check_cluster_settings(settings)
        listener = _listen(settings)
        keys = Keys(settings)
        store = Store(settings, keys.is_shared)
        store.database.migrate()
        server = _Server(settings, store, keys)
    except ServiceError as error:
        cause = getattr(error.__cause__, "orig", None)
        raise SystemExit(f"ldsfit: {error}" + (f" ({cause})" if cause else "")) from None
    try:
        server.run([listener])
    finally:
        store.close()


class _Protocol(HttpToolsProtocol):
    def send_400_response(self, msg: str) -> None:
        """What never reaches the application is refused with a problem document too."""
        logs.request_id.set(uuid.uuid4().hex)
        body = problem(400, "The request is not valid HTTP, or its address is over 64 KiB.").body
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{head}\r\n\r\n".encode() + body)
        self.transport.close()


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings, store: Store, keys: Keys):
        self._settings, self._store, self._keys, self._app = settings, store, keys, create_app(settings, keys)
        self._most_connections = machine.open_files() // 2
        self._seen: set[Any] = set()
        config = uvicorn.Config(
            self._app,
            http=_Protocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so that they close first
            timeout_graceful_shutdown=int(settings.drain_seconds) + 1,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._service = self._app.state.service = Service(self._settings, self._store, self._keys)
        await super().startup(sockets)
        gc.freeze()  # the libraries' objects are many, and a collection that walks them stalls every request
        for listener in sockets or []:
            host, port = listener.getsockname()[:2]
            url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            logs.log("listening", url=url, data_dir=self._settings.data_dir, key_file=self._settings.key_file)

    async def on_tick(self, counter: int) -> bool:
        """A connection with no request has no owner to count against. When files run short, such ones are closed."""
        if counter % 5 == 0:
            present = self.server_state.connections
            crowd = set(present) if len(present) > self._most_connections else set()
            for connection in crowd & self._seen:
                connection.shutdown()  # after its reply, if it has a request
            self._seen = crowd
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.begin_closing()
        await super().shutdown(sockets)
        self._service.close()
        logs.log("stopped")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, except that the signal is not raised again afterwards: a clean stop exits with 0."""
        self.force_exit, self.should_exit = self.should_exit, True


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise StartError(f"Cannot listen: {error.strerror}. Set --host or --port.") from None


def _check_cluster_settings(settings: Settings) -> None:
    if settings.database_url and not settings.scheduler:
        raise StartError(
            "`database_url` needs `scheduler`, or servers that share it would take each other's fits."
        )
    needs = {
        "psycopg": settings.database_url,
        "obstore": settings.s3_url or settings.sources,
        "distributed": settings.scheduler,
    }
    if any(wanted and not find_spec(module) for module, wanted in needs.items()):
        raise StartError("PostgreSQL, S3 and Dask need more packages. Install `ldsfit[cluster]`.")

"""Heavy requests: each runs in a child process under the same limits as a fit, and ends if its client leaves."""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from service.errors import BusyError, NotFoundError
from service.exports import write_returned
from service.settings import Settings
from service.storage.blobs import Scratch
from service.storage.bundle import mapped
from service.workers.pool import Pool

JSON = "application/json"
_MOST_WAITING = 200  # of one owner's requests
_LOOK_SECONDS = 0.25
_CHUNK_BYTES = 1 << 20


class Heavy:
    """Functions must be importable by name, and their arguments small: pass files, not arrays.

    Several of these can share a pool, and each has its own queue.
    """

    def __init__(self, pool: Pool, settings: Settings, scratch: Scratch, is_shared: Callable[[], bool]):
        most = settings.request_workers
        self._pool, self._settings, self._scratch, self._is_shared = pool, settings, scratch, is_shared
        self._threads = ThreadPoolExecutor(most)
        self._present: Counter[str] = Counter()
        # One owner leaves a process for the others.
        self._shares: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(max(1, most - 1)))

    async def call(self, request: Request, function: Callable[..., Any], *arguments: Any) -> Any:
        """What the function returns or raises. The request's body must have been read."""
        owner = request.state.owner
        if self._present[owner] >= _MOST_WAITING:
            raise BusyError(f"{_MOST_WAITING} of your requests are waiting for a worker. Send fewer at once.")
        self._present[owner] += 1
        try:
            async with self._shares[owner]:
                return await self._while_wanted(request, function, arguments)
        except FileNotFoundError as error:
            raise NotFoundError("What this request needs has just been deleted.") from error
        finally:
            self._present[owner] -= 1

    async def reply(
        self,
        request: Request,
        function: Callable[..., Any],
        *arguments: Any,
        media_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Answer with what the function returns: bytes as they are, and anything else as JSON."""
        return await self.reply_written(
            request, write_returned, function, *arguments, media_type=media_type, headers=headers
        )

    async def reply_written(
        self,
        request: Request,
        write: Callable[..., None],
        *arguments: Any,
        media_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Answer with the file that `write(path, *arguments)` makes."""
        with self._scratch.file() as path:
            await self.call(request, write, path, *arguments)
            return streamed([memoryview(mapped(path))], media_type, headers)

    def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(cancel_futures=True)

    async def _while_wanted(self, request: Request, function: Any, arguments: tuple[Any, ...]) -> Any:
        if (
            await request.is_disconnected()
        ):  # it left while it waited, and stopping it would cost a ready child
            raise ClientDisconnect
        abandoned = threading.Event()
        threads = max(1, self._settings.threads // self._present.total())

        def watch(_: Any) -> None:
            if abandoned.is_set():
                raise ClientDisconnect

        def watch_long_work(_: Any) -> None:
            watch(None)
            if self._settings.warm_up or self._is_shared():
                self._pool.keep_one_idle()

        def work() -> Any:
            watch(None)
            with self._pool.borrow(watch) as child:
                child.use_threads(threads)
                return child.call(function, arguments, self._settings.max_seconds, watch_long_work)

        outcome = asyncio.wrap_future(self._threads.submit(work))
        try:
            while not (await asyncio.wait([outcome], timeout=_LOOK_SECONDS))[0]:
                if await request.is_disconnected():
                    abandoned.set()
            return outcome.result()
        finally:
            abandoned.set()
            outcome.cancel()


def streamed(
    pieces: Sequence[bytes | memoryview], media_type: str = JSON, headers: Mapping[str, str] | None = None
) -> Response:
    """A large body goes out a chunk at a time, with other requests served in between."""
    size = sum(map(len, pieces))
    if size <= _CHUNK_BYTES:
        return Response(b"".join(pieces), headers=headers, media_type=media_type)

    async def chunks() -> AsyncIterator[bytes | memoryview]:
        for piece in pieces:
            for start in range(0, len(piece), _CHUNK_BYTES):
                yield piece[start : start + _CHUNK_BYTES]
                await asyncio.sleep(0)

    return StreamingResponse(chunks(), 200, {**(headers or {}), "Content-Length": str(size)}, media_type)


def attachment(name: str) -> dict[str, str]:
    """Headers that offer a reply as a file. The name must be ours, not a user's."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}

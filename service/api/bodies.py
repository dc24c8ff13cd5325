"""Receiving a request's body. One that stalls is given up, and a large one goes to a file for a child to parse."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from service.api.context import Service
from service.errors import BusyError

# Parsed, JSON takes up to fifty times its size, and holds up every other request meanwhile.
INLINE_BYTES = 2**16
_PIECE_BYTES = 2**18


def impatient(receive: Receive, seconds: float) -> Receive:
    more = True

    async def receive_in_time() -> Message:
        nonlocal more
        if not more:
            return await receive()
        try:
            async with asyncio.timeout(seconds):
                message = await receive()
        except TimeoutError:
            raise HTTPException(
                408, f"The body stalled for {seconds:g} s (`max_silence`). Send it again."
            ) from None
        more = message.get("more_body", False)
        return message

    return receive_in_time


def within_share(receive: Receive, service: Service, owner: str, cleanup: ExitStack) -> Receive:
    """Bodies lie on the disk before they count as stored, so those of one owner must leave room for another's."""
    size = 0

    async def receive_counted() -> Message:
        nonlocal size
        message = await receive()
        size += (more := len(message.get("body", b"")))
        service.arriving[owner] += more
        if (
            service.arriving[owner] > max(INLINE_BYTES, size)
            and service.arriving[owner] > service.store.scratch.free()
        ):
            raise BusyError("Your uploads under way take your share of the disk. Send fewer at once.")
        return message

    cleanup.callback(lambda: service.arriving.subtract({owner: size}))
    return receive_counted


def replaying(body: bytes, receive: Receive) -> Receive:
    first: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return first.pop() if first else await receive()

    return receive_again


async def json_body(service: Service, headers: Headers, receive: Receive, cleanup: ExitStack) -> bytes | Path:
    """A large one is a file, which lasts until `cleanup`."""
    limit, scratch = service.settings.max_request_bytes, service.store.scratch
    _allow(int(headers.get("content-length", 0)), limit)
    chunks = _chunks(receive, limit)
    if (encoding := headers.get("content-encoding", "identity").lower()) in ("gzip", "x-gzip"):
        chunks = _unzipped(chunks)
    elif encoding != "identity":
        raise HTTPException(
            415, f"The Content-Encoding {encoding[:60]!r} is not known here. Use gzip, or none."
        )
    held, size, path = b"", 0, None
    async for chunk in chunks:
        _allow(size := size + len(chunk), limit)
        held += chunk
        if size > INLINE_BYTES:
            scratch.require_room()
            path = path or cleanup.enter_context(scratch.file())
            await service.blocking(_append, path, held)
            held = b""
    return path or held


def _append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)


async def _chunks(receive: Receive, limit: int) -> AsyncIterator[bytes]:
    size, more = 0, True
    while more:
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        _allow(size := size + len(chunk), limit)
        yield chunk


async def _unzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    try:
        async for chunk in chunks:
            while piece := stream.decompress(chunk, _PIECE_BYTES):
                yield piece
                chunk = stream.unconsumed_tail
            if stream.unused_data:
                raise zlib.error("more follows its end")
        if not stream.eof:
            raise zlib.error("it is cut short")
    except zlib.error as error:
        raise HTTPException(
            400, f"The body is not the gzip that its Content-Encoding says: {error}."
        ) from None


def _allow(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over the limit of {limit:,} bytes (`max_request_bytes`).")

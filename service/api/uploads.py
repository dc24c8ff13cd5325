"""From a request's body to a file, without holding it in memory or blocking the event loop."""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import Request
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from pydantic import ValidationError

from engine import InputError
from service.api.context import Service
from service.readers import ReadOptions, TooLargeError

_BATCH_BYTES = 4 * 2**20  # among all open requests, since a stalled upload holds on to its batch
_SYNC_BYTES = 64 * 2**20
_FORM_BYTES = 2**16  # what a form may add to its file


async def receive_upload(
    service: Service, request: Request, target: Path, options: ReadOptions
) -> ReadOptions:
    """Write the raw body, or the form's field `file`. The options gain the name and charset that it declares."""
    kind, parameters = parse_options_header(request.headers.get("content-type", ""))
    spare = _FORM_BYTES if kind == "multipart/form-data" else 0
    limit = service.settings.max_upload_bytes
    declared = int(request.headers.get("content-length", 0))
    _allow(declared - spare, limit)
    service.store.scratch.require_room(declared)
    body, parts = _limited(request.stream(), limit, spare), list[MultipartSegment]()
    await _write(service, _file_of(body, parameters.get("boundary", ""), parts) if spare else body, target)
    name, charset = (parts[0].filename, parts[0].charset) if parts else (None, parameters.get("charset"))
    # Many clients say UTF-8 of every file, and it is tried first in any case.
    encoding = None if (charset or "").lower() in ("", "utf-8", "utf8", "us-ascii") else charset
    try:
        implied = ReadOptions(name=(name or "")[:1000] or None, encoding=options.encoding or encoding)
    except ValidationError:
        raise InputError(f"The charset {str(charset)[:60]!r} is not known. Set `encoding`.") from None
    return options.model_copy(update={"name": options.name or implied.name, "encoding": implied.encoding})


def _allow(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The upload is over the limit of {limit:,} bytes (`max_upload_bytes`). Upload a part of the data, "
            "or raise the limit."
        )


async def _limited(chunks: AsyncIterator[bytes], limit: int, spare: int) -> AsyncIterator[bytes]:
    size = -spare
    async for chunk in chunks:
        _allow(size := size + len(chunk), limit)
        yield chunk


async def _write(service: Service, chunks: AsyncIterator[bytes], target: Path) -> None:
    """One batch is written while the next arrives."""
    with target.open("w+b") as file:

        def write(batch: list[bytes]) -> None:
            service.store.scratch.require_room()
            file.writelines(batch)
            file.flush()

        # The two that may be under way: a write, and a sync of what has been written.
        writing = syncing = asyncio.ensure_future(asyncio.sleep(0))
        batch: list[bytes] = []
        size = written = synced = 0
        try:
            async for chunk in chunks:
                batch.append(chunk)
                if (size := size + len(chunk)) - written < _BATCH_BYTES // max(
                    1, service.connections.total()
                ):
                    continue
                await writing
                writing, batch, written = asyncio.ensure_future(service.blocking(write, batch)), [], size
                # An NPY is likely to be kept as it is, so the disk starts on it while the rest arrives.
                if (
                    size - synced >= _SYNC_BYTES
                    and syncing.done()
                    and os.pread(file.fileno(), 6, 0) == b"\x93NUMPY"
                ):
                    await syncing
                    syncing, synced = asyncio.ensure_future(service.blocking(os.fsync, file.fileno())), size
            await writing
            await service.blocking(write, batch)
            await syncing
        finally:
            await asyncio.gather(writing, syncing, return_exceptions=True)


async def _file_of(
    body: AsyncIterator[bytes], boundary: str, parts: list[MultipartSegment]
) -> AsyncIterator[bytes]:
    """The content of a form whose only field is `file`. Its headers go to `parts`."""
    advice = "It needs the one field `file`, as from curl's `-F file=@FILE`. Options go in the query string."
    try:
        with PushMultipartParser(boundary) as parser:
            async for chunk in body:
                for event in parser.parse(chunk) if chunk else ():
                    if isinstance(event, MultipartSegment):
                        if parts or event.name != "file":
                            raise InputError(
                                f"The form has a field {str(event.name)[:60]!r} too many. {advice}"
                            )
                        parts.append(event)
                    elif event:
                        yield event
    except MultipartError as error:
        raise InputError(f"The form is damaged or cut short: {error}. {advice}") from None
    if not parts:
        raise InputError(f"The form is empty. {advice}")

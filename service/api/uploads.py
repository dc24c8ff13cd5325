"""From a request's body to a file, without holding it in memory or blocking the event loop."""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from engine import InputError
from service.api.context import Service
from service.readers import TooLargeError

_BATCH_BYTES = 4 * 2**20
_SYNC_BYTES = 64 * 2**20
_FORM_BYTES = 2**16  # what a form may add to its file


async def receive_upload(service: Service, request: Request, target: Path) -> str | None:
    """Write the raw body, or the form's field `file`. Returns the name that a form gives its file."""
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    form = _Form(parameters.get(b"boundary", b"")) if kind.lower() == b"multipart/form-data" else None
    limit = service.settings.max_upload_bytes
    declared = int(request.headers.get("content-length", 0))
    _allow(declared - (_FORM_BYTES if form else 0), limit)
    service.store.scratch.require_room(declared)
    body = _limited(request.stream(), limit, _FORM_BYTES if form else 0)
    await _write(service, form.content(body) if form else body, target)
    return form.filename if form else None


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
                if (size := size + len(chunk)) - written < _BATCH_BYTES:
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


class _Form:
    """A multipart body whose only field is `file`."""

    def __init__(self, boundary: bytes):
        self._boundary = boundary
        self.filename: str | None = None
        self._header, self._value, self._disposition = b"", b"", b""
        self._pieces: list[bytes] = []
        self._found = self._ended = False

    async def content(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            parser = MultipartParser(
                self._boundary,
                {
                    "on_header_field": self._on_header_field,
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_headers_finished": self._on_headers_finished,
                    "on_part_data": lambda data, start, end: self._pieces.append(data[start:end]),
                    "on_end": lambda: setattr(self, "_ended", True),
                },
            )
            async for chunk in body:
                parser.write(chunk)
                while self._pieces:
                    yield self._pieces.pop(0)
        except FormParserError as error:
            raise InputError(f"The multipart body is damaged: {error}.") from None
        if not (self._found and self._ended):
            raise InputError(
                "The form lacks the field `file`, or is cut short. With curl, use `-F file=@FILE`."
            )

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _on_headers_finished(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        name = parameters.get(b"name", b"").decode(errors="replace")
        if name != "file" or self._found:
            raise InputError(
                f"The form may hold one field, `file`, and this has {'a second ' * (name == 'file')}{name[:60]!r}. "
                "Options go in the query string."
            )
        self._found, self._disposition = True, b""
        self.filename = parameters.get(b"filename", b"").decode(errors="replace")[:1000] or None

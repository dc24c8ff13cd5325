"""Sending a dataset, and naming one."""

import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from service.client.bodies import body_of
from service.client.connection import Connection, without_none
from service.client.records import Dataset, id_of

CHUNK_BYTES = 1 << 20


def upload(
    connection: Connection,
    data: Any,
    variables: Sequence[str] | None,
    reading: dict[str, Any],
    after: str | None = None,
) -> Dataset:
    if isinstance(data, str | os.PathLike):
        reading = {"name": Path(data).name, **reading}
    with body_of(data, variables, without_none(reading)) as (body, options):
        size = body.seek(0, os.SEEK_END)
        request = {
            "content": _Rewinding(body),
            "params": options | without_none({"after": after}),
            "headers": {"Content-Type": "application/octet-stream", "Content-Length": str(size)},
        }
        return create(connection, "v1/datasets", **request)


def create(connection: Connection, path: str, **request: Any) -> Dataset:
    """Every retry carries the same key, so a reply that is lost never leaves a second dataset."""
    request["headers"] = {**request.get("headers", {}), "Idempotency-Key": uuid.uuid4().hex}
    return Dataset.of(connection.send("POST", path, **request).json())


def dataset_path(dataset: Dataset | str) -> str:
    return f"v1/datasets/{quote(str(id_of(dataset)), safe='')}"


class _Rewinding:
    """A file's chunks, from its start each time, so that a retry sends all of it."""

    def __init__(self, file: BinaryIO):
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(CHUNK_BYTES):
            yield chunk

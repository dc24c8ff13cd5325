"""Blobs in S3, with local copies of those in use. A blob never changes, so a copy is never stale."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from service.errors import RefusedError, UnavailableError
from service.settings import Settings
from service.storage.blobs import FolderBlobs, Scratch, Stored, lost, sync
from service.storage.checksums import is_sound

_IN_USE_SECONDS = 600  # a copy that was asked for this recently may be about to be opened
_UNUSED_SECONDS = 86400  # so that what another machine has deleted does not stay here
_LONGEST_SILENCE = timedelta(seconds=60)
_KEYS_KEPT = timedelta(minutes=6)  # obstore asks again five minutes early, so once a minute
_environment = threading.Lock()


class S3Blobs(FolderBlobs):
    def __init__(self, settings: Settings, scratch: Scratch):
        super().__init__(settings.data_dir / "ldsfit-cache")
        self._scratch, self._cache_size = scratch, settings.cache_size
        self._downloads: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._store = connect(settings, str(settings.s3_url))

    def put(self, key: str, source: Path) -> None:
        with reaching_s3():
            self._store.put(key, source)
        super().put(key, source)

    def path(self, key: str, checksum: str | None = None) -> Path:
        copy = self.folder / key
        with self._downloads.setdefault(key, threading.Lock()):  # requests that come together share one
            with suppress(FileNotFoundError):
                if is_sound(copy, checksum):
                    os.utime(copy, ns=(time.time_ns(), copy.stat().st_mtime_ns))
                    return copy
            self._download(key, copy)
            return super().path(key, checksum)

    def inspect(self, key: str, checksum: str | None) -> Stored:
        try:
            return super().inspect(key, checksum)
        finally:
            super().delete(key)

    def keys(self) -> list[str]:
        with reaching_s3():
            return [item["path"] for batch in self._store.list() for item in batch]

    def delete(self, key: str) -> None:
        with reaching_s3(), suppress(FileNotFoundError):
            self._store.delete(key)
        super().delete(key)

    def check(self) -> None:
        with reaching_s3():
            self._store.put("probe", b"")  # a read could not tell a missing bucket from a missing key
            self._store.head("probe")

    def tidy(self) -> None:
        """Drop the least recently used copies that do not fit in the cache, and those long unused."""
        copies = []
        for copy in self.folder.iterdir():
            with suppress(FileNotFoundError):
                facts = copy.stat()
                copies.append((facts.st_atime, facts.st_size, copy))
        kept = 0
        for used, size, copy in sorted(copies, reverse=True):
            kept += size
            if time.time() - used > (_IN_USE_SECONDS if kept > self._cache_size else _UNUSED_SECONDS):
                copy.unlink(missing_ok=True)

    def _download(self, key: str, copy: Path) -> None:
        with reaching_s3(), self._scratch.file() as partial:
            try:
                chunks = self._store.get(key).stream()
            except (FileNotFoundError, PermissionDeniedError):
                self.check()  # without the right to list the bucket, a missing key is a 403 too
                raise lost(key) from None
            with partial.open("wb") as file:
                file.writelines(chunks)
            sync(partial)
            partial.replace(copy)


def connect(settings: Settings, url: str) -> S3Store:
    """What the settings give replaces the AWS_* variables, and is never mixed with them."""

    def credentials() -> Any:
        return {
            "access_key_id": settings.secret("s3_access_key"),
            "secret_access_key": settings.secret("s3_secret_key"),
            "token": None,
            "expires_at": datetime.now(UTC) + _KEYS_KEPT,
        }

    with _without("AWS_ENDPOINT_URL_S3") if settings.s3_endpoint else nullcontext():
        return S3Store.from_url(
            url,
            config={"endpoint": settings.s3_endpoint} if settings.s3_endpoint else None,
            credential_provider=credentials if settings.s3_access_key else None,
            client_options={
                "allow_http": str(settings.s3_endpoint).startswith("http:"),
                "timeout": "1h",  # it covers a whole download, and is 30 s unless set
                "read_timeout": _LONGEST_SILENCE,
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        )


@contextmanager
def _without(variable: str) -> Iterator[None]:
    """obstore puts the variable above any argument. It is given back, as a Dask worker has other guests."""
    with _environment:
        value = os.environ.pop(variable, None)
        try:
            yield
        finally:
            if value is not None:
                os.environ[variable] = value


@contextmanager
def reaching_s3() -> Iterator[None]:
    try:
        yield
    except (PermissionDeniedError, UnauthenticatedError) as error:
        raise RefusedError("The S3 store refuses the server's key. The operator must renew it.") from error
    except (BaseError, FileNotFoundError) as error:
        raise UnavailableError("The S3 store cannot be reached. Try again shortly.") from error

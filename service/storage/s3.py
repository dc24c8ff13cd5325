"""Blobs in S3, with local copies of those in use. A blob never changes, so a copy is never stale."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from obstore.exceptions import BaseError
from obstore.store import S3Store

from service.errors import UnavailableError
from service.settings import Settings
from service.storage.blobs import FolderBlobs, Scratch, lost, sync

_IN_USE_SECONDS = 600  # a copy that was asked for this recently may be about to be opened
_UNUSED_SECONDS = 86400  # so that what another machine has deleted does not stay here
_LONGEST_SILENCE = timedelta(seconds=60)


class S3Blobs(FolderBlobs):
    def __init__(self, settings: Settings, scratch: Scratch):
        super().__init__(settings.data_dir / "ldsfit-cache")
        self._scratch, self._cache_size = scratch, settings.cache_size
        self._downloads: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        config: Any = {"endpoint": settings.s3_endpoint} if settings.s3_endpoint else {}
        if settings.s3_access_key and settings.s3_secret_key:
            config["access_key_id"] = settings.s3_access_key.get_secret_value()
            config["secret_access_key"] = settings.s3_secret_key.get_secret_value()
        self._store = S3Store.from_url(
            str(settings.s3_url),
            config=config,
            client_options={
                "allow_http": str(settings.s3_endpoint).startswith("http:"),
                "timeout": "1h",  # it covers a whole download, and is 30 s unless set
                "read_timeout": _LONGEST_SILENCE,
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        )

    def put(self, key: str, source: Path) -> None:
        with _reaching_s3():
            self._store.put(key, source)
        super().put(key, source)

    def path(self, key: str) -> Path:
        copy = self.folder / key
        try:
            os.utime(copy)
        except FileNotFoundError:
            with self._downloads.setdefault(key, threading.Lock()):  # requests that come together share one
                if not copy.exists():
                    self._download(key, copy)
        return copy

    def delete(self, key: str) -> None:
        with _reaching_s3(), suppress(FileNotFoundError):
            self._store.delete(key)
        super().delete(key)

    def check(self) -> None:
        with _reaching_s3():
            self._store.put("probe", b"")  # a read could not tell a missing bucket from a missing key

    def tidy(self) -> None:
        """Drop the least recently used copies that do not fit in the cache, and those long unused."""
        copies = []
        for copy in self.folder.iterdir():
            with suppress(FileNotFoundError):
                facts = copy.stat()
                copies.append((facts.st_mtime, facts.st_size, copy))
        kept = 0
        for used, size, copy in sorted(copies, reverse=True):
            kept += size
            if time.time() - used > (_IN_USE_SECONDS if kept > self._cache_size else _UNUSED_SECONDS):
                copy.unlink(missing_ok=True)

    def _download(self, key: str, copy: Path) -> None:
        with _reaching_s3(), self._scratch.file() as partial:
            try:
                chunks = self._store.get(key).stream()
            except FileNotFoundError:
                raise lost(key) from None
            with partial.open("wb") as file:
                file.writelines(chunks)
            sync(partial)
            partial.replace(copy)


@contextmanager
def _reaching_s3() -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        raise UnavailableError("The S3 store cannot be reached, or refuses. Try again shortly.") from error

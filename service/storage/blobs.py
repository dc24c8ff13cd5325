"""Files that are written once, under a key. Work is always done on a local path."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from service.errors import ConflictError, DiskFullError


class Scratch:
    """Unfinished files. They share a disk with the finished ones, so that keeping one is a rename."""

    def __init__(self, folder: Path, reserve: int):
        self.folder, self._reserve = folder, reserve
        shutil.rmtree(folder, ignore_errors=True)  # what a killed process left
        folder.mkdir(mode=0o700)

    @contextmanager
    def file(self) -> Iterator[Path]:
        """A new name, whose file is removed afterwards unless it has been moved."""
        path = self.folder / uuid.uuid4().hex
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def require_room(self, size: int = 0) -> None:
        if shutil.disk_usage(self.folder).free - size < self._reserve:
            raise DiskFullError


class FolderBlobs:
    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def put(self, key: str, source: Path) -> None:
        """Take over the file. Once this returns, it survives a power cut."""
        sync(source)
        source.replace(self.folder / key)
        sync(self.folder)

    def path(self, key: str) -> Path:
        if not (path := self.folder / key).exists():
            raise lost(key)
        return path

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def check(self) -> None:
        """Raise unless the store can be reached."""
        self.folder.stat()

    def tidy(self) -> None:
        """Called now and then."""


def lost(key: str) -> ConflictError:
    return ConflictError(f"The stored file {key} is gone. Restore it from a backup, or upload and fit again.")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
            import fcntl

            with suppress(OSError):  # network file systems lack it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)

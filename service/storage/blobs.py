"""Files that are written once, under a key. Work is always done on a local path."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from service.errors import ConflictError, DiskFullError, UnavailableError
from service.storage.checksums import checksum_of, is_sound


class Stored(NamedTuple):
    size: int
    checksum: str

    @classmethod
    def of(cls, file: Path) -> "Stored":
        return cls(file.stat().st_size, checksum_of(file, is_new=True))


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

    def free(self) -> int:
        return shutil.disk_usage(self.folder).free - self._reserve

    def require_room(self, size: int = 0) -> None:
        if self.free() < size:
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

    def path(self, key: str, checksum: str | None = None) -> Path:
        """The file, once it is known to be sound."""
        try:
            if is_sound(path := self.folder / key, checksum):
                return path
        except FileNotFoundError:
            raise lost(key) from None
        raise lost(key, "damaged")

    def inspect(self, key: str, checksum: str | None) -> Stored:
        """As `path`, for a file that will not be used."""
        path = self.path(key, checksum)
        return Stored(path.stat().st_size, checksum or checksum_of(path))

    def keys(self) -> list[str]:
        return [path.name for path in self.folder.iterdir()]

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def check(self) -> None:
        """Raise unless the store can be written to."""
        if not os.access(self.folder, os.W_OK):
            raise UnavailableError("The folder of stored files is gone, or read-only.")

    def tidy(self) -> None:
        """Called now and then."""


def lost(key: str, state: str = "gone") -> ConflictError:
    return ConflictError(
        f"The stored file {key} is {state}. Restore it from a backup, or upload and fit again."
    )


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

"""Telling whether a stored file is still what was written."""

import os
import struct
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64

from service.errors import ConflictError
from service.storage.bundle import read_bundle

_SMALL_BYTES = 2**20
_TRUSTED_SECONDS = 600


def checksum_of(path: Path, is_new: bool = False) -> str:
    """A file is read again only if it has been touched, or after some minutes. Renaming a large one is free."""
    facts = path.stat()
    touched = facts.st_ctime_ns if facts.st_size <= _SMALL_BYTES else facts.st_mtime_ns
    known = _known(facts.st_dev, facts.st_ino, facts.st_size, touched)
    if is_new or time.monotonic() >= known.get("until", 0):
        digest, descriptor = xxh3_64(), os.open(path, os.O_RDONLY)
        try:
            for start in range(0, facts.st_size, _SMALL_BYTES):
                digest.update(os.read(descriptor, min(_SMALL_BYTES, facts.st_size - start)))
        finally:
            os.close(descriptor)
        known.update(checksum=digest.hexdigest(), until=time.monotonic() + _TRUSTED_SECONDS)
    return known["checksum"]


def is_sound(path: Path, checksum: str | None) -> bool:
    """Of a file from before there were checksums, one can only tell that it has all its parts."""
    if checksum:
        return checksum_of(path) == checksum
    try:
        if path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        elif path.suffix:
            read_bundle(path)
    except (ValueError, EOFError, struct.error, ConflictError):
        return False
    return True


@lru_cache(4096)
def _known(*identity: int) -> dict[str, Any]:
    return {}

"""Telling whether a stored file is still what was written."""

import hashlib
import struct
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from service.errors import ConflictError
from service.storage.bundle import read_bundle

_SMALL_BYTES = 2**20
_TRUSTED_SECONDS = 600


def checksum_of(path: Path, is_new: bool = False) -> str:
    """A large file is read again only if it has been written to, or after some minutes. Renaming it is free."""
    facts = path.stat()
    if facts.st_size <= _SMALL_BYTES:
        return xxh3_64_hexdigest(path.read_bytes())
    known = _known(facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns)
    if is_new or time.monotonic() >= known.get("until", 0):
        with path.open("rb", buffering=0) as file:
            digest = hashlib.file_digest(file, xxh3_64).hexdigest()
        known.update(checksum=digest, until=time.monotonic() + _TRUSTED_SECONDS)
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

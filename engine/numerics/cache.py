"""Where compiled kernels are kept.

A kernel holds the code of those that it calls, and numba looks only at the kernel's own file. So each version of the
whole engine's source has a folder of its own.
"""

import hashlib
import os
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

SPARE_FOLDER = "LDSFIT_SPARE_CACHE"  # a variable that names the last place to try
_ENGINE = Path(__file__).parents[1]
_KEPT_SECONDS = 3600  # for which another version's folder stays, as a process may still be writing to it


@cache
def kernel_folder() -> Path | None:
    """In the first place that can be written to. With none, every process compiles for itself."""
    places = [
        os.environ.get("NUMBA_CACHE_DIR"),
        _ENGINE / "__pycache__",
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111  (there may be no home)
        os.environ.get(SPARE_FOLDER),
    ]
    name = Path(f"ldsfit-{_digest(bytes(_ENGINE))}", _source_digest())
    folders = [Path(place, name) for place in places if place and not str(place).startswith("~")]
    for number, folder in enumerate(folders):
        with suppress(OSError):
            if not folder.exists():
                _create(folder, read_only=folders[:number])
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def _create(folder: Path, read_only: list[Path]) -> None:
    """It starts as a copy of any that cannot be written to, such as a container image's."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = folder.with_name(f"{folder.name}.{os.urandom(8).hex()}")
    draft.mkdir()
    for source in read_only:
        with suppress(OSError):
            for file in source.glob("*/*.nb[ic]"):
                content = file.read_bytes()
                (draft / file.parent.name).mkdir(exist_ok=True)
                (draft / file.parent.name / file.name).write_bytes(content)
    with suppress(OSError):  # another process was first
        draft.rename(folder)
    for other in folder.parent.iterdir():
        with suppress(OSError):
            if other == draft or time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(other)


def _source_digest() -> str:
    return _digest(b"\0".join(file.read_bytes() for file in sorted(_ENGINE.rglob("*.py"))))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

"""What a child loads before its first call."""

from importlib import import_module
from pathlib import Path

from filelock import FileLock

import engine


def load_readers() -> None:
    """For uploads, checks and exports, which need no kernel and so never wait for the compiler."""
    for module in (
        "service.readers.upload",
        "service.intake",
        "service.exports",
        *(m.module for m in engine.METHODS.values()),
    ):
        import_module(module)


def load_kernels(scratch: Path, warm_up: bool) -> None:
    import_module("service.jobs.fitting")
    if not warm_up:
        return
    import_module("service.jobs.studying").load_kinds()
    # One child compiles. The others wait, and then load side by side what it has cached.
    with FileLock(scratch / "compiling.lock"):
        if not (compiled := scratch / "compiled").exists():
            engine.warm_up()
            compiled.touch()
            return
    engine.warm_up()

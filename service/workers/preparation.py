"""What a child loads: before its first call, and later, while it has nothing else to do."""

import gc
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import engine
from engine.progress import compiling

_FAMILIES = dict.fromkeys(method.module for method in engine.METHODS.values())
_PAUSE_SECONDS = 0.2


def load_readers() -> None:
    """For uploads, checks and exports, which need no kernel and so never wait for the compiler."""
    for module in ("service.readers.upload", "service.intake", "service.exports", *_FAMILIES):
        import_module(module)


def load_families() -> None:
    """A child that gets this far can fit. It compiles or loads each kernel as its first job reaches it."""
    for module in ("service.jobs.fitting", *_FAMILIES):
        import_module(module)


def compile_kernels(hold: Path) -> None:
    """Fill the cache on disk, pausing between kernels while the file `hold` exists.

    A low priority would not do: a job that wants the kernel under way has to wait for it.
    """

    def pause(begins: bool) -> None:
        while begins and hold.exists():
            time.sleep(_PAUSE_SECONDS)

    compiling.listener = pause
    engine.warm_up()


def warming_steps(warm_up: bool) -> list[Callable[[], None]]:
    """Short ones, since a job that arrives may have to wait for one."""
    return [*(partial(_load_family, module) for module in _FAMILIES), _load_the_rest] if warm_up else []


def _load_family(module: str) -> None:
    import_module(module).warm_up()


def _load_the_rest() -> None:
    import_module("service.jobs.studying").load_kinds()
    engine.warm_up()
    gc.freeze()

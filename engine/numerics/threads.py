"""Who gets the cores during a fit.

numpy and scipy each bring a BLAS whose idle threads spin. On small matrices the two pools get in each other's
way, and a fit runs several times slower than on one thread. So BLAS gets one thread, except around large
products, and independent pieces of a fit run side by side.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

# From this size on, a factorisation or a product gains from threads.
LARGE_MATRIX = 400

Item = TypeVar("Item")
Value = TypeVar("Value")


class _State:
    # BLAS's thread count belongs to the process. Of fits that overlap, only the first sets it.
    owner = threading.RLock()
    depth = 0
    allowed = given = os.cpu_count() or 1
    local = threading.local()


def allow(threads: int) -> None:
    """Use at most this many from now on, and never more than BLAS was given, as by OPENBLAS_NUM_THREADS."""
    _State.allowed = threads


def available() -> int:
    """The threads that the caller may use, within a `blas` block."""
    return 1 if getattr(_State.local, "is_piece", False) else min(_State.allowed, _State.given)


@contextmanager
def blas(threaded: bool) -> Iterator[None]:
    """Give BLAS all the threads or one, and put the caller's own setting back afterwards."""
    if getattr(_State.local, "is_piece", False) or not _State.owner.acquire(blocking=False):
        yield
        return
    _State.depth += 1
    try:
        if _State.depth == 1:
            counts = (library.num_threads for library in _controller().lib_controllers)
            _State.given = min(counts, default=_State.given)
        with _controller().limit(limits=available() if threaded else 1):
            yield
    finally:
        _State.depth -= 1
        _State.owner.release()


def threaded_blas(worthwhile: bool) -> AbstractContextManager[None]:
    """For a part of a fit whose matrices may be large."""
    return blas(threaded=True) if worthwhile else nullcontext()


def side_by_side(work: Callable[[Item], Value], items: Sequence[Item], worthwhile: bool) -> list[Value]:
    """`work` on each item, in threads where that is `worthwhile`: handing over takes about 0.1 ms."""
    if not worthwhile or len(items) == 1 or available() == 1:
        return [work(item) for item in items]
    with blas(threaded=False):
        pieces = [_pool(available(), os.getpid()).submit(work, item) for item in items]
        try:
            return [piece.result() for piece in pieces]
        finally:  # after an error, nothing may still be at work
            wait([piece for piece in pieces if not piece.cancel()])


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """By process, because threads do not survive a fork."""
    return ThreadPoolExecutor(threads, initializer=partial(setattr, _State.local, "is_piece", True))


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

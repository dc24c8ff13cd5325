"""Independent pieces of one fit, side by side on the threads that BLAS has been given."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (scipy brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def side_by_side(worthwhile: bool = True) -> Iterator[Map]:
    """A `map` over threads. BLAS gets one thread meanwhile, as it gains little on small matrices."""
    threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
    if threads == 1:
        yield map
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield pool.map if worthwhile else map

"""The one way in which the engine compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

from engine.numerics.cache import kernel_folder
from engine.progress import compiling

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: bool) -> Function:
    """Compile on first use and cache on disk.

    Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks a missing cell.
    """
    compiler = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, **options)
    dispatcher = compiler(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT
        return function
    if folder := kernel_folder():
        theirs = numba.config.CACHE_DIR  # other users of numba keep theirs
        numba.config.CACHE_DIR = str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
    compile_or_load = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        """Of processes that want a kernel together, one compiles it. numba's cache is not safe for two writers."""
        with global_compiler_lock, compiling.clock_stopped():
            if not folder:
                return compile_or_load(signature)
            with FileLock(folder / f"{function.__module__}.{function.__name__}.lock"):
                return compile_or_load(signature)

    dispatcher.compile = compile_in_turn
    return cast(Function, dispatcher)


def row_kernel(function: Function) -> Function:
    """For one that is called for every row, and makes no array: counting references would cost more than its work."""
    return kernel(function, _nrt=False)

"""The one way in which the engine compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: bool) -> Function:
    """Compile on first use and cache on disk.

    Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks a missing cell.
    """
    compiler = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, **options
    )
    return cast(Function, compiler(function))


def row_kernel(function: Function) -> Function:
    """For one that is called for every row, and makes no array: counting references would cost more than its work."""
    return kernel(function, _nrt=False)

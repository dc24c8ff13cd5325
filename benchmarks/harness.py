"""What every benchmark shares: one way to time, and one shape of result."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Row:
    case: str
    seconds: float
    peer: str = ""  # the fastest peer, or the reference work
    peer_seconds: float | None = None
    peak_bytes: int | None = None
    note: str = ""  # accuracy, iterations, or the other peers


def best_time(work: Callable[[], Any], budget: float = 1.0, most: int = 30) -> tuple[float, Any]:
    """The least wall time of up to `most` runs within `budget` seconds, and the last run's result."""
    best, began = float("inf"), time.perf_counter()
    for _ in range(most):
        started = time.perf_counter()
        result = work()
        ended = time.perf_counter()
        best = min(best, ended - started)
        if ended - began > budget:
            break
    return best, result


def peer_time(work: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """`best_time` on one BLAS thread or on all, whichever suits the peer: threads can slow small work."""
    with threadpool_limits(1, "blas"):
        alone = best_time(work, budget / 2)
    return min(alone, best_time(work, budget / 2), key=itemgetter(0))


def peak_bytes(work: Callable[[], Any]) -> int:
    """The most memory that one run holds at once beyond its input, numpy's and numba's arrays included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

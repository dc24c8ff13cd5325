"""Which waiting job starts next. Owners share the workers and the memory."""

import heapq
import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence

from service.storage.parts import Offer

_SMALL_BYTES = 32 * 2**20  # a job that needs no more never waits for memory


class Line:
    """Its user holds a lock around each call."""

    def __init__(self) -> None:
        self.running: dict[str, Offer] = {}
        self._waiting: dict[str, list[tuple[int, int, Offer]]] = {}  # a heap for each owner
        self._since: dict[str, float] = {}  # when each waiting job was added
        self._arrivals = itertools.count()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, job: Offer) -> None:
        if job.id not in self._since and job.id not in self.running:
            self._since[job.id] = time.monotonic()
            heapq.heappush(self._waiting.setdefault(job.owner, []), (job.turn, next(self._arrivals), job))

    def remove(self, job: Offer) -> None:
        if self.running.pop(job.id, None) is None:
            self.match(
                [other for heap in self._waiting.values() for *_, other in heap if other != job], math.inf
            )

    def match(self, unfinished: Sequence[Offer], read_at: float) -> None:
        """Wait for just these jobs, and for any that were added since they were read."""
        recent = [job for heap in self._waiting.values() for *_, job in heap if self._since[job.id] > read_at]
        self._waiting, self._since = {}, {}
        for job in *unfinished, *recent:
            self.add(job)

    def take(
        self, slots: int, spare: int = 0, share: int | None = None, room: float = math.inf
    ) -> Offer | None:
        """Start a job, if one may. Only an owner with nothing running may use the `spare` slots.

        Each owner may run `share` jobs, and all the running ones must fit in `room` bytes.
        """
        held = Counter(job.owner for job in self.running.values())
        free = room - sum(job.memory for job in self.running.values()) if self.running else math.inf
        for owner in sorted(self._waiting, key=lambda owner: (held[owner], self._waiting[owner][0])):
            job = self._waiting[owner][0][-1]
            if len(self.running) >= slots + spare * (not held[owner]) or held[owner] >= (share or math.inf):
                continue
            if job.memory <= max(free, _SMALL_BYTES):
                return self._start(job)
            if not held[owner]:
                free = 0  # what comes free is kept for it, or it could starve
        return None

    def _start(self, job: Offer) -> Offer:
        heapq.heappop(self._waiting[job.owner])
        if not self._waiting[job.owner]:
            del self._waiting[job.owner]
        del self._since[job.id]
        self.running[job.id] = job
        return job

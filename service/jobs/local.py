"""Delivery on this machine: one thread for each slot, fed in order of turn."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable

from service.errors import UnavailableError
from service.jobs.runner import Runner
from service.logs import log
from service.settings import Settings
from service.storage.store import Store


class LocalDelivery:
    def __init__(self, settings: Settings, store: Store, changed: Callable[[str], None]):
        self._runner = Runner(settings, store, settings.workers, changed)
        self._drain_seconds = settings.drain_seconds
        self._arrived = threading.Condition()
        self._waiting: list[tuple[int, int, str]] = []
        self._known: set[str] = set()
        self._arrivals = itertools.count()
        self._closed = False
        self._slots = [threading.Thread(target=self._work, daemon=True) for _ in range(settings.workers)]
        for slot in self._slots:
            slot.start()

    def offer(self, fit: str, turn: int) -> None:
        with self._arrived:
            if fit not in self._known:
                self._known.add(fit)
                heapq.heappush(self._waiting, (turn, next(self._arrivals), fit))
                self._arrived.notify()

    def workers(self) -> int:
        self._runner.pool.mend()
        return self._runner.pool.ready

    def close(self) -> None:
        """Let the running fits finish if they can do so soon, and queue the others again."""
        with self._arrived:
            self._closed = True
            self._arrived.notify_all()
        self._join(self._drain_seconds if self._runner.pool.ready else 0)
        self._runner.leave()
        self._join(2)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for slot in self._slots:
            slot.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while fit := self._next():
            try:
                for following in self._runner.run(fit):
                    self.offer(*following)
            except Exception as error:  # its row is still open, so it will be offered again
                trace = None if isinstance(error, UnavailableError) else error
                log("fit put off", logging.WARNING, trace, fit=fit, reason=str(error))
            finally:
                self._known.discard(fit)

    def _next(self) -> str | None:
        with self._arrived:
            self._arrived.wait_for(lambda: self._waiting or self._closed)
            return None if self._closed else heapq.heappop(self._waiting)[-1]

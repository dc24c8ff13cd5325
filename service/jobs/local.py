"""Delivery on this machine: one thread for each slot, fed from the line."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from service.errors import UnavailableError
from service.jobs.line import Line
from service.jobs.runner import Changed, Runner
from service.logs import log
from service.settings import Settings
from service.storage.parts import Offer
from service.storage.store import Store
from service.workers.process import Nursery


class LocalDelivery:
    """One owner may fill every worker. There are as many spare slots, for owners who have nothing running."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        nursery: Nursery,
        is_shared: Callable[[], bool],
        changed: Changed,
    ):
        self._settings, self._memory, self._is_shared = settings, nursery.memory, is_shared
        slots = 2 * settings.workers
        self._runner = Runner(settings, store, nursery, settings.workers + is_shared(), slots, changed)
        self._arrived = threading.Condition()
        self._line = Line()
        self._closed = False
        self._slots = [threading.Thread(target=self._work, daemon=True) for _ in range(slots)]
        for slot in self._slots:
            slot.start()

    def offer(self, job: Offer) -> None:
        with self._arrived:
            self._line.add(job)
            self._arrived.notify()

    def match(self, unfinished: Sequence[Offer], read_at: float) -> None:
        with self._arrived:
            self._line.match(unfinished, read_at)
            self._arrived.notify_all()

    def workers(self) -> int:
        self._memory.measure()
        self._runner.pool.mend()
        if self._is_shared():
            self._runner.pool.keep_one_idle()
        return min(self._runner.pool.ready, self._settings.workers)

    def close(self) -> None:
        """Let the running fits finish if they can do so soon, and queue the others again."""
        with self._arrived:
            self._closed = True
            self._arrived.notify_all()
        self._join(self._settings.drain_seconds if self._runner.pool.ready else 0)
        self._runner.leave()
        self._join(2)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for slot in self._slots:
            slot.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while job := self._next():
            try:
                for following in self._runner.run(job.id):
                    self.offer(following)
            except Exception as error:  # its row is still open, so it will be offered again
                trace = None if isinstance(error, UnavailableError) else error
                log("fit put off", logging.WARNING, trace, fit=job.id, reason=str(error))
            finally:
                with self._arrived:
                    del self._line.running[job.id]

    def _next(self) -> Offer | None:
        workers, share = self._settings.workers, self._settings.max_running
        with self._arrived:
            while not self._closed:
                if job := self._line.take(workers, workers, share, self._memory.room):
                    if self._line.has_waiting:  # the job that ended may have made room for several
                        self._arrived.notify()
                    return job
                self._arrived.wait()
        return None

"""What every API replica keeps doing. Each step is safe to repeat, so no replica has to lead."""

import logging
import threading
import time
from collections.abc import Callable

from service.errors import ServiceError
from service.jobs.delivery import Delivery
from service.logs import log
from service.settings import Settings
from service.storage.store import Store

_RECOVERY_SECONDS = 1.0
_CLEANING_SECONDS = 60.0


class Housekeeping:
    def __init__(self, settings: Settings, store: Store, delivery: Delivery, *chores: Callable[[], None]):
        """`chores` are done as often as recovery."""
        self._retention_days, self._store, self._delivery = settings.retention_days, store, delivery
        self.workers = 0  # as last counted
        self._closed = threading.Event()
        often = [(step, _RECOVERY_SECONDS) for step in (self._count, self._recover, *chores)]
        for step in *often, (self._clean, _CLEANING_SECONDS):
            threading.Thread(target=self._repeat, args=step, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _count(self) -> None:
        self.workers = self._delivery.workers()

    def _recover(self) -> None:
        read_at = time.monotonic()
        self._delivery.match(self._store.fits.unfinished(), read_at)

    def _clean(self) -> None:
        if self._retention_days:
            self._store.expire(time.time() - self._retention_days * 86400)
        while self._store.collect_garbage():
            pass
        self._store.blobs.tidy()

    def _repeat(self, step: Callable[[], None], seconds: float) -> None:
        while not self._closed.is_set():
            try:
                step()
            except Exception as error:
                trace = None if isinstance(error, ServiceError) else error
                log("housekeeping put off", logging.WARNING, trace, reason=str(error.__cause__ or error))
            self._closed.wait(seconds)

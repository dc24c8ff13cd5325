"""The part of ldsfit that lives in a Dask worker. Its settings come from the worker's own LDSFIT_* variables.

`dask worker --preload service.jobs.dask_worker` prepares it at start. Otherwise the first fit does.
"""

import threading
import time
from typing import Any

from distributed import get_worker

from service import logs
from service.errors import FolderInUseError, StartError
from service.jobs.line import Line
from service.jobs.runner import Runner
from service.settings import Settings
from service.storage.parts import Offer
from service.storage.store import Store
from service.workers.process import Nursery

_HOUSEKEEPING_SECONDS = 30
_starting = threading.Lock()


class _Guest:
    """Runs a job in the thread that Dask gives it. Jobs that do not fit in memory together wait, still queued."""

    def __init__(self, slots: int):
        settings = Settings()
        if not (settings.database_url and settings.s3_url):
            raise StartError("A Dask worker needs LDSFIT_DATABASE_URL and LDSFIT_S3_URL, as the API has.")
        self._store, self._slots = _own_store(settings), slots
        self._nursery = Nursery.of(settings, self._store.scratch.folder)
        self.runner = Runner(settings, self._store, self._nursery, slots, slots, lambda *_: None)
        self._line, self._changed = Line(), threading.Condition()
        threading.Thread(target=self._keep_house, daemon=True).start()

    def run(self, job: Offer, share: int | None) -> list[Offer]:
        try:
            self._wait_for_room(job)
            return self.runner.run(job.id, (job.owner, share) if share else None)
        finally:
            with self._changed:
                self._line.remove(job)
                self._changed.notify_all()

    def _wait_for_room(self, job: Offer) -> None:
        while True:
            with self._changed:
                self._line.add(job)
                while self._line.take(self._slots, room=self._nursery.memory.room):
                    self._changed.notify_all()
                if job.id in self._line.running:
                    return
                self._changed.wait(1)
            if not self._store.fits.is_open(job.id):
                return

    def _keep_house(self) -> None:
        while True:
            time.sleep(_HOUSEKEEPING_SECONDS)
            self._nursery.memory.measure()
            self.runner.pool.mend()
            self._store.blobs.tidy()


_guest: _Guest | None = None


def run_fit(job: list[Any], share: int | None) -> list[Offer]:
    return _guest_of(get_worker()).run(Offer(*job), share)


def dask_setup(worker: Any) -> None:
    """The worker joins its scheduler after this, so it counts as ready only once it can fit."""
    logs.configure(Settings().log_level)
    with _guest_of(worker).runner.pool.borrow(lambda _: None):
        pass


def dask_teardown(worker: Any) -> None:
    if _guest is not None:
        _guest.runner.leave()


def _guest_of(worker: Any) -> _Guest:
    global _guest
    with _starting:
        _guest = _guest or _Guest(worker.state.nthreads)
        return _guest


def _own_store(settings: Settings) -> Store:
    """Workers on one machine each take the first folder that is free, so a restart finds its cache again."""
    number = 0
    while True:
        try:
            return Store(settings.model_copy(update={"data_dir": settings.data_dir / f"worker-{number}"}))
        except FolderInUseError:
            number += 1

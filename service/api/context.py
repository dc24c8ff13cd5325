"""The running service's parts, and how a route reaches them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from fastapi import Request

from service.api.heavy import Heavy
from service.api.keys import Keys
from service.errors import UnavailableError
from service.jobs.changes import Changes
from service.jobs.delivery import Delivery
from service.jobs.housekeeping import Housekeeping
from service.jobs.local import LocalDelivery
from service.settings import Settings
from service.storage.files import DatasetFiles, ResultFile
from service.storage.store import Store
from service.workers.pool import Pool
from service.workers.preparation import load_families, load_readers, warming_steps
from service.workers.process import Nursery

Value = TypeVar("Value")
_PROBE_SECONDS = 4
_MOST_FETCHES = 4  # of one owner, from object storage


class Service:
    """Made inside the event loop."""

    def __init__(self, settings: Settings, store: Store, keys: Keys):
        self.settings, self.store, self.keys = settings, store, keys
        self.closing = False
        self.connections: Counter[str] = Counter()  # each owner's open requests
        self.arriving: Counter[str] = Counter()  # and the bytes that they have brought
        self.fetches: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_MOST_FETCHES))
        self._threads, self._blob_threads = ThreadPoolExecutor(32), ThreadPoolExecutor(32)
        self._probe: asyncio.Future[None] | None = None
        self.changes = Changes(partial(self.blocking, store.fits.of_anyone))
        # Three pools, so that an upload or a forecast never waits behind fits, nor an upload for the compiler.
        self._nursery = nursery = Nursery.of(settings, store.scratch.folder)
        most, steps = settings.request_workers, warming_steps(settings.warm_up)
        heavy = partial(Heavy, settings=settings, scratch=store.scratch, is_shared=keys.is_shared)
        # Starting a child takes a second, so where there are other owners, one is ready beyond an owner's share.
        least = 1 if not settings.warm_up else max(2, most) if keys.is_shared() else 2
        readers = Pool("intake", load_readers, nursery, least, 2 * most)
        self.intake, self.checks = heavy(readers), heavy(readers)  # a submission never queues behind uploads
        self.delivery = self._delivery()
        self.analysis = heavy(Pool("analysis", load_families, nursery, 1, most, steps))
        self.housekeeping = Housekeeping(settings, store, self.delivery, keys.reload)

    @property
    def work_memory(self) -> int:
        """The most bytes for one piece of work in this process's children."""
        return int(self._nursery.memory.room)

    @property
    def job_memory(self) -> int:
        """The most for a fit or a study. What a Dask worker holds at rest is not known here."""
        return self.settings.max_memory if self.settings.scheduler else self.work_memory

    async def check_storage(self) -> None:
        """Raise, within a few seconds, unless it can be written to. Probes that overlap share one check."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.get_running_loop().run_in_executor(None, self.store.check)
        if not (await asyncio.wait([probe := self._probe], timeout=_PROBE_SECONDS))[0]:
            probe.add_done_callback(asyncio.Future.exception)
            raise UnavailableError(f"The database or the store has not answered within {_PROBE_SECONDS} s.")
        probe.result()

    async def blocking(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Wait for the database or the disk off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def with_blobs(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """As `blocking`, but apart: a slow S3 must not hold up the requests that need only records."""
        return await asyncio.get_running_loop().run_in_executor(self._blob_threads, function, *arguments)

    async def dataset_files(self, owner: str, dataset: str) -> DatasetFiles:
        return await self.with_blobs(self.store.dataset_files, owner, dataset)

    async def result(self, owner: str, fit: str) -> tuple[ResultFile, str]:
        """The result of a fit that has succeeded, and the id of its dataset."""
        return await self.with_blobs(self.store.result, owner, fit)

    def begin_closing(self) -> None:
        """Waiting requests answer at once with what they have, and no further fit starts here."""
        self.closing = True
        self.changes.wake_all()
        self.housekeeping.close()
        self._threads.submit(self.delivery.close)

    def close(self) -> None:
        for heavy in self.intake, self.checks, self.analysis:
            heavy.close()
        self._threads.shutdown()
        self._blob_threads.shutdown(cancel_futures=True)

    def _delivery(self) -> Delivery:
        if not self.settings.scheduler:
            return LocalDelivery(
                self.settings, self.store, self._nursery, self.keys.is_shared, self.changes.announce
            )
        from service.jobs.cluster import ClusterDelivery  # part of the `cluster` extra

        return ClusterDelivery(self.settings, self.keys.is_shared, self.changes.announce)


def caller(request: Request) -> tuple[Service, str]:
    """The service, and the owner whose request this is."""
    return request.app.state.service, request.state.owner

"""The running service's parts, and how a route reaches them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from fastapi import Request

from service.api.heavy import Heavy
from service.jobs.changes import Changes
from service.jobs.delivery import Delivery
from service.jobs.housekeeping import Housekeeping
from service.jobs.local import LocalDelivery
from service.settings import Settings
from service.storage.files import DatasetFiles, ResultFile
from service.storage.store import Store
from service.workers.preparation import load_kernels, load_readers

Value = TypeVar("Value")


class Service:
    """Made inside the event loop."""

    def __init__(self, settings: Settings, store: Store):
        self.settings, self.store = settings, store
        self.changes = Changes()
        self.closing = False
        self._threads, self._blob_threads = ThreadPoolExecutor(32), ThreadPoolExecutor(32)
        # Three pools, so that an upload or a forecast never waits behind fits, nor an upload for the compiler.
        # Intake also checks each new fit, so it keeps a second child for while the first reads a large file.
        self.intake = Heavy(
            "intake", load_readers, settings, store.scratch, least=2 if settings.warm_up else 1
        )
        self.delivery = self._delivery()
        kernels = partial(load_kernels, store.scratch.folder, settings.warm_up)
        self.analysis = Heavy("analysis", kernels, settings, store.scratch, least=1)
        self.housekeeping = Housekeeping(settings, store, self.delivery)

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
        self.intake.close()
        self.analysis.close()
        self._threads.shutdown()
        self._blob_threads.shutdown(cancel_futures=True)

    def _delivery(self) -> Delivery:
        if not self.settings.scheduler:
            return LocalDelivery(self.settings, self.store, self.changes.announce)
        from service.jobs.cluster import ClusterDelivery  # part of the `cluster` extra

        return ClusterDelivery(self.settings, self.changes.announce)


def caller(request: Request) -> tuple[Service, str]:
    """The service, and the owner whose request this is."""
    return request.app.state.service, request.state.owner

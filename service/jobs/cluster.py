"""Delivery through a Dask scheduler. A task carries only a job's id, and Dask drops repeats by its key."""

import logging
from asyncio import CancelledError
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dask.task_spec import Task
from distributed import Client, Future, Security, fire_and_forget

from service.jobs.dask_worker import run_fit
from service.logs import log
from service.settings import Settings

_TIMEOUT_SECONDS = 3


class ClusterDelivery:
    def __init__(self, settings: Settings, changed: Callable[[str], None]):
        self._address, self._changed = settings.scheduler, changed
        self._security = Security(
            tls_ca_file=str(settings.tls_ca),
            tls_client_cert=str(settings.tls_cert),
            tls_client_key=settings.tls_key and str(settings.tls_key),
            require_encryption=True,
        )
        self._client: Client | None = None
        self._offered: dict[str, Future] = {}
        # Dask's calls can block while the scheduler is away, and a request must not wait for that.
        self._sender = ThreadPoolExecutor(1)

    def offer(self, fit: str, turn: int) -> None:
        if self._client is not None and fit not in self._offered:
            self._sender.submit(self._submit, self._client, self._offered, fit, turn)

    def workers(self) -> int:
        try:
            client = self._client = self._client or self._connect()
            if client.status != "running":
                raise OSError("the connection was lost")
            return sum(
                client.sync(client.scheduler.ncores_running, callback_timeout=_TIMEOUT_SECONDS).values()
            )
        except Exception as error:
            log("the scheduler cannot be reached", logging.WARNING, reason=str(error))
            self._disconnect()
            return 0

    def close(self) -> None:
        """The fits carry on."""
        self._sender.shutdown(wait=False, cancel_futures=True)
        self._disconnect()

    def _connect(self) -> Client:
        return Client(self._address, security=self._security, timeout=_TIMEOUT_SECONDS, set_as_default=False)

    def _disconnect(self) -> None:
        client, self._client, self._offered = self._client, None, {}
        if client is not None:
            with suppress(Exception):
                client.close(timeout=1)

    def _submit(self, client: Client, offered: dict[str, Future], fit: str, turn: int) -> None:
        def forget(done: Future) -> None:
            with suppress(Exception, CancelledError):  # the housekeeping offers whatever is missed here
                for following in done.result(_TIMEOUT_SECONDS):
                    self.offer(*following)
            # Once no replica holds the key, the scheduler forgets it, and a new offer runs even after an error.
            offered.pop(fit).release()
            self._changed(fit)

        if fit not in offered:
            # The scheduler holds a data producer until a worker is free. It hands other tasks out early, and
            # those would then run ahead of a later fit whose turn is sooner.
            task = Task(f"ldsfit-{fit}", run_fit, fit, _data_producer=True)
            future = offered[fit] = client.get({task.key: task}, task.key, sync=False, priority=-turn)
            fire_and_forget(future)  # or losing this replica would cancel the fit
            future.add_done_callback(forget)

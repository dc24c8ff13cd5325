"""Delivery through a Dask scheduler, which drops repeats by their key.

Jobs wait in the replica's own line until a worker is free. Dask would hand them out early, and they would then run
ahead of a later job whose turn is sooner.
"""

import logging
import threading
from asyncio import CancelledError
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from distributed import Client, Future, Security, fire_and_forget

from service.jobs.dask_worker import run_fit
from service.jobs.line import Line
from service.jobs.runner import Changed
from service.logs import log
from service.settings import Settings
from service.storage.parts import Offer

_TIMEOUT_SECONDS = 3


class ClusterDelivery:
    def __init__(self, settings: Settings, is_shared: Callable[[], bool], changed: Changed):
        self._address, self._max_running = settings.scheduler, settings.max_running
        self._is_shared, self._changed = is_shared, changed
        self._security = Security(
            tls_ca_file=str(settings.tls_ca),
            tls_client_cert=str(settings.tls_cert),
            tls_client_key=settings.tls_key and str(settings.tls_key),
            require_encryption=True,
        )
        self._client: Client | None = None
        self._line, self._lock, self._slots = Line(), threading.Lock(), 0
        self._futures: set[Future] = set()
        # Dask's calls can block while the scheduler is away, and a request must not wait for that.
        self._sender = ThreadPoolExecutor(1)

    def offer(self, job: Offer) -> None:
        with self._lock:
            self._line.add(job)
            self._dispatch()

    def match(self, unfinished: Sequence[Offer], read_at: float) -> None:
        with self._lock:
            for job in unfinished if self._client else ():
                # Either another replica sent it, and it takes up a worker, or it is lost and must run again.
                if job.status == "running" and job.id not in self._line.running:
                    self._line.running[job.id] = job
                    self._send(job)
            self._line.match(unfinished, read_at)
            self._dispatch()

    def workers(self) -> int:
        try:
            client = self._client = self._client or self._connect()
            if client.status != "running":
                raise OSError("the connection was lost")
            self._slots = sum(client.nthreads(callback_timeout=_TIMEOUT_SECONDS).values())
            return self._slots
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
        with self._lock:
            client, self._client, self._slots = self._client, None, 0
            self._line, self._futures = Line(), set()
        if client is not None:
            with suppress(Exception):
                client.close(timeout=1)

    def _share(self) -> int | None:
        """Where there are other owners, one worker is left for them."""
        return self._max_running or (max(1, self._slots - 1) if self._is_shared() else None)

    def _dispatch(self) -> None:
        while job := self._line.take(self._slots, share=self._share()):
            self._send(job)

    def _send(self, job: Offer) -> None:
        with suppress(RuntimeError):  # the replica is closing
            self._sender.submit(self._submit, self._client, self._line, job)

    def _submit(self, client: Client, line: Line, job: Offer) -> None:
        def forget(done: Future) -> None:
            following = []
            with suppress(Exception, CancelledError):  # the housekeeping offers whatever is missed here
                following = done.result(_TIMEOUT_SECONDS)
            # Once no replica holds the key, the scheduler forgets it, and a new offer runs even after an error.
            done.release()
            with self._lock:
                self._futures.discard(done)
                del line.running[job.id]
                for each in following:
                    line.add(Offer(*each))
                self._dispatch()
            self._changed(job.id, None)

        try:
            future = client.submit(
                run_fit, list(job[:4]), self._share(), key=f"ldsfit-{job.id}", priority=-job.turn
            )
        except Exception:
            with self._lock:
                del line.running[job.id]
            raise
        self._futures.add(future)
        fire_and_forget(future)  # or losing this replica would cancel the fit
        future.add_done_callback(forget)

"""Running one fit: claim its row, watch its child, and record how it ended."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import orjson

from engine import FitError, FitTimeoutError, InputError, Progress
from service import errors
from service.errors import CrashError, DiskFullError, UnavailableError
from service.jobs import fitting
from service.logs import log
from service.settings import Settings
from service.storage.files import ResultFile
from service.storage.fits import FitRow
from service.storage.store import Store
from service.workers.pool import Pool
from service.workers.preparation import load_kernels
from service.workers.process import TICK_SECONDS, Limits, Process, Watcher

MOST_CRASHES = 3
MOST_LOSSES = 10  # a fit that takes its whole machine down is never seen to crash
_GRACE_SECONDS = 0.5  # for a fit to notice its own `timeout`, which spares its warm process
_RETRY_SECONDS = 0.5
_FAILURES: dict[type[Exception], str] = {
    FitTimeoutError: "timeout",
    errors.TimeLimitError: "timeout",
    errors.MemoryLimitError: "out_of_memory",
    errors.ConflictError: "data_lost",
    InputError: "invalid_input",
    FitError: "fit_failed",
}

Value = TypeVar("Value")


class _StoppedError(Exception):
    """The fit was cancelled, deleted or claimed again, or the server is leaving."""


class Runner:
    """`run` is called from up to `slots` threads. `changed` is told the id of a fit whose row has changed."""

    def __init__(self, settings: Settings, store: Store, slots: int, changed: Callable[[str], None]):
        self._settings, self._store, self._changed = settings, store, changed
        scratch = store.scratch.folder
        self.pool = Pool("fits", partial(load_kernels, scratch, settings.warm_up), scratch, slots, slots)
        self._leaving = threading.Event()
        self._admission = threading.Lock()
        self._reserved: list[int] = []  # the estimated bytes of each fit that is running

    def run(self, fit: str) -> None:
        """Return once the fit has ended, or is no longer this runner's."""
        again = True
        while again and not self._leaving.is_set():
            with self.pool.borrow(lambda _: None) as child:
                if (run := self._store.fits.claim(fit)) is None:
                    return
                again = self._attempt(run, child)
                self._changed(fit)

    def leave(self) -> None:
        """Stop the running fits, which go back to the queue."""
        self._leaving.set()
        self.pool.close()

    def _attempt(self, run: FitRow, child: Process) -> bool:
        """Whether the fit should be tried again."""
        note = partial(log, fit=run.id, method=run.method, attempt=run.attempt)
        note("fit started", pid=child.pid)
        fits = self._store.fits
        try:
            if run.losses >= MOST_LOSSES:
                raise FitError(f"The server was lost {run.losses} times while it ran this fit.")
            self._fit(run, child)
            note("fit succeeded", seconds=round(time.time() - run.started_at, 4))
        except Exception as error:
            if isinstance(error, _StoppedError) or self._leaving.is_set():
                note("fit stopped")
                self._recorded(fits.release, run)
            elif isinstance(error, CrashError) and run.crashes + 1 < MOST_CRASHES:
                note("fit crashed", logging.WARNING, reason=str(error))
                return self._recorded(fits.release, run, True)
            else:
                code, message = _explained(error)
                note("fit failed", logging.WARNING, error if code == "internal" else None, code=code)
                self._recorded(fits.fail, run, code, message)
        return False

    def _fit(self, run: FitRow, child: Process) -> None:
        store, watch = self._store, partial(self._watch, run)

        def watch_and_share(progress: Any) -> None:
            watch(progress)
            child.use_threads(self._threads())

        timeout = orjson.loads(run.options).get("timeout")
        seconds = timeout + _GRACE_SECONDS if timeout else self._settings.max_seconds
        dataset = self._patiently(watch, store.files_of, run.dataset)
        with self._memory(run.memory, watch), store.scratch.file() as path:
            result = ResultFile(path)
            child.use_threads(self._threads())
            try:
                limits = Limits(seconds, self._settings.max_memory)
                child.call(fitting.fit, (dataset, run.options, result), limits, watch_and_share)
            except errors.TimeLimitError:
                if timeout:
                    raise FitTimeoutError(
                        f"The fit ran past its `timeout` of {timeout:g} s. Raise it."
                    ) from None
                raise
            self._patiently(watch, store.put_result, run, result)
        # A commit can take effect although its reply is lost, and its repeat then changes nothing.
        if not self._recorded(store.fits.succeed, run) and store.fits.status_of(run) != "succeeded":
            store.drop_result(run)
            raise _StoppedError

    def _watch(self, run: FitRow, progress: Progress | None) -> None:
        fits, held = self._store.fits, True
        with suppress(UnavailableError, DiskFullError):  # the fit carries on while the database is away
            held = fits.report(run, progress) if progress else fits.status_of(run) == "running"
        if not held or self._leaving.is_set():
            raise _StoppedError
        if progress:
            self._changed(run.id)

    def _threads(self) -> int:
        return max(1, self._settings.threads // len(self._reserved))

    @contextmanager
    def _memory(self, needed: int, watch: Watcher) -> Iterator[None]:
        """Wait until the fit has room beside the running ones. Later fits wait behind it, so it cannot starve."""
        waiting = Progress("waiting for memory")
        while not self._admission.acquire(timeout=TICK_SECONDS):
            watch(waiting)
        try:
            while self._reserved and sum(self._reserved) + needed > self._settings.max_memory:
                self._leaving.wait(TICK_SECONDS)
                watch(waiting)
            self._reserved.append(needed)
        finally:
            self._admission.release()
        try:
            yield
        finally:
            self._reserved.remove(needed)

    def _patiently(self, watch: Watcher, action: Callable[..., Value], *arguments: Any) -> Value:
        """Outlast an outage of the store or the database, for as long as the fit is wanted."""
        while True:
            try:
                return action(*arguments)
            except UnavailableError as error:
                log("waiting for storage", logging.WARNING, reason=str(error.__cause__))
                self._leaving.wait(_RETRY_SECONDS)
                watch(None)

    def _recorded(self, change: Callable[..., bool], *arguments: Any) -> bool:
        """Write to the row, as soon as the database allows."""
        while True:
            try:
                return change(*arguments)
            except (UnavailableError, DiskFullError):
                if self._leaving.wait(_RETRY_SECONDS):
                    raise


def _explained(error: Exception) -> tuple[str, str]:
    if errors.is_disk_full(error):
        return "disk_full", str(DiskFullError())
    if isinstance(error, CrashError):
        return "crashed", f"The fit crashed {MOST_CRASHES} times. {error}"
    for kind, code in _FAILURES.items():
        if isinstance(error, kind):
            return code, str(error)
    return "internal", "The fit met a fault in ldsfit. The server's log has the details, under the fit's id."

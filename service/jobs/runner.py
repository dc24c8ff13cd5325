"""Running a fit, a study's part or its combining: claim the row, watch its child, and record how it ended."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import orjson

from engine import FitError, FitTimeoutError, InputError, Progress
from service import errors
from service.errors import CrashError, DiskFullError, UnavailableError
from service.jobs import fitting, studying
from service.logs import log
from service.settings import Settings
from service.storage.files import ResultFile
from service.storage.fits import FitRow
from service.storage.parts import Offer, pieces_of
from service.storage.store import Store
from service.workers.pool import Pool
from service.workers.preparation import load_families, warming_steps
from service.workers.process import Nursery, Process

MOST_CRASHES = 3
MOST_LOSSES = 10  # a fit that takes its whole machine down is never seen to crash
_GRACE_SECONDS = 0.5  # for a fit to notice its own `timeout`, which spares its warm process
_RETRY_SECONDS = 0.5
_MOST_REFUSALS = 3
_FAILURES: dict[type[Exception], str] = {
    FitTimeoutError: "timeout",
    errors.TimeLimitError: "timeout",
    errors.MemoryLimitError: "out_of_memory",
    errors.CrowdedError: "out_of_memory",
    errors.ShareFullError: "disk_full",
    errors.ConflictError: "data_lost",
    InputError: "invalid_input",
    FitError: "fit_failed",
}

Value = TypeVar("Value")
# Told the id of a fit or study that has changed, and its row if that is at hand.
Changed = Callable[[str, FitRow | None], None]


class _StoppedError(Exception):
    """The fit was cancelled, deleted or claimed again, or the server is leaving."""


class _StorageAwayError(errors.ServiceError):
    """The store or the database did not serve this job in time."""


class Runner:
    """`run` is called from up to `most` threads, and `least` children are kept ready."""

    def __init__(
        self, settings: Settings, store: Store, nursery: Nursery, least: int, most: int, changed: Changed
    ):
        self._settings, self._store, self._memory, self._changed = settings, store, nursery.memory, changed
        self.pool = Pool("fits", load_families, nursery, least, most, warming_steps(settings.warm_up))
        self._leaving = threading.Event()
        self._computing: set[Process] = set()

    def run(self, job: str, share: tuple[str, int] | None = None) -> list[Offer]:
        """Return once the job has ended, or is no longer this runner's, with any job that it has made ready."""
        following = None
        while following is None and not self._leaving.is_set():
            with self.pool.borrow(lambda _: None) as child:
                if (run := self._store.fits.claim(job, share)) is None:
                    break
                following = self._attempt(run, child)
            if run.role == "study":  # its parts' files are slow to delete from S3, and need no worker
                threading.Thread(target=self._store.try_to_collect_garbage, daemon=True).start()
        return following or []

    def leave(self) -> None:
        """Stop the running fits, which go back to the queue."""
        self._leaving.set()
        self.pool.close()

    def _attempt(self, run: FitRow, child: Process) -> list[Offer] | None:
        """What follows, or None if the job should be tried again."""
        role, noun = run.role, "fit" if run.role == "fit" else "study"
        ids = {role: run.id} | ({"study": run.parent} if role == "part" else {})
        note: Callable[..., None] = partial(log, **ids, method=run.method, attempt=run.attempt)
        note(f"{role} started", pid=child.pid)
        fits, ended = self._store.fits, None
        try:
            if run.losses >= MOST_LOSSES:
                raise FitError(f"The server was lost {run.losses} times while it ran this {noun}.")
            ended, following = self._complete(run, child)
            note(f"{role} succeeded", seconds=round(time.time() - run.started_at, 4))
            return following
        except Exception as error:
            if isinstance(error, _StoppedError | errors.NotFoundError) or self._leaving.is_set():
                note(f"{role} stopped")
                self._recorded(fits.release, run)
            elif isinstance(error, errors.CrowdedError) and run.memory < self._memory.limit:
                note(f"{role} crowded out", logging.WARNING)
                self._recorded(fits.release, run, False, int(self._memory.limit))  # next time it runs alone
            elif isinstance(error, CrashError) and run.crashes + 1 < MOST_CRASHES:
                note(f"{role} crashed", logging.WARNING, reason=str(error))
                return None if self._recorded(fits.release, run, True) else []
            else:
                code, message = _explained(error, noun)
                note(f"{role} failed", logging.WARNING, error if code == "internal" else None, code=code)
                self._recorded(fits.fail, run, code, message)
        finally:
            self._changed(run.parent if role == "part" else run.id, ended)
        return []

    def _complete(self, run: FitRow, child: Process) -> tuple[FitRow | None, list[Offer]]:
        """The row of a fit or study as it ends, and what follows a part."""
        store, timeout = self._store, orjson.loads(run.options).get("timeout")
        seconds = timeout + _GRACE_SECONDS if timeout else self._settings.max_seconds
        with store.scratch.file() as path:
            function, arguments = self._patiently(run, seconds, self._work, path)
            try:
                done = self._compute(run, child, function, arguments, seconds)
            except errors.TimeLimitError:
                if timeout:
                    raise FitTimeoutError(
                        f"The fit ran past its `timeout` of {timeout:g} s. Raise it."
                    ) from None
                raise
            result = self._patiently(run, seconds, store.put_result, path)
        ended = following = None
        if run.role == "part":
            following = self._recorded(store.fits.finish_part, run, done, result)
        else:
            ended = self._recorded(store.fits.succeed, run, result)
        # A commit can take effect although its reply is lost, and its repeat then changes nothing.
        if ended is following is None and self._recorded(store.fits.status_of, run) != "succeeded":
            with suppress(UnavailableError):
                store.drop_result(run)
            raise _StoppedError
        return ended, following or []

    def _compute(self, run: FitRow, child: Process, function: Any, arguments: Any, seconds: float) -> Any:
        def share() -> None:
            # BLAS's rounding depends on its threads, and a study's result must not depend on what else runs.
            child.use_threads(
                max(1, self._settings.threads // len(self._computing)) if run.role == "fit" else 1
            )

        def watch(progress: Any) -> None:
            self._watch(run, progress)
            share()

        self._computing.add(child)
        try:
            share()
            return child.call(function, arguments, seconds, watch)
        finally:
            self._computing.remove(child)

    def _work(self, run: FitRow, target: Path) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """What the child should call to write the job's result to `target`."""
        dataset = self._store.files_of(run.dataset)
        if run.role == "fit":
            return fitting.fit, (dataset, run.options, ResultFile(target), self._earlier(run))
        source = studying.Source(dataset, self._store.studied_fit(run), run.options)
        if run.role == "part":
            return studying.run_part, (source, pieces_of(run), target)
        return studying.combine, (source, self._store.part_files(run), target)

    def _earlier(self, run: FitRow) -> ResultFile | None:
        """The result of the fit that this one is `like`. If that has been deleted, this one starts afresh."""
        with suppress(errors.NotFoundError, errors.ConflictError):
            if like := orjson.loads(run.options).get("like"):
                return self._store.result(run.owner, like)[0]
        return None

    def _watch(self, run: FitRow, progress: Progress | None) -> None:
        fits, held = self._store.fits, True
        with suppress(UnavailableError, DiskFullError):  # the fit carries on while the database is away
            held = fits.report(run, progress) if progress else fits.status_of(run) == "running"
        if not held or self._leaving.is_set():
            raise _StoppedError
        if progress:
            self._changed(run.id, None)

    def _patiently(
        self, run: FitRow, seconds: float, action: Callable[[FitRow, Path], Value], file: Path
    ) -> Value:
        """Outlast an outage of the store or the database, while the job is wanted and has time left."""
        refusals = 0
        while True:
            try:
                return action(run, file)
            except UnavailableError as error:
                log("waiting for storage", logging.WARNING, reason=str(error.__cause__))
                refusals += isinstance(error, errors.RefusedError)
                if refusals >= _MOST_REFUSALS or time.time() > run.started_at + seconds:
                    raise _StorageAwayError(str(error)) from None
                self._leaving.wait(_RETRY_SECONDS)
                self._watch(run, None)

    def _recorded(self, change: Callable[..., Value], *arguments: Any) -> Value:
        """Write to the row, as soon as the database allows."""
        while True:
            try:
                return change(*arguments)
            except (UnavailableError, DiskFullError):
                if self._leaving.wait(_RETRY_SECONDS):
                    raise


def _explained(error: Exception, noun: str) -> tuple[str, str]:
    if errors.is_disk_full(error):
        return "disk_full", str(DiskFullError())
    if isinstance(error, CrashError):
        return "crashed", f"The {noun} crashed {MOST_CRASHES} times. {error}"
    if isinstance(error, _StorageAwayError):
        return "storage_unavailable", str(error)
    for kind, code in _FAILURES.items():
        if isinstance(error, kind):
            return code, str(error)
    return (
        "internal",
        f"The {noun} met a fault in ldsfit. The server's log has the details, under the {noun}'s id.",
    )

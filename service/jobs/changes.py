"""Keeping waiting requests up to date. However many wait, one query at a time reads the rows for them all."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from service.errors import NotFoundError, UnavailableError
from service.logs import log
from service.storage.fits import OPEN, FitRow

_LOOK_SECONDS = 0.5  # for what another replica or a Dask worker has changed
_ENDING_SECONDS, _PROGRESS_SECONDS = 0.0005, 0.003  # between one follower of a job and the next


@dataclass(eq=False)
class Follower:
    latest: FitRow
    wants_progress: bool
    is_gone: bool = False
    is_due: bool = False  # to be woken
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    async def next_row(self, seconds: float) -> FitRow:
        """After a change, or at the latest after `seconds`."""
        timer = asyncio.get_running_loop().call_later(seconds, self.woken.set)
        try:
            await self.woken.wait()
        finally:
            timer.cancel()
        self.woken.clear()
        self.is_due = False
        if self.is_gone:
            raise NotFoundError(
                f"There is no {self.latest.role} {self.latest.id!r}. It has just been deleted."
            )
        return self.latest

    def tell(self, row: FitRow | None, place: int) -> None:
        """A crowd is woken a few at a time, by `place`, so that other requests are served in between."""
        if self.latest.status not in OPEN or row == self.latest:  # a slow read cannot undo an ending
            return
        self.latest, self.is_gone = row or self.latest, row is None
        if row is None or row.status not in OPEN:
            self._wake_in(place * _ENDING_SECONDS)
        elif self.wants_progress and not self.is_due:
            self._wake_in(place * _PROGRESS_SECONDS)

    def _wake_in(self, seconds: float) -> None:
        self.is_due = True
        if seconds:
            asyncio.get_running_loop().call_later(seconds, self.woken.set)
        else:
            self.woken.set()


class Changes:
    def __init__(self, read: Callable[[set[str]], Awaitable[list[FitRow]]]):
        self._loop, self._read = asyncio.get_running_loop(), read
        self._followers: dict[str, set[Follower]] = {}
        self._stale: set[str] = set()
        self._asked = asyncio.Event()
        self._reader = self._loop.create_task(self._keep_reading())
        self._look_at_all()

    def announce(self, job: str, row: FitRow | None = None) -> None:
        """From any thread, after the change is committed."""
        if job in self._followers:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._changed, job, row)

    def wake_all(self) -> None:
        for followers in self._followers.values():
            for follower in followers:
                follower.woken.set()

    @contextmanager
    def of(self, row: FitRow, wants_progress: bool = False) -> Iterator[Follower]:
        follower = Follower(row, wants_progress)
        self._followers.setdefault(row.id, set()).add(follower)
        try:
            yield follower
        finally:
            self._followers[row.id].remove(follower)
            if not self._followers[row.id]:
                del self._followers[row.id]

    def _changed(self, job: str, row: FitRow | None) -> None:
        if row is None:
            self._stale.add(job)
            self._asked.set()
        else:
            self._tell(job, row)

    def _tell(self, job: str, row: FitRow | None) -> None:
        for place, follower in enumerate(self._followers.get(job, ())):
            follower.tell(row, place)

    def _look_at_all(self) -> None:
        for job in self._followers:
            self._changed(job, None)
        self._loop.call_later(_LOOK_SECONDS, self._look_at_all)

    async def _keep_reading(self) -> None:
        while await self._asked.wait():
            self._asked.clear()
            jobs, self._stale = self._stale, set()
            try:
                rows = {row.id: row for row in await self._read(jobs)}
            except (
                Exception
            ) as error:  # the jobs are accepted all the same, and their clients must learn the ids
                if not isinstance(error, UnavailableError):
                    log("jobs could not be read", logging.WARNING, error)
                continue
            for job in jobs:
                self._tell(job, rows.get(job))

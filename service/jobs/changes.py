"""Waking the requests that wait for a fit."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Changes:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiters: dict[str, set[asyncio.Event]] = defaultdict(set)

    def announce(self, fit: str) -> None:
        """From any thread, after the change is committed."""
        if fit in self._waiters:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._wake, fit)

    def wake_all(self) -> None:
        for fit in self._waiters:
            self._wake(fit)

    @contextmanager
    def of(self, fit: str) -> Iterator[asyncio.Event]:
        """An event that is set at each change. Enter before reading the row, so that none is missed."""
        event = asyncio.Event()
        self._waiters[fit].add(event)
        try:
            yield event
        finally:
            self._waiters[fit].remove(event)
            if not self._waiters[fit]:
                del self._waiters[fit]

    def _wake(self, fit: str) -> None:
        for event in self._waiters.get(fit, ()):
            event.set()

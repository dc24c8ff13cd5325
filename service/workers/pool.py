"""A pool of prepared child processes. One that dies is replaced, and never disturbs the others."""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from service.errors import CrashError, UnavailableError
from service.logs import log
from service.workers.child import prepared
from service.workers.process import TICK_SECONDS, Nursery, Process, Watcher

_RESPAWN_SECONDS = 1.0


class Pool:
    """`least` children are kept ready. More are started, up to `most`, when a caller has to wait."""

    def __init__(self, name: str, prepare: Callable[[], None], nursery: Nursery, least: int, most: int):
        self._name, self._prepare, self._nursery = name, prepare, nursery
        self._least, self._most = least, most
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._children: set[Process] = set()
        self._idle: list[Process] = []
        self._starting = 0
        self.mend()

    @property
    def ready(self) -> int:
        """The children that are prepared, whether idle or at work."""
        return len(self._children) - self._starting

    @contextmanager
    def borrow(self, watch: Watcher) -> Iterator[Process]:
        child = self._take(0)
        while child is None:
            if (child := self._take(TICK_SECONDS)) is None:
                watch(None)
                self._grow()
        try:
            yield child
        finally:
            self._give_back(child)

    def mend(self) -> None:
        """Replace the idle children that have died."""
        with self._changed:
            for child in [child for child in self._idle if not child.alive]:
                self._idle.remove(child)
                self._children.remove(child)
                child.close()
            while len(self._children) < self._least and not self._closed.is_set():
                self._start()

    def keep_one_idle(self) -> None:
        """Called during long work, so that the next caller need not wait for a child to start."""
        if not self._idle:
            self._grow()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            for child in self._children:
                child.kill()
            self._changed.notify_all()

    def _take(self, seconds: float) -> Process | None:
        with self._changed:
            self._changed.wait_for(lambda: self._idle or self._closed.is_set(), seconds)
            if self._closed.is_set():
                raise UnavailableError("The server is shutting down. Try again shortly.")
            self.mend()
            return self._idle.pop() if self._idle else None  # the last one used has the warmest caches

    def _give_back(self, child: Process) -> None:
        with self._changed:
            self._idle.append(child)
            self.mend()
            self._changed.notify()

    def _grow(self) -> None:
        with self._changed:
            if not self._starting and len(self._children) < self._most and not self._closed.is_set():
                self._start()

    def _start(self) -> None:
        child = Process(self._nursery)
        self._children.add(child)
        self._starting += 1
        threading.Thread(target=self._get_ready, args=[child], daemon=True).start()

    def _get_ready(self, child: Process) -> None:
        try:
            child.call(prepared, (self._prepare,), math.inf, lambda _: None)
            log("worker ready", pool=self._name, pid=child.pid)
        except CrashError as error:
            if not self._closed.wait(_RESPAWN_SECONDS):
                log("worker died at start", logging.ERROR, pool=self._name, reason=str(error))
        except Exception as error:  # it can still work, and loads what it needs on first use
            log("worker could not warm up", logging.WARNING, error, pool=self._name)
        child.settle()
        with self._changed:
            self._starting -= 1
            self._give_back(child)

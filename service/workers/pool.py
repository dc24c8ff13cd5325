"""A pool of prepared child processes. One that dies is replaced, and never disturbs the others."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from service import machine
from service.errors import UnavailableError
from service.logs import log
from service.workers.child import prepared
from service.workers.preparation import compile_kernels
from service.workers.process import TICK_SECONDS, Nursery, Process, Watcher

_RESPAWN_SECONDS = 1.0
_BETWEEN_STEPS = 0.2


class Pool:
    """`least` children are kept ready. More are started, up to `most`, when a caller has to wait.

    A child serves as soon as it has run `prepare`. It runs the `steps` later, when nobody needs it.
    """

    def __init__(
        self,
        name: str,
        prepare: Callable[[], None],
        nursery: Nursery,
        least: int,
        most: int,
        steps: Sequence[Callable[[], None]] = (),
    ):
        self._name, self._prepare, self._nursery = name, prepare, nursery
        self._least, self._most, self._steps = least, most, steps
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._children: set[Process] = set()
        self._idle: list[Process] = []
        self._starting = 0
        self.mend()

    @property
    def ready(self) -> int:
        """The children that are prepared, whether idle or at work."""
        with self._changed:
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
            self._require_open()
            while self._idle:
                child = self._idle[-1]  # the last one used has the warmest caches
                child.reap()
                self.mend()
                if child in self._idle:
                    self._idle.remove(child)
                    return child
            self.mend()
            return None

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
            child.settle()
            log("worker ready", pool=self._name, pid=child.pid)
        except Exception as error:  # it could not work, so it must never count as ready
            child.kill()
            if not self._closed.wait(_RESPAWN_SECONDS):
                log("worker died at start", logging.ERROR, pool=self._name, reason=str(error))
        with self._changed:
            self._starting -= 1
            self._give_back(child)
        if self._steps and child.alive:
            try:
                self._warm_up(child)
            except Exception as error:  # it can still work, and loads what it needs on first use
                if not self._closed.is_set():
                    log("worker could not warm up", logging.WARNING, error, pool=self._name)

    def _warm_up(self, child: Process) -> None:
        """Once the kernels are on disk, the child loads them a step at a time, whenever it is idle."""
        with self._nursery.warming:
            if not (self._nursery.compiled.is_set() or self._closed.is_set()):
                try:
                    self._compile()
                finally:
                    self._nursery.compiled.set()
        steps = list(self._steps)
        while steps and child in self._children and not self._closed.wait(_BETWEEN_STEPS):
            with self._nursery.warming:
                with self._changed:
                    if child not in self._idle:
                        continue
                    self._idle.remove(child)
                try:
                    child.call(steps.pop(0), (), math.inf, lambda _: None)
                finally:
                    self._give_back(child)
        if not steps:
            log("worker warm", pool=self._name, pid=child.pid)

    def _compile(self) -> None:
        """In a process of its own, which works only while a core is free."""
        hold, cores = self._nursery.scratch / "hold", machine.cores()

        def give_way(_: Any) -> None:
            self._require_open()
            if sum(child.is_working for child in self._nursery.memory.children.copy() - {compiler}) >= cores:
                hold.touch()
            else:
                hold.unlink(missing_ok=True)

        with closing(Process(self._nursery)) as compiler:
            compiler.call(compile_kernels, (hold,), math.inf, give_way)

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise UnavailableError("The server is shutting down. Try again shortly.")

"""How a running fit reports to its caller, and notices its deadline."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass

from engine.errors import FitTimeoutError


@dataclass(frozen=True)
class Progress:
    stage: str  # a few plain words, such as "choosing lambda"
    fraction: float | None = None  # of this stage, where it is known
    iteration: int | None = None
    objective: float | None = None


class _Compiling:
    """The time that this process has waited for kernels, which no deadline counts."""

    def __init__(self) -> None:
        self.listener: Callable[[bool], None] = lambda _: None  # told when a wait begins and ends
        self._state: tuple[float, float | None] = 0.0, None  # the seconds so far, and when this wait began

    @property
    def seconds(self) -> float:
        earlier, since = self._state
        return earlier if since is None else earlier + time.perf_counter() - since

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """For one thread at a time. A kernel's callees are compiled within its own wait."""
        if self._state[1] is not None:
            yield
            return
        self._state = self.seconds, time.perf_counter()
        try:
            self.listener(True)
            yield
        finally:
            self._state = self.seconds, None
            self.listener(False)


compiling = _Compiling()


class Monitor:
    """Loops call `report` between pieces of work. It is cheap, and the listener does its own throttling."""

    def __init__(self, listener: Callable[[Progress], None] | None = None, timeout: float | None = None):
        self._listener = listener
        self._timeout = timeout
        self._started, self._compiled = time.perf_counter(), compiling.seconds

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def within(self, stage: str) -> "Monitor":
        """With the same deadline, for inner work that the listener hears of only as this stage."""
        inner, listener = copy(self), self._listener
        inner._listener = listener and (lambda progress: listener(Progress(stage, None, progress.iteration)))
        return inner

    def check_deadline(self) -> None:
        if self._timeout is not None and self.seconds - (compiling.seconds - self._compiled) > self._timeout:
            raise FitTimeoutError(f"The fit ran past its `timeout` of {self._timeout:g} s. Raise it.")

    def report(
        self,
        stage: str,
        fraction: float | None = None,
        iteration: int | None = None,
        objective: float | None = None,
    ) -> None:
        self.check_deadline()
        if self._listener is not None:
            self._listener(Progress(stage, fraction, iteration, objective))

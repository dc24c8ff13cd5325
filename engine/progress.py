"""How a running fit reports to its caller, and notices its deadline."""

import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

from engine.errors import FitTimeoutError


@dataclass(frozen=True)
class Progress:
    stage: str  # a few plain words, such as "choosing lambda"
    fraction: float | None = None  # of this stage, where it is known
    iteration: int | None = None
    objective: float | None = None


class Monitor:
    """Loops call `report` between pieces of work. It is cheap, and the listener does its own throttling."""

    def __init__(self, listener: Callable[[Progress], None] | None = None, timeout: float | None = None):
        self._listener = listener
        self._timeout = timeout
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def within(self, stage: str) -> "Monitor":
        """With the same deadline, for inner work that the listener hears of only as this stage."""
        inner, listener = copy(self), self._listener
        inner._listener = listener and (lambda progress: listener(Progress(stage, None, progress.iteration)))
        return inner

    def check_deadline(self) -> None:
        if self._timeout is not None and self.seconds > self._timeout:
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

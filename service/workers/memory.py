"""One limit on memory for a server and all its children."""

import threading
from typing import TYPE_CHECKING

import psutil

from service import machine
from service.errors import CrowdedError, MemoryLimitError, in_units

if TYPE_CHECKING:
    from service.workers.process import Process

_USABLE = 0.9  # the rest is for the libraries' own pages, and for what work takes between two looks
_LEAST_ROOM = 384 * 2**20


class Memory:
    """The processes at rest take their part of the limit. What is left is the room for work."""

    def __init__(self, limit: float = float("inf")):
        self.limit = limit
        self.children: set[Process] = set()
        self._server, self._looking = psutil.Process(), threading.Lock()
        self.measure()

    def measure(self) -> None:
        resting = machine.held_by(self._server) + sum(child.resting for child in self.children.copy())
        self.room = max(_USABLE * self.limit - resting, min(self.limit, _LEAST_ROOM))

    def enforce(self, child: "Process") -> None:
        """Raise if there is too little for all, and this child has taken the most."""
        with self._looking:
            self.measure()
            taken = [other.taken for other in self.children.copy()]
            if child.taken > self.room:
                raise self.exceeded()
            if sum(taken) > self.room and child.taken >= max(taken):
                raise CrowdedError("The server ran short of memory, and stopped this. Try again shortly.")

    def exceeded(self) -> MemoryLimitError:
        return MemoryLimitError(
            f"The work ran out of memory: `max_memory` leaves it {in_units(self.room)}. Use fewer variables or "
            "steps, or a larger server."
        )

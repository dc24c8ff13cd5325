"""What the API needs from whatever runs the fits."""

from collections.abc import Sequence
from typing import Protocol

from service.storage.parts import Offer


class Delivery(Protocol):
    def offer(self, job: Offer) -> None:
        """Have the job run, when its owner's share allows. Offering it again is harmless."""

    def match(self, unfinished: Sequence[Offer], read_at: float) -> None:
        """Offer these, which is how a lost job recovers, and forget the waiting ones that have ended."""

    def workers(self) -> int:
        """How many fits could run at once just now. Called regularly, so it also repairs what it can."""

    def close(self) -> None: ...

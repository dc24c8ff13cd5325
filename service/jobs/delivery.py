"""What the API needs from whatever runs the fits."""

from typing import Protocol


class Delivery(Protocol):
    def offer(self, fit: str, turn: int) -> None:
        """Have the job run, lower turns first. Offering it again is harmless, and is how a lost one recovers."""

    def workers(self) -> int:
        """How many fits could run at once just now. Called regularly, so it also repairs what it can."""

    def close(self) -> None: ...

"""What the command shows in a terminal: safe text, and a progress bar."""

import shutil
import sys
import time
from typing import Any, Self

BAR_WIDTH = 24
REDRAW_SECONDS = 0.1


def one_line(text: str) -> str:
    """Messages quote column names, which may hold line breaks or a terminal's escape codes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


class ProgressBar:
    """One line on stderr, redrawn in place and erased at the end. It is silent unless that is a terminal."""

    def __init__(self, wanted: bool = True):
        self._shown = wanted and sys.stderr.isatty()
        self._started = time.monotonic()
        self._drawn = float("-inf")
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write("")

    def stage(self, stage: str, fraction: float | None = None, iteration: int | None = None) -> None:
        now = time.monotonic()
        if stage == self._stage and now - self._drawn < REDRAW_SECONDS:
            return
        self._stage, self._drawn = stage, now
        counted = "" if iteration is None else f", iteration {iteration:,}"
        bar = (
            ""
            if fraction is None
            else f"[{'#' * round(fraction * BAR_WIDTH):.<{BAR_WIDTH}}] {fraction:4.0%} "
        )
        self._write(f"{now - self._started:4.0f} s {bar}{stage}{counted}")

    def show(self, progress: Any) -> None:
        """Take an `engine.Progress`, or a server's copy of one."""
        self.stage(progress.stage, progress.fraction, progress.iteration)

    def _write(self, line: str) -> None:
        if self._shown:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{one_line(line):<{width}.{width}}\r", end="", file=sys.stderr, flush=True)

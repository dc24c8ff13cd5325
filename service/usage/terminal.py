"""What is shown in a terminal: safe text, and a progress bar."""

import sys
from typing import Any, Self

_KNOWN, _UNKNOWN = "{elapsed} {percentage:3.0f}% |{bar:24}| {desc}", "{elapsed} {desc}"


def one_line(text: str) -> str:
    """Messages quote column names, which may hold line breaks or a terminal's escape codes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


class ProgressBar:
    """One line on stderr that is erased at the end. It is silent outside a terminal or a notebook."""

    def __init__(self, wanted: bool = True, delay: float = 0):
        self._bar: Any = None
        if wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from tqdm import tqdm

            self._bar = tqdm(total=1.0, leave=False, delay=delay, miniters=0, bar_format=_UNKNOWN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def stage(self, stage: str, fraction: float | None = None, iteration: int | None = None) -> None:
        if (bar := self._bar) is not None:
            begins = not bar.desc.startswith(stage) and not bar.delay
            bar.set_description_str(
                stage + ("" if iteration is None else f", iteration {iteration:,}"), refresh=False
            )
            bar.bar_format = _UNKNOWN if fraction is None else _KNOWN
            if not bar.update((fraction or 0.0) - bar.n) and begins:
                bar.refresh()

    def show(self, progress: Any) -> None:
        """Take an `engine.Progress`, or the status of a job on a server."""
        if hasattr(progress, "status") and not progress.progress:
            self.stage(progress.status)
        else:
            progress = getattr(progress, "progress", progress)
            self.stage(progress.stage, progress.fraction, progress.iteration)

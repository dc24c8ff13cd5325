"""The ways in which a file is refused."""

from dataclasses import dataclass
from typing import Any

from engine.errors import InputError


@dataclass(frozen=True)
class Suggestion:
    """A way to read a file."""

    label: str
    options: dict[str, Any]


def remedy(label: str, **options: Any) -> Suggestion:
    """A change of options that may help. The label completes "To …, set these"."""
    return Suggestion(label, options)


KEEP_ORDER = remedy("keep the rows' order", time=["none"])


class ReadError(InputError):
    """The file is damaged or ambiguous. The message names the place.

    Whoever raises it adds the changes of options that may help. `suggestions.py` tries them, and users get only
    the whole sets of options that read the file.
    """

    def __init__(self, message: str, *suggestions: Suggestion):
        super().__init__(message)
        self.suggestions = suggestions


class TooLargeError(ReadError):
    """The file, or the array that it implies, is past a limit."""

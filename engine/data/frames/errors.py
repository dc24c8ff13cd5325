"""The ways in which a file is refused."""

from engine.errors import InputError


class ReadError(InputError):
    """The file is damaged or ambiguous. The message names the place, and the option that settles it."""


class TooLargeError(ReadError):
    """The file, or the array that it implies, is past a limit."""

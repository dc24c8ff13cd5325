"""Read an uploaded file as series: each format gives a table or an array, and the engine does the rest."""

from pathlib import Path

from engine.data.frames.errors import ReadError, Suggestion, TooLargeError
from engine.data.frames.layout import Layout
from engine.data.frames.options import ReadLimits, ReadOptions
from engine.data.frames.reading import Table

__all__ = ["Layout", "ReadError", "ReadLimits", "ReadOptions", "Suggestion", "Table", "TooLargeError", "read"]


def read(path: Path, options: ReadOptions, limits: ReadLimits, measured: tuple[str, ...] = ()) -> Table:
    """The series in a file. Raises `ReadError` if it is damaged or unclear, `TooLargeError` past a limit.

    The `measured` columns are variables, whatever they look like.
    """
    from service.readers.upload import read_upload  # the API process never needs the parsers

    return read_upload(path, options, limits, measured)

"""Refusing early what would fail late, and turning failures into one line."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

import engine
from service.cli import CommandError
from service.cli.flags import explain


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    except (engine.InputError, engine.FitError) as error:
        raise CommandError(str(error)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}." if error.filename else str(error)) from None
    except MemoryError:
        raise CommandError("This ran out of memory. Use fewer variables, or a larger machine.") from None


def check_paths(sources: Sequence[Path | None], targets: Sequence[Path | None]) -> None:
    """Refuse now what would otherwise fail, or destroy the data, after long work."""
    files = [file for file in sources if file]
    for file in files:
        if not file.is_file():
            raise CommandError(f"{file} is not a file." if file.exists() else f"There is no file {file}.")
    for path in filter(None, targets):
        if path.exists() and any(path.samefile(file) for file in files):
            raise CommandError(f"Saving to {path} would overwrite the data. Choose another name.")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CommandError(f"Cannot write {path}. Name a file in a folder that exists and is writable.")

"""A table as its file gave it, before any column has a role."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.data.frames.cells import tidy
from engine.data.frames.errors import ReadError
from engine.data.frames.reading import Reading
from engine.data.series import Indices, listed

_NO_NAME = ("", "Unnamed: 0", "__index_level_0__", "#")  # as pandas and spreadsheets head row numbers


@dataclass(frozen=True)
class Columns:
    frame: pl.DataFrame
    rows: Indices  # the file's own number for each row, from 1
    unnamed: frozenset[str] = frozenset()  # columns that the header left blank
    index_position: int = 0  # where pandas puts its index in this format

    @cached_property
    def by_name(self) -> dict[str, pl.Series]:
        return dict(zip(self.frame.columns, self.frame.get_columns(), strict=True))

    @cached_property
    def not_floats(self) -> dict[str, pl.Series]:
        """The few columns that need a closer look. To ask each of 20,000 for its type is slow."""
        types = zip(self.by_name.items(), self.frame.dtypes, strict=True)
        return {name: column for (name, column), dtype in types if type(dtype) is not pl.Float64}

    def keep(self, rows: NDArray[np.bool_]) -> "Columns":
        return self if rows.all() else replace(self, frame=self.frame.filter(rows), rows=self.rows[rows])

    def cell(self, name: str, index: int) -> str:
        """The opening of a message about one cell."""
        value = self.by_name[name][int(index)]
        held = "is empty" if value is None else f"holds {str(value)[:60]!r}"
        return f"Row {self.rows[index]}, column {name!r} {held}"


def name_columns(header: Sequence[str], reading: Reading) -> tuple[list[str], frozenset[str]]:
    """A distinct name for every column, and those among them that the header did not give."""
    given = [" ".join(tidy(name).split()) for name in header]
    names = [f"x{index + 1}" if name in _NO_NAME else name for index, name in enumerate(given)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        taken, seen = set(names), Counter[str]()
        for index, name in enumerate(names):
            seen[name] += 1
            if seen[name] > 1:
                while f"{name}_{seen[name]}" in taken:
                    seen[name] += 1
                names[index] = f"{name}_{seen[name]}"
        reading.warn(
            "repeated_names", f"Several columns are named {listed(repeated)}, so they were numbered."
        )
    return names, frozenset(name for name, old in zip(names, given, strict=True) if old in _NO_NAME)


def from_frame(frame: pl.DataFrame, header: Sequence[str], reading: Reading) -> Columns:
    """The columns of a format that has a header of its own, and no rows but data."""
    frame.columns, unnamed = name_columns(header, reading)
    return Columns(frame, np.arange(1, frame.height + 1), unnamed)


def find_names(wanted: Sequence[str], names: Sequence[str], option: str) -> list[str]:
    """The names that an option means. Letter case and spaces count only where they tell two apart."""
    if not wanted:
        return []
    exact, similar = set(names), dict[str, list[str]]()
    for name in names:
        similar.setdefault(loose(name), []).append(name)
    found = []
    for name in wanted:
        matches = [name] if name in exact else similar.get(loose(name), [])
        if len(matches) != 1:
            hint = f" Repeat `{option}` for each name." if "," in name else ""
            raise ReadError(f"`{option}`: the file has no {name!r}. It has {listed(names, 20)}.{hint}")
        found += matches
    return list(dict.fromkeys(found))


def loose(name: str) -> str:
    return "".join(tidy(name).casefold().replace("_", " ").split())


def drop_labels(names: list[str], reading: Reading) -> None:
    if names:
        reading.drop_columns(names)
        reading.warn(
            "dropped_columns",
            f"The columns {listed(names)} were left out as labels. If one tells the series apart or gives "
            "the step, name it in `series` or `time`.",
        )


def blank_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """(rows,) true where a row holds nothing at all."""
    blank = np.ones(frame.height, dtype=bool)
    for column in frame.iter_columns():
        empty = column.is_null()
        if column.dtype == pl.String:
            empty |= column.str.strip_chars() == ""
        blank &= empty.to_numpy()
        if not blank.any():
            break
    return blank

"""One reading of one file: what was asked, what is allowed, and what has been found so far."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from engine.data.frames.cells import MISSING
from engine.data.frames.errors import ReadError, Suggestion, TooLargeError
from engine.data.frames.layout import Layout
from engine.data.frames.options import ReadLimits, ReadOptions
from engine.data.notice import Notice
from engine.data.series import Series

MOST_LISTED = 1000  # entries in any one list of the layout
_BOMB_RATIO = 100
_SETTLED = ("variable", "value", "align", "key", "axes", "separator", "decimal", "dates")


@dataclass(frozen=True)
class Doubt(Notice):
    """A warning that comes with other ways to read the file."""

    suggestions: tuple[Suggestion, ...] = ()


@dataclass(frozen=True)
class Table:
    """What a file holds."""

    series: Series
    missing: int  # cells
    layout: Layout
    warnings: tuple[Notice, ...]
    verbatim: bool  # the file is a C-ordered little-endian float64 .npy of exactly `series.values`


@dataclass
class Reading:
    options: ReadOptions
    limits: ReadLimits
    layout: Layout = field(default_factory=lambda: Layout(format="csv"))
    warnings: list[Notice] = field(default_factory=list)
    named: bool = True  # false once it is known that the file names no column
    measured: frozenset[str] = frozenset()  # columns known to be variables, whatever they look like
    keep_empty: bool = False  # a column with no values is a variable all the same

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return MISSING | {word.strip().lower() for word in self.options.missing}

    def table(self, series: Series, missing: int, verbatim: bool = False) -> Table:
        # A choice among invented names, such as x2 and x5, still tells the columns apart.
        if not self.named and all(name == f"x{j + 1}" for j, name in enumerate(series.variables)):
            series = replace(series, named=False)
        if advised := self.layout.transforms:
            self.layout.transforms = {name: advised[name] for name in series.variables if name in advised}
            series = replace(series, transforms=self.layout.transforms)
        self.layout.options = self._options_in_force()
        return Table(series, missing, self.layout, tuple(self.warnings), verbatim)

    def _options_in_force(self) -> dict[str, Any]:
        """Those given, and those that were settled by looking: together they read a later file alike."""
        found = {name: getattr(self.layout, name) for name in _SETTLED}
        if self.layout.shape != "array":
            found |= {role: getattr(self.layout, role) or ["none"] for role in ("series", "time")}
        if member := self.layout.member:
            found["key"] = [member, *(key if isinstance(key := found["key"] or [], list) else [key])]
        given = self.options.model_dump(exclude={"name"})
        given |= {name: value for name, value in found.items() if value}
        return {name: value for name, value in given.items() if value not in (None, [])}

    def skip_rows(self, rows: list[int]) -> None:
        self.layout.skipped_rows = sorted({*self.layout.skipped_rows, *rows})[:MOST_LISTED]

    def drop_columns(self, names: list[str]) -> None:
        self.layout.dropped = [*self.layout.dropped, *names][:MOST_LISTED]

    def warn(self, code: str, message: str, *remedies: Suggestion) -> None:
        self.warnings.append(Doubt(code, message, remedies) if remedies else Notice(code, message))

    def allow_cells(self, cells: int, what: str = "The file holds", advice: str = "") -> None:
        if cells > self.limits.max_cells:
            raise TooLargeError(
                f"{what} {cells:,} cells, and the limit is {self.limits.max_cells:,} (`max_cells`). "
                + (advice or "Upload a part of the data, or raise the limit.")
            )

    def allow_unpacked(self, size: int) -> None:
        if size > self.limits.max_decompressed_bytes:
            raise TooLargeError(
                f"The file unpacks to more than the limit of {self.limits.max_decompressed_bytes:,} bytes "
                "(`max_decompressed_bytes`). Upload a part of the data, or raise the limit."
            )

    def allow_unpacking(self, size: int, share: float, packed: int) -> None:
        """`size` bytes have come from this `share` of a file of `packed` bytes, which states no total."""
        self.allow_unpacked(size)
        limit = self.limits.max_decompressed_bytes
        # Real data pack far less, and to unpack a bomb up to the limit would take long and fill the disk.
        if size > limit / 32 and size / share > max(limit, _BOMB_RATIO * packed):
            raise TooLargeError(
                f"At the rate of its first {size:,} bytes, the file unpacks to more than the limit of "
                f"{limit:,} (`max_decompressed_bytes`). Upload it uncompressed, or a part of the data."
            )

    def refuse_options(self, *names: str, because: str) -> None:
        """An option that cannot apply is a misunderstanding about the file, so it is never ignored."""
        for name in names:
            if getattr(self.options, name) not in (None, [], ["none"]):
                raise ReadError(f"`{name}` does not apply, because {because}. Leave it out.")

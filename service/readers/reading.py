"""One reading of one file: what was asked, what is allowed, and what has been found so far."""

from dataclasses import dataclass, field
from functools import cached_property

from engine import Notice, Series
from service.readers.cells import MISSING
from service.readers.errors import ReadError, TooLargeError
from service.readers.layout import Layout
from service.readers.options import ReadLimits, ReadOptions

MOST_LISTED = 1000  # entries in any one list of the layout
_BOMB_RATIO = 100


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

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return MISSING | {word.strip().lower() for word in self.options.missing}

    def table(self, series: Series, missing: int, verbatim: bool = False) -> Table:
        return Table(series, missing, self.layout, tuple(self.warnings), verbatim)

    def skip_rows(self, rows: list[int]) -> None:
        self.layout.skipped_rows = [*self.layout.skipped_rows, *rows][:MOST_LISTED]

    def drop_columns(self, names: list[str]) -> None:
        self.layout.dropped = [*self.layout.dropped, *names][:MOST_LISTED]

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, message))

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
            if getattr(self.options, name) not in (None, []):
                raise ReadError(f"`{name}` does not apply, because {because}. Leave it out.")

"""When each row was observed."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class TimeAxis:
    stamps: NDArray[Any]  # (rows,) numbers, or datetime64[us]
    zone: str | None = None

    def take(self, rows: Any) -> "TimeAxis":
        return replace(self, stamps=self.stamps[rows])

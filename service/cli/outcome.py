"""A finished fit as the command sees it, wherever it ran."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class DatasetFacts:
    name: str
    series: int
    steps: int
    variables: int
    missing: int
    layout: dict[str, Any]
    warnings: list[str]

    @property
    def shape(self) -> str:
        gaps = f", {_counted(self.missing, 'cell')} missing" if self.missing else ""
        return f"{self.series:,} series × {self.steps:,} steps × {_counted(self.variables, 'variable')}{gaps}"


def _counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


class Outcome(Protocol):
    dataset: DatasetFacts
    link: str | None  # to the fit on a server's web page

    def result(self, *parts: str) -> dict[str, Any]:
        """These parts of the result, as the API's JSON."""

    def apply(self, route: str, **body: Any) -> dict[str, Any]:
        """The API's JSON for "predict" or "smooth", on the fitted data."""

    def save(self, path: Path) -> None:
        """Write the whole result, in the format of the path's ending."""

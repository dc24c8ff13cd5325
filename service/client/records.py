"""A dataset and a job's status as objects. The fields that are declared are typed; any other is there too."""

from typing import Any

from service.usage.record import Record


class Dataset(Record):
    id: str
    name: str | None
    series: int
    steps: int
    variables: list[str]
    missing: int
    labels: dict[str, list[str]]
    layout: dict[str, Any]
    warnings: list[Record]


class Status(Record):
    id: str
    dataset: str
    status: str  # "queued", "running", "succeeded", "failed" or "cancelled"
    options: dict[str, Any]
    progress: Record | None
    error: Record | None

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")


def id_of(dataset: Dataset | str | None) -> str | None:
    return dataset.id if isinstance(dataset, Dataset) else dataset

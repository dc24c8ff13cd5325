"""The service's replies as objects. The fields that are declared are typed; any other is there too."""

from keyword import iskeyword
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from engine.data.series import Array


class Record(SimpleNamespace):
    """A JSON object with its fields as attributes. A keyword gains an underscore, as in `lambda_`."""

    AS_SENT = frozenset({"options", "layout", "labels"})  # these stay plain dictionaries

    @classmethod
    def of(cls, reply: dict[str, Any]) -> Self:
        fields = {name: value if name in cls.AS_SENT else _decoded(value) for name, value in reply.items()}
        return cls(**{name + "_" * iskeyword(name): value for name, value in fields.items()})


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


class Result(Record):
    model: Record
    loss: Record
    diagnostics: Record
    options: dict[str, Any]


class Forecast(Record):
    variables: list[str]
    mean: Array  # (N, horizon, n)
    lower: Array
    upper: Array


class Score(Record):
    variables: list[str]
    log_likelihood: float
    one_step: Record  # `rmse`, `fit_percent` and `coverage`, each (n,)
    k_step: list[Record]
    simulation: Record
    baselines: Record


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return _sparse(**value) if value.keys() == {"shape", "indices", "values"} else Record.of(value)
    if not isinstance(value, list) or not value or isinstance(value[0], str):
        return value
    if isinstance(value[0], dict):
        return [_decoded(item) for item in value]
    array = np.array(value)
    if array.dtype.kind == "U" or (array.dtype == object and any(isinstance(x, str) for x in array.flat)):
        return value  # dates stay text
    return array.astype(np.float64) if array.dtype == object else array  # null becomes NaN


def _sparse(shape: list[int], indices: list[list[int]], values: list[float]) -> Any:
    from scipy import sparse  # slow to import, and the command line has no use for it

    return sparse.coo_array((np.array(values, float), tuple(np.array(indices, np.int64))), shape=tuple(shape))

"""One fit on the server, and what can be done with it."""

import time
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.analysis.table import ANALYSES, Analysis
from service.client.analyses import method_for
from service.client.connection import Connection, ServiceError
from service.client.records import Dataset, Forecast, Record, Result, Score, Status

LONGEST_WAIT = 20  # seconds in one request, which is less than proxies allow
Watcher = Callable[[Status], None]
_RECORDS: dict[str, type[Record]] = {"forecast": Forecast, "score": Score}


class FitFailedError(ServiceError):
    """The fit was accepted, and then failed or was cancelled."""


def id_of(dataset: Dataset | str | None) -> str | None:
    return dataset.id if isinstance(dataset, Dataset) else dataset


class Fit:
    """`status` is as last seen. `model`, `loss`, `diagnostics` and `options` are fetched once, on first use.

    Each analysis, such as `forecast` or `impulse_response`, is a method.
    """

    def __init__(self, connection: Connection, status: Status):
        self._connection = connection
        self.status = status
        self.id = status.id
        self.path = f"v1/fits/{status.id}"

    def __repr__(self) -> str:
        return f"<Fit {self.id}: {self.status.options['method']}, {self.status.status}>"

    def refresh(self, wait: int = 0) -> Status:
        """The present status, after up to `wait` seconds for the fit to end."""
        response = self._connection.send("GET", self.path, headers={"Prefer": f"wait={wait}"})
        self.status = Status.of(response.json())
        return self.status

    def wait(self, timeout: float | None = None, progress: Watcher | None = None) -> "Fit":
        """Return once the fit succeeds. After a TimeoutError the fit carries on, and can be waited for again."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.status.finished:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Fit {self.id} is still {self.status.status} after {timeout:g} s.")
            if progress:
                progress(self.status)
            self.refresh(wait=1 if progress else max(1, int(min(left, LONGEST_WAIT))))
        if self.status.status != "succeeded":
            raise FitFailedError(self.status.error.message if self.status.error else "The fit was cancelled.")
        return self

    def cancel(self) -> None:
        self.status = Status.of(self._connection.send("POST", f"{self.path}/cancel").json())

    def delete(self) -> None:
        self._connection.send("DELETE", self.path, repeatable=False)

    def result(self, *fields: str) -> Result:
        """The whole result, or only `fields`, such as "model.Delta" and "loss"."""
        return Result.of(self._connection.get(f"{self.path}/result", fields=",".join(fields) or None))

    @cached_property
    def model(self) -> Record:
        return self.result("model").model

    @cached_property
    def _summary(self) -> Result:
        return self.result("loss", "diagnostics", "options")

    @property
    def loss(self) -> Record:
        return self._summary.loss

    @property
    def diagnostics(self) -> Record:
        return self._summary.diagnostics

    @property
    def options(self) -> dict[str, Any]:
        """Every option, with each "auto" replaced by what was chosen."""
        return self._summary.options

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result in the format of the file's ending: .json, .npz or .mat."""
        wanted = {"format": Path(path).suffix.lower().removeprefix(".")}
        Path(path).write_bytes(self._connection.send("GET", f"{self.path}/result", params=wanted).content)

    def apply(self, route: str, dataset: Dataset | str | None = None, **arguments: Any) -> dict[str, Any]:
        """The plain JSON reply of an analysis, such as "diagnose" or "impulse-response"."""
        given = {name.removesuffix("_"): value for name, value in arguments.items()}
        path, given["dataset"] = f"{self.path}/{route}", id_of(dataset)
        if any(row.route == route and row.verb == "GET" for row in ANALYSES.values()):
            return self._connection.get(
                path, **{name: np.asarray(value).tolist() for name, value in given.items()}
            )
        return self._connection.post(path, given)

    if TYPE_CHECKING:

        def __getattr__(self, analysis: str) -> Callable[..., Any]: ...


def _analysed(fit: Fit, analysis: Analysis, arguments: dict[str, Any]) -> Any:
    reply = _RECORDS.get(analysis.name, Record).of(fit.apply(analysis.route, **arguments))
    return reply.values if analysis.name == "simulate" else reply


for _row in ANALYSES.values():
    setattr(Fit, _row.name, method_for(_row, _analysed))

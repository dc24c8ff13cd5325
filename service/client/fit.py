"""One fit on the server, and what can be done with it."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from engine.data.series import Array
from service.client.connection import Connection, ServiceError
from service.client.records import Dataset, Forecast, Record, Result, Score, Status

LONGEST_WAIT = 20  # seconds in one request, which is less than proxies allow
Watcher = Callable[[Status], None]


class FitFailedError(ServiceError):
    """The fit was accepted, and then failed or was cancelled."""


def id_of(dataset: Dataset | str | None) -> str | None:
    return dataset.id if isinstance(dataset, Dataset) else dataset


class Fit:
    """`status` is as last seen. `model`, `loss`, `diagnostics` and `options` are fetched once, on first use."""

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

    def forecast(
        self,
        horizon: int,
        dataset: Dataset | str | None = None,
        *,
        start: int | None = None,
        inputs: ArrayLike | None = None,
        level: float | None = None,
    ) -> Forecast:
        """Means and intervals from the end of the fitted data or of `dataset`, or from step `start`."""
        reply = self.apply("forecast", dataset, horizon=horizon, start=start, inputs=inputs, level=level)
        return Forecast.of(reply)

    def score(self, dataset: Dataset | str, horizons: Sequence[int] | None = None) -> Score:
        """How well the model predicts a dataset, whose columns are matched by name."""
        return Score.of(self.apply("score", dataset, horizons=horizons))

    def smooth(self, dataset: Dataset | str | None = None, **narrowing: Any) -> Record:
        """Latent states and filled-in cells, with their variances."""
        return Record.of(self.apply("smooth", dataset, **narrowing))

    def simulate(self, series: int, steps: int, seed: int = 0, inputs: ArrayLike | None = None) -> Array:
        """(series, steps, n) draws from the model."""
        return Record.of(self.apply("simulate", series=series, steps=steps, seed=seed, inputs=inputs)).values

    def apply(self, route: str, dataset: Dataset | str | None = None, **body: Any) -> dict[str, Any]:
        """The plain JSON reply of any route that applies the model, such as "diagnose" or "predict"."""
        return self._connection.post(f"{self.path}/{route}", {"dataset": id_of(dataset), **body})

"""One fit on the server, and what can be done with it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.analysis.table import ANALYSES, Analysis
from service.client.analyses import method_for
from service.client.records import Dataset, Forecast, Record, Result, Score
from service.client.study import Studied

_RECORDS: dict[str, type[Record]] = {"forecast": Forecast, "score": Score}


def id_of(dataset: Dataset | str | None) -> str | None:
    return dataset.id if isinstance(dataset, Dataset) else dataset


class Fit(Studied):
    """`status` is as last seen. `model`, `loss`, `diagnostics` and `options` are fetched once, on first use.

    Each analysis, such as `forecast` or `impulse_response`, is a method, and so is each kind of study.
    """

    ROUTE = "v1/fits"

    def __repr__(self) -> str:
        return f"<Fit {self.id}: {self.status.options['method']}, {self.status.status}>"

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

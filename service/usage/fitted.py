"""What every fit offers. A subclass says only how a result is fetched and how an analysis is run."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from engine.analysis.table import ANALYSES, Analysis
from engine.errors import InputError
from engine.studies.table import STUDIES
from service.results import to_json
from service.usage.record import Draws, Record, Reply
from service.usage.signatures import method_for
from service.usage.summary import summary_of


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


class Result(Record):
    model: Record
    loss: Record
    diagnostics: Record
    options: dict[str, Any]


class Forecast(Reply):
    variables: list[str]
    mean: np.ndarray  # (N, horizon, n)
    lower: np.ndarray
    upper: np.ndarray


class Score(Reply):
    variables: list[str]
    log_likelihood: float
    one_step: Record  # `rmse`, `fit_percent` and `coverage`, each (n,)
    k_step: list[Record]
    simulation: Record
    baselines: Record


class Fitted:
    """Each analysis, such as `forecast`, is a method, and so is each kind of study, such as `backtest`."""

    @property
    def facts(self) -> DatasetFacts | None:
        """Of the fitted data. None for a fit that was loaded without them."""
        raise NotImplementedError

    def fetch(self, *fields: str) -> dict[str, Any]:
        """These parts or fields of the result, as JSON or as the engine's values."""
        raise NotImplementedError

    def analyse(self, analysis: Analysis, arguments: dict[str, Any]) -> Any:
        """The reply, as JSON or as the engine's record."""
        raise NotImplementedError

    def run_study(self, kind: str, arguments: dict[str, Any], progress: Any) -> Any:
        raise NotImplementedError

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result in the format of the file's ending: .json, .npz or .mat."""
        raise NotImplementedError

    def result(self, *fields: str) -> Result:
        """The whole result, or only `fields`, such as "model.Delta" and "loss"."""
        return Result.of(self.fetch(*fields))

    @cached_property
    def model(self) -> Record:
        return self.result("model").model

    @cached_property
    def _rest(self) -> Result:
        return self.result("loss", "diagnostics", "options")

    @property
    def loss(self) -> Record:
        return self._rest.loss

    @property
    def diagnostics(self) -> Record:
        return self._rest.diagnostics

    @property
    def options(self) -> dict[str, Any]:
        """Every option, with each "auto" replaced by what was chosen."""
        return self._rest.options

    def apply(self, route: str, dataset: Any = None, **arguments: Any) -> dict[str, Any]:
        """The plain JSON reply of an analysis, such as "diagnose" or "impulse-response"."""
        if (analysis := ANALYSES.get(route.replace("-", "_"))) is None:
            raise InputError(f"There is no analysis {route[:60]!r}. Use one of {', '.join(ANALYSES)}.")
        return plain(self.analyse(analysis, arguments | ({} if dataset is None else {"dataset": dataset})))

    def summary(self) -> str:
        """Whether the model is any good, what was chosen, and the warnings. `print(fit)` shows it."""
        return summary_of(self)

    def report(self, path: str | PathLike[str]) -> None:
        """Save the plots as one HTML file, which opens with no server and no network."""
        from service.web.report import report_html

        Path(path).write_text(report_html(self), encoding="utf-8")

    @property
    def ready(self) -> bool:
        return True

    def __str__(self) -> str:
        return self.summary() if self.ready else repr(self)

    def _repr_html_(self) -> str:
        from service.web.report import report_html

        if not self.ready or self.facts is None:
            return f"<pre>{html.escape(str(self))}</pre>"
        frame = 'sandbox="allow-scripts allow-downloads" style="width: 100%; height: 900px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(report_html(self))}"></iframe>'

    if TYPE_CHECKING:

        def __getattr__(self, analysis: str) -> Callable[..., Any]: ...


def plain(reply: Any) -> dict[str, Any]:
    return orjson.loads(to_json(reply))


def _counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def _analysed(fit: Fitted, analysis: Analysis, arguments: dict[str, Any]) -> Any:
    kind = {"forecast": Forecast, "score": Score}.get(analysis.name, Reply)
    reply = kind.to(analysis.name, fit.analyse(analysis, arguments))
    if analysis.name != "simulate":
        return reply
    draws = reply.values.view(Draws)
    draws.reply = reply
    return draws


def _study(kind: str) -> Callable[..., Reply]:
    def run(fit: Fitted, *, progress: Any = None, **arguments: Any) -> Reply:
        return Reply.to(kind, fit.run_study(kind, arguments, progress))

    run.__name__, run.__doc__ = kind, STUDIES[kind].manual
    return run


for _row in ANALYSES.values():
    setattr(Fitted, _row.name, method_for(_row, _analysed))
for _kind in STUDIES:
    setattr(Fitted, _kind, _study(_kind))

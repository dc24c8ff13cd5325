"""The table of studies, and the one path through each: check → plan → run each piece → combine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from engine.data.series import Data
from engine.errors import InputError
from engine.methods import Listener, memory_needed, parse_choice
from engine.numerics import threads
from engine.options import FitOptions
from engine.progress import Progress
from engine.studies import records, requests
from engine.studies.requests import StudyArguments

if TYPE_CHECKING:
    from engine.models import Model

# What one piece found: arrays of numbers, JSON values, and dictionaries of these. A server stores it.
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """The fit that is studied."""

    model: "Model"
    settled: FitOptions
    data: Data  # all that it was given

    @cached_property
    def options(self) -> FitOptions:
        """For refits, which use every row that they get."""
        return self.settled.model_copy(update={"holdout": None})

    def by(self, unit: str | None) -> "Subject":
        """With another `unit`, if one is named."""
        return self if unit is None else replace(self, settled=self.settled.model_copy(update={"unit": unit}))


class Procedure(Protocol):
    """What a kind's module provides. Its `arguments` are of the class in the kind's row."""

    def check(self, subject: Subject, arguments: Any) -> None:
        """Raise InputError for whatever can be refused without fitting."""

    def memory_needed(self, subject: Subject, arguments: Any) -> int:
        """Estimate the bytes of all outcomes and of the result, as arrays and as text. A refit's are added."""

    def plan(self, subject: Subject, arguments: Any) -> Sequence[Any]:
        """One or more pieces. Every worker plans for itself, so this is quick and always gives the same."""

    def run_piece(self, subject: Subject, arguments: Any, piece: Any, progress: Listener | None) -> Outcome:
        """It depends on no other piece, so any randomness is seeded by the piece. Refits get `progress`."""

    def combine(
        self, subject: Subject, arguments: Any, pieces: Sequence[Any], outcomes: list[Outcome]
    ) -> Any:
        """The record in the kind's row, from the outcomes in the order of the plan."""


@dataclass(frozen=True)
class Kind:
    arguments: type[StudyArguments]
    module: str  # imported on first use, so that the table is quick to load
    result: type
    title: str

    @property
    def manual(self) -> str:
        fields = self.arguments.model_fields.items()
        lines = (f"`{field.alias or name}`: {field.description}" for name, field in fields if name != "kind")
        return "\n".join([f"{self.title}.", "", *lines])


STUDIES = {
    "backtest": Kind(
        requests.BacktestArguments,
        "engine.studies.backtest",
        records.Backtest,
        "Forecasts from past origins, with their error and coverage beside the baselines",
    ),
    "bootstrap": Kind(
        requests.BootstrapArguments,
        "engine.studies.bootstrap",
        records.Bootstrap,
        "Each coupling's selection frequency and interval, over refits to reweighted data",
    ),
    "contrast": Kind(
        requests.ContrastArguments,
        "engine.studies.contrast",
        records.Contrast,
        "Whether groups of units differ in their couplings, as a whole and pair by pair",
    ),
    "each": Kind(
        requests.EachArguments,
        "engine.studies.each",
        records.Each,
        "One model for each unit or series, drawn towards the pooled one",
    ),
}


@dataclass(frozen=True)
class Study:
    subject: Subject
    arguments: StudyArguments

    def __post_init__(self) -> None:
        if isinstance(self.arguments, requests.OfUnits):
            object.__setattr__(self, "subject", self.subject.by(self.arguments.unit))

    @property
    def _procedure(self) -> Procedure:
        return cast(Procedure, import_module(STUDIES[self.arguments.kind].module))

    @cached_property
    def pieces(self) -> Sequence[Any]:
        return self._procedure.plan(self.subject, self.arguments)

    def check(self) -> None:
        self._procedure.check(self.subject, self.arguments)

    def memory_needed(self) -> int:
        refit = memory_needed(self.subject.data, self.subject.options)
        return int(refit + self._procedure.memory_needed(self.subject, self.arguments))

    def run_piece(self, index: int, progress: Listener | None = None) -> Outcome:
        with threads.blas(threaded=False):
            return self._procedure.run_piece(self.subject, self.arguments, self.pieces[index], progress)

    def combine(self, outcomes: list[Outcome]) -> Any:
        with threads.blas(threaded=False):
            return self._procedure.combine(self.subject, self.arguments, self.pieces, outcomes)


def parse_study(given: Mapping[str, Any]) -> StudyArguments:
    """Validate a kind's arguments, or raise InputError naming each one that is wrong."""
    return parse_choice("kind", {name: kind.arguments for name, kind in STUDIES.items()}, given)


def progress_after(done: int, pieces: int) -> Progress:
    return Progress("refitting" if done < pieces else "combining", done / pieces, done)


def function_for(kind: str) -> Callable[..., Any]:
    """`engine.<kind>`, which runs the pieces here, one after another."""

    def study(
        fit: Any, x: Any = None, u: Any = None, *, progress: Listener | None = None, **given: Any
    ) -> Any:
        from engine.analysis.arguments import ensure_room
        from engine.analysis.matching import given_or_fitted
        from engine.result import Fit

        if not isinstance(fit, Fit):
            raise InputError(f"The first argument must be a fit, with its options, not {type(fit).__name__}.")
        arguments = parse_study(given | {"kind": kind})
        work = Study(Subject(fit.model, fit.options, given_or_fitted(fit, x, u)), arguments)
        work.check()
        ensure_room(work.memory_needed() // 8, 0, None, "Ask for a smaller study.")
        outcomes: list[Outcome] = []
        report = progress or (lambda _: None)
        for index in range(count := len(work.pieces)):
            report(progress_after(index, count))
            outcomes.append(work.run_piece(index))
        report(progress_after(count, count))
        return work.combine(outcomes)

    study.__name__ = study.__qualname__ = kind
    study.__doc__ = f"{STUDIES[kind].manual}\n\nx and u are by default the data that were fitted."
    return study

"""A fit in a few lines, with the answer first."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from service.usage.terminal import one_line

if TYPE_CHECKING:
    from service.usage.fitted import Fitted

MOST_LISTED = 8
# The options that say what kind of model came out, where the method has them.
DEFINING = ("states", "block_rows", "lambda", "decay", "lags", "window")
_BASELINES = {
    "mean": "the mean",
    "last_value": "the last value",
    "own_ar": "each variable's own autoregression",
}


def summary_of(fit: "Fitted") -> str:
    return "\n".join([*lines_of(fit), *(line("Warning", message) for message in warnings_of(fit))])


def lines_of(fit: "Fitted") -> list[str]:
    return [line(label, text) for label, text in _facts(fit) if text]


def line(label: str, text: str) -> str:
    return f"{label:<15}{one_line(text)}"


def warnings_of(fit: "Fitted") -> list[str]:
    return [
        *(fit.facts.warnings if fit.facts else ()),
        *(notice.message for notice in fit.diagnostics.warnings),
    ]


def _facts(fit: "Fitted") -> Iterator[tuple[str, str | None]]:
    options, diagnostics = fit.options, fit.diagnostics
    if dataset := fit.facts:
        roles = [role for role in ("series", "time", "dropped") if dataset.layout.get(role)]
        yield "Data", f"{dataset.name}: {dataset.shape}"
        yield "Columns", "; ".join(f"{role}: {_some(dataset.layout[role])}" for role in roles)
    chosen = [f"{name} {_number(options[name])}" for name in DEFINING if options.get(name) is not None]
    yield "Inputs", _some(options["inputs"])
    yield "Model", f"{options['method']}: {', '.join(chosen)}"
    yield "Unseen rows", _verdict(getattr(diagnostics, "validation", None))
    for index, sentence in enumerate(getattr(diagnostics, "choices", ())):
        yield "" if index else "Chosen", sentence
    yield "Outcome", _stop(diagnostics)
    yield "Log-likelihood", _number(fit.loss.log_likelihood, digits=8)
    if "lambda" in options:
        yield "Non-zeros", f"{diagnostics.nonzeros:,} ({diagnostics.sparsity:.1%} are zero)"
    if diagnostics.spectral_radius is not None:
        yield "Stability", f"spectral radius {_number(diagnostics.spectral_radius)}"
    if (changes := diagnostics.change_points) is not None:
        yield "Change points", _some([_moment(change) for change in changes]) or "none"
    if shifts := getattr(diagnostics, "level_shifts", None):  # an earlier release's result has none
        yield "Level shifts", _some([_moment(shift) for shift in shifts])


def _verdict(validation: Any) -> str:
    if validation is None:
        return "not tested; give `holdout` for that"
    if validation.relative_error is None or not np.isfinite(validation.relative_error):
        return f"nothing varies in {validation.held_out}"
    coverage = (
        np.nansum(validation.one_step.coverage * validation.one_step.cells) / validation.one_step.cells.sum()
    )
    return (
        f"{validation.relative_error:.2f} times the one-step error of {_BASELINES[validation.best_baseline]}, the best "
        f"baseline, on {validation.held_out}; 90% intervals held {coverage:.0%}"
    )


def _moment(change: Any) -> str:
    time = getattr(change, "time", None)
    return f"step {change.step}" + ("" if time in (None, change.step) else f" ({_number(time, 8)})")


def _stop(diagnostics: Any) -> str:
    state = "converged" if diagnostics.converged else f"NOT converged ({diagnostics.stop_reason})"
    work = f"{diagnostics.iterations:,} iterations, " if diagnostics.iterations > 1 else ""
    return f"{state} in {work}{diagnostics.seconds:.2f} s"


def _number(value: Any, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _some(texts: Sequence[str]) -> str:
    rest = len(texts) - MOST_LISTED
    return ", ".join(texts[:MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")

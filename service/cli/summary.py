"""The few lines that `ldsfit fit` prints."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from service.cli.outcome import Outcome
from service.cli.terminal import one_line

MOST_LISTED = 8
# The options that say what kind of model came out, where the method has them.
DEFINING = ("states", "block_rows", "lambda", "decay", "lags", "window")


def print_summary(outcome: Outcome, result: dict[str, Any], saved: list[str], quiet: bool) -> None:
    if not quiet:
        for label, text in _lines(outcome, result, saved):
            if text:
                print(f"{label:<15}{one_line(text)}")
    fit_warnings = [warning["message"] for warning in result["diagnostics"]["warnings"]]
    sys.stdout.flush()
    for message in outcome.dataset.warnings + fit_warnings:
        print("warning:", one_line(message), file=sys.stderr)


def _lines(outcome: Outcome, result: dict[str, Any], saved: list[str]) -> Iterator[tuple[str, str | None]]:
    dataset, options, diagnostics = outcome.dataset, result["options"], result["diagnostics"]
    roles = [role for role in ("series", "time", "dropped") if dataset.layout.get(role)]
    chosen = [f"{name} {_number(options[name])}" for name in DEFINING if options.get(name) is not None]
    yield "Data", f"{dataset.name}: {dataset.shape}"
    yield "Columns", "; ".join(f"{role}: {_some(dataset.layout[role])}" for role in roles)
    yield "Inputs", _some(options["inputs"])
    yield "Model", f"{options['method']}: {', '.join(chosen)}"
    for index, sentence in enumerate(diagnostics.get("choices", ())):
        yield "" if index else "Choices", sentence
    yield "Outcome", _stop(diagnostics)
    yield "Log-likelihood", _number(result["loss"]["log_likelihood"], digits=8)
    if "lambda" in options:
        yield "Non-zeros", f"{diagnostics['nonzeros']:,} ({diagnostics['sparsity']:.1%} are zero)"
    if diagnostics["spectral_radius"] is not None:
        yield "Stability", f"spectral radius {_number(diagnostics['spectral_radius'])}"
    if (changes := diagnostics["change_points"]) is not None:
        yield "Change points", _some([f"step {change['step']}" for change in changes]) or "none"
    yield "Saved", ", ".join(saved)
    yield "Web page", outcome.link


def _stop(diagnostics: dict[str, Any]) -> str:
    state = "converged" if diagnostics["converged"] else f"NOT converged ({diagnostics['stop_reason']})"
    work = f"{diagnostics['iterations']:,} iterations, " if diagnostics["iterations"] > 1 else ""
    return f"{state} in {work}{diagnostics['seconds']:.2f} s"


def _number(value: Any, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _some(texts: Sequence[str]) -> str:
    rest = len(texts) - MOST_LISTED
    return ", ".join(texts[:MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")

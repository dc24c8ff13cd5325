"""The `n4sid` family: record → settled options → Hankel factor → subspace → system → model."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from engine.data.series import Data
from engine.errors import FitError
from engine.models import Model, StateSpaceModel
from engine.n4sid.estimate import Estimate, Problem
from engine.n4sid.final import BY_BIC, HELD_OUT
from engine.n4sid.limits import block_rows_to_try, check, check_refinable, memory_needed
from engine.n4sid.linear import spectral_radius
from engine.n4sid.notices import data_notices, loop_notices, refine_notices, system_notices
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import has_gaps, read_record
from engine.n4sid.refine import Descent, rehearse
from engine.n4sid.resume import resumed
from engine.n4sid.selection import Choice, choose
from engine.n4sid.setup import Setup
from engine.numerics.dead_time import folded
from engine.prepare import Prepared, prepare
from engine.progress import Monitor
from engine.result import Diagnostics, Fit, Loss, N4sidDetails, Notice

__all__ = ["check", "fit", "memory_needed", "warm_up"]

MOST_GROWTH = 1e6  # of a simulation over the record, beyond which its errors say nothing


@dataclass(frozen=True)
class _Outcome:
    estimate: Estimate
    trace: list[float]
    stop_reason: str


def fit(
    prepared: Prepared, options: N4sidOptions, monitor: Monitor, start: Model | None = None
) -> Fit[StateSpaceModel]:
    data, record = prepared.data, read_record(prepared, options.standardize)
    usual, longest = block_rows_to_try(record.windows, record.inputs, record.outputs, options)
    plain = Setup(data, record, np.zeros(record.inputs, dtype=np.int64), False, longest, monitor)
    monitor.report("factoring the data")
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # a candidate may diverge, and is then passed over
            choice = choose(plain, options, usual)
            outcome = _solve(choice, options, not has_gaps(data), start)
    except np.linalg.LinAlgError as error:
        raise FitError(
            f"The model cannot be used: {error}. Try fewer `states`, other `block_rows`, or `auto` for both."
        ) from error

    estimate = outcome.estimate
    warnings = (
        *data_notices(data, record, choice.setup.subspace(choice.options).factor),
        *(loop_notices(data, choice.loop, options, choice.options) if choice.loop else ()),
        *system_notices(estimate.system),
        *refine_notices(outcome.stop_reason),
    )
    model = folded(estimate.model, choice.setup.delay, prepared.u.spread)
    diagnostics = _diagnostics(choice, outcome, model, warnings)
    return Fit(model, Loss.of(estimate.log_likelihood, prepared.rows), diagnostics, choice.options)


def warm_up() -> list[tuple[Data, Fit[StateSpaceModel]]]:
    """A noisy record that is refined, and a noise-free one with a gap, which takes QR and the full filter."""
    u, noise = np.random.default_rng(0).normal(size=(2, 80, 1))
    y = np.roll(u, 1)
    y[0] = np.nan
    options = N4sidOptions(states=1, block_rows=2, refine=True, max_iterations=1)
    records = [Data(values, u, np.array([80]), ("y",), ("u",)) for values in (np.roll(u, 1) + noise, y)]
    return [(data, fit(prepare(data, options), options, Monitor())) for data in records]


def _solve(choice: Choice, asked: N4sidOptions, complete: bool, model: Model | None) -> _Outcome:
    """The fit of the settled options alone, so that giving them back repeats it."""
    setup, options = choice.setup, choice.options
    problem = Problem(setup.data, complete, setup.record, options, setup.monitor)
    first = problem.estimate(setup.system(options))
    if not np.isfinite(first.log_likelihood):
        raise np.linalg.LinAlgError("its predictions overflow")
    if not options.refine or not options.states:
        return _Outcome(first, [-first.log_likelihood], "direct")

    check_refinable(len(first.system.A), setup.record.inputs, setup.record.outputs)
    simulating = options.focus == "simulation"
    radius = spectral_radius(first.system.A)
    if simulating and radius > MOST_GROWTH ** (1 / setup.sample.lengths.max()):
        raise FitError(
            f"The model has a pole of size {radius:.4g}, so its simulation diverges and cannot be refined. Use "
            "`focus: prediction`, or `stable: true` if the plant is stable."
        )
    steps = rehearse(setup, options).steps
    best = (resumed(problem, model, first) if steps is None and not simulating else None) or first
    descent = Descent(setup, setup.record.stretches, best.system, options)
    last, trace = None, [descent.objective if simulating else -best.log_likelihood]
    for last in islice(descent, options.max_iterations if steps is None else steps):
        setup.monitor.report("refining", iteration=len(trace) - 1, objective=trace[-1])
        if (
            not simulating
        ):  # keep the likeliest on the way whose mean square error is no worse than the first's
            found = problem.estimate(descent.finished(last))
            best = (
                found if found.log_likelihood > best.log_likelihood and found.error <= first.error else best
            )
        trace.append(descent.objective if simulating else -best.log_likelihood)
    if simulating and last is not None:
        best = problem.estimate(descent.finished(last))
    on_merit = descent.stop_reason != "optimal" and (
        steps is not None or (asked.refine == "auto" and not simulating)
    )
    return _Outcome(best, trace, "held_out" if on_merit else descent.stop_reason)


def _diagnostics(
    choice: Choice, outcome: _Outcome, model: StateSpaceModel, warnings: tuple[Notice, ...]
) -> Diagnostics:
    system, record, options = outcome.estimate.system, choice.setup.record, choice.options
    nonzeros = int(np.count_nonzero(model.A))
    noise_parameters = record.outputs * (record.outputs + 1) // 2
    fed_back = np.flatnonzero(choice.loop.fed_back) if choice.loop else ()
    return Diagnostics(
        converged=outcome.stop_reason in ("direct", "optimal", "held_out"),
        stop_reason=outcome.stop_reason,
        iterations=len(outcome.trace) - 1,
        trace=np.array(outcome.trace),
        nonzeros=nonzeros,
        sparsity=1 - nonzeros / model.A.size,
        warnings=warnings,
        free_parameters=system.parameters(bool(options.feedthrough), record.centred) + noise_parameters,
        parameter_share=np.full(record.outputs, outcome.estimate.parameter_share),
        criterion=None if choice.path is None else HELD_OUT if record.inputs else BY_BIC,
        path=choice.path,
        details=N4sidDetails(
            singular_values=choice.setup.subspace(options).singular_values,
            feedback=tuple(model.inputs[index] for index in fed_back),
        ),
    )

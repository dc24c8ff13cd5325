"""The `n4sid` family: record → Hankel factor → subspace → system → model."""

import numpy as np

from engine.data.series import Data
from engine.errors import FitError
from engine.models import Model, StateSpaceModel
from engine.n4sid.estimate import Problem
from engine.n4sid.limits import check, memory_needed
from engine.n4sid.notices import data_notices, refine_notices, system_notices
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import read_record
from engine.n4sid.refine import Refined, refine
from engine.n4sid.selection import CRITERION, Choice, choose
from engine.prepare import Prepared, prepare
from engine.progress import Monitor
from engine.result import Diagnostics, Fit, Loss, N4sidDetails, Notice

__all__ = ["check", "fit", "memory_needed", "warm_up"]


def fit(
    prepared: Prepared, options: N4sidOptions, monitor: Monitor, start: Model | None = None
) -> Fit[StateSpaceModel]:
    data = prepared.data
    problem = Problem(data, read_record(prepared, options.standardize), options, monitor)
    choice, outcome = _solve(problem, start)

    estimate, factor = outcome.estimate, choice.subspace.factor
    warnings = (
        *data_notices(data, problem.record, factor, options),
        *system_notices(estimate.system),
        *refine_notices(outcome.stop_reason),
    )
    chosen = {"states": choice.states, "block_rows": factor.block_rows}
    return Fit(
        estimate.model,
        Loss.of(estimate.log_likelihood, prepared.rows),
        _diagnostics(problem, choice, outcome, warnings),
        options.model_copy(update=chosen),
    )


def warm_up() -> list[tuple[Data, Fit[StateSpaceModel]]]:
    """A noisy record that is refined, and a noise-free one with a gap, which takes QR and the full filter."""
    u, noise = np.random.default_rng(0).normal(size=(2, 80, 1))
    y = np.roll(u, 1)
    y[0] = np.nan
    options = N4sidOptions(states=1, block_rows=2, refine=True, max_iterations=1)
    records = [Data(values, u, np.array([80]), ("y",), ("u",)) for values in (np.roll(u, 1) + noise, y)]
    return [(data, fit(prepare(data, options), options, Monitor())) for data in records]


def _solve(problem: Problem, start: Model | None) -> tuple[Choice, Refined]:
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # a candidate may diverge, and is then passed over
            choice = choose(problem.record, problem.options, problem.monitor)
            estimate = problem.estimate(choice.system)
            if not np.isfinite(estimate.log_likelihood):
                raise np.linalg.LinAlgError("its predictions overflow")
            if problem.options.refine and choice.states:
                return choice, refine(problem, estimate, 2 * choice.subspace.factor.block_rows, start)
            return choice, Refined(estimate, [-estimate.log_likelihood], "direct")
    except np.linalg.LinAlgError as error:
        raise FitError(
            f"The model cannot be used: {error}. Try fewer `states`, other `block_rows`, or `auto` for both."
        ) from error


def _diagnostics(
    problem: Problem, choice: Choice, outcome: Refined, warnings: tuple[Notice, ...]
) -> Diagnostics:
    system, record = outcome.estimate.system, problem.record
    nonzeros = int(np.count_nonzero(system.A))
    noise_parameters = record.outputs * (record.outputs + 1) // 2
    return Diagnostics(
        converged=outcome.stop_reason in ("direct", "optimal"),
        stop_reason=outcome.stop_reason,
        iterations=len(outcome.trace) - 1,
        trace=np.array(outcome.trace),
        nonzeros=nonzeros,
        sparsity=1 - nonzeros / system.A.size,
        warnings=warnings,
        free_parameters=system.parameters(problem.options.feedthrough, record.centred) + noise_parameters,
        parameter_share=np.full(record.outputs, outcome.estimate.parameter_share),
        criterion=None if choice.path is None else CRITERION,
        path=choice.path,
        details=N4sidDetails(singular_values=choice.subspace.singular_values),
    )

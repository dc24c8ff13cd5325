"""The `em` family: data → panel → states and λ → accelerated EM → model."""

import numpy as np

from engine.em.iterate import solve
from engine.em.limits import check, memory_needed, most_states
from engine.em.options import EmOptions
from engine.em.problem import Problem
from engine.em.start import start
from engine.models import StateSpaceModel
from engine.progress import Monitor
from engine.result import Diagnostics, Fit, Loss
from engine.scaling import flat_notices
from engine.series import Data

__all__ = ["check", "fit", "memory_needed", "warm_up"]


def fit(data: Data, options: EmOptions, monitor: Monitor) -> Fit[StateSpaceModel]:
    problem = Problem.of(data, options)
    states = min(3, len(data.variables), most_states(data)) if options.states == "auto" else options.states
    l1 = 0.0 if options.lambda_ == "auto" else float(np.min(options.lambda_))
    penalty, shift = problem.penalty(l1), problem.unit_cost
    with np.errstate(all="ignore"):
        solution = solve(
            problem.panel,
            penalty,
            start(problem.panel, states, penalty, options.seed),
            options.tolerance,
            options.max_iterations,
            lambda iteration, objective: monitor.report("fitting", None, iteration, objective + shift),
        )
    point = solution.point
    model = problem.model(point.parameters, np.ones(len(data.variables)))
    log_likelihood, nonzeros = point.forward.log_likelihood - shift, int(np.count_nonzero(model.A))
    return Fit(
        model,
        Loss(
            log_likelihood=log_likelihood,
            nll=-log_likelihood / len(data.y),
            penalty=penalty.of(point.parameters),
            objective=point.objective + shift,
        ),
        Diagnostics(
            converged=solution.stop_reason == "optimal",
            stop_reason=solution.stop_reason,
            iterations=len(solution.trace),
            trace=solution.trace + shift,
            nonzeros=nonzeros,
            sparsity=1 - nonzeros / model.A.size,
            warnings=tuple(flat_notices(data, problem.y, problem.u)),
        ),
        problem.options.model_copy(update={"states": states, "lambda_": l1}),
    )


def warm_up() -> list[tuple[Data, Fit[StateSpaceModel]]]:
    """A penalised fit with a gap and an input."""
    values = np.random.default_rng(0).normal(size=(40, 4))
    values[3, 0] = np.nan
    data = Data(values[:, :3], values[:, 3:], np.array([40]), ("y1", "y2", "y3"), ("u",))
    return [
        (
            data,
            fit(data, EmOptions.model_validate({"states": 2, "lambda": 0.1, "max_iterations": 3}), Monitor()),
        )
    ]

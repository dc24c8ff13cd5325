"""The `em` family: data → panel → states and λ → start → accelerated EM → model."""

import numpy as np

from engine.data.series import Data
from engine.em.iterate import solve
from engine.em.limits import check, memory_needed
from engine.em.options import EmOptions
from engine.em.problem import Problem
from engine.em.report import report
from engine.em.selection import choose
from engine.errors import FitError
from engine.models import Model, StateSpaceModel
from engine.prepare import Prepared, prepare
from engine.progress import Monitor
from engine.result import Fit

__all__ = ["check", "fit", "memory_needed", "warm_up"]


def fit(
    prepared: Prepared, options: EmOptions, monitor: Monitor, start: Model | None = None
) -> Fit[StateSpaceModel]:
    try:
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then passed over
            return _fit(Problem.of(prepared, options), monitor, start)
    except np.linalg.LinAlgError as error:
        raise FitError(f"EM broke down: {error}. Use fewer `states`.") from error


def _fit(problem: Problem, monitor: Monitor, start: Model | None) -> Fit[StateSpaceModel]:
    options, shift, choice = problem.options, problem.unit_cost, choose(problem, monitor, start)
    solution = solve(
        problem.panel,
        problem.penalty(choice.l1, choice.states),
        choice.first,
        options.tolerance,
        options.max_iterations,
        lambda iteration, objective: monitor.report("fitting", None, iteration, objective + shift),
    )
    return report(problem, choice, solution)


def warm_up() -> list[tuple[Data, Fit[StateSpaceModel]]]:
    """A penalised fit with a gap and an input."""
    values = np.random.default_rng(0).normal(size=(40, 4))
    values[3, 0] = np.nan
    data = Data(values[:, :3], values[:, 3:], np.array([40]), ("y1", "y2", "y3"), ("u",))
    options = EmOptions.model_validate({"states": 2, "lambda": 0.1, "max_iterations": 3})
    return [(data, fit(prepare(data, options), options, Monitor()))]

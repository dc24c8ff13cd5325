"""The `em` family: data → panel → states and λ → start → accelerated EM → model."""

import numpy as np

from engine.data.series import Data
from engine.em.iterate import Solution, solve
from engine.em.limits import check, memory_needed
from engine.em.options import EmOptions
from engine.em.parameters import Parameters
from engine.em.problem import Problem
from engine.em.report import report
from engine.em.selection import Origin, choose
from engine.errors import FitError
from engine.models import Model, StateSpaceModel
from engine.prepare import Prepared, prepare
from engine.progress import Monitor
from engine.result import Fit

__all__ = ["check", "fit", "memory_needed", "warm_up"]

# With few values and no priors, the objective has saddles so flat that they pass for the optimum.
_FEW_VALUES, _CARE = 4000, 100.0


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
    penalty = problem.penalty(choice.l1, choice.states)
    care = _CARE if problem.data.y.size <= _FEW_VALUES and not options.priors else 1.0

    def solved(first: Parameters, stage: str) -> Solution:
        def tell(iteration: int, objective: float) -> None:
            monitor.report(stage, None, iteration, objective + shift)

        return solve(problem.panel, penalty, first, options.tolerance, options.max_iterations, tell, care)

    best = solved(choice.first, "fitting")
    objectives = [best.point.objective]
    for restart in range(1, options.restarts + 1):
        origin = Origin(problem, choice.states, monitor, "restarting", restart)
        other = solved(origin.first(choice.l1), "restarting")
        objectives.append(other.point.objective)
        best = other if other.point.objective < best.point.objective - options.tolerance else best
    return report(problem, choice, best, np.array(objectives))


def warm_up() -> list[tuple[Data, Fit[StateSpaceModel]]]:
    """A penalised fit with a gap and an input."""
    values = np.random.default_rng(0).normal(size=(40, 4))
    values[3, 0] = np.nan
    data = Data(values[:, :3], values[:, 3:], np.array([40]), ("y1", "y2", "y3"), ("u",))
    options = EmOptions.model_validate({"states": 2, "lambda": 0.1, "max_iterations": 3})
    return [(data, fit(prepare(data, options), options, Monitor()))]

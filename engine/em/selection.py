"""Choosing `states`, then `lambda`, by the BIC of rough fits to all the data."""

import math
from dataclasses import dataclass, replace

import numpy as np

from engine.em.iterate import solve
from engine.em.limits import most_auto_states
from engine.em.parameters import Parameters
from engine.em.problem import Problem
from engine.em.start import made_sparse, start
from engine.errors import FitError
from engine.progress import Monitor
from engine.result import Candidate

CRITERION = "BIC: −2 log-likelihood + log(steps in all series) × free parameters"

_LADDER = (1, 2, 3, 4, 6, 8, 11, 16, 22, 30, 42, 60, 84, 120)
# A candidate need only be right to a small share of what sets it apart from the next: a state, or an entry of A.
_STATES_TOLERANCE, _STATES_ITERATIONS = 0.05, 60  # nats for each parameter that a state adds
_LAMBDA_TOLERANCE, _LAMBDA_ITERATIONS = 0.5, 25
# Chance alone gives the gradient in A entries of about √steps. The grid starts at this share of that.
_FIRST_LAMBDA = 0.25
_MOST_HALVINGS = 6


@dataclass(frozen=True)
class Choice:
    states: int
    l1: float
    path: tuple[Candidate, ...] | None


@dataclass(frozen=True)
class _Trial:
    states: int
    l1: float
    bic: float
    parameters: Parameters
    settled: bool


def choose(problem: Problem, monitor: Monitor) -> Choice:
    states, lambda_ = problem.options.states, problem.options.lambda_
    weights = [0.0] if lambda_ == "auto" else sorted({float(weight) for weight in np.ravel(lambda_)})
    if states != "auto" and isinstance(lambda_, int | float):
        return Choice(states, weights[0], None)
    search = _Search(problem, monitor)
    if states == "auto":
        search.over_states(weights[0])
    else:
        search.from_start(states, weights[0])
    if lambda_ == "auto":
        search.over_grid()
    elif len(weights) > 1:
        search.over_list(weights[1:])
    return search.choice()


class _Search:
    """The table of candidates so far. Only the best keeps its parameters, which may be large."""

    best: _Trial

    def __init__(self, problem: Problem, monitor: Monitor):
        self.problem, self.monitor = problem, monitor
        self.price = math.log(problem.panel.rows)  # of one parameter
        self.rows: dict[tuple[int, float], Candidate] = {}

    def choice(self) -> Choice:
        chosen = (self.best.states, self.best.l1)
        path = tuple(replace(row, chosen=key == chosen) for key, row in sorted(self.rows.items()))
        return Choice(*chosen, path)

    def over_states(self, l1: float) -> None:
        """Climb the ladder until BIC rises, then halve the gaps beside the best."""
        most, misses = most_auto_states(self.problem.data), 0
        for states in (*(rung for rung in _LADDER if rung < most), most):
            self.from_start(states, l1)
            misses = 0 if self.best.states == states else misses + 1
            # One more state may be of no use where two, an oscillation, would be.
            if misses > 1 or states > self.best.states + 2:
                break
        # Between fits that have not settled, a small difference in BIC would mean nothing.
        while self.best.settled and (states := self._untried_neighbour()):
            self.from_start(states, l1)

    def _untried_neighbour(self) -> int | None:
        best, tried = self.best.states, [states for states, _ in self.rows]
        below = best - max((states for states in tried if states < best), default=best)
        above = min((states for states in tried if states > best), default=best) - best
        if below > 1:
            return best - below // 2
        return best + above // 2 if above > 1 else None

    def over_list(self, weights: list[float]) -> None:
        last = self._settle()
        for l1 in weights:
            last = self._from(last, l1)

    def over_grid(self) -> None:
        """Double λ until BIC is clearly rising, and halve it for as long as the smallest is the best."""
        smallest = _FIRST_LAMBDA * math.sqrt(self.problem.panel.rows)
        last = self._from(self._settle(), smallest)
        while last.parameters.nonzeros and last.bic < self.best.bic + last.states * self.price:
            last = self._from(last, 2 * last.l1)
        for halvings in range(_MOST_HALVINGS):
            if self.best.l1 != smallest / 2**halvings or not self.best.parameters.nonzeros:
                break
            self._from(self.best, self.best.l1 / 2)

    def _settle(self) -> _Trial:
        """Go on with the best, so that later candidates do not win by having had more iterations."""
        return self._run("choosing lambda", self.best.parameters, self.best.l1, _LAMBDA_TOLERANCE, 100)

    def from_start(self, states: int, l1: float) -> None:
        problem = self.problem
        tolerance = _STATES_TOLERANCE * (problem.panel.channels + states)
        stage = "choosing states" if problem.options.states == "auto" else "choosing lambda"
        try:
            first = start(problem.panel, states, problem.penalty(l1), problem.options.seed).parameters
            self._run(stage, first, l1, tolerance, _STATES_ITERATIONS)
        except (FitError, np.linalg.LinAlgError):
            if not self.rows:
                raise
            self.best = replace(self.best, settled=False)

    def _from(self, last: _Trial, l1: float) -> _Trial:
        first = last.parameters if last.parameters.layout.sparse else made_sparse(last.parameters)
        return self._run("choosing lambda", first, l1, _LAMBDA_TOLERANCE, _LAMBDA_ITERATIONS)

    def _run(self, stage: str, first: Parameters, l1: float, tolerance: float, most: int) -> _Trial:
        problem, states = self.problem, first.layout.states
        solution = solve(
            problem.panel,
            problem.penalty(l1),
            first,
            tolerance,
            min(most, problem.options.max_iterations),
            lambda *_: self.monitor.report(stage),
        )
        found, log_likelihood = solution.point.parameters, solution.point.forward.log_likelihood
        bic = 2 * (problem.unit_cost - log_likelihood) + self.price * problem.free_parameters(found)
        trial = _Trial(states, l1, bic, found, solution.stop_reason == "optimal")
        if not self.rows or bic < self.best.bic or (states, l1) == (self.best.states, self.best.l1):
            self.best = trial
        self.rows[states, l1] = Candidate(loss=bic, lambda_=l1, states=states, nonzeros=found.nonzeros)
        return trial

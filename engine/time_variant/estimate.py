"""Minimising the objective at one λ: over Δ, over the precision where that is joint, and by EM over gaps."""

from dataclasses import dataclass, replace

import numpy as np

from engine.data.series import Array
from engine.errors import FitError
from engine.numerics.lasso.problem import Point, Problem
from engine.numerics.lasso.solver import Solver
from engine.progress import Monitor
from engine.time_variant.noise import Noise
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression, Sums

# Gradients carry rounding errors of about this share of their size at zero, whatever λ is.
_ROUNDING = 1e-13
# While the precision or the gaps still move, each solve need only cut the residual by this factor.
_INEXACT = 0.01
# Rounds in a row that may lower neither the objective nor the optimality residual.
_PATIENCE = 10


@dataclass(frozen=True)
class Parameters:
    delta: Array  # (K, n, m)
    weights: Array  # (K, n, m + 1): the matrices that Δ gives, then the intercepts
    precision: Array


@dataclass(frozen=True)
class Estimate:
    parameters: Parameters
    sums: Sums
    log_likelihood: float  # in the units of the fit
    penalty: float
    optimality: float
    stop_reason: str
    trace: list[float]


@dataclass(frozen=True)
class Limits:
    tolerance: float
    max_iterations: int
    palm: bool


@dataclass(frozen=True)
class _State:
    """Parameters, and how good they are under the current sums."""

    parameters: Parameters
    problem: Problem
    point: Point
    log_likelihood: float
    penalty: float
    objective: float
    unit: float  # what the optimality residual is relative to


class Estimator:
    """Rounds of: check optimality, solve for Δ, update the precision, and expect the missing cells anew."""

    def __init__(
        self,
        sample: Sample,
        regression: Regression,
        noise: Noise,
        penalty: Penalty,
        limits: Limits,
        monitor: Monitor,
        expects: bool = True,
    ):
        """Unless it `expects` them anew, missing cells stay as the sums have them."""
        self._gaps = expects and sample.has_gaps
        self._sample, self._regression, self._noise, self._penalty = sample, regression, noise, penalty
        self._limits, self._monitor = limits, monitor
        self._solver = Solver(regression.curvature(penalty.decay), limits.palm)

    def run(self, start: Parameters | None = None) -> Estimate:
        if start is None:
            delta, precision = self._penalty.at_rest(self._regression), self._noise.precision
            matrices = delta if self._penalty.free is None else self._penalty.matrices(delta, precision)
            start = Parameters(delta, self._regression.with_intercepts(matrices), precision)
        elif self._gaps:
            self._condition_on(start)
        first = self._minimise(start, self._penalty.thresholds(start.delta.shape))
        if not self._penalty.adaptive or self._penalty.weight == 0:
            return first
        second = self._minimise(first.parameters, self._penalty.reweighted(first.parameters.delta))
        return second if first.stop_reason == "optimal" else replace(second, stop_reason=first.stop_reason)

    def _minimise(self, start: Parameters, thresholds: Array) -> Estimate:
        state, momentum, gaps = self._assess(start, thresholds), _Momentum(), self._gaps
        # How far the precision and the intercepts may be from their best for the current Δ and sums.
        drift = np.inf if gaps or self._noise.joint else 0.0
        trace: list[float] = []
        least, nearest, idle = np.inf, np.inf, 0
        while not (reason := self._stop_reason(state, drift, len(trace), idle)):
            delta, steps = self._solve(state, len(trace))
            updated = self._complete(delta, state.parameters.precision, thresholds)
            if gaps:
                drift, state = _distance(state.parameters, updated), self._expect(state, updated, momentum)
            else:
                drift, state = 0.0, self._assess(updated, thresholds)
                trace += steps[:-1]
            if not np.isfinite(state.objective):
                raise FitError(
                    "The fit broke down, as the noise differs too much in size from one variable to another. "
                    "Rescale the columns, or let `precision` be estimated."
                )
            trace.append(state.objective)
            # Near the optimum, rounding hides the objective's last gains, but not the residual's.
            idle = 0 if state.objective < least or state.point.residual < nearest else idle + 1
            least, nearest = min(least, state.objective), min(nearest, state.point.residual)
            self._monitor.report("fitting", None, len(trace), state.objective)
        return Estimate(
            state.parameters,
            self._regression.sums,
            state.log_likelihood,
            state.penalty,
            state.point.residual / state.unit,
            reason,
            trace or [state.objective],
        )

    def _assess(self, parameters: Parameters, thresholds: Array) -> _State:
        regression, precision = self._regression, parameters.precision
        problem = regression.problem(self._solver.curvature, precision, self._penalty.natural, thresholds)
        point = problem.evaluate(parameters.delta)
        likelihood = regression.sums.log_likelihood(parameters.weights, precision)
        likelihood += self._sample.log_likelihood_offset
        penalty = point.penalty + self._noise.penalty(precision)
        largest = float(np.abs(problem.linear_in_delta).max())
        unit = max(self._penalty.weight or largest, _ROUNDING * largest / self._limits.tolerance) or 1.0
        objective = penalty - likelihood / self._sample.steps
        return _State(parameters, problem, point, likelihood, penalty, objective, unit)

    def _stop_reason(self, state: _State, drift: float, iterations: int, idle: int) -> str | None:
        if max(state.point.residual / state.unit, drift) <= self._limits.tolerance:
            return "optimal"
        if iterations >= self._limits.max_iterations:
            return "max_iterations"
        return "stalled" if idle > _PATIENCE else None

    def _solve(self, state: _State, done: int) -> tuple[Array, list[float]]:
        """Δ for the current precision and sums, and the objective after each iteration."""
        regression, limits, gaps = self._regression, self._limits, self._gaps
        if self._penalty.weight == 0 and not limits.palm:
            return self._penalty.changes(regression.least_squares, state.parameters.precision), []
        goal, offset = limits.tolerance * state.unit, state.objective - state.point.objective
        if gaps or self._noise.joint:
            goal = max(goal * (_INEXACT if gaps else 0.5), _INEXACT * min(state.point.residual, state.unit))

        def report(iteration: int, best: Point) -> None:
            if gaps:
                self._monitor.check_deadline()
            else:
                self._monitor.report("fitting", None, done + iteration, offset + best.objective)

        solution = self._solver.solve(state.problem, state.point, goal, limits.max_iterations - done, report)
        return solution.point.delta, [offset + objective for objective in solution.trace]

    def _complete(self, delta: Array, precision: Array, thresholds: Array) -> Parameters:
        """Δ with the intercepts and, where it is joint, the precision that suit it best."""
        weights = self._regression.with_intercepts(self._penalty.matrices(delta, precision))
        if not self._noise.joint:
            return Parameters(delta, weights, precision)
        sums, steps = self._regression.sums, self._sample.steps
        if not self._penalty.natural:
            return Parameters(delta, weights, self._noise.best_for(sums, weights, steps))
        # A is held while the precision moves, so the natural Δ and its penalty move in proportion.
        charged = (np.where(delta != 0, thresholds, 0) * np.abs(delta)).sum(axis=(0, 2))
        best = self._noise.best_for(sums, weights, steps, charged / precision.diagonal())
        return Parameters(best @ np.linalg.solve(precision, delta), weights, best)

    def _expect(self, before: _State, updated: Parameters, momentum: "_Momentum") -> _State:
        """The E-step: at a leap beyond `updated` if that lowers the objective, and otherwise at `updated`."""
        thresholds = before.problem.thresholds
        if (leap := momentum.leap(updated, self._penalty, self._noise.floor)) is not None:
            state = self._assess(self._condition_on(leap), thresholds)
            if state.objective <= before.objective:
                return state
            momentum.restart()
        return self._assess(self._condition_on(updated), thresholds)

    def _condition_on(self, parameters: Parameters) -> Parameters:
        sums = self._sample.expect(parameters.weights, parameters.precision)
        self._regression = Regression(sums, self._sample.design, self._sample.steps)
        self._solver = self._solver.successor(self._regression.curvature(self._penalty.decay))
        return parameters


class _Momentum:
    """Nesterov's extrapolation of EM's steps. Where gaps are long, EM alone crawls along a curved valley."""

    def __init__(self) -> None:
        self._last: Parameters | None = None
        self._run = 0

    def restart(self) -> None:
        self._run = 0

    def leap(self, now: Parameters, penalty: Penalty, floor: Array | float) -> Parameters | None:
        """A point further on that keeps the signs of Δ, or None where there is no sound one."""
        last, self._last, self._run = self._last, now, self._run + 1
        if last is None:
            return None
        gain = (self._run + 1) / (self._run + 3)
        precision = np.where(now.precision != 0, now.precision + gain * (now.precision - last.precision), 0)
        if np.linalg.eigvalsh(precision)[0] <= 0:
            return None
        # Past the floor the objective is lower still, and would rise again at the next step.
        excess = np.sqrt(np.maximum(precision.diagonal() * floor, 1))
        precision /= np.outer(excess, excess)
        delta = now.delta + gain * (now.delta - last.delta)
        delta[delta * now.delta <= 0] = 0
        intercepts = now.weights[:, :, -1:] + gain * (now.weights[:, :, -1:] - last.weights[:, :, -1:])
        weights = np.concatenate([penalty.matrices(delta, precision), intercepts], axis=2)
        return Parameters(delta, weights, precision)


def _distance(before: Parameters, after: Parameters) -> float:
    """The largest move of the precision, relative to itself, or of an intercept, relative to the noise."""
    size = np.sqrt(after.precision.diagonal())
    moved = np.abs(after.precision - before.precision) / np.outer(size, size)
    return float(max(moved.max(), (np.abs(after.weights - before.weights)[:, :, -1] * size).max()))

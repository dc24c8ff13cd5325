"""Minimising the objective at one λ: over Δ, over the precision where that is joint, and by EM over gaps."""

from dataclasses import dataclass, replace

import numpy as np

from engine.lasso.direct import least_squares
from engine.lasso.problem import Point, Problem
from engine.lasso.solver import Solver
from engine.progress import Monitor
from engine.series import Array
from engine.time_variant.anderson import Anderson
from engine.time_variant.noise import Noise
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression, Sums

# Gradients carry rounding errors of about this share of their size at zero, whatever λ is.
_ROUNDING = 1e-13
# While the precision or the gaps still move, each solve need only cut the residual by this factor.
_INEXACT = 0.01
# Rounds in a row that may fail to lower the objective.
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
    ):
        self._sample, self._noise, self._penalty = sample, noise, penalty
        self._limits, self._monitor = limits, monitor
        self._use(regression)

    def run(self) -> Estimate:
        delta = np.zeros_like(self._regression.cross)
        start = Parameters(delta, self._regression.with_intercepts(delta), self._noise.precision)
        estimate = self._minimise(start, np.full_like(delta, self._penalty.weight))
        if self._penalty.adaptive and self._penalty.weight > 0:
            first = estimate
            estimate = self._minimise(first.parameters, self._penalty.reweighted(first.parameters.delta))
            if first.stop_reason != "optimal":
                return replace(estimate, stop_reason=first.stop_reason)
        return estimate

    def _use(self, regression: Regression) -> None:
        self._regression = regression
        self._solver = Solver(regression.curvature(self._penalty.decay), self._limits.palm)

    def _minimise(self, current: Parameters, thresholds: Array) -> Estimate:
        gaps, limits = self._sample.has_gaps, self._limits
        trace: list[float] = []
        anderson, plain, reason, idle = Anderson(), None, "", 0
        # How far the precision and the intercepts may be from their best for the current Δ and sums.
        drift = np.inf if gaps or self._noise.joint else 0.0
        least, rounds = np.inf, 0
        while True:
            problem = self._regression.problem(
                self._solver.curvature, current.precision, self._penalty.natural, thresholds
            )
            point = problem.evaluate(current.delta)
            sums = self._regression.sums
            likelihood = (
                sums.log_likelihood(current.weights, current.precision) + self._sample.log_likelihood_offset
            )
            penalty = point.penalty + self._noise.penalty(current.precision)
            objective = penalty - likelihood / self._sample.steps
            if plain is not None and not objective <= least:
                current, plain, anderson = self._expect(plain), None, Anderson()
                continue
            if rounds:
                trace[len(trace) - (not gaps) :] = [objective]
                idle, least = (0, objective) if objective < least else (idle + 1, least)
                self._monitor.report("fitting", None, len(trace), objective)
            largest = float(np.abs(problem.linear_in_delta).max())
            unit = max(self._penalty.weight or largest, _ROUNDING * largest / limits.tolerance) or 1.0
            if point.residual <= limits.tolerance * unit and drift <= limits.tolerance:
                reason = "optimal"
            elif len(trace) >= limits.max_iterations:
                reason = "max_iterations"
            elif idle > _PATIENCE:
                reason = "stalled"
            if reason:
                return Estimate(
                    current, sums, likelihood, penalty, point.residual / unit, reason, trace or [objective]
                )

            goal = limits.tolerance * unit
            if gaps or self._noise.joint:
                goal = max(goal * (_INEXACT if gaps else 0.5), _INEXACT * min(point.residual, unit))
            delta, steps = self._solve(problem, point, current, goal, objective - point.objective, len(trace))
            trace += [] if gaps else steps
            updated, rounds = self._complete(delta, current.precision, thresholds), rounds + 1
            drift = _distance(current, updated) if gaps else 0.0
            if gaps:
                leap = self._extrapolate(anderson, current, updated) if rounds > 1 else None
                plain = None if leap is None else updated
                updated = self._expect(leap or updated)
            current = updated

    def _solve(
        self, problem: Problem, point: Point, current: Parameters, goal: float, offset: float, done: int
    ) -> tuple[Array, list[float]]:
        """Δ for the current precision and sums, and the objective after each iteration."""
        regression, limits = self._regression, self._limits
        if self._penalty.weight == 0 and not limits.palm:
            matrices = least_squares(regression.gram, regression.cross, regression.shared)
            return self._penalty.changes(matrices, current.precision), []

        def report(iteration: int, best: Point) -> None:
            if self._sample.has_gaps:
                self._monitor.check_deadline()
            else:
                self._monitor.report("fitting", None, done + iteration, offset + best.objective)

        solution = self._solver.solve(problem, point, goal, limits.max_iterations - done, report)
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

    def _expect(self, parameters: Parameters) -> Parameters:
        sums = self._sample.expect(parameters.weights, parameters.precision)
        self._use(Regression(sums, self._sample.design, self._sample.steps))
        return parameters

    def _extrapolate(self, anderson: Anderson, before: Parameters, after: Parameters) -> Parameters | None:
        """A leap along EM's recent steps that keeps the signs of Δ, or None where there is no sound one."""
        leap = anderson.leap(_flatten(before), _flatten(after), _weighting(after))
        if leap is None:
            return None
        count, n, _ = after.delta.shape
        delta, intercepts, precision = np.split(leap, [after.delta.size, after.delta.size + count * n])
        delta, precision = delta.reshape(after.delta.shape), precision.reshape(n, n)
        delta[delta * after.delta <= 0] = 0
        precision = np.where(after.precision != 0, precision, 0) if self._noise.joint else after.precision
        if np.linalg.eigvalsh(precision)[0] <= 0:
            return None
        matrices = self._penalty.matrices(delta, precision)
        return Parameters(
            delta, np.concatenate([matrices, intercepts.reshape(count, n, 1)], axis=2), precision
        )


def _flatten(parameters: Parameters) -> Array:
    parts = parameters.delta, parameters.weights[:, :, -1], parameters.precision
    return np.concatenate([part.ravel() for part in parts])


def _weighting(parameters: Parameters) -> Array:
    """For `_flatten`: measures the precision relative to itself, so that it does not drown the rest."""
    size = np.sqrt(parameters.precision.diagonal())
    return np.concatenate([np.ones(parameters.weights.size), 1 / np.outer(size, size).ravel()])


def _distance(before: Parameters, after: Parameters) -> float:
    """The largest move of the precision, relative to itself, or of an intercept, relative to the noise."""
    size = np.sqrt(after.precision.diagonal())
    moved = np.abs(after.precision - before.precision) / np.outer(size, size)
    return float(max(moved.max(), (np.abs(after.weights - before.weights)[:, :, -1] * size).max()))

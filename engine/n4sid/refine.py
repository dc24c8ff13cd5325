"""Prediction-error refinement: Levenberg–Marquardt on log det of the one-step errors' covariance.

The unknowns are the entries of the predictor's matrix, which takes v = (x, u, y, 1) to the next state and the
error. The damping copes with the free choice of basis. Each stretch's first state is fitted anew at every
step, and eliminated from the normal equations.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from engine.n4sid.derivatives import NormalEquations, normal_equations
from engine.n4sid.estimate import Estimate, Problem
from engine.n4sid.innovations import Innovations
from engine.n4sid.limits import check_refinable
from engine.n4sid.linear import cholesky, log_determinant, spectral_radius
from engine.n4sid.record import Stretches
from engine.n4sid.riccati import steady_filter
from engine.n4sid.system import System, with_floor
from engine.series import Array

FREE_START = 1e4  # widens the prior on a first state until it has no say
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-10, 1e6


@dataclass(frozen=True)
class Refined:
    estimate: Estimate
    trace: list[float]  # minus the log-likelihood of the best model so far
    stop_reason: str


@dataclass(frozen=True)
class _Point:
    system: System
    errors: Innovations
    covariance: Array  # (p, p) of the errors
    loss: float


def refine(problem: Problem, start: Estimate, span: int) -> Refined:
    """The likeliest model along the way, among those whose mean square error is no worse than the start's."""
    record, options = problem.record, problem.options
    check_refinable(len(start.system.A), record.inputs, record.outputs)
    descent = _Descent(problem, record.stretches.take(record.stretches.lengths >= span), start.system)
    best, trace = start, [-start.log_likelihood]
    for iteration in range(options.max_iterations):
        problem.monitor.report("refining", iteration=iteration, objective=trace[-1])
        if reason := descent.step():
            return Refined(best, trace, reason)
        found = problem.estimate(descent.system_with_noise())
        if found.log_likelihood > best.log_likelihood and found.error <= start.error:
            best = found
        trace.append(-best.log_likelihood)
    return Refined(best, trace, "max_iterations")


class _Descent:
    def __init__(self, problem: Problem, stretches: Stretches, system: System):
        self._problem, self._record, self._stretches = problem, problem.record, stretches
        self._prior = FREE_START * system.state_covariance
        self._damping = FIRST_DAMPING
        self._point = self._weighted(self._at(system))

    def system_with_noise(self) -> System:
        """The present system in innovation form: w = K e and v = e."""
        system, errors = self._point.system, self._point.errors
        mixing = np.vstack([system.steady.K, np.eye(len(system.C))])
        noise = mixing @ (self._point.covariance * errors.optimism() ** 0.5) @ mixing.T
        noise = with_floor(
            (noise + noise.T) / 2, np.append(np.ones(len(system.A)), self._record.output_sizes)
        )
        return replace(system, noise=noise, steady=steady_filter(system.A, system.C, noise))

    def step(self) -> str | None:
        """Lower the loss, or say why the descent ends."""
        point, options = self._point, self._problem.options
        equations = normal_equations(self._problem, self._stretches, point.errors, self._prior)
        enough = options.tolerance * point.errors.rows * self._record.outputs
        while self._damping <= MOST_DAMPING:
            self._problem.monitor.check_deadline()
            change = _damped_step(equations, self._damping)
            if change is not None:
                if -2 * equations.gradient @ change - change @ equations.matrix @ change < enough:
                    return "optimal" if self._damping <= FIRST_DAMPING else "stalled"
                moved = self._try(point.errors.predictor + equations.as_predictor(change))
                if moved is not None and moved.loss < point.loss:
                    self._point = self._weighted(moved)
                    self._damping = max(self._damping / 8, LEAST_DAMPING)
                    return None
            self._damping *= 4
        return "stalled"

    def _try(self, predictor: Array) -> _Point | None:
        """The point for a predictor with whitened errors, if it is allowed."""
        old, d, m = self._point.system, len(self._point.system.A), self._record.inputs
        error, K = old.steady.root @ predictor[d:], predictor[:d, d + m : -1]
        state = predictor[:d] - K @ error
        system = replace(
            old,
            A=state[:, :d],
            B=state[:, d : d + m],
            C=-error[:, :d],
            D=0.0 - error[:, d : d + m],
            intercept=state[:, -1].copy(),
            offset=-error[:, -1],
            steady=replace(old.steady, K=K),
        )
        try:
            limited = [predictor[:d, :d], *([system.A] if self._problem.options.stable else [])]
            return self._at(system) if max(map(spectral_radius, limited)) < 1 else None
        except np.linalg.LinAlgError:
            return None

    def _at(self, system: System) -> _Point:
        errors = Innovations(system, self._record, self._stretches, self._prior)
        covariance = with_floor(errors.covariance, self._record.output_sizes)
        return _Point(system, errors, covariance, log_determinant(cholesky(covariance)))

    def _weighted(self, point: _Point) -> _Point:
        """Whiten the errors by their own covariance: their sum of squares then has the loss's gradient."""
        steady = replace(point.system.steady, root=cholesky(point.covariance))
        return self._at(replace(point.system, steady=steady))


def _damped_step(equations: NormalEquations, damping: float) -> Array | None:
    sizes = equations.matrix.diagonal()
    damped = equations.matrix + np.diag(np.where(sizes > 0, damping * sizes, 1.0))
    _, change, failed = lapack.dposv(damped, -equations.gradient, overwrite_a=1)
    return None if failed else change

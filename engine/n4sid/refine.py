"""Prediction-error refinement: Levenberg–Marquardt on log det of the one-step errors' covariance.

The unknowns are the entries of the predictor's matrix, which takes v = (x, u, y, 1) to the next state and the
error. The damping copes with the free choice of basis. Each stretch's first state is fitted anew at every
step, and eliminated from the normal equations.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from engine.data.series import Array
from engine.data.stretches import Stretches
from engine.models import Model
from engine.n4sid.derivatives import NormalEquations, normal_equations
from engine.n4sid.estimate import Estimate, Problem
from engine.n4sid.innovations import Innovations
from engine.n4sid.limits import check_refinable
from engine.n4sid.linear import cholesky, log_determinant, spectral_radius
from engine.n4sid.resume import resumed
from engine.n4sid.riccati import steady_filter
from engine.n4sid.system import LARGEST_MOVED_POLE, System, with_floor, with_poles_inside

FREE_START = 1e4  # widens the prior on a first state until it has no say
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-10, 1e6
EVENNESS = (0.03, 0.3, 3.0)


@dataclass(frozen=True)
class Refined:
    estimate: Estimate
    trace: list[float]  # minus the log-likelihood of the best model so far
    stop_reason: str


@dataclass(frozen=True)
class _Point:
    system: System
    errors: Innovations
    root: Array  # (p, p) the Cholesky factor of the covariance whose log det is the loss
    loss: float


def refine(problem: Problem, start: Estimate, span: int, model: Model | None) -> Refined:
    """The likeliest model along the way, among those whose mean square error is no worse than the start's."""
    record, options = problem.record, problem.options
    check_refinable(len(start.system.A), record.inputs, record.outputs)
    best = resumed(problem, model, start) or start
    descent = _Descent(problem, record.stretches.take(record.stretches.lengths >= span), best.system)
    found, trace = best, [-best.log_likelihood]
    for iteration in range(options.max_iterations):
        problem.monitor.report("refining", iteration=iteration, objective=trace[-1])
        while reason := descent.step():
            if found.error <= start.error or not descent.even_out():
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
        allowed = LARGEST_MOVED_POLE if problem.options.stable else np.inf
        self._largest_pole = max(allowed, spectral_radius(system.A))
        self._evenness, self._added = iter(EVENNESS), np.zeros((len(system.C), len(system.C)))
        self._point = self._weighted(self._at(system))

    def even_out(self) -> bool:
        """Weigh the outputs more evenly from now on, unless they already are.

        Where errors are nearly collinear, log det trades their size for a smaller gap between them. A
        multiple of I added to their covariance makes it more like the mean square error.
        """
        if not (evenness := next(self._evenness, 0)):
            return False
        squares = self._record.output_sizes**2
        self._added = np.diag(
            evenness * (self._point.errors.covariance.diagonal() / squares).mean() * squares
        )
        self._point, self._damping = self._weighted(self._at(self._point.system)), FIRST_DAMPING
        return True

    def system_with_noise(self) -> System:
        """The present system in innovation form: w = K e and v = e."""
        system, errors = self._point.system, self._point.errors
        mixing = np.vstack([system.steady.K, np.eye(len(system.C))])
        noise = mixing @ (errors.covariance * errors.optimism()) @ mixing.T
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
        if not np.isfinite(predictor).all():
            return None
        if spectral_radius(predictor[:d, :d]) > LARGEST_MOVED_POLE:
            predictor[:d, :d] = with_poles_inside(predictor[:d, :d])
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
            return self._at(system) if spectral_radius(system.A) <= self._largest_pole else None
        except np.linalg.LinAlgError:
            return None

    def _at(self, system: System) -> _Point:
        errors = Innovations(system, self._record, self._stretches, self._prior)
        root = cholesky(with_floor(errors.covariance + self._added, self._record.output_sizes))
        return _Point(system, errors, root, log_determinant(root))

    def _weighted(self, point: _Point) -> _Point:
        """Whiten the errors by their own covariance: their sum of squares then has the loss's gradient."""
        steady = replace(point.system.steady, root=point.root)
        return self._at(replace(point.system, steady=steady))


def _damped_step(equations: NormalEquations, damping: float) -> Array | None:
    sizes = equations.matrix.diagonal()
    damped = equations.matrix + np.diag(np.where(sizes > 0, damping * sizes, 1.0))
    _, change, failed = lapack.dposv(damped, -equations.gradient, overwrite_a=1)
    return None if failed else change

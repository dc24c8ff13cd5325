"""Accelerated EM for  −log P(Y) + λ₁‖A‖₁ + λ₂‖C‖²_F.

Each iteration proposes a quasi-Newton step built on the EM step, and keeps it only if the objective falls by
enough. Otherwise it takes the EM step, which cannot raise it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.em.expectation import expected_sums, run_filter
from engine.em.maximisation import Update, maximise
from engine.em.panel import Panel
from engine.em.parameters import Parameters, Penalty
from engine.em.quasi_newton import Curvature, Visit
from engine.errors import FitError
from engine.kalman.backward import Forward
from engine.series import Array

Report = Callable[[int, float], None]

_DEPTH = 30
_HISTORY_BYTES = 1 << 28
_TRIALS = 3
# A trial's variances stay within this factor of the EM step's.
_TRUST = 8.0
# The states have a spread near 1. Noise below this is lost in the rounding of their sums.
_FINEST_STATE_NOISE = 1e-6


@dataclass(frozen=True)
class Point:
    parameters: Parameters
    forward: Forward
    objective: float  # in the panel's units


@dataclass(frozen=True)
class Solution:
    point: Point
    trace: Array  # the objective after each iteration
    stop_reason: str
    remaining: float  # the estimated distance to the optimum, in nats


def history_depth(size: int) -> int:
    return max(2, min(_DEPTH, _HISTORY_BYTES // (12 * size)))


def evaluate(panel: Panel, penalty: Penalty, parameters: Parameters) -> Point:
    forward = run_filter(panel, parameters)
    return Point(parameters, forward, penalty.of(parameters) - forward.log_likelihood)


def solve(
    panel: Panel, penalty: Penalty, first: Parameters, tolerance: float, most: int, report: Report
) -> Solution:
    """Iterate until both the curvature and the recent gains put the optimum within `tolerance` nats."""
    here, stepper = evaluate(panel, penalty, first), _Stepper(panel, penalty, first.layout.size)
    if not np.isfinite(here.objective):
        raise FitError("EM found no usable start. Use fewer `states`, or set `center` to `global`.")
    trace, reason = [here.objective], "max_iterations"
    for iteration in range(1, most + 1):
        there = stepper.advance(here, trace[-2] - trace[-1] if iteration > 1 else np.inf)
        if there is None:
            reason = "optimal" if stepper.remaining < tolerance else "stalled"
            break
        here = there
        trace.append(here.objective)
        report(iteration, here.objective)
        # The window grows with the run, so that a long crawl is not taken for arrival.
        window = min(iteration, max(4, iteration // 4))
        if max(stepper.remaining, trace[-1 - window] - trace[-1]) < tolerance:
            reason = "optimal"
            break
    return Solution(here, np.array(trace[1:] or trace), reason, stepper.remaining)


class _Stepper:
    """What one iteration hands to the next."""

    def __init__(self, panel: Panel, penalty: Penalty, size: int):
        self.panel, self.penalty = panel, penalty
        self.curvature = Curvature(size, history_depth(size))
        self.last: Visit | None = None
        self.reach = 1.0  # doubles while the objective curves downward, to leave a saddle quickly
        self.remaining = np.inf

    def advance(self, here: Point, last_gain: float) -> Point | None:
        """A point that is no worse, or None where rounding leaves none to be found."""
        try:
            sums = expected_sums(self.panel, here.forward)
            update = maximise(self.panel, sums, self.penalty, here.parameters, 1e-3 * last_gain)
        except np.linalg.LinAlgError:
            return None
        del sums
        there = self._accelerated(here, update) or evaluate(self.panel, self.penalty, update.target)
        return there if there.objective <= here.objective else None

    def _accelerated(self, here: Point, update: Update) -> Point | None:
        origin, gradient = here.parameters.vector, update.gradient
        step = update.target.vector - origin
        now = (origin, gradient.vector, step)
        if self.last is not None:
            self.reach = 1.0 if self.curvature.learn(self.last, now) else 2 * self.reach
        self.last = now
        smooth_slope = gradient.transition.copy()
        if self.penalty.l1:
            gradient.transition[:] = _slope_with_l1(here.parameters, update, self.penalty.l1)
        direction = self.curvature.improve(gradient.vector, step)
        descent, em_descent = -float(direction @ gradient.vector), abs(float(step @ gradient.vector))
        gradient.transition[:] = smooth_slope
        self.remaining = 0.5 * max(descent, em_descent)
        if descent > 0 and (self.curvature.count or self.reach > 1):
            for length in self.reach * 0.3 ** np.arange(_TRIALS):
                trial = Parameters(here.parameters.layout, direction * length)
                trial.vector += origin
                if _restrain(trial, update.target, self.penalty.log_floor):
                    there = evaluate(self.panel, self.penalty, trial)
                    if here.objective - there.objective > 0.25 * em_descent:
                        return there
                    del there
                self.reach = 1.0
        self.curvature.forget()
        return None


def _slope_with_l1(at: Parameters, update: Update, l1: float) -> Array:
    """The slope in A on the side of zero that the EM step takes, and none where it stays at zero."""
    signs = np.sign(np.where(update.target.transition == 0, at.transition, update.target.transition))
    return np.where(signs == 0, 0.0, update.gradient.transition + l1 * signs)


def _restrain(trial: Parameters, target: Parameters, log_floor: Array) -> bool:
    """Hold the trial's noise and signs near the EM step's, and say whether it is worth a pass over the data."""
    if trial.layout.sparse:
        trial.transition[trial.transition * target.transition <= 0] = 0.0
    lowest = np.maximum(target.log_noise - np.log(_TRUST), log_floor)
    np.minimum(np.maximum(trial.log_noise, lowest), target.log_noise + np.log(_TRUST), out=trial.log_noise)
    try:
        ratios = (trial.L_inverse @ target.L).diagonal()
    except np.linalg.LinAlgError:
        return False
    near = ratios.min() > _TRUST**-0.5 and ratios.max() < _TRUST**0.5
    return bool(near and np.abs(trial.L_inverse).max() < 1 / _FINEST_STATE_NOISE)

"""Accelerated EM for  −log P(Y) + λ₁‖A‖₁ + λ₂‖C‖²_F.

Each iteration proposes a quasi-Newton step built on the EM step, and keeps it only if the objective falls by
enough. Otherwise it takes the EM step, which cannot raise it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.em.expectation import expected_sums, run_filter
from engine.em.maximisation import Update, maximise
from engine.em.panel import Panel
from engine.em.parameters import Parameters, Penalty
from engine.em.quasi_newton import Curvature, Visit
from engine.errors import FitError
from engine.numerics.kalman.backward import Forward

Report = Callable[[int, float], None]

_DEPTH = 30
_HISTORY_BYTES = 1 << 28
_TRIALS = 3
_SHORTEST_WINDOW = 4
# The share of the last gain that the M-step may leave ungained. A rougher step would mislead the curvature.
_FRAME_ACCURACY = 1e-5
# A trial's variances stay within this factor of the EM step's.
_TRUST = 8.0
# The states have a spread near 1. Noise below this is lost in the rounding of their sums.
_FINEST_STATE_NOISE = 1e-6
# The objective is what is left of Σ y²/r, so a tiny r blurs it while the gradient stays sharp. This many steps may
# be taken on the gradient's word alone.
_BLIND_STEPS, _ROUNDING = 30, 2e-15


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
    panel: Panel,
    penalty: Penalty,
    first: Parameters,
    tolerance: float,
    most: int,
    report: Report,
    care: float = 1.0,
) -> Solution:
    """Iterate until both the curvature and the recent gains put the optimum within `tolerance` nats.

    With a `care` above 1, go on to a tolerance that many times finer, as far as `most` iterations allow.
    """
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
        reason = "optimal" if _arrived(trace, stepper.remaining, tolerance) else "max_iterations"
        if _arrived(trace, stepper.remaining, tolerance / care):
            break
    falling = np.maximum.accumulate((trace[1:] or trace)[::-1])[::-1]  # but for rounding, it is so already
    return Solution(here, falling.copy(), reason, stepper.remaining)


def _arrived(trace: list[float], remaining: float, tolerance: float) -> bool:
    """The window grows with the run, so that a long crawl is not taken for arrival."""
    iterations = len(trace) - 1
    if iterations < _SHORTEST_WINDOW:
        # Until some curvature has been learnt, a small gain may only mean that EM is slow.
        return max(remaining, trace[0] - trace[-1]) < 1e-4 * tolerance
    return max(remaining, trace[-1 - max(_SHORTEST_WINDOW, iterations // 4)] - trace[-1]) < tolerance


class _Stepper:
    """What one iteration hands to the next.

    A quasi-Newton step does not keep A's zeros. So under an l1 penalty the search runs ahead of the iterates,
    and each iterate is the EM step from where the search stands.
    """

    def __init__(self, panel: Panel, penalty: Penalty, size: int):
        self.panel, self.penalty = panel, penalty
        self.curvature = Curvature(size, history_depth(size))
        self.last: Visit | None = None
        self.ahead: Update | None = None  # the EM step that led to the iterate, where the search is ahead
        self.reach = 1.0  # doubles while the objective curves downward, to leave a saddle quickly
        self.remaining = self.accuracy = np.inf
        self.blind_steps = _BLIND_STEPS

    def advance(self, here: Point, last_gain: float) -> Point | None:
        """A point that is no worse, or None where rounding leaves none to be found."""
        self.accuracy = _FRAME_ACCURACY * last_gain
        update, self.ahead = self.ahead, None
        if update is not None:
            if there := self._accelerated(here, update):
                return there
            self.curvature.forget()
            self.last = None
        if (update := self._update(here)) is None:
            return None
        if there := self._accelerated(here, update):
            return there
        self.curvature.forget()
        there = evaluate(self.panel, self.penalty, update.target)
        return there if self._gains(here, there, 0.0) else None

    def _gains(self, here: Point, there: Point, least: float) -> bool:
        """Whether the objective falls by `least`, as far as rounding lets that be told."""
        if (short := least - (here.objective - there.objective)) <= 0:
            return True
        blur = _ROUNDING * self.panel.squares @ np.exp(-here.parameters.log_noise)
        if blind := self.blind_steps > 0 and short < blur and least < blur:
            self.blind_steps -= 1
        return bool(blind)

    def _update(self, point: Point) -> Update | None:
        if not np.isfinite(point.objective):
            return None
        try:
            sums = expected_sums(self.panel, point.forward)
            return maximise(self.panel, sums, self.penalty, point.parameters, self.accuracy)
        except np.linalg.LinAlgError:
            return None

    def _accelerated(self, here: Point, update: Update) -> Point | None:
        origin, gradient = update.origin.vector, update.gradient.vector
        step = update.target.vector - origin
        if self.last is not None:
            self.reach = 1.0 if self.curvature.learn(self.last, (origin, gradient, step)) else 2 * self.reach
        self.last = (origin, gradient, step)
        direction = self.curvature.improve(gradient, step)
        descent, em_descent = -float(direction @ gradient), abs(float(step @ gradient))
        self.remaining = 0.5 * max(descent, em_descent)
        if not (descent > 0 and (self.curvature.count or self.reach > 1)):
            return None
        for length in self.reach * 0.3 ** np.arange(_TRIALS):
            move = direction if length == 1 else length * direction
            trial = Parameters(here.parameters.layout, origin + move)
            if self.penalty.l1 and length < 1:
                trial.vector += (1 - length) * step
            if _restrain(trial, update.target, self.penalty) and (there := self._land(trial)):
                if self._gains(here, there, 0.25 * em_descent):
                    return there
                del there
            self.ahead, self.reach = None, 1.0
        return None

    def _land(self, trial: Parameters) -> Point | None:
        """The iterate that a trial stands for."""
        if not self.penalty.l1:
            return evaluate(self.panel, self.penalty, trial)
        self.ahead = self._update(evaluate(self.panel, self.penalty, trial))
        return None if self.ahead is None else evaluate(self.panel, self.penalty, self.ahead.target)


def _restrain(trial: Parameters, target: Parameters, penalty: Penalty) -> bool:
    """Hold the trial's noise near the EM step's, and say whether it is worth a pass over the data."""
    lowest = np.maximum(target.log_noise - np.log(_TRUST), penalty.log_floor)
    np.minimum(np.maximum(trial.log_noise, lowest), target.log_noise + np.log(_TRUST), out=trial.log_noise)
    ratios = target.L.diagonal() / trial.L.diagonal()
    if not (ratios.min() > _TRUST**-0.5 and ratios.max() < _TRUST**0.5 and np.isfinite(trial.U.sum())):
        return False
    if penalty.l1:
        left, _, right = np.linalg.svd(trial.U)
        trial.U[:] = left @ right
    return bool(np.abs(trial.L_inverse).max() < 1 / _FINEST_STATE_NOISE)

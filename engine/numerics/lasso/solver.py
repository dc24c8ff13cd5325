"""Which solver runs when, and when to stop.

ADMM is cheap by the step, but needs many steps on ill-conditioned data. The working set is exact, but costs
the cube of the support. So ADMM runs until it has spent what the working set would need, and hands over.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from engine.numerics.lasso.admm import Admm
from engine.numerics.lasso.palm import Palm
from engine.numerics.lasso.problem import Curvature, Point, Problem
from engine.numerics.lasso.working_set import WorkingSet

# ADMM steps between two checks of optimality.
_STRIDE = 8
# Checks in a row that may improve neither the objective nor the residual.
_PATIENCE = 60


@dataclass(frozen=True)
class Solution:
    point: Point
    trace: list[float]  # the best objective so far, by iteration
    stop_reason: str  # "optimal", "max_iterations" or "stalled"


class Solver:
    """Solves problems that share a curvature, keeping its factorisations between them."""

    def __init__(self, curvature: Curvature, palm: bool = False, sigma: float = 0.0):
        self.curvature = curvature
        self._palm = Palm(curvature) if palm else None
        self._working_set = WorkingSet(curvature)
        self._admm = Admm(curvature, sigma)

    def successor(self, curvature: Curvature) -> "Solver":
        """A solver for a curvature close to this one, which starts from the σ that this one learnt."""
        return Solver(curvature, self._palm is not None, self._admm.sigma)

    def solve(
        self,
        problem: Problem,
        start: Point,
        tolerance: float,
        max_iterations: int,
        on_check: Callable[[int, Point], None],
    ) -> Solution:
        """Iterate from `start` until the optimality residual is at most `tolerance`."""
        best, least_residual, idle = start, start.residual, 0
        trace: list[float] = []
        if start.residual <= tolerance:
            return Solution(start, trace, "optimal")
        for steps, point in self._iterates(problem, start, tolerance, max_iterations):
            if not math.isfinite(point.objective):  # its residual, which skips NaN, could pass for optimal
                return Solution(best, trace + [best.objective] * steps, "stalled")
            trace += [best.objective] * (steps - 1)
            improved = point.objective < best.objective
            idle = 0 if improved or point.residual < least_residual else idle + 1
            least_residual = min(least_residual, point.residual)
            if improved or point.residual <= tolerance:
                best = point
            trace.append(best.objective)
            on_check(len(trace), best)
            if best.residual <= tolerance:
                return Solution(best, trace, "optimal")
            if idle > _PATIENCE:
                return Solution(best, trace, "stalled")
        return Solution(best, trace, "max_iterations")

    def _iterates(
        self, problem: Problem, point: Point, tolerance: float, remaining: int
    ) -> Iterator[tuple[int, Point]]:
        """Successive points, each with the iterations that it took."""
        step_cost = self._step_cost(problem)
        # A cold start says nothing of the support, so ADMM looks first.
        allowance = 8 * _STRIDE * step_cost if point.penalty > 0 else -1.0
        in_admm = False
        while remaining > 0:
            steps = 1
            if self._palm is not None:
                delta = self._palm.sweep(problem, point)
            elif problem.splits_by_row and self._working_set.cost(point) <= allowance:
                delta, in_admm = self._working_set.improve(problem, point, tolerance), False
                allowance += _STRIDE * step_cost
            else:
                if not in_admm:
                    self._admm.restart(problem, point)
                steps = min(_STRIDE, remaining)
                delta, in_admm = self._admm.advance(point, steps), True
                allowance += steps * step_cost
            point = problem.evaluate(delta)
            remaining -= steps
            yield steps, point

    def _step_cost(self, problem: Problem) -> float:
        """Rough nanoseconds for one ADMM step."""
        count, _, width = problem.linear.shape
        convolution = min(count, 1000) / 10 if self.curvature.decay.harmonic else 0
        return 20_000 + problem.linear.size * (8 + width / 6 + convolution)

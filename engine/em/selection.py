"""Choosing `states`, then `lambda`, by the BIC of rough fits to all the data.

The problem is not convex. So that a candidate and a fit at its λ lead to the same optimum, both set out from one
*pilot*: a rough fit with no l1 penalty. That also finds lower optima than a large λ does on its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from engine.em.collapse import Collapsed, collapsed
from engine.em.iterate import evaluate, solve
from engine.em.limits import most_auto_states
from engine.em.panel import Panel
from engine.em.parameters import Parameters
from engine.em.problem import NOISE_FLOOR, Problem
from engine.em.size import curved_share, evident_states, one_step_error
from engine.em.sketch import sketch_of, sketched_states
from engine.em.start import Start, components_of, resumed, rotated, start
from engine.models import Model
from engine.progress import Monitor
from engine.result import Candidate

CRITERION = (
    "BIC, with each non-zero of A counted, and with a lower price for entries of C where the data are wide"
)

_FEW, _FURTHER = 8, (11, 15, 20, 30, 42, 60, 84, 120)
_CURVED = 0.3
_LEAST_GAIN = 0.015  # of one state, in the logarithm of the squared one-step error
# A candidate need only be right to a small share of what sets it apart from the next: a state, or an entry of A.
_PILOT_TOLERANCE, _PILOT_ITERATIONS = 0.05, 60  # nats for each parameter that a state adds
_LAMBDA_TOLERANCE, _LAMBDA_ITERATIONS = 0.5, 25
# Chance alone gives the gradient in A entries of about √steps. The grid starts at this share of that.
_FIRST_LAMBDA = 0.5
_MOST_HALVINGS = 6
# With as many channels as steps, BIC drops states that predict well. A state made of noise then gains at most
# about 1.6 for each channel, so a little over AIC's 2 is price enough for an entry of C.
_WIDE_PRICE = 2.4


@dataclass(frozen=True)
class _Rough:
    parameters: Parameters
    log_likelihood: float
    settled: bool


class Panels:
    """The panel that rough fits run on: a sketch where one serves, and else the whole."""

    def __init__(self, problem: Problem):
        self._whole, self._seed = problem.panel, problem.options.seed
        self._most = sketched_states(problem.panel)

    def serving(self, states: int) -> Panel:
        return self._sketch if states <= self._most else self._whole

    @cached_property
    def _sketch(self) -> Panel:
        with self._whole.threaded():
            return sketch_of(self._whole, components_of(self._whole, self._most, self._seed))


class Origin:
    """Where the fits with one number of states set out from."""

    def __init__(
        self,
        problem: Problem,
        states: int,
        monitor: Monitor,
        stage: str,
        restart: int = 0,
        panels: Panels | None = None,
    ):
        problem = replace(problem, panel=(panels or Panels(problem)).serving(states))
        self.problem, self.states, self.monitor, self.stage = problem, states, monitor, stage
        seed, penalty = problem.options.seed, problem.penalty(0.0, states)
        self.random = np.random.default_rng([seed, restart]) if restart else None
        self.start: Start = start(problem.panel, states, penalty, seed, self.random)

    @cached_property
    def pilot(self) -> _Rough:
        tolerance = _PILOT_TOLERANCE * (self.problem.panel.channels + self.states)
        return self._roughly(0.0, self.start.parameters, tolerance, _PILOT_ITERATIONS)

    @cached_property
    def error(self) -> float:
        return one_step_error(self.problem.panel, self.pilot.parameters)

    @cached_property
    def _rotated_pilot(self) -> Parameters:
        return rotated(self.pilot.parameters, self.random)

    def first(self, l1: float) -> Parameters:
        if not l1:
            return self.start.parameters
        return self._rotated_pilot if l1 < self.start.lambda_max else rotated(self.start.parameters)

    def first_from(self, model: Model | None, l1: float) -> Parameters:
        """The model, which saves the pilot, unless it suits these data less than a fresh start does."""
        panel, penalty = self.problem.panel, self.problem.penalty(l1, self.states)
        found = resumed(self.problem, model, self.states, penalty)
        if found is None or not found.nonzeros:  # EM is slow to leave A = 0, or never does
            return self.first(l1)
        own, fresh = (evaluate(panel, penalty, each).objective for each in (found, self.start.parameters))
        return found if own < fresh else self.first(l1)

    def candidate(self, l1: float) -> _Rough:
        self.stage = "choosing lambda"
        first = self.first(l1) if l1 else self.pilot.parameters
        if (small := self._collapsed) is None:
            return self._roughly(l1, first, _LAMBDA_TOLERANCE, _LAMBDA_ITERATIONS)
        self.monitor.report(self.stage)
        penalty = self.problem.penalty(l1, self.states)
        return _Rough(*small.refitted(first, penalty, _LAMBDA_TOLERANCE, _LAMBDA_ITERATIONS), settled=False)

    @cached_property
    def _collapsed(self) -> Collapsed | None:
        return None if self.problem.options.lambda_c else collapsed(self.problem.panel, self.pilot.parameters)

    def _roughly(self, l1: float, first: Parameters, tolerance: float, most: int) -> _Rough:
        penalty, most = self.problem.penalty(l1, self.states), min(most, self.problem.options.max_iterations)
        found = solve(
            self.problem.panel, penalty, first, tolerance, most, lambda *_: self.monitor.report(self.stage)
        )
        return _Rough(
            found.point.parameters, found.point.forward.log_likelihood, found.stop_reason == "optimal"
        )


@dataclass(frozen=True)
class Choice:
    states: int
    l1: float
    path: tuple[Candidate, ...] | None
    first: Parameters
    lambda_max: float


def choose(problem: Problem, monitor: Monitor, model: Model | None) -> Choice:
    states, lambda_ = problem.options.states, problem.options.lambda_
    rows: list[Candidate] = []
    if states == "auto":
        origin, rows = _choose_states(problem, monitor)
    else:
        origin = Origin(problem, states, monitor, "starting")
    if isinstance(lambda_, int | float):
        l1, rows = float(lambda_), [replace(row, lambda_=None, nonzeros=None) for row in rows]
    else:
        weights = _grid(origin) if lambda_ == "auto" else [_row(origin, l1) for l1 in sorted(set(lambda_))]
        best = min(weights, key=lambda row: row.loss)
        l1, rows = best.lambda_ or 0.0, [row for row in rows if not row.chosen]
        rows += [replace(row, chosen=row is best) for row in weights]
    path = tuple(sorted(rows, key=lambda row: (row.states, row.lambda_ or 0.0))) or None
    return Choice(origin.states, l1, path, origin.first_from(model, l1), origin.start.lambda_max)


def _scored(problem: Problem, rough: _Rough, l1: float) -> Candidate:
    found = rough.parameters
    size = problem.free_parameters(found, found.nonzeros)
    steps, channels = problem.panel.rows, problem.panel.channels
    rebate = max(math.log(steps) - _WIDE_PRICE, 0) * min(channels / steps, 1) * found.C.size
    bic = 2 * (problem.unit_cost - rough.log_likelihood) + math.log(steps) * size - rebate
    if found.layout.states == 1 and not found.nonzeros:
        bic = min(bic, _stateless_bic(problem, size - channels - 1 - found.D.size - found.B.size))
    return Candidate(loss=bic, lambda_=float(l1), states=found.layout.states, nonzeros=found.nonzeros)


def _stateless_bic(problem: Problem, size: int) -> float:
    """Of independent white noise, for which one state with A = 0 stands in, as every model has a state."""
    counts, squares = problem.panel.schedule.counts, problem.panel.squares
    variances = np.maximum(squares / counts, NOISE_FLOOR)
    deviance = counts @ np.log(2 * np.pi * variances) + squares @ (1 / variances)
    return float(deviance + 2 * problem.unit_cost + math.log(problem.panel.rows) * size)


def _row(origin: Origin, l1: float) -> Candidate:
    return _scored(origin.problem, origin.candidate(l1), l1)


def _grid(origin: Origin) -> list[Candidate]:
    """Double λ until BIC is clearly rising, and halve it for as long as the smallest is the best."""
    steps = origin.problem.panel.rows
    low = high = _FIRST_LAMBDA * math.sqrt(steps)
    none = max(origin.start.lambda_max, steps)
    if origin.states == 1:  # BIC gives nothing for shrinking its one entry, short of 0
        return [_row(origin, 0.0), _row(origin, none)]
    rows, margin = [_row(origin, low)], origin.states * math.log(steps)
    while rows[-1].nonzeros and rows[-1].loss < min(row.loss for row in rows) + margin:
        high *= 2
        rows.append(_row(origin, high))
    if not rows[-1].nonzeros:
        # Further iterations might still lift A off zero at the λ that first reached it.
        rows = [row for row in rows if row.nonzeros]
        rows.append(_row(origin, max(2 * high, none)))
    for _ in range(_MOST_HALVINGS):
        if len(rows) == 1 or rows[0].loss >= min(row.loss for row in rows[1:]) - 2 * _LAMBDA_TOLERANCE:
            break
        low /= 2
        rows.insert(0, _row(origin, low))
    return [_row(origin, 0.0), *rows]


def _choose_states(problem: Problem, monitor: Monitor) -> tuple[Origin, list[Candidate]]:
    """Climb the ladder until BIC rises, then halve the gaps beside the best. Only the best is kept in memory.

    BIC rewards real data with states almost without end, for ever finer correlations of their noise. So past a
    few, states must also stand out in the spectrum, or predict better. The rate of a count bends with its states,
    and a state that only follows that bend is not one.
    """
    rows: dict[int, Candidate] = {}
    tried: set[int] = set()
    panels = Panels(problem)
    evident, most = cache(lambda: evident_states(problem.panel)), most_auto_states(problem.data)

    def better(best: Origin | None, states: int) -> Origin:
        origin = Origin(problem, states, monitor, "choosing states", panels=panels)
        tried.add(states)
        rows[states] = row = _scored(problem, origin.pilot, 0.0)
        if best is None:
            return origin
        if row.loss >= rows[best.states].loss:
            return best
        if states > best.states and needless(origin, best):
            del rows[states]
            return best
        return origin

    def needless(more: Origin, fewer: Origin) -> bool:
        panel = problem.panel
        if problem.of_counts and curved_share(panel, fewer.pilot.parameters, more.pilot.parameters) > _CURVED:
            return True
        if more.states <= _FEW or more.states <= evident():
            return False
        least = _LEAST_GAIN + math.log(panel.rows) / panel.rows
        return fewer.error - more.error < (more.states - fewer.states) * least

    def ladder() -> Iterator[int]:
        yield from range(2, 5)
        yield from range(6, _FEW + 1, 2)
        yield from (rung for rung in (evident() - 1, evident(), evident() + 1) if rung > _FEW < evident())
        yield from (rung for rung in _FURTHER if rung > evident() + 1)

    best, last = better(None, 1), 1
    for states in ladder():
        if last == most:
            break
        best = better(best, last := min(states, most))
        # One more state may be of no use where two, an oscillation, would be.
        if last >= best.states + 2:
            break
    # Between fits that have not settled, a small difference in BIC would mean nothing.
    while best.pilot.settled and (between := _untried_neighbour(best.states, tried)):
        best = better(best, between)
    return best, [replace(row, chosen=states == best.states) for states, row in rows.items()]


def _untried_neighbour(best: int, tried: set[int]) -> int | None:
    below = best - max((states for states in tried if states < best), default=best)
    above = min((states for states in tried if states > best), default=best) - best
    if below > 1:
        return best - below // 2
    return best + above // 2 if above > 1 else None

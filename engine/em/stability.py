"""How firmly the data hold each entry of A, from refits to random halves of them.

A half's estimate varies about the whole's as much as the whole's does about the truth. Each refit searches for
its own rotation of the states, so an entry that belongs to one rotation among many is found out too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from engine.data.series import Array, Data, Indices, row_steps
from engine.em.expectation import expected_sums, run_filter
from engine.em.iterate import solve
from engine.em.maximisation import partial_out
from engine.em.options import EmOptions
from engine.em.parameters import Parameters
from engine.em.problem import Problem
from engine.em.start import resumed, rotated
from engine.errors import InputError
from engine.models import StateSpaceModel, mean_at
from engine.numerics.alignment import nearest_permutation
from engine.prepare import prepare

_BLOCKS = 20  # of time, where there are too few units to draw from
_FEWEST_UNITS = 8
_TOLERANCE, _PILOT_ITERATIONS, _ITERATIONS = 0.1, 15, 30


@dataclass(frozen=True)
class Entries:
    """Each array is (d, d), like A."""

    weight: Array  # by least squares on the fit's states, so not shrunk
    error: Array  # its standard error
    degrees: float  # of freedom of `error`
    stability: Array  # the share of refits that keep the entry, with its sign in A; 0 where A has none

    @property
    def p(self) -> Array:
        return 2 * stdtr(self.degrees, -np.abs(self.weight) / self.error)

    def margin(self, level: float) -> Array:
        """The half width of an interval about `weight`."""
        return self.error * stdtrit(self.degrees, (1 + level) / 2)


@np.errstate(all="ignore")
def entries(model: StateSpaceModel, data: Data, units: Indices | None = None, draws: int = 20) -> Entries:
    """`data` are those fitted, as the model's filter reads them. `units` (N,) number the series that go together."""
    if (penalty := model.penalty) is None or (not penalty.lambda_ and len(model.A) > 1):
        raise InputError(
            "Any rotation of this model's states fits equally well, so the entries of its A mean nothing. Fit "
            "`em` with `lambda` above 0, or read the poles."
        )
    y = (data.y - mean_at(model.mean, row_steps(data.lengths))) / model.scale
    u = data.u if model.input_mean is None else data.u - model.input_mean
    settings = {"lambda": penalty.lambda_, "lambda_c": penalty.lambda_c, "priors": penalty.priors}
    options = EmOptions.model_validate({**settings, "center": "none", "standardize": False})
    scale, d = model.scale[:, None], len(model.A)
    D = None if model.D is None else model.D / scale
    model = replace(model, C=model.C / scale, D=D, R=model.R / scale**2)

    def setting_out(values: Array) -> tuple[Problem, Parameters]:
        problem = Problem.of(prepare(replace(data, y=values, u=u), options), options)
        first = resumed(problem, model, d, problem.penalty(0.0, d))
        assert first is not None
        return problem, first

    weight = _least_squares(*setting_out(y))
    random, groups = np.random.default_rng(0), _groups(data, units)
    count, weights, kept = int(groups.max()) + 1, [], []
    for _ in range(-(-draws // 2)):
        chosen = (random.permutation(count) < count / 2)[groups, None]
        for half in chosen, ~chosen:
            # A channel that has values only in the other half keeps them.
            values = np.where(half | ~(half & np.isfinite(y)).any(axis=0), y, np.nan)
            problem, first = setting_out(values)
            found = _refit(problem, first, penalty.lambda_ / np.sqrt(2), random)
            turn = nearest_permutation(first.frame_inverse @ found.frame)
            weights.append(turn.T @ _least_squares(problem, found) @ turn)
            kept.append(turn.T @ found.reported_A @ turn * model.A > 0)
    error = np.sqrt(np.mean((np.array(weights) - weight) ** 2, axis=0))
    return Entries(weight, error + 1e-300, 1 / (1 / (count - 1) + 1 / len(weights)), np.mean(kept, axis=0))


def _groups(data: Data, units: Indices | None) -> Indices:
    """(rows,) what is drawn whole: units where there are enough, and otherwise blocks of time."""
    units = np.arange(len(data.lengths)) if units is None else units
    if units.max() + 1 >= _FEWEST_UNITS:
        return np.repeat(units, data.lengths)
    return np.arange(len(data.y)) * min(_BLOCKS, max(len(data.y) // 4, 2)) // len(data.y)


def _refit(problem: Problem, first: Parameters, l1: float, random: np.random.Generator) -> Parameters:
    for weight, most in (0.0, _PILOT_ITERATIONS), (l1, _ITERATIONS):
        first = rotated(first, random) if weight else first
        penalty = problem.penalty(weight, len(first.A))
        first = solve(problem.panel, penalty, first, _TOLERANCE, most, lambda *_: None).point.parameters
    return first


def _least_squares(problem: Problem, at: Parameters) -> Array:
    gram = expected_sums(problem.panel, run_filter(problem.panel, at)).gram
    _, cross, earlier = partial_out(gram, len(at.A))[1]
    return at.frame_inverse @ np.linalg.solve(earlier, cross.T).T @ at.frame

"""Choosing λ, the decay and `adaptive` by cross-validation, along warm-started paths from λ_max."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.lasso.solver import Solver
from engine.numerics.threads import side_by_side
from engine.progress import Monitor
from engine.result import Candidate
from engine.time_variant.design import CHEAP, SHORT
from engine.time_variant.far_ahead import best_ahead, errors_ahead
from engine.time_variant.folds import Fold, Folds
from engine.time_variant.noise import Noise
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample

_GRID = 10 ** (-np.arange(37) / 4)  # of λ_max; a path goes only as far as it needs
_ABOVE = 3.5  # times a λ that is known to be near the best, where a path begins
_DENSE = 0.1
# Held-out loss settles long before the last digits of the optimality conditions.
ROUGH = 0.05
_MAX_ITERATIONS = 400
# Candidates within this many nats of held-out likelihood differ by chance, and the sparser one wins.
TIE = 3.0
# Below this many unknowns a fold's fit is too quick to gain from a thread.
_THREADED = 5000


class _Sparse(NamedTuple):
    shape: tuple[int, ...]
    places: Indices
    values: Array

    @staticmethod
    def of(delta: Array) -> "_Sparse":
        places = np.flatnonzero(delta != 0)
        return _Sparse(delta.shape, places, delta.take(places))

    def dense(self) -> Array:
        delta = np.zeros(self.shape)
        delta.put(self.places, self.values)
        return delta


@dataclass(frozen=True, eq=False)
class Trial:
    penalty: Penalty
    loss: float  # the held-out nll of a step
    nat: float  # how much of `loss` is one nat in all, were the precision rescaled to fit
    variances: Array  # (n,) of the held-out residuals
    nonzeros: int
    by_fold: Array  # (folds, n) Σ r²
    weights: Array | None  # (folds, n, m + 1), where one matrix is tested forward in time
    solutions: tuple[_Sparse, ...]  # each fold's Δ before any reweighting

    def gains_over(self, other: "Trial") -> Array:
        """(folds,) in nats, on the same folds."""
        return (other.by_fold - self.by_fold) @ (1 / (self.variances + other.variances + 1e-300))

    def lead_over(self, other: "Trial") -> float:
        """In nats, less one standard error of that, as the same folds' differences show it."""
        gains = self.gains_over(other)
        return other.nats_behind(self) - (
            float(gains.std(ddof=1)) * len(gains) ** 0.5 if len(gains) > 1 else 0
        )

    def nats_behind(self, other: "Trial") -> float:
        return (self.loss - other.loss) / other.nat


@dataclass(frozen=True)
class Choice:
    trial: Trial
    path: tuple[Candidate, ...]
    criterion: str


class _FoldPath:
    """One fold's fits for one decay, each starting from the last."""

    def __init__(self, fold: Fold, penalty: Penalty, precision: Array, monitor: Monitor):
        self.fold, self._precision, self._monitor = fold, precision, monitor
        self._solver = Solver(fold.training.curvature(penalty.decay))
        self.delta = self.plain = np.zeros_like(fold.training.cross)

    def advance(self, penalty: Penalty, known: _Sparse | None) -> None:
        """`known` is the solution before reweighting, where an earlier path has found it."""
        if penalty.weight == 0:
            self.delta = penalty.changes(self.fold.training.least_squares, self._precision)
            return
        self.delta = self.plain = (
            known.dense() if known else self._solve(penalty, penalty.thresholds(self.delta.shape), self.plain)
        )
        if penalty.adaptive:
            self.delta = self._solve(penalty, penalty.reweighted(self.plain), self.plain)

    def rest(self, penalty: Penalty) -> None:
        self.delta = self.plain = penalty.at_rest(self.fold.training)

    def weights(self, penalty: Penalty) -> Array:
        return self.fold.weights(penalty.matrices(self.delta, self._precision))

    def _solve(self, penalty: Penalty, thresholds: Array, start: Array) -> Array:
        problem = self.fold.training.problem(
            self._solver.curvature, self._precision, penalty.natural, thresholds
        )
        return self._solver.solve(
            problem,
            problem.evaluate(start),
            ROUGH * penalty.weight,
            _MAX_ITERATIONS,
            lambda *_: self._monitor.check_deadline(),
        ).point.delta


def choose(
    sample: Sample,
    folds: Folds,
    tops: list[Penalty],
    weights: list[float] | None,
    noise: Noise,
    monitor: Monitor,
    may_reweight: bool,
    near: float | None,
) -> Choice:
    """Try each penalty of `tops`, whose weight is its λ_max, at `weights` or on a grid of its own.

    Where it `may_reweight`, the best decay is then tried with an adaptive penalty. A large fit begins `near` a
    λ that is known to suit, and tries further decays only if the first needs changes nearly everywhere.
    """
    trials: list[Trial] = []

    def walk(top: Penalty, near: float | None) -> None:
        done = len({(trial.penalty.decay, trial.penalty.adaptive) for trial in trials})
        for count, trial in enumerate(_walk(folds, top, weights, _GRID, near, noise, monitor, trials)):
            trials.append(trial)
            share = (done + min(count / 20, 0.95)) / (len(tops) + may_reweight)
            monitor.report("choosing lambda", share, len(trials), trial.loss)

    unknowns = folds.folds[0].training.cross.size
    walk(tops[0], near if unknowns > CHEAP else None)
    if unknowns <= CHEAP or _least(trials).nonzeros > _DENSE * unknowns:
        for top in tops[1:]:
            walk(top, None)
    if may_reweight and (plain := _least(trials).penalty).weight:
        walk(replace(next(top for top in tops if top.decay is plain.decay), adaptive=True), plain.weight)
    chosen = _sparsest_of_the_best(trials)
    # One step of the grid can double what an adaptive penalty keeps, so the half step above is tried too.
    if weights is None and chosen.penalty.adaptive and chosen.nonzeros and unknowns <= CHEAP:
        top = replace(next(top for top in tops if top.decay is chosen.penalty.decay), adaptive=True)
        between = [chosen.penalty.weight / _GRID[1] ** 0.5]
        trials.insert(trials.index(chosen), next(_walk(folds, top, between, _GRID, None, noise, monitor)))
        chosen = _sparsest_of_the_best(trials)
    criterion = f"held-out nll of a step, in {len(folds.folds)} folds {folds.description}"
    sparser = sorted(
        (each for each in trials if each.nonzeros < chosen.nonzeros), key=lambda each: -each.nonzeros
    )
    if weights is None and sparser and len(sample.memory.lags) and chosen.weights is not None:
        rivals, tested = [chosen, *sparser], [fold.steps for fold in folds.folds if fold.steps is not None]
        squares = errors_ahead(sample, tested, [each.weights for each in rivals if each.weights is not None])
        if index := best_ahead(squares, sample.design.layout.reach > SHORT):
            chosen, criterion = (
                rivals[index],
                f"{criterion}; the chosen one is sparser, and does as well further ahead",
            )
    return Choice(chosen, tuple(_candidate(trial, trial is chosen) for trial in trials), criterion)


def screen(
    folds: Folds,
    top: Penalty,
    weights: list[float] | None,
    near: float | None,
    noise: Noise,
    monitor: Monitor,
) -> Trial:
    """The best trial on a coarser grid, which begins a little above `near`."""
    monitor.report("choosing the window")
    trials: list[Trial] = []
    for trial in _walk(folds, top, weights, _GRID[::2], near, noise, monitor):
        trials.append(trial)
        # The least of a user's values cost the most, and only the best matters here.
        moving = [each for each in trials if each.penalty.weight < top.weight]
        if weights and moving and _past_the_best(moving, False):
            break
    return _least(trials)


def _sparsest_of_the_best(trials: list[Trial]) -> Trial:
    best = _least(trials)
    return min(
        (trial for trial in trials if _behind(trial, best) <= TIE),
        key=lambda trial: (trial.nonzeros, trial.penalty.adaptive, trial.loss),
    )


def _behind(trial: Trial, best: Trial) -> float:
    """An adaptive penalty hardly shrinks what it keeps, so there the sparser gets the benefit of the doubt."""
    return (
        best.lead_over(trial) if trial.penalty.adaptive and best.penalty.adaptive else trial.nats_behind(best)
    )


def _least(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def _walk(
    folds: Folds,
    top: Penalty,
    weights: list[float] | None,
    grid: Array,
    near: float | None,
    noise: Noise,
    monitor: Monitor,
    earlier: Sequence[Trial] = (),
) -> Iterator[Trial]:
    """Along `weights`, or along `grid` from λ_max or from above `near`, until past the best."""
    paths = [_FoldPath(fold, top, noise.precision, monitor) for fold in folds.folds]
    known = {each.penalty.weight: each.solutions for each in earlier if each.penalty.decay is top.decay}
    large = paths[0].delta.size > CHEAP

    def test(penalty: Penalty, path: _FoldPath) -> tuple[float, Array, int, Array]:
        # From λ_max up, the final fit has no penalised entry, whatever a fold would do.
        if penalty.weight < top.weight:
            path.advance(
                penalty, known[penalty.weight][paths.index(path)] if penalty.weight in known else None
            )
        else:
            path.rest(penalty)
        fitted = path.weights(penalty)
        return *path.fold.held_out.misfit(fitted, noise.precision), penalty.nonzeros(path.delta), fitted

    grid, trials = (top.weight or 1.0) * grid, []
    for weight in weights or grid[min(np.count_nonzero(grid > _ABOVE * (near or np.inf)), len(grid) - 1) :]:
        penalty = replace(top, weight=float(weight))
        tested = side_by_side(partial(test, penalty), paths, paths[0].delta.size > _THREADED)
        misfits, squares, nonzeros, fitted = zip(*tested, strict=True)
        variances = np.sum(squares, axis=0) / folds.rows
        loss, scale = _held_out_nll(noise, sum(misfits) / folds.rows, variances)
        count = round(sum(nonzeros) / len(paths))
        kept = np.concatenate(fitted) if len(fitted[0]) == 1 and paths[0].fold.steps is not None else None
        found = tuple(_Sparse.of(path.plain) for path in paths)
        trials.append(
            Trial(penalty, loss, scale / folds.rows, variances, count, np.array(squares), kept, found)
        )
        yield trials[-1]
        if weights is None and (_past_the_best(trials, near is not None) or (large and _levels_off(trials))):
            return


def _held_out_nll(noise: Noise, misfit: float, variances: Array) -> tuple[float, float]:
    """The nll of a step, and the factor by which a precision that is too high magnifies differences in it."""
    n = len(variances)
    if noise.estimated and noise.delta is None:
        # With each variance at its best, one variable that extrapolates badly cannot decide for all.
        return float(np.log(2 * np.pi * np.e * np.maximum(variances, noise.floor)).sum() / 2), 1.0
    constant = n * np.log(2 * np.pi) - np.linalg.slogdet(noise.precision)[1]
    return float(constant + misfit) / 2, max(misfit / n, 1e-300)


def _past_the_best(path: list[Trial], begun_near: bool) -> bool:
    """Whether the held-out loss has clearly turned up, or has stopped moving."""
    best = min(range(len(path)), key=lambda index: path[index].loss)
    since = len(path) - 1 - best
    if path[-1].penalty.weight == 0 or since >= 3:
        return True
    if (best >= 2 or since >= 2 or begun_near) and path[-1].nats_behind(path[best]) > 3 * TIE:
        return True
    return len(path) > 6 and abs(path[-4].nats_behind(path[-1])) < 0.1 * TIE


def _levels_off(path: list[Trial]) -> bool:
    """Whether the gains fall so fast that the next λ, which would cost as much as all so far, promises none."""
    if len(path) < 3:
        return False
    before, last = -np.diff([trial.loss for trial in path[-3:]])
    return bool(0 < 3 * last < before)


def _candidate(trial: Trial, chosen: bool) -> Candidate:
    penalty = trial.penalty
    return Candidate(
        loss=trial.loss,
        chosen=chosen,
        lambda_=penalty.weight,
        decay=penalty.decay.name,
        adaptive=penalty.adaptive,
        nonzeros=trial.nonzeros,
    )

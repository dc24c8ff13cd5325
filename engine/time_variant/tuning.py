"""Choosing λ and the decay by cross-validation, along warm-started paths from λ_max."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from engine.lasso.direct import least_squares
from engine.lasso.solver import Solver
from engine.progress import Monitor
from engine.result import Candidate
from engine.series import Array
from engine.time_variant.folds import Fold, Folds
from engine.time_variant.penalty import Penalty

_GRID = 10 ** (-np.arange(37) / 4)  # of λ_max; a path goes only as far as it needs
# Held-out loss settles long before the last digits of the optimality conditions.
_TOLERANCE = 0.05
_MAX_ITERATIONS = 400
# Candidates within this many nats of held-out likelihood differ by chance, and the sparser one wins.
_TIE = 3.0


@dataclass(frozen=True)
class Trial:
    penalty: Penalty
    loss: float  # the held-out nll of a step
    nat: float  # how much of `loss` is one nat in all, were the precision rescaled to fit
    variances: Array  # (n,) of the held-out residuals
    nonzeros: int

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
        self._fold, self._precision, self._monitor = fold, precision, monitor
        self._solver = Solver(fold.training.curvature(penalty.decay))
        self.delta = self._plain = np.zeros_like(fold.training.cross)

    def advance(self, penalty: Penalty) -> None:
        training = self._fold.training
        if penalty.weight == 0:
            self.delta = penalty.changes(
                least_squares(training.gram, training.cross, training.shared), self._precision
            )
            return
        self.delta = self._plain = self._solve(penalty, np.full_like(self.delta, penalty.weight), self._plain)
        if penalty.adaptive:
            self.delta = self._solve(penalty, penalty.reweighted(self._plain), self._plain)

    def _solve(self, penalty: Penalty, thresholds: Array, start: Array) -> Array:
        problem = self._fold.training.problem(
            self._solver.curvature, self._precision, penalty.natural, thresholds
        )
        return self._solver.solve(
            problem,
            problem.evaluate(start),
            _TOLERANCE * penalty.weight,
            _MAX_ITERATIONS,
            lambda *_: self._monitor.check_deadline(),
        ).point.delta


def choose(
    folds: Folds, tops: list[Penalty], weights: list[float] | None, precision: Array, monitor: Monitor
) -> Choice:
    """Try each penalty of `tops`, whose weight is its λ_max, at `weights` or on a grid of its own."""
    trials: list[Trial] = []
    for index, top in enumerate(tops):
        grid = top.weight * _GRID if weights is None else sorted(set(weights), reverse=True)
        path: list[Trial] = []
        for trial in _walk(folds, top, grid, precision, monitor):
            path.append(trial)
            monitor.report(
                "choosing lambda",
                (index + min(len(path) / 20, 0.95)) / len(tops),
                len(trials) + len(path),
                trial.loss,
            )
            if weights is None and _past_the_best(path):
                break
        trials += path
    best = min(trials, key=lambda trial: trial.loss)
    chosen = min(
        (trial for trial in trials if trial.nats_behind(best) <= _TIE),
        key=lambda trial: (trial.nonzeros, trial.loss),
    )
    criterion = f"held-out nll of a step, in {len(folds.folds)} folds {folds.description}"
    return Choice(chosen, tuple(_candidate(trial, trial is chosen) for trial in trials), criterion)


def _walk(
    folds: Folds, top: Penalty, grid: Iterable[float], precision: Array, monitor: Monitor
) -> Iterator[Trial]:
    paths = [_FoldPath(fold, top, precision, monitor) for fold in folds.folds]
    n = len(precision)
    constant = 0.5 * (n * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1])
    for weight in grid:
        penalty, misfit, squares, nonzeros = replace(top, weight=float(weight)), 0.0, np.zeros(n), 0
        for fold, path in zip(folds.folds, paths, strict=True):
            if weight < top.weight:  # from λ_max up, the final fit is zero whatever a fold would do
                path.advance(penalty)
            weights = fold.weights(penalty.matrices(path.delta, precision))
            own_misfit, own_squares = fold.held_out.misfit(weights, precision)
            misfit, squares = misfit + own_misfit / folds.rows, squares + own_squares / folds.rows
            nonzeros += np.count_nonzero(path.delta)
        nat = max(misfit / n, 1e-300) / folds.rows
        yield Trial(penalty, constant + misfit / 2, nat, squares, round(nonzeros / len(paths)))


def _past_the_best(path: list[Trial]) -> bool:
    """Whether the held-out loss has clearly turned up, or has stopped moving."""
    best = min(range(len(path)), key=lambda index: path[index].loss)
    since = len(path) - 1 - best
    if path[-1].penalty.weight == 0 or since >= 3:
        return True
    if best >= 2 and path[-1].nats_behind(path[best]) > 3 * _TIE:
        return True
    return len(path) > 6 and abs(path[-4].nats_behind(path[-1])) < 0.1 * _TIE


def _candidate(trial: Trial, chosen: bool) -> Candidate:
    penalty = trial.penalty
    return Candidate(
        loss=trial.loss,
        chosen=chosen,
        lambda_=penalty.weight,
        decay=penalty.decay.name,
        nonzeros=trial.nonzeros,
    )

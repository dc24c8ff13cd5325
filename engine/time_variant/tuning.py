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


@dataclass(frozen=True)
class Trial:
    penalty: Penalty
    losses: Array  # (folds,) each fold's part of the held-out nll
    variances: Array  # (n,) of the held-out residuals
    nonzeros: int

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def excess_over(self, other: "Trial") -> tuple[float, float]:
        """How much worse this trial is, and the standard error of that."""
        gaps = self.losses - other.losses
        return float(gaps.sum()), float(gaps.std(ddof=1) * np.sqrt(len(gaps))) if len(gaps) > 2 else 0.0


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
    # Of those that the folds cannot tell from the best, the sparsest.
    chosen = min(
        (trial for trial in trials if np.less_equal(*trial.excess_over(best))),
        key=lambda trial: (trial.nonzeros, trial.loss),
    )
    criterion = f"held-out nll of a step, in {len(folds.folds)} folds {folds.description}"
    return Choice(chosen, tuple(_candidate(trial, trial is chosen) for trial in trials), criterion)


def _walk(
    folds: Folds, top: Penalty, grid: Iterable[float], precision: Array, monitor: Monitor
) -> Iterator[Trial]:
    paths = [_FoldPath(fold, top, precision, monitor) for fold in folds.folds]
    n = len(precision)
    for weight in grid:
        penalty, losses, squares, nonzeros = replace(top, weight=float(weight)), [], np.zeros(n), 0
        for fold, path in zip(folds.folds, paths, strict=True):
            if weight < top.weight:  # from λ_max up, the final fit is zero whatever a fold would do
                path.advance(penalty)
            weights = fold.weights(penalty.matrices(path.delta, precision))
            losses.append(-fold.held_out.log_likelihood(weights, precision) / folds.rows)
            squares += fold.held_out.residual_squares(weights)
            nonzeros += np.count_nonzero(path.delta)
        yield Trial(penalty, np.array(losses), squares / folds.rows, round(nonzeros / len(paths)))


def _past_the_best(path: list[Trial]) -> bool:
    """Whether the held-out loss has clearly turned up, or has stopped moving."""
    best = min(range(len(path)), key=lambda index: path[index].loss)
    since = len(path) - 1 - best
    excess, error = path[-1].excess_over(path[best])
    if path[-1].penalty.weight == 0 or since >= 3 or (best >= 2 and since >= 1 and excess > 3 * error):
        return True
    gained = path[0].loss - path[-1].loss
    return len(path) > 3 and abs(path[-3].loss - path[-1].loss) < 1e-6 * min(gained, 1)


def _candidate(trial: Trial, chosen: bool) -> Candidate:
    penalty = trial.penalty
    return Candidate(
        loss=trial.loss,
        chosen=chosen,
        lambda_=penalty.weight,
        decay=penalty.decay.name,
        nonzeros=trial.nonzeros,
    )

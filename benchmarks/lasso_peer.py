"""The time-variant fit as a scikit-learn user would do it at best: sums by BLAS, then Gram coordinate descent.

The problem is split by row and by step wherever it splits. Each piece gets the loosest `tol` that reaches our
optimality residual, found beforehand and not timed.
"""

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sklearn
from sklearn.linear_model import lasso_path

from benchmarks.harness import best_time, peer_time

RESIDUAL = 1e-4


@dataclass(frozen=True)
class Lasso:
    gram: np.ndarray
    cross: np.ndarray
    squares: float

    def solve(self, weight: float, tol: float, start: np.ndarray | None = None) -> np.ndarray:
        # Given the Gram matrix, scikit-learn takes only the shape of X and the norm of y.
        x, y = np.zeros((1, len(self.cross)), order="F"), np.sqrt([self.squares])
        return lasso_path(
            x,
            y,
            alphas=[weight],
            precompute=self.gram,
            Xy=self.cross,
            coef_init=start,
            check_input=False,
            tol=tol,
            max_iter=10**7,
        )[1][:, 0]

    def loosest_tol(self, weight: float) -> float:
        found = None
        for tol in 10 ** -np.arange(2, 15, 0.5):
            found = self.solve(weight, tol, found)
            slope = self.gram @ found - self.cross
            gaps = np.where(found == 0, np.abs(slope) - weight, np.abs(slope + weight * np.sign(found)))
            if gaps.max() <= RESIDUAL * weight:
                break
        return tol


def pieces(x: np.ndarray, precision: np.ndarray, decay: str) -> Iterator[Lasso]:
    series, steps, n = x.shape
    by_step = x.transpose(1, 0, 2)
    products = by_step.transpose(0, 2, 1) @ by_step / (series * steps)
    cross = precision @ (by_step[1:].transpose(0, 2, 1) @ by_step[:-1]) / (series * steps)
    if decay == "none":
        blocks = list(zip(products[:-1], cross, products[1:], strict=True))
    else:
        lags = np.subtract.outer(np.arange(steps - 1), np.arange(steps - 1))
        w = np.tril(1 / (np.abs(lags) + 1.0) if decay == "harmonic" else np.ones_like(lags, dtype=float))
        gram = np.tensordot(w[:, :, None] * w[:, None, :], products[:-1], axes=(0, 0))
        gram = gram.transpose(0, 2, 1, 3).reshape((steps - 1) * n, -1)
        blocks = [(gram, np.einsum("ts,tij->isj", w, cross).reshape(n, -1), products[1:].sum(axis=0))]
    for gram, right, squares in blocks:
        if np.count_nonzero(precision) > n:
            yield Lasso(np.kron(precision, gram), right.ravel(), float(np.vdot(precision, squares)))
            continue
        for row, p in enumerate(precision.diagonal()):
            yield Lasso(gram if p == 1 else p * gram, right[row], p * squares[row, row])


def seconds(
    x: np.ndarray, precision: np.ndarray, decay: str, weight: float, budget: float
) -> tuple[float, str]:
    """The whole fit's time. Past `budget`, the pieces solved so far stand for the rest."""
    with warnings.catch_warnings(action="ignore"), sklearn.config_context(skip_parameter_validation=True):
        setting_up, lassos = peer_time(lambda: list(pieces(x, precision, decay)), 0.3)
        solving, began = [], time.perf_counter()
        for lasso in lassos:
            tol = lasso.loosest_tol(weight)
            solving.append(best_time(lambda: lasso.solve(weight, tol), 0.2 / len(lassos), 5)[0])  # noqa: B023
            if time.perf_counter() - began > budget:
                break
    note = "" if len(solving) == len(lassos) else f"peer scaled from {len(solving)} of {len(lassos)} rows"
    return setting_up + float(np.mean(solving)) * len(lassos), note

"""Quick ridge fits that need no λ. They give the first guess at missing cells, and held-out residuals."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.time_variant.folds import Folds
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression

_POOLED_RIDGES = np.logspace(-10, 3, 27)
# How firmly each matrix is held to the pooled one, in windows' worth of data.
_LOCAL_RIDGES = (np.inf, 1.0, 0.03, 1e-5)
_FILLING_ROUNDS = 12


@dataclass(frozen=True)
class HeldOutResiduals:
    products: Array  # (folds, n, n) Σ r rᵀ
    rows: Array  # (folds,)

    @property
    def covariance(self) -> Array:
        return self.products.sum(axis=0) / self.rows.sum()


def guess_missing_cells(sample: Sample) -> None:
    """Have the sample expect its missing cells under one ridge matrix for all steps, fitted by a little EM."""
    design = sample.design
    shape = len(design.counts), len(sample.spread), design.width
    sums = sample.expect(np.zeros((*shape[:2], design.width + 1)), np.diag(sample.spread**-2.0))
    for _ in range(_FILLING_ROUNDS):
        regression = Regression(sums, design, sample.steps)
        weights = regression.with_intercepts(np.broadcast_to(_pooled_ridge(regression), shape))
        variances = np.maximum(sums.residual_squares(weights) / sums.rows, sample.floor)
        sums = sample.expect(weights, np.diag(1 / variances))


def held_out_residuals(folds: Folds, floor: Array) -> HeldOutResiduals:
    """Those of the best ridge fit, from one matrix for all steps to one of its own for each."""
    ridges = _LOCAL_RIDGES if len(folds.folds[0].training.gram) > 1 else _LOCAL_RIDGES[:1]
    pooled = [_pooled_ridge(fold.training) for fold in folds.folds]
    best: Array = np.empty(0)
    least = np.inf
    for ridge in ridges:
        products = np.array(
            [
                fold.held_out.residual_products(fold.weights(_local_ridge(fold.training, matrix, ridge)))
                for fold, matrix in zip(folds.folds, pooled, strict=True)
            ]
        )
        loss = np.log(np.maximum(np.einsum("fii->i", products) / folds.rows, floor)).sum()
        if loss >= least:
            break
        best, least = products, loss
    return HeldOutResiduals(best, np.array([fold.held_out.rows for fold in folds.folds]))


def _pooled_ridge(regression: Regression) -> Array:
    """(n, m) one matrix for all steps, with each row's ridge chosen by generalised cross-validation."""
    gram, cross, sums = regression.gram.sum(axis=0), regression.cross.sum(axis=0), regression.sums
    if regression.shared is not None:
        gram -= np.outer(regression.shared.sum(axis=0), regression.shared.sum(axis=0))
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    values, rotated = np.maximum(values, 0), cross / scale @ vectors
    gains = 1 / (values + _POOLED_RIDGES[:, None])
    total = sums.residual_squares(regression.with_intercepts(np.zeros_like(regression.cross)))
    squares = total[:, None] / regression.steps - rotated**2 @ (2 * gains - values * gains**2).T
    # Counting each degree of freedom 1.4 times guards against GCV's habit of fitting too closely.
    left = 1 - 1.4 * (values * gains).sum(axis=1) / sums.counts.sum()
    scores = np.where(left > 0.1, np.maximum(squares, 0) / np.maximum(left, 0.1) ** 2, np.inf)
    return (rotated * gains[scores.argmin(axis=1)]) @ vectors.T / scale


def _local_ridge(regression: Regression, pooled: Array, ridge: float) -> Array:
    if ridge == np.inf:
        return np.broadcast_to(pooled, regression.cross.shape)
    gram, size = regression.gram, np.einsum("kjj->j", regression.gram) / len(regression.gram)
    unexplained = (regression.cross - pooled @ gram).transpose(0, 2, 1)
    if regression.shared is not None:
        unexplained += regression.shared[:, :, None] * (pooled @ regression.shared.sum(axis=0))
    damped = gram + np.diag(ridge * np.where(size > 0, size, 1))
    return pooled + np.linalg.solve(damped, unexplained).transpose(0, 2, 1)

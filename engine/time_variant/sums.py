"""The sums of products on which everything after the first pass works, and the regression that they define."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.lasso.decay import Decay
from engine.numerics.lasso.direct import least_squares
from engine.numerics.lasso.problem import Curvature, Problem, is_diagonal
from engine.time_variant.design import Design


@dataclass(frozen=True)
class Sums:
    """Σ v vᵀ over each matrix's transitions, for v = (z, 1, y): z the regressors, and y the next step.

    Any own memory has been taken off y.

    One more block at the end holds the first steps where they count as noise, with z = 0.
    """

    moments: Array  # (K + 1, m + 1 + n, m + 1 + n)
    width: int  # m

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.moments + other.moments, self.width)

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.moments - other.moments, self.width)

    def joined(self, firsts: Indices) -> "Sums":
        """With one matrix for each run that begins at one of `firsts`."""
        if len(firsts) == len(self.counts):
            return self
        edges = [*firsts.tolist(), len(self.counts), len(self.moments)]
        return Sums(np.array([self.moments[a:b].sum(axis=0) for a, b in pairwise(edges)]), self.width)

    def about(self, means: Array) -> "Sums":
        """With `means` (K, m + 1 + n), whose entry for the 1 is 0, taken off each matrix's v."""
        moments, sums = self.moments.copy(), self.moments[:-1, self.width]
        half = sums - self.counts[:, None] * means / 2
        moments[:-1] -= np.stack([means, half], axis=2) @ np.stack([half, means], axis=1)
        return Sums(moments, self.width)

    @property
    def counts(self) -> Array:
        """(K,) transitions."""
        return self.moments[:-1, self.width, self.width]

    @cached_property
    def _response_squares(self) -> Array:
        return np.einsum("kii->i", self.moments[:, self.width + 1 :, self.width + 1 :])

    @cached_property
    def rows(self) -> float:
        """Residuals in all: the transitions, and any first steps."""
        return float(self.moments[:, self.width, self.width].sum())

    def residual_squares(self, weights: Array) -> Array:
        """(n,) Σ r², for `weights` (K, n, m + 1): each matrix, then its intercept."""
        split = self.width + 1
        pull = weights @ self.moments[:-1, :split, :split]
        pull -= 2 * self.moments[:-1, split:, :split]
        return np.maximum(self._response_squares + np.einsum("kij,kij->i", pull, weights), 0)

    def residual_products(self, weights: Array) -> Array:
        """(n, n) Σ r rᵀ."""
        split = self.width + 1
        pull = 0.5 * weights @ self.moments[:-1, :split, :split] - self.moments[:-1, split:, :split]
        half = np.tensordot(pull, weights, axes=([0, 2], [0, 2]))
        return self.moments[:, split:, split:].sum(axis=0) + half + half.T

    def misfit(self, weights: Array, precision: Array) -> tuple[float, Array]:
        """Σ rᵀ precision r, and (n,) Σ r²."""
        if is_diagonal(precision):
            squares = self.residual_squares(weights)
            return float(precision.diagonal() @ squares), squares
        products = self.residual_products(weights)
        return float(np.vdot(precision, products)), products.diagonal()

    def log_likelihood(self, weights: Array, precision: Array) -> float:
        constant = len(precision) * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1]
        return float(-0.5 * (self.misfit(weights, precision)[0] + self.rows * constant))


class Regression:
    """The sums with the intercepts solved for, divided by M: the data of the lasso problem."""

    def __init__(self, sums: Sums, design: Design, steps: float):
        m, moments = sums.width, sums.moments[:-1]
        self.sums, self.steps = sums, steps
        counts, z_sums, y_sums = sums.counts, moments[:, m, :m], moments[:, m, m + 1 :]
        self.gram, self.cross = moments[:, :m, :m] / steps, moments[:, m + 1 :, :m] / steps
        self.shared: Array | None = None
        if design.shared_intercept:
            self._z_means, self._y_means = z_sums / counts.sum(), y_sums.sum(axis=0) / counts.sum()
            self.shared = z_sums / np.sqrt(counts.sum() * steps)
            self.cross -= self._y_means[:, None] * z_sums[:, None, :] / steps
            return
        share = (design.own_intercept / np.maximum(counts, 1))[:, None]
        self._z_means, self._y_means = z_sums * share, y_sums * share
        before = np.einsum("kjj->kj", self.gram).copy()
        self.gram -= self._z_means[:, :, None] * (z_sums / steps)[:, None, :]
        self.cross -= self._y_means[:, :, None] * (z_sums / steps)[:, None, :]
        # Centring a regressor that is constant here leaves rounding noise, which must not be fitted.
        k, j = np.nonzero(np.einsum("kjj->kj", self.gram) <= 1e-13 * before)
        self.gram[k, j, :] = self.gram[k, :, j] = self.cross[k, :, j] = 0

    @property
    def means(self) -> Array:
        """(K, m + 1 + n) of v, where each matrix has an intercept of its own."""
        return np.hstack([self._z_means, np.zeros((len(self.gram), 1)), self._y_means])

    @cached_property
    def least_squares(self) -> Array:
        """(K, n, m) the matrices with no penalty."""
        return least_squares(self.gram, self.cross, self.shared)

    def with_intercepts(self, matrices: Array) -> Array:
        """(K, n, m + 1): each matrix, then the intercept that suits it best."""
        explained = (matrices @ self._z_means[:, :, None])[:, :, 0]
        weights = np.empty((*matrices.shape[:2], matrices.shape[2] + 1))
        weights[:, :, :-1] = matrices
        weights[:, :, -1] = self._y_means - (explained if self.shared is None else explained.sum(axis=0))
        return weights

    def curvature(self, decay: Decay) -> Curvature:
        return Curvature(self.gram, self.shared, decay)

    def problem(self, curvature: Curvature, precision: Array, natural: bool, thresholds: Array) -> Problem:
        """The unknown is A, or with `natural`, precision · A."""
        if natural:
            return Problem(curvature, np.linalg.inv(precision), self.cross, thresholds)
        return Problem(curvature, precision, times(precision, self.cross), thresholds)


def times(mixer: Array, matrices: Array) -> Array:
    """mixer @ matrices[k], quickly where `mixer` is diagonal."""
    if is_diagonal(mixer):
        return mixer.diagonal()[:, None] * matrices
    return mixer @ matrices

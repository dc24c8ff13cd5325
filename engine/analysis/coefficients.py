"""How far a time-variant model's coefficients and noise may lie from the truth, by the sums that it keeps.

All is in the units of the fit. W = [A | B | intercept] acts on (z, 1), whose sum of products is G.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.data.fitted_sums import FittedSums
from engine.data.series import Array, Indices
from engine.models import TimeVariantModel


@dataclass(frozen=True)
class Coefficients:
    model: TimeVariantModel
    sums: FittedSums

    @cached_property
    def weights(self) -> Array:
        """(K, n, m + 1)."""
        model = self.model
        matrices = model.A if model.B is None else np.concatenate([model.A, model.B], axis=2)
        return np.concatenate([matrices / self.sums.units, (model.intercept / model.scale)[:, :, None]], 2)

    @cached_property
    def regimes(self) -> Indices:
        """(K,) Neighbours that a penalty has made equal were estimated as one, and share a number."""
        changes = (self.model.A[1:] != self.model.A[:-1]).any(axis=(1, 2))
        return np.append(0, np.cumsum(changes))

    def moments_of(self, regime: int) -> Array:
        first, end = np.searchsorted(self.regimes, [regime, regime + 1])
        return self.sums.moments[first:end].sum(axis=0)

    @cached_property
    def freedom(self) -> Array:
        """(n,) the degrees of freedom of each variable's residuals."""
        return np.maximum(self.sums.observed - self.sums.parameters, 1.0)

    @cached_property
    def noise(self) -> Array:
        """(n, n) the residuals' covariance, in full whatever `precision` the fit assumed, unless they are too few."""
        model, split = self.model, self.sums.width + 1
        if self.freedom.max() < 2 * len(model.variables):
            size = np.sqrt(model.inflation) / model.scale
            return np.linalg.inv(model.precision) * np.outer(size, size)
        moments, weights = self.sums.moments, self.weights
        pull = 0.5 * weights @ moments[:, :split, :split] - moments[:, split:, :split]
        half = np.tensordot(pull, weights, axes=([0, 2], [0, 2]))
        size = np.sqrt(self.sums.observed / self.freedom / self.sums.rows)
        return (moments[:, split:, split:].sum(axis=0) + half + half.T) * np.outer(size, size)

    @cached_property
    def noise_root(self) -> Array:
        """(n, n) Λ in W's error Λ E Rᵀ, for a standard normal E. A filled cell tells nothing of its own equation."""
        return lower_root(self.noise) * np.sqrt(self.sums.rows / self.sums.observed)[:, None]

    def law(self, regime: int) -> tuple[Array, Array]:
        """The mean (n, m + 1) of W given the rows, and R with R Rᵀ = G⁻¹.

        A penalty's zeros are not known to be zero, so this is least squares. It leans on the penalised fit
        by the weight of m rows, which keeps it finite where the rows are fewer than that.
        """
        m, moments = self.sums.width, self.moments_of(regime)
        weights, gram = self.weights[self.regimes.searchsorted(regime)], moments[: m + 1, : m + 1]
        if not weights[:, m].any():
            gram = gram * np.outer(*[np.arange(m + 1) < m] * 2)
        lean = np.append(gram.diagonal()[:m], 0) * self.sums.penalised * m / max(moments[m, m], 1)
        root = inverse_root(gram + np.diag(lean))
        return weights + (moments[m + 1 :, : m + 1] - weights @ gram) @ root @ root.T, root


def inverse_root(gram: Array) -> Array:
    """R with R Rᵀ = gram⁻¹, over the directions that the rows have moved in. Its columns count them."""
    size = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    values, axes = np.linalg.eigh(gram / np.outer(size, size))
    kept = values > 1e-12 * max(values.max(initial=0), 1)
    return axes[:, kept] / np.sqrt(values[kept]) * ((gram.diagonal() > 0) / size)[:, None]


def lower_root(covariance: Array) -> Array:
    """Cholesky's factor, even where a variable has no noise of its own."""
    covariance = (covariance + covariance.T) / 2
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        size = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        values, axes = np.linalg.eigh((covariance / np.outer(size, size)).clip(-1, 1))
        return size[:, None] * np.linalg.cholesky((axes * np.maximum(values, 1e-12)) @ axes.T)

"""What is penalised, and how hard."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.numerics.lasso.decay import Decay
from engine.numerics.lasso.direct import divide
from engine.time_variant.design import Design
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.pooled import Pooled
from engine.time_variant.sums import Regression, times


@dataclass(frozen=True)
class Penalty:
    weight: float  # λ
    decay: Decay
    natural: bool  # Δ sums to precision · A, not to A
    adaptive: bool
    factors: Array  # (m,) of λ, for each column
    free: np.ndarray | None = None  # (n, m) entries of Δ[0] that have no penalty. They act on every step.

    def thresholds(self, shape: tuple[int, ...]) -> Array:
        return self._freed(np.full(shape, self.weight * self.factors))

    def _freed(self, array: Array) -> Array:
        if self.free is not None:
            array[0, self.free] = 0
        return array

    def nonzeros(self, delta: Array) -> int:
        """Among the penalised entries."""
        return int(
            np.count_nonzero(delta) - (0 if self.free is None else np.count_nonzero(delta[0, self.free]))
        )

    def matrices(self, delta: Array, precision: Array) -> Array:
        """(K, n, m) A and B side by side."""
        expanded = self.decay.expand(delta)
        return times(np.linalg.inv(precision), expanded) if self.natural else expanded

    def changes(self, matrices: Array, precision: Array) -> Array:
        """The inverse of `matrices`."""
        return self.decay.difference(
            np.array(times(precision, matrices) if self.natural else matrices, order="C")
        )

    def largest_weight(self, regression: Regression, precision: Array) -> float:
        """λ_max: the largest gradient entry where every penalised entry is 0."""
        pull = regression.cross.copy()
        if self.free is not None:
            own = self.decay.expand(self.at_rest(regression))
            pull -= regression.curvature(self.decay).times(own, np.empty_like(own))
        gradient = self.decay.accumulate(pull if self.natural else times(precision, pull), transposed=True)
        return float((np.abs(self._freed(gradient)).max(axis=(0, 1)) / self.factors).max())

    def at_rest(self, regression: Regression) -> Array:
        """Δ by least squares on the free entries alone."""
        delta = np.zeros_like(regression.cross)
        if self.free is None:
            return delta
        gram, cross = regression.gram.sum(axis=0), regression.cross.sum(axis=0)
        if regression.shared is not None:
            gram -= np.outer(regression.shared.sum(axis=0), regression.shared.sum(axis=0))
        columns = np.argsort(~self.free, axis=1, kind="stable")[:, : self.free.sum(axis=1).max()]
        used = np.take_along_axis(self.free, columns, axis=1)
        grams = gram[columns[:, :, None], columns[:, None]] * used[:, :, None] * used[:, None]
        found = divide(np.take_along_axis(cross, columns, axis=1)[:, None], grams)
        np.put_along_axis(delta[0], columns, found[:, 0], axis=1)
        return delta

    def reweighted(self, first: Array) -> Array:
        """Thresholds that spare what a first fit found large, and hold its zeros at zero."""
        sizes = self._freed(np.abs(first))
        typical = sizes.sum() / max(np.count_nonzero(sizes), 1)
        weighted = np.full_like(sizes, np.inf)
        return self._freed(
            np.divide(self.weight * typical * self.factors, sizes, out=weighted, where=sizes > 0)
        )


def penalties(design: Design, options: TimeVariantOptions, pooled: Pooled | None) -> list[Penalty]:
    """One for each decay to choose from, with no weight yet."""
    count, n, layout = len(design.counts), len(design.observed), design.layout
    sources, lags = layout.columns(n, (design.width - n * layout.coupled) // len(layout.inputs))
    factors = np.sqrt(np.where(options.staged & (sources < n), lags, 1))
    free = None if pooled is None or options.natural else pooled.within(pooled.used, design)
    return [
        Penalty(
            0.0,
            Decay(decay, count),
            options.natural,
            options.reweightings[0],
            factors,
            free if free is not None and free.any() and (count == 1 or decay == "step") else None,
        )
        for decay in (options.decays[:1] if count == 1 or options.unpenalised else options.decays)
    ]

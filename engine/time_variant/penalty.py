"""What is penalised, and how hard."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.numerics.lasso.decay import Decay
from engine.time_variant.sums import Regression, times


@dataclass(frozen=True)
class Penalty:
    weight: float  # λ
    decay: Decay
    natural: bool  # Δ sums to precision · A, not to A
    adaptive: bool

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
        """λ_max: the largest gradient entry at Δ = 0."""
        gradient = regression.cross.copy() if self.natural else times(precision, regression.cross)
        return float(np.abs(self.decay.accumulate(gradient, transposed=True)).max())

    def reweighted(self, first: Array) -> Array:
        """Thresholds that spare what a first fit found large, and hold its zeros at zero."""
        sizes = np.abs(first)
        typical = sizes.sum() / max(np.count_nonzero(sizes), 1)
        return np.divide(self.weight * typical, sizes, out=np.full_like(sizes, np.inf), where=sizes > 0)

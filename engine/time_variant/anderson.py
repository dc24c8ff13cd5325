"""Anderson acceleration: the mix of a fixed-point iteration's last steps whose residual is least."""

import numpy as np

from engine.series import Array

_MEMORY = 10


class Anderson:
    def __init__(self) -> None:
        self._images: list[Array] = []
        self._residuals: list[Array] = []

    def leap(self, point: Array, image: Array, weighting: Array) -> Array | None:
        """Record one step from `point` to `image`, and propose where to go next. None on the first."""
        self._images = [*self._images[-_MEMORY:], image]
        self._residuals = [*self._residuals[-_MEMORY:], image - point]
        if len(self._images) < 2:
            return None
        changes = np.diff(self._residuals, axis=0) * weighting
        mix = np.linalg.lstsq(changes @ changes.T, changes @ (self._residuals[-1] * weighting), rcond=1e-12)[
            0
        ]
        return image - mix @ np.diff(self._images, axis=0)

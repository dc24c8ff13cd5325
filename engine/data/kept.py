"""A fit's hold on its data, for the analyses that need the rows."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Data


@dataclass(frozen=True)
class Kept:
    """The caller's arrays are not copied, so a few of their rows are, to tell if they change."""

    data: Data
    sample: Array

    @staticmethod
    def of(data: Data) -> "Kept":
        return Kept(data, _sample(data))

    @property
    def intact(self) -> bool:
        return np.array_equal(self.sample, _sample(self.data), equal_nan=True)


def _sample(data: Data) -> Array:
    rows = slice(None, None, len(data.y) // 16 + 1)
    return np.hstack([data.y[rows, :256], data.u[rows]])

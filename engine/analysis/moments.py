"""Means and variances, as both kinds of model give them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from engine.data.series import Array, Data
from engine.models import Model

# A square counts for at most this many of the mean: one wild error must not set every interval.
WILD_SQUARE = 9.0


@dataclass(frozen=True)
class Moments:
    mean: Array  # (rows, n)
    variance: Array  # (rows, n)


@dataclass(frozen=True)
class Smoothing:
    cells: Moments  # the data, with missing cells filled in
    states: Moments | None  # (rows, d), where the model has latent states


def quantile(level: float) -> float:
    """The half width, in standard deviations, of a Gaussian's central interval that holds `level`."""
    return float(-ndtri((1 - level) / 2))


def student_quantile(level: float, degrees: float) -> float:
    """Likewise for a t distribution, in units of the root mean square of errors that count for at most 3 of it."""
    squares, mean = stdtrit(degrees, (np.arange(500) + 500.5) / 1000) ** 2, degrees / (degrees - 2)
    for _ in range(8):
        mean = np.minimum(squares, WILD_SQUARE * mean).mean()
    return float(-stdtrit(degrees, (1 - level) / 2) / np.sqrt(mean))


def centred_inputs(model: Model, u: Array) -> Array:
    """A missing input is taken at its mean."""
    centred = u if model.input_mean is None else u - model.input_mean
    return np.where(np.isnan(centred), 0.0, centred)


def input_variance(model: Model, data: Data) -> Array:
    """(rows, inputs) the variance of each input cell: 0 where it is known, else the input's own."""
    squares = (centred_inputs(model, data.u) ** 2).sum(axis=0)
    return np.isnan(data.u) * (squares / np.maximum(len(data.u) - data.missing_u, 1))

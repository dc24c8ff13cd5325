"""Means and variances, as both kinds of model give them, and what is said alongside."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from engine.data.series import Array, Data, Indices, listed
from engine.models import Model, TimeVariantModel
from engine.prepare.drift import drift_of
from engine.result import Notice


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


def half_width(model: Model, variance: Array, level: float, columns: Indices | slice = slice(None)) -> Array:
    """Of the central interval that holds `level` of new data."""
    return np.sqrt(variance * (model.inflation[columns] * quantile(level) ** 2))


def widened(model: Model, variance: Array, horizons: Indices | int) -> Array:
    """Variances (rows, n) with `inflation_ahead`, for rows that are predicted so many steps ahead."""
    if model.inflation_ahead is None:
        return variance
    return variance * model.inflation_ahead.take(np.atleast_1d(horizons) - 1, mode="clip")[:, None]


def centred_inputs(model: Model, u: Array) -> Array:
    """A missing input is taken at its mean."""
    centred = u if model.input_mean is None else u - model.input_mean
    return np.where(np.isnan(centred), 0.0, centred)


def input_doubt(model: Model, data: Data) -> Array:
    """(rows, inputs) the variance of each input cell: 0 where it is known, else the input's own."""
    squares = (centred_inputs(model, data.u) ** 2).sum(axis=0)
    return np.isnan(data.u) * (squares / np.maximum(len(data.u) - data.missing_u, 1))


def notices_for(model: Model, steps: int, data: Data | None = None) -> tuple[Notice, ...]:
    """What a reader should know about a result that spans this many steps of a series."""
    notices = []
    held, known = ([] if model.mean.ndim == 1 else ["mean"]), len(model.mean)
    if isinstance(model, TimeVariantModel) and len(model.A) > 1:
        held, known = ["matrix", *held], model.steps or int(model.starts[-1]) + 2
    if held and steps > known:
        message = f"The model ends at step {known - 1}. Later steps hold its last {' and '.join(held)}."
        if "mean" in held and len(trending := np.flatnonzero(drift_of(model.mean))):
            names = listed([model.variables[index] for index in trending])
            message += f" The mean of {names} has a steady trend, and goes on along it."
        notices.append(Notice("past_last_step", message))
    if data is not None and data.missing_u.any():
        names = listed([data.inputs[index] for index in np.flatnonzero(data.missing_u)])
        message = (
            f"The input {names} has missing values. Predictions take them at the input's mean, and only "
            "one-step intervals widen for that. Fill them in if you know them."
        )
        notices.append(Notice("missing_inputs", message))
    return tuple(notices)

"""Giving each channel of a latent model a memory of its own, where a few states alone do not explain the data.

The question is put to held-out rows: does a channel's own past foretell what the states leave over?
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps
from engine.errors import FitError, FitTimeoutError, InputError
from engine.models import StateSpaceModel, mean_at
from engine.numerics.kalman.state_space import baseline, filter_states
from engine.options import LatentOptions
from engine.prepare.filters import continued
from engine.prepare.own_lags import gain_of, held_out_gain, likely_lags, own_weights
from engine.prepare.prepared import Prepared

Options = TypeVar("Options", bound=LatentOptions)
Check = Callable[[Data, LatentOptions], None]
Fitter = Callable[[Prepared, LatentOptions], StateSpaceModel]

# The question is put to a sample of this size.
_ROWS, _CHANNELS = 2048, 384
# From so many channels on, the leading half of their components hold whatever a few states could.
_WIDE = 16
# Gains in the logarithm of the mean square. Between the two, the components leave the answer to a fit.
_NONE, _PLAIN = 0.01, 0.1
_BEYOND_CHANCE = 5.0  # nats
_FACTORS, _CHANNELS_FOR_A_FACTOR = 3, 8


def check_memory(data: Data, options: LatentOptions) -> None:
    if options.memory and options.memory != "auto" and data.inputs:
        raise InputError(
            "`memory` cannot be combined with `inputs`, whose effects would pass through it. Drop one."
        )
    if isinstance(options.memory, list) and 2 * (lag := max(options.memory, default=0)) >= data.steps:
        raise InputError(
            f"`memory`: a lag of {lag} needs a series of over {2 * lag} steps, and the longest has {data.steps}."
        )


def with_memory(prepared: Prepared, options: Options, check: Check, pure: Fitter) -> tuple[Prepared, Options]:
    """The data less each channel's memory, if it is to have one, and the options with that settled.

    `check` is the family's, and `pure` fits states alone, with the options that it is given.
    """
    check_memory(prepared.data, options)
    if options.memory != "auto":
        return (_remembering(prepared, options, check) if options.memory else prepared), options

    def judge(part: Prepared) -> StateSpaceModel:
        check(part.data, rough := options.rough())
        return pure(part, rough)

    try:
        if options.may_remember and _has_memory(prepared, judge):
            return _remembering(prepared, options, check), options.model_copy(update={"memory": True})
    except FitTimeoutError:
        raise
    except (InputError, FitError):  # too few rows to hold some out, or to spare some for a memory
        pass
    return prepared, options.model_copy(update={"memory": False})


def _remembering(prepared: Prepared, options: LatentOptions, check: Check) -> Prepared:
    data = prepared.data
    if not len(lags := np.unique(options.memory) if isinstance(options.memory, list) else likely_lags(data)):
        return prepared
    y, counts = (
        _centred(prepared, data, slice(None)),
        None if prepared.weights is None else prepared.weights.rows,
    )
    # What the common factors' last values foretell is left to the states, or the memories would take it over.
    factors = _factors(y[:, _sampled(prepared)], min(_FACTORS, y.shape[1] // _CHANNELS_FOR_A_FACTOR))
    found = prepared.remembering(
        lags, own_weights(y, data.lengths, lags, np.roll(factors, 1, axis=0), counts)
    )
    check(found.data, options)
    return found


def _has_memory(prepared: Prepared, pure: Callable[[Prepared], StateSpaceModel]) -> bool:
    data, columns = _first_rows(prepared.data, _ROWS), _sampled(prepared)
    if not (len(lags := likely_lags(data)) and len(columns)):
        return False
    y = _centred(prepared, data, columns)
    if len(columns) >= _WIDE:
        factors = _factors(y, min(len(columns) // 2, len(y) // 4))
        gain = held_out_gain(y - factors @ (factors.T @ np.nan_to_num(y)), data.lengths, lags)[0]
        if not _NONE < gain < _PLAIN or len(data.variables) > _CHANNELS:
            return gain > (_NONE + _PLAIN) / 2
    seasons = () if data.axis is None else data.axis.seasons
    if any(_follow_season(y, data.lengths, season) for season in seasons if season in lags):
        return True
    training = _first_rows(data, 3 * len(data.y) // 4)
    model = pure(replace(prepared, data=training, weights=None))
    errors = data.y - baseline(model, data) - filter_states(model, data).predicted.means @ model.C.T
    errors = errors[:, columns] / prepared.y.spread[columns]
    # A memory is wanted if it improves on the states, or if it beats them with no states at all.
    weights, steps = own_weights(y[: len(training.y)], training.lengths, lags), row_steps(data.lengths)
    past, held_out = continued(y, data.lengths, lags, weights), np.flatnonzero(steps >= lags[-1])
    held_out = held_out[held_out >= len(training.y)]
    own = y[held_out] - sum(each * past[held_out - lag] for lag, each in zip(lags, weights, strict=True))
    by_states, by_memory = np.nansum(errors[held_out] ** 2, axis=0), np.nansum(own**2, axis=0)
    alone = gain_of(by_states, by_memory, np.isfinite(own).sum(axis=0))
    gains = held_out_gain(errors, data.lengths, lags), alone
    return any(gain > _NONE and nats > _BEYOND_CHANCE for gain, nats in gains)


def _follow_season(y: Array, lengths: Indices, season: int) -> bool:
    """Whether half the columns are far more like themselves a season ago than half a season ago.

    States would spend two of their number on each harmonic of it.
    """
    rows = np.flatnonzero(row_steps(lengths) >= season)
    whole, half = (np.nansum(y[rows] * y[rows - lag], axis=0) for lag in (season, season // 2))
    return bool(np.mean(whole - np.maximum(half, 0) > np.nansum(y[rows] ** 2, axis=0) / 2) >= 0.5)


def _first_rows(data: Data, rows: int) -> Data:
    """Whole series and then part of one, or all the data if that would leave a column empty."""
    if rows >= len(data.y):
        return data
    part = data.take_series(np.flatnonzero(data.offsets[:-1] < rows))
    part = part.heads(np.minimum(part.lengths, rows - part.offsets[:-1]))
    return data if (part.missing_y == rows).any() else part


def _sampled(prepared: Prepared) -> Indices:
    varying = np.flatnonzero(~prepared.y.flat)
    return varying[:: 1 + (len(varying) - 1) // _CHANNELS] if len(varying) else varying


def _centred(prepared: Prepared, data: Data, columns: Indices | slice) -> Array:
    y = data.y[:, columns] - mean_at(prepared.y.mean[..., columns], row_steps(data.lengths))
    y /= prepared.y.spread[columns]
    return y


def _factors(y: Array, count: int) -> Array:
    """(rows, count) the leading principal components, each of length 1."""
    y = np.nan_to_num(y)
    values, vectors = np.linalg.eigh(y.T @ y)
    kept = np.flatnonzero(values > 1e-12 * values.max(initial=0.0))[::-1][:count]
    return y @ (vectors[:, kept] / np.sqrt(values[kept]))

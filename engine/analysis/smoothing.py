"""Latent states and missing cells, each given the whole of its series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.analysis.arguments import Fitted, chosen_variables, data_for, ensure_room, model_of, one_series
from engine.analysis.kinds import kind_of
from engine.analysis.moments import notices_for
from engine.result import Notice
from engine.series import Array, Indices, pad


@dataclass(frozen=True, kw_only=True)
class Smoothed:
    """Arrays are (N, T, …), with NaN after each series' end. A time-variant model has no latent states."""

    variables: tuple[str, ...]
    lengths: Indices  # (N,)
    values: Array  # the data, with each missing cell at its mean
    variances: Array  # 0 where a cell is not missing
    states: Array | None
    state_variances: Array | None
    warnings: tuple[Notice, ...]


def smooth(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    series: int | None = None,
    variables: Sequence[str] | None = None,
    memory_limit: int | None = None,
) -> Smoothed:
    """Fill in missing cells and estimate the states. `series` and `variables` narrow the result."""
    model = model_of(fit)
    kind, data, columns = kind_of(model), data_for(model, x, u), chosen_variables(model, variables)
    if series is not None:
        data = one_series(data, series)
    padded = 2 * len(data.lengths) * data.steps * (len(columns) + model.A.shape[-2])
    ensure_room(kind.numbers_needed(model, data, 2) + padded, memory_limit, "Smooth one `series` at a time.")
    found, lengths = kind.smooth(model, data), data.lengths
    return Smoothed(
        variables=tuple(model.variables[index] for index in columns),
        lengths=lengths,
        values=pad(found.cells.mean.take(columns, axis=1), lengths),
        variances=pad(found.cells.variance.take(columns, axis=1) * model.inflation[columns], lengths),
        states=None if found.states is None else pad(np.ascontiguousarray(found.states.mean), lengths),
        state_variances=None if found.states is None else pad(found.states.variance, lengths),
        warnings=notices_for(model, data.steps, data),
    )

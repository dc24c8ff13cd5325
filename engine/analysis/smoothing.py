"""Latent states and missing cells, each given the whole of its series."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.analysis.arguments import (
    Fitted,
    chosen_variables,
    data_for,
    ensure_room,
    model_of,
    one_series,
    shown_steps,
)
from engine.analysis.kinds import kind_of
from engine.analysis.moments import notices_for
from engine.analysis.records import Smoothed
from engine.data.series import Array, Indices
from engine.models import StateSpaceModel
from engine.prepare.drift import reaching


@np.errstate(all="ignore")
def smooth(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    series: int | None = None,
    variables: Sequence[str] | None = None,
    max_steps: int | None = None,
    memory_limit: int | None = None,
) -> Smoothed:
    """Fill in missing cells and estimate the states. `series`, `variables` and `max_steps` show less."""
    model = model_of(fit)
    kind, data, columns = kind_of(model), data_for(model, x, u), chosen_variables(model, variables)
    if series is not None:
        data = one_series(data, series)
    steps = shown_steps(data, max_steps)
    width = 2 * (len(columns) + (model.A.shape[-2] if isinstance(model, StateSpaceModel) else 0))
    work, reply = kind.numbers_to_smooth(model, data), len(data.lengths) * len(steps) * width
    ensure_room(work + reply // 2, reply, memory_limit, "Smooth one `series` at a time.")
    found, rows = kind.smooth(reaching(model, data.steps), data), data.offsets[:-1, None] + steps
    ended = steps >= data.lengths[:, None]

    def shown(values: Array, columns: Indices | None = None) -> Array:
        kept = (values if columns is None else values.take(columns, axis=1)).take(rows, axis=0, mode="clip")
        kept[ended] = np.nan
        return kept

    return Smoothed(
        variables=tuple(model.variables[index] for index in columns),
        lengths=data.lengths,
        steps=steps,
        values=shown(found.cells.mean, columns),
        variances=shown(found.cells.variance, columns) * model.inflation[columns],
        states=None if found.states is None else shown(found.states.mean),
        state_variances=None if found.states is None else shown(found.states.variance),
        warnings=notices_for(model, data.steps, data),
    )

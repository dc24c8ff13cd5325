"""Latent states and missing cells, each given the whole of its series."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.analysis.applied import apply
from engine.analysis.arguments import Fitted, chosen_variables, ensure_room, shown_steps, stamp_size
from engine.analysis.records import Smoothed
from engine.data.series import Array
from engine.models import StateSpaceModel


@np.errstate(all="ignore")
def smooth(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    series: int | None = None,
    variables: Sequence[str] | None = None,
    max_steps: int | None = None,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Smoothed:
    """Fill in missing cells and estimate the states. `series`, `variables` and `max_steps` show less."""
    applied = apply(fit, x, u, origin, series, padded=True)
    kind, model, data = applied.kind, applied.model, applied.data
    columns, steps = chosen_variables(model, variables), shown_steps(data, max_steps)
    width = 2 * (len(columns) + (model.A.shape[-2] if isinstance(model, StateSpaceModel) else 0))
    work, reply = (
        kind.numbers_to_smooth(model, data),
        len(data.lengths) * len(steps) * (width + stamp_size(data)),
    )
    ensure_room(work + reply // 2, reply, memory_limit, "Smooth one `series` at a time.")
    found, rows = kind.smooth(model, data), data.offsets[:-1, None] + steps
    cells, ended = applied.filled(found.cells, columns), steps >= data.lengths[:, None]

    def shown(values: Array) -> Array:
        kept = values.take(rows, axis=0, mode="clip")
        kept[ended] = np.nan
        return kept

    return Smoothed(
        variables=tuple(model.variables[index] for index in columns),
        origin=applied.origin,
        lengths=data.lengths,
        steps=steps,
        times=applied.times(steps),
        values=shown(cells.mean),
        variances=shown(cells.variance),
        states=None if found.states is None else shown(found.states.mean),
        state_variances=None if found.states is None else shown(found.states.variance),
        warnings=applied.notices,
    )

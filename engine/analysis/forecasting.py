"""Forecasts past the end of the data, and one-step predictions along them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.analysis.applied import apply
from engine.analysis.arguments import (
    Fitted,
    chosen_variables,
    ensure_room,
    probability,
    refuse_overflow,
    shown_steps,
    whole,
)
from engine.analysis.records import Forecast, Prediction
from engine.data.series import Array, Data
from engine.numerics.kalman.autoregression import Stretches


@np.errstate(all="ignore")
def forecast(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    horizon: int,
    start: int | None = None,
    series: int | None = None,
    inputs: Any = None,
    level: float = 0.9,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Forecast:
    """Forecast `horizon` steps after each series of x or, from the steps before it, from step `start` on.

    `inputs` are those of the forecast steps: (horizon, inputs), (N, horizon, inputs), or a list for each
    name. With `start`, they default to the data's own where those reach. A series that ends before `start`
    goes on from its end. `series` picks one series alone.
    """
    horizon, level = whole("horizon", horizon, 1), probability("level", level)
    applied = apply(fit, x, u, origin, series)
    kind, model, data = applied.kind, applied.fitted, applied.observed
    count, n = len(data.lengths), len(model.variables)
    work = count * horizon * (3 * n + 3 * model.A.shape[-2] + 3 * len(model.inputs) + 4)
    advice = "Lower `horizon`, or forecast one `series` at a time."
    ensure_room(work + kind.numbers_needed(model, data, 0), 3 * count * horizon * n, memory_limit, advice)
    if start is not None:
        start = whole("start", start, 1, data.steps)
        if inputs is None and model.inputs:
            inputs = _recorded_inputs(data, start, horizon)
    past = applied.before(start, horizon)
    interval = past.interval_after(kind.forecast(past.model, past.data, past.planned(inputs)), level)
    refuse_overflow(interval.upper, "horizon")
    return Forecast(
        variables=model.variables,
        origin=applied.origin,
        starts=past.observed.lengths,
        level=level,
        **vars(interval),
        warnings=past.notices,
    )


@np.errstate(all="ignore")
def predict(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    series: int = 0,
    variables: Sequence[str] | None = None,
    max_steps: int | None = None,
    level: float = 0.9,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Prediction:
    """Predict each step of one series from those before it. `max_steps` thins the result evenly."""
    level, applied = probability("level", level), apply(fit, x, u, origin, whole("series", series, 0))
    kind, model, data = applied.kind, applied.model, applied.data
    columns, steps = chosen_variables(model, variables), shown_steps(data, max_steps)
    advice = "Use a shorter series, fewer `variables` or `max_steps`."
    ensure_room(kind.numbers_needed(model, data, 1), 4 * len(steps) * len(columns), memory_limit, advice)
    moments = kind.one_step(model, data, Stretches.whole(data), columns, quick=False)
    interval, early = applied.interval(moments, level, 1, columns), steps[:, None] < kind.given_steps(model)
    return Prediction(
        variables=tuple(model.variables[index] for index in columns),
        origin=applied.origin,
        steps=steps,
        level=level,
        values=applied.observed.y[np.ix_(steps, columns)],
        **{name: np.where(early, np.nan, rows[steps]) for name, rows in vars(interval).items()},
        warnings=applied.notices,
    )


def _recorded_inputs(data: Data, start: int, horizon: int) -> Array | None:
    if data.lengths.min() < start + horizon:
        return None
    recorded = data.u[data.offsets[:-1, None] + np.arange(start, start + horizon)]
    return None if np.isnan(recorded).any() else recorded

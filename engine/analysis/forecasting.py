"""Forecasts past the end of the data, and one-step predictions along them."""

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
    planned_inputs,
    probability,
    refuse_overflow,
    shown_steps,
    whole,
)
from engine.analysis.kinds import kind_of
from engine.analysis.moments import half_width, notices_for, widened
from engine.analysis.records import Forecast, Prediction
from engine.analysis.sampling import up_to
from engine.data.series import Array, Data
from engine.numerics.kalman.autoregression import Stretches
from engine.prepare.drift import reaching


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
    memory_limit: int | None = None,
) -> Forecast:
    """Forecast `horizon` steps after each series of x or, from the steps before it, from step `start` on.

    `inputs` are those of the forecast steps: (horizon, inputs), (N, horizon, inputs), or a list for each
    name. With `start`, they default to the data's own where those reach. A series that ends before `start`
    goes on from its end. `series` picks one series alone.
    """
    model, horizon, level = model_of(fit), whole("horizon", horizon, 1), probability("level", level)
    kind, data = kind_of(model), data_for(model, x, u)
    if series is not None:
        data = one_series(data, series)
    count, n = len(data.lengths), len(model.variables)
    work = count * horizon * (3 * n + 3 * model.A.shape[-2] + 3 * len(model.inputs) + 4)
    advice = "Lower `horizon`, or forecast one `series` at a time."
    ensure_room(work + kind.numbers_needed(model, data, 0), 3 * count * horizon * n, memory_limit, advice)
    if start is not None:
        start = whole("start", start, 1, data.steps)
        if inputs is None and model.inputs:
            inputs = _recorded_inputs(data, start, horizon)
        data = up_to(data, start)
    planned = planned_inputs(model, inputs, count, horizon)
    moments = kind.forecast(reaching(model, data.steps + horizon), data, planned)
    mean = moments.mean.reshape(count, horizon, n)
    variance = widened(model, moments.variance, np.tile(np.arange(1, horizon + 1), count))
    margin = half_width(model, variance, level).reshape(mean.shape)
    upper = mean + margin
    refuse_overflow(upper, "horizon")
    return Forecast(
        variables=model.variables,
        starts=data.lengths,
        level=level,
        mean=mean,
        lower=mean - margin,
        upper=upper,
        warnings=notices_for(model, data.steps + horizon, data),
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
    memory_limit: int | None = None,
) -> Prediction:
    """Predict each step of one series from those before it. `max_steps` thins the result evenly."""
    model, level = model_of(fit), probability("level", level)
    kind, data = kind_of(model), one_series(data_for(model, x, u), series)
    columns, steps = chosen_variables(model, variables), shown_steps(data, max_steps)
    advice = "Use a shorter series, fewer `variables` or `max_steps`."
    ensure_room(kind.numbers_needed(model, data, 1), 4 * len(steps) * len(columns), memory_limit, advice)
    moments = kind.one_step(reaching(model, data.steps), data, Stretches.whole(data), columns, quick=False)
    mean = np.where(steps[:, None] < kind.given_steps(model), np.nan, moments.mean[steps])
    margin = half_width(model, moments.variance[steps], level, columns)
    return Prediction(
        variables=tuple(model.variables[index] for index in columns),
        steps=steps,
        level=level,
        values=data.y[np.ix_(steps, columns)],
        mean=mean,
        lower=mean - margin,
        upper=mean + margin,
        warnings=notices_for(model, data.steps, data),
    )


def _recorded_inputs(data: Data, start: int, horizon: int) -> Array | None:
    if data.lengths.min() < start + horizon:
        return None
    recorded = data.u[data.offsets[:-1, None] + np.arange(start, start + horizon)]
    return None if np.isnan(recorded).any() else recorded

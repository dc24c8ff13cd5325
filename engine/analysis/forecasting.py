"""Forecasts past the end of the data, and one-step predictions along them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from engine.analysis.applied import Applied, Interval, apply
from engine.analysis.arguments import (
    Fitted,
    chosen_variables,
    ensure_room,
    probability,
    refuse_overflow,
    shown_steps,
    stamp_size,
    whole,
)
from engine.analysis.conditioning import about_the_end, judged, scenario_of
from engine.analysis.moments import Moments
from engine.analysis.records import Forecast, Prediction
from engine.analysis.short_records import widening
from engine.data.series import Array, Data, Indices
from engine.data.stretches import Stretches
from engine.errors import InputError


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
    given: Mapping[str, Any] | None = None,
    level: float = 0.9,
    parameter_uncertainty: bool | str = "auto",
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Forecast:
    """Forecast `horizon` steps after each series of x or, from the steps before it, from step `start` on.

    `inputs` are those of the forecast steps: (horizon, inputs), (N, horizon, inputs), or a list for each
    name. They default to the data's own where those reach. A series ends at its last value, and one that ends
    before `start` goes on from there. `series` picks one series alone. `given` is a scenario: for some
    variables, the values of the forecast steps, with None where one is left free.
    """
    horizon, level = whole("horizon", horizon, 1), probability("level", level)
    if parameter_uncertainty != "auto" and not isinstance(parameter_uncertainty, bool):
        raise InputError(
            f"`parameter_uncertainty` cannot be {parameter_uncertainty!r:.60}. Use auto, true or false."
        )
    applied = apply(fit, x, u, origin, series, padded=True)
    kind, model, data = applied.kind, applied.fitted, applied.observed
    count, n = len(data.lengths), len(model.variables)
    work = count * horizon * (3 * n + 3 * model.A.shape[-2] + 3 * len(model.inputs) + 4)
    reply = count * horizon * (3 * n + stamp_size(data))
    advice = "Lower `horizon`, or forecast one `series` at a time."
    if given:  # the smoother holds the covariances of each blank row
        work += (
            kind.numbers_to_smooth(applied.model, data)
            + count * horizon * 20 * (n + model.A.shape[-1]) * model.A.shape[-2]
        )
    ensure_room(work + kind.numbers_needed(applied.model, data, 0), reply, memory_limit, advice)
    start = None if start is None else whole("start", start, 1, data.steps)
    filled = applied.unpadded()
    # A `start` among blank rows that end every series can only mean that they are a gap.
    past = (filled if (start or 0) <= filled.observed.steps else applied).before(start, horizon)
    starts = past.observed.lengths
    if inputs is None and model.inputs:
        inputs = _recorded_inputs(data, starts, horizon)
    planned, notices = past.planned(inputs), list(past.notices)
    values = None if given is None else scenario_of(model, given, horizon)
    if values is not None and np.isnan(values).all():
        values = None
    if values is not None:
        notices += judged(past, planned, values)
    interval = interval_ahead(past, planned, level, parameter_uncertainty, values)
    refuse_overflow(interval.upper, "horizon")
    return Forecast(
        variables=model.variables,
        origin=applied.origin,
        starts=starts,
        times=applied.times_from(starts, horizon),
        level=level,
        **vars(interval),
        warnings=tuple(notices),
    )


def interval_ahead(
    past: Applied, inputs: Array, level: float, uncertainty: bool | str = "auto", given: Array | None = None
) -> Interval:
    """(N, horizon, n) after each series' end. A scenario widens as the plain forecast does."""
    moments = past.kind.forecast(past.model, past.data, inputs)
    factor = widening(past, moments, inputs, level, uncertainty)
    if given is not None:
        return about_the_end(past, inputs, level, 0, given, factor)
    variance = moments.variance * factor.reshape(moments.variance.shape)
    return past.interval_after(Moments(moments.mean, variance), level)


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
    level, applied = (
        probability("level", level),
        apply(fit, x, u, origin, whole("series", series, 0), padded=True),
    )
    kind, model, data = applied.kind, applied.model, applied.data
    columns, steps = chosen_variables(model, variables), shown_steps(data, max_steps)
    advice = "Use a shorter series, fewer `variables` or `max_steps`."
    ensure_room(
        kind.numbers_needed(model, data, 1),
        len(steps) * (4 * len(columns) + stamp_size(data)),
        memory_limit,
        advice,
    )
    moments = kind.one_step(model, data, Stretches.whole(data), columns, quick=False)
    interval, early = applied.interval(moments, level, 1, columns), steps[:, None] < kind.given_steps(model)
    return Prediction(
        variables=tuple(model.variables[index] for index in columns),
        origin=applied.origin,
        steps=steps,
        times=applied.times(steps),
        level=level,
        values=applied.observed.y[np.ix_(steps, columns)],
        **{name: np.where(early, np.nan, rows[steps]) for name, rows in vars(interval).items()},
        warnings=applied.notices,
    )


def _recorded_inputs(data: Data, starts: Indices, horizon: int) -> Array | None:
    if (data.lengths < starts + horizon).any():
        return None
    recorded = data.u[(data.offsets[:-1] + starts)[:, None] + np.arange(horizon)]
    return None if np.isnan(recorded).any() else recorded

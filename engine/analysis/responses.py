"""The response to an impulse or an orthogonal shock, and each shock's share of the forecast error."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from engine.analysis import bands
from engine.analysis.applied import responded, unit_impulses
from engine.analysis.arguments import (
    Fitted,
    ensure_room,
    model_of,
    positions,
    probability,
    refuse_overflow,
    whole,
)
from engine.analysis.bands import Impulses
from engine.analysis.coefficients import Coefficients, lower_root
from engine.analysis.factor_errors import MANY_CHANNELS, factor_errors
from engine.analysis.kinds import kind_of
from engine.analysis.moments import quantile
from engine.analysis.placement import reach_notices
from engine.analysis.records import ImpulseResponse, VarianceDecomposition
from engine.analysis.uncertainty import NO_BOUNDS, innovation_form, standard_errors
from engine.data.series import Array, Indices
from engine.errors import InputError
from engine.models import Model, StateSpaceModel, TimeVariantModel, dense_noise, state_names
from engine.result import Notice


@np.errstate(all="ignore")
def impulse_response(
    fit: Fitted,
    *,
    horizon: int = 20,
    start: int | None = None,
    source: str = "auto",
    orthogonal: bool = False,
    ordering: Sequence[str] | None = None,
    sources: Sequence[str] | None = None,
    level: float | None = None,
    draws: int = 1000,
    seed: int = 0,
    memory_limit: int | None = None,
) -> ImpulseResponse:
    """The response to one unit in each source at step `start`, by default the first that the model acts on.

    `source` is "inputs"; "states", which for a time-variant model are its variables; or "auto": the inputs
    where there are any. `orthogonal` takes instead uncorrelated shocks of one standard deviation, each of which
    moves at once only the variables from its own on in `ordering`. `level` adds bands.
    """
    model, horizon = model_of(fit), whole("horizon", horizon, 1)
    names = _source_names(model, source, orthogonal)
    if ordering is not None and not orthogonal:
        raise InputError("`ordering` is that of orthogonal shocks. Set `orthogonal`, or leave it out.")
    impulses = Impulses(
        start=_start(model, start),
        horizon=horizon,
        sources=positions("sources", sources, names),
        of_inputs=bool(model.inputs) and source != "states" and not orthogonal,
        order=_order(ordering, names) if orthogonal else None,
    )
    _ensure_room(model, impulses, len(names), 1 if level is None else 3, memory_limit)
    response = _response(model, impulses, source == "states")
    refuse_overflow(response[None, 1:], "horizon")
    notices, bounds = _notices(model, impulses), None
    if level is not None:
        level, random = probability("level", level), np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))
        draws = whole("draws", draws, 100, 10**6)
        bounds = _bounds(model, impulses, source == "states", level, draws, random, memory_limit)
        notices += [NO_BOUNDS] * (bounds is None)
    return ImpulseResponse(
        variables=model.variables,
        sources=tuple(names[index] for index in impulses.sources),
        start=impulses.start,
        ordering=None if impulses.order is None else tuple(names[index] for index in impulses.order),
        response=response,
        level=level,
        lower=None if bounds is None else np.minimum(bounds[0], response),
        upper=None if bounds is None else np.maximum(bounds[1], response),
        warnings=tuple(notices),
    )


@np.errstate(all="ignore")
def variance_decomposition(
    fit: Fitted,
    *,
    horizon: int = 20,
    start: int | None = None,
    ordering: Sequence[str] | None = None,
    memory_limit: int | None = None,
) -> VarianceDecomposition:
    """Each orthogonal shock's share in the error of a forecast 1 … `horizon` steps ahead, whose first is `start`."""
    model, horizon = model_of(fit), whole("horizon", horizon, 1)
    names, order = model.variables, _order(ordering, model.variables)
    impulses = Impulses(_start(model, start), horizon - 1, np.arange(len(names)), False, order)
    _ensure_room(model, impulses, len(names), 1, memory_limit)
    # Until the last matrix holds, the shocks of each step meet other matrices on their way.
    changing = int(model.starts[-1]) - impulses.start if isinstance(model, TimeVariantModel) else 0
    parts = np.zeros((horizon, len(names), len(names)))
    noise = _noise(model) if isinstance(model, TimeVariantModel) else None
    for step in range(min(max(changing, 0) + 1, horizon)):
        later = replace(impulses, start=impulses.start + step, horizon=horizon - 1 - step)
        squares = _response(model, later, False, noise) ** 2
        parts[step:] += squares if step < changing else np.cumsum(squares, axis=0)
    refuse_overflow(parts[None], "horizon")
    variance = parts.sum(axis=2)
    return VarianceDecomposition(
        variables=names,
        shocks=names,
        ordering=tuple(names[index] for index in order),
        start=impulses.start,
        shares=parts / variance[:, :, None],
        variance=variance,
        warnings=tuple(_notices(model, impulses)),
    )


def _source_names(model: Model, source: str, orthogonal: bool) -> tuple[str, ...]:
    if source not in ("auto", "inputs", "states"):
        raise InputError(f"`source` cannot be {source!r:.60}. Use auto, inputs or states.")
    if source == "inputs" and not model.inputs:
        raise InputError("`source` cannot be 'inputs', as the model has none. Use states.")
    if source == "inputs" and orthogonal:
        raise InputError("`orthogonal` shocks are those of the noise, not of the inputs. Leave out `source`.")
    if source == "states":
        return state_names(model)
    return model.variables if orthogonal else model.inputs or state_names(model)


def _start(model: Model, start: int | None) -> int:
    first = int(model.starts[0]) if isinstance(model, TimeVariantModel) else 0
    return first if start is None else whole("start", start, 0)


def _order(ordering: Sequence[str] | None, names: tuple[str, ...]) -> Indices:
    """Those that are named, and then the rest."""
    first = positions("ordering", ordering, names)
    return np.append(first, np.setdiff1d(np.arange(len(names)), first))


def _ensure_room(model: Model, impulses: Impulses, sources: int, arrays: int, limit: int | None) -> None:
    steps, n = impulses.horizon + 1, len(model.variables)
    work = steps * sources * (3 * n + 2 * model.A.shape[-2]) + 8 * sources**2
    ensure_room(work, arrays * steps * n * len(impulses.sources), limit, "Lower `horizon`.")


def _notices(model: Model, impulses: Impulses) -> list[Notice]:
    if isinstance(model, StateSpaceModel):
        return []
    return reach_notices(model, impulses.start, impulses.horizon + 1)


def _response(model: Model, impulses: Impulses, of_states: bool, noise: Array | None = None) -> Array:
    response = kind_of(model).impulse(model, impulses.horizon, impulses.start, impulses.of_inputs)
    if impulses.order is None:
        return responded(model, response[:, :, impulses.sources]) * _sizes(model, impulses)
    if isinstance(model, TimeVariantModel):
        noise = _noise(model) if noise is None else noise
    elif of_states:
        noise = model.Q
    else:  # a one-step error moves the variables at once, and the state a step later
        gain, noise = _innovations(model)
        response = np.concatenate([np.eye(len(noise))[None], response[:-1] @ gain])
    return responded(model, response @ _impact(noise, impulses.order)[:, impulses.sources])


def _sizes(model: Model, impulses: Impulses) -> Array | float:
    """Of the impulses, to the family."""
    of_variables = isinstance(model, TimeVariantModel) and not impulses.of_inputs and impulses.order is None
    return unit_impulses(model)[impulses.sources] if of_variables else 1.0


def _impact(noise: Array, order: Indices) -> Array:
    """Cholesky's factor in this order, with rows and columns put back in their own."""
    back = np.argsort(order)
    return lower_root(noise[np.ix_(order, order)])[np.ix_(back, back)]


def _noise(model: TimeVariantModel) -> Array:
    if model.sums is None:
        return np.linalg.inv(model.precision)
    return Coefficients(model, model.sums).noise * np.outer(model.scale, model.scale)


def _innovations(model: StateSpaceModel) -> tuple[Array, Array]:
    """The steady filter's gain, and the covariance of its one-step errors."""
    R = dense_noise(model)[0]
    if model.K is not None and np.allclose(model.K @ R @ model.K.T, model.Q, rtol=1e-10, atol=0):
        return model.K, R
    try:
        steady = innovation_form(model)
    except np.linalg.LinAlgError:
        raise InputError(
            "The model's filter never settles, so its one-step errors define no shocks. Fit fewer `states`."
        ) from None
    return cast(Array, steady.K), cast(Array, steady.R)


def _bounds(
    model: Model,
    impulses: Impulses,
    of_states: bool,
    level: float,
    draws: int,
    random: np.random.Generator,
    limit: int | None,
) -> Any:
    if isinstance(model, StateSpaceModel):
        statistic = partial(_response, impulses=impulses, of_states=of_states)
        by_shocks = impulses.order is not None and sparse.issparse(model.R) and len(model.C) > MANY_CHANNELS
        errors = (
            factor_errors(model, statistic, random)
            if by_shocks
            else standard_errors(model, statistic, limit, level=level)
        )
        if errors is None:
            return None
        return _response(model, impulses, of_states) + np.multiply.outer([-1, 1], quantile(level) * errors)
    if model.sums is None:
        return None
    coefficients = Coefficients(model, model.sums)
    ensure_room(bands.numbers_needed(coefficients, impulses, draws), 0, limit, "Lower `draws` or `horizon`.")
    return bands.drawn_bounds(
        coefficients, impulses, level, draws, random, lambda each: responded(model, each)
    ) * _sizes(model, impulses)

"""From a fitted model to one that acts on levels, by folding its preparation's lag filter back in."""

from dataclasses import dataclass, fields, replace

import numpy as np

from engine.data.preparation import Filter
from engine.data.series import Array
from engine.models import Model, StateSpaceModel, TimeVariantModel, mean_at
from engine.prepare.filters import composed, integrated


@dataclass(frozen=True, kw_only=True)
class LaggedModel(StateSpaceModel):
    """A state-space model of w, taken as a model of z. Its state begins once the filter's first rows are past."""

    filter: Filter

    @classmethod
    def of(cls, model: StateSpaceModel, lag_filter: Filter) -> "LaggedModel":
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)}, filter=lag_filter)


def on_levels(inner: Model, lag_filter: Filter, steps: int) -> Model:
    """The model of z over so many `steps`, whose filtered values follow `inner`."""
    if isinstance(inner, StateSpaceModel):
        return LaggedModel.of(inner, lag_filter)
    lags, weights, lead = lag_filter.lags, lag_filter.weights, int(lag_filter.lags[-1])
    (count, n, _), coupled, own = inner.A.shape, inner.lags, np.arange(len(inner.variables))
    by_lag, A = inner.A.reshape(count, n, coupled, n), np.zeros((count, n, coupled + lead, n))
    A[:, :, :coupled] = by_lag
    for lag, each in zip(lags, weights, strict=True):
        A[:, :, lag : lag + coupled] -= by_lag * each
    own_lags, memory = composed(
        (lags, weights), (np.array(inner.memory_lags, dtype=np.int64), inner.own_weights.T)
    )
    near = own_lags <= coupled + lead
    for lag, each in zip(own_lags[near], memory[near], strict=True):
        A[:, own, lag - 1, own] += each
    mean, intercept = _mean_on_levels(inner, lag_filter, steps)
    return replace(
        inner,
        A=A.reshape(count, n, -1),
        Delta=None,
        memory=None if near.all() else np.ascontiguousarray(memory[~near].T),
        memory_lags=tuple(own_lags[~near].tolist()),
        given_steps=inner.layout.given + lead,
        starts=inner.starts + lead,
        mean=mean,
        intercept=intercept,
        spread=np.where(weights.any(axis=0), lag_filter.spread, inner.spread),
        first_step="given",
        steps=inner.steps and inner.steps + lead,
    )


def _mean_on_levels(inner: TimeVariantModel, lag_filter: Filter, steps: int) -> tuple[Array, Array]:
    """Any path will do for a mean, if the intercept makes up for what the filter leaves of it."""
    if inner.mean.ndim == 2:
        lead, filtered = len(lag_filter.first), lag_filter.weights.any(axis=0)
        first = np.where(filtered, lag_filter.first, inner.mean[0])
        w = mean_at(inner.mean, np.arange(max(steps - lead, 1)))
        return integrated(lag_filter.lags, lag_filter.weights, w, first), inner.intercept
    (count, n, _), level = (
        inner.A.shape,
        np.where(lag_filter.weights.any(axis=0), lag_filter.mean, inner.mean),
    )
    left = inner.mean - level * (1 - lag_filter.weights.sum(axis=0))
    passed_on = inner.A.reshape(count, n, -1, n).sum(axis=2) @ left + inner.own_weights.sum(axis=1) * left
    return level, inner.intercept + left - passed_on

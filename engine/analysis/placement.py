"""Moving a model to where some data begin, so that all else can count steps from the data's first row."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import solve_discrete_lyapunov

from engine.analysis.moments import centred_inputs
from engine.data.series import Array, listed
from engine.models import Model, StateSpaceModel, TimeVariantModel
from engine.numerics.dead_time import folded_like, unfolded
from engine.prepare.drift import drift_of
from engine.result import Notice

# An unknown state may lie this many times further out, in variance, than white shocks would carry it: trends
# and lasting inputs go that far. A vaguer state makes the first predictions chase the noise.
_VAGUE = 100.0
# A slower mode, or an unstable one, has no settled spread, and takes that of a mode with this radius.
_SLOWEST = 0.999
# Beside a vaguer state than this, in units of Q, the filter's cost is cubic in the channels and not linear.
# Many channels locate the state at once in any case.
_WIDEST, _MANY_CHANNELS = 1e5, 32


def moved(model: Model, origin: int, steps: int, u: Array | None = None) -> Model:
    """The model whose step 0 is this one's step `origin`, with a mean for that many `steps`.

    The inputs u at those steps show how far earlier inputs may have driven a latent state.
    """
    if model.mean.ndim == 2 and (origin or steps > len(model.mean)):
        model = replace(model, mean=_mean_from(model.mean, origin, steps))
    if not origin:
        return model
    return (
        _with_unknown_state(model, u) if isinstance(model, StateSpaceModel) else _acting_from(model, origin)
    )


def reach_notices(model: Model, origin: int, steps: int) -> list[Notice]:
    """What is assumed where `steps` steps from `origin` leave those that the model was fitted to."""
    held, known = ([] if model.mean.ndim == 1 else ["mean"]), len(model.mean)
    if isinstance(model, TimeVariantModel) and len(model.A) > 1:
        held, known = ["matrix", *held], model.steps or int(model.starts[-1]) + 2
    notices, parts = [], " and ".join(held)
    if held and origin < 0:
        message = f"These data begin {-origin} steps before the model. Earlier steps hold its first {parts}."
        notices.append(Notice("before_first_step", message + _trends(model, model.mean[::-1])))
    if held and origin + steps > known:
        message = f"The model ends at step {known - 1}. Later steps hold its last {parts}."
        notices.append(Notice("past_last_step", message + _trends(model, model.mean)))
    return notices


def _trends(model: Model, mean: Array) -> str:
    if mean.ndim == 1 or not len(trending := np.flatnonzero(drift_of(mean))):
        return ""
    names = listed([model.variables[index] for index in trending])
    return f" The mean of {names} has a steady trend, and goes on along it."


def _mean_from(mean: Array, origin: int, steps: int) -> Array:
    """Beyond either end the mean holds, or goes on along a steady trend."""
    onward = drift_of(mean)
    if not onward.any():  # the last row holds of itself
        steps = min(steps, max(len(mean) - origin, 1))
    at = origin + np.arange(steps)
    within = np.clip(at, 0, len(mean) - 1)
    beyond = (at - within)[:, None]
    return mean[within] + beyond * (
        np.where(beyond < 0, -drift_of(mean[::-1]), onward) if origin < 0 else onward
    )


def _acting_from(model: TimeVariantModel, origin: int) -> TimeVariantModel:
    kept = slice(int(model.in_force(np.array(origin + model.lags - 1))), None)
    starts = model.starts[kept] - origin
    starts[0] = model.lags - 1
    return replace(
        model,
        A=model.A[kept],
        B=None if model.B is None else model.B[kept],
        intercept=model.intercept[kept],
        Delta=None,
        starts=starts,
        first_step="given",  # only a record's own beginning can be pure noise
        steps=None,
    )


def _with_unknown_state(model: StateSpaceModel, u: Array | None) -> StateSpaceModel:
    """`initial_state` is where the fitted record began, which says nothing of any other step."""
    if (small := unfolded(model)) is not model:  # the inputs on their way were never known
        return folded_like(_with_unknown_state(small, u), model)
    shocks = model.Q
    if model.B is not None and u is not None:
        shocks = shocks + (model.B * np.mean(centred_inputs(model, u) ** 2, axis=0)) @ model.B.T
    radius = np.abs(np.linalg.eigvals(model.A)).max()
    settled = solve_discrete_lyapunov(model.A * (_SLOWEST / max(radius, _SLOWEST)), shocks)
    first = model.initial_covariance + np.outer(model.initial_state, model.initial_state)
    variances, axes = np.linalg.eigh(_VAGUE * (settled + first))
    wide = sparse.issparse(model.R) and len(model.C) > _MANY_CHANNELS
    most = max(_WIDEST * np.linalg.eigvalsh(model.Q)[0], np.trace(model.initial_covariance)) if wide else None
    covariance = (axes * variances.clip(0, most)) @ axes.T
    return replace(model, initial_state=np.zeros_like(model.initial_state), initial_covariance=covariance)

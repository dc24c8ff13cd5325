"""Other views of a model's matrices: the strongest entries, the natural parameters, and A from Δ."""

from typing import Any

import numpy as np
from scipy import sparse

from engine.analysis.arguments import Fitted, ensure_room, model_of, whole
from engine.analysis.records import Coupling, Couplings, NaturalParameters
from engine.data.series import Array
from engine.errors import InputError
from engine.models import Model, TimeVariantModel, state_names
from engine.numerics.lasso.decay import Decay

MOST_COUPLINGS = 1_000_000


def couplings(
    fit: Fitted,
    *,
    top: int = 20,
    step: int | None = None,
    diagonal: bool = True,
    repeats: bool = False,
    memory_limit: int | None = None,
) -> Couplings:
    """The `top` strongest entries of A: over all steps, or in the matrix in force at `step`.

    Each pair is listed where it is strongest, or with `repeats`, at each lag and wherever its weight is new.
    Without `diagonal`, effects on oneself are left out.
    """
    model, top = model_of(fit), whole("top", top, 1, MOST_COUPLINGS)
    step = None if step is None else whole("step", step, 0)
    names, n = state_names(model), model.A.shape[-2]
    A, starts = model.A.reshape(-1, n, model.A.shape[-1] // n, n), [None]
    scale: Array = np.ones(n)
    if isinstance(model, TimeVariantModel):
        shown = slice(None) if step is None else model.in_force(np.array([step]))
        A, scale, starts = A[shown], model.scale, model.starts[shown].tolist()
    # A row, as a record of Python objects, takes the room of some sixty numbers.
    rows_kept = min(top, A.size)
    ensure_room(3 * A.size + 60 * rows_kept, 6 * rows_kept, memory_limit, "Lower `top`, or give a `step`.")
    strength = np.abs(A)
    strength *= scale / scale[:, None, None]
    strength[1:][A[1:] == A[:-1]] = 0
    if not diagonal:
        strength[:, np.arange(n), :, np.arange(n)] = 0
    if not repeats:
        by_pair = strength.transpose(1, 3, 0, 2).reshape(n, n, -1)
        first, lag = np.divmod(by_pair.argmax(axis=2), A.shape[2])
        largest, (to, source) = by_pair.max(axis=2), np.indices((n, n))
        strength[:] = 0
        strength[first, to, lag, source] = largest
    flat = strength.ravel()
    cut = max(flat.size - top, 0)
    chosen = np.flatnonzero((flat >= np.partition(flat, cut)[cut]) & (flat > 0))
    chosen = chosen[np.argsort(-flat[chosen], kind="stable")[:top]]
    places = np.unravel_index(chosen, A.shape)
    rows = zip(*(part.tolist() for part in (*places, A[places], flat[chosen])), strict=True)
    times = _stamps(model, starts)
    return Couplings(
        tuple(
            Coupling(starts[k], names[j], names[i], w, lag + 1, size, times[k])
            for k, i, lag, j, w, size in rows
        )
    )


def _stamps(model: Model, steps: list[Any]) -> list[Any]:
    times = None if model.timeline is None or steps == [None] else model.timeline.times(steps)
    return [None] * len(steps) if times is None else times.tolist()


def natural_parameters(fit: Fitted, *, memory_limit: int | None = None) -> NaturalParameters:
    model = model_of(fit)
    if not isinstance(model, TimeVariantModel):
        raise InputError("Only a time-variant model (lds, l1-lds or st-lds) has these natural parameters.")
    count, n, size = model.A.shape
    regressors = size + n * len(model.memory_lags) + len(model.inputs) * len(model.input_lags) + 1
    ensure_room(
        2 * count * regressors * n,
        count * regressors * (regressors + n),
        memory_limit,
        "Use the model as it is.",
    )
    B = np.zeros((count, n, len(model.inputs))) if model.B is None else model.B
    own = [np.broadcast_to(np.diag(weights), (count, n, n)) for weights in model.own_weights.T]
    W = np.concatenate([model.A, *own, B, model.intercept[:, :, None]], axis=2)
    cross = model.precision @ W
    return NaturalParameters(
        variables=model.variables,
        inputs=model.inputs,
        quadratic=model.precision / -2,
        cross=cross,
        past=(W / -2).mT @ cross,
        log_partition=float(n * np.log(2 * np.pi) - np.linalg.slogdet(model.precision).logabsdet) / 2,
        starts=model.starts,
        mean=model.mean,
        input_mean=model.input_mean,
        first_step=model.first_step,
        lags=(*range(1, model.lags + 1), *model.memory_lags),
        input_lags=model.input_lags,
    )


def rebuild_transitions(Delta: Any, decay: str | float, precision: Any = None) -> Array:
    """A (K, n, n·lags) from its changes, which may be dense or sparse.

    Where the model's `parameters` are "natural", give its `precision` too.
    """
    changes = _dense(Delta)
    if changes.ndim != 3 or not changes.size:
        raise InputError(f"`Delta` has shape {changes.shape}, not (K, n, n·lags).")
    if not isinstance(decay, str) and not (isinstance(decay, float) and 0 < decay < 1):
        raise InputError(f"`decay` cannot be {decay!r:.60}. Use harmonic, step, none or a ratio in (0, 1).")
    sums = Decay(decay, len(changes)).expand(changes)
    return sums if precision is None else np.linalg.inv(_dense(precision)) @ sums


def _dense(array: Any) -> Array:
    return np.asarray(array.toarray() if sparse.issparse(array) else array, dtype=np.float64)

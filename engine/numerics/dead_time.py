"""A dead time in two forms: folded into the last states of a model, or as a small model on shifted inputs.

An input that is delayed by k steps has a line of k states, which hold u[t−1] … u[t−k].
"""

from dataclasses import replace

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps
from engine.models import StateSpaceModel


def shifted(data: Data, delay: Indices) -> Data:
    """Each input as it reaches the plant. What came before a series began is missing."""
    if not delay.any():
        return data
    u, steps = np.empty_like(data.u), row_steps(data.lengths)
    for column, lag in enumerate(delay.tolist()):
        u[:, column] = np.where(steps >= lag, np.roll(data.u[:, column], lag), np.nan)
    return replace(data, u=u)


def with_delay_lines(
    A: Array, B: Array, C: Array, D: Array, delay: Indices
) -> tuple[Array, Array, Array, Array]:
    extra, d = int(delay.sum()), len(A)
    (late, firsts, lasts), line = _lines(d, delay), np.arange(d, d + extra)
    A, C, direct = (
        np.pad(A, (0, extra)),
        np.pad(C, [(0, 0), (0, extra)]),
        np.pad(B * (delay == 0), [(0, extra), (0, 0)]),
    )
    A[line, line - 1] = ~np.isin(line, firsts)
    A[:d, lasts], C[:, lasts], direct[firsts, late] = B[:, late], D[:, late], 1.0
    return A, direct, C, D * (delay == 0)


def folded(model: StateSpaceModel, delay: Indices, spread: Array) -> StateSpaceModel:
    """The model from raw inputs. Those before step 0 are unknown, with that `spread` about their mean."""
    extra, d = int(delay.sum()), len(model.A)
    if not extra or model.B is None or model.D is None:
        return model

    def taller(rows: Array | None) -> Array | None:
        return None if rows is None else np.concatenate([rows, np.zeros((extra, *rows.shape[1:]))])

    A, B, C, D = with_delay_lines(model.A, model.B, model.C, model.D, delay)
    Q, first = (np.pad(square, (0, extra)) for square in (model.Q, model.initial_covariance))
    line = np.arange(d, d + extra)
    first[line, line] = np.repeat(spread**2, delay)
    return replace(
        model,
        A=A,
        B=B,
        C=C,
        D=D,
        Q=Q,
        S=taller(model.S),
        K=taller(model.K),
        intercept=taller(model.intercept),
        initial_state=np.pad(model.initial_state, (0, extra)),
        initial_covariance=first,
        delay=delay,
    )


def folded_like(small: StateSpaceModel, model: StateSpaceModel) -> StateSpaceModel:
    """With the dead time of `model`, which has as many states of its own."""
    if not (delay := delay_of(model)).any():
        return small
    return folded(
        small, delay, np.sqrt(model.initial_covariance.diagonal()[len(small.A) + np.cumsum(delay) - 1])
    )


def unfolded(model: StateSpaceModel) -> StateSpaceModel:
    """The small model, which takes `shifted` inputs."""
    if model.delay is None or not model.delay.any() or model.B is None or model.D is None:
        return model
    d = len(model.A) - int(model.delay.sum())
    late, _, lasts = _lines(d, model.delay)
    B, D = model.B[:d].copy(), model.D.copy()
    B[:, late], D[:, late] = model.A[:d, lasts], model.C[:, lasts]
    return replace(
        model,
        A=model.A[:d, :d].copy(),
        B=B,
        C=model.C[:, :d].copy(),
        D=D,
        Q=model.Q[:d, :d].copy(),
        S=None if model.S is None else model.S[:d],
        K=None if model.K is None else model.K[:d],
        intercept=None if model.intercept is None else model.intercept[:d],
        initial_state=model.initial_state[:d],
        initial_covariance=model.initial_covariance[:d, :d].copy(),
        delay=None,
    )


def delay_of(model: StateSpaceModel) -> Indices:
    return np.zeros(len(model.inputs), dtype=np.int64) if model.delay is None else model.delay


def _lines(d: int, delay: Indices) -> tuple[Indices, Indices, Indices]:
    """The inputs that are delayed, and the first and last state of each one's line."""
    late, ends = np.flatnonzero(delay), d + np.cumsum(delay)
    return late, (ends - delay)[late], ends[late] - 1

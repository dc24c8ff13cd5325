"""Carrying a time-variant model's centred states, and their covariances, forward with no new data.

A state is (steps, n), newest first. A step costs what the model has weights, however far back they reach.
"""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from engine.data.lags import Memory
from engine.data.series import Array, Indices, read_only, row_offsets
from engine.models import TimeVariantModel
from engine.numerics.compiled import kernel
from engine.numerics.kalman.autoregression import noise_of
from engine.numerics.small import copy

# Series that take each step together, so that its matrix is read from memory once for them all.
_ABREAST = 32


class _Dynamics(NamedTuple):
    A: Array
    B: Array
    intercept: Array
    memory: Memory
    starts: Indices


def _dynamics(model: TimeVariantModel) -> _Dynamics:
    B = np.empty((*model.A.shape[:2], 0)) if model.B is None else model.B
    starts = read_only(model.starts, np.int64)
    return _Dynamics(read_only(model.A), read_only(B), read_only(model.intercept), model.own_memory, starts)


class Abreast:
    """Many states that step together. `older(steps taken, lag)` gives values from before the states' own."""

    def __init__(
        self, model: TimeVariantModel, states: Array, older: Callable[[int, int], Array] | None = None
    ):
        self._model, self._older, self._taken = model, older, 0
        self._recent = deque(states.swapaxes(0, 1), maxlen=model.layout.reach)

    def step(self, matrices: Indices, u: Array | None = None, shock: Array | float = 0.0) -> Array:
        """The next values, each by its matrix. `matrices` ascends. Without u, only A and the memory act."""
        model, recent = self._model, self._recent
        near = recent[0] if model.lags == 1 else np.concatenate(list(islice(recent, model.lags)), axis=1)
        newest = np.empty(recent[0].shape)
        changes = (matrices[1:] != matrices[:-1]).nonzero()[0] + 1
        for first, end in pairwise([0, *changes.tolist(), len(near)] if len(near) else []):
            k = matrices[first]
            np.matmul(near[first:end], model.A[k].T, out=newest[first:end])
            if u is not None:
                newest[first:end] += model.intercept[k]
                if model.B is not None:
                    newest[first:end] += u[first:end] @ model.B[k].T
        self._taken += 1
        for lag, weights in zip(model.memory_lags, model.own_weights.T, strict=True):
            if lag <= len(recent):
                newest += weights * recent[lag - 1]
            elif self._older is not None:
                newest += weights * self._older(self._taken, lag)
        if np.ndim(shock):
            newest += shock
        recent.appendleft(newest)
        return newest


def run_means(
    model: TimeVariantModel,
    states: Array,
    origins: Indices,
    lengths: Indices,
    u: Array,
    noise: Array | None = None,
) -> Array:
    """The `lengths` steps after each state, as stacked rows. u and `noise` have a row for each of those."""
    values = np.zeros((len(u), len(model.variables))) if noise is None else np.array(noise, order="C")
    runs = read_only([origins, model.in_force(origins), row_offsets(lengths)[:-1], lengths], np.int64)
    _run(values, np.array(states, order="C"), runs, read_only(u), _dynamics(model), False)
    return values


def add_squares(
    model: TimeVariantModel, variances: Array, deviations: Array, runs: Iterable[Indices]
) -> None:
    """Add the squares of what each deviation becomes. `runs` are their origins, first rows and lengths."""
    origins, rows, lengths = runs
    table = read_only([origins, model.in_force(origins), rows, lengths], np.int64)
    if len(origins):
        no_inputs = read_only(np.empty((0, 0)))
        _run(variances, np.array(deviations, order="C"), table, no_inputs, _dynamics(model), True)


def run_variances(model: TimeVariantModel, origins: Indices, lengths: Indices) -> Array:
    """The variances over `lengths` steps after a known state at each origin, as stacked rows."""
    n, noise, firsts = len(model.variables), noise_of(model), model.in_force(origins)
    variances, rows = np.zeros((lengths.sum(), n)), row_offsets(lengths)[:-1]
    # Under one matrix every shock fades alike, which spares the covariance of a long state.
    alike = (firsts == model.in_force(origins + lengths - 1)) & (lengths > 0) & (model.memory is not None)
    if alike.any():
        shocks = np.zeros((n, model.layout.reach, n))
        shocks[:, 0] = np.linalg.inv(noise.root).T
    for origin, row, length in zip(origins[alike], rows[alike], lengths[alike], strict=True):
        variances[row] = noise.covariance.diagonal()
        add_squares(model, variances, shocks, np.tile([[origin], [row + 1], [length - 1]], n))
        np.cumsum(variances[row : row + length], axis=0, out=variances[row : row + length])
    if not alike.all():
        runs = read_only(np.array([origins, firsts, rows, lengths])[:, ~alike], np.int64)
        depth = min(model.layout.reach, int(runs[3].max()))
        _run_covariances(variances, runs, _dynamics(model), read_only(noise.covariance), max(depth, 1))
    return variances


def free_response(model: TimeVariantModel, state: Array, origin: int, steps: int) -> tuple[Array, float]:
    """What A and the memory make of a state in so many steps, scaled to a norm of 1, and the log of the scale."""
    return _free_response(
        state.copy(), _dynamics(model), origin, int(model.in_force(np.array(origin))), steps
    )


@kernel
def _respond(dynamics: _Dynamics, k: int, ring: Array, newest: int, out: Array) -> None:
    """`ring` holds a state whose newest step is at `newest`, and older ones after it, round the end."""
    A, memory, n, size = dynamics.A, dynamics.memory, len(out), len(ring)
    out[:] = 0.0
    for lag in range(A.shape[2] // n):
        values = ring[(newest + lag) % size]
        for i in range(n):
            total, weights = 0.0, A[k, i, lag * n :]
            for j in range(n):
                total += weights[j] * values[j]
            out[i] += total
    for index in range(len(memory.lags)):
        values = ring[(newest + memory.lags[index] - 1) % size]
        for i in range(n):
            out[i] += memory.weights[i, index] * values[i]


@kernel
def _run(values: Array, states: Array, runs: Indices, u: Array, dynamics: _Dynamics, squares: bool) -> None:
    """With `squares`, only A and the memory act, and the squares of the values are added."""
    _, size, n = states.shape
    origins, matrices, rows, lengths = runs[0], runs[1].copy(), runs[2], runs[3]
    B, starts, newest = dynamics.B, dynamics.starts, np.empty(n)
    for first in range(0, len(states), _ABREAST):
        position, going = 0, True
        while going:
            going = False
            for run in range(first, min(first + _ABREAST, len(states))):
                if position >= lengths[run]:
                    continue
                going, k, row = True, matrices[run], rows[run] + position
                if k + 1 < len(starts) and starts[k + 1] <= origins[run] + position:
                    matrices[run] = k = k + 1
                _respond(dynamics, k, states[run], -position % size, newest)
                slot = states[run, (-position - 1) % size]
                for i in range(n):
                    if squares:  # subnormal numbers are slow
                        slot[i] = 0.0 if abs(newest[i]) < 1e-150 else newest[i]
                        values[row, i] += slot[i] * slot[i]
                        continue
                    total = newest[i] + dynamics.intercept[k, i]
                    for j in range(B.shape[2]):
                        total += B[k, i, j] * u[row, j]
                    slot[i] = values[row, i] = values[row, i] + total
            position += 1


@kernel
def _free_response(ring: Array, dynamics: _Dynamics, origin: int, k: int, steps: int) -> tuple[Array, float]:
    size, n = ring.shape
    newest, flat, log_scale = np.empty(n), ring.reshape(-1), 0.0
    for position in range(steps):
        if k + 1 < len(dynamics.starts) and dynamics.starts[k + 1] <= origin + position:
            k += 1
        _respond(dynamics, k, ring, -position % size, newest)
        for i in range(n):
            ring[(-position - 1) % size, i] = newest[i]
        if position % 32 == 31 or position == steps - 1:
            norm = np.sqrt(np.dot(flat, flat))
            log_scale += np.log(norm)
            flat *= 1 / norm if norm > 0 else 0.0
    state = np.empty_like(ring)
    for back in range(size):
        for i in range(n):
            state[back, i] = ring[(back - steps) % size, i]
    return state, log_scale


@kernel
def _run_covariances(variances: Array, runs: Indices, dynamics: _Dynamics, noise: Array, depth: int) -> None:
    """P is the covariance of the last `depth` steps, with the one at position t in block t % depth."""
    A, memory, starts = dynamics.A, dynamics.memory, dynamics.starts
    n, size = len(noise), len(noise) * depth
    lags = min(A.shape[2] // n, depth)
    P, cross, part = np.empty((size, size)), np.empty((n, size)), np.empty((n, size))
    block, columns, newest, piece = np.empty((n, n)), np.empty((n, n)), np.empty((n, n)), np.empty((n, n))
    for run in range(runs.shape[1]):
        P.fill(0.0)
        k, still, latest = runs[1, run], 0, 0
        for position in range(runs[3, run]):
            if k + 1 < len(starts) and starts[k + 1] <= runs[0, run] + position:
                k, still = k + 1, 0
            # Once no variance in the state has moved, P has settled until the matrix changes.
            if still <= depth:
                cross.fill(0.0)
                for index in range(len(memory.lags)):
                    at = (latest + 1 - memory.lags[index]) % depth * n
                    for i in range(n if memory.lags[index] <= position else 0):
                        for j in range(size):
                            cross[i, j] += memory.weights[i, index] * P[at + i, j]
                for lag in range(min(lags, position)):
                    at = (latest - lag) % depth * n
                    copy(A[k, :, lag * n :], block)
                    cross += np.dot(block, P[at : at + n], part)
                copy(noise, newest)
                for index in range(len(memory.lags)):
                    at = (latest + 1 - memory.lags[index]) % depth * n
                    for i in range(n if memory.lags[index] <= position else 0):
                        for j in range(n):
                            newest[i, j] += cross[i, at + j] * memory.weights[j, index]
                for lag in range(min(lags, position)):
                    copy(A[k, :, lag * n :], block)
                    copy(cross[:, (latest - lag) % depth * n :], columns)
                    newest += np.dot(columns, block.T, piece)
                still += 1
                for i in range(n):
                    if not abs(newest[i, i] - P[latest * n + i, latest * n + i]) <= 1e-15 * newest[i, i]:
                        still = 0
                latest = (latest + 1) % depth
                for i in range(n):
                    for j in range(n):
                        cross[i, latest * n + j] = (newest[i, j] + newest[j, i]) / 2
                for i in range(n):
                    for j in range(size):
                        P[latest * n + i, j] = P[j, latest * n + i] = cross[i, j]
            for i in range(n):
                variances[runs[2, run] + position, i] = P[latest * n + i, latest * n + i]

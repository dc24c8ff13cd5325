"""The M-step for C, D and R: one ridge regression on the states and inputs for each channel."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from engine.data.series import Array
from engine.em.expectation import Sums
from engine.em.panel import Panel
from engine.em.parameters import Parameters, Penalty
from engine.numerics.compiled import kernel
from engine.numerics.kalman.information import triangle

# Keeps a Newton step finite where a channel's steps cannot tell the inputs apart. The optimum does not move.
_DAMPING = 1e-12


@dataclass(frozen=True)
class _Ridge:
    """The term weight · ‖rootᵀ c‖² in a channel's squared error, for its loadings c."""

    weights: Array  # (p,) 2 λ₂ r
    root: Array  # (d + m, d) L, and zeros for the inputs

    @property
    def metric(self) -> Array:
        return self.root @ self.root.T

    def of(self, loadings: Array) -> Array:
        reported = loadings @ self.root
        return self.weights * np.einsum("ij,ij->i", reported, reported)


def update_channels(
    panel: Panel, sums: Sums, penalty: Penalty, old: Parameters, new: Parameters, gradient: Parameters
) -> None:
    """Write the next loadings and noise into `new`, and the objective's slope in them into `gradient`."""
    noise, counts = np.exp(old.log_noise), panel.schedule.counts
    ridge = None
    if penalty.ridge is not None:
        ridge = _Ridge(2 * penalty.ridge * noise, np.vstack([old.L, np.zeros_like(old.B.T)]))
    with panel.threaded():
        _newton_steps(panel, sums, ridge, old.loadings, gradient.loadings, new.loadings)
    squares = panel.squares + penalty.squares
    before, after = _take_steps(old.loadings, sums.data, squares, noise, gradient.loadings, new.loadings)
    if ridge is not None:
        before -= ridge.of(old.loadings)
        after -= ridge.of(new.loadings)
    new.log_noise[:] = np.fmax(np.log(after / counts), penalty.log_floor)
    gradient.log_noise[:] = 0.5 * (counts - before / noise)
    gradient.log_noise[np.maximum(old.log_noise, new.log_noise) <= penalty.log_floor + 1e-9] = 0.0


def _newton_steps(
    panel: Panel, sums: Sums, ridge: _Ridge | None, old: Array, slope: Array, step: Array
) -> None:
    """Fill in the slope of half of each channel's penalised squared error, and the step that makes it zero."""
    width = old.shape[1]
    if len(panel.schedule.gappy) < panel.channels:
        _shared_steps(sums.complete, sums.data, ridge, old, slope, step)
    if sums.by_pattern is None:
        return
    rows, columns, _ = triangle(width)
    for channels, seen in panel.schedule.gappy_blocks(len(rows)):
        packed = seen.T @ sums.by_pattern
        if ridge is not None:
            packed += ridge.weights[channels, None] * ridge.metric[rows, columns]
        slope[channels], step[channels] = _own_steps(packed, sums.data[channels], old[channels])


def _shared_steps(S: Array, data: Array, ridge: _Ridge | None, old: Array, slope: Array, step: Array) -> None:
    """Channels without gaps share S, so one decomposition serves all, whatever their ridge."""
    np.matmul(old, S, out=slope)
    slope -= data
    if ridge is None:
        np.matmul(slope, -np.linalg.inv(S), out=step)
        return
    np.matmul(old, ridge.metric, out=step)
    step *= ridge.weights[:, None]
    slope += step
    values, vectors = linalg.eigh(ridge.metric, S, check_finite=False)
    values[: len(S) - ridge.root.shape[1]] = 0.0
    turned = slope @ vectors
    turned /= 1 + ridge.weights[:, None] * np.maximum(values, 0)
    np.matmul(turned, -vectors.T, out=step)


@kernel
def _own_steps(packed: Array, data: Array, loadings: Array) -> tuple[Array, Array]:
    """The slopes and steps of channels that each have their own S. Its Cholesky factor overwrites it."""
    count, width = loadings.shape
    slope, step = np.empty((count, width)), np.empty((count, width))
    for channel in range(count):
        S, c, g, x = packed[channel], loadings[channel], slope[channel], step[channel]
        for i in range(width):
            line = i * (i + 1) // 2
            g[i] = S[line + i] * c[i] - data[channel, i]
            for j in range(i):
                g[i] += S[line + j] * c[j]
                g[j] += S[line + j] * c[i]
        for i in range(width):
            line = i * (i + 1) // 2
            damping = _DAMPING * (S[line + i] + 1)
            for j in range(i + 1):
                other = j * (j + 1) // 2
                total = S[line + j]
                for k in range(np.uint64(j)):
                    total -= S[np.uint64(line) + k] * S[np.uint64(other) + k]
                S[line + j] = total / S[other + j] if j < i else np.sqrt(abs(total) + damping)
            total = -g[i]
            for j in range(i):
                total -= S[line + j] * x[j]
            x[i] = total / S[line + i]
        for i in range(width - 1, -1, -1):
            line = i * (i + 1) // 2
            x[i] /= S[line + i]
            for j in range(i):
                x[j] -= S[line + j] * x[i]
    return slope, step


@kernel
def _take_steps(
    old: Array, data: Array, squares: Array, noise: Array, slope: Array, step: Array
) -> tuple[Array, Array]:
    """Each channel's expected squared error, with its ridge, before and after its step.

    In the same pass, `step` becomes the new loadings, and `slope` that of the objective.
    """
    before, after = np.empty(len(old)), np.empty(len(old))
    for channel in range(len(old)):
        error = change = 0.0
        precision = 1 / noise[channel]
        for i in range(old.shape[1]):
            error += old[channel, i] * (slope[channel, i] - data[channel, i])
            change += step[channel, i] * slope[channel, i]
            step[channel, i] += old[channel, i]
            slope[channel, i] *= precision
        before[channel] = squares[channel] + error
        after[channel] = before[channel] + change
    return before, after

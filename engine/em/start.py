"""The first parameters: the data's principal components as states, and a VAR on them; or an earlier model's."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.em.expectation import run_filter, sums_of
from engine.em.maximisation import maximise, partial_out
from engine.em.panel import Panel
from engine.em.parameters import Layout, Parameters, Penalty
from engine.em.problem import Problem
from engine.em.rotation import sparsest_rotation
from engine.models import Model, StateSpaceModel
from engine.numerics.kalman.backward import PREDICTED, SMOOTHED

_SPARE_COMPONENTS = 10
_PASSES = 4
_LAGS = 3
_LARGEST_ENTRY = 10.0


@dataclass(frozen=True)
class Start:
    parameters: Parameters
    lambda_max: float  # from here on the lasso for A is zero, however the starting states are rotated


def start(
    panel: Panel, states: int, penalty: Penalty, seed: int, random: np.random.Generator | None
) -> Start:
    """One M-step, with no l1 weight, that takes the components for smoothed states. `random` reweighs them."""
    with panel.threaded():
        components = components_of(panel, states, seed)
    if random is not None:
        components *= random.lognormal(size=components.shape[1])
    scores = _with_delays(panel, _most_telling(panel, components, states), states)
    # Some doubt about the states keeps Q and R away from zero, which EM could not leave.
    table = np.zeros((1, 2, states, states))
    table[0, SMOOTHED] = 0.1 * min(1, states / panel.channels) * np.eye(states)
    sums = sums_of(panel, scores, table, np.zeros(len(scores), dtype=np.int64))
    layout = Layout(panel.channels, states, panel.u.shape[1])
    blank = Parameters(layout, np.zeros(layout.size))
    blank.L[:] = blank.U[:] = np.eye(states)
    first = maximise(panel, sums, penalty, blank, 0.0).target
    _, cross, _ = partial_out(sums.gram, states)[1]
    lambda_max = float(np.linalg.norm(first.L_inverse @ cross @ first.L_inverse.T, 2))
    return Start(first, lambda_max)


def resumed(problem: Problem, model: Model | None, states: int, penalty: Penalty) -> Parameters | None:
    """An earlier `em` model in the panel's units. None for another kind, or another number of states."""
    if not isinstance(model, StateSpaceModel) or not np.array_equal(model.Q, np.eye(states)):
        return None
    panel, spread = problem.panel, problem.y.spread
    layout, unmixing = Layout(panel.channels, states, panel.u.shape[1]), np.linalg.pinv(panel.mixing).T

    def with_unit(unit: Array) -> Parameters:
        """For the state x = z / unit, where z is the model's."""
        found = Parameters(layout, np.zeros(layout.size))
        found.A[:], found.L[:], found.U[:] = model.A * unit / unit[:, None], np.diag(1 / unit), np.eye(states)
        found.C[:], found.initial[:] = model.C * unit / spread[:, None], model.initial_state / unit
        found.log_noise[:] = np.maximum(np.log(model.R.diagonal() / spread**2), penalty.log_floor)
        if model.B is not None and model.D is not None:
            B, D = model.B, model.D
            if problem.has_intercept:
                B = np.column_stack([B, np.zeros(states) if model.intercept is None else model.intercept])
                D = np.column_stack([D, model.mean - problem.y.mean])
            found.B[:], found.D[:] = B @ unmixing / unit[:, None], D @ unmixing / spread[:, None]
        found.reported_A = model.A.copy()
        return found

    # The iterations expect states whose spread is near 1.
    forward = run_filter(panel, with_unit(np.ones(states)))
    doubt = forward.table[forward.entry[-1], PREDICTED].diagonal()
    found = with_unit(np.sqrt((forward.predicted**2).mean(axis=0) + doubt))
    return rotated(found) if penalty.l1 and model.A.all() else found


def rotated(dense: Parameters, random: np.random.Generator | None = None) -> Parameters:
    """Much the same model, with the states rotated to suit an l1 penalty.

    Unpenalised, a state's noise may all but vanish, and A be huge where Q = I. Such a state gets some noise back.
    """
    Q, turned = dense.L @ dense.L.T, Parameters(dense.layout, dense.vector.copy())
    A = dense.reported_A
    for noise in np.logspace(-10, 0, 11):
        if np.abs(A).max() <= _LARGEST_ENTRY:
            break
        turned.L[:] = np.linalg.cholesky(Q + noise * np.eye(len(Q)))
        A = dense.U.T @ np.linalg.solve(turned.L, dense.A @ turned.L) @ dense.U
    turned.U[:] = dense.U @ sparsest_rotation(A, random)
    return turned


def components_of(panel: Panel, count: int, seed: int) -> Array:
    """Principal components of what the inputs leave, in units of the noise, with some to spare.

    Each pass of subspace iteration weighs the channels by their noise so far. Unweighted, a weak state loses its
    place to the noise of a single channel, and EM starts beside a saddle.
    """
    width = min(count + _SPARE_COMPONENTS, panel.channels)
    loadings: Array = np.random.default_rng(seed).standard_normal((panel.channels, width))
    squares: Array = panel.squares / panel.rows
    if panel.u.size:
        squares -= ((panel.transposed_times(panel.u) / panel.rows) ** 2).sum(axis=1)
    noise: Array = np.ones(panel.channels)
    for passes_left in reversed(range(_PASSES)):
        scores = panel.times(loadings, noise**-0.5)
        scores -= panel.u @ panel.mean_products(panel.u, scores)
        scores = panel.whitened(scores)
        loadings = panel.transposed_times(scores)
        loadings /= (panel.rows * np.sqrt(noise))[:, None]
        values, vectors = np.linalg.eigh(loadings.T @ loadings)
        if passes_left and count < len(values):
            shares = (loadings @ vectors[:, -count:]) ** 2
            earlier, noise = (
                noise,
                _left_out(squares, noise * shares.sum(axis=1), shares @ (1 / values[-count:])),
            )
            loadings *= np.sqrt(earlier / noise)[:, None]
        loadings /= np.linalg.norm(loadings, axis=0)
    return scores @ (vectors * np.sqrt(np.maximum(values, 0)))


def _left_out(squares: Array, explained: Array, leverage: Array) -> Array:
    """Each channel's mean squared error, had the components been made of the other channels alone."""
    error = (squares - explained) / np.maximum(1 - leverage, 1e-6) ** 2
    return np.maximum(np.minimum(error, squares), 1e-4 * squares.max() + 1e-12)


def _most_telling(panel: Panel, components: Array, count: int) -> Array:
    """Up to `count` combinations that stand out of the noise, by their variance or by their autocovariances."""
    strength = np.diag(np.maximum(panel.mean(components**2) - 1, 0) ** 2)
    delayed = components
    for _ in range(_LAGS):
        delayed = _delayed(panel, delayed)
        autocovariance = panel.mean_products(components, delayed)
        strength += autocovariance @ autocovariance.T + autocovariance.T @ autocovariance
    scores = components @ np.linalg.eigh(strength).eigenvectors[:, -count:]
    scores = panel.whitened(scores)
    return scores * np.where(panel.mean(scores**3) < 0, -1.0, 1.0)


def _with_delays(panel: Panel, scores: Array, states: int) -> Array:
    """Where there are more states than components, the rest start as the components' past values."""
    blocks = [scores if scores.size else np.zeros((len(scores), states))]
    while len(blocks) * blocks[0].shape[1] < states:
        blocks.append(_delayed(panel, blocks[-1]))
    return np.ascontiguousarray(np.hstack(blocks)[:, :states])


def _delayed(panel: Panel, rows: Array) -> Array:
    delayed = np.roll(rows, 1, axis=0)
    delayed[panel.offsets[:-1]] = 0.0
    return delayed

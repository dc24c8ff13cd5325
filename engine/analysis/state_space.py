"""Predictions and draws from a state-space model. `kinds.Kind` says what each function gives."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from engine.analysis.moments import Moments, Smoothing, centred_inputs, input_variance
from engine.analysis.sampling import first_stretches, heads, up_to
from engine.data.series import Array, Data, Indices, read_only, row_offsets, row_steps
from engine.data.stretches import Stretches
from engine.models import StateSpaceModel, dense_noise, mean_at
from engine.numerics.compiled import kernel
from engine.numerics.kalman import state_space as kalman
from engine.numerics.kalman.predictor import predictor_matrix, propagate, steady_errors
from engine.numerics.kalman.square_root import root

# A free run starts from the first state that this many steps imply.
_STEPS_FOR_FIRST_STATE = 1000


def given_steps(model: StateSpaceModel) -> int:
    outputs, states = model.C.shape
    return -(-states // outputs)


def numbers_needed(model: StateSpaceModel, data: Data, horizon: int) -> int:
    p, d = model.C.shape
    responses = min(data.steps, _STEPS_FOR_FIRST_STATE) * d * (4 * p + 2 * d) if model.inputs else 0
    return len(data.y) * (5 * p + 8 * d) + 13 * _covariances(data) * d * d + responses


def numbers_to_smooth(model: StateSpaceModel, data: Data) -> int:
    p, d = model.C.shape
    if not sparse.issparse(model.R) and data.missing_y.any():
        d += p  # correlated noise joins the state
    return len(data.y) * (5 * p + 8 * d) + 20 * _covariances(data) * d * d


def sample(model: StateSpaceModel, data: Data, rows: int) -> Stretches:
    return first_stretches(data, rows)


def one_step(
    model: StateSpaceModel, data: Data, stretches: Stretches, columns: Indices, quick: bool = False
) -> Moments:
    if quick and model.K is not None and len(data.lengths) == 1 and model.mean.ndim == 1:
        steady = _steady(model, model.K, data.y[: stretches.lengths[0]], data.u[: stretches.lengths[0]])
        if np.isfinite(steady.sum()):
            return Moments(steady.take(columns, axis=1), np.ones((len(steady), len(columns))))
    data = heads(data, stretches)
    return _outputs(model, data, _filtered(model, data).predicted, columns)


def ahead(model: StateSpaceModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    states, drive = _filtered(model, data).predicted, _drive(model, data.u)
    for horizon in range(1, horizons[-1] + 1):
        if horizon > 1:
            # Each row takes over from the one before. What crosses a seam is too early to count.
            states = kalman.Moments(
                np.roll(states.means @ model.A.T + drive, 1, axis=0),
                model.A @ states.covariances @ model.A.T + model.Q,
                np.roll(states.index, 1),
            )
        if horizon in horizons:
            yield _outputs(model, data, states, slice(None))


def free_run(model: StateSpaceModel, data: Data) -> Moments:
    beginning = up_to(data, _STEPS_FOR_FIRST_STATE)
    states = _own(model, kalman.smooth_states(*_with_known_inputs(model, beginning)).smoothed)
    rows = beginning.offsets[:-1]
    first = kalman.Moments(states.means[rows], states.covariances, states.index[rows])
    if model.inputs:
        first = replace(first, means=_best_first_states(model, beginning, first.means))
    return _run_on(model, first, np.zeros_like(data.lengths), data.lengths, data.u)


def forecast(model: StateSpaceModel, data: Data, inputs: Array) -> Moments:
    count, horizon, width = inputs.shape
    u = inputs.reshape(count * horizon, width)
    return _run_on(model, _filtered(model, data).final, data.lengths, np.full(count, horizon), u)


def log_likelihood(model: StateSpaceModel, data: Data) -> float:
    return _filtered(model, data).log_likelihood


def smooth(model: StateSpaceModel, data: Data) -> Smoothing:
    cells, p = kalman.smooth_cells(*_with_known_inputs(model, data)), len(model.C)
    states = _own(model, cells.states)
    return Smoothing(
        Moments(cells.values[:, :p], cells.variances[:, :p]), Moments(states.means, states.variances())
    )


def simulate(model: StateSpaceModel, inputs: Array, random: np.random.Generator | None) -> Array:
    (count, steps, width), (p, d) = inputs.shape, model.C.shape
    u = inputs.reshape(count * steps, width)
    first, drive = np.tile(model.initial_state, (count, 1)), _drive(model, u)
    values = _baseline(model, np.tile(np.arange(steps), count), u, slice(None))
    if random is not None:
        first += random.standard_normal((count, d)) @ root(model.initial_covariance).T
        draws = random.standard_normal((count * steps, d + p))
        if sparse.issparse(model.R) and model.S is None:
            w, v = draws[:, :d] @ root(model.Q).T, draws[:, d:] * np.sqrt(model.R.diagonal())
        else:
            R, S = dense_noise(model)
            w, v = np.hsplit(draws @ root(np.block([[model.Q, S], [S.T, R]])).T, [d])
        drive, values = drive + w, values + v
    states = _run_states(model.A, first, np.full(count, steps), drive)
    return (states @ model.C.T + values).reshape(count, steps, p)


def impulse(model: StateSpaceModel, horizon: int, start: int, of_inputs: bool) -> Array:
    p, d = model.C.shape
    sources: Array = np.eye(d)
    if of_inputs:
        sources = np.zeros((len(model.inputs), d)) if model.B is None else model.B.T
    length = horizon + 1 - of_inputs  # an input reaches the state one step later
    states = _run_states(
        model.A, sources, np.full(len(sources), length), np.zeros((len(sources) * length, d))
    )
    response = np.zeros((horizon + 1, p, len(sources)))
    response[int(of_inputs) :] = (states @ model.C.T).reshape(len(sources), length, p).transpose(1, 2, 0)
    if of_inputs and model.D is not None:
        response[0] = model.D
    return response


def _covariances(data: Data) -> int:
    """How many distinct ones to expect. They settle within some hundreds of steps, unless gaps stir them."""
    return min(len(data.y), 500 * (1 + int(data.missing_y.sum() + data.missing_u.sum())))


def _drive(model: StateSpaceModel, u: Array) -> Array:
    drive = np.zeros((len(u), len(model.A))) if model.B is None else centred_inputs(model, u) @ model.B.T
    return drive if model.intercept is None else drive + model.intercept


def _baseline(model: StateSpaceModel, steps: Indices, u: Array, columns: Indices | slice) -> Array:
    mean = mean_at(model.mean[..., columns], steps)
    return mean if model.D is None else mean + centred_inputs(model, u) @ model.D[columns].T


def _outputs(model: StateSpaceModel, data: Data, states: kalman.Moments, columns: Indices | slice) -> Moments:
    C = model.C[columns]
    mean, variance = states.means @ C.T, states.variances(C)
    mean += _baseline(model, row_steps(data.lengths), data.u, columns)
    variance += model.R.diagonal()[columns]
    if model.D is not None and data.missing_u.any():
        variance += input_variance(model, data) @ model.D[columns].T ** 2
    return Moments(mean, variance)


def _steady(model: StateSpaceModel, K: Array, y: Array, u: Array) -> Array:
    """The steady predictor's outputs over one series. A gap makes them NaN."""
    AB = model.A if model.B is None else np.hstack([model.A, model.B])
    CD = model.C if model.D is None else np.hstack([model.C, model.D])
    predictor = predictor_matrix(AB, CD, K, 0.0 if model.intercept is None else model.intercept, 0.0)
    rows = np.hstack([u if model.input_mean is None else u - model.input_mean, y - model.mean])
    return y - steady_errors(predictor, rows, model.initial_state)


def _filtered(model: StateSpaceModel, data: Data) -> kalman.Filtered:
    larger, completed = _with_known_inputs(model, data)
    found = kalman.filter_states(larger, completed)
    if larger is model:
        return found
    # Each input that is known was read as a zero error, whose density is no part of the data's.
    known = (len(data.u) - data.missing_u)[data.missing_u > 0].sum()
    moments = (_own(model, part) for part in (found.predicted, found.filtered, found.final))
    return kalman.Filtered(found.log_likelihood + known * np.log(2 * np.pi) / 2, *moments)


def _with_known_inputs(model: StateSpaceModel, data: Data) -> tuple[StateSpaceModel, Data]:
    """Give each input with gaps an error, of the input's spread, that is read as 0 where the input is known.

    The errors join the state and their readings join the outputs, so the filter widens over the gaps.
    """
    gappy = np.flatnonzero(data.missing_u)
    if not len(gappy):
        return model, data
    u, absent, extra = centred_inputs(model, data.u), np.isnan(data.u[:, gappy]), len(gappy)
    spread = np.sqrt(input_variance(model, data).max(axis=0)[gappy])
    (p, d), identity, (R, S) = model.C.shape, np.eye(extra), dense_noise(model)
    B = np.zeros((d, u.shape[1])) if model.B is None else model.B
    D = np.zeros((p, u.shape[1])) if model.D is None else model.D
    below = [(0, extra), (0, 0)]
    larger = replace(
        model,
        A=np.pad(np.hstack([model.A, B[:, gappy] * spread]), below),
        B=np.pad(B, below),
        C=np.block([[model.C, D[:, gappy] * spread], [np.zeros((extra, d)), identity]]),
        D=np.pad(D, below),
        Q=linalg.block_diag(model.Q, identity),
        R=np.pad(R, (0, extra)),
        S=np.pad(S, (0, extra)),
        mean=np.concatenate([model.mean, np.zeros((*model.mean.shape[:-1], extra))], axis=-1),
        input_mean=None,
        intercept=None if model.intercept is None else np.pad(model.intercept, (0, extra)),
        initial_state=np.pad(model.initial_state, (0, extra)),
        initial_covariance=linalg.block_diag(model.initial_covariance, identity),
    )
    names = (*data.variables, *(data.inputs[index] for index in gappy))
    return larger, Data(np.hstack([data.y, np.where(absent, np.nan, 0)]), u, data.lengths, names, data.inputs)


def _own(model: StateSpaceModel, states: kalman.Moments) -> kalman.Moments:
    """Without whatever `_with_known_inputs` added."""
    d = len(model.A)
    return kalman.Moments(states.means[:, :d], states.covariances[:, :d, :d], states.index)


def _best_first_states(model: StateSpaceModel, data: Data, first: Array) -> Array:
    """Each series' `first` state, moved to where its free run fits best, as system identification has it."""
    response = impulse(model, data.steps - 1, 0, of_inputs=False) / model.scale[:, None]
    if not np.isfinite(response).all():
        return first
    outputs = _run_states(model.A, first, data.lengths, _drive(model, data.u)) @ model.C.T
    errors = (data.y - outputs - _baseline(model, row_steps(data.lengths), data.u, slice(None))) / model.scale
    shifts = []
    for begin, end in pairwise(data.offsets.tolist()):
        seen = np.isfinite(errors[begin:end])
        shifts.append(np.linalg.lstsq(response[: end - begin][seen], errors[begin:end][seen])[0])
    return first + shifts


def _run_on(
    model: StateSpaceModel, first: kalman.Moments, steps: Indices, lengths: Indices, u: Array
) -> Moments:
    """The outputs over `lengths` steps from each series' `first` state, which is at `steps`."""
    positions = row_steps(lengths)
    mean = _run_states(model.A, first.means, lengths, _drive(model, u)) @ model.C.T
    mean += _baseline(model, np.repeat(steps, lengths) + positions, u, slice(None))
    distinct, run_of = np.unique(first.index, return_inverse=True)
    longest = np.zeros_like(distinct, dtype=np.int64)
    np.maximum.at(longest, run_of, lengths)
    offsets, variances = row_offsets(longest), np.empty((longest.sum(), len(model.C)))
    A, C, Q = read_only(model.A), read_only(model.C), read_only(model.Q)
    for index, (begin, end) in zip(distinct, pairwise(offsets), strict=True):
        _run_variances(variances[begin:end], A, C, Q, np.array(first.covariances[index], order="C"))
    variances += model.R.diagonal()
    return Moments(mean, variances[np.repeat(offsets[run_of], lengths) + positions])


def _run_states(A: Array, first: Array, lengths: Indices, drive: Array) -> Array:
    states, A, drive = np.empty_like(drive), read_only(A), read_only(drive)
    for start, (begin, end) in zip(first, pairwise(row_offsets(lengths).tolist()), strict=True):
        states[begin:end] = propagate(A, drive[begin : end - 1], start)
    return states


@kernel
def _run_variances(variances: Array, A: Array, C: Array, Q: Array, P: Array) -> None:
    """The diagonal of C P Cᵀ at each step, as P ← A P Aᵀ + Q."""
    p, d = C.shape
    seen, half, following, settled = np.empty((p, d)), np.empty((d, d)), np.empty((d, d)), False
    for step in range(len(variances)):
        if settled:
            for i in range(p):
                variances[step, i] = variances[step - 1, i]
            continue
        np.dot(C, P, seen)
        for i in range(p):
            total = 0.0
            for j in range(d):
                total += seen[i, j] * C[i, j]
            variances[step, i] = 0.0 if total < 0 else total
        np.dot(A, P, half)
        np.dot(half, A.T, following)
        settled = True
        for i in range(d):
            for j in range(d):
                value = following[i, j] + Q[i, j]
                settled &= abs(value - P[i, j]) <= 1e-15 * np.sqrt(P[i, i] * P[j, j])
                P[i, j] = value

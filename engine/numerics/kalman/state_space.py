"""The exact Kalman filter and smoother for any StateSpaceModel, with gaps cell by cell.

Everything is in the data's units and by stacked row. To forecast, append rows of NaN: their predicted moments
are the forecast. The model's `inflation` is not applied here.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from engine.data.series import Array, Data, Indices, listed, row_steps
from engine.errors import InputError
from engine.models import StateSpaceModel, dense_noise, mean_at
from engine.numerics.kalman import backward, information, square_root
from engine.numerics.kalman.backward import FILTERED, LAGGED, NEXT, PREDICTED, SMOOTHED, Forward
from engine.numerics.kalman.schedule import Schedule, plan

_FEW_CHANNELS = 32  # a step of the square-root filter costs their cube


@dataclass(frozen=True)
class Moments:
    """A Gaussian state for each row. Rows share a covariance once it has settled, and across like series."""

    means: Array  # (rows, d)
    covariances: Array  # (distinct, d, d)
    index: Indices  # (rows,) into `covariances`

    def variances(self, C: Array | None = None) -> Array:
        """(rows, d) the variance of each state or, given C (p, d), (rows, p) that of each entry of C x."""
        if C is None:
            return np.maximum(np.einsum("kii->ki", self.covariances), 0)[self.index]
        distinct = np.empty((len(self.covariances), len(C)))
        height = max(1, (1 << 20) // C.size)
        for first in range(0, len(distinct), height):
            block = slice(first, first + height)
            distinct[block] = np.einsum("kij,ij->ki", C @ self.covariances[block], C)
        return np.maximum(distinct, 0)[self.index]


@dataclass(frozen=True)
class Filtered:
    log_likelihood: float
    predicted: Moments  # x[t] given the steps before t
    filtered: Moments  # x[t] given the steps up to t
    final: Moments  # one row for each series: the state one step past its end


@dataclass(frozen=True)
class Smoothed(Filtered):
    smoothed: Moments  # x[t] given the whole series
    lagged: Array  # (distinct, d, d) cov(x[t], x[t+1]) by `smoothed.index`; zero at a series' last step


@dataclass(frozen=True)
class Cells:
    values: Array  # (rows, p) the data, with each gap at its mean given the whole series
    variances: Array  # (rows, p) zero where observed
    states: Moments  # smoothed


def filter_states(model: StateSpaceModel, data: Data) -> Filtered:
    return _filtered(_forward(model, data, _schedule(data)), data, rooted=not _is_wide(model))


def smooth_states(model: StateSpaceModel, data: Data) -> Smoothed:
    schedule, rooted = _schedule(data), not _is_wide(model)
    forward = _forward(model, data, schedule)
    back = backward.smooth(forward, schedule)
    shift, covariances, lagged = back.means, back.table[:, SMOOTHED], back.table[:, LAGGED]
    if rooted:
        source = np.empty(len(back.table), dtype=np.int64)
        source[back.entry] = forward.entry
        U, U_next = forward.table[source, PREDICTED], forward.table[source, NEXT]
        shift, covariances, lagged = _unwhiten(forward, shift), U @ covariances @ U.mT, U @ lagged @ U_next.mT
    smoothed = Moments(forward.predicted + shift, covariances, back.entry)
    return Smoothed(**vars(_filtered(forward, data, rooted)), smoothed=smoothed, lagged=lagged)


def smooth_cells(model: StateSpaceModel, data: Data) -> Cells:
    """Fill the gaps. Where noises are correlated, the other cells also tell of a missing cell's noise."""
    d, missing = len(model.A), np.isnan(data.y)
    whole = model if _is_wide(model) or not missing.any() else with_noise_as_state(model)
    states = smooth_states(whole, data).smoothed
    values = np.where(missing, states.means @ whole.C.T + baseline(model, data), data.y)
    variances = np.where(missing, states.variances(whole.C) + whole.R.diagonal(), 0.0)
    return Cells(values, variances, Moments(states.means[:, :d], states.covariances[:, :d, :d], states.index))


def baseline(model: StateSpaceModel, data: Data) -> Array:
    """What y is expected to be when the state is zero: mean + D u, to broadcast against (rows, p)."""
    mean = mean_at(model.mean, row_steps(data.lengths))
    return mean if model.D is None else mean + _inputs(model, data) @ model.D.T


def needs_square_roots(model: StateSpaceModel) -> bool:
    """Whether one of a few channels has so little noise that the information form would lose half its digits."""
    return len(model.C) <= _FEW_CHANNELS and bool(
        (1e6 * model.R.diagonal() < np.einsum("ij,ij->i", model.C @ model.Q, model.C)).any()
    )


def _schedule(data: Data) -> Schedule:
    return plan(data.y, data.lengths, complete=not data.missing_y.any())


def _is_wide(model: StateSpaceModel) -> bool:
    """Whether the information form applies, whose cost is linear in the channels."""
    if not sparse.issparse(model.R) or model.S is not None or model.R.diagonal().min() <= 0:
        return False
    if needs_square_roots(model):
        return False
    spectra = np.linalg.eigvalsh(np.stack([model.Q, model.initial_covariance]))
    return bool(spectra.min() > 1e-6 * spectra.max())


def _inputs(model: StateSpaceModel, data: Data) -> Array:
    if gappy := [data.inputs[index] for index in np.flatnonzero(data.missing_u)]:
        raise InputError(f"The input {listed(gappy)} has missing cells. Give inputs a value at every step.")
    return data.u if model.input_mean is None else data.u - model.input_mean


def _forward(model: StateSpaceModel, data: Data, schedule: Schedule) -> Forward:
    A, C, Q, mean, covariance = (
        np.array(part, dtype=np.float64, order="C")
        for part in (model.A, model.C, model.Q, model.initial_state, model.initial_covariance)
    )
    y = data.y - baseline(model, data)
    drive = np.zeros((len(y), len(A)))
    if model.B is not None:
        drive += _inputs(model, data) @ model.B.T
    if model.intercept is not None:
        drive += model.intercept
    if _is_wide(model):
        evidence = _evidence(y, C, model.R.diagonal(), schedule)
        return information.run_filter(A, Q, mean, covariance, drive, evidence, schedule)
    R, S = dense_noise(model)
    return square_root.run_filter(A, C, np.block([[R, S.T], [S, Q]]), mean, covariance, drive, y, schedule)


def _evidence(y: Array, C: Array, r: Array, schedule: Schedule) -> information.Evidence:
    """Overwrites y."""
    spread = np.sqrt(r)
    y /= spread
    if len(schedule.gappy):
        y[np.isnan(y)] = 0.0
    whitened = C / spread[:, None]
    deviance = float(np.vdot(y, y) + schedule.counts @ np.log(2 * np.pi * r))
    return information.Evidence(information.pattern_products(whitened, schedule), y @ whitened, deviance)


def _filtered(forward: Forward, data: Data, rooted: bool) -> Filtered:
    last = data.offsets[1:] - 1
    ends, end_index = np.unique(forward.entry[last], return_inverse=True)
    before, after = forward.table[:, PREDICTED], forward.table[:, FILTERED]
    shift, final = forward.correction, forward.table[ends, NEXT]
    if rooted:
        shift = _unwhiten(forward, shift)
        before, after, final = before @ before.mT, before @ after @ before.mT, final @ final.mT
    return Filtered(
        forward.log_likelihood,
        Moments(forward.predicted, before, forward.entry),
        Moments(forward.predicted + shift, after, forward.entry),
        Moments(forward.following[last], final, end_index),
    )


def _unwhiten(forward: Forward, z: Array) -> Array:
    """U z for each row, a column at a time so as not to hold a matrix for each."""
    shift = np.zeros_like(z)
    for column in range(z.shape[1]):
        shift += forward.table[forward.entry, PREDICTED, :, column] * z[:, column, None]
    return shift


def with_noise_as_state(model: StateSpaceModel) -> StateSpaceModel:
    """The same model with the state (x, e), where v = Z e and e ~ N(0, I), so that y has no noise of its own."""
    (p, d), (R, S) = model.C.shape, dense_noise(model)
    Z = square_root.root(R)
    shared = linalg.lstsq(Z / (unit := np.abs(Z).max(axis=1, keepdims=True) + 1e-300), S.T / unit, 1e-7)[0].T

    def padded(rows: Array | None) -> Array | None:
        return None if rows is None else np.concatenate([rows, np.zeros((p, *rows.shape[1:]))])

    return replace(
        model,
        A=np.block([[model.A, shared], [np.zeros((p, d + p))]]),
        B=padded(model.B),
        C=np.hstack([model.C, Z]),
        Q=linalg.block_diag(model.Q - shared @ shared.T, np.eye(p)),
        R=np.zeros((p, p)),
        S=None,
        intercept=padded(model.intercept),
        initial_state=np.append(model.initial_state, np.zeros(p)),
        initial_covariance=linalg.block_diag(model.initial_covariance, np.eye(p)),
    )

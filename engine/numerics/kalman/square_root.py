"""The Kalman filter for any noise: R dense or nearly singular, S ≠ 0, Q singular.

It carries a root U of the predicted covariance, with x = prediction + U z and z ~ N(0, I). With (Z_v; Z_w) a
root of the noises' joint covariance, one orthogonal transformation a step turns

    y[t]      C U  Z_v            F   0    0
    x[t+1]    A U  Z_w    into    K   U'   0
    z[t]      I    0              Θ₁  Θ₂   Θ₃

whose columns stand for the whitened innovation, z[t+1], and what no later step reveals. No covariance is ever
subtracted or inverted, so all stay positive. In the table, PREDICTED and NEXT hold the roots U and U'.
"""

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel
from engine.numerics.kalman.backward import FILTERED, GAIN, NEXT, PREDICTED, REMAINDER, Forward
from engine.numerics.kalman.schedule import Schedule
from engine.numerics.small import SETTLED, copy, doubled

# No channel is taken to be more exact than this share of its signal's spread.
_FINEST = 1e-12


def run_filter(
    A: Array,
    C: Array,
    noise: Array,
    mean: Array,
    covariance: Array,
    drive: Array,
    y: Array,
    schedule: Schedule,
) -> Forward:
    """Filter y from x[0] ~ N(mean, covariance). `noise` is the joint covariance of (v, w)."""
    p = len(C)
    signal = np.einsum("ij,ij->i", C @ (covariance + noise[p:, p:]), C)
    floor = np.maximum(_FINEST**2 * signal, 1e-280)
    noise_root = root(noise + np.diag(np.append(floor, np.zeros(len(A)))))
    walk = (schedule.pattern, schedule.firsts, schedule.cohorts)
    return Forward(*_filter(np.vstack([C, A]), noise_root, mean, root(covariance), drive, y, *walk))


def root(covariance: Array) -> Array:
    """Z with Z Zᵀ = `covariance`, whatever the units of its variables, and even if it is singular."""
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    unit = np.where(spread > 0, spread, 1.0)
    values, vectors = np.linalg.eigh(covariance / unit / unit[:, None])
    return np.ascontiguousarray(spread[:, None] * vectors * np.sqrt(np.maximum(values, 1e-16)))


@kernel
def _filter(
    system: Array,
    noise: Array,
    mean: Array,
    start: Array,
    drive: Array,
    y: Array,
    pattern: Indices,
    firsts: Indices,
    cohorts: Indices,
) -> tuple[float, Array, Array, Array, Array, Indices]:
    (rows, p), size = y.shape, len(mean)
    predicted, following, correction = np.empty((rows, size)), np.empty((rows, size)), np.empty((rows, size))
    table: Array = np.empty((32, 5, size, size))
    used, entry = 0, np.empty(rows, np.int64)
    array, U = np.empty((p + 2 * size, p + 2 * size)), np.empty((size, size))
    channels, innovation = np.empty(p, np.int64), np.empty(p)
    log_likelihood, constant, seen = 0.0, 0.0, 0
    for cohort in range(len(cohorts)):
        first, settled = firsts[cohorts[cohort, 0]], False
        copy(start, U)
        for step in range(cohorts[cohort, 2]):
            if not (settled and pattern[first + step] == pattern[first + step - 1]):
                if used == len(table):
                    table = doubled(table)
                seen = _lay_out(system, noise, U, y[first + step], channels, array)
                _triangularise(array, seen + size, seen + 2 * size)
                settled = _record(array, seen, noise, U, table[used])
                constant = 0.5 * seen * np.log(2 * np.pi)
                for i in range(seen):
                    constant += np.log(array[i, i])
                used += 1
            for member in range(cohorts[cohort, 0], cohorts[cohort, 1]):
                row = firsts[member] + step
                entry[row] = used - 1
                log_likelihood -= constant
                for i in range(size):
                    predicted[row, i] = following[row - 1, i] if step else mean[i]
                for i in range(seen):
                    error = y[row, channels[i]]
                    for j in range(size):
                        error -= system[channels[i], j] * predicted[row, j]
                    for j in range(i):
                        error -= array[i, j] * innovation[j]
                    innovation[i] = error / array[i, i]
                    log_likelihood -= 0.5 * innovation[i] ** 2
                for i in range(size):
                    ahead, shift = drive[row, i], 0.0
                    for j in range(size):
                        ahead += system[p + i, j] * predicted[row, j]
                    for j in range(seen):
                        ahead += array[seen + i, j] * innovation[j]
                        shift += array[seen + size + i, j] * innovation[j]
                    following[row, i], correction[row, i] = ahead, shift
    return log_likelihood, predicted, following, correction, table[:used], entry


@kernel
def _lay_out(system: Array, noise: Array, U: Array, y: Array, channels: Indices, array: Array) -> int:
    """Fill the left-hand array for one row y. Lists the observed channels, and returns their number."""
    p, size = len(y), len(U)
    array.fill(0.0)
    line = 0
    for source in range(p + size):
        if source < p:
            if np.isnan(y[source]):
                continue
            channels[line] = source
        for k in range(size):
            for j in range(size):
                array[line, j] += system[source, k] * U[k, j]
        for j in range(p + size):
            array[line, size + j] = noise[source, j]
        line += 1
    for i in range(size):
        array[line + i, i] = 1.0
    return line - size


@kernel
def _triangularise(array: Array, pivots: int, lines: int) -> None:
    """Reflect the columns until the first `pivots` lines are lower triangular, with no negative diagonal."""
    for k in range(pivots):
        mirror = array[k, k:]
        square = 0.0
        for j in range(len(mirror)):
            square += mirror[j] * mirror[j]
        if square == 0:
            continue
        norm, sign = np.sqrt(square), 1.0 if mirror[0] >= 0 else -1.0
        mirror[0] += sign * norm
        for i in range(k + 1, lines):
            line = array[i, k:]
            overlap = 0.0
            for j in range(len(mirror)):
                overlap += line[j] * mirror[j]
            overlap /= norm * abs(mirror[0])
            for j in range(len(mirror)):
                line[j] -= overlap * mirror[j]
            line[0] *= -sign
        mirror.fill(0.0)
        mirror[0] = norm


@kernel
def _record(array: Array, seen: int, noise: Array, U: Array, matrices: Array) -> bool:
    """Read one entry of the table off the right-hand array, move U on, and say whether it has settled."""
    size, settled = len(U), True
    z = seen + size
    for i in range(size):
        moved = variance = 0.0
        for j in range(len(noise)):
            variance += noise[len(noise) - size + i, j] ** 2
        for j in range(size):
            new = array[seen + i, seen + j]
            moved += (new - U[i, j]) ** 2
            variance += new * new
            matrices[PREDICTED, i, j] = U[i, j]
            matrices[NEXT, i, j] = U[i, j] = new
            matrices[GAIN, i, j] = array[z + i, seen + j]
            later = never = 0.0
            for k in range(seen, z):
                later += array[z + i, k] * array[z + j, k]
            for k in range(z, array.shape[1]):
                never += array[z + i, k] * array[z + j, k]
            matrices[REMAINDER, i, j], matrices[FILTERED, i, j] = never, never + later
        settled = settled and moved <= SETTLED**2 * variance
    return settled

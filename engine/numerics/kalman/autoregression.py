"""The exact filter of a time-variant model whose data have missing cells.

The state is the last `lags` steps, and only its missing cells are uncertain. The filter carries a triangular
root R of their precision, so a complete row costs one product, and long gaps lose no digits. Plane rotations
add each row's equations to R. The oldest cells come first, so forgetting them is dropping R's first rows.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Data, Indices, read_only
from engine.data.stretches import Stretches
from engine.models import TimeVariantModel
from engine.numerics.compiled import kernel


@dataclass(frozen=True)
class States:
    """Centred states (x[t], x[t-1], …). The covariance of one is Σ d dᵀ over the deviations that it owns."""

    means: Array  # (states, n·lags)
    deviations: Array  # (uncertain cells, n·lags)
    owners: Indices  # (uncertain cells,) ascending


@dataclass(frozen=True)
class Filtered:
    """Over the rows of the stretches, one after another, in the data's units."""

    mean: Array  # (rows, n) given the earlier rows; NaN in a stretch's first `lags` rows
    variance: Array  # (rows, n)
    states: States  # given the rows up to and including their own


@dataclass(frozen=True)
class Noise:
    root: Array  # (n, n) upper triangular, with rootᵀ root = precision
    covariance: Array  # (n, n)
    diagonal: bool


def noise_of(model: TimeVariantModel) -> Noise:
    precision = model.precision
    if np.count_nonzero(precision) == len(precision):
        return Noise(np.sqrt(precision), np.diag(1 / precision.diagonal()), True)
    root = read_only(np.linalg.cholesky(precision).T)
    inverse = np.linalg.inv(root)
    return Noise(root, inverse @ inverse.T, False)


def filter_stretches(
    model: TimeVariantModel, data: Data, stretches: Stretches, keep: int = 0, room: int = 0
) -> Filtered:
    """Keep the states of each stretch's last `keep` rows, with `room` for that many uncertain cells in all.

    A missing input is taken at its mean.
    """
    count, n, _ = model.A.shape
    noise = noise_of(model)
    first_root = noise.root if model.first_step == "noise" else np.diag(1 / model.spread)
    mean, variance, means, deviations, owners = _filter(
        data.y,
        data.u,
        stretches.table,
        read_only(model.A),
        read_only(np.empty((count, n, 0)) if model.B is None else model.B),
        read_only(model.intercept),
        read_only(model.starts, np.int64),
        read_only(model.mean.reshape(-1, n)),
        read_only(np.zeros(data.u.shape[1]) if model.input_mean is None else model.input_mean),
        read_only([first_root, noise.root]),
        read_only(noise.covariance.diagonal()),
        noise.diagonal,
        keep,
        room,
    )
    return Filtered(mean, variance, States(means, deviations, owners))


@kernel
def _filter(
    y: Array,
    u: Array,
    stretches: Indices,
    A: Array,
    B: Array,
    intercept: Array,
    starts: Indices,
    centre: Array,
    input_mean: Array,
    roots: Array,
    noise: Array,
    diagonal: bool,
    keep: int,
    room: int,
) -> tuple[Array, Array, Array, Array, Indices]:
    _, n, size = A.shape
    rows, states = 0, 0
    for length in stretches[2]:
        rows += length
        states += min(length, keep)
    mean, variance = np.empty((rows, n)), np.empty((rows, n))
    means, deviations, owners = np.empty((states, size)), np.zeros((room, size)), np.empty(room, np.int64)
    state, fresh, error = np.zeros(size), np.empty(n), np.empty(n)
    cells = np.empty(size + n, np.int64)  # the uncertain entries of the state; new ones are `variable − n`
    R, work = np.empty((size + n, size + n + 1)), np.empty(size + n + 1)
    out, kept, stored = 0, 0, 0
    for stretch in range(stretches.shape[1]):
        length, uncertain, k = stretches[2, stretch], 0, 0
        for position in range(length):
            row, step = stretches[0, stretch] + position, stretches[1, stretch] + position
            while k + 1 < len(starts) and starts[k + 1] < step:
                k += 1
            begun, level, unknown = position * n >= size, min(step, len(centre) - 1), uncertain
            for i in range(n):
                total = 0.0
                if begun:
                    for j in range(size):
                        total += A[k, i, j] * state[j]
                    for j in range(B.shape[2]):
                        if not np.isnan(u[row - 1, j]):
                            total += B[k, i, j] * (u[row - 1, j] - input_mean[j])
                    total += intercept[k, i]
                mean[out, i] = total + centre[level, i] if begun else np.nan
                variance[out, i] = noise[i]
                if np.isnan(y[row, i]):
                    fresh[i], error[i], cells[unknown] = total, 0.0, i - n
                    unknown += 1
                else:
                    fresh[i] = y[row, i] - centre[level, i]
                    error[i] = fresh[i] - total
            if unknown:
                if begun:
                    _widen(variance[out], A[k], cells[:uncertain], R, work)
                root = roots[1 if begun else 0]
                _condition(R, uncertain, cells[:unknown], A[k], begun, root, diagonal, error, work)
                for index in range(unknown):
                    if index < uncertain:
                        state[cells[index]] += work[index]
                    else:
                        fresh[cells[index] + n] += work[index]
                uncertain = _age(R, cells[:unknown], n, size)
            for j in range(size - 1, n - 1, -1):
                state[j] = state[j - n]
            for i in range(n):
                state[i] = fresh[i]
            if position >= length - keep:
                for j in range(size):
                    means[kept, j] = state[j]
                if stored + uncertain > room:
                    raise ValueError("There are more uncertain cells than `room`.")
                for index in range(uncertain):
                    for other in range(index + 1):
                        work[other] = 1.0 if other == index else 0.0
                    _back_substitute(R, work[: index + 1])
                    for other in range(index + 1):
                        deviations[stored, cells[other]] = work[other]
                    owners[stored] = kept
                    stored += 1
                kept += 1
            out += 1
    return mean, variance, means, deviations[:stored], owners[:stored]


@kernel
def _widen(variance: Array, A: Array, cells: Indices, R: Array, work: Array) -> None:
    """Add what the uncertain cells pass on to each variable: ‖R⁻ᵀ a‖², for its row a of A."""
    for i in range(len(variance)):
        for index in range(len(cells)):
            total = A[i, cells[index]]
            for other in range(index):
                total -= R[other, index] * work[other]
            work[index] = total / R[index, index]
            variance[i] += work[index] * work[index]


@kernel
def _condition(
    R: Array,
    old: int,
    cells: Indices,
    A: Array,
    begun: bool,
    root: Array,
    diagonal: bool,
    error: Array,
    work: Array,
) -> None:
    """Grow R from the `old` cells to all, add one row of data, and leave each cell's correction in `work`."""
    n, unknown = len(error), len(cells)
    for index in range(unknown):
        for other in range(old if index < old else index, unknown + 1):
            R[index, other] = 0.0
    for i in range(n):
        for index in range(unknown + 1):
            work[index] = 0.0
        # Row i of: root · (error + new corrections − A · old corrections) ≈ 0.
        for j in range(i, i + 1 if diagonal else n):
            work[unknown] -= root[i, j] * error[j]
            for index in range(old if begun else 0):
                work[index] -= root[i, j] * A[j, cells[index]]
        for index in range(old, unknown):
            work[index] = root[i, cells[index] + n]
        for index in range(unknown):
            if work[index] != 0:
                norm = np.sqrt(R[index, index] * R[index, index] + work[index] * work[index])
                cosine, sine = R[index, index] / norm, work[index] / norm
                for other in range(index, unknown + 1):
                    above, below = R[index, other], work[other]
                    R[index, other], work[other] = (
                        cosine * above + sine * below,
                        cosine * below - sine * above,
                    )
    for index in range(unknown):
        work[index] = R[index, unknown]
    _back_substitute(R, work[:unknown])


@kernel
def _back_substitute(R: Array, vector: Array) -> None:
    for index in range(len(vector) - 1, -1, -1):
        total = vector[index]
        for other in range(index + 1, len(vector)):
            total -= R[index, other] * vector[other]
        vector[index] = total / R[index, index]


@kernel
def _age(R: Array, cells: Indices, n: int, size: int) -> int:
    """Move the cells one step into the past, forget those that leave the state, and count the rest."""
    gone = 0
    for cell in cells:
        gone += cell + n >= size
    for index in range(len(cells) - gone):
        cells[index] = cells[index + gone] + n
        for other in range(index, len(cells) - gone):
            R[index, other] = R[index + gone, other + gone]
    return len(cells) - gone

"""The exact filter of a time-variant model whose data have missing cells.

The state is the last few steps, and only its missing cells are uncertain. The filter carries a triangular
root R of their precision, so a complete row costs one product, and long gaps lose no digits. Plane rotations
add each row's equations to R. The oldest cells come first, so forgetting them is dropping R's first rows.

The cost is the square of the uncertain cells. Where a long memory spans too many, a cell is followed for
`depth` steps, and is then taken as known.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.data.lags import Memory
from engine.data.series import Array, Data, Indices, read_only
from engine.data.stretches import Stretches
from engine.models import TimeVariantModel
from engine.numerics.compiled import kernel
from engine.numerics.small import copy

# Arithmetic that one pass may spend on following missing cells further back than A reaches.
_WORK = 2e8


@dataclass(frozen=True)
class States:
    """Centred states (x[t], x[t-1], …). The covariance of one is Σ d dᵀ over the deviations that it owns."""

    means: Array  # (states, steps, n)
    deviations: Array  # (uncertain cells, steps, n)
    owners: Indices  # (uncertain cells,) ascending


@dataclass(frozen=True)
class Filtered:
    """Over the rows of the stretches, one after another, in the data's units."""

    mean: Array  # (rows, n) given the earlier rows; NaN in a stretch's first `lags` rows
    variance: Array  # (rows, n)
    filled: Array  # (rows, n) centred, with each missing cell at its last estimate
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


def affordable_depth(lags: int, reach: int, missing: Indices, cost: Callable[[Array, int], float]) -> int:
    """How many steps a missing cell is followed: `reach` if that costs at most 1, and never under `lags`.

    `missing` (rows,) counts cells, and `cost` takes the (rows,) cells in play and the depth.
    """
    depth, running = reach, np.cumsum(missing, dtype=np.float64)
    while depth > lags and cost(running - np.pad(running, (depth + 1, 0))[: len(running)], depth) > 1:
        depth = max(depth * 3 // 4, lags)
    return depth


def filter_depth(model: TimeVariantModel, data: Data, every_state: bool = False) -> int:
    """With `every_state`, that of each row is to be kept, which takes room."""
    n = len(model.variables)
    if model.memory is None or not data.missing_y.any():
        return model.lags

    def cost(cells: Array, depth: int) -> float:
        return n * (cells @ cells + 50 * every_state * depth * (cells.sum() + len(cells))) / _WORK

    return affordable_depth(model.lags, model.layout.reach, np.isnan(data.y).sum(axis=1), cost)


def filter_stretches(
    model: TimeVariantModel, data: Data, stretches: Stretches, keep: str = "none"
) -> Filtered:
    """`keep` the states of "none" of the rows, of each stretch's "last" in full, or the near part of "all".

    A missing input is taken at its mean.
    """
    count, n, _ = model.A.shape
    noise, layout, depth = noise_of(model), model.layout, filter_depth(model, data, keep == "all")
    first_root = noise.root if model.first_step == "noise" else np.diag(1 / model.spread)
    missing = int(data.missing_y.sum())
    kept = {
        "none": (0, 0, 0),
        "last": (1, layout.reach, min(len(stretches.rows) * n * depth, missing)),
        "all": (data.steps, depth, missing * depth),
    }[keep]
    input_mean = np.zeros(data.u.shape[1]) if model.input_mean is None else model.input_mean
    mean, variance, filled, means, deviations, owners = _filter(
        data.y,
        read_only(layout.acting(data.u, data.lengths)),
        stretches.table,
        read_only(model.A),
        read_only(np.empty((count, n, 0)) if model.B is None else model.B),
        model.own_memory,
        read_only(model.intercept),
        read_only(model.starts, np.int64),
        read_only(model.mean.reshape(-1, n)),
        read_only(np.tile(input_mean, len(layout.inputs))),
        read_only([first_root, noise.root]),
        read_only(noise.covariance.diagonal()),
        noise.diagonal,
        depth,
        *kept,
    )
    return Filtered(mean, variance, filled, States(means, deviations, owners))


@kernel
def _filter(
    y: Array,
    u: Array,
    stretches: Indices,
    A: Array,
    B: Array,
    memory: Memory,
    intercept: Array,
    starts: Indices,
    centre: Array,
    input_mean: Array,
    roots: Array,
    noise: Array,
    diagonal: bool,
    depth: int,
    keep: int,
    width: int,
    room: int,
) -> tuple[Array, Array, Array, Array, Array, Indices]:
    n, lags = A.shape[1], A.shape[2] // A.shape[1]
    rows, states, size = 0, 0, n * depth
    for length in stretches[2]:
        rows += length
        states += min(length, keep)
    mean, variance, x = np.empty((rows, n)), np.empty((rows, n)), np.empty((rows, n))
    means, deviations = np.empty((states, width, n)), np.zeros((room, width, n))
    owners, error, effects = np.empty(room, np.int64), np.empty(n), np.empty((n, size))
    cells = np.empty(size + n, np.int64)  # the uncertain entries of the state; new ones are `variable − n`
    R, work = np.empty((4 * n, 4 * n + 1)), np.empty(size + n + 1)
    out, kept, stored = 0, 0, 0
    for stretch in range(stretches.shape[1]):
        length, uncertain, k = stretches[2, stretch], 0, 0
        for position in range(length):
            row, step = stretches[0, stretch] + position, stretches[1, stretch] + position
            while k + 1 < len(starts) and starts[k + 1] < step:
                k += 1
            begun, level, unknown = position >= lags, min(step, len(centre) - 1), uncertain
            for i in range(n):
                total = 0.0
                if begun:
                    for lag in range(lags):
                        weights, values = A[k, i, lag * n :], x[out - 1 - lag]
                        for j in range(n):
                            total += weights[j] * values[j]
                    for j in range(len(memory.lags)):
                        total += memory.weights[i, j] * x[out - min(memory.lags[j], position), i]
                    for j in range(B.shape[2]):
                        if not np.isnan(u[row - 1, j]):
                            total += B[k, i, j] * (u[row - 1, j] - input_mean[j])
                    total += intercept[k, i]
                mean[out, i] = total + centre[level, i] if begun else np.nan
                variance[out, i] = noise[i]
                if np.isnan(y[row, i]):
                    x[out, i], error[i], cells[unknown] = total, 0.0, i - n
                    unknown += 1
                else:
                    x[out, i] = y[row, i] - centre[level, i]
                    error[i] = x[out, i] - total
            if unknown:
                if unknown > len(R):
                    smaller, R = R, np.empty((2 * unknown, 2 * unknown + 1))
                    copy(smaller[:, :-1], R[: len(smaller)])
                if begun:
                    _effects(A[k], memory, cells[:uncertain], position, effects)
                    _widen(variance[out], effects, cells[:uncertain], R, work)
                root = roots[1 if begun else 0]
                _condition(R, uncertain, cells[:unknown], effects, begun, root, diagonal, error, work)
                for index in range(unknown):
                    x[out - 1 - cells[index] // n, cells[index] % n] += work[index]
                uncertain = _age(R, cells[:unknown], n, size)
            if position >= length - keep:
                for back in range(width):
                    for i in range(n):
                        means[kept, back, i] = x[out - min(back, position), i]
                if stored + uncertain > room:
                    raise ValueError("There are more uncertain cells than `room`.")
                for index in range(uncertain):
                    _deviation(R, cells[: index + 1], position, work, deviations[stored])
                    owners[stored] = kept
                    stored += 1
                kept += 1
            out += 1
    return mean, variance, x, means, deviations[:stored], owners[:stored]


@kernel
def _effects(A: Array, memory: Memory, cells: Indices, position: int, out: Array) -> None:
    """Fill the columns of these cells with what each does to the row at `position`."""
    n = len(A)
    for cell in cells:
        for i in range(n):
            out[i, cell] = A[i, cell] if cell < A.shape[1] else 0.0
        for j in range(len(memory.lags)):
            if min(memory.lags[j], position) == cell // n + 1:
                out[cell % n, cell] += memory.weights[cell % n, j]


@kernel
def _deviation(R: Array, cells: Indices, position: int, work: Array, out: Array) -> None:
    """The column of R⁻¹ for the last of these cells, as a state. A first row stands for all before it."""
    n = out.shape[1]
    for index in range(len(cells)):
        work[index] = 1.0 if index == len(cells) - 1 else 0.0
    _back_substitute(R, work[: len(cells)])
    for index in range(len(cells)):
        back = cells[index] // n
        for earlier in range(back, len(out) if back == position else back + 1):
            out[earlier, cells[index] % n] = work[index]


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

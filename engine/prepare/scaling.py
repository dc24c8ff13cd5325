"""The centre and the spread of each column, measured in one pass with no copy of the data."""

import numpy as np
from scipy import sparse

from engine.data.preparation import Scaling
from engine.data.series import Array, Data, Indices, read_only, row_steps
from engine.numerics.compiled import kernel
from engine.prepare.drift import along_trend

# A step that fewer series reach takes the pooled mean, or that of a trend: its own would be mostly noise.
FEW_SERIES = 5
_RUN = 256


def measure(
    values: Array, offsets: Indices, center: str, standardize: bool, weights: Array | None = None
) -> Scaling:
    """Measure read-only `values` (rows, n), for a `center` of "step", "global" or "none"."""
    if center == "step":
        groups = int(np.diff(offsets).max())
    else:  # rows are dealt to groups all the same, which makes the inner loop long
        groups = min(1 + _RUN // (values.shape[1] + 1), 1 + len(values) // 64)
        offsets = read_only(np.minimum(np.arange(0, len(values) + groups, groups), len(values)), np.int64)
    origin, counts, sums, squares = _moments(values, offsets, groups)
    if weights is not None:
        group = row_steps(np.diff(offsets))
        add_up = sparse.csr_array((weights, (group, np.arange(len(group)))))
        shifted = np.nan_to_num(values - origin[group])
        counts, sums, squares = (
            np.ascontiguousarray(add_up @ each) for each in (~np.isnan(values), shifted, shifted**2)
        )
    own, pooled = _means(origin, counts, sums)
    if center == "step":
        enough = np.clip(counts.max(axis=0), 2, FEW_SERIES)
        mean = along_trend(np.where(counts >= enough, own, pooled), counts >= enough)
    else:
        mean = pooled if center == "global" else np.zeros_like(pooled)
    spread, flat = _spreads(own - mean, counts, sums, squares, pooled)
    return Scaling(mean, spread, spread if standardize else np.ones_like(spread), flat)


def shares_a_course(data: Data, weights: Array | None) -> bool:
    """Whether the other series' mean at each step is nearer to a series than their mean over all steps."""
    series = (len(data.y) if weights is None else weights.sum()) / data.steps
    if len(data.lengths) < 2 or series < FEW_SERIES:
        return False
    by_step, pooled = (measure(data.y, data.offsets, each, False, weights) for each in ("step", "global"))
    if not (varies := ~by_step.flat).any():
        return not pooled.flat.all()
    # Leaving a series out of a mean of N puts it N / (N − 1) times as far away.
    return bool(np.log(by_step.spread / pooled.spread * series / (series - 1))[varies].mean() < 0)


@kernel
def _means(origin: Array, counts: Array, sums: Array) -> tuple[Array, Array]:
    """Each group's, and that of all. Averaging about one group's mean keeps that of a constant column exact."""
    own, pooled = np.empty(origin.shape), np.empty(origin.shape[1])
    for column in range(len(pooled)):
        anchor, total, distance = 0.0, 0.0, 0.0
        for group in range(len(own)):
            count = counts[group, column]
            own[group, column] = origin[group, column] + (sums[group, column] / count if count else 0.0)
            anchor = anchor if total else own[group, column]
            total += count
            distance += count * (own[group, column] - anchor)
        pooled[column] = distance / max(total, 1e-300)
        pooled[column] += anchor
    return own, pooled


@kernel
def _spreads(
    apart: Array, counts: Array, sums: Array, squares: Array, pooled: Array
) -> tuple[Array, np.ndarray]:
    """About means that lie `apart` from the groups' own, and which columns are flat. Those take their size."""
    spread, flat = np.empty(len(pooled)), np.empty(len(pooled), dtype=np.bool_)
    for column in range(len(pooled)):
        total, variation, size = 0.0, 0.0, abs(pooled[column])
        for group in range(len(apart)):
            count = counts[group, column]
            if count:
                within = max(squares[group, column] - sums[group, column] ** 2 / count, 0.0)
                total, variation = total + count, variation + within + count * apart[group, column] ** 2
        found = np.sqrt(variation / max(total, 1e-300))
        flat[column] = found <= 1e-14 * size
        if flat[column]:
            found = size if size else 1.0
        spread[column] = found
    return spread, flat


@kernel
def _moments(values: Array, offsets: Indices, groups: int) -> tuple[Array, Array, Array, Array]:
    """Counts, sums and squares by step, about each step's first value for accuracy."""
    cells, width, size = values.ravel(), values.shape[1], groups * values.shape[1]
    origin, counts, sums, squares = np.full(size, np.nan), np.zeros(size), np.zeros(size), np.zeros(size)
    for series in range(len(offsets) - 1 if width else 0):
        own = cells[offsets[series] * width : offsets[series + 1] * width]
        for cell in range(len(own)):
            value, first = own[cell], origin[cell]
            first = value if np.isnan(first) else first
            origin[cell] = first
            seen = not np.isnan(value)
            shifted = value - first if seen else 0.0
            counts[cell] += 1.0 if seen else 0.0
            sums[cell] += shifted
            squares[cell] += shifted * shifted
    for cell in range(size):
        origin[cell] = origin[cell] if counts[cell] else 0.0
    shape = (groups, width)
    return origin.reshape(shape), counts.reshape(shape), sums.reshape(shape), squares.reshape(shape)

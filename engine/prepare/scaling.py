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
        offsets = read_only(np.append(np.arange(0, len(values), groups), len(values)), np.int64)
    origin, counts, sums, squares = _moments(values, offsets, groups)
    if weights is not None:
        group = row_steps(np.diff(offsets))
        add_up = sparse.csr_array((weights, (group, np.arange(len(group)))))
        shifted = np.nan_to_num(values - origin[group])
        counts, sums, squares = add_up @ ~np.isnan(values), add_up @ shifted, add_up @ shifted**2
    seen = np.where(counts > 0, counts, 1)
    own = origin + sums / seen
    within = np.maximum(squares - sums * sums / seen, 0)
    total = np.maximum(counts.sum(axis=0), 1e-300)
    # Averaging about one step's mean keeps the mean of a constant column exact.
    anchor = own[counts.argmax(axis=0), np.arange(values.shape[1])]
    pooled = anchor + (counts * (own - anchor)).sum(axis=0) / total
    if center == "step":
        enough = np.clip(counts.max(axis=0), 2, FEW_SERIES)
        mean = along_trend(np.where(counts >= enough, own, pooled), counts >= enough)
    else:
        mean = pooled if center == "global" else np.zeros_like(pooled)
    spread = np.sqrt((within + counts * (own - mean) ** 2).sum(axis=0) / total)
    flat = spread <= 1e-14 * np.abs(pooled)
    spread[flat] = np.where(pooled[flat] == 0, 1.0, np.abs(pooled[flat]))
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

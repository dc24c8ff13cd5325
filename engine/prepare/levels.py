"""`center: series`: each series, or each unit, lies at a level of its own.

Taking off a series' mean takes the mean of its dynamics too, which biases a self-effect by −(1 + a) / T. Half
the difference between the means of its two halves has that part's distribution, and holds no level. So it is
put back, with a sign that varies between series. This is the half-panel jackknife, done on the data.
"""

from dataclasses import replace

import numpy as np

from engine.data.preparation import Levels
from engine.data.series import Array, Data, Indices, row_steps, units_of
from engine.models import mean_at

_FEWEST_UNITS, _FEWEST_STEPS = 5, 9
_MOST_COLUMNS, _MOST_CELLS = 32, 1 << 18
_FOLDS = 5
# Levels must take this share off the held-out squared errors, and by this many standard errors.
_WORTHWHILE, _SURE = 0.01, 2.0


@np.errstate(all="ignore")
def without_levels(data: Data, mean: Array, unit: str | None, kept: np.ndarray) -> tuple[Data, Levels]:
    """`mean` is what all series share. The `kept` columns are left as they are."""
    steps, units = row_steps(data.lengths), units_of(data, unit)
    z, owner = data.y - mean_at(mean, steps), np.repeat(units, data.lengths)
    order = np.argsort(owner, kind="stable")
    late, sizes = np.empty(len(z), dtype=bool), np.bincount(owner)
    late[order] = 2 * row_steps(sizes) >= np.repeat(sizes, sizes)
    (own, count), (early, before), (later, after) = (
        _means(np.where(rows[:, None], z, np.nan)[order], sizes) for rows in (late | True, ~late, late)
    )
    both = (before > 0) & (after > 0)
    wobble = np.where(both, (early - later) * np.sqrt(before * after) / count, 0.0)
    within = (count * wobble**2).sum(axis=0) / np.maximum(both.sum(axis=0), 1)
    between = np.where(kept, 0.0, np.maximum(np.mean(own**2 - wobble**2, axis=0), 0.0))
    signs = 1 - 2 * (np.argsort(np.argsort(np.abs(wobble[:, 0]) + np.abs(own[:, 0]), kind="stable")) % 2)
    taken = np.where(kept, 0.0, own - signs[:, None] * wobble)
    left = np.nan_to_num(z - taken[owner])
    memory = np.nan_to_num(
        ((left[1:] * left[:-1])[steps[1:] > 0]).sum(axis=0) / (left[steps > 0] ** 2).sum(axis=0)
    )
    distances, doubts = _updated(0.0, between, within, own * count, count)
    levels = Levels(
        mean=mean,
        between=between,
        within=within,
        memory=memory.clip(-1, 1),
        variance=np.mean(left**2, axis=0),
        unit=unit,
        units=() if unit is None else tuple(dict.fromkeys(data.labels[unit])),
        distances=distances,
        doubts=doubts,
    )
    return replace(data, y=data.y - taken[owner]), levels


@np.errstate(all="ignore")
def running_levels(levels: Levels, data: Data, origin: int, hindsight: bool) -> tuple[Array, Array]:
    """(rows, n) a series' distance and its variance, given the rows up to each or, in `hindsight`, all of them."""
    z = data.y - mean_at(levels.mean, row_steps(data.lengths) + origin)
    last = np.repeat(data.offsets[1:] - 1, data.lengths) if hindsight else slice(None)
    sums, count = (_running_sums(each, data)[last] for each in (np.nan_to_num(z), ~np.isnan(z)))
    prior, doubt = (np.repeat(each, data.lengths, axis=0) for each in priors(levels, data))
    # The mean of a few steps varies less than `within` says, and that of one step as the steps do.
    within = levels.within + (levels.variance - levels.within) / np.sqrt(np.maximum(count, 1))
    return _updated(prior, doubt, within, sums, count)


def priors(levels: Levels, data: Data) -> tuple[Array, Array]:
    """(N, n) each series' distance and its variance before any of its rows. A fitted unit keeps its own."""
    place = {name: index for index, name in enumerate(levels.units)}
    names = data.labels.get(levels.unit or "", ("",) * len(data.lengths))
    known = np.array([place.get(name, -1) for name in names])
    fitted = known[:, None] >= 0
    return np.where(fitted, levels.distances[known], 0.0), np.where(
        fitted, levels.doubts[known], levels.between
    )


@np.errstate(all="ignore")
def has_levels(data: Data, mean: Array, unit: str | None) -> bool:
    """Whether, on held-out series, a VAR does better about each series' running level than about none.

    Slow dynamics would gain a little from that too. But only a level makes the far past tell, so it must as well.
    """
    if units_of(data, unit).max() + 1 < _FEWEST_UNITS or (
        unit is None and np.median(data.lengths) < _FEWEST_STEPS
    ):
        return False
    columns = np.arange(0, data.y.shape[1], -(-data.y.shape[1] // _MOST_COLUMNS))
    units = units_of(data, unit)
    units = np.argsort(np.argsort(np.bincount(units, np.nan_to_num(data.y[data.offsets[:-1], 0]))))[units]
    stride = int(np.clip(len(data.y) * len(columns) // _MOST_CELLS, 1, max(units.max() // 30, 1)))
    part = data.take_series(np.flatnonzero(units % stride == 0))
    part = replace(part, y=part.y[:, columns], variables=tuple(data.variables[i] for i in columns))
    mean, steps = mean[..., columns], row_steps(part.lengths)
    owner = np.repeat(units[units % stride == 0] // stride, part.lengths)
    z = part.y - mean_at(mean, steps)
    spread = np.nanstd(z, axis=0) + 1e-300
    levels = without_levels(part, mean, unit, np.zeros(len(columns), dtype=bool))[1]
    if not (levels.between > _WORTHWHILE * spread**2).any():
        return False
    # A unit's series are taken as one, so that its earlier ones show its level.
    order, sizes = np.argsort(owner, kind="stable"), np.bincount(owner)
    z, steps, owner, place = z[order], steps[order], owner[order], row_steps(sizes)
    joined = Data(z, part.u[order], sizes, part.variables, part.inputs)
    level = (
        running_levels(replace(levels, mean=np.zeros(len(columns)), units=()), joined, 0, False)[0] / spread
    )
    z, rows = z / spread, np.flatnonzero(steps > 0)
    plain = _held_out_errors(z[rows - 1], z[rows], owner[rows])
    about = _held_out_errors(z[rows - 1] - level[rows - 1], z[rows] - level[rows - 1], owner[rows])
    if not _beats(about, plain, owner[rows]):
        return False
    third = np.repeat(sizes, sizes) / 3
    far = _means(np.where((place < third)[:, None], z, np.nan), sizes)[0]
    rows = np.flatnonzero((place >= 2 * third) & (steps > 1))
    near = np.hstack([z[rows - 1], z[rows - 2]])
    left, news = np.hsplit(_held_out_errors(near, np.hstack([z[rows], far[owner[rows]]]), owner[rows]), 2)
    return _beats(left - news * np.sum(left * news) / np.sum(news**2), left, owner[rows])


def _held_out_errors(regressors: Array, responses: Array, owner: Indices) -> Array:
    """Of a light ridge regression, by folds of units. 0 where a response is missing."""
    X, Y, errors = np.nan_to_num(regressors), np.nan_to_num(responses), np.zeros_like(responses)
    gram, cross = X.T @ X + np.eye(X.shape[1]), X.T @ Y
    for fold in range(_FOLDS):
        out = owner % _FOLDS == fold
        errors[out] = responses[out] - X[out] @ np.linalg.solve(
            gram - X[out].T @ X[out], cross - X[out].T @ Y[out]
        )
    return np.nan_to_num(errors)


def _beats(errors: Array, rival: Array, owner: Indices) -> bool:
    gains = np.bincount(owner, (rival**2 - errors**2).sum(axis=1))
    return bool(gains.sum() > max(_WORTHWHILE * np.sum(rival**2), _SURE * gains.std() * np.sqrt(len(gains))))


def _updated(
    prior: Array | float, doubt: Array, within: Array, sums: Array, count: Array
) -> tuple[Array, Array]:
    gain = np.nan_to_num(doubt / (within + count * doubt), posinf=0.0)
    return prior + gain * (sums - count * prior), np.maximum(doubt * (1 - gain * count), 0.0)


def _means(z: Array, sizes: Indices) -> tuple[Array, Array]:
    """(groups, n) the mean of each run of rows, or 0, and how many values it has."""
    firsts = np.cumsum(sizes) - sizes
    count = np.add.reduceat((~np.isnan(z)).astype(float), firsts)
    return np.add.reduceat(np.nan_to_num(z), firsts) / np.maximum(count, 1), count


def _running_sums(values: np.ndarray, data: Data) -> Array:
    sums = np.cumsum(values, axis=0, dtype=float)
    return sums - np.repeat((sums - values)[data.offsets[:-1]], data.lengths, axis=0)

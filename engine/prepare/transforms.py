"""Settling `transform`: for each column a map, by the likelihood of its own autoregression, and a difference."""

from collections.abc import Iterator

import numpy as np

from engine.data.series import Array, Data, Indices, listed, row_steps
from engine.errors import InputError
from engine.options import FitOptions
from engine.prepare.filters import spacings

# From this many series on, they are trials, whose A is wanted in levels.
_TRIALS = 5
_FEWEST_VALUES, _MOST_ROWS, _BLOCK_CELLS = 40, 4096, 1 << 17
_MOST_LAGS = 12
_SAMPLE = 512  # columns
# Over a narrower range a map is all but linear.
_SPAN = 1.5
# A map must gain this much log-likelihood: in all, and for each value.
_SURE_GAIN, _WORTHWHILE_GAIN = 4.0, 0.02
# The 10% points of Dickey and Fuller's statistic: about one mean, and about two with the break at its likeliest.
_UNIT_ROOT, _UNIT_ROOT_WITH_SHIFT = -2.57, -4.19
_TYPICAL, _SCATTER = -1.37, 0.75  # its mean and spread among the random walks that pass
# A short record cannot reject a unit root, but a root below this is no sign of one either.
_PERSISTENT = 0.9
_SMOOTH = 0.85  # the least correlation of one value with the next
_SURE_TREND, _SWINGS = 3.0, -4.0


def asked_transforms(data: Data, options: FitOptions) -> list[str]:
    """Each column's transform, or "auto". Refuses one that its values cannot take."""
    default, given = "none" if options.follows_paper else "auto", options.transform
    if not isinstance(given, dict):
        names = [given or default] * len(data.variables)
    elif unknown := sorted(given.keys() - set(data.variables)):
        raise InputError(
            f"`transform`: {listed([name[:60] for name in unknown])} is not among the variables, which are "
            f"{listed(data.variables, 20)}. Inputs are never transformed."
        )
    else:
        names = [given.get(name, default) for name in data.variables]
    if options.method == "n4sid" and data.inputs and set(names) - {"auto", "none"}:
        raise InputError(
            "`transform`: with inputs, `n4sid` leads from raw inputs to raw outputs. Transform the columns before "
            "the fit, or set `drift` for an output that wanders."
        )
    if set(names) <= {"auto", "none"}:
        return names
    for map, outside, limit in ("log", np.less_equal, "0 or less"), ("sqrt", np.less, "less than 0"):
        columns = np.flatnonzero([name.startswith(map) for name in names])
        if len(wrong := columns[outside(data.y[:, columns], 0).any(axis=0)]):
            raise InputError(
                f"`transform`: {listed([data.variables[index] for index in wrong])} has a value of {limit}, "
                f"which has no {map}. Give it another transform, or `auto`."
            )
    return names


def settled_transforms(data: Data, options: FitOptions, lowest: Array) -> list[str]:
    """`lowest` is each column's least value."""
    names = asked_transforms(data, options)
    if "auto" not in names:
        return names
    # Inputs may be what drives a level, and their effect is wanted in the data's units.
    if data.inputs or len(data.lengths) >= _TRIALS:
        return ["none" if name == "auto" else name for name in names]
    chosen, spacing = ["none"] * len(names), spacings(data)
    enough = len(data.y) - data.missing_y >= _FEWEST_VALUES
    spacing = np.where(enough & (np.array(names) == "auto"), spacing, 0)
    for column, name in _transformed(data, np.where(_plain(data, spacing, lowest), 0, spacing), lowest):
        chosen[column] = name
    for column, variable in enumerate(data.variables if data.transforms else ()):
        if (hint := data.transforms.get(variable)) is not None:
            chosen[column] = _hinted(hint, lowest[column] > 0)
    return [found if name == "auto" else name for name, found in zip(names, chosen, strict=True)]


def _transformed(data: Data, spacing: Indices, lowest: Array) -> Iterator[tuple[int, str]]:
    """The columns that need a transform, each with its own. A `spacing` of 0 skips a column."""
    for columns, y, steps in _blocks(data, spacing):
        found = zip(columns.tolist(), _choose(y, steps, lowest[columns]), strict=True)
        yield from ((column, name) for column, name in found if name != "none")


@np.errstate(all="ignore")
def _plain(data: Data, spacing: Indices, lowest: Array) -> np.ndarray:
    """Of very many columns, those that need no test: none in a sample needs a transform, and these are like them.

    That is, they are no smoother, and if they could take a map, they span no wider a range.
    """
    complete = np.flatnonzero((spacing == 1) & (data.missing_y == 0))
    plain, sample = np.zeros(len(spacing), dtype=bool), complete[:: max(len(complete) // _SAMPLE, 1)]
    if len(complete) < 4 * _SAMPLE:
        return plain
    if any(_transformed(data, np.bincount(sample, minlength=len(spacing)), lowest)):
        return plain
    y, mean = data.y, data.y.mean(axis=0)
    squares = np.einsum("ij,ij->j", y, y)
    changes = 2 * (squares - np.einsum("ij,ij->j", y[1:], y[:-1])) - y[0] ** 2 - y[-1] ** 2
    variation = squares - len(y) * mean**2
    roughness = np.where(variation > 1e-10 * squares, changes / variation, np.nan)  # unless rounding has it
    span = np.where(lowest >= 0, y.max(axis=0) / lowest, 0.0) if (lowest >= 0).any() else 0 * lowest
    usual = (roughness >= np.fmin.reduce(roughness[sample])) & (span <= np.fmax.reduce(span[sample]))
    plain[complete] = usual[complete]
    return plain


def _hinted(hint: str, positive: bool) -> str:
    """A second difference is left to the model's own lags, and a growth rate is nearly a change of the log."""
    logged = positive and ("log" in hint or "growth" in hint)
    return _name("log" if logged else "none", "difference" in hint)


def _name(map: str, differenced: bool) -> str:
    return map if not differenced else "difference" if map == "none" else f"{map}-difference"


def _blocks(data: Data, spacing: Indices) -> Iterator[tuple[Indices, Array, Indices]]:
    """Some columns, their values (columns, rows) at their own spacing, and each row's step. 0 skips a column."""
    steps, dense = row_steps(data.lengths), np.flatnonzero(spacing == 1)
    stride = -(-len(steps) // _MOST_ROWS)  # thinning keeps a unit root
    rows = np.flatnonzero(steps % stride == 0)
    width = max(_BLOCK_CELLS // len(rows), 1)
    for columns in np.split(dense, range(width, len(dense), width)) if len(dense) else ():
        yield columns, data.y[np.ix_(rows, columns)].T, steps[rows] // stride
    for column in np.flatnonzero(spacing > 1):
        rows = np.flatnonzero(~np.isnan(data.y[:, column]))[:_MOST_ROWS]
        yield np.array([column]), data.y[None, rows, column], steps[rows] // spacing[column]


@np.errstate(all="ignore")
def _choose(y: Array, steps: Indices, lowest: Array) -> list[str]:
    maps, z = np.full(len(y), "none"), y.copy()
    wide = np.flatnonzero((lowest >= 0) & (np.fmax.reduce(y, axis=1) > _SPAN * lowest))
    if len(wide):
        values, positive = y[wide], lowest[wide] > 0
        counts = ((values == np.round(values)) | np.isnan(values)).all(axis=1)
        plain, seen = _likelihood(values, np.zeros_like(values), steps)
        log, root = np.log(np.where(positive[:, None], values, 1.0)), np.sqrt(values)
        by_log = np.where(positive, _likelihood(log, -log, steps)[0], -np.inf)
        # A count stands for all that rounds to it. Any other column with zeros has no density under a root.
        width = np.sqrt(values + 0.5) - np.sqrt(np.maximum(values - 0.5, 0))
        by_root = np.where(counts, _likelihood(root, np.log(width), steps)[0], -np.inf)
        # What grows steadily is expected to grow by shares, so there the log needs no lead.
        hurdle = np.where(_trends(log, steps), 0.0, _SURE_GAIN + _WORTHWHILE_GAIN * seen)
        best = np.argmax([plain + hurdle, by_log, by_root], axis=0)
        maps[wide], z[wide] = (
            np.array(["none", "log", "sqrt"])[best],
            np.choose(best[:, None], [values, log, root]),
        )
    return [_name(map, wanders) for map, wanders in zip(maps.tolist(), _wanders(z, steps), strict=True)]


def _likelihood(z: Array, log_slopes: Array, steps: Indices) -> tuple[Array, Array]:
    """Of each row of z under its own AR(2), in the data's units, and the number of values that it covers."""
    rows = np.flatnonzero(steps >= 2)
    table = np.stack([z[:, rows - 1], z[:, rows - 2], z[:, rows]], axis=1)
    root, sizes, seen = _factor(table)
    count = seen.sum(axis=1)
    noise = np.maximum(root[:, -1, -1], 1e-5) * sizes[:, -1]
    return np.nan_to_num(np.where(seen, log_slopes[:, rows], 0).sum(axis=1) - count * np.log(noise)), count


def _wanders(z: Array, steps: Indices) -> np.ndarray:
    """Whether each row of z trends, or keeps a unit root. Each test sees only the rows that cheaper ones left."""
    found, z = np.zeros(len(z), dtype=bool), z - np.nanmean(z, axis=1, keepdims=True)
    # A season or noise that fills each change is better met in levels.
    left = np.flatnonzero(np.nansum(np.diff(z) ** 2, axis=1) < 2 * (1 - _SMOOTH) * np.nansum(z**2, axis=1))
    if not len(left):
        return found
    # Many lags can explain a season away, and leave what little wanders. One lag sees the swings return.
    stands, trends = _dickey_fuller(z[left], steps, most=1)[0] > _SWINGS, _trends(z[left], steps)
    left, stands, trends = (each[stands | trends] for each in (left, stands, trends))
    if not len(left):
        return found
    statistic, pull = _dickey_fuller(z[left], steps)
    stands &= (statistic > _UNIT_ROOT) & (pull > _PERSISTENT - 1)
    if stands.any():
        stands[stands] = _dickey_fuller(_without_shift(z[left[stands]]), steps)[0] > _UNIT_ROOT_WITH_SHIFT
    # Columns that each lean towards returning can show together what none shows alone.
    if np.sum(statistic[stands] - _TYPICAL) < -2 * _SCATTER * np.sqrt(stands.sum()):
        stands &= statistic > _TYPICAL
    # A trend that slows can pass for a return to a mean.
    found[left] = stands | (trends & np.isfinite(statistic))
    return found


def _without_shift(z: Array) -> Array:
    """Each centred row, less its means on the two sides of its likeliest shift of level."""
    sums, before = np.nancumsum(z, axis=1), np.cumsum(~np.isnan(z), axis=1)
    shift = np.argmax(np.nan_to_num(sums**2 / (before * (before[:, -1:] - before)), posinf=0), axis=1)
    early = np.arange(z.shape[1]) <= shift[:, None]
    means = (np.nanmean(np.where(side, z, np.nan), axis=1, keepdims=True) for side in (early, ~early))
    return z - np.where(early, *means)


def _trends(z: Array, steps: Indices) -> np.ndarray:
    """Whether each row of z climbs, or falls, beyond doubt in both of its halves."""
    changes = np.diff(z)[:, steps[1:] > 0]
    early, late = (drift_scores(half.T) for half in np.array_split(changes, 2, axis=1))
    return (early * late > 0) & (np.minimum(np.abs(early), np.abs(late)) > _SURE_TREND)


def drift_scores(changes: Array) -> Array:
    """(n,) the mean of each column in standard errors, which allow for changes that come in runs."""
    seen = ~np.isnan(changes)
    count = seen.sum(axis=0)
    mean = np.nansum(changes, axis=0) / count
    centred = np.where(seen, changes - mean, 0.0)
    squares = (centred**2).sum(axis=0)
    run = np.clip(np.nan_to_num((centred[1:] * centred[:-1]).sum(axis=0) / squares), 0, 0.95)
    return mean * count / np.sqrt(squares * (1 + run) / (1 - run))


def _dickey_fuller(z: Array, steps: Indices, most: int = _MOST_LAGS) -> tuple[Array, Array]:
    """The t statistic and the coefficient of the level, in a regression of the change on it and on past changes.

    BIC sets how many of those. Both are NaN where too few values adjoin, or where nothing is left to chance.
    """
    lags = max(min(most, int(steps.max()) // 12), 1)
    change, rows = np.diff(z, prepend=np.nan), np.flatnonzero(steps > lags)
    past = np.nan_to_num(change)  # so that one gap does not cost a dozen rows
    table = np.stack(
        [z[:, rows - 1], *(past[:, rows - k] for k in range(1, lags + 1)), change[:, rows]], axis=1
    )
    root, sizes, seen = _factor(table)
    count, shares, orders = seen.sum(axis=1)[:, None], root[:, -1], np.arange(lags + 1)
    left = np.cumsum(shares[:, ::-1] ** 2, axis=1)[:, -2::-1]
    order = np.argmin(count * np.log(left) + orders * np.log(count), axis=1)[:, None]
    level = np.linalg.inv(root[:, :-1, :-1])[:, :, 0] * (orders <= order)
    pull, left = (level * shares[:, :-1]).sum(axis=1), np.take_along_axis(left, order, axis=1)[:, 0]
    statistic = pull / np.sqrt((level**2).sum(axis=1) * left / (count - order - 2)[:, 0])
    usable = (left > 1e-8) & (2 * count[:, 0] >= np.maximum((~np.isnan(z)).sum(axis=1), _FEWEST_VALUES))
    return np.where(usable, statistic, np.nan), pull * sizes[:, -1] / sizes[:, 0]


def _factor(table: Array) -> tuple[Array, Array, np.ndarray]:
    """For (count, terms, rows): the Cholesky factor of the terms' correlations, their sizes, and the full rows."""
    seen = ~np.isnan(table.sum(axis=1))
    table = np.where(seen[:, None], table, 0.0)
    table -= seen[:, None] * (table.sum(axis=2) / np.maximum(seen.sum(axis=1), 1)[:, None])[:, :, None]
    sizes = np.sqrt(np.einsum("ijk,ijk->ij", table, table))
    table /= np.where(sizes > 0, sizes, 1.0)[:, :, None]
    return np.linalg.cholesky(table @ table.mT + 1e-12 * np.eye(table.shape[1])), sizes, seen

"""How well a state-space model is known: standard errors of any smooth function of it, by the delta method.

The information is the Gauss–Newton matrix of the one-step errors on the model's `experiment`, which holds under
feedback too. A subspace or penalised estimate is not the likeliest one. Its distance from that, one Newton
step, is independent of the likeliest one's own error (Hausman 1978), and so counts as a known bias.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import cast

import numpy as np
from scipy import sparse
from scipy.special import chndtrix

from engine.analysis import state_space
from engine.analysis.arguments import ensure_room
from engine.analysis.moments import centred_inputs, quantile
from engine.analysis.sampling import evenly
from engine.data.series import Array, Data, read_only, row_offsets, row_steps
from engine.data.stretches import Stretches
from engine.models import Experiment, StateSpaceModel, dense_noise, mean_at
from engine.n4sid.linear import observability, spectral_radius
from engine.n4sid.record import complete_runs
from engine.n4sid.riccati import steady_filter
from engine.n4sid.system import with_floor
from engine.numerics.dead_time import folded_like, shifted, unfolded
from engine.numerics.kalman.predictor import predictor_matrix, steady_errors
from engine.numerics.sensitivity import Run, free_parameters, moved_by, normal_equations, rows_at_once
from engine.result import Notice

NO_BOUNDS = Notice(
    "no_bounds",
    "The bounds are null: the model has too many parameters for them, its filter never settles, or it was stored "
    "without what they need. Fit it again, with fewer `states` if it has many.",
)
MOST_DIRECTIONS = 200  # beyond them, random mixtures stand in
_MOST_ROWS, _MOST_CELLS, _MOST_SERIES = 1 << 14, 1 << 17, 256
_MOST_PARAMETERS, _MOST_WORK = 3000, 3e10
_FEW_CHANNELS = 12  # more, each with its own noise, are summed up in one for each state
_MOST_GAPS = 0.05
_STEP = 1e-6  # of a finite difference, relative to the matrix that it moves

Change = dict[str, Array]  # what one standard error adds to some fields


def experiment_of(model: StateSpaceModel, data: Data) -> Experiment:
    """For a model as its family gave it, and the data that the family saw."""
    count, gaps, p = len(data.y), int(data.missing_y.sum()), data.y.shape[1]
    # Without inputs or feedback to reckon with, the model itself says what its data are like.
    kept = bool(model.inputs) and not _is_wide(model) and gaps <= _MOST_GAPS * count
    rows = min(_MOST_ROWS, _MOST_CELLS // (len(model.inputs) + p * kept + 1))
    if count > rows or len(data.lengths) > _MOST_SERIES:
        series = min(max(rows * len(data.lengths) // count, 1), _MOST_SERIES)
        data = data if len(data.lengths) == 1 else data.take_series(evenly(len(data.lengths), series))
        data = data.heads(rows)
    y = None
    if kept:
        y = data.y - (model.mean if model.mean.ndim == 1 else mean_at(model.mean, row_steps(data.lengths)))
    u = data.u if model.delay is None else shifted(data, model.delay).u
    return Experiment(u.copy(), y, data.lengths, len(u) / (count if kept else max(count - gaps / p, 1)))


def standard_errors(
    model: StateSpaceModel,
    statistic: Callable[[StateSpaceModel], Array],
    memory_limit: int | None = None,
    with_noise: bool = True,
    level: float = 0.9,
) -> Array | None:
    """Of each entry of the statistic, `widened` for that level. None where that cannot be told; `NO_BOUNDS` says why.

    The statistic gets slightly moved models: in innovation form, unless they have many channels with noises of
    their own. Without `with_noise`, the size of the noise is taken as known.
    """
    small = unfolded(model)
    if small.experiment is None:
        return None
    try:
        find = _wide if _is_wide(small) else _narrow
        centre, changes, bias = find(small, small.experiment, memory_limit, with_noise)
    except np.linalg.LinAlgError:
        return None

    def moved(change: Change, size: float) -> Array:
        fields: dict = {name: getattr(centre, name) + size * part for name, part in change.items()}
        found = replace(centre, **fields)
        if isinstance(found.R, np.ndarray) and found.K is not None:
            found = replace(found, S=found.K @ found.R, Q=found.K @ found.R @ found.K.T)
        return statistic(folded_like(found, model))

    def effect(change: Change) -> Array:
        sizes = (_size(part) / (_size(getattr(centre, name)) or np.inf) for name, part in change.items())
        size = _STEP / max(1e-6, *sizes, 0.0)
        return (moved(change, size) - moved(change, -size)) / (2 * size)

    offset = effect(bias)
    return widened(np.sqrt(sum((effect(change) ** 2 for change in changes), 0 * offset)), offset, level)


def widened(errors: Array, bias: Array, level: float) -> Array:
    """The standard errors whose usual interval holds `level` of N(bias, errors²)."""
    ratios = np.linspace(0, 5, 51)
    beyond = np.sqrt(chndtrix(level, 1, ratios**2)) - ratios
    return (np.abs(bias) + errors * np.interp(np.abs(bias) / (errors + 1e-300), ratios, beyond)) / quantile(
        level
    )


def innovation_form(model: StateSpaceModel) -> StateSpaceModel:
    """The same law of the outputs, with the steady filter's one-step error as the only noise."""
    (R, S), d = dense_noise(model), len(model.A)
    size = np.sqrt(R.diagonal() + np.einsum("ij,ij->i", model.C @ model.Q, model.C)) + 1e-150
    noise = np.block([[model.Q, S / size], [(S / size).T, R / np.outer(size, size)]])
    floor = np.append(np.full(d, np.sqrt(model.Q.diagonal().max())), np.ones(len(R)))
    steady = steady_filter(model.A, model.C / size[:, None], with_floor(noise, floor))
    K, root = steady.K / size, size[:, None] * steady.root
    R = root @ root.T
    return replace(model, K=K, R=R, S=K @ R, Q=K @ R @ K.T)


def _size(matrix: Array) -> float:
    return float(np.abs(matrix).max(initial=0))


def _is_wide(model: StateSpaceModel) -> bool:
    return sparse.issparse(model.R) and len(model.C) > max(_FEW_CHANNELS, len(model.A))


def _narrow(
    model: StateSpaceModel, experiment: Experiment, limit: int | None, with_noise: bool
) -> tuple[StateSpaceModel, list[Change], Change]:
    (p, d), m = model.C.shape, len(model.inputs)
    constants = model.preparation is None or model.preparation.center != "none"
    free = free_parameters(d, m, p, model.D is not None and bool(model.D.any()), constants, model.drifting)
    if free.size > _MOST_PARAMETERS:
        raise np.linalg.LinAlgError("too many parameters")
    ensure_room(10 * free.size**2, 0, limit, "Fit fewer `states`.")
    centre = innovation_form(model)
    changes, bias = _changes(centre, experiment, free, with_noise)
    # The errors' colour sets the information, so it is worked out again at the likeliest K.
    gain = cast(Array, centre.K) - bias["K"]
    if bias["K"].any() and spectral_radius(centre.A - gain @ centre.C) < 1:
        changes, further = _changes(replace(centre, K=gain), experiment, free, with_noise)
        bias = {**further, "K": bias["K"] + further["K"]}
    return centre, changes if len(changes) <= MOST_DIRECTIONS else list(_mixed(changes)), bias


def _changes(
    model: StateSpaceModel, experiment: Experiment, free: np.ndarray, with_noise: bool
) -> tuple[list[Change], Change]:
    """Independent changes of one standard error each, and the Newton step back from the likeliest model."""
    p, d = model.C.shape
    predictor, root, runs, rows = _runs(model, experiment, max(int(_MOST_WORK / p / free[:d].size ** 2), 200))
    prior = 100 * np.linalg.cholesky(with_floor(model.initial_covariance, np.ones(d)))
    equations = normal_equations(predictor, runs, free, prior)
    if not np.isfinite(equations.matrix).all():
        raise np.linalg.LinAlgError("the predictor overflows")

    # The basis and the origin of the states are free, and the data say nothing of them.
    own, size = d - model.drifting, np.sqrt(equations.matrix.diagonal().clip(1e-300))
    values, axes = np.linalg.eigh(equations.matrix / np.outer(size, size))
    known = (np.arange(len(values)) >= own * (own + free[0, -1])) & (values > 1e-14 * values[-1])
    spread = axes[:, known] / np.sqrt(values[known]) * ((size > 1e-100) / size)[:, None]
    share = experiment.share * rows / len(experiment.u)
    steps = list(spread.T * np.sqrt(share * rows * p / max(rows * p - known.sum() * share, 1)))
    whole = experiment.y is not None and share > 0.5  # in a small sample, the step would be the sample's own
    steps.append(whole * spread @ (spread.T @ equations.gradient))
    changes = [moved_by(equations.as_parameters(step), root) for step in steps]
    names = [name for name in "ABCDK" if getattr(model, name) is not None]
    *changes, bias = ({name: change[name] for name in names} for change in changes)
    for i, j in zip(*np.tril_indices(p * with_noise), strict=True):
        half = np.outer(root[:, i], root[:, j]) * np.sqrt(share / rows / (1 + (i == j)))
        changes.append({"R": half + half.T})
    return changes, bias


def _mixed(changes: list[Change]) -> Iterator[Change]:
    """`MOST_DIRECTIONS` changes whose squares add up to the same on average."""
    signs = (
        np.random.default_rng(0).choice([-1.0, 1.0], (MOST_DIRECTIONS, len(changes))) / MOST_DIRECTIONS**0.5
    )
    mixed = {}
    for name in {name for change in changes for name in change}:
        having = [index for index, change in enumerate(changes) if name in change]
        mixed[name] = np.tensordot(signs[:, having], np.array([changes[index][name] for index in having]), 1)
    return ({name: parts[index] for name, parts in mixed.items()} for index in range(MOST_DIRECTIONS))


def _wide(
    model: StateSpaceModel, experiment: Experiment, limit: int | None, with_noise: bool
) -> tuple[StateSpaceModel, Iterator[Change], Change]:
    """The dynamics from the channels' sufficient sums, and each row of C as a regression on the states."""
    (p, d), noise = model.C.shape, np.sqrt(model.R.diagonal())[:, None]
    ensure_room(8 * p * d, 0, limit, "Fit fewer channels.")
    basis, summary = np.linalg.qr(model.C / noise)
    few = replace(model, C=summary, D=None, R=np.eye(d), mean=np.zeros(d))
    changes = list(_mixed(_narrow(few, experiment, limit, False)[1]))
    states = _drawn(replace(few, C=np.eye(d), R=np.zeros((d, d))), experiment)
    by_state = np.linalg.inv(np.linalg.cholesky(with_floor(states.T @ states / experiment.share, np.ones(d))))

    def with_channels() -> Iterator[Change]:
        random = np.random.default_rng(0)
        for change in changes:
            own = random.standard_normal((p, d)) @ by_state / MOST_DIRECTIONS**0.5
            dynamics = {name: change[name] for name in "AB" if name in change}
            yield {**dynamics, "C": noise * (own + basis @ (change["C"] - basis.T @ own))}

    return model, with_channels(), {}


def _drawn(model: StateSpaceModel, experiment: Experiment) -> Array:
    """Outputs, less their mean, that the experiment might have given."""
    random, centred = np.random.default_rng(0), replace(model, mean=np.zeros(len(model.C)))
    spans = pairwise(row_offsets(experiment.lengths).tolist())
    return np.concatenate(
        [state_space.simulate(centred, experiment.u[None, a:b], random)[0] for a, b in spans]
    )


def _runs(model: StateSpaceModel, experiment: Experiment, most: int) -> tuple[Array, Array, list[Run], int]:
    """The predictor with whitened errors, the root that whitens them, and up to `most` complete rows."""
    (p, d), m = model.C.shape, len(model.inputs)
    assert model.K is not None
    y = _drawn(model, experiment) if experiment.y is None else experiment.y
    whole = complete_runs(
        read_only(experiment.u), read_only(y), read_only(row_offsets(experiment.lengths), np.int64)
    )
    room = most - (np.cumsum(whole.lengths) - whole.lengths)
    kept = Stretches(whole.rows, whole.steps, np.minimum(whole.lengths, room))
    kept = kept.take(kept.lengths * p > d)
    if not len(kept.rows):
        raise np.linalg.LinAlgError("no run is long enough")
    table = np.hstack([centred_inputs(model, experiment.u), y])
    AB = np.hstack([model.A, np.zeros((d, m)) if model.B is None else model.B])
    CD = np.hstack([model.C, np.zeros((p, m)) if model.D is None else model.D])
    predictor = predictor_matrix(AB, CD, model.K, 0.0 if model.intercept is None else model.intercept, 0.0)
    size, piece = np.sqrt(model.R.diagonal()), rows_at_once(predictor, d)
    effects = observability(predictor[:d, :d], model.C / size[:, None], min(int(kept.lengths.max()), 2000))
    runs, scatter = [], np.zeros((p, p))
    for first, length in zip(kept.rows.tolist(), kept.lengths.tolist(), strict=True):
        rows = table[first : first + length]
        early = steady_errors(predictor, rows[: len(effects)], np.zeros(d)) / size
        start = np.linalg.lstsq(effects[:length].reshape(-1, d), early.ravel(), rcond=1e-8)[0]
        errors = steady_errors(predictor, rows, start)
        scatter += errors.T @ errors
        runs.append(Run(start, 1.0, [(rows[at : at + piece], None) for at in range(0, length, piece)]))
    count = int(kept.lengths.sum())
    root = np.linalg.cholesky(with_floor(scatter / max(count - len(runs) * d / p, 1), size))
    predictor[d:] = np.linalg.solve(root, predictor[d:])
    return predictor, root, runs, count

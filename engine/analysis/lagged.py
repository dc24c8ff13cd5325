"""Predictions from a state-space model behind a lag filter. `kinds.Kind` says what each function gives."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from engine.analysis import state_space
from engine.analysis.moments import Moments, Smoothing, centred_inputs
from engine.analysis.sampling import first_stretches, heads
from engine.analysis.working import LaggedModel
from engine.data.preparation import Filter
from engine.data.series import Array, Data, Indices, read_only, row_steps
from engine.data.stretches import Stretches
from engine.errors import InputError
from engine.models import mean_at
from engine.numerics.kalman import lagged
from engine.numerics.kalman.state_space import with_noise_as_state
from engine.prepare.filters import integrated

# A row costs its channels times the square of the uncertain cells. This bounds that, and so their number.
_MOST_WORK = 2e7


def given_steps(model: LaggedModel) -> int:
    return len(model.filter.first) + state_space.given_steps(model)


def numbers_needed(model: LaggedModel, data: Data, horizon: int) -> int:
    p, size = len(model.C), _size(model)
    held = (size + _room(model, data)) ** 2
    return len(data.y) * (p * (6 + 2 * min(horizon, 8)) + size) + 3 * horizon * p * size + held


def numbers_to_smooth(model: LaggedModel, data: Data) -> int:
    p, size, room = len(model.C), _size(model), _room(model, data)
    uncertain = min(int(data.missing_y @ (_lives(model) + 1)) * 2, len(data.y) * room)
    gains = (p + size) * (data.steps * size + min(uncertain, data.steps * room))
    return numbers_needed(model, data, 1) + gains + 2 * (size + room) ** 2


def sample(model: LaggedModel, data: Data, rows: int) -> Stretches:
    return first_stretches(data, rows + len(model.filter.first))


def one_step(
    model: LaggedModel, data: Data, stretches: Stretches, columns: Indices, quick: bool = False
) -> Moments:
    found = next(ahead(model, heads(data, stretches), [1]))
    return Moments(found.mean.take(columns, axis=1), found.variance.take(columns, axis=1))


def ahead(model: LaggedModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    for first in range(0, len(horizons), 8):
        _, means, variances, _ = _run(model, data, data.lengths, horizons[first : first + 8], every_row=True)
        yield from map(Moments, means, variances)


def free_run(model: LaggedModel, data: Data) -> Moments:
    given = given_steps(model)
    _, means, variances, _ = _run(
        model, data, np.minimum(data.lengths, given), range(1, data.steps - given + 1)
    )
    return Moments(means[0], variances[0])


def forecast(model: LaggedModel, data: Data, inputs: Array) -> Moments:
    if data.lengths.min() < (lead := len(model.filter.first)):
        raise InputError(
            f"A forecast needs {lead} earlier steps, one for each lag, but series "
            f"{data.lengths.argmin()} has {data.lengths.min()}. Raise `start`, or pick a longer `series`."
        )
    _, horizon, width = inputs.shape
    ends = np.repeat(data.offsets[1:], horizon)
    y, u = (
        np.insert(data.y, ends, 0.0, axis=0),
        np.insert(data.u, ends, inputs.reshape(len(ends), width), axis=0),
    )
    longer = Data(y, u, data.lengths + horizon, data.variables, data.inputs)
    _, means, variances, _ = _run(model, longer, data.lengths, range(1, horizon + 1))
    rows = ends + np.arange(len(ends))
    return Moments(means[0, rows], variances[0, rows])


def log_likelihood(model: LaggedModel, data: Data) -> float:
    return _run(model, data, data.lengths, ())[0]


def smooth(model: LaggedModel, data: Data) -> Smoothing:
    _, means, variances, states = _run(model, data, data.lengths, (), smoothing=True)
    missing, d = np.isnan(data.y), len(model.A)
    cells = Moments(np.where(missing, means[0], data.y), np.where(missing, variances[0], 0.0))
    return Smoothing(cells, Moments(states[0, :, :d], states[1, :, :d]))


def _is_diagonal(model: LaggedModel) -> bool:
    return sparse.issparse(model.R) and model.S is None


def _size(model: LaggedModel) -> int:
    return len(model.A) + (0 if _is_diagonal(model) else len(model.C))


def _lives(model: LaggedModel) -> Indices:
    return ((model.filter.weights != 0) * model.filter.lags[:, None]).max(axis=0)


def _room(model: LaggedModel, data: Data) -> int:
    return int(min(np.minimum(data.missing_y, _lives(model) + 1).sum(), np.sqrt(_MOST_WORK / len(model.C))))


def _run(
    model: LaggedModel,
    data: Data,
    known: Indices,
    horizons: Sequence[int],
    every_row: bool = False,
    smoothing: bool = False,
) -> tuple[float, Array, Array, Array]:
    whole, lag_filter = model if _is_diagonal(model) else with_noise_as_state(model), model.filter
    noise, u = model.R.diagonal(), centred_inputs(model, data.u)
    with np.errstate(divide="ignore"):  # the variance at which a state would show beside some channel's noise
        scales = np.nan_to_num(np.min(noise[:, None] / whole.C**2, axis=0), posinf=0.0)
    system = lagged.System(
        A=read_only(whole.A),
        C=read_only(whole.C),
        Q=read_only(whole.Q),
        r=read_only(np.maximum(whole.R.diagonal(), 1e-13 * noise + 1e-300)),
        scales=read_only(scales),
        first_state=read_only(whole.initial_state),
        first_covariance=read_only(whole.initial_covariance),
        lags=read_only(lag_filter.lags, np.int64),
        weights=read_only(lag_filter.weights),
        lives=read_only(_lives(model), np.int64),
        prior=read_only([lag_filter.mean, lag_filter.spread**2]),
    )
    base = np.zeros(data.y.shape) + mean_at(model.mean, row_steps(data.lengths) - len(lag_filter.first))
    drive = np.zeros((len(u), len(whole.A))) + (0.0 if whole.intercept is None else whole.intercept)
    if model.D is not None:
        base += u @ model.D.T
    if whole.B is not None:
        drive += u @ whole.B.T
    rows = lagged.Rows(
        data.y.copy(), base, drive, data.offsets, read_only(known, np.int64), _room(model, data)
    )
    outlook = _outlook(system, lag_filter, len(model.A), np.array(horizons, dtype=np.int64), every_row)
    return lagged.run(system, rows, outlook, smoothing)


def _outlook(
    system: lagged.System, lag_filter: Filter, d: int, horizons: Indices, every_row: bool
) -> lagged.Outlook:
    """Each channel's response to the state and to its own noise, convolved with its filter's inverse."""
    steps, lags, weights = int(horizons.max(initial=1)), lag_filter.lags, lag_filter.weights
    loadings: Array = np.empty((steps, *system.C.shape))
    pulse = np.zeros((steps, len(system.C)))
    loadings[0], pulse[0], power, done = system.C, 1.0, system.A, 1
    while done < steps:
        loadings[done : 2 * done] = loadings[: min(done, steps - done)] @ power
        power, done = power @ power, 2 * done
    loadings, responses = integrated(lags, weights, loadings), integrated(lags, weights, pulse)
    shocks = np.einsum("hij,hij->hi", loadings @ system.Q, loadings)
    # Entries past the first d are the first row's own noise, which nothing before it tells of.
    noise = (
        np.cumsum(shocks + system.r * responses**2, axis=0) - shocks + (loadings[:, :, d:] ** 2).sum(axis=2)
    )
    picked = horizons - 1
    return lagged.Outlook(horizons, every_row, read_only(loadings[picked, :, :d]), responses, noise[picked])

"""Predictions and draws from a time-variant model. `kinds.Kind` says what each function gives.

Inside, values are centred, and a state is (x[t], x[t-1], …). Its origin is that step t.
"""

from collections.abc import Iterator

import numpy as np

from engine.analysis.moments import Moments, Smoothing, centred_inputs, input_doubt
from engine.analysis.recursions import advance, run_means, run_variances
from engine.analysis.sampling import spread_stretches
from engine.data.series import Array, Data, Indices, row_offsets, row_steps
from engine.data.stretches import Stretches
from engine.errors import InputError
from engine.models import TimeVariantModel, mean_at
from engine.numerics.kalman.autoregression import States, filter_stretches, noise_of
from engine.numerics.kalman.gaps import fill_gaps


def given_steps(model: TimeVariantModel) -> int:
    return model.lags


def numbers_needed(model: TimeVariantModel, data: Data, horizon: int) -> int:
    count, n, size = model.A.shape
    if horizon == 0:
        rows = len(data.y) if data.missing_y.any() else len(data.lengths) * model.lags
        return 2 * rows * n + size * min(len(data.lengths) * size, int(data.missing_y.sum()))
    uncertain = int(data.missing_y.sum()) * model.lags if horizon > 1 else 0
    variances = min(data.steps, 1 + (count - 1) * horizon) * horizon * n
    return len(data.y) * (6 * n + 3 * size + 10) + 3 * uncertain * size + variances


def numbers_to_smooth(model: TimeVariantModel, data: Data) -> int:
    by_row = np.count_nonzero(np.isnan(data.y), axis=1)
    return 3 * data.y.size + 6 * int(by_row.sum()) + (model.lags + 1) * int(by_row @ by_row)


def sample(model: TimeVariantModel, data: Data, rows: int) -> Stretches:
    return spread_stretches(data, max(rows, 8 * model.lags), max(64, 4 * model.lags))


def one_step(
    model: TimeVariantModel, data: Data, stretches: Stretches, columns: Indices, quick: bool = False
) -> Moments:
    filtered = filter_stretches(model, data, stretches)
    variance = filtered.variance
    if model.B is not None and data.missing_u.any():
        before = stretches.every_row - 1
        doubt, matrices = input_doubt(model, data)[before], model.in_force(row_steps(data.lengths)[before])
        for source in np.flatnonzero(data.missing_u):
            variance += model.B[matrices, :, source] ** 2 * doubt[:, source, None]
    return Moments(filtered.mean.take(columns, axis=1), variance.take(columns, axis=1))


def ahead(model: TimeVariantModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    if horizons[0] == 1 and _has_gaps(data):
        yield one_step(model, data, Stretches.whole(data), np.arange(len(model.variables)))
        horizons = horizons[1:]
    if horizons:
        yield from _carried_ahead(model, data, horizons)


def free_run(model: TimeVariantModel, data: Data) -> Moments:
    long_enough = data.lengths > model.lags
    lengths = data.lengths[long_enough] - model.lags
    beginnings = Stretches(
        data.offsets[:-1][long_enough], np.zeros_like(lengths), np.full_like(lengths, model.lags)
    )
    rows = np.flatnonzero(row_steps(data.lengths) >= model.lags)
    return _placed(data, rows, _run_on(model, data, beginnings, lengths, data.u[rows - 1]))


def forecast(model: TimeVariantModel, data: Data, inputs: Array) -> Moments:
    if data.lengths.min() < model.lags:
        raise InputError(
            f"A forecast needs {model.lags} earlier steps, one for each lag, but series "
            f"{data.lengths.argmin()} has {data.lengths.min()}. Raise `start`, or pick a longer `series`."
        )
    ends = data.offsets[1:]
    # Older rows matter only where the latest have a gap.
    gaps = np.isnan(data.y[ends[:, None] - 1 - np.arange(model.lags)]).any(axis=(1, 2))
    used = np.where(gaps, data.lengths, model.lags)
    count, horizon, width = inputs.shape
    acting = np.concatenate([data.u[ends - 1, None], inputs[:, :-1]], axis=1).reshape(count * horizon, width)
    history = Stretches(ends - used, data.lengths - used, used)
    return _run_on(model, data, history, np.full(count, horizon), acting)


def log_likelihood(model: TimeVariantModel, data: Data) -> float:
    if _has_gaps(data):
        return float(fill_gaps(model, data).log_likelihood)
    errors, steps = data.y - next(ahead(model, data, [1])).mean, row_steps(data.lengths)
    first = steps < model.lags
    if model.first_step == "noise":
        errors[first] = data.y[first] - mean_at(model.mean, steps[first])
    else:
        errors = errors[~first]
    root = noise_of(model).root
    normaliser = np.log(root.diagonal()).sum() - len(root) * np.log(2 * np.pi) / 2
    return float(len(errors) * normaliser - np.sum((errors @ root.T) ** 2) / 2)


def smooth(model: TimeVariantModel, data: Data) -> Smoothing:
    if not data.missing_y.any():
        return Smoothing(Moments(data.y, np.zeros_like(data.y)), None)
    filled = fill_gaps(model, data)
    return Smoothing(Moments(filled.values, filled.variances), None)


def simulate(model: TimeVariantModel, inputs: Array, random: np.random.Generator | None) -> Array:
    count, steps, width = inputs.shape
    n, lags = len(model.variables), model.lags
    values = np.zeros((count, steps, n))
    if random is not None:
        draws = random.standard_normal(values.shape)
        values = (draws.reshape(-1, n) @ np.linalg.inv(noise_of(model).root).T).reshape(values.shape)
        if model.first_step != "noise":
            values[:, :lags] = draws[:, :lags] * model.spread
    if (later := steps - lags) > 0:
        values[:, lags:] = run_means(
            model,
            values[:, lags - 1 :: -1].reshape(count, -1),
            np.full(count, lags - 1),
            np.full(count, later),
            centred_inputs(model, inputs[:, lags - 1 : -1]).reshape(count * later, width),
            values[:, lags:].reshape(-1, n),
        ).reshape(count, later, n)
    return values + mean_at(model.mean, np.arange(steps))


def impulse(model: TimeVariantModel, horizon: int, start: int, of_inputs: bool) -> Array:
    _, n, size = model.A.shape
    sources = model.B[model.in_force(np.array(start))].T if of_inputs and model.B is not None else np.eye(n)
    delay = int(of_inputs)  # an input acts on the next step
    response = np.zeros((horizon + 1, n, len(sources)))
    states = np.pad(sources, [(0, 0), (0, size - n)])
    for step in range(delay, horizon + 1):
        response[step] = states[:, :n].T
        states = advance(model, states, model.in_force(np.full(len(states), start + step)))
    return response


def _has_gaps(data: Data) -> bool:
    return bool(data.missing_y.any() or data.missing_u.any())


def _carried_ahead(model: TimeVariantModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    steps, u = row_steps(data.lengths), centred_inputs(model, data.u)
    left = np.repeat(data.lengths, data.lengths) - 1 - steps
    # In the order of their steps, the states that one matrix acts on lie together.
    rows = np.flatnonzero((steps >= model.lags - 1) & (left > 0))
    rows = rows[np.argsort(steps[rows], kind="stable")]
    origins, left = steps[rows], left[rows]
    states = _states_at(model, data, rows, steps)
    means, deviations, owners = states.means, states.deviations, states.owners
    uncertain, firsts = np.unique(owners, return_index=True)
    noise, path_of = _noise_paths(model, origins, horizons[-1])
    n = len(model.variables)
    for horizon in range(1, horizons[-1] + 1):
        matrices = model.in_force(origins + horizon - 1)
        means = advance(model, means, matrices, u.take(rows + horizon - 1, axis=0, mode="clip"))
        deviations = advance(model, deviations, matrices[owners])
        if horizon in horizons:
            variance = noise[path_of, horizon - 1]
            variance[uncertain] += np.add.reduceat(deviations[:, :n] ** 2, firsts)
            mean = means[:, :n] + mean_at(model.mean, origins + horizon)
            within = left >= horizon
            yield _placed(data, rows[within] + horizon, Moments(mean[within], variance[within]))


def _states_at(model: TimeVariantModel, data: Data, rows: Indices, steps: Indices) -> States:
    """The state at each of these rows, given the data up to it."""
    if not data.missing_y.any():
        centred = data.y - mean_at(model.mean, steps)
        means = centred[rows[:, None] - np.arange(model.lags)].reshape(len(rows), model.A.shape[2])
        return States(means, means[:0], rows[:0])
    room = int(data.missing_y.sum()) * model.lags
    every = filter_stretches(model, data, Stretches.whole(data), data.steps, room).states
    place = np.full(len(data.y), -1)
    place[rows] = np.arange(len(rows))
    owners = place[every.owners]
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    return States(every.means[rows], every.deviations[order], owners[order])


def _noise_paths(model: TimeVariantModel, origins: Indices, horizon: int) -> tuple[Array, Indices]:
    """The variances (paths, horizon, n) that follow a known state, and the path of each origin."""
    first = model.in_force(origins)
    unchanging = first == model.in_force(origins + horizon - 1)
    distinct, path_of = np.unique(np.where(unchanging, model.starts[first], origins), return_inverse=True)
    variances = run_variances(model, distinct, np.full_like(distinct, horizon))
    return variances.reshape(len(distinct), horizon, len(model.variables)), path_of


def _run_on(model: TimeVariantModel, data: Data, history: Stretches, lengths: Indices, u: Array) -> Moments:
    """`lengths` further steps after each stretch of history, driven by the rows of u."""
    room = min(len(lengths) * model.A.shape[2], int(data.missing_y.sum()))
    states = filter_stretches(model, data, history, 1, room).states
    origins, positions = history.steps + history.lengths - 1, row_steps(lengths)
    mean = run_means(model, states.means, origins, lengths, centred_inputs(model, u))
    mean += mean_at(model.mean, np.repeat(origins + 1, lengths) + positions)

    # Known states with the same origin share one run of variances, as long as the longest needs.
    keys = origins.copy()
    keys[states.owners] = -1 - states.owners
    _, leaders, run_of = np.unique(-keys, return_index=True, return_inverse=True)
    longest = np.zeros_like(leaders)
    np.maximum.at(longest, run_of, lengths)
    variances = run_variances(model, origins[leaders], longest, states.deviations, run_of[states.owners])
    return Moments(mean, variances[np.repeat(row_offsets(longest)[run_of], lengths) + positions])


def _placed(data: Data, rows: Indices, moments: Moments) -> Moments:
    mean, variance = np.full(data.y.shape, np.nan), np.full(data.y.shape, np.nan)
    mean[rows], variance[rows] = moments.mean, moments.variance
    return Moments(mean, variance)

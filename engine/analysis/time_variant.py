"""Predictions and draws from a time-variant model. `kinds.Kind` says what each function gives.

Inside, values are centred, and a state is (x[t], x[t-1], …). Its origin is that step t.
"""

from collections.abc import Iterator

import numpy as np

from engine.analysis.moments import Moments, Smoothing, centred_inputs, input_variance
from engine.analysis.recursions import Abreast, add_squares, run_means, run_variances
from engine.analysis.sampling import first_stretches, spread_stretches
from engine.data.lags import earlier_rows
from engine.data.series import Array, Data, Indices, row_offsets, row_steps
from engine.data.stretches import Stretches
from engine.errors import InputError
from engine.models import TimeVariantModel, mean_at
from engine.numerics.kalman.autoregression import States, filter_depth, filter_stretches, noise_of
from engine.numerics.kalman.gaps import ONCE, band_depth, fill_gaps


def given_steps(model: TimeVariantModel) -> int:
    return model.layout.given


def numbers_needed(model: TimeVariantModel, data: Data, horizon: int) -> int:
    (count, n, _), reach, missing = model.A.shape, model.layout.reach, int(data.missing_y.sum())
    depth = filter_depth(model, data, every_state=horizon > 1)
    if horizon == 0:
        rows = len(data.y) if missing else len(data.lengths) * reach
        return 3 * rows * n + n * reach * (len(data.lengths) + min(len(data.lengths) * n * depth, missing))
    carried = n * (2 * depth + min(horizon + depth, reach))
    variances = min(data.steps, 1 + (count - 1) * horizon) * horizon * n
    variances += (count > 1) * (n * min(horizon, reach)) ** 2
    return len(data.y) * (7 * n + carried + 10) + missing * depth * carried * (horizon > 1) + variances


def numbers_to_smooth(model: TimeVariantModel, data: Data) -> int:
    by_row = np.count_nonzero(np.isnan(data.y), axis=1)
    depth = band_depth(model.layout, by_row, ONCE)
    return 3 * data.y.size + 6 * int(by_row.sum()) + (depth + 1) * int(by_row @ by_row)


def sample(model: TimeVariantModel, data: Data, rows: int) -> Stretches:
    layout = model.layout
    rows = max(rows, 8 * layout.given)
    if layout.reach > layout.given:  # only at a series' start may its first row stand for earlier ones
        return first_stretches(data, rows)
    return spread_stretches(data, rows, max(64, 4 * layout.given))


def one_step(
    model: TimeVariantModel, data: Data, stretches: Stretches, columns: Indices, quick: bool = False
) -> Moments:
    filtered = filter_stretches(model, data, stretches)
    variance = filtered.variance
    if model.B is not None and data.missing_u.any():
        before = stretches.every_row - 1
        of_inputs_now = model.layout.acting(input_variance(model, data), data.lengths)[before]
        matrices = model.in_force(row_steps(data.lengths)[before])
        for source in np.flatnonzero(of_inputs_now.any(axis=0)):
            variance += model.B[matrices, :, source] ** 2 * of_inputs_now[:, source, None]
    return Moments(filtered.mean.take(columns, axis=1), variance.take(columns, axis=1))


def ahead(model: TimeVariantModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    if horizons[0] == 1 and _has_gaps(data):
        yield one_step(model, data, Stretches.whole(data), np.arange(len(model.variables)))
        horizons = horizons[1:]
    if horizons:
        yield from _carried_ahead(model, data, horizons)


def free_run(model: TimeVariantModel, data: Data) -> Moments:
    given = model.layout.given
    long_enough = data.lengths > given
    lengths = data.lengths[long_enough] - given
    beginnings = Stretches(
        data.offsets[:-1][long_enough], np.zeros_like(lengths), np.full_like(lengths, given)
    )
    rows = np.flatnonzero(row_steps(data.lengths) >= given)
    return _placed(data, rows, _run_on(model, data, beginnings, lengths, _acting(model, data)[rows - 1]))


def forecast(model: TimeVariantModel, data: Data, inputs: Array) -> Moments:
    if data.lengths.min() < model.lags:
        raise InputError(
            f"A forecast needs {model.lags} earlier steps, one for each lag, but series "
            f"{data.lengths.argmin()} has {data.lengths.min()}. Raise `start`, or pick a longer `series`."
        )
    ends, layout = data.offsets[1:], model.layout
    # Older rows matter only where the latest have a gap.
    latest = earlier_rows(ends, data.lengths, range(1, layout.reach + 1))
    gaps = np.isnan(data.y[latest]).any(axis=(1, 2))
    used = np.where(gaps, data.lengths, np.minimum(data.lengths, layout.reach))
    (count, horizon, _), back = inputs.shape, max(layout.inputs)
    known = data.u[earlier_rows(ends, data.lengths, range(back, 0, -1))]
    u = centred_inputs(model, np.concatenate([known, inputs], axis=1))
    acting = np.concatenate([u[:, back - lag :][:, :horizon] for lag in layout.inputs], axis=2)
    history = Stretches(ends - used, data.lengths - used, used)
    return _run_on(model, data, history, np.full(count, horizon), acting.reshape(count * horizon, -1))


def log_likelihood(model: TimeVariantModel, data: Data) -> float:
    if _has_gaps(data):
        return float(fill_gaps(model, data, model.layout.given).log_likelihood)
    errors, steps = data.y - next(ahead(model, data, [1])).mean, row_steps(data.lengths)
    first = steps < model.lags * (model.first_step == "noise")
    errors[first] = data.y[first] - mean_at(model.mean, steps[first])
    errors = errors[first | (steps >= model.layout.given)]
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
    n, lags, layout = len(model.variables), model.lags, model.layout
    values = np.zeros((count, steps, n))
    if random is not None:
        draws = random.standard_normal(values.shape)
        values = (draws.reshape(-1, n) @ np.linalg.inv(noise_of(model).root).T).reshape(values.shape)
        if model.first_step != "noise":
            values[:, :lags] = draws[:, :lags] * model.spread
    if (later := steps - lags) > 0:
        u = layout.acting(centred_inputs(model, inputs).reshape(count * steps, width), np.full(count, steps))
        values[:, lags:] = run_means(
            model,
            values[:, np.maximum(lags - 1 - np.arange(layout.reach), 0)],
            np.full(count, lags - 1),
            np.full(count, later),
            u.reshape(count, steps, -1)[:, lags - 1 : -1].reshape(count * later, -1),
            values[:, lags:].reshape(-1, n),
        ).reshape(count, later, n)
    return values + mean_at(model.mean, np.arange(steps))


def impulse(model: TimeVariantModel, horizon: int, start: int, of_inputs: bool) -> Array:
    n, matrices = len(model.variables), model.in_force(start - 1 + np.arange(horizon + 1))
    shocks: dict[int, Array] = {0: np.eye(n)}
    if of_inputs and model.B is not None:
        B = model.B.reshape(len(model.B), n, len(model.input_lags), -1)
        shocks = {
            lag: B[matrices[min(lag, horizon)], :, index].T for index, lag in enumerate(model.input_lags)
        }
    count = len(next(iter(shocks.values())))
    states, response = Abreast(model, np.zeros((count, model.lags, n))), np.empty((horizon + 1, n, count))
    for step, k in enumerate(matrices):
        response[step] = states.step(np.full(count, k), shock=shocks.get(step, 0.0)).T
    return response


def _acting(model: TimeVariantModel, data: Data) -> Array:
    return model.layout.acting(centred_inputs(model, data.u), data.lengths)


def _has_gaps(data: Data) -> bool:
    return bool(data.missing_y.any() or data.missing_u.any())


def _carried_ahead(model: TimeVariantModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    steps, u = row_steps(data.lengths), _acting(model, data)
    left = np.repeat(data.lengths, data.lengths) - 1 - steps
    # In the order of their steps, the states that one matrix acts on lie together.
    rows = np.flatnonzero((steps >= model.layout.given - 1) & (left > 0))
    rows = rows[np.argsort(steps[rows], kind="stable")]
    origins, left = steps[rows], left[rows]
    states, past = _states_at(model, data, rows, steps)
    owners, (uncertain, firsts) = states.owners, np.unique(states.owners, return_index=True)
    # Where a state holds its series' first row, that stands for all before it.
    whole = (origins < states.means.shape[1])[:, None]
    first_deviations = states.deviations[:, -1] * whole[owners]

    def older(taken: int, lag: int) -> Array:
        values = past.take(rows - np.minimum(origins, lag - taken), axis=0)
        np.copyto(values, states.means[:, -1], where=whole)
        return values

    means = Abreast(model, states.means, older)
    deviations = Abreast(model, states.deviations, lambda *_: first_deviations)
    noise, path_of = _noise_paths(model, origins, horizons[-1])
    for horizon in range(1, horizons[-1] + 1):
        matrices = model.in_force(origins + horizon - 1)
        mean = means.step(matrices, u.take(rows + horizon - 1, axis=0, mode="clip"))
        deviation = deviations.step(matrices[owners]) if len(owners) else first_deviations
        if horizon in horizons:
            variance = noise[path_of, horizon - 1]
            variance[uncertain] += np.add.reduceat(deviation**2, firsts)
            mean, within = mean + mean_at(model.mean, origins + horizon), left >= horizon
            yield _placed(data, rows[within] + horizon, Moments(mean[within], variance[within]))


def _states_at(model: TimeVariantModel, data: Data, rows: Indices, steps: Indices) -> tuple[States, Array]:
    """The near part of the state at each of these rows, given the data up to it, and what is known further back."""
    if not data.missing_y.any():
        centred = data.y - mean_at(model.mean, steps)
        means = centred[rows[:, None] - np.arange(model.lags)]
        return States(means, means[:0], rows[:0]), centred
    filtered = filter_stretches(model, data, Stretches.whole(data), "all")
    every, place = filtered.states, np.full(len(data.y), -1)
    place[rows] = np.arange(len(rows))
    owners = place[every.owners]
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    return States(every.means[rows], every.deviations[order], owners[order]), filtered.filled


def _noise_paths(model: TimeVariantModel, origins: Indices, horizon: int) -> tuple[Array, Indices]:
    """The variances (paths, horizon, n) that follow a known state, and the path of each origin."""
    first = model.in_force(origins)
    unchanging = first == model.in_force(origins + horizon - 1)
    distinct, path_of = np.unique(np.where(unchanging, model.starts[first], origins), return_inverse=True)
    variances = run_variances(model, distinct, np.full_like(distinct, horizon))
    return variances.reshape(len(distinct), horizon, len(model.variables)), path_of


def _run_on(model: TimeVariantModel, data: Data, history: Stretches, lengths: Indices, u: Array) -> Moments:
    """`lengths` further steps after each stretch of history, driven by the centred rows of u."""
    states = filter_stretches(model, data, history, "last").states
    origins, positions = history.steps + history.lengths - 1, row_steps(lengths)
    mean = run_means(model, states.means, origins, lengths, u)
    mean += mean_at(model.mean, np.repeat(origins + 1, lengths) + positions)

    # States with the same origin share one run of the noise's variances, as long as the longest needs.
    distinct, run_of = np.unique(origins, return_inverse=True)
    longest = np.zeros_like(distinct)
    np.maximum.at(longest, run_of, lengths)
    variances = run_variances(model, distinct, longest)
    variances = variances[np.repeat(row_offsets(longest)[run_of], lengths) + positions]
    runs = (each[states.owners] for each in (origins, row_offsets(lengths), lengths))
    add_squares(model, variances, states.deviations, runs)
    return Moments(mean, variances)


def _placed(data: Data, rows: Indices, moments: Moments) -> Moments:
    mean, variance = np.full(data.y.shape, np.nan), np.full(data.y.shape, np.nan)
    mean[rows], variance[rows] = moments.mean, moments.variance
    return Moments(mean, variance)

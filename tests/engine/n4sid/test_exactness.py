"""Against the truth on noise-free data, and against the textbook on noisy data."""

import numpy as np
import pytest
from scipy import linalg, signal

from engine.data.series import as_series
from engine.n4sid import hankel
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import read_record
from engine.n4sid.riccati import steady_filter
from engine.prepare import prepare
from engine.progress import Monitor
from tests.engine.n4sid.plants import (
    Plant,
    coloured,
    errors,
    first_order,
    impulse,
    log_likelihood,
    n4sid,
    noisy_record,
    pole_error,
    random_plant,
    respond,
)


@pytest.mark.parametrize("algorithm", ["robust", "unbiased"])
@pytest.mark.parametrize("block_rows", ["auto", 8])
@pytest.mark.parametrize("seed", range(8))
def test_noise_free_data_give_the_true_system(seed, block_rows, algorithm):
    rng = np.random.default_rng(seed)
    states, inputs, outputs = rng.integers(1, [7, 4, 4])
    plant = random_plant(rng, states, inputs, outputs)
    u = 3 + (coloured(rng, 400, inputs) if seed % 2 else rng.normal(size=(400, inputs)))
    y = respond(plant, u, start=10 * rng.normal(size=states) * (seed > 1))
    model = n4sid(y, u, states=states, block_rows=block_rows, algorithm=algorithm).model
    assert pole_error(model, plant) < 1e-8
    np.testing.assert_allclose(impulse(model), impulse(plant), rtol=0, atol=1e-8)
    assert np.abs(errors(model, y, u, free_run=True)).max() < 1e-7
    first = model.mean + model.C @ model.initial_state + model.D @ (u[0] - model.input_mean)
    np.testing.assert_allclose(first, y[0], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_auto_finds_the_order_of_noise_free_data(seed):
    rng = np.random.default_rng(seed)
    plant, u = random_plant(rng, 2 + seed, 1, 2), rng.normal(size=(300, 1))
    fit = n4sid(respond(plant, u, start=rng.normal(size=2 + seed)), u)
    assert fit.options.states == 2 + seed
    assert pole_error(fit.model, plant) < 1e-8


def test_only_the_biased_algorithm_is_biased():
    # A moving average, since future inputs must tell of a past that the window's own past inputs do not.
    white, noise = np.random.default_rng(0).normal(size=(2, 400_000))
    u, true = signal.lfilter(np.ones(8), 8**0.5, white), impulse(first_order(0.8))
    y = signal.lfilter([0, 1], [1, -0.8], u) + 2 * noise

    def error(algorithm, block_rows):
        model = n4sid(y, u, states=1, block_rows=block_rows, algorithm=algorithm).model
        return np.linalg.norm(impulse(model) - true) / np.linalg.norm(true)

    assert max(error("unbiased", 2), error("robust", 2), error("biased", 30)) < 0.02
    assert error("biased", 2) > 0.06


def oblique(future, along, onto):
    return np.linalg.lstsq(np.vstack([onto, along]).T, future.T)[0].T[:, : len(onto)] @ onto


@pytest.mark.parametrize("algorithm", ["unbiased", "biased"])
def test_the_papers_algorithms_on_the_whole_hankel_matrix(algorithm):
    _, y, u = noisy_record(1)
    y, u, i, d, (m, p) = y / y.std(), u / np.sqrt((u**2).mean(axis=0)), 5, 3, (2, 2)
    U, Y = (np.vstack([x[k : len(x) - 2 * i + 1 + k].T for k in range(2 * i)]) for x in (u, y))
    past, longer = (np.vstack([U[: k * m], Y[: k * p]]) for k in (i, i + 1))
    projected = oblique(Y[i * p :], U[i * m :], past)
    left, values, _ = np.linalg.svd(projected, full_matrices=False)
    Gamma = left[:, :d] * np.sqrt(values[:d])
    if algorithm == "biased":
        following, inputs = oblique(Y[(i + 1) * p :], U[(i + 1) * m :], longer), U[i * m : (i + 1) * m]
    else:
        projected, following = (oblique(Y[k * p :], U[:0], np.vstack([U, Y[: k * p]])) for k in (i, i + 1))
        inputs = U[i * m :]
    targets = np.vstack([np.linalg.pinv(Gamma[:-p]) @ following, Y[i * p : (i + 1) * p]])
    found = np.linalg.lstsq(np.vstack([np.linalg.pinv(Gamma) @ projected, inputs]).T, targets.T)[0].T

    fit = n4sid(y, u, states=d, block_rows=i, algorithm=algorithm, center="none", standardize=False)
    np.testing.assert_allclose(np.poly(fit.model.A), np.poly(found[:d, :d]), atol=1e-9)
    singular = fit.diagnostics.singular_values
    np.testing.assert_allclose(singular / singular[0], values / values[0], atol=1e-7)
    if algorithm == "biased":
        expected = Plant(found[:d, :d], found[:d, d:], found[d:, :d], found[d:, d:])
        np.testing.assert_allclose(impulse(fit.model), impulse(expected), atol=1e-9)


@pytest.mark.parametrize("smallest_pivot", [hankel.SMALLEST_PIVOT, 2.0], ids=["cholesky", "qr"])
@pytest.mark.parametrize("block_rows", [2, 5, 9])
def test_the_factor_holds_every_unbroken_window_once(monkeypatch, block_rows, smallest_pivot):
    monkeypatch.setattr(hankel, "SMALLEST_PIVOT", smallest_pivot)
    monkeypatch.setattr(hankel, "BATCH_CELLS", 64)
    monkeypatch.setattr(hankel, "QR_BATCH_CELLS", 64)
    rng, span = np.random.default_rng(0), 2 * block_rows
    series = [5 + rng.normal(size=(steps, 3)) for steps in (3, 700, 10, 18, 61)]
    series[1][[40, 47, 300], [0, 1, 2]] = np.nan
    data = as_series(series).split(inputs=["x1"])
    record = read_record(prepare(data, N4sidOptions()), True)
    factor = hankel.Hankel(record, 9, Monitor()).factor(block_rows)

    windows = [x[t : t + span] for x in series for t in range(len(x) - span + 1)]
    windows = np.array([w for w in windows if not np.isnan(w).any()]) / np.nanstd(np.vstack(series), axis=0)
    u, y = windows[:, :, 0], windows[:, :, 1:].reshape(len(windows), -1)
    expected = np.cov(np.hstack([u[:, block_rows:], u[:, :block_rows], y]).T, bias=True)
    assert (factor.windows, factor.by_qr) == (len(windows), smallest_pivot > 1)
    np.testing.assert_allclose(factor.L @ factor.L.T, expected, atol=1e-11)


@pytest.mark.parametrize("refine", [False, True])
def test_the_gain_solves_the_riccati_equation(refine):
    _, y, u = noisy_record(2)
    model = n4sid(y * [1, 30], u, states=3, block_rows=6, refine=refine).model
    P = linalg.solve_discrete_are(model.A.T, model.C.T, model.Q, model.R, s=model.S)
    K = (model.A @ P @ model.C.T + model.S) @ np.linalg.inv(model.C @ P @ model.C.T + model.R)
    np.testing.assert_allclose(model.K, K, atol=1e-8)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_likelihood_is_the_kalman_filters(gaps):
    _, y, u = noisy_record(3)
    if gaps:
        y[100:105], y[300, 1] = np.nan, np.nan
    pieces = [slice(0, 400), slice(400, 403), slice(403, None)]
    fit = n4sid([y[rows] for rows in pieces], [u[rows] for rows in pieces], states=3, block_rows=5)
    expected = sum(log_likelihood(fit.model, y[rows], u[rows]) for rows in pieces)
    assert fit.loss.log_likelihood == pytest.approx(expected, abs=1e-5)
    assert fit.loss.objective == -fit.loss.log_likelihood


def test_a_record_without_inputs_gives_the_poles_and_the_innovations():
    rng = np.random.default_rng(4)
    plant = random_plant(rng, 3, 0, 2)
    fit = n4sid(respond(plant, np.empty((30_000, 0)), rng=rng, process=1.0, sensor=0.5))
    model = fit.model
    assert (fit.options.states, model.B, model.D) == (3, None, None)
    assert pole_error(model, plant) < 0.03
    true = linalg.solve_discrete_are(plant.A.T, plant.C.T, np.eye(3), 0.25 * np.eye(2))
    found = linalg.solve_discrete_are(model.A.T, model.C.T, model.Q, model.R, s=model.S)
    expected = plant.C @ true @ plant.C.T + 0.25 * np.eye(2)
    assert np.linalg.norm(model.C @ found @ model.C.T + model.R - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(10))
def test_the_gain_is_found_where_the_noise_model_has_unstable_zeros(seed):
    rng = np.random.default_rng(seed)
    A, K, C, _ = random_plant(rng, 6, 1, 1)
    mixing = np.vstack([10 * K, [1]])
    noise = mixing @ mixing.T + 1e-10 * np.eye(7)
    P = np.eye(6)
    for _ in range(5000):
        variance = C @ P @ C.T + noise[6:, 6:]
        gain = (A @ P @ C.T + noise[:6, 6:]) / variance
        closed = np.hstack([np.eye(6), -gain])
        P = (A - gain @ C) @ P @ (A - gain @ C).T + closed @ noise @ closed.T
    np.testing.assert_allclose(steady_filter(A, C, noise).K, gain, rtol=1e-5, atol=1e-7)

"""Each family's own fits at work."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.api import VAR

import engine
from engine.prepare.drift import drift_of
from tests.engine.analysis.reference import MODELS, state_space, time_variant, var_model


def draw(truth, series, steps, seed):
    u = np.random.default_rng(seed).normal(size=(series, steps, len(truth.inputs))) if truth.inputs else None
    return engine.simulate(truth, series=series, steps=steps, seed=seed, inputs=u).values, u


def coupled(n):
    """Each variable follows itself and one other, whose effect changes sign at step 6."""
    other = 0.4 * np.roll(np.eye(n), 1, axis=1)
    return var_model([0.5 * np.eye(n) + other, 0.5 * np.eye(n) - other], starts=np.array([0, 6]))


@pytest.mark.parametrize(
    ("method", "truth", "series", "steps"),
    [
        ("lds", coupled(8), 300, 12),
        ("lds", coupled(30), 40, 12),  # with no penalty, 20 series are too few
        ("l1-lds", coupled(8), 300, 12),
        ("l1-lds", coupled(30), 20, 12),
        ("st-lds", coupled(8), 300, 12),
        ("st-lds", coupled(30), 20, 12),
        ("em", state_space(0, p=10, d=3), 1, 400),
        ("em", state_space(1, p=30, d=3), 20, 24),
        ("n4sid", state_space(2, p=2, d=3, inputs=2, dense=True), 1, 600),
        ("n4sid", state_space(3, p=30, d=3), 20, 24),
    ],
)
def test_90_percent_intervals_cover_85_to_95_percent_of_new_data(method, truth, series, steps):
    fit = engine.fit(*draw(truth, series, steps, seed=0), method=method)
    y, u = draw(truth, 4000 // steps, steps, seed=1)
    found = engine.score(fit, y, u, horizons=[3])
    assert 0.85 < found.one_step.coverage.mean() < 0.95
    assert 0.85 < found.k_step[0].coverage.mean() < 0.95

    y, u = draw(truth, 300, 9, seed=2)
    ahead = engine.forecast(fit, y, u, start=8, horizon=1)
    assert 0.85 < np.mean((ahead.lower <= y[:, 8:]) & (y[:, 8:] <= ahead.upper)) < 0.95


@pytest.mark.parametrize(
    ("options", "series", "steps"),
    [
        ({"method": "lds", "window": 55}, 1, 400),
        ({"method": "st-lds"}, 1, 400),
        ({"method": "l1-lds", "lambda_": 1e-3}, 400, 12),
    ],
)
def test_intervals_hold_further_ahead_where_the_noise_is_correlated(options, series, steps):
    truth = state_space(0, p=10, d=3)
    fit = engine.fit(*draw(truth, series, steps, seed=0), precision="diagonal", **options)
    y, _ = draw(truth, 6000 // steps, steps, seed=1)
    found = engine.score(fit, y, horizons=[5], origin=0)  # fresh runs, which continue nothing
    assert 0.86 < found.k_step[0].coverage.mean() < 0.94

    plain = replace(fit.model, inflation_ahead=None)
    wide, narrow = (engine.forecast(model, y, horizon=10) for model in (fit, plain))
    factors = np.append(fit.model.inflation_ahead, [fit.model.inflation_ahead[-1]] * 10)[:10]
    assert factors[0] == 1
    assert_allclose(wide.upper - wide.mean, (narrow.upper - narrow.mean) * np.sqrt(factors)[:, None])


def test_errors_that_missing_inputs_caused_do_not_widen_later_forecasts():
    y, u = draw(var_model([0.5 * np.eye(4)], inputs=("u1",), B=np.full((1, 4, 1), 10.0)), 60, 12, seed=0)
    u[np.random.default_rng(1).random(u.shape) < 0.1] = np.nan
    assert_allclose(engine.fit(y, u, method="lds").model.inflation_ahead, 1, atol=0.2)


def test_a_fitted_var_forecasts_and_tests_as_statsmodels_does():
    (y,), _ = draw(time_variant(0, lags=2, window=7, full=True), 1, 1000, seed=0)
    fit, peer = engine.fit(y, method="lds", lags=2, window="all", precision="full"), VAR(y).fit(2)
    found = engine.forecast(fit, y, horizon=20)
    mean, lower, upper = peer.forecast_interval(y[-2:], 20, alpha=0.1)
    assert_allclose(found.mean[0], mean, atol=1e-9)
    assert_allclose([found.lower[0], found.upper[0]], [lower, upper], atol=1e-7)
    expected = peer.test_whiteness(10, adjusted=True).pvalue
    assert engine.diagnose(fit, y).portmanteau.p_value == pytest.approx(expected, rel=1e-7)


def test_the_poles_of_a_large_least_squares_fit_come_on_request():
    y, _ = draw(coupled(40), 1, 300, seed=0)
    fit = engine.fit(y, method="lds", window="all")
    sizes = np.sort(np.abs(np.linalg.eigvals(fit.model.A[0])))[::-1]
    assert fit.diagnostics.poles is None
    assert fit.diagnostics.spectral_radius == pytest.approx(sizes[0], rel=1e-9)
    poles = engine.diagnose(fit, y).poles
    assert_allclose(np.hypot(poles.real, poles.imag), sizes)


@pytest.mark.parametrize("method", engine.METHODS)
def test_the_score_of_the_fitted_data_is_the_fit_s_likelihood(method):
    y, _ = draw(state_space(0, p=4), 30, 20, seed=0)
    y[3, 5, 1] = np.nan
    fit = engine.fit(y, method=method)
    assert engine.score(fit, y).log_likelihood == pytest.approx(fit.loss.log_likelihood, rel=1e-6)


@pytest.mark.parametrize("method", ["l1-lds", "st-lds"])
def test_a_model_with_no_dynamics_still_forecasts_the_mean(method):
    y = 7 + np.random.default_rng(0).normal(size=(1, 400, 3))
    fit = engine.fit(y, method=method, lambda_=100.0)
    assert not fit.model.A.any() and not engine.couplings(fit).items
    assert_allclose(engine.forecast(fit, y, horizon=4).mean[0], np.tile(y[0, 1:].mean(axis=0), (4, 1)))


@pytest.mark.parametrize("options", [{"method": "lds", "window": "all"}, {"method": "n4sid", "states": 1}])
def test_a_forecast_keeps_a_trend(options):
    y = np.cumsum(1 + 0.2 * np.random.default_rng(0).normal(size=300))
    mean = engine.forecast(engine.fit(y, **options), y, horizon=10).mean.ravel()
    assert_allclose(np.diff(mean), 1, atol=0.1)


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("options", [{"method": "st-lds"}, {"method": "n4sid", "center": "step"}])
def test_a_mean_for_each_step_keeps_its_trend_past_the_last_step(options, ragged):
    noise = np.random.default_rng(0).normal(size=(30, 40, 2))
    y = np.stack([np.cumsum(1 + noise[..., 0], axis=1), noise[..., 1]], axis=2)
    fit = engine.fit([x[: 26 if ragged and i > 1 else 30] for i, x in enumerate(y)], **options)
    found = engine.forecast(fit, y, start=30, horizon=10)
    assert_allclose(np.diff(found.mean.mean(axis=0), axis=0), [[1, 0]] * 9, atol=0.25)
    assert 0.8 < np.mean((found.lower < y[:, 30:]) & (y[:, 30:] < found.upper)) < 0.97
    assert "The mean of 'x1' has a steady trend" in found.warnings[0].message

    assert_allclose(engine.predict(fit, y).mean[35], engine.forecast(fit, y, start=35, horizon=1).mean[0, 0])
    assert engine.score(fit, y).one_step.rmse.max() < 1.1
    assert engine.simulate(fit, steps=40, noise=False).values[0, -1, 0] == pytest.approx(40, abs=3)


def test_neither_noise_nor_a_season_nor_a_transient_passes_for_a_trend():
    noise, t = np.random.default_rng(0).normal(size=(24, 200)), np.arange(24)[:, None] / 24
    for mean in noise, noise.cumsum(axis=0), np.exp(-4 * t), np.sin(2 * np.pi * t + np.arange(60) / 10):
        assert not drift_of(mean).any()
    assert_allclose(drift_of(24 * t * [-2, 3]), [-2, 3])


@pytest.mark.parametrize(
    "options", [{"method": "lds", "window": "all"}, {"method": "em", "states": 2}, {"method": "n4sid"}]
)
def test_new_units_change_only_the_units_and_blank_rows_widen_the_variance(options):
    (y,), _ = draw(state_space(1), 1, 300, seed=0)
    y[100:105] = np.nan
    units = np.array([1e-6, 1, 1e6])
    moved = (y + 1000) * units
    fit, other = engine.fit(y, **options), engine.fit(moved, **options)
    upper = engine.forecast(other, moved, horizon=5).upper / units - 1000
    assert_allclose(upper, engine.forecast(fit, y, horizon=5).upper, atol=1e-5)
    variances = engine.smooth(fit, y).variances[0]
    assert not variances[99].any() and (variances[102] > variances[100]).all() and variances[100].all()


@pytest.mark.parametrize("name", ["lags and inputs", "latent", "input-output"])
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("work", [engine.score, engine.smooth, engine.diagnose])
def test_the_memory_estimate_covers_the_peak(name, missing, work):
    model = MODELS[name]()
    y, u = draw(model, 4, 4000, seed=0)
    y[np.random.default_rng(0).random(y.shape) < missing] = np.nan
    with pytest.raises(engine.InputError, match="needs about") as refusal:
        work(model, y, u, memory_limit=1)
    estimate = 1e6 * int(re.search(r"about (\d+) MB", str(refusal.value))[1])
    work(model, y[:, :20], None if u is None else u[:, :20])  # loads the kernels
    tracemalloc.start()
    work(model, y, u)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimate / 10 < peak < 1.25 * estimate


@pytest.mark.parametrize(
    ("name", "inputs", "rows", "states", "one_step", "simulation"),
    [("glassfurnace", slice(1, 4), 831, 7, 88.08, 60.40), ("robot_arm", slice(0, 1), 512, 4, 98.88, 95.48)],
)
def test_scores_on_real_records_are_near_slicot_s(
    shared_data, name, inputs, rows, states, one_step, simulation
):
    record = np.loadtxt(shared_data / f"{name}.dat")
    y, u = record[:, inputs.stop :], record[:, inputs]
    fit = engine.fit(y[:rows], u[:rows], method="n4sid", states=states, block_rows=10)
    found = engine.score(fit, y[rows:], u[rows:])
    assert found.one_step.fit_percent.mean() == pytest.approx(one_step, abs=0.2)
    assert found.simulation.fit_percent.mean() == pytest.approx(simulation, abs=1)

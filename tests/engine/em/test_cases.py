"""Inputs on which other tools fail."""

import sys

import numpy as np
import pytest

import engine
from benchmarks.harness import peak_bytes
from engine import FitTimeoutError, InputError
from tests.engine.em.reference import TWO_STATES, codes, log_likelihood, poles, simulate


def em(y, u=None, **options):
    return engine.fit(y, u, method="em", **{"states": 2, "lambda_": 0, **options})


@pytest.fixture(scope="module")
def y():
    return simulate(0, 1, 300, 8, TWO_STATES)[0]


@pytest.mark.parametrize("l1", [0, 2])
@pytest.mark.parametrize("A", [TWO_STATES, np.eye(3) + np.eye(3, k=1)], ids=["stable", "integrators"])
def test_hundreds_of_iterations_stay_finite_and_never_rise(A, l1):
    fit = em(simulate(1, 1, 100, 73, A), states=5, lambda_=l1, tolerance=1e-12, max_iterations=300)
    assert np.isfinite([fit.loss.objective, fit.model.A.sum(), fit.model.C.sum()]).all()
    assert (fit.model.R.diagonal() > 0).all()
    assert (np.diff(fit.diagnostics.trace) <= 0).all()


@pytest.mark.parametrize("options", [{}, {"lambda_": 5}, {"states": "auto", "lambda_": "auto"}])
def test_other_units_give_the_same_model(y, options):
    units = np.array([1e-6, 1e6, 1, 1, 3, 1, 1, 1])
    plain, moved = em(y, **options), em(y * units + 1000, **options)
    np.testing.assert_allclose(moved.model.A, plain.model.A, atol=1e-4)
    np.testing.assert_allclose(moved.model.C / units[:, None], plain.model.C, atol=1e-4)
    np.testing.assert_allclose(moved.model.R.diagonal() / units**2, plain.model.R.diagonal(), rtol=1e-4)


def test_a_constant_column_is_named_and_changes_nothing(y):
    fit = em(np.column_stack([y, np.full(len(y), 7.0)]))
    assert "'x9'" in next(w.message for w in fit.diagnostics.warnings if w.code == "constant_column")
    np.testing.assert_allclose(poles(fit.model.A), poles(em(y).model.A), atol=1e-3)
    np.testing.assert_allclose(fit.model.C[-1], 0, atol=1e-9)


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_data_with_no_variation_forecast_their_value(value):
    flat = np.full((30, 2), value)
    np.testing.assert_allclose(engine.forecast(engine.fit(flat, method="em"), flat, horizon=2).mean, value)


def test_a_copied_column_is_named(y):
    fit = em(np.column_stack([y, y[:, 0]]), states=3)
    assert "noise_free_column" in codes(fit)
    assert np.isfinite(fit.loss.objective)


def test_a_column_with_three_values_is_not_taken_for_exact(y):
    late = y.copy()
    late[:-3, 0] = np.nan
    fit = em(late)
    assert "few_values" in codes(fit)
    assert fit.model.R.diagonal()[0] >= 0.99 * y[-3:, 0].var()


def test_a_gap_in_every_row_loses_only_those_cells(y):
    gappy = y.copy()
    gappy[np.arange(len(y)), np.arange(len(y)) % 8] = np.nan
    np.testing.assert_allclose(poles(em(gappy).model.A), poles(em(y).model.A), atol=0.03)


def test_blank_rows_widen_the_variance(y):
    gappy = y.copy()
    gappy[100:105] = np.nan
    variances = engine.smooth(em(gappy), gappy).state_variances[0]
    assert (variances[102] > 3 * variances[50]).all()


@pytest.mark.parametrize("options", [{}, {"states": "auto", "lambda_": "auto"}])
def test_unequal_series_pool_in_any_order(y, options):
    series = [y[:50], y[50:130], y[130:250]]
    fit, other = em(series, **options), em(series[::-1], **options)
    assert fit.loss.log_likelihood == pytest.approx(log_likelihood(fit.model, series), abs=1e-6)
    np.testing.assert_allclose(other.model.A, fit.model.A, atol=1e-6)


def test_lambda_max_makes_A_zero_and_forecasts_the_mean(y):
    fit = em(y, lambda_=em(y).diagnostics.lambda_max)
    assert not fit.model.A.any()
    np.testing.assert_allclose(engine.forecast(fit, y, horizon=1).mean[0, 0], y.mean(axis=0), atol=1e-12)


def test_two_iterations_are_not_called_converged(y):
    fit = em(y, max_iterations=2)
    assert (fit.diagnostics.converged, fit.diagnostics.stop_reason) == (False, "max_iterations")
    assert fit.diagnostics.iterations == 2
    assert "not_converged" in codes(fit)


@pytest.mark.parametrize("l1", [0, 3])
def test_converged_means_at_the_optimum(y, l1):
    fit, tight = em(y, states=3, lambda_=l1), em(y, states=3, lambda_=l1, tolerance=1e-8)
    assert fit.diagnostics.converged
    assert fit.loss.objective - tight.loss.objective < fit.options.tolerance


def test_an_unstable_pole_is_kept():
    fit = em(simulate(2, 5, 150, 6, 1.02), states=1, center="none")
    assert fit.diagnostics.spectral_radius == pytest.approx(1.02, abs=0.003)
    assert "unstable" in codes(fit)


def test_a_trend_is_carried_on():
    y = np.arange(200.0)[:, None] * [0.5, -0.2, 1] + simulate(3, 1, 200, 3, 0.5)[0]
    mean = engine.forecast(engine.fit(y, method="em"), y, horizon=20).mean[0]
    np.testing.assert_allclose(mean[-1], 219 * np.array([0.5, -0.2, 1]), atol=5)


def test_an_input_that_every_trial_shares_is_recovered():
    u = np.tile(np.random.default_rng(4).normal(size=(1, 60, 1)), (30, 1, 1))
    B, C = np.array([[2.0], [-1.0]]), np.random.default_rng(5).normal(size=(6, 2))
    model = em(simulate(5, 30, 60, 6, TWO_STATES, B, u) + 0.5 * u, u).model
    np.testing.assert_allclose(model.C @ model.B, C @ B, atol=0.2)
    np.testing.assert_allclose(model.D, 0.5, atol=0.2)


def test_copied_and_constant_inputs_are_harmless(y):
    u = np.random.default_rng(6).normal(size=(len(y), 1))
    many = em(y, np.hstack([u, 2 * u, np.ones_like(u)]))
    assert many.loss.objective == pytest.approx(em(y, u).loss.objective, abs=1e-6)


def test_the_same_request_gives_the_same_answer_and_leaves_the_data(y):
    given = y.copy()
    given[3, 2] = np.nan
    kept = given.copy()
    np.testing.assert_array_equal(*(engine.fit(given, method="em").model.C for _ in range(2)))
    np.testing.assert_array_equal(given, kept)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((20, 3), {"states": 10}, "at most 9"),
        ((2, 3), {"states": "auto"}, "longer series"),
        ((2000, 1), {"states": 501}, "at most 500"),
    ],
)
def test_too_many_states_are_refused_with_the_limit(shape, options, message):
    with pytest.raises(InputError, match=message):
        em(np.random.default_rng(0).normal(size=shape), **options)


def test_a_gap_in_an_input_is_refused_by_name(y):
    with pytest.raises(InputError, match="'u1' has missing cells"):
        em(y, np.append(np.nan, np.arange(len(y) - 1)))


def test_the_timeout_stops_a_search(y):
    with pytest.raises(FitTimeoutError):
        engine.fit(y, method="em", timeout=1e-9)


@pytest.mark.parametrize(
    ("steps", "channels", "states", "gaps"),
    [(100, 10_000, 5, 0), (100_001, 1, 2, 0), (2000, 30, 12, 0.1), (200, 3000, 8, 0.1)],
)
def test_memory_stays_within_the_estimate_and_linear_in_the_data(steps, channels, states, gaps):
    y = simulate(7, 1, steps, channels, TWO_STATES, gaps=gaps)
    options = engine.parse_options({"method": "em", "states": states, "lambda": 1, "max_iterations": 3})
    data = engine.as_series(y).split()
    engine.run(data, options)
    assert peak_bytes(lambda: engine.run(data, options)) < engine.memory_needed(data, options) < 200e6


def test_no_fit_compiles_anything_beyond_the_warm_up(y):
    engine.METHODS["em"].family.warm_up()
    modules = [module for name, module in sys.modules.items() if name.startswith("engine.em.")]
    kernels = {name: f for module in modules for name, f in vars(module).items() if hasattr(f, "signatures")}
    em(np.asfortranarray(y[:, :1]), states=1, lambda_=1, lambda_c=1, center="none", max_iterations=5)
    em(y.reshape(10, 30, 8), states=7, lambda_=[0, 1], center="step", max_iterations=5)
    assert kernels
    assert [name for name, kernel in kernels.items() if len(kernel.signatures) > 1] == []


def test_an_input_that_is_one_sine_is_named_in_a_warning(y):
    u = np.column_stack([np.random.default_rng(0).normal(size=len(y)), 5 + np.sin(np.arange(len(y)) / 3)])
    warnings = {notice.code: notice.message for notice in em(y, u, max_iterations=3).diagnostics.warnings}
    assert "The input 'u2' follows" in warnings["poor_excitation"]
    assert "poor_excitation" not in codes(em(y, u[:, :1], max_iterations=3))

"""Inputs on which fitting tools commonly go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import engine
from tests.engine.time_variant import reference

METHODS = [{"method": "lds"}, {"method": "l1-lds", "lambda_": 0.01}, {"method": "st-lds"}]


def messages(fit, code):
    return " ".join(warning.message for warning in fit.diagnostics.warnings if warning.code == code)


@pytest.mark.parametrize("options", METHODS)
def test_other_units_give_the_same_model(options):
    x, units = reference.draw(0), np.array([1e-6, 1e6, 1, 30])
    plain, moved = engine.fit(x, **options), engine.fit((x + 1000) * units, **options)
    assert_allclose(moved.model.A / units[:, None] * units, plain.model.A, atol=1e-5)
    assert_allclose(moved.model.precision * np.outer(units, units), plain.model.precision, rtol=1e-5)


@pytest.mark.parametrize("center", ["step", "global", "none"])
@pytest.mark.parametrize("options", METHODS)
def test_a_constant_column_and_a_zero_first_step_are_named(options, center):
    x = reference.draw(1)
    x[:, 0] = 0
    x[:, :, 2] = 0.1
    fit = engine.fit(x, center=center, **options)
    assert np.isfinite(fit.model.A).all() and np.isfinite(fit.loss.objective) and fit.diagnostics.converged
    assert "'x3'" in messages(fit, "constant_column") and "'x1'" in messages(fit, "constant_column")


def test_too_few_series_for_least_squares_says_how_many_and_what_else_works():
    with pytest.raises(engine.InputError, match=r"at least 6 series.*penalty.*window"):
        engine.fit(reference.draw(2, 3, 20, 5), method="lds", window=1)


@pytest.mark.parametrize("options", METHODS)
def test_unequal_series_pool_whatever_their_order(options):
    series = [x[:length] for x, length in zip(reference.draw(3, 3, 120), (50, 80, 120), strict=True)]
    assert_allclose(
        engine.fit(series, **options).model.A, engine.fit(series[::-1], **options).model.A, atol=1e-6
    )


def test_lambda_max_is_where_the_matrices_vanish():
    x = reference.draw(4) + 7
    top = engine.fit(x, method="st-lds", lambda_=0.01).diagnostics.lambda_max
    empty = engine.fit(x, method="st-lds", lambda_=top)
    assert not empty.model.A.any()
    assert_allclose(empty.model.mean[1:] + empty.model.intercept, x[:, 1:].mean(axis=0))
    assert engine.fit(x, method="st-lds", lambda_=0.95 * top).model.A.any()


def test_an_iteration_limit_is_reported():
    fit = engine.fit(reference.draw(5), method="st-lds", lambda_=1e-3, max_iterations=2)
    assert (fit.diagnostics.converged, fit.diagnostics.stop_reason) == (False, "max_iterations")
    assert fit.diagnostics.iterations == 2 and "max_iterations" in messages(fit, "not_converged")


def test_a_timeout_stops_the_fit():
    with pytest.raises(engine.FitTimeoutError):
        engine.fit(reference.draw(5), method="st-lds", timeout=1e-6)


def test_a_repeat_gives_the_same_answer_and_leaves_the_array_alone():
    x = reference.draw(6)
    x[3, 2, 1] = np.nan
    kept = x.copy()
    assert_array_equal(engine.fit(x, method="st-lds").model.A, engine.fit(x, method="st-lds").model.A)
    assert_array_equal(x, kept)
    assert x.flags.writeable


def test_a_trend_keeps_its_drift():
    x = np.cumsum(0.5 + 0.1 * np.random.default_rng(7).normal(size=(400, 2)), axis=0)
    for transform in "auto", "none":
        following = engine.forecast(engine.fit(x, method="st-lds", transform=transform), x, horizon=1).mean
        assert_allclose(following[0, 0] - x[-1], 0.5, atol=0.1)


def test_an_input_that_all_trials_share_is_recovered():
    random = np.random.default_rng(8)
    u, x = np.tile(random.normal(size=(30, 1)), (50, 1, 1)), 0.1 * random.normal(size=(50, 30, 2))
    for t in range(29):
        x[:, t + 1] += 0.5 * x[:, t] + u[:, t] * [1.0, -2.0]
    assert_allclose(engine.fit(x, u, method="st-lds").model.B[:, :, 0] - [1, -2], 0, atol=0.1)


def test_noise_free_data_give_the_true_matrix():
    turn = 0.95 * np.array([[0.8, -0.6], [0.6, 0.8]])
    start = np.random.default_rng(9).normal(size=(20, 2))
    x = np.stack([start @ np.linalg.matrix_power(turn, t).T for t in range(6)], axis=1)
    for method in "lds", "st-lds":
        fit = engine.fit(x, method=method)
        assert fit.diagnostics.converged
        assert_allclose(fit.model.A, np.broadcast_to(turn, fit.model.A.shape), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"precision": [[1, 2], [2, 1]]}, "positive definite"),
        ({"precision": [1, 0]}, "positive definite"),
        ({"precision": [1, 1, 1]}, "2 × 2"),
        ({"precision": [[1, 0], [0]]}, "2 × 2"),
        ({"lambda_": -1}, "`lambda` cannot be -1"),
        ({"lambda_": float("nan")}, "`lambda` cannot be nan"),
        ({"lamda": 1}, "Did you mean `lambda`"),
        ({"method": "stlds"}, "`method` cannot be"),
        ({"lags": 6}, "at least 7 steps"),
        ({"delta": 0.1, "precision": "diagonal"}, '"full"'),
        ({"variables": ["x9"]}, "no column 'x9'"),
    ],
)
def test_bad_options_say_what_to_change(options, message):
    with pytest.raises(engine.InputError, match=message):
        engine.fit(reference.draw(10, n=2), **{"method": "st-lds", **options})


def test_an_infinite_value_is_located():
    x = reference.draw(11)
    x[7, 3, 1] = np.inf
    with pytest.raises(engine.InputError, match="'x2' holds inf at series 7, step 3"):
        engine.fit(x, method="lds")


@pytest.mark.parametrize("seed", range(80))
def test_tiny_and_odd_data_give_a_finite_fit_or_a_refusal(seed):
    random = np.random.default_rng(seed)
    n, count = random.integers(1, 4), random.choice([1, 2, 5, 11])
    series = [random.integers(3, size=(random.integers(1, 9), n)).astype(float) for _ in range(count)]
    for x in series:
        x[random.random(x.shape) < 0.2 * (seed % 2)] = np.nan
    options = {
        "precision": random.choice(["diagonal", "full"]),
        "center": random.choice(["auto", "step", "none"]),
    }
    try:
        fit = engine.fit(series, method=["lds", "l1-lds", "st-lds"][seed % 3], max_iterations=50, **options)
    except engine.InputError as error:
        assert "`" in str(error)  # it names an option to change
    else:
        parts = fit.model.A, fit.model.precision, fit.model.inflation, fit.loss.objective
        assert all(np.isfinite(part).all() for part in parts)


@pytest.mark.parametrize("seed", range(3))
def test_fewer_series_than_variables_tune_to_a_finite_optimum(seed):
    options = engine.SyntheticOptions(generator="st-lds", seed=seed, series=20, steps=40, variables=30)
    fit = engine.fit(engine.generate(options)[0], method="st-lds")
    assert fit.diagnostics.converged
    assert np.isfinite([row.loss for row in fit.diagnostics.path]).all()


@pytest.mark.parametrize("seed", range(6))
def test_an_input_that_every_trial_shares_is_absorbed_by_a_mean_for_each_step(seed):
    random = np.random.default_rng(seed)
    x, u = random.normal(size=(270, 7, 3)), np.tile(random.normal(size=(7, 2)), (270, 1, 1))
    fit = engine.fit(x, u, method="lds", center="step")
    assert not fit.model.B.any() and not fit.diagnostics.change_points
    assert "constant_column" in [notice.code for notice in fit.diagnostics.warnings]

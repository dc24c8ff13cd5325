"""The lags, the window, the precision and the penalty that a default fit chooses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import engine
from benchmarks.records import RECORDS, Record

TUNED = ["st-lds", "l1-lds"]
EVERY = [*TUNED, "lds"]


def autoregression(seed, steps, weights, n=1):
    """`weights` is {lag: weight}."""
    polynomial = np.append(1.0, [-weights.get(lag, 0) for lag in range(1, max(weights) + 1)])
    return lfilter([1], polynomial, np.random.default_rng(seed).normal(size=(steps + 1000, n)), axis=0)[1000:]


def coupled(seed, series, steps, n=18, count=26):
    random, A = np.random.default_rng(seed), 2 * np.eye(n)
    while np.abs(np.linalg.eigvals(A)).max() > 0.9:
        A = 0.5 * np.eye(n)
        places = random.choice(np.flatnonzero(A == 0), count, replace=False)
        A.flat[places] = random.choice([-1, 1], count) * random.uniform(0.2, 0.4, count)
    x = random.normal(size=(series, steps + 20, n))
    for t in range(1, steps + 20):
        x[:, t] += x[:, t - 1] @ A.T
    return x[:, 20:], A


@pytest.mark.parametrize("method", EVERY)
def test_a_steady_autoregression_has_one_matrix(method):
    for seed in range(5):
        model = engine.fit(autoregression(seed, 400, {1: 0.9}), method=method, transform="none").model
        assert len(model.A) == 1
        assert model.A.sum() + model.own_weights.sum() == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("method", EVERY)
@pytest.mark.parametrize("change", [200, 300])
def test_a_change_of_sign_is_followed_and_not_taken_for_a_second_lag(method, change):
    for seed in range(3):
        x = np.random.default_rng(seed).normal(size=400)
        for t in range(1, 400):
            x[t] += (0.9 if t <= change else -0.9) * x[t - 1]
        model = engine.fit(x, method=method).model
        before, after = np.split(model.A[model.in_force(np.arange(400)), 0, 0], [change])
        assert model.layout.reach == 1 and after[-1] < -0.5
        assert_allclose([np.median(before), np.median(after)], [0.9, -0.9], atol=0.25)


@pytest.mark.parametrize("method", EVERY)
def test_a_long_gap_is_filled_from_a_column_that_moves_with_it(method):
    squares = []
    for seed in range(4):
        v = autoregression(seed, 400, {1: 0.9})[:, 0]
        x = np.column_stack([v, 2 * v + 0.3 * np.random.default_rng(seed + 9).normal(size=400)])
        x[200:240, 0] = np.nan
        squares.append(
            (engine.smooth(engine.fit(x, method=method), x).values[0, 200:240, 0] - v[200:240]) ** 2
        )
    assert np.sqrt(np.mean(squares)) < 0.17  # the other column alone gives 0.15


@pytest.mark.parametrize("method", TUNED)
@pytest.mark.parametrize("lag", [0, 1, 5])
def test_an_input_is_found_at_its_lag(method, lag):
    random = np.random.default_rng(lag)
    u = random.normal(size=700)
    x = lfilter([1], [1, -0.6], 2 * np.roll(u, lag) + 0.1 * random.normal(size=700))
    fit = engine.fit(x[:500], u[:500], method=method)
    assert fit.options.input_lags == [lag]
    assert engine.score(fit, x, u, start=500).one_step.rmse == pytest.approx(0.1, rel=0.15)
    ahead = engine.forecast(fit, x[:600], u[:600], horizon=10, inputs=u[600:610, None])
    assert_allclose(ahead.mean.ravel(), x[600:610], atol=0.4)


def test_interest_rates_are_simulated_to_move_together(shared_data):
    data = RECORDS["fred-rates"].load()
    fit = engine.run(data, engine.parse_options({"method": "lds", "window": "all"}))

    def together(x):
        return np.corrcoef(np.diff(x, axis=0).T)[np.triu_indices(5, 1)].mean()

    drawn = engine.simulate(fit, steps=3000).values[0, 100:]
    assert together(drawn) == pytest.approx(together(data.y), abs=0.05)


def test_a_ragged_panel_of_mixed_frequencies_settles_in_few_rounds(shared_data):
    options = engine.parse_options({"method": "st-lds", "calibrate": False})
    fit = engine.run(Record("frbny_2016-06-29.xls").load(), options)
    assert fit.diagnostics.converged
    assert fit.diagnostics.iterations < 100


@pytest.mark.parametrize("share", [0, 0.05])
def test_the_memory_reaches_the_week_that_hourly_stamps_imply(share):
    x = autoregression(0, 4000, {1: 0.4, 168: 0.5, 169: -0.2}, n=2)
    x[np.random.default_rng(1).random(x.shape) < share] = np.nan
    frame = pd.DataFrame(x, pd.date_range("2024-01-01", periods=len(x), freq="h"), ["a", "b"])
    fit = engine.fit(frame, method="st-lds")
    model = fit.model
    assert model.A.shape == (1, 2, 2) and len(model.memory_lags) < 40
    assert_allclose(model.memory[:, model.memory_lags.index(168)], 0.5, atol=0.06)
    assert fit.diagnostics.validation.one_step.rmse == pytest.approx(1, abs=0.07)


def test_a_given_memory_with_no_couplings_is_each_variables_least_squares():
    x = autoregression(0, 500, {1: 0.5, 12: 0.3}, n=2) * [1, 50]
    model = engine.fit(
        x, method="l1-lds", lambda_=1e3, window="all", memory={"x1": [1, 12], "x2": [1, 3]}
    ).model
    assert model.memory_lags == (3, 12) and model.given_steps == 12
    first = np.linalg.lstsq(np.column_stack([x[11:-1, 0], x[:-12, 0], np.ones(488)]), x[12:, 0])[0]
    second = np.linalg.lstsq(np.column_stack([x[11:-1, 1], x[9:-3, 1], np.ones(488)]), x[12:, 1])[0]
    assert_allclose(model.A[0], [[first[0], 0], [0, second[0]]], atol=1e-8)
    assert_allclose(model.memory, [[0, first[1]], [second[1], 0]], atol=1e-8)


def test_a_coupling_at_a_later_lag_is_found():
    x = autoregression(0, 600, {1: 0.5}, n=3)
    x[:, 1] += lfilter([0, 0, 0, 0.6], [1, -0.5], x[:, 0])
    model = engine.fit(x, method="st-lds").model
    assert model.lags == 3 and model.A[0, 1, 6] == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("method", TUNED)
@pytest.mark.parametrize(("series", "steps"), [(36, 10), (1, 500)])
def test_most_couplings_of_the_default_matrix_are_true(method, series, steps):
    found = true = 0
    for seed in range(3):
        x, A = coupled(seed, series, steps)
        model = engine.fit(x, method=method, calibrate=False).model
        pairs = model.A.reshape(-1, 18, model.lags, 18).any(axis=(0, 2)) & ~np.eye(18, dtype=bool)
        found, true = found + pairs.sum(), true + (pairs & (A != 0)).sum()
    assert true >= 0.8 * found and true >= 0.9 * 3 * 26


@pytest.mark.parametrize("method", TUNED)
@pytest.mark.parametrize("share", [0, 0.1])
def test_the_settled_options_repeat_the_fit(method, share):
    random = np.random.default_rng(2)
    u, x = random.normal(size=(400, 1)), autoregression(0, 400, {1: 0.9, 2: -0.5}, n=3) @ (np.eye(3) + 0.4)
    x[:, :1] += lfilter([1], [1, -0.9, 0.5], 2 * u, axis=0)
    x[random.random(x.shape) < share] = np.nan
    fit = engine.fit(x, u, method=method)
    settled = fit.options.model_dump()
    assert "auto" not in settled.values() and settled["precision"] == "full" and fit.model.layout.reach > 1
    again = engine.fit(x, u, **settled)
    for name in "A", "B", "own_weights", "precision":
        assert_allclose(getattr(again.model, name), getattr(fit.model, name), atol=1e-9)
    assert engine.score(fit, x, u).log_likelihood == pytest.approx(fit.loss.log_likelihood, rel=1e-8)
    if method == "st-lds":
        assert_allclose(engine.rebuild_transitions(fit.model.Delta, fit.model.decay), fit.model.A, atol=1e-12)


@pytest.mark.parametrize("options", [{"method": "lds"}, {"method": "st-lds", "lambda_": 0.01}])
def test_the_papers_objectives_keep_their_defaults(options):
    x = np.stack([autoregression(seed, 30, {1: 0.9, 2: -0.5}, n=2) for seed in range(40)])
    found = engine.fit(x, **options).options
    assert (found.lags, found.memory, found.window, found.input_lags) == (1, [], 1, [1])
    assert found.precision == "diagonal" and not getattr(found, "adaptive", False)
    assert engine.fit(x @ [[1, 1], [0, 1]], **options).options.precision == "full"


def test_a_panel_too_large_for_five_folds_finds_its_later_coupling():
    x = np.random.default_rng(0).normal(size=(20, 120, 16))
    x[:, 4:, 1] += 0.6 * x[:, :-4, 0]
    model = engine.fit(x, method="st-lds", calibrate=False).model
    assert model.A.shape == (1, 16, 64) and model.A[0, 1, 48] == pytest.approx(0.6, abs=0.1)


def test_a_large_panel_that_changes_at_every_step_does_as_well_as_least_squares():
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 60, 30))
    for t in range(59):
        x[:, t + 1] += x[:, t] @ (0.5 * np.eye(30) + 0.07 * random.normal(size=(30, 30)))
    fits = [engine.fit(x[:600], method=method, calibrate=False) for method in ("l1-lds", "lds")]
    ours, plain = (engine.score(fit, x[600:], horizons=[1]).one_step.rmse.mean() for fit in fits)
    assert ours < 1.01 * plain


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": {"x9": [1]}}, "`memory` names 'x9'"),
        ({"memory": [0]}, "`memory` cannot be"),
        ({"memory": [50]}, "`memory` reaches 50"),
        ({"input_lags": []}, "`input_lags` cannot be"),
        ({"input_lags": [60]}, "`input_lags` reaches 60"),
        ({"estimator": "staged", "precision": "identity"}, "needs an estimated"),
    ],
)
def test_bad_lags_say_what_to_change(options, message):
    x = autoregression(0, 50, {1: 0.5}, n=3)
    with pytest.raises(engine.InputError, match=message):
        engine.fit(x[:, :2], x[:, 2:], method="st-lds", **options)

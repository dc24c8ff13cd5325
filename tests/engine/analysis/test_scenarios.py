"""Forecasts given future values, and intervals on short records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from statsmodels.api import OLS
from statsmodels.tsa.api import ARIMA, VAR

import engine
from tests.engine.analysis.reference import MODELS, Z90, joint, some_data, var_model

PERSISTENT = var_model([[[0.8, 0.1], [0.0, 0.7]]], precision=np.linalg.inv([[1, 0.5], [0.5, 1]]))
VAR1 = {"method": "lds", "window": "all", "precision": "full"}


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("name", MODELS)
def test_a_scenario_is_dense_conditioning(name, missing):
    model = MODELS[name]()
    ys, us = some_data(model, [9, 8], missing)
    for y in ys:
        y[-1, 0] = 0.5
    future, inputs = np.full((4, len(model.variables)), np.nan), np.ones((4, len(model.inputs)))
    future[[0, 2], 0], future[1, -1] = [1.0, -1.0], 0.3
    given = {
        each: [None if np.isnan(v) else v for v in future[:3, j]] for j, each in enumerate(model.variables)
    }
    data = (ys, us) if model.inputs else (ys,)
    found = engine.forecast(model, *data, horizon=4, given=given, inputs=inputs if model.inputs else None)
    for series, (y, u) in enumerate(zip(ys, us, strict=True)):
        mean, variance, *_ = joint(model, np.vstack([u, inputs])).given(np.vstack([y, future]))
        assert_allclose(found.mean[series], mean[-4:], atol=1e-8)
        assert_allclose(((found.upper - found.mean)[series] / Z90) ** 2, variance[-4:], atol=1e-8)
        assert found.lower[series, 2, 0] == found.upper[series, 2, 0] == -1


@pytest.fixture(scope="module")
def accounts():
    """`total` is the sum of the others, exactly."""
    parts = engine.simulate(PERSISTENT, steps=200).values[0]
    series = engine.as_series(np.column_stack([parts, parts.sum(axis=1)]), ["a", "b", "total"])
    return series, engine.fit(series, **VAR1)


def test_an_identity_holds_in_a_scenario_and_cannot_be_broken(accounts):
    series, fit = accounts
    found = engine.forecast(fit, series, horizon=2, given={"a": [1], "total": [1.5]})
    assert found.mean[0, 0, 1] == pytest.approx(0.5, abs=1e-6)
    with pytest.raises(
        engine.InputError, match="rules this scenario out, as the values of 'a', 'b', 'total'"
    ):
        engine.forecast(fit, series, horizon=2, given={"a": [1], "b": [1], "total": [1.5]})


def test_a_far_scenario_is_answered_with_a_warning(accounts):
    series, fit = accounts
    near, far = (
        engine.forecast(fit, series, horizon=3, given={"a": [None, None, value]}) for value in (1, 12)
    )
    assert not near.warnings
    assert [notice.code for notice in far.warnings] == ["unlikely_scenario"]
    assert "'a' is given as 12" in far.warnings[0].message


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"c": [1]}, "no 'c'"),
        ({"a": [1, 2, 3]}, "up to 2"),
        ({"a": 1}, "cannot be 1"),
        ({"a": [np.inf]}, "inf"),
    ],
)
def test_a_malformed_scenario_is_refused(accounts, given, cause):
    with pytest.raises(engine.InputError, match=cause):
        engine.forecast(accounts[1], accounts[0], horizon=2, given=given)


def test_the_textbook_intervals_stay_reachable():
    y = engine.simulate(PERSISTENT, steps=40).values[0] * [1, 100]
    found = engine.forecast(engine.fit(y, lags=2, **VAR1), y, horizon=8, parameter_uncertainty=False)
    expected = VAR(y).fit(2).forecast_interval(y[-2:], 8, alpha=0.1)
    assert_allclose([found.mean[0], found.lower[0], found.upper[0]], expected, rtol=1e-8)


def test_short_intervals_are_those_of_the_delta_method():
    y = engine.simulate(PERSISTENT, steps=60).values[0] * [1, 100]
    y[-1] += [6, -400]  # far out, where the slopes' error exceeds what the calibration allows on average
    found, peer = engine.forecast(engine.fit(y, **VAR1), y, horizon=5), VAR(y).fit(1)
    single = OLS(y[1:, 0], np.column_stack([np.ones(59), y[:-1]])).fit().get_prediction([1, *y[-1]])
    assert found.upper[0, 0, 0] == pytest.approx(single.conf_int(obs=True, alpha=0.1)[0, 1], rel=1e-8)

    def path(parameters):
        weights, values = parameters.reshape(3, 2), [y[-1]]
        for _ in range(5):
            values.append(weights[0] + values[-1] @ weights[1:])
        return np.array(values[1:])

    slopes = np.array([path(peer.params.ravel() + 1e-20j * unit).imag * 1e20 for unit in np.eye(6)])
    variance = np.einsum("hii->hi", peer.mse(5)) + np.einsum(
        "ahi,ab,bhi->hi", slopes, peer.cov_params(), slopes
    )
    assert_allclose((found.upper - found.mean)[0], stats.t.ppf(0.95, 56) * np.sqrt(variance), rtol=1e-8)


def test_short_intervals_cover_where_the_textbook_ones_do_not():
    inside = {"auto": [], False: []}
    for y in engine.simulate(PERSISTENT, steps=66, series=300).values[:, 20:]:
        fit = engine.fit(y[:40], lags=2, **VAR1)
        for asked, each in inside.items():
            found = engine.forecast(fit, y[:40], horizon=6, parameter_uncertainty=asked)
            each.append((found.lower[0] <= y[40:]) & (y[40:] <= found.upper[0]))
    by_horizon = np.mean(inside["auto"], axis=(0, 2))
    assert ((by_horizon > 0.85) & (by_horizon < 0.95)).all(), by_horizon
    assert np.mean(inside[False], axis=(0, 2)).min() < 0.85


@pytest.fixture(scope="module")
def prices():
    """Logs whose differences follow a VAR, and a fit that is told so."""
    growth = engine.simulate(PERSISTENT, steps=80).values[0] / 100
    y = np.exp(np.vstack([[0, 1], growth]).cumsum(axis=0))
    return y, growth, engine.fit(y, transform="log-difference", **VAR1)


def test_a_given_level_constrains_the_sum_of_the_differences(prices):
    y, growth, fit = prices
    found = engine.forecast(
        fit, y, horizon=3, given={"x1": [None, None, y[-1, 0]]}, parameter_uncertainty=False
    )
    peer = VAR(growth).fit(1)
    shocks, sums = peer.orth_ma_rep(2), np.kron(np.tri(3), np.eye(2))
    loading = sums @ np.block([[shocks[i - j] * (i >= j) for j in range(3)] for i in range(3)])
    mean, covariance = sums @ peer.forecast(growth[-1:], 3).ravel(), loading @ loading.T
    gain = covariance[4] / covariance[4, 4]
    spread = np.sqrt(np.maximum(np.diag(covariance) - gain * covariance[4], 0))
    assert_allclose(np.log(found.upper[0] / y[-1]).ravel(), mean - gain * mean[4] + Z90 * spread, atol=1e-8)
    with pytest.raises(
        engine.InputError, match="rules this scenario out, as it takes the log or root of 'x2'"
    ):
        engine.forecast(fit, y, horizon=3, given={"x2": [-1]})


def test_tests_and_short_intervals_act_on_the_differences(prices):
    y, growth, fit = prices
    plain = engine.fit(growth, **VAR1)
    expected = engine.granger(plain, from_=["x2"], to=["x1"]).statistic
    for data in [], [y]:
        assert engine.granger(fit, *data, from_=["x2"], to=["x1"]).statistic == pytest.approx(expected)
    found, of_growth = engine.forecast(fit, y, horizon=1), engine.forecast(plain, growth, horizon=1)
    assert_allclose(np.log(found.upper / y[-1]), of_growth.upper)


def test_latent_states_allow_for_their_parameters_as_an_arma_model_does():
    """One state and one channel are an ARMA(1, 1), whose parameters' covariance statsmodels knows."""
    y = engine.simulate(var_model([[[0.9]]]), steps=400).values[0]
    options = {"states": 1, "refine": True, "transform": "none", "noise": "gaussian", "calibrate": False}
    fit, past = engine.fit(y, method="n4sid", **options), y[: np.abs(y).argmax() + 1]
    wide, plain = (
        engine.forecast(fit, past, horizon=6, parameter_uncertainty=each) for each in (True, False)
    )
    added = ((wide.upper - wide.mean) ** 2 - (plain.upper - plain.mean) ** 2)[0, -1, 0] / Z90**2
    peer = ARIMA(y, order=(1, 0, 1)).fit(cov_type="oim")
    slopes = approx_fprime(
        peer.params, lambda each: ARIMA(past, order=(1, 0, 1)).filter(each).forecast(6)[-1]
    )
    assert added == pytest.approx(slopes @ peer.cov_params() @ slopes, rel=0.25)

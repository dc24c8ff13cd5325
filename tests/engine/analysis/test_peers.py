"""Agreement with statsmodels on a VAR, and with scipy.signal on a state-space model."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.stats.stattools import jarque_bera
from statsmodels.tsa.api import VAR

import engine
from tests.engine.analysis.reference import state_space, time_variant, var_model


@pytest.fixture(scope="module")
def var():
    y = engine.simulate(time_variant(0, lags=2, window=7, full=True), steps=400).values[0]
    peer = VAR(y).fit(2)
    model = var_model(
        [np.hstack(peer.coefs)], intercept=peer.intercept[None], precision=np.linalg.inv(peer.sigma_u)
    )
    return y, peer, model


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_forecasts_and_intervals(var, level):
    y, peer, model = var
    found = engine.forecast(model, y, horizon=150, level=level)
    expected = peer.forecast_interval(y[-2:], 150, alpha=1 - level)
    assert_allclose([found.mean[0], found.lower[0], found.upper[0]], expected, rtol=1e-10, atol=1e-12)


def test_log_likelihood(var):
    y, peer, model = var
    found = engine.score(replace(model, precision=np.linalg.inv(peer.sigma_u_mle)), y)
    assert found.log_likelihood == pytest.approx(peer.llf, rel=1e-12)


def test_whiteness_and_normality(var):
    y, peer, model = var
    found = engine.diagnose(model, y, lags=8)
    expected = peer.test_whiteness(8, adjusted=True)
    assert found.portmanteau.statistic == pytest.approx(expected.test_statistic, rel=1e-10)
    assert found.portmanteau.degrees_of_freedom == expected.df
    assert found.portmanteau.p_value == pytest.approx(expected.pvalue, rel=1e-9)
    residuals = found.residuals
    assert_allclose(residuals.whiteness_p, [acorr_ljungbox(e, [8]).lb_pvalue.item() for e in peer.resid.T])
    assert_allclose(residuals.autocorrelation, np.einsum("kii->ki", peer.resid_acorr(8))[1:], atol=1e-12)
    _, p_value, skewness, kurtosis = jarque_bera(peer.resid)
    assert_allclose(residuals.normality_p, p_value)
    assert_allclose([residuals.skewness, residuals.excess_kurtosis], [skewness, kurtosis - 3])
    assert_allclose(residuals.r_squared, 1 - (peer.resid**2).sum(axis=0) / (y[2:] ** 2).sum(axis=0))


def test_impulse_response_and_poles(var):
    y, peer, model = var
    assert_allclose(engine.impulse_response(model, horizon=12).response, peer.irf(12).irfs, atol=1e-13)
    poles = engine.diagnose(model, y).poles
    assert_allclose(np.hypot(poles.real, poles.imag), np.sort(1 / np.abs(peer.roots))[::-1])


def test_state_space_simulation_and_impulse_response():
    model = replace(state_space(1, p=2, d=4, inputs=3, dense=True), intercept=None)
    system, u = (model.A, model.B, model.C, model.D, 1), np.random.default_rng(0).normal(size=(200, 3))
    _, expected, _ = signal.dlsim(system, u - model.input_mean, x0=model.initial_state)
    found = engine.simulate(model, steps=200, inputs=u, noise=False)
    assert_allclose(found.values[0], expected + model.mean, atol=1e-11)
    response = engine.impulse_response(model, horizon=15).response
    assert_allclose(response, np.stack(signal.dimpulse(system, n=16)[1], axis=2), atol=1e-12)
    of_states = engine.impulse_response(model, horizon=3, source="states")
    assert_allclose(of_states.response[3], model.C @ np.linalg.matrix_power(model.A, 3))

"""The own-AR baseline against statsmodels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg, ar_select_order

from engine import as_series
from engine.analysis.baselines import MOST_LAGS, OwnAR


def record(seed, steps=600):
    noise = np.random.default_rng(seed).normal(size=(3, steps))
    filters = [1, -0.9], [1, -1.2, 0.3, 0.4, -0.3], [1]
    return 50 + np.column_stack([lfilter([1], each, e) for each, e in zip(filters, noise, strict=True)])


@pytest.mark.parametrize("seed", range(3))
def test_orders_predictions_and_forecasts_are_those_of_statsmodels(seed):
    y = record(seed)
    data = as_series(y).split()
    own = OwnAR.fit(data)
    for column, values in enumerate(y.T):
        lags = ar_select_order(values, MOST_LAGS, ic="bic").ar_lags or 0
        peer = AutoReg(values, lags, hold_back=MOST_LAGS).fit()
        assert_allclose(own.one_step(data)[MOST_LAGS:, column], peer.fittedvalues, rtol=1e-9)
        assert_allclose(own.forecast(data, 7)[0, :, column], peer.forecast(7), rtol=1e-9)


def test_a_prediction_is_the_forecast_from_the_rows_before_whatever_the_gaps_and_seams():
    y = record(0).reshape(6, 100, 3)
    y[np.random.default_rng(0).random(y.shape) < 0.1] = np.nan
    data = as_series(y).split()
    own = OwnAR.fit(data)
    predicted = own.one_step(data).reshape(y.shape)
    for step in 1, 2, 3, 9, 60:
        assert_allclose(own.forecast(data.heads(step), 1)[:, 0], predicted[:, step])


def test_constant_and_exactly_periodic_variables_are_predicted_exactly():
    y = np.column_stack([np.full(300, 3.0), np.sin(np.arange(300) / 2), np.arange(300.0)])
    data = as_series(y[:290]).split()
    assert_allclose(OwnAR.fit(data).forecast(data, 10)[0], y[290:], atol=1e-5)


def test_the_weights_are_least_squares_across_gaps_and_series():
    y = record(3, 900).reshape(3, 300, 3)[:, :, 1:2].copy()
    y[np.random.default_rng(0).random(y.shape) < 0.1] = np.nan
    y[:, 0] = 50
    own = OwnAR.fit(as_series(y).split())
    weights, filled = own.weights[0, -1], pd.DataFrame(y[:, :, 0].T).ffill().to_numpy().T - own.mean
    series, steps = np.nonzero(np.isfinite(y[:, :, 0]) & (np.arange(300) >= MOST_LAGS))
    past = [filled[series, steps - lag] for lag in range(1, len(weights))]
    assert len(past) > 1
    assert_allclose(weights, np.linalg.lstsq(np.c_[np.ones(len(steps)), *past], filled[series, steps])[0])

"""Each channel's own memory: when it is given, what it is, and what it leaves to the states."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from statsmodels.tsa.ar_model import AutoReg

import engine
from engine.prepare.own_lags import own_weights
from tests.engine.em.reference import TWO_STATES, simulate


def remembering(seed, steps, channels, season=12):
    """Two states, behind channels that each follow their own last value and their last season."""
    driven, own = simulate(seed, 1, steps, channels, TWO_STATES)[0], np.linspace(-0.4, 0.4, channels)
    polynomials = [np.r_[1, -first, np.zeros(season - 2), -0.5] for first in own]
    return np.column_stack(
        [signal.lfilter([1], a, column) for a, column in zip(polynomials, driven.T, strict=True)]
    )


def memory_of(fit):
    return fit.model.preparation.filter.memory


def test_the_weights_are_least_squares_on_the_lags_that_are_kept():
    y, lags = remembering(0, 900, 3, season=40), np.array([1, 2, 3, 4, 39, 40, 41])
    for column, weights in zip(y.T, own_weights(y, np.array([900]), lags).T, strict=True):
        kept = lags[weights != 0]
        assert 40 in kept and len(kept) < len(lags)
        peer = AutoReg(column, kept.tolist(), trend="n", hold_back=41).fit()
        np.testing.assert_allclose(weights[weights != 0], peer.params, rtol=1e-8)


def test_scattered_gaps_hardly_move_the_weights():
    rng = np.random.default_rng(1)
    y = signal.lfilter([1], [1, -0.9], rng.normal(size=(3000, 1)), axis=0)
    y[rng.random(y.shape) < 0.2] = np.nan
    weights = own_weights(y, np.array([3000]), np.arange(1, 6))[:, 0]
    np.testing.assert_allclose(weights, [0.9, 0, 0, 0, 0], atol=0.08)


@pytest.mark.parametrize("method", ["em", "n4sid"])
@pytest.mark.parametrize("channels", [2, 6, 30])
def test_data_that_states_explain_keep_that_model(method, channels):
    fit = engine.fit(simulate(2, 1, 800, channels, TWO_STATES), method=method, calibrate=False)
    assert (fit.options.memory, fit.options.states, fit.model.preparation.filter) == (False, 2, None)


@pytest.mark.parametrize("method", ["em", "n4sid"])
@pytest.mark.parametrize("channels", [4, 24])
def test_own_pasts_are_found_and_predict_new_rows(method, channels):
    y = remembering(3, 1000, channels)
    fit, pure = (engine.fit(y[:700], method=method, calibrate=False, **o) for o in ({}, {"memory": False}))
    assert fit.options.memory is True and 12 in memory_of(fit).lags
    assert any("its own past" in sentence for sentence in fit.diagnostics.choices)
    ours, theirs = (engine.score(each, y, start=700, horizons=[2]).one_step for each in (fit, pure))
    assert np.mean(np.divide(ours.rmse, theirs.rmse)) < 0.95
    assert 0.86 < np.mean(ours.coverage) < 0.94
    again = engine.run(engine.as_series(y[:700]).split(), fit.options)
    np.testing.assert_allclose(again.model.A, fit.model.A, atol=1e-12)
    np.testing.assert_array_equal(memory_of(again).weights, memory_of(fit).weights)


def test_stamps_or_a_list_reach_a_far_season():
    y = remembering(4, 4000, 2, season=168)
    hourly = pd.DataFrame(y, pd.date_range("2020", periods=len(y), freq="h"), ["a", "b"])
    for data, options in (hourly, {}), (y, {"memory": [1, 168]}):
        memory = memory_of(engine.fit(data, method="em", calibrate=False, **options))
        far = memory.lags > 26
        assert memory.lags[far][memory.weights[far].argmax(axis=0)].tolist() == [168, 168]


def test_a_quarterly_column_is_still_told_by_the_common_factor():
    rng = np.random.default_rng(5)
    factor = signal.lfilter([1], [1, -0.8], rng.normal(size=600))
    own = signal.lfilter([1], [1, 0.5], rng.normal(size=(600, 24)), axis=0)
    y = np.column_stack([np.convolve(factor, np.ones(3))[:600] + rng.normal(size=600), factor[:, None] + own])
    hidden, y[np.arange(600) % 3 != 2, 0] = y[452::3, 0].copy(), np.nan
    y[450:, 0] = np.nan
    fit = engine.fit(y[:450], method="em", calibrate=False)
    assert fit.options.memory
    assert np.std(engine.smooth(fit, y).values[0, 452::3, 0] - hidden) < 0.45 * hidden.std()


def test_the_papers_objective_and_a_given_order_have_no_memory():
    y = remembering(6, 400, 4)
    for options in {"method": "em", "states": 2, "lambda_": 1}, {"method": "n4sid", "states": 2}:
        assert engine.fit(y, **options).options.memory is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": [60]}, "over 120 steps"),
        ({"memory": True, "inputs": ["x1"]}, "`inputs`"),
        ({"memory": [0]}, "lags"),
    ],
)
def test_a_memory_that_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(engine.InputError, match=message):
        parsed = engine.parse_options({"method": "em", **options})
        engine.check(engine.as_series(remembering(7, 100, 3)).split(inputs=parsed.inputs), parsed)


def test_auto_gives_no_memory_where_too_few_rows_would_be_left():
    y = remembering(8, 60, 18, season=4)
    with pytest.raises(engine.InputError, match="too short"):
        engine.fit(y, method="n4sid", transform="none", memory=True)
    assert engine.fit(y, method="n4sid", transform="none").options.memory is False

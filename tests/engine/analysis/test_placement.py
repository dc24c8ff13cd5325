"""Data that begin elsewhere than the fitted record: where they are placed, and what the model does there."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import engine
from tests.engine.analysis.reference import (
    MODELS,
    Z90,
    joint,
    some_data,
    state_space,
    time_variant,
    var_model,
)

DAYS = pd.date_range("2020-01-01", periods=1300)


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.fixture(scope="module")
def turning():
    """AR(+0.9) that turns to AR(−0.9) at step 500."""
    y = np.random.default_rng(0).normal(size=1300)
    for step in range(1, len(y)):
        y[step] += (0.9 if step <= 500 else -0.9) * y[step - 1]
    return y


@pytest.fixture(scope="module")
def dated(turning):
    frame = pd.DataFrame({"date": DAYS, "y": turning})
    return frame, engine.fit(frame[:1000], method="st-lds")


@pytest.mark.parametrize("name", ["plain", "lags and inputs", "windows", "one matrix"])
@pytest.mark.parametrize("origin", [1, 2, 4, 7, 10])
def test_a_part_at_its_origin_is_conditioned_as_within_the_whole(name, origin):
    model, end = MODELS[name](), origin + 7
    (y,), (u,) = some_data(model, [end + 3])
    y[origin + model.lags + 1, 0] = np.nan
    whole, part = joint(model, u), (y[origin:end], u[origin:end] if model.inputs else None)
    mean, variance, _, _ = whole.given(y[:end])
    found = engine.forecast(model, *part, horizon=3, inputs=u[end:] if model.inputs else None, origin=origin)
    assert (found.origin, found.starts) == (origin, [7])
    assert_allclose(found.mean[0], mean[end:], atol=1e-9)
    assert_allclose(found.upper[0] - found.mean[0], Z90 * np.sqrt(variance[end:]), atol=1e-9)
    assert_allclose(engine.smooth(model, *part, origin=origin).values[0], mean[origin:end], atol=1e-9)
    density = whole.log_density(y[:end]) - whole.log_density(y[: origin + model.lags])
    assert engine.score(model, *part, origin=origin).log_likelihood == pytest.approx(density)


def test_steps_before_the_fit_hold_its_first_matrix_and_mean():
    model = time_variant(0, by_step=True)
    (y,), _ = some_data(model, [9])
    found = engine.predict(model, y, origin=-3)
    for step in 1, 2, 3:
        expected = model.mean[0] + model.intercept[0] + model.A[0] @ (y[step - 1] - model.mean[0])
        assert_allclose(found.mean[step], expected)
    assert_allclose(found.mean[4:], engine.predict(model, y[3:]).mean[1:])
    assert codes(found) == ["before_first_step"]


@pytest.mark.parametrize("origin", [-50, 4, 10**9])
def test_a_trend_goes_on_to_any_origin(origin):
    model = var_model([[[0.0]]], mean=2.0 * np.arange(10)[:, None])
    found = engine.forecast(model, np.zeros(3), horizon=2, origin=origin)
    assert_array_equal(found.mean.ravel(), [2 * (origin + 3), 2 * (origin + 4)])


def test_data_without_stamps_continue_one_record_unless_they_open_with_it(turning):
    fit = engine.fit(turning[:1000], method="st-lds")
    found = engine.score(fit, turning[1000:])
    assert found.origin == 1000
    assert found.one_step.rmse == pytest.approx([1], abs=0.1)
    assert found.one_step.coverage == pytest.approx([0.9], abs=0.05)
    assert engine.score(fit, turning).origin == engine.diagnose(fit, turning[:300]).origin == 0
    assert engine.score(fit, turning[1000:], origin=0).one_step.rmse > 3
    latest, whole = (engine.forecast(fit, turning[first:1000], horizon=2) for first in (900, 0))
    assert_allclose(latest.mean, whole.mean)


def test_new_series_of_a_panel_start_at_0():
    panel = np.random.default_rng(0).normal(size=(24, 6, 2))
    assert engine.score(engine.fit(panel[:20], method="lds"), panel[20:]).origin == 0


def test_data_with_stamps_are_placed_and_dated(dated):
    frame, fit = dated
    early, whole = engine.predict(fit, frame[200:700]), engine.predict(fit, frame)
    assert (early.origin, whole.origin) == (200, 0)
    assert_allclose(early.mean[20:], whole.mean[220:700])
    assert early.times.tolist() == [list(DAYS[200:700].strftime("%Y-%m-%d"))]
    assert engine.smooth(fit, frame[:5], max_steps=2).times.tolist() == [["2020-01-01", "2020-01-05"]]
    assert engine.forecast(fit, frame[:31], horizon=2).times.tolist() == [["2020-02-01", "2020-02-02"]]
    assert engine.forecast(fit, frame, horizon=1, start=59).times.tolist() == [["2020-02-29"]]
    assert engine.forecast(fit, frame.y.to_numpy(), horizon=1).times is None
    couplings = engine.couplings(fit, repeats=True).items
    assert len({row.step for row in couplings}) > 1
    assert [row.time for row in couplings] == [f"{DAYS[row.step]:%Y-%m-%d}" for row in couplings]


def test_stamps_on_another_grid_are_refused(dated):
    frame, fit = dated
    with pytest.raises(engine.InputError, match="fitted with a step of"):
        engine.score(fit, frame[::7])


@pytest.mark.parametrize("name", ["latent", "input-output"])
def test_away_from_the_origin_a_far_state_is_found_and_covered(name):
    model = MODELS[name]()
    model = replace(model, mean=np.zeros(len(model.C)), initial_covariance=model.Q)
    inputs = 20 * np.random.default_rng(0).normal(size=(500, 60, len(model.inputs)))
    y = engine.simulate(model, series=500, steps=60, inputs=inputs if model.inputs else None).values
    began_far = replace(model, initial_state=model.initial_state + 50)
    part = y[:, 55:], inputs[:, 55:] if model.inputs else None
    placed, unplaced = (engine.score(began_far, *part, origin=origin).one_step for origin in (55, 0))
    assert placed.coverage == pytest.approx(0.9, abs=0.03)
    assert (placed.rmse < unplaced.rmse).all()


def test_a_model_of_many_channels_is_placed_in_little_memory():
    model = replace(state_space(0, p=2000), A=np.diag([1.0, 0.5]), initial_state=np.array([300.0, 0]))
    y = engine.simulate(model, steps=30).values[0]
    expected = engine.predict(model, y).mean[25:]
    tracemalloc.start()
    found = engine.predict(model, y[20:], origin=20).mean[5:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, expected, atol=1e-6)
    assert peak < 8 * 2000**2  # one matrix of channels by channels


def test_em_predicts_the_rest_of_a_real_record(shared_data):
    frame = pd.read_csv(shared_data / "plants/bjsales.csv")
    fit = engine.fit(frame[:100], method="em", inputs=["lead"])
    found = engine.score(fit, frame[100:])
    assert found.origin == 100 and found.one_step.fit_percent > 93
    assert engine.score(fit, frame[:100]).log_likelihood == pytest.approx(fit.loss.log_likelihood)

"""What a caller may pass, what is refused, and what the reply says."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import engine
from tests.engine.analysis.reference import MODELS, some_data, time_variant, var_model


@pytest.fixture(params=["lags and inputs", "input-output"])
def driven(request):
    model = MODELS[request.param]()
    (y,), (u,) = some_data(model, [12])
    return model, y, u


def codes(result):
    return [notice.code for notice in result.warnings]


def test_columns_are_matched_by_name_and_the_arrays_are_untouched(driven):
    model, y, u = driven
    before, expected = y.copy(), engine.score(model, y, u).log_likelihood
    frame = pd.DataFrame(np.hstack([y, u]), columns=[*model.variables, *model.inputs]).assign(other=1.0)
    shuffled = frame[frame.columns[::-1]]
    for form in shuffled, engine.as_series(shuffled), np.hstack([y, u]):
        assert engine.score(model, form).log_likelihood == expected
    assert_array_equal(y, before)
    with pytest.raises(engine.InputError, match="no column 'x2', which the model needs"):
        engine.score(model, frame.drop(columns="x2"))
    with pytest.raises(engine.InputError, match="have 1 columns, but the model needs"):
        engine.score(model, y[:, :1], u)
    with pytest.raises(engine.InputError, match="one row of inputs for each step"):
        engine.score(model, y, u[1:])


@pytest.mark.parametrize(
    "inputs", [None, [[1, 2]], np.ones((5, 1)), np.ones((2, 5, 2)), np.full((5, 2), np.nan)]
)
def test_future_inputs_must_have_the_expected_shape(driven, inputs):
    with pytest.raises(engine.InputError, match=r"`inputs`.*shape \(5, 2\)"):
        engine.forecast(*driven, horizon=5, inputs=inputs)


def test_future_inputs_may_come_by_name(driven):
    expected = engine.forecast(*driven, horizon=3, inputs=[[1, 4], [2, 5], [3, 6]])
    found = engine.forecast(*driven, horizon=3, inputs={"u2": [4, 5, 6], "u1": [1, 2, 3]})
    assert_array_equal(found.mean, expected.mean)
    for wrong in {}, {"u1": [1, 2, 3]}, {"u1": [1, 2, 3], "u2": [4]}, {"u1": 1, "u2": 2}, {"u1": [[1]]}:
        with pytest.raises(engine.InputError, match=r"`inputs`.*shape \(3, 2\)"):
            engine.forecast(*driven, horizon=3, inputs=wrong)


def test_a_forecast_from_within_the_data_takes_their_inputs(driven):
    model, y, u = driven
    expected = engine.forecast(model, y[:6], u[:6], horizon=3, inputs=u[6:9])
    assert_array_equal(engine.forecast(model, y, u, horizon=3, start=6).mean, expected.mean)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"horizon": 0}, "`horizon`"),
        ({"horizon": 2.5}, "`horizon`"),
        ({"level": 90}, "`level`"),
        ({"level": np.nan}, "`level`"),
        ({"start": 7}, "`start`.* to 6"),
        ({"start": 1}, "needs 2 earlier steps"),
        ({"inputs": [[1.0]]}, "has no inputs"),
        ({"horizon": 10**5, "memory_limit": 10**6}, "needs about .* MB.*`horizon`"),
    ],
)
def test_a_bad_forecast_is_refused(wrong, message):
    with pytest.raises(engine.InputError, match=message):
        engine.forecast(time_variant(0, lags=2), np.ones((6, 3)), **{"horizon": 1} | wrong)


def test_infinite_data_and_a_simulation_beyond_any_memory_are_refused():
    with pytest.raises(engine.InputError, match="'x1' holds inf"):
        engine.score(var_model([[[0.5]]]), [1, np.inf, 2])
    with pytest.raises(engine.InputError, match="Lower `series` or `steps`"):
        engine.simulate(time_variant(0), series=10**9, steps=10**9)


def test_an_unstable_model_says_where_it_overflows():
    model, y = var_model([[[2.0]]]), np.ones(2000)
    with pytest.raises(engine.InputError, match=r"unstable.* 51\d steps. Lower `horizon`"):
        engine.forecast(model, y, horizon=2000)
    assert np.isfinite(engine.forecast(model, y, horizon=500).upper).all()
    with pytest.raises(engine.InputError, match="Lower `steps`"):
        engine.simulate(model, steps=2000)
    found = engine.score(model, y)
    assert (found.one_step.rmse, codes(found)) == ([1], ["simulation_overflows"])
    assert np.isnan(found.simulation.rmse).all()


def test_the_reply_says_when_the_last_matrix_is_held():
    model, y = time_variant(0), np.ones((5, 3))
    assert codes(engine.forecast(model, y, horizon=3)) == []
    (notice,) = engine.forecast(model, y, horizon=4).warnings
    assert notice.message == "The model ends at step 7. Later steps hold its last matrix."
    assert codes(engine.forecast(var_model([np.eye(3)]), y, horizon=99)) == []


def test_one_series_is_forecast_alone():
    model, ys = time_variant(0, lags=2), [np.ones((1, 3)), np.arange(12.0).reshape(4, 3)]
    with pytest.raises(engine.InputError, match=r"series 0 has 1.*`series`"):
        engine.forecast(model, ys, horizon=2)
    expected = engine.forecast(model, ys[1], horizon=2)
    assert_array_equal(engine.forecast(model, ys, horizon=2, series=1).upper, expected.upper)


def test_short_series_are_scored_as_far_as_they_go():
    model, ys = time_variant(0, lags=2), [np.ones((1, 3)), np.arange(12.0).reshape(4, 3)]
    assert [entry.horizon for entry in engine.score(model, ys).k_step] == [2]
    found = engine.score(model, ys, horizons=[2, 3])
    assert [entry.cells[0] for entry in found.k_step] == [1, 0]
    assert codes(found) == ["horizon_too_long"]
    with pytest.raises(engine.InputError, match="3 or more steps"):
        engine.score(model, ys[0])


def test_baselines():
    ys = [np.array([[1], [3], [np.nan], [7.0]]), np.array([[np.nan], [5.0]])]
    found = engine.score(var_model([[[0.0]]], mean=np.array([2.0])), ys).baselines
    assert found.mean.rmse == pytest.approx(np.sqrt((1 + 25 + 9) / 3))
    assert found.last_value.rmse == pytest.approx(np.sqrt((4 + 16 + 9) / 3))


def test_inflation_widens_the_intervals_and_leaves_the_likelihood(driven):
    model, y, u = driven
    factors = np.arange(2.0, 2 + len(model.variables))
    models = model, replace(model, inflation=factors)
    plain, wide = (engine.forecast(each, y, u, horizon=2, start=9) for each in models)
    assert_allclose(wide.upper - wide.mean, (plain.upper - plain.mean) * np.sqrt(factors))
    plain, wide = (engine.score(each, y, u) for each in models)
    assert wide.log_likelihood == plain.log_likelihood
    assert wide.one_step.coverage.sum() > plain.one_step.coverage.sum()


def test_a_seed_repeats_its_draws():
    first, again, other = (engine.simulate(time_variant(0), steps=5, seed=seed).values for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.isclose(first, other).any()


def test_predictions_are_thinned_evenly():
    model, y = var_model([[[0.5]]]), np.arange(101.0)
    found = engine.predict(model, y, max_steps=5)
    assert_array_equal(found.steps, [0, 25, 50, 75, 100])
    assert_allclose(found.mean[:, 0], [np.nan, 12, 24.5, 37, 49.5])
    with pytest.raises(engine.InputError, match="the model has no 'y'"):
        engine.predict(model, y, variables=["y"])
    with pytest.raises(engine.InputError, match="`series`"):
        engine.predict(model, y, series=1)


@pytest.mark.parametrize("name", ["plain", "latent"])
def test_smoothing_is_thinned_evenly_and_ends_with_each_series(name):
    model = MODELS[name]()
    ys, _ = some_data(model, [9, 4], missing=0.2)
    whole, thin = engine.smooth(model, ys), engine.smooth(model, ys, max_steps=3, variables=["x3", "x1"])
    assert_array_equal(thin.steps, [0, 4, 8])
    assert_array_equal(thin.values, whole.values[:, ::4, [2, 0]])
    assert_array_equal(thin.variances, whole.variances[:, ::4, [2, 0]])
    assert np.isnan(thin.values[1, 1:]).all() and np.isfinite(thin.values[0]).all()

"""The same data in another form give the same answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import engine
from tests.engine.analysis.reference import MODELS, some_data

TABLE = np.random.default_rng(0).normal(size=(200, 4)).cumsum(axis=0) * [1, 10, 100, 1000]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["x1", "x4", "x2", "x3"], {}),
        (["x2", "x1", "x4", "x3"], {"inputs": ["x1"]}),
        (["heat", "a", "b", "c"], {"inputs": ["heat"]}),
        (["a", "b", "c", "d"], {"variables": ["d", "b"]}),
    ],
)
def test_an_array_is_read_like_the_frame_that_was_fitted(names, options):
    frame = pd.DataFrame(TABLE, columns=names)
    fit = engine.fit(frame, method="lds", window="all", **options)
    expected = engine.score(fit, frame).one_step.rmse
    assert_array_equal(engine.score(fit, TABLE).one_step.rmse, expected)
    y, u = (frame[list(part)].to_numpy() for part in (fit.model.variables, fit.model.inputs))
    assert_array_equal(engine.score(fit, y, u if u.size else None).one_step.rmse, expected)


def test_the_arrays_that_were_fitted_are_read_as_they_were():
    y, u = TABLE[:, :2], TABLE[:, 2:]
    fit = engine.fit(y, u, method="lds", window="all", variables=["x2", "x1"], inputs=["u2", "u1"])
    assert engine.score(fit, y, u).log_likelihood == pytest.approx(fit.loss.log_likelihood)


def test_a_model_with_no_record_of_its_table_still_finds_its_columns():
    picked = engine.fit(TABLE, method="lds", window="all", inputs=["x1"])
    shuffled = engine.fit(pd.DataFrame(TABLE, columns=["x1", "x4", "x2", "x3"]), method="lds", window="all")
    for fit in picked, shuffled:
        found = engine.score(replace(fit.model, columns=None), TABLE)
        assert found.log_likelihood == pytest.approx(fit.loss.log_likelihood)


def test_unnamed_inputs_to_come_are_in_the_model_s_order():
    model = MODELS["input-output"]()
    (y,), (u,) = some_data(model, [9])
    found = engine.forecast(replace(model, inputs=("u2", "u1")), y, u, horizon=2, inputs=u[:2])
    assert_array_equal(found.mean, engine.forecast(model, y, u, horizon=2, inputs=u[:2]).mean)


@pytest.mark.parametrize("name", MODELS)
def test_padded_series_are_ragged_ones(name):
    model = MODELS[name]()
    ys, us = some_data(model, [9, 5, 7])
    padded = [
        np.stack([np.pad(part, [(0, 11 - len(part)), (0, 0)], constant_values=np.nan) for part in parts])
        for parts in (ys, us)
    ]
    forms = [form[: 1 + bool(model.inputs)] for form in ([ys, us], padded)]
    inputs = np.ones((2, len(model.inputs))) if model.inputs else None
    for start, starts in (None, [9, 5, 7]), (6, [6, 5, 6]):
        expected, found = (
            engine.forecast(model, *form, horizon=2, start=start, inputs=inputs) for form in forms
        )
        assert_array_equal(found.starts, starts)
        assert_array_equal(found.upper, expected.upper)
        assert found.warnings == expected.warnings
    expected, found = (engine.score(model, *form) for form in forms)
    assert (found.log_likelihood, found.warnings) == (expected.log_likelihood, expected.warnings)
    assert_array_equal(found.simulation.rmse, expected.simulation.rmse)


def test_blank_rows_at_the_end_give_a_forecast_its_inputs_and_are_filled_by_smoothing():
    model = MODELS["input-output"]()
    (y,), (u,) = some_data(model, [9])
    expected = engine.forecast(model, y[:6], u[:6], horizon=3, inputs=u[6:]).mean
    y[6:] = np.nan
    assert_array_equal(engine.forecast(model, y, u, horizon=3).mean, expected)
    assert_allclose(engine.forecast(model, y, u, horizon=1, start=8).mean, expected[:, 2:])
    assert_allclose(engine.smooth(model, y, u).values[:, 6:], expected)


def test_an_input_to_come_is_an_input_even_if_it_looks_like_a_clock():
    model = replace(MODELS["input-output"](), inputs=("step", "heat"))
    (y,), (u,) = some_data(model, [9])
    plan = pd.DataFrame({"heat": [1.0, 0.5, 2.0], "step": [1, 2, 3]})
    expected = engine.forecast(model, y, u, horizon=3, inputs=plan[["step", "heat"]].to_numpy())
    assert_array_equal(engine.forecast(model, y, u, horizon=3, inputs=plan).mean, expected.mean)

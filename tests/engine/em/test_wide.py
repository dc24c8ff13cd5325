"""On very wide data, the shortcuts must lead where the whole data do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from engine.em import selection
from engine.em.generator import generate
from engine.prepare import prepare
from tests.engine.em.reference import TWO_STATES, simulate


@pytest.fixture(scope="module")
def wide():
    return simulate(0, 1, 500, 2100, TWO_STATES)[0]


@pytest.mark.parametrize("inputs", [0, 1])
def test_a_search_on_the_sketch_ends_where_one_on_all_the_data_does(wide, inputs, monkeypatch):
    random = np.random.default_rng(1)
    u = random.normal(size=(len(wide), inputs))
    given = (wide + u @ random.normal(size=(inputs, wide.shape[1])), u if inputs else None)
    sketched = engine.fit(*given, method="em", calibrate=False)
    again = engine.fit(*given, **sketched.options.model_dump())
    monkeypatch.setattr(selection, "sketched_states", lambda panel: 0)
    whole = engine.fit(*given, method="em", calibrate=False)
    assert sketched.options.states == whole.options.states == 2
    assert sketched.options.lambda_ == whole.options.lambda_
    assert sketched.loss.objective == pytest.approx(whole.loss.objective, abs=0.05)
    assert_allclose(again.model.A, sketched.model.A, atol=1e-10)


def test_the_few_channels_that_need_a_transform_are_found_among_many(wide):
    y, noise = wide.copy(), np.random.default_rng(2).normal(size=(2, len(wide)))
    y[:, 1001], y[:, 1502] = np.cumsum(0.5 + noise[0]), np.exp(noise[1])
    found = prepare(engine.as_series(y).split(), engine.parse_options({"method": "em"})).transforms
    assert {i: name for i, name in enumerate(found) if name != "none"} == {1001: "difference", 1502: "log"}


def test_wild_cells_are_set_aside_among_many_channels(wide):
    y, random = wide.copy(), np.random.default_rng(3)
    wild = random.integers(5, 495, y.shape[1]), np.arange(y.shape[1])
    y[wild] += 40 * y.std(axis=0)
    options = engine.parse_options({"method": "em"})
    assert prepare(engine.as_series(wide).split(), options).record.tails is None
    assert np.isnan(prepare(engine.as_series(y).split(), options).data.y[wild]).all()


def test_wide_data_with_no_noise_are_fitted(wide):
    y = np.tile(wide[:, :2], 1050)
    assert np.isfinite(engine.fit(y, method="em", states=2, lambda_=0, max_iterations=5).model.A).all()


def test_states_that_barely_stand_out_of_the_noise_are_kept(monkeypatch):
    series = generate(1, 1, 500, 4000, 100)[0]
    sketched = engine.fit(series, method="em", lambda_=0, calibrate=False)
    monkeypatch.setattr(selection, "sketched_states", lambda panel: 0)
    assert (
        sketched.options.states == engine.fit(series, method="em", lambda_=0, calibrate=False).options.states
    )

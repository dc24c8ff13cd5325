"""What `auto` chooses, and how well the result's intervals hold on new data."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, signal

import engine
from tests.engine.n4sid.plants import codes, fit_percent, impulse, n4sid, noisy_record, random_plant, respond


@pytest.mark.parametrize("states", [1, 2, 4, 6])
def test_finds_the_order(states):
    _, y, u = noisy_record(states, rows=2000, states=states)
    assert n4sid(y, u).options.states == states


def test_the_echoed_options_give_the_same_model_and_the_path_shows_why():
    _, y, u = noisy_record(0)
    fit = n4sid(y, u)
    again = engine.fit(y, u, **fit.options.model_dump())
    np.testing.assert_allclose(impulse(again.model), impulse(fit.model), atol=1e-9)
    (chosen,) = (row for row in fit.diagnostics.path if row.chosen)
    assert (chosen.states, chosen.block_rows) == (fit.options.states, fit.options.block_rows)
    assert chosen.loss == min(row.loss for row in fit.diagnostics.path)
    assert chosen.one_step_fit == pytest.approx(fit_percent(fit.model, y, u), abs=0.1)
    assert chosen.simulation_fit == pytest.approx(fit_percent(fit.model, y, u, free_run=True), abs=0.1)
    assert again.diagnostics.path is None


@pytest.mark.parametrize("delay", [8, 22])
def test_finds_a_long_dead_time(delay):
    rng = np.random.default_rng(delay)
    u = rng.normal(size=(1200, 1))
    y = signal.lfilter([0] * delay + [1], [1, -0.8], u, axis=0) + 0.2 * rng.normal(size=u.shape)
    assert fit_percent(n4sid(y[:600], u[:600]).model, y[600:], u[600:], free_run=True) > 85


def test_white_noise_has_no_dynamics_and_forecasts_its_mean():
    y = 7 + np.random.default_rng(0).normal(size=(500, 2))
    fit = n4sid(y)
    assert not fit.model.A.any()
    assert codes(fit) == ["no_dynamics"]
    np.testing.assert_allclose(engine.forecast(fit, y, horizon=3).mean[0], [y.mean(axis=0)] * 3, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("series", "steps", "states", "inputs", "outputs"),
    [(1, 200, 3, 1, 1), (1, 500, 4, 2, 3), (20, 8, 3, 0, 30), (20, 12, 30, 0, 30), (20, 30, 4, 2, 30)],
)
def test_intervals_cover_new_data(seed, series, steps, states, inputs, outputs):
    rng = np.random.default_rng(seed)
    plant = random_plant(rng, states, inputs, outputs)

    def draw(count):
        u = rng.normal(size=(count, 30 + steps, inputs))
        y = respond(plant, u, rng=rng, process=1.0, sensor=1.0)
        return y[:, 30:], u[:, 30:] if inputs else None

    score = engine.score(n4sid(*draw(series)), *draw(30), horizons=[3])
    assert 0.85 <= score.one_step.coverage.mean() <= 0.95
    assert 0.85 <= score.k_step[0].coverage.mean() <= 0.95


def assert_useful(fit, new):
    score = engine.score(fit, new, horizons=[10])
    assert score.one_step.fit_percent.mean() > score.baselines.last_value.fit_percent.mean()
    assert 0.85 <= score.one_step.coverage.mean() <= 0.95
    assert 0.85 <= score.k_step[0].coverage.mean() <= 0.95


def test_real_data_with_many_outputs(shared_data):
    y = io.loadmat(shared_data / "TC_rsfMRI_REST1_LR.mat")["tc"].T
    assert_useful(n4sid(y[:900]), y[900:])


def test_real_data_with_gaps_get_no_spurious_unstable_pole(shared_data):
    table = pd.read_csv(shared_data / "AirQualityUCI.csv", sep=";", decimal=",").iloc[:9357, 2:15]
    table = table.replace(-200, np.nan).drop(columns="NMHC(GT)")
    fit = n4sid(table[:7000])
    assert fit.diagnostics.spectral_radius < 1
    assert_useful(fit, table[7000:])

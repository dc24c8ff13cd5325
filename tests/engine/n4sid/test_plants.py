"""Plants as they are logged: in loops, with drift and with dead time."""

import numpy as np
import pytest
from scipy import signal

import engine
from engine import FitError, InputError
from tests.engine.n4sid.loops import (
    FIRST_ORDER,
    LOOPS,
    OPEN,
    SLOW,
    Transfer,
    closed_loop,
    open_loop,
    pi,
    response_error,
    response_of,
)
from tests.engine.n4sid.plants import codes, errors, impulse, message, n4sid, random_plant, respond

PLAIN = {
    "states": 1,
    "algorithm": "robust",
    "feedthrough": False,
    "refine": False,
    "delay": 0,
    "drift": False,
}


def assert_repeats(fit, y, u):
    again = engine.fit(y, u, **{**fit.options.model_dump(), "calibrate": False})
    assert again.diagnostics.path is None
    np.testing.assert_allclose(
        response_of(again.model, [0.01, 0.1]), response_of(fit.model, [0.01, 0.1]), 1e-6
    )


def test_pbsid_is_exact_without_noise():
    rng = np.random.default_rng(0)
    plant, u = random_plant(rng, 3, 2, 2), rng.normal(size=(400, 2))
    fit = n4sid(respond(plant, u, start=np.ones(3)), u, algorithm="pbsid", states=3, block_rows=4)
    np.testing.assert_allclose(impulse(fit.model), impulse(plant), atol=1e-7)


@pytest.mark.parametrize("name", ["delayed", "integrating", "unstable"])
def test_a_loop_gives_the_plant(name):
    y, u = closed_loop(np.random.default_rng(0), *LOOPS[name], rows=1500)
    fit = n4sid(y, u, calibrate=False)
    assert response_error(fit.model, LOOPS[name][0]) < 0.05
    assert not fit.model.D.any()
    assert fit.diagnostics.feedback == ("u1",)
    assert "input_correlated_residuals" not in codes(fit)
    assert_repeats(fit, y, u)


@pytest.mark.parametrize("name", OPEN)
def test_an_open_loop_shows_no_feedback(name):
    plant, options = OPEN[name]
    y, u = open_loop(np.random.default_rng(1), plant, **options)
    assert n4sid(y, u, **PLAIN, calibrate=False).diagnostics.feedback == ()


@pytest.mark.parametrize("options", [{}, {"states": 2, "block_rows": 10}, {"feedthrough": False}])
@pytest.mark.parametrize("decimals", [12, 3])
@pytest.mark.parametrize("controller", [pi(1.0, 0.12), Transfer([1.5], [1]), pi(1.0, 0.1)._replace(delay=1)])
def test_a_loop_that_was_never_excited_is_refused(controller, decimals, options):
    controller = Transfer(controller.delayed, controller.denominator)
    y, u = closed_loop(
        np.random.default_rng(0), FIRST_ORDER._replace(delay=3), controller, set_point=0, noise=1
    )
    with pytest.raises(FitError, match=r"never excited.*set point"):
        n4sid((y + 50).round(decimals), (u + 20).round(decimals), **options)


def test_a_law_that_might_be_a_controller_is_named():
    lead = Transfer([2.0, -1.6], [1, -0.5])
    y, u = closed_loop(np.random.default_rng(0), FIRST_ORDER, lead, set_point=0)
    assert "controller's inverse" in message(n4sid(y, u, states=1, block_rows=5), "exact_relation")


@pytest.mark.parametrize("seed", range(2))
def test_drift_does_not_reach_the_gain(seed):
    y, u = open_loop(np.random.default_rng(seed), SLOW, walk=0.03)
    fit = n4sid(y, u, calibrate=False)
    assert fit.options.drift
    assert engine.system(fit).gain.item() == pytest.approx(1, abs=0.1)
    assert response_of(fit.model, [0]).item() == pytest.approx(engine.system(fit).gain.item())
    assert_repeats(fit, y, u)


@pytest.fixture(scope="module")
def two_delays():
    rng = np.random.default_rng(0)
    (first, u1), (second, u2) = (
        open_loop(rng, FIRST_ORDER._replace(delay=k), 1500, noise=0.03) for k in (60, 7)
    )
    y, u = first - 2 * second, np.hstack([u1, u2])
    return n4sid(y, u), y, u


def test_each_input_has_its_own_dead_time(two_delays):
    fit, y, u = two_delays
    assert fit.options.delay == [60, 7]
    truth = np.column_stack([FIRST_ORDER._replace(delay=k).at([0.003, 0.03]) for k in (60, 7)]) * [1, -2]
    np.testing.assert_allclose(response_of(fit.model, [0.003, 0.03])[:, 0], truth, rtol=0.02)
    assert codes(fit) == []
    assert_repeats(fit, y, u)


def test_a_dead_time_is_run_as_the_folded_model_would_be(two_delays):
    fit, y, u = two_delays
    small, y, u = fit.model, y[:200], u[:230]
    whole = engine.StateSpaceModel(**{**vars(small), "delay": None})

    def answers(model):
        ahead = engine.forecast(model, y, u[:200], horizon=30, inputs=u[200:])
        states = engine.smooth(model, y, u[:200]).states[:, 150:]
        drawn = engine.simulate(model, steps=230, inputs=u, noise=False).values
        return ahead.mean, ahead.upper, states, drawn, engine.impulse_response(model, horizon=80).response

    for ours, theirs in zip(answers(small), answers(whole), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    score = engine.score(fit, y, u[:200])
    assert score.skipped_steps == 61
    assert score.simulation.rmse.item() < 0.09  # the noise is 0.067


def test_a_missed_dead_time_shows_in_the_residuals():
    rng = np.random.default_rng(0)
    y, u = open_loop(rng, FIRST_ORDER._replace(delay=60), 1000, hold=1)
    for options in {"method": "n4sid", **PLAIN}, {"method": "em", "states": 1}, {"method": "lds"}:
        fit = engine.fit(y, u, **options)
        assert fit.diagnostics.residuals.input_lag.item() == 61
        assert "lag of 61 steps" in message(fit, "input_correlated_residuals")


def test_the_input_test_is_the_plain_correlation():
    y, u = open_loop(np.random.default_rng(0), FIRST_ORDER._replace(delay=4), 500, hold=1)
    fit = engine.fit(y, u, method="lds")
    predicted = engine.predict(fit, y, u)
    missed, found = (predicted.values - predicted.mean)[1:, 0], engine.diagnose(fit, y, u).residuals
    missed, centred = missed - missed.mean(), u[:, 0] - u.mean()
    expected = missed[4:] @ centred[:-5] / np.linalg.norm(missed) / np.linalg.norm(centred)
    assert (found.input_lag.item(), found.input_correlation.item()) == (5, pytest.approx(expected, abs=1e-5))


def test_refine_can_aim_at_simulation():
    y, u = open_loop(np.random.default_rng(0), SLOW, 800, noise=0.02)
    fits = [n4sid(y, u, states=1, block_rows=10, refine=True, focus=f) for f in ("prediction", "simulation")]
    one_step, free = ([errors(fit.model, y, u, run).std() for fit in fits] for run in (False, True))
    assert free[1] < 0.9 * free[0]
    assert one_step[0] < one_step[1]


def test_an_unstable_model_cannot_be_refined_for_simulation():
    y, u = closed_loop(np.random.default_rng(0), *LOOPS["unstable"], rows=600)
    with pytest.raises(FitError, match="focus: prediction"):
        n4sid(y, u, states=1, block_rows=5, algorithm="pbsid", feedthrough=False, focus="simulation")


@pytest.mark.parametrize(("name", "inputs"), [("dryer2", 3), ("powerplant", 5)])
def test_refine_does_not_overfit_real_plants(shared_data, name, inputs):
    u, y = np.hsplit(np.loadtxt(shared_data / "plants" / f"{name}.csv", delimiter=",", skiprows=1), [inputs])
    cut, fits = 2 * len(y) // 3, []
    for refine in False, True:
        model = n4sid(y[:cut], u[:cut], states=6, block_rows=4, algorithm="robust", refine=refine).model
        fits.append(engine.score(model, y, u, start=cut).one_step.fit_percent.mean())
    assert fits[1] > fits[0] - 1
    assert np.abs(np.linalg.eigvals(model.A - model.K @ model.C)).max() <= 0.99


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"delay": [1, 2]}, "one for each"),
        ({"delay": 300}, "only 300 steps"),
        ({"delay": 2001}, "the limit is 2000"),
        ({"delay": -1}, "`delay` cannot be -1"),
    ],
)
def test_a_bad_delay_is_refused(options, words):
    u = np.random.default_rng(0).normal(size=300)
    with pytest.raises(InputError, match=words):
        n4sid(signal.lfilter([0, 1], [1, -0.5], u), u, **options)

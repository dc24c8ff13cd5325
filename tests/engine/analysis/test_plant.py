"""A fit in an engineer's terms, against python-control, least squares and repeated experiments."""

import control
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import engine
from engine import InputError
from tests.engine.n4sid.loops import FIRST_ORDER, LOOPS, RESONANT, Transfer, closed_loop, open_loop
from tests.engine.n4sid.plants import noisy_record

METHODS = {
    "n4sid": {"states": 3, "block_rows": 6, "delay": [0, 2]},
    "em": {"states": 3, "lambda_": 0, "max_iterations": 30},
    "lds": {"lags": 2},
}


def codes(reply):
    return [notice.code for notice in reply.warnings]


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    _, y, u = noisy_record(0, rows=400)
    return engine.fit(y + 30, u + 5, method=request.param, **METHODS[request.param])


def test_agrees_with_python_control(fit):
    found = engine.system(fit)
    plant = control.ss(*vars(found.discrete).values(), 1)
    np.testing.assert_allclose(found.gain, plant.dcgain(), atol=1e-9)
    bode, step = engine.frequency_response(fit, points=9), engine.step_response(fit, horizon=12)
    expected = plant(np.exp(2j * np.pi * bode.frequencies)).transpose(2, 0, 1)
    np.testing.assert_allclose(bode.magnitude * np.exp(1j * np.radians(bode.phase)), expected, atol=1e-9)
    np.testing.assert_allclose(
        step.response, engine.impulse_response(fit, horizon=12).response.cumsum(0), atol=1e-9
    )
    zeros = found.zeros.real + 1j * found.zeros.imag
    assert len(zeros)
    for zero in zeros[np.abs(zeros) > 1e-6]:
        sizes = np.linalg.svd(plant(zero), compute_uv=False)
        assert sizes[1] < 1e-7 * sizes[0]
    assert (found.gain_lower < found.gain).all()
    assert (found.gain < found.gain_upper).all()


def test_the_model_rests_at_its_equilibrium(fit):
    rest = engine.system(fit).equilibrium
    run = engine.simulate(fit, steps=400, inputs=np.tile(rest.inputs, (400, 1)), noise=False)
    np.testing.assert_allclose(run.values[0, -1], rest.outputs, atol=1e-6)


def test_a_resonance_in_units_of_time():
    y, u = open_loop(np.random.default_rng(0), RESONANT._replace(delay=5), noise=0.01)
    frame = pd.DataFrame({"time": 0.25 * np.arange(len(y)), "u": u[:, 0], "y": y[:, 0]})
    found = engine.system(engine.fit(frame, inputs=["u"], method="n4sid", states=2, block_rows=20, delay=5))
    (mode,) = found.modes
    assert (mode.frequency, mode.damping) == pytest.approx((0.4 / (2 * np.pi), 0.1), rel=0.01)
    assert mode.time_constant == pytest.approx(25, rel=0.01)
    assert mode.damping_lower < mode.damping < mode.damping_upper
    assert (found.delay.tolist(), found.dead_time.tolist()) == ([5], [1.25])
    A, B, *_ = signal.cont2discrete(tuple(vars(found.continuous).values()), 0.25)
    np.testing.assert_allclose(np.c_[A, B], found.discrete.A[:2, [0, 1, -1]], atol=1e-10)


@pytest.mark.parametrize(("name", "words"), [("integrating", "integrates"), ("unstable", "is unstable")])
def test_no_finite_gain_is_null_with_its_reason(name, words):
    y, u = closed_loop(np.random.default_rng(0), *LOOPS[name])
    options = {"states": 3, "block_rows": 10, "algorithm": "pbsid", "feedthrough": False, "refine": True}
    found = engine.system(engine.fit(y, u + 7, method="n4sid", **options))
    assert (found.gain, found.gain_lower) == (None, None)
    assert words in next(notice.message for notice in found.warnings if notice.code == "no_gain")
    assert found.equilibrium.inputs.item() == pytest.approx(7, abs=0.1)


def test_a_negative_pole_has_no_continuous_form():
    y, u = open_loop(np.random.default_rng(0), Transfer([0, 1], [1, 0.5]), 300, hold=1)
    found = engine.system(engine.fit(y, u, method="n4sid", states=1, block_rows=3))
    assert (found.continuous, codes(found)) == (None, ["no_continuous_form"])


def test_differences_are_undone():
    y, u = open_loop(np.random.default_rng(0), FIRST_ORDER, 300)
    fit = engine.fit(y.cumsum(axis=0), u, method="lds", transform="difference")
    assert {"no_gain", "no_equilibrium"} <= set(codes(engine.system(fit)))
    expected = engine.impulse_response(fit, horizon=9).response.cumsum(axis=0)
    np.testing.assert_allclose(engine.step_response(fit, horizon=9).response, expected, atol=1e-10)


def test_bounds_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    u, noise = rng.normal(size=(2, 600))
    y = signal.lfilter([1], [1, -0.7], np.r_[0, u[:-1]] + noise)
    design = np.c_[y[:-1], u[:-1], np.ones(599)]
    (a, b, _), (squares,) = np.linalg.lstsq(design, y[1:])[:2]
    slope = np.array([b / (1 - a) ** 2, 1 / (1 - a), 0])
    error = np.sqrt(slope @ np.linalg.inv(design.T @ design) @ slope * squares / 596)
    found = engine.system(engine.fit(y, u, method="lds"))
    assert (found.gain_upper - found.gain).item() == pytest.approx(1.6449 * error, rel=0.01)


def test_bounds_match_the_spread_over_repeated_experiments():
    gains, margins = [], []
    for seed in range(60):
        y, u = open_loop(np.random.default_rng(seed), FIRST_ORDER, 400, noise=0.2)
        found = engine.system(engine.fit(y, u, method="n4sid", states=1, block_rows=10, feedthrough=False))
        gains.append(found.gain.item())
        margins.append((found.gain_upper - found.gain).item())
    assert np.mean(margins) == pytest.approx(1.6449 * np.sqrt(np.mean((np.array(gains) - 1) ** 2)), rel=0.25)


def test_many_channels_have_bounds_too():
    covered = []
    for rng in map(np.random.default_rng, range(6)):
        u, noise = rng.normal(size=(2, 300))
        weights, state = rng.normal(size=(60, 1)), signal.lfilter([0, 1], [1, -0.5], u + 0.3 * noise)
        y = np.outer(state, weights) + rng.normal(size=(300, 60))
        found = engine.system(engine.fit(y, u, method="em", states=1, lambda_=0))
        covered.append((found.gain_lower < 2 * weights) & (2 * weights < found.gain_upper))
    assert 0.8 < np.mean(covered) < 0.97


def test_refusals(fit):
    with pytest.raises(InputError, match="half the sampling rate"):
        engine.frequency_response(fit, frequencies=[0.6])
    with pytest.raises(InputError, match="no inputs"):
        engine.system(engine.fit(noisy_record(0)[1], method="lds"))

"""Awkward data and requests: each gives a right model, a warning that names the cause, or a clear refusal."""

import importlib
import pkgutil
import tracemalloc

import numpy as np
import pytest
from scipy import optimize, signal
from threadpoolctl import threadpool_limits

import engine
from engine import FitTimeoutError, InputError
from tests.engine.n4sid.plants import (
    codes,
    coloured,
    first_order,
    impulse,
    message,
    n4sid,
    noisy_record,
    pole_error,
    random_plant,
    respond,
)

ALGORITHMS = ["robust", "unbiased", "biased"]


def assert_sound(fit):
    model = fit.model
    assert all(np.isfinite(part).all() for part in vars(model).values() if isinstance(part, np.ndarray))
    assert np.isfinite(fit.loss.log_likelihood)
    noise = np.block([[model.Q, model.S], [model.S.T, model.R]])
    np.testing.assert_array_equal(noise, noise.T)
    np.linalg.cholesky(noise)


def test_units_and_offsets_change_nothing():
    _, y, u = noisy_record(0)
    out, into = np.array([1e-6, 1e6]), np.array([1e6, 1e-6])
    plain, moved = n4sid(y, u), n4sid((y + 1000) * out, (u + 1000) * into)
    assert moved.options == plain.options
    np.testing.assert_allclose(impulse(moved.model) * into / out[:, None], impulse(plain.model), atol=1e-9)
    np.testing.assert_allclose(moved.model.mean / out - 1000, plain.model.mean, atol=1e-8)
    assert moved.loss.log_likelihood == pytest.approx(plain.loss.log_likelihood, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"refine": True}, {"algorithm": "biased"}, {"standardize": False}])
def test_constant_columns_are_named_and_do_no_harm(options):
    _, y, u = noisy_record(0)
    fixed, flat = {"states": 3, "block_rows": 5, **options}, np.full(len(y), 3.0)
    fit = n4sid(np.c_[y, flat], np.c_[u, flat], **fixed)
    assert_sound(fit)
    assert "'x3', 'u3'" in message(fit, "constant_column")
    np.testing.assert_allclose(impulse(fit.model)[:, :2, :2], impulse(n4sid(y, u, **fixed).model), atol=1e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (2, 3), (0, 2)])
def test_the_stated_minimum_length_is_exact(inputs, outputs, algorithm):
    minimum = 4 * (2 * inputs + outputs + 2) + outputs
    _, y, u = noisy_record(0, minimum, 2, inputs, outputs)

    def fit(rows):
        return n4sid(y[:rows], u[:rows] if inputs else None, states=2, block_rows=4, algorithm=algorithm)

    with pytest.raises(InputError, match=f"at least {minimum} steps"):
        fit(minimum - 1)
    assert_sound(fit(minimum))
    assert "short_record" in codes(fit(minimum))


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((500, 1), {"states": 12, "block_rows": 3}, "at most 2 here"),
        ((500, 1), {"states": 501}, "the limit for n4sid is 500"),
        ((20, 10_000), {}, "the limit is 8192"),
        ((1, 1), {}, "at least 7 steps"),
        ((500, 1), {"block_rows": 1}, "`block_rows` cannot be 1"),
        ((500, 1), {"blockrows": 5}, "Did you mean `block_rows`"),
        ((500, 1), {"tolerance": float("nan")}, "`tolerance` cannot be nan"),
    ],
)
def test_refusals_state_the_limit(shape, options, words):
    with pytest.raises(InputError, match=words):
        n4sid(np.random.default_rng(0).normal(size=shape), **options)


def test_spare_states_are_idle():
    rng = np.random.default_rng(0)
    plant, u = random_plant(rng, 2, 1, 1), rng.normal(size=(300, 1))
    fit = n4sid(respond(plant, u), u, states=5, block_rows=8)
    assert_sound(fit)
    assert "`states: 2`" in message(fit, "too_many_states")
    np.testing.assert_allclose(impulse(fit.model), impulse(plant), atol=1e-8)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_sine_excites_too_little(algorithm):
    u = np.sin(0.3 * np.arange(500))[:, None]
    fit = n4sid(
        respond(first_order(0.8), u, rng=np.random.default_rng(0), sensor=0.05), u, algorithm=algorithm
    )
    assert_sound(fit)
    assert "'u1' excites too little" in message(fit, "poor_excitation")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_collinear_inputs_share_their_effect(algorithm):
    plant, y, u = noisy_record(0, noise=0.02)
    fit = n4sid(y, np.c_[u, 2 * u[:, 0]], states=3, algorithm=algorithm)
    assert_sound(fit)
    assert "'u3'" in message(fit, "collinear_inputs")
    np.testing.assert_allclose(impulse(fit.model) @ [[1, 0], [0, 1], [2, 0]], impulse(plant), atol=0.02)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_feedthrough(algorithm):
    rng = np.random.default_rng(0)
    u = rng.normal(size=(2000, 1))
    direct, delayed = (respond(first_order(0.7, D), u, rng=rng, sensor=0.05) for D in (0.5, 0.0))
    assert n4sid(direct, u, algorithm=algorithm).model.D.item() == pytest.approx(0.5, abs=0.005)
    model = n4sid(delayed, u, algorithm=algorithm, feedthrough=False).model
    assert model.D.item() == 0
    np.testing.assert_allclose(impulse(model), impulse(first_order(0.7)), atol=0.005)


def test_blank_rows_split_the_record():
    _, y, u = noisy_record(0)
    y[250:255] = u[250:255] = np.nan
    gappy, split = n4sid(y, u), n4sid([y[:250], y[255:]], [u[:250], u[255:]])
    np.testing.assert_allclose(impulse(gappy.model), impulse(split.model), atol=1e-9)
    assert message(gappy, "rows_left_out").startswith("5 of 600 rows")


def test_no_window_holds_a_row_that_lacks_an_input():
    _, y, u = noisy_record(0)
    u[250:255, 1] = np.nan
    before = impulse(n4sid(y, u).model)
    y[250:255] = y[250:255][::-1]
    np.testing.assert_allclose(impulse(n4sid(y, u).model), before, atol=1e-9)


def test_a_gap_in_every_row_names_the_columns_and_the_way_out():
    _, y, u = noisy_record(0)
    y[::3, 0], y[1::3, 1], y[2::3, 1] = np.nan, np.nan, np.nan
    with pytest.raises(InputError, match=r"'x2' \(400\), 'x1' \(200\).*`method: em`"):
        n4sid(y, u)


def test_a_mostly_empty_column_must_be_asked_for():
    plant, y, u = noisy_record(0, rows=2000)
    y[300:, 1] = np.nan
    with pytest.raises(InputError, match=r"just 300 of 2000.*'x2' \(1700\)"):
        n4sid(y, u)
    assert pole_error(n4sid(y, u, variables=["x1", "x2"]).model, plant) < 0.03
    assert n4sid(y[:, 1], u).model.preparation.padding == 1700


@pytest.mark.parametrize("lengths", [(50, 80, 120), (5000, 8000, 12_000)])
def test_series_are_pooled_whatever_their_order(lengths):
    rng = np.random.default_rng(0)
    plant, u = random_plant(rng, 2, 1, 2), [rng.normal(size=(steps, 1)) for steps in lengths]
    y = [respond(plant, part, start=10 * rng.normal(size=2), rng=rng, sensor=0.05) for part in u]
    forward, backward = n4sid(y, u), n4sid(y[::-1], u[::-1])
    assert pole_error(forward.model, plant) < 0.01
    np.testing.assert_allclose(impulse(backward.model), impulse(forward.model), atol=1e-9)
    assert backward.loss.log_likelihood == pytest.approx(forward.loss.log_likelihood, rel=1e-8)


def test_every_trial_may_have_the_same_input():
    rng = np.random.default_rng(0)
    plant, u = random_plant(rng, 2, 1, 2), np.tile(rng.normal(size=(60, 1)), (20, 1, 1))
    fit = n4sid(respond(plant, u, rng=rng, sensor=0.1), u)
    np.testing.assert_allclose(impulse(fit.model), impulse(plant), atol=0.03)


def test_centring_by_step_takes_off_a_shared_profile():
    rng = np.random.default_rng(0)
    plant, profile = random_plant(rng, 2, 0, 3), 50 * rng.normal(size=(40, 3))
    y = profile + respond(plant, np.empty((200, 40, 0)), rng=rng, process=1.0, sensor=0.3)
    model = n4sid(y, center="step", states=2).model
    assert pole_error(model, plant) < 0.03
    np.testing.assert_allclose(model.mean, y.mean(axis=0), atol=0.1)


def test_an_unstable_pole_is_kept_unless_stable_is_asked_for():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(300, 1))
    y = respond(first_order(1.02), u, rng=rng, sensor=0.1)
    kept, moved = n4sid(y, u), n4sid(y, u, stable=True)
    assert kept.diagnostics.spectral_radius == pytest.approx(1.02, abs=1e-4)
    assert "unstable" in codes(kept)
    assert moved.diagnostics.spectral_radius < 1
    assert "size 1.02" in message(moved, "poles_moved")
    assert_sound(moved)


def test_feedback_is_noticed_and_the_advice_works():
    y, u, x = np.empty(40_000), np.empty(40_000), 0.0
    for step, (noise, reference) in enumerate(np.random.default_rng(0).normal(size=(40_000, 2))):
        y[step] = x + noise
        u[step] = 0.5 * reference - 0.6 * y[step]
        x = 0.9 * x + u[step] + 0.5 * noise
    assert "'u1' seems to react" in message(n4sid(y, u), "feedback")
    mended = n4sid(y, u, refine=True, feedthrough=False, states=1, tolerance=1e-9)

    def armax_errors(v):
        return signal.lfilter(
            [1], [1, v[2]], signal.lfilter([1, -v[0]], 1, y) - signal.lfilter([0, v[1]], 1, u) - v[3]
        )

    pole, gain = optimize.least_squares(armax_errors, [0.9, 1, -0.4, 0]).x[:2]
    np.testing.assert_allclose(impulse(mended.model), gain * impulse(first_order(pole)), atol=0.002)
    assert codes(mended) == []


@pytest.mark.parametrize("seed", range(5))
def test_an_ordinary_record_draws_no_warning(seed):
    rng = np.random.default_rng(seed)
    plant, u = random_plant(rng, 3, 2, 2), coloured(rng, 1000, 2)
    assert codes(n4sid(respond(plant, u, rng=rng, process=0.3, sensor=0.3), u)) == []


def test_a_chain_of_integrators():
    rng = np.random.default_rng(0)
    u = rng.normal(size=600)
    fit = n4sid(u.cumsum().cumsum().cumsum() + rng.normal(size=600), u)
    assert_sound(fit)
    assert (np.abs(np.linalg.eigvals(fit.model.A) - 1) < 0.01).sum() == 3


def test_a_trend_carries_on():
    y = np.cumsum(1 + 0.3 * np.random.default_rng(0).normal(size=400))
    assert engine.forecast(n4sid(y), y, horizon=20).mean[0, -1, 0] - y[-1] == pytest.approx(20, abs=2)


def test_a_repeat_gives_the_same_answer_and_leaves_the_arrays_alone():
    _, y, u = noisy_record(0)
    before = np.c_[y, u]
    first, second = (n4sid(y, u, refine=True) for _ in range(2))
    np.testing.assert_allclose(second.model.A, first.model.A, atol=1e-12)
    np.testing.assert_array_equal(np.c_[y, u], before)
    assert y.flags.writeable


def test_the_timeout_stops_it():
    with pytest.raises(FitTimeoutError):
        n4sid(*noisy_record(0)[1:], timeout=1e-9)


@pytest.mark.parametrize(("noise", "gap"), [(0.1, False), (0.0, False), (0.1, True)])
def test_memory_does_not_grow_with_the_record(noise, gap):
    @threadpool_limits.wrap(1)  # or the peak would depend on how two threads overlap
    def peak(rows):
        u, v = np.random.default_rng(0).normal(size=(2, rows))
        y = signal.lfilter([0, 1], [1, -0.8], u) + noise * v
        y[rows // 2] += np.nan if gap else 0
        tracemalloc.start()
        model = n4sid(y, u, states=1, block_rows=5).model
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert model.A.item() == pytest.approx(0.8, abs=0.01)
        return used

    peak(1000)
    assert peak(1_200_001) < peak(400_001) + 100_000


def test_no_fit_needs_a_signature_beyond_the_warm_ups():
    package = importlib.import_module("engine.n4sid")
    modules = [
        importlib.import_module(f"engine.n4sid.{m.name}") for m in pkgutil.iter_modules(package.__path__)
    ]
    engine.METHODS["n4sid"].family.warm_up()
    _, y, u = noisy_record(0)
    n4sid(np.asfortranarray(y), u, algorithm="biased", center="step", refine=True, stable=True)
    n4sid(y.reshape(20, 30, 2), center="none", refine=True)
    kernels = {name: f for module in modules for name, f in vars(module).items() if hasattr(f, "signatures")}
    assert kernels
    assert [name for name, kernel in kernels.items() if len(kernel.signatures) > 1] == []

"""What the fit chooses for itself: λ, the decay, the window, and the change points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from tests.engine.time_variant import reference


def paper_data(regime, seed=0, series=2000, steps=12, variables=6):
    return engine.generate(
        engine.SyntheticOptions(
            generator="st-lds", seed=seed, series=series, steps=steps, variables=variables, regime=regime
        )
    )


def steps_of(fit):
    return [point.step for point in fit.diagnostics.change_points]


@pytest.mark.parametrize("series", [4, 200])
@pytest.mark.parametrize("adaptive", [False, True])
def test_the_echoed_options_give_the_same_fit_from_a_cold_start(series, adaptive):
    x = reference.draw(0, series, 30, 6)
    tuned = engine.fit(x, method="st-lds", adaptive=adaptive)
    again = engine.fit(x, **tuned.options.model_dump())
    assert again.diagnostics.path is None
    assert_allclose(again.model.A, tuned.model.A, atol=1e-5)


def test_the_path_goes_past_its_best_value():
    fit = engine.fit(paper_data("stepwise")[0], method="st-lds")
    path = [row for row in fit.diagnostics.path if row.decay == fit.options.decay]
    assert fit.options.decay == "step"
    assert {row.decay for row in fit.diagnostics.path} == {"step", "harmonic", "none"}
    assert 0 < np.argmin([row.loss for row in path]) < len(path) - 1
    assert [row.lambda_ for row in path if row.chosen] == [fit.options.lambda_]


def test_held_out_loss_is_that_of_refitting_without_the_series():
    x, options = (
        reference.draw(1, 5, 30, 2),
        {"method": "l1-lds", "window": "all", "precision": "identity", "standardize": False},
    )
    row = engine.fit(
        x, lambda_=[0.05], lags=1, memory=[], adaptive=False, transform="none", **options
    ).diagnostics.path[0]
    fits = [engine.fit(np.delete(x, i, axis=0), lambda_=0.05, **options) for i in range(5)]
    expected = -sum(reference.log_likelihood(fit.model, x[[i]]) for i, fit in enumerate(fits)) / (5 * 29)
    assert row.loss == pytest.approx(expected, abs=1e-4)


def test_a_list_is_chosen_from_and_its_edge_is_flagged():
    fit = engine.fit(paper_data("variant")[0], method="l1-lds", lambda_=[0.02, 0.01])
    assert fit.options.lambda_ == 0.01
    assert "lambda_at_edge" in [warning.code for warning in fit.diagnostics.warnings]


@pytest.mark.parametrize("shape", [(200, 10, 5), (1, 1000, 5)])
def test_white_noise_gives_no_dynamics(shape):
    fits = [engine.fit(np.random.default_rng(seed).normal(size=shape), method="st-lds") for seed in range(5)]
    assert sum(not fit.model.A.any() for fit in fits) >= 4
    assert max(np.abs(fit.model.A).max() for fit in fits) < 0.1


def test_adaptive_steps_compress_better_than_the_papers_harmonic_decay():
    data, truth = paper_data("stepwise", series=10_000, steps=32, variables=16)
    harmonic = min(
        (engine.fit(data, method="st-lds", lambda_=weight) for weight in np.logspace(-4.5, -3, 7)),
        key=lambda fit: np.linalg.norm(fit.model.A - truth.A),
    )
    fit = engine.fit(data, method="st-lds", adaptive=True)
    assert 8 * fit.diagnostics.nonzeros <= harmonic.diagnostics.nonzeros
    assert 2 * np.linalg.norm(fit.model.A - truth.A) <= np.linalg.norm(harmonic.model.A - truth.A)
    assert steps_of(fit) == [15]
    jump, pair = truth.A[15] - truth.A[14], fit.diagnostics.change_points[0].pairs[0]
    assert pair.change == pytest.approx(
        jump[data.variables.index(pair.to), data.variables.index(pair.from_)], abs=0.02
    )


@pytest.mark.parametrize("options", [{"method": "lds"}, {"method": "st-lds", "lambda_": 1e-3}])
@pytest.mark.parametrize(
    ("series", "steps", "share"), [(500, 12, 0), (500, 12, 0.2), (12, 40, 0), (1, 3000, 0)]
)
def test_a_time_invariant_system_has_no_change_point(options, series, steps, share):
    for seed in range(3):
        x = paper_data("invariant", seed, series, steps)[0].padded().copy()
        x[np.random.default_rng(seed).random(x.shape) < share] = np.nan
        assert steps_of(engine.fit(x, **options)) == []


@pytest.mark.parametrize("seed", range(4))
def test_one_long_recording_shows_both_of_its_changes(seed):
    random = np.random.default_rng(seed)
    matrices = [0.8 * np.linalg.qr(random.normal(size=(10, 10)))[0] for _ in range(3)]
    x, changes = random.normal(size=(3000, 10)), [random.integers(800, 1200), random.integers(1800, 2200)]
    for t in range(2999):
        x[t + 1] += matrices[np.searchsorted(changes, t, side="right")] @ x[t]
    fit = engine.fit(x, method="st-lds")
    assert_allclose(steps_of(fit), changes, atol=fit.options.window)


def test_the_generator_follows_the_paper():
    data, truth = paper_data("stepwise", series=20_000, steps=8, variables=4)
    x = data.padded()
    noise = x[:, 1:] - np.einsum("tij,ntj->nti", truth.A, x[:, :-1])
    assert_allclose(np.cov(noise.reshape(-1, 4).T), np.linalg.inv(truth.precision), atol=0.02)
    assert_allclose(np.linalg.inv(truth.precision).diagonal(), 1)
    assert np.abs(truth.A).max() <= 1 / 4
    for regime, changes in ("stepwise", [2]), ("invariant", []), ("variant", list(range(6))):
        matrices = paper_data(regime, series=1, steps=8)[1].A
        assert np.flatnonzero(np.diff(matrices, axis=0).any(axis=(1, 2))).tolist() == changes


def test_a_trending_record_is_predicted_about_as_well_as_by_its_last_value():
    random = np.random.default_rng(0)
    x = np.cumsum(random.normal(size=(500, 40)) + random.uniform(0, 1, 40), axis=0)
    fit = engine.fit(x[:480], method="st-lds", window="all")
    errors = (engine.predict(fit, x).mean - x)[480:]
    assert np.sqrt(np.mean(errors**2)) < 1.25 * np.sqrt(np.mean(np.diff(x, axis=0)[479:] ** 2))


@pytest.mark.parametrize(("series", "steps"), [(300, 16), (1, 4000)])
def test_bursts_of_noise_are_no_change_of_dynamics(series, steps):
    found = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        loudness = np.exp(0.5 * random.normal(size=(series, steps // 8, 1))).repeat(8, axis=1)
        x = loudness * random.normal(size=(series, steps, 8))
        for t in range(steps - 1):
            x[:, t + 1] += 0.6 * x[:, t]
        found += steps_of(engine.fit(x, method="lds"))
    assert len(found) <= 1


def test_a_system_that_changes_at_every_step_says_so():
    assert steps_of(engine.fit(paper_data("variant")[0], method="lds")) == list(range(1, 11))


@pytest.mark.parametrize(("spread", "offered"), [(0, "auto"), (1, [1e3, 0.0])])
def test_no_lambda_is_chosen_that_would_be_refused_outright(spread, offered):
    x = spread * np.cumsum(np.random.default_rng(0).normal(size=(3, 6, 4)), axis=1)
    fit = engine.fit(x, method="l1-lds", window=1, lambda_=offered)
    assert all(row.lambda_ > 0 for row in fit.diagnostics.path)
    assert np.array_equal(engine.fit(x, **fit.options.model_dump()).model.A, fit.model.A)

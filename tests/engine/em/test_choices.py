"""`auto`, lists of λ, and what the chosen models are worth on new data."""

import numpy as np
import pytest

import engine
from engine.em import collapse, iterate
from engine.em.generator import generate
from tests.engine.em.reference import TWO_STATES, codes, simulate

FIVE_STATES = np.diag([0.9, 0.8, -0.7, 0.6, 0.5]) + 0.3 * np.eye(5, k=2)


@pytest.mark.parametrize("A", [0.9, TWO_STATES, FIVE_STATES, 0.8 * np.eye(13)], ids=["1", "2", "5", "13"])
def test_the_true_number_of_states_is_chosen(A):
    fit = engine.fit(simulate(0, 1, 500, 40, A), method="em")
    (chosen,) = (row for row in fit.diagnostics.path if row.chosen)
    assert fit.options.states == chosen.states == len(np.atleast_2d(A))
    assert chosen.lambda_ == fit.options.lambda_
    assert chosen.loss == min(row.loss for row in fit.diagnostics.path)
    rebate = (np.log(500) - 2.4) * 40 / 500 * fit.model.C.size
    assert chosen.loss == pytest.approx(fit.diagnostics.bic - rebate, abs=10)
    assert fit.diagnostics.converged


@pytest.mark.parametrize(("steps", "channels"), [(30, 30), (100, 100), (20, 1000), (300, 300)])
def test_wide_data_get_no_states_made_of_noise(steps, channels):
    assert engine.fit(simulate(1, 1, steps, channels, TWO_STATES), method="em").options.states == 2


@pytest.mark.parametrize(("steps", "states", "chosen"), [(600, 24, 24), (1000, 45, 45), (60, 24, 14)])
def test_many_states_are_found_as_far_as_the_steps_allow(steps, states, chosen):
    fit = engine.fit(simulate(0, 1, steps, 5 * states, 0.5 * np.eye(states)), method="em", lambda_=0)
    assert (fit.options.states, "states_at_limit" in codes(fit)) == (chosen, chosen < states)


def test_faint_correlations_that_predict_nothing_get_few_states():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(2000, 40)) @ (rng.normal(size=(40, 40)) * 0.9 ** np.arange(40)[:, None])
    assert engine.fit(y, method="em", lambda_=0).options.states <= 8


@pytest.mark.parametrize("lambda_", ["auto", [300.0, 0, 20]])
def test_a_chosen_lambda_gives_the_fit_that_asking_for_it_gives(lambda_):
    y = simulate(1, 1, 300, 20, FIVE_STATES)
    chosen = engine.fit(y, method="em", lambda_=lambda_)
    direct = engine.fit(
        y, method="em", states=chosen.options.states, lambda_=chosen.options.lambda_, priors=True
    )
    np.testing.assert_array_equal(chosen.model.A, direct.model.A)
    assert direct.diagnostics.path is None


@pytest.mark.parametrize("A", [FIVE_STATES, 0.99 * np.eye(3)])
def test_the_grid_reaches_past_the_best_lambda(A):
    fit = engine.fit(simulate(2, 1, 1000, 20, A), method="em", states=len(A))
    tried = [row.lambda_ for row in fit.diagnostics.path if row.lambda_]
    assert min(tried) < fit.options.lambda_ < max(tried)


@pytest.mark.parametrize("channels", [1, 10, 50, 500])
@pytest.mark.parametrize("seed", range(5))
def test_white_noise_gets_no_dynamics(seed, channels):
    assert not engine.fit(np.random.default_rng(seed).normal(size=(300, channels)), method="em").model.A.any()


@pytest.mark.parametrize("shape", [(1, 1000, 20, 4), (1, 100, 300, 10), (20, 24, 30, 5), (1, 300, 100, 10)])
def test_the_defaults_cost_at_most_twenty_single_fits(monkeypatch, shape):
    """Work is counted as runs of the filter, each weighted by its states."""
    y, work, run_filter = generate(0, *shape)[0], [], iterate.run_filter
    monkeypatch.setattr(
        iterate, "run_filter", lambda panel, at: work.append(len(at.A)) or run_filter(panel, at)
    )
    chosen = engine.fit(y, method="em").options
    everything = sum(work)
    engine.fit(y, method="em", states=chosen.states, lambda_=chosen.lambda_)
    assert everything <= 20 * (sum(work) - everything)


def test_a_sparse_A_predicts_the_wide_generator_better():
    y = generate(0, 11, 100, 300, 10)[0].padded()
    dense, sparse = (engine.fit(y[:1], method="em", states=10, lambda_=l1) for l1 in (0, 3))
    dense_score, sparse_score = (engine.score(fit, y[1:], horizons=[2], origin=0) for fit in (dense, sparse))
    assert sparse.diagnostics.sparsity > 0.5
    assert sparse_score.log_likelihood > dense_score.log_likelihood
    assert np.mean(sparse_score.one_step.rmse) < np.mean(dense_score.one_step.rmse)


@pytest.mark.parametrize(
    ("series", "steps", "channels", "options"),
    [
        (20, 24, 30, {}),
        (20, 8, 30, {}),
        (1, 60, 100, {}),
        (1, 500, 3, {}),
        (8, 30, 30, {"center": "step"}),
        (1, 60, 100, {"states": 10}),
    ],
)
def test_intervals_cover_new_data(series, steps, channels, options):
    """One short series leaves the cover to chance by five points, so those cases pool several."""
    one_step, later = [], []
    for seed in range(1, 6 if series * steps < 100 else 2):
        y = generate(seed, series + 40, steps, channels, 5)[0].padded()
        fit, new = engine.fit(y[:series], method="em", **options), y[series:]
        ahead = engine.forecast(fit, new[:, :-4], horizon=4)
        one_step.append(engine.score(fit, new, horizons=[2]).one_step.coverage)
        later.append((ahead.lower < new[:, -4:]) & (new[:, -4:] < ahead.upper))
    assert 0.85 < np.mean(one_step) < 0.95
    assert 0.85 < np.mean(later) < 0.95


def test_explained_shares_are_those_of_independent_states():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(4000, 2))
    for step in range(1, len(x)):
        x[step] += [0.6, -0.6] * x[step - 1]
    y = np.repeat(x, [12, 4], axis=1) + 1.25 * rng.normal(size=(4000, 16))
    fit = engine.fit(y, method="em", states=2, lambda_=20)
    np.testing.assert_allclose(fit.diagnostics.explained_share, [0.375, 0.125], atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_poisson_neurons_get_their_states_and_no_negative_bounds(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20, 100, 3))
    for step in range(1, 100):
        x[:, step] += x[:, step - 1] @ np.array([[0.9, -0.2, 0], [0.2, 0.9, 0], [0, 0, 0.8]])
    counts = rng.poisson(np.exp(0.2 + x / x.std(axis=(0, 1)) @ rng.normal(0, 0.35, (3, 40))))
    fit = engine.fit(counts, method="em", calibrate=False)
    assert (fit.options.states, fit.options.memory) == (3, False)
    assert engine.forecast(fit, counts, horizon=3).lower.min() >= 0


def test_trials_with_a_shared_course_are_centred_by_step():
    course = 4 * np.sin(np.arange(40)[:, None] / 5 + np.arange(12))
    fit = engine.fit(simulate(4, 30, 40, 12, TWO_STATES) + course, method="em", calibrate=False)
    assert (fit.options.center, fit.options.states, fit.diagnostics.converged) == ("step", 2, True)


@pytest.mark.parametrize("seed", [1, 6, 10, 15])
def test_an_early_outlier_does_not_send_the_first_state_far_out(seed):
    y = simulate(seed, 1, 40, 6, TWO_STATES)[0]
    y[1 + seed % 2] += 10 * np.random.default_rng(seed).normal(size=6)
    assert np.abs(engine.fit(y, method="em", noise="gaussian").model.initial_state).max() < 25


def test_collapsing_wide_data_leaves_the_choice_of_lambda_as_it_is(monkeypatch):
    y = simulate(5, 2, 150, 600, FIVE_STATES)
    whole = engine.fit(y, method="em", states=5, calibrate=False)
    monkeypatch.setattr(collapse, "COPY_CELLS", 0)
    quick = engine.fit(y, method="em", states=5, calibrate=False)
    losses = [[row.loss for row in fit.diagnostics.path] for fit in (whole, quick)]
    assert losses[0] != losses[1]
    np.testing.assert_allclose(*losses, rtol=0, atol=np.log(300) + 1)
    np.testing.assert_array_equal(quick.model.A, whole.model.A)

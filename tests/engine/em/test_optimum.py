"""The fit's likelihood is the model's, and no small change of the model lowers the objective."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import engine
from engine.em import panel
from engine.em.generator import generate
from tests.engine.em.reference import TWO_STATES, log_likelihood, simulate


def ragged(gaps, inputs):
    u = np.random.default_rng(1).normal(size=(4, 18, 1))
    y = 3 + simulate(
        2, 4, 18, 8, np.diag([0.8, -0.5]), np.array([[1.0], [0.0]]) * inputs, u, gaps
    ) * np.linspace(0.5, 3, 8)
    lengths = [18, 1, 15, 18]
    series, u = ([part[:length] for part, length in zip(whole, lengths, strict=True)] for whole in (y, u))
    return series, u if inputs else None


def slopes(objective, model, name):
    """Central differences in each entry of one array."""
    array = model.R.diagonal() if name == "R" else getattr(model, name)

    def at(change):
        return objective(
            replace(model, **{name: sparse.diags_array(array + change) if name == "R" else array + change})
        )

    steps = 1e-5 * np.eye(array.size).reshape(-1, *array.shape)
    return np.array([(at(step) - at(-step)) / 2e-5 for step in steps]).reshape(array.shape)


@pytest.mark.parametrize(
    ("gaps", "inputs", "l1", "ridge", "standardize"),
    [(0, False, 0, 0, True), (0.15, True, 0, 2, False), (0, True, 4, 2, True), (0.15, False, 4, 0, True)],
)
def test_the_fit_meets_the_optimality_conditions(gaps, inputs, l1, ridge, standardize):
    y, u = ragged(gaps, inputs)
    fit = engine.fit(
        y, u, method="em", states=2, lambda_=l1, lambda_c=ridge, standardize=standardize, tolerance=1e-9
    )
    model = fit.model

    def smooth_part(model):
        return ridge * ((model.C / model.scale[:, None]) ** 2).sum() - log_likelihood(model, y, u)

    assert fit.loss.log_likelihood == pytest.approx(log_likelihood(model, y, u), rel=1e-9)
    assert fit.loss.objective == pytest.approx(smooth_part(model) + l1 * np.abs(model.A).sum(), rel=1e-9)
    assert fit.diagnostics.trace[-1] == pytest.approx(fit.loss.objective, abs=1e-8)
    for name in ["C", "initial_state", *(["B", "D"] if inputs else [])]:
        np.testing.assert_allclose(slopes(smooth_part, model, name), 0, atol=2e-3, err_msg=name)
    # A variance may be pressed against zero, where its slope need only not be negative.
    slope = slopes(smooth_part, model, "R")
    assert slope.min() > -2e-3
    np.testing.assert_allclose(slope * model.R.diagonal(), 0, atol=2e-4)
    slope, zero = slopes(smooth_part, model, "A"), model.A == 0
    np.testing.assert_allclose((slope + l1 * np.sign(model.A))[~zero], 0, atol=2e-3)
    assert (np.abs(slope[zero]) <= l1 + 2e-3).all()
    assert zero.any() == (l1 > 0)


def test_one_channel_and_one_state_reach_a_general_optimiser_s_maximum():
    y = simulate(3, 1, 80, 1, 0.9)
    fit = engine.fit(y, method="em", states=1, lambda_=0)

    def cost(v):
        R = sparse.diags_array(np.exp(v[2:3]))
        return -log_likelihood(replace(fit.model, A=v[None, :1], C=v[None, 1:2], R=R, initial_state=v[3:]), y)

    assert fit.loss.objective == pytest.approx(
        optimize.minimize(cost, [0.7, 1, 0, 0], bounds=[(-1, 1), *[(-5, 5)] * 3]).fun, abs=0.01
    )


def test_the_likelihood_of_a_long_record_with_gaps_is_statsmodels():
    y = simulate(4, 1, 400, 12, TWO_STATES, gaps=0.1)[0]
    fit = engine.fit(y, method="em", states=3, lambda_=1)
    model = fit.model
    peer = KalmanFilter(
        12,
        3,
        design=model.C,
        obs_cov=model.R.toarray(),
        transition=model.A,
        selection=np.eye(3),
        state_cov=np.eye(3),
    )
    peer.bind(y - model.mean)
    peer.initialize_known(model.initial_state, np.eye(3))
    assert fit.loss.log_likelihood == pytest.approx(peer.loglike(), rel=1e-9)


@pytest.mark.parametrize("center", ["step", "none"])
def test_the_likelihood_holds_for_each_centre(center):
    y = simulate(5, 8, 10, 4, TWO_STATES, gaps=0.1) + np.arange(10)[:, None] / 5
    fit = engine.fit(y, method="em", states=2, lambda_=1, center=center)
    assert fit.loss.log_likelihood == pytest.approx(log_likelihood(fit.model, y), abs=1e-6)


def test_large_data_that_are_not_copied_give_the_same_fit(monkeypatch):
    y, u = ragged(0, True)
    copied = engine.fit(y, u, method="em", states=2, lambda_=0, priors=True)
    monkeypatch.setattr(panel, "COPY_CELLS", 0)
    direct = engine.fit(y, u, method="em", states=2, lambda_=0, priors=True)
    assert direct.loss.objective == pytest.approx(copied.loss.objective, abs=1e-6)
    np.testing.assert_allclose(direct.model.C, copied.model.C, atol=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_any_small_problem_descends_to_a_model_in_canonical_form(seed):
    rng = np.random.default_rng(seed)
    series, channels, states = rng.integers(1, [4, 7, 5])
    y = simulate(seed, series, 14, channels, TWO_STATES, gaps=rng.choice([0, 0.2]))
    u = rng.normal(size=(series, 14, 2)) if seed % 3 == 0 else None
    options = {"lambda_": rng.choice([0, 0.3, 5]), "lambda_c": rng.choice([0, 1.0]), "max_iterations": 15}
    fit = engine.fit(y, u, method="em", states=states, **options)
    C, shares = fit.model.C / fit.model.scale[:, None], fit.diagnostics.explained_share
    assert fit.loss.log_likelihood == pytest.approx(log_likelihood(fit.model, y, u), abs=1e-3)
    assert (np.diff(fit.diagnostics.trace) <= 0).all()
    assert (np.diff(np.linalg.norm(C, axis=0)) <= 1e-12).all()
    assert (C.max(axis=0) >= -C.min(axis=0)).all()
    assert shares.min() >= 0 and shares.sum() <= 1


def test_the_priors_are_those_that_the_docs_state():
    y = simulate(6, 1, 30, 4, TWO_STATES)
    fit = engine.fit(y, method="em", states=2, lambda_=0, priors=True, tolerance=1e-9)
    made_up = 0.1 * np.minimum(np.mean(np.diff(y[0], axis=0) ** 2, axis=0) / 2, y[0].var(axis=0))

    def objective(model):
        priors = model.initial_state @ model.initial_state / 50 + np.sum(made_up / model.R.diagonal()) / 2
        return priors - log_likelihood(model, y)

    assert fit.loss.objective == pytest.approx(objective(fit.model), rel=1e-9)
    for name in "A", "C", "R", "initial_state":
        np.testing.assert_allclose(slopes(objective, fit.model, name), 0, atol=2e-3, err_msg=name)


@pytest.mark.parametrize(("seed", "channels", "steps", "states"), [(58, 12, 40, 3), (68, 6, 100, 3)])
def test_a_flat_saddle_is_not_taken_for_the_optimum(seed, channels, steps, states):
    y = generate(seed, 1, steps, channels, states)[0]
    usual, tight = (engine.fit(y, method="em", states=states, lambda_=8, tolerance=t) for t in (1e-2, 1e-6))
    assert usual.loss.objective - tight.loss.objective < 1e-2

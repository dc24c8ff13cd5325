"""Each objective is minimised, by independent solvers and by its optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import graphical_lasso
from statsmodels.tsa.api import VAR

import engine
from tests.engine.time_variant import reference

PAPER = {"center": "none", "standardize": False, "first_step": "noise", "window": 1}
DECAYS = ["harmonic", "step", "none", 0.6]


@pytest.mark.parametrize("solver", ["auto", "palm"])
@pytest.mark.parametrize(
    ("options", "decay", "weight"),
    [({"method": "lds"}, "none", 0), ({"method": "l1-lds", "lambda_": 0.02}, "none", 0.02)]
    + [({"method": "st-lds", "lambda_": 0.02, "decay": decay}, decay, 0.02) for decay in DECAYS],
)
def test_the_papers_equations_agree_with_scikit_learn(options, decay, weight, solver):
    x, precision = reference.draw(0), reference.dense_precision(1, 4)
    fit = engine.fit(x, precision=precision, solver=solver, tolerance=1e-7, **PAPER, **options)
    delta = reference.paper_optimum(x, precision, decay, weight)
    assert fit.diagnostics.converged
    assert_allclose(fit.model.A, np.einsum("ts,sij->tij", reference.decay_matrix(decay, 5), delta), atol=1e-5)
    assert fit.loss.nll == pytest.approx(-reference.log_likelihood(fit.model, x) / (60 * 6), rel=1e-12)
    assert fit.loss.penalty == pytest.approx(weight * np.abs(delta).sum(), abs=1e-6)
    assert fit.loss.objective == pytest.approx(fit.loss.nll + fit.loss.penalty)
    assert fit.diagnostics.trace[-1] == pytest.approx(fit.loss.objective)


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_options_meets_the_optimality_conditions(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n = pick(1, 3, 7)
    x = reference.draw(seed, pick(3, 12, 80), 12, n, pick(0.0, 0.9)) * random.uniform(0.3, 3, n) + pick(0, 5)
    series = [each[: random.integers(5, 13)] for each in x] if pick(False, True) else list(x)
    fit = engine.fit(
        series,
        method="st-lds",
        lambda_=pick(0.1, 1e-2, 1e-3),
        decay=pick(*DECAYS),
        center=pick("step", "global", "none"),
        standardize=pick(True, False),
        first_step=pick("given", "noise"),
        precision=pick("diagonal", "full", "identity", reference.dense_precision(seed, n)),
        parameters=pick("transition", "natural"),
        lags=pick(1, 2),
        window=pick(1, 3, "all"),
    )
    assert fit.diagnostics.converged
    assert reference.optimality(fit, series) <= 1e-4
    assert fit.loss.log_likelihood == pytest.approx(reference.log_likelihood(fit.model, series), rel=1e-8)
    assert np.diff(fit.diagnostics.trace).max(initial=0) <= 1e-9


@pytest.mark.parametrize("center", ["step", "global"])
def test_the_intercepts_leave_no_mean_in_the_residuals(center):
    x = reference.draw(2, steps=7) + np.arange(7)[:, None]
    fit = engine.fit(x, method="st-lds", lambda_=0.01, center=center, window=2)
    totals = np.zeros((3, 4))
    for k, _, residual in reference.transitions(fit.model, x):
        totals[k] += residual
    assert_allclose(totals if center == "step" else totals.sum(axis=0), 0, atol=1e-9)


def test_a_diagonal_precision_is_that_of_the_residuals():
    x = reference.draw(3, series=200)
    fit = engine.fit(x, method="st-lds", lambda_=0.01)
    residuals = np.array([residual for _, _, residual in reference.transitions(fit.model, x)])
    assert_allclose(fit.model.precision, np.diag(1 / (residuals**2).mean(axis=0)), rtol=1e-9)


def test_a_natural_diagonal_precision_is_stationary():
    x = reference.draw(3, series=200)
    fit = engine.fit(x, method="l1-lds", lambda_=0.01, parameters="natural", **PAPER)
    p, theta = fit.model.precision.diagonal(), fit.model.Delta

    def objective(p):
        residuals = np.concatenate(
            [x[:, :1], x[:, 1:] - np.einsum("tij,ntj->nti", theta / p[:, None], x[:, :-1])], axis=1
        )
        return 0.5 * ((residuals**2).mean(axis=(0, 1)) * p - np.log(p)).sum()

    assert_allclose(
        [(objective(p + step) - objective(p - step)) / 2e-6 for step in 1e-6 * np.eye(4)], 0, atol=1e-5
    )


def test_a_full_precision_is_the_graphical_lasso_of_the_residuals():
    x, delta = reference.draw(4, series=300, n=6, mixing=0.3), 0.03
    fit = engine.fit(x, method="l1-lds", lambda_=0.01, precision="full", delta=delta, **PAPER)
    residuals = np.vstack([x[:, 0], *(residual for _, _, residual in reference.transitions(fit.model, x))])
    covariance = residuals.T @ residuals / len(residuals)
    expected = graphical_lasso(
        covariance + 2 * delta * np.eye(6), alpha=2 * delta, tol=1e-10, enet_tol=1e-12
    )[1]
    assert_allclose(fit.model.precision, expected, atol=1e-6)
    assert fit.loss.penalty == pytest.approx(
        0.01 * np.abs(fit.model.A).sum() + delta * np.abs(expected).sum()
    )


def test_a_full_precision_with_fewer_series_than_variables_stays_sound():
    x = reference.draw(5, series=8, steps=10, n=12)
    fit = engine.fit(x, method="l1-lds", lambda_=1e-4, precision="full", window=1)
    assert 0.5 < np.linalg.eigvalsh(np.linalg.inv(fit.model.precision))[0] < 3
    assert "scarce_data" in [warning.code for warning in fit.diagnostics.warnings]


def test_one_window_is_the_var_of_statsmodels():
    random = np.random.default_rng(6)
    u = random.normal(size=(300, 2))
    x = reference.draw(6, 1, 300, 3)[0] + np.roll(u, 1, axis=0) @ random.normal(size=(2, 3)) + 10
    fit = engine.fit(x, u, method="lds", window="all", lags=2, precision="full")
    peer = VAR(x, exog=np.roll(u, 1, axis=0)).fit(2)
    assert_allclose(fit.model.A[0], np.hstack(peer.coefs), atol=1e-10)
    assert_allclose(fit.model.B[0], peer.coefs_exog[:, 1:], atol=1e-10)
    assert_allclose(np.linalg.inv(fit.model.precision), peer.sigma_u_mle, rtol=1e-8)
    assert fit.loss.log_likelihood == pytest.approx(peer.llf)


def test_a_long_harmonic_path_is_optimal():
    x = reference.draw(7, series=4, steps=800, n=2)
    fit = engine.fit(x, method="st-lds", lambda_=2e-3, precision="identity", window=1)
    assert 0 < fit.diagnostics.nonzeros < fit.model.A.size
    assert reference.optimality(fit, x) <= 1e-4

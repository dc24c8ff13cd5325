"""Restarts, aligned states, and what the result says of A's entries."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

import engine
from engine.em.stability import entries
from tests.engine.em.reference import codes, log_likelihood, simulate

# Two cycles. No rotation of the states gives another A as sparse.
CYCLES = linalg.block_diag([[0.85, 0.3], [-0.3, 0.85]], [[0.0, 0.7], [-0.7, 0.0]])
COUPLED = ~np.eye(4, dtype=bool)


@pytest.fixture(scope="module")
def cycles():
    y = simulate(0, 1, 1500, 24, CYCLES)[0]
    return y, engine.fit(y, method="em", states=4, lambda_=60)


def test_aligning_undoes_any_numbering_and_signs(cycles):
    y, fit = cycles
    model, turn = fit.model, np.eye(4)[:, [2, 0, 3, 1]] * [1, -1, -1, 1]
    parts = {"A": turn.T @ model.A @ turn, "C": model.C @ turn, "loadings": model.loadings @ turn}
    back = engine.aligned(replace(model, **parts, initial_state=turn.T @ model.initial_state), model)
    for name in *parts, "initial_state":
        np.testing.assert_array_equal(getattr(back, name), getattr(model, name))
    with pytest.raises(engine.InputError, match="2 and 4 states"):
        engine.aligned(engine.fit(y, method="em", states=2, lambda_=0).model, model)


def test_an_aligned_fit_of_other_rows_has_much_the_same_A_and_its_own_likelihood(cycles):
    y, fit = cycles
    other = engine.fit(y[:900], method="em", states=4, lambda_=40).model
    moved = engine.aligned(other, fit.model)
    np.testing.assert_allclose(moved.A, fit.model.A, atol=0.15)
    assert log_likelihood(moved, [y[:10]]) == pytest.approx(log_likelihood(other, [y[:10]]))


def test_loadings_are_those_of_states_with_unit_variance(cycles):
    y, fit = cycles
    smoothed = engine.smooth(fit, y)
    variances = smoothed.states[0].var(axis=0) + smoothed.state_variances[0].mean(axis=0)
    np.testing.assert_allclose(fit.model.loadings, fit.model.C * np.sqrt(variances), rtol=1e-6)


def test_firm_couplings_are_stable_and_no_others_are_found(cycles):
    y, fit = cycles
    found, strong = entries(fit.model, engine.as_series(y).split(), draws=10), np.abs(fit.model.A) > 0.2
    assert (strong & COUPLED).sum() == 4
    assert found.stability[strong & COUPLED].min() >= 0.8
    np.testing.assert_array_equal((found.p < 0.01)[COUPLED], strong[COUPLED])
    assert fit.diagnostics.agreement > 0.7
    assert "unsettled_couplings" not in codes(fit)


def test_couplings_that_chance_made_are_called_unsettled():
    y = simulate(1, 1, 120, 30, 0.6 * np.eye(6))[0]
    fit = engine.fit(y, method="em", states=6, lambda_=3)
    assert "unsettled_couplings" in codes(fit)
    assert entries(fit.model, engine.as_series(y).split(), draws=10).p[~np.eye(6, dtype=bool)].min() > 0.002


def test_an_unpenalised_A_has_no_entries_to_judge(cycles):
    y = cycles[0][:200]
    with pytest.raises(engine.InputError, match="Any rotation"):
        entries(engine.fit(y, method="em", states=2, lambda_=0).model, engine.as_series(y).split())


def test_restarts_keep_the_lowest_optimum():
    y, options = simulate(5, 1, 120, 12, 0.6 * np.eye(6))[0], {"method": "em", "states": 6, "lambda_": 3}
    single, best = engine.fit(y, **options), engine.fit(y, restarts=6, **options)
    ends = best.diagnostics.restart_objectives
    assert ends[0] == pytest.approx(single.loss.objective)
    assert best.loss.objective == pytest.approx(ends.min(), abs=best.options.tolerance)
    assert (len(ends), best.loss.objective < single.loss.objective - 0.05) == (7, True)


def test_a_model_stored_without_its_penalty_has_the_same_network(cycles):
    y, fit = cycles
    stored = replace(fit, model=replace(fit.model, penalty=None))
    items = engine.network(fit, y).items
    assert items
    assert engine.network(stored, y).items == items

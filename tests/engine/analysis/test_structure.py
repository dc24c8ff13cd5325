from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import engine
from tests.engine.analysis.reference import joint, some_data, state_space, time_variant, var_model


def rows(found):
    return [(row.step, row.from_, row.to, row.weight, row.lag) for row in found.items]


def test_couplings_are_listed_where_they_begin():
    model = var_model([[[0.5, 0, 0, -0.7], [0, 0, 0, 0]], [[0.5, 0, 0, 0], [0.6, 0, 0, 0]]])
    expected = [(1, "x2", "x1", -0.7, 2), (2, "x1", "x2", 0.6, 1), (1, "x1", "x1", 0.5, 1)]
    assert rows(engine.couplings(model)) == expected
    assert rows(engine.couplings(model, top=1)) == expected[:1]
    assert rows(engine.couplings(model, diagonal=False)) == expected[:2]
    assert rows(engine.couplings(model, step=99)) == [expected[1], (2, "x1", "x1", 0.5, 1)]


def test_units_do_not_decide_which_coupling_is_strongest():
    model = var_model([[[0, 0.1e6], [0.8e-6, 0]]], scale=np.array([1e6, 1]))
    assert [(row.to, row.strength) for row in engine.couplings(model).items] == [
        ("x2", pytest.approx(0.8)),
        ("x1", pytest.approx(0.1)),
    ]


def test_couplings_of_latent_states():
    model = replace(state_space(0), A=np.array([[0, 0.3], [0, 0]]))
    assert rows(engine.couplings(model)) == [(None, "state2", "state1", 0.3, 1)]


def test_the_exponential_family_density_equals_the_ordinary_one():
    model = time_variant(0, lags=2, inputs=2, window=2, full=True, by_step=True, first_step="noise")
    (y,), (u,) = some_data(model, [8])
    theta = engine.natural_parameters(model)
    x, total = y - theta.mean, 0.0
    for step in range(8):
        total += np.vdot(theta.quadratic, np.outer(x[step], x[step])) - theta.log_partition
        if step >= 2:
            k = np.flatnonzero(theta.starts < step)[-1]
            r = np.concatenate([x[step - 1], x[step - 2], u[step - 1] - theta.input_mean, [1]])
            total += np.vdot(theta.cross[k], np.outer(x[step], r)) + np.vdot(theta.past[k], np.outer(r, r))
    assert total == pytest.approx(joint(model, u).log_density(y), rel=1e-11)
    with pytest.raises(engine.InputError, match="time-variant"):
        engine.natural_parameters(state_space(0))


@pytest.mark.parametrize(
    ("decay", "weights"),
    [("harmonic", [1, 1 / 2, 1 / 3]), ("step", [1, 1, 1]), ("none", [1, 0, 0]), (0.5, [1, 0.5, 0.25])],
)
def test_transitions_are_rebuilt_from_their_changes(decay, weights):
    changes, precision = np.random.default_rng(0).normal(size=(3, 2, 2)), np.array([[2, 1], [1, 3.0]])
    expected = np.array([sum(weights[k - s] * changes[s] for s in range(k + 1)) for k in range(3)])
    assert_allclose(engine.rebuild_transitions(sparse.coo_array(changes), decay), expected)
    assert_allclose(precision @ engine.rebuild_transitions(changes, decay, precision), expected)


def test_error_is_taken_step_by_step_whatever_the_windows_lags_and_order():
    truth, fitted = time_variant(0), time_variant(1, lags=2, window=3)
    fitted = replace(fitted, steps=8)
    differences = [
        fitted.A[(step - 1) // 3] - np.pad(truth.A[step], [(0, 0), (0, 3)]) for step in range(1, 7)
    ]
    reordered = replace(truth, variables=truth.variables[::-1], A=truth.A[:, ::-1, ::-1])
    for each in truth, reordered:
        found = engine.estimation_error(fitted, each)
        assert found.frobenius == pytest.approx(np.linalg.norm(differences))
        assert found.maximum == pytest.approx(np.abs(differences).max())
        assert_allclose(found.frobenius_by_step, np.linalg.norm(differences, axis=(1, 2)))


def test_error_counts_the_memory_wherever_a_model_keeps_it():
    truth = var_model([[[0.5, 0, 0.3, 0], [0, 0.5, 0, -0.4]]])
    short = replace(truth, A=truth.A[:, :, :2])
    same = replace(short, memory=np.array([[0.3], [-0.4]]), memory_lags=(2,))
    assert engine.estimation_error(same, truth).frobenius == 0
    assert engine.estimation_error(truth, same).frobenius == 0
    assert engine.estimation_error(same, short).frobenius_by_step[0] == pytest.approx(0.5)


def test_error_of_a_state_space_model_ignores_the_basis():
    truth, basis = state_space(0, p=6, d=3), np.random.default_rng(0).normal(size=(3, 3))
    same = replace(truth, A=np.linalg.solve(basis, truth.A @ basis), C=truth.C @ basis)
    found = engine.estimation_error(same, truth)
    assert max(found.frobenius, found.subspace_angle) < 1e-10
    assert engine.estimation_error(replace(same, A=0.9 * same.A), truth).maximum == pytest.approx(0.085)
    assert engine.estimation_error(state_space(1, p=6, d=2), truth).subspace_angle > 0.1


def test_unlike_models_have_no_error():
    assert engine.estimation_error(state_space(0), time_variant(0)) is None
    assert engine.estimation_error(time_variant(0, n=2), time_variant(0)) is None

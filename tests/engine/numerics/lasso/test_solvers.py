"""Each solver alone, against the optimality conditions of an explicit Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.numerics.lasso.admm import Admm
from engine.numerics.lasso.decay import Decay
from engine.numerics.lasso.problem import Curvature, Problem
from engine.numerics.lasso.single import solve_single
from engine.numerics.lasso.working_set import WorkingSet
from tests.engine.time_variant.reference import decay_matrix, dense_precision

DECAYS = ["harmonic", "step", "none", 0.7]


def violation(x, gradient, thresholds):
    return np.where(x == 0, np.abs(gradient) - thresholds, np.abs(gradient + thresholds * np.sign(x))).max()


def explicit_violation(problem, delta):
    curvature, count = problem.curvature, len(delta)
    hessian = np.einsum("ku,kjl->kjul", np.eye(count), curvature.gram)
    hessian -= np.einsum("kj,ul->kjul", curvature.shared, curvature.shared)
    spread = decay_matrix(curvature.decay.name, count)
    in_a = (
        np.einsum("ab,kjul,us,sbl->kaj", problem.metric, hessian, spread, delta, optimize=True)
        - problem.linear
    )
    return violation(delta, np.einsum("ks,kaj->saj", spread, in_a), problem.thresholds)


def make_problem(decay, metric, rows):
    random = np.random.default_rng(0)
    z, y = (
        random.normal(size=(6, rows, 5)) + random.normal(size=(6, rows, 1)),
        random.normal(size=(6, rows, 4)),
    )
    curvature = Curvature(z.mT @ z / rows, z.sum(axis=1) / rows / np.sqrt(6), Decay(decay, 6))
    cross = (y - y.mean(axis=(0, 1))).mT @ z / rows
    return Problem(curvature, metric, metric @ cross, random.uniform(0.02, 0.1, cross.shape))


@pytest.mark.parametrize("rows", [3, 30])
@pytest.mark.parametrize("decay", DECAYS)
def test_admm_converges_for_any_metric(decay, rows):
    problem = make_problem(decay, dense_precision(1, 4), rows)
    admm = Admm(problem.curvature)
    points = [problem.evaluate(np.zeros((6, 4, 5)))]
    admm.restart(problem, points[0])
    for _ in range(150):
        points.append(problem.evaluate(admm.advance(points[-1], 16)))
    assert min(explicit_violation(problem, point.delta) for point in points) < 1e-7


@pytest.mark.parametrize("rows", [3, 30])
@pytest.mark.parametrize("decay", DECAYS)
def test_the_working_set_ends_exactly(decay, rows):
    problem, delta = make_problem(decay, np.diag([1.0, 2, 0.5, 3]), rows), np.zeros((6, 4, 5))
    solver = WorkingSet(problem.curvature)
    for _ in range(15):
        delta = solver.improve(problem, problem.evaluate(delta), 1e-11)
    assert explicit_violation(problem, delta) < 1e-10


@pytest.mark.parametrize("weight", [0, 1e-3, 0.1, 3])
@pytest.mark.parametrize(("rows", "width"), [(100, 10), (5, 30), (200, 60), (4, 1)])
def test_one_lasso_is_exact_on_collinear_and_singular_data(rows, width, weight):
    random = np.random.default_rng(rows)
    x = 0.05 * random.normal(size=(rows, width)) + random.normal(size=(rows, 3)) @ random.normal(
        size=(3, width)
    )
    gram, cross = x.T @ x, random.normal(size=(7, rows)) @ x
    found = solve_single(gram, cross, np.full(cross.shape, weight), random.normal(size=cross.shape), 1e-8)
    assert violation(found, found @ gram - cross, weight) < 2e-8


@pytest.mark.parametrize("count", [1, 9, 800])
@pytest.mark.parametrize("name", DECAYS)
def test_a_decay_is_its_matrix(name, count):
    decay, matrix, x = (
        Decay(name, count),
        decay_matrix(name, count),
        np.random.default_rng(0).normal(size=(count, 3)),
    )
    for transposed, expected in (False, matrix @ x), (True, matrix.T @ x):
        assert_allclose(decay.accumulate(x.copy(), transposed), expected, atol=1e-10)
        assert_allclose(decay.difference(expected.copy(), transposed), x, atol=1e-10)

"""`bootstrap`, `contrast` and `each`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from benchmarks import networks

VAR = {"method": "lds", "window": "all"}


def contrast(x, **arguments):
    return engine.contrast(engine.fit(x, unit="person", **VAR), **{"by": "group", "draws": 199} | arguments)


def test_groups_that_differ_only_by_person_are_rejected_at_the_stated_rate():
    random = np.random.default_rng(0)
    p = np.array([contrast(networks.two_groups(random, 0, persons=12, trials=2)).p for _ in range(80)])
    assert (p <= 0.05).sum() <= 8 and 0.4 < p.mean() < 0.6


def test_a_group_difference_is_found_in_its_pair_with_its_sign():
    x = networks.two_groups(np.random.default_rng(1), 0.4)
    found, turned = contrast(x, fdr=0.01), contrast(x, fdr=0.01, reference="b")
    (row,) = found.items
    assert (
        found.p <= 0.02
        and (row.from_, row.to, row.group) == ("x1", "x2", "b")
        and row.lower < 0.4 < row.upper
    )
    assert row.weight == pytest.approx(row.group_weight - row.reference_weight)
    assert turned.items[0].weight == pytest.approx(-row.weight)
    assert engine.contrast(engine.fit(x, **VAR), by="group", draws=199, fdr=0.01) == found


def test_each_further_group_is_compared_with_the_first():
    x = networks.two_groups(np.random.default_rng(1), 0.4, persons=30)
    groups = tuple("aabccc"[int(person) // 5] for person in x.labels["person"])
    found = contrast(replace(x, labels={**x.labels, "group": groups}), fdr=0.001)
    assert [(row.group, row.from_, row.to) for row in found.items] == [
        ("c", "x1", "x2")
    ] and found.tested == 40


def test_groups_that_differ_in_level_and_course_do_not_differ_in_couplings():
    x = networks.two_groups(np.random.default_rng(3), 0)
    course = 3 * np.sin(np.arange(50) / 4)[:, None] + 2
    values = x.padded() + course * np.where(np.array(x.labels["group"]) == "b", 2, 1)[:, None, None]
    fit = engine.fit(replace(x, values=values.reshape(-1, 5)), unit="person", center="step", **VAR)
    assert engine.contrast(fit, by="group").p > 0.05


def test_each_beats_both_the_pooled_model_and_separate_fits():
    random = np.random.default_rng(0)
    own = 0.4 * np.eye(4) + random.normal(scale=0.1, size=(40, 4, 4))
    x = networks.driven(random.normal(size=(40, 90, 4)), own, 20) + random.normal(size=(40, 1, 4))
    units = np.array([1, 10, 100, 0.1])
    found, gain = engine.each(engine.fit(x * units, **VAR)), units[:, None] / units
    separate = np.array([engine.fit(series, **VAR).model.A[0] for series in x])
    errors = [np.std(each - own) for each in (found.A / gain, found.pooled.A / gain, separate)]
    assert errors[0] < 0.8 * min(errors[1:])
    assert np.mean(np.abs(found.A - own * gain) < 1.96 * found.error.A) == pytest.approx(0.94, abs=0.04)
    assert np.mean(found.spread.A / gain) == pytest.approx(0.1, abs=0.015)
    assert np.diag(found.pooled.A).mean() == pytest.approx(np.einsum("uii->ui", own).mean(), abs=0.015)
    assert_allclose(found.mean, (x * units).mean(axis=1))


def test_each_pools_units_that_do_not_differ():
    x = networks.driven(np.random.default_rng(0).normal(size=(30, 80, 3)), 0.5 * np.eye(3))
    assert engine.each(engine.fit(x, **VAR)).A.std(axis=0).mean() < 0.025  # apart, each errs by 0.1


@pytest.mark.parametrize("shape", [(1, 600, 3), (40, 16, 3)])
def test_a_bootstrap_of_least_squares_has_its_known_spread(shape):
    x = networks.driven(
        np.random.default_rng(0).normal(size=shape), np.diag([0.5] * 3) + 0.4 * np.eye(3, k=-1)
    )
    fit = engine.fit(x, **VAR)
    drawn, tested = engine.bootstrap(fit, draws=150).items, engine.network(fit, fdr=1).items
    widths = [np.mean([row.upper - row.lower for row in rows]) for rows in (drawn, tested)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)
    assert {(row.from_, row.to) for row in drawn[:2]} == {("x1", "x2"), ("x2", "x3")}


def test_a_lasso_keeps_true_couplings_in_every_draw_and_others_in_few():
    x = networks.driven(np.random.default_rng(0).normal(size=(1, 600, 3)), np.diag([0.4, 0.4], k=-1))
    fit = engine.fit(x, method="l1-lds", lambda_=0.12, window="all")
    found = engine.bootstrap(fit, draws=30)
    assert [row.frequency for row in found.items[:2]] == [1, 1] and found.items[2].frequency < 0.4
    assert found == engine.bootstrap(fit, x, draws=30) != engine.bootstrap(fit, draws=30, seed=1)

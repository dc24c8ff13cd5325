"""Change points and shifts of level, on records whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import engine
from benchmarks import networks

VAR = {"method": "lds", "window": "all"}


def runs(case, count):
    random = np.random.default_rng(11)
    for _ in range(count):
        x, u, steps = networks.changing(case, random)
        yield engine.fit(x, u, **VAR).diagnostics, steps


def within(points, step):
    return any(each.earliest <= step <= each.latest for each in points)


@pytest.mark.parametrize("case", ["burst", "lasting", "input"])
def test_a_change_in_one_weight_is_found_and_placed(case):
    found = list(runs(case, 20))
    assert sum(len(each.change_points) == len(steps) for each, steps in found) >= 19
    assert np.mean([within(each.change_points, step) for each, steps in found for step in steps]) >= 0.9
    points = [point for each, _ in found for point in each.change_points]
    assert max(point.p for point in points) <= 0.005
    assert np.median([point.latest - point.earliest for point in points]) < 150


def test_a_shift_of_the_mean_is_no_change_of_dynamics():
    found = list(runs("shift", 20))
    assert not any(each.change_points for each, _ in found)
    assert sum(within(each.level_shifts, steps[0]) for each, steps in found) >= 19


@pytest.mark.parametrize("size", [3, 50])
def test_a_shift_has_its_step_and_size_however_large(size):
    x = networks.changing("steady", np.random.default_rng(0))[0]
    x[0, 400:, 2] += size
    found = engine.fit(10 * x, **VAR).diagnostics
    (shift,) = found.level_shifts
    assert not found.change_points and abs(shift.step - 400) <= (size < 10) * 2
    assert (shift.variables[0].variable, shift.variables[0].change) == ("x3", pytest.approx(10 * size, abs=4))


@pytest.mark.parametrize(("case", "count"), [("steady", 100), ("heavy", 30), ("swell", 30), ("sampling", 30)])
def test_steady_dynamics_raise_at_most_one_alarm(case, count):
    assert sum(bool(each.change_points or each.level_shifts) for each, _ in runs(case, count)) <= 1


def test_a_short_burst_is_found_in_a_long_record():
    noise = np.random.default_rng(0).normal(size=(1, 20_000, 3))
    A, burst = 0.5 * np.eye(3), np.outer([0, 1, 0], [0.8, 0, 0])
    x = networks.driven(noise, lambda step: A + burst * (7000 <= step < 7150))
    steps = [point.step for point in engine.fit(x, **VAR).diagnostics.change_points]
    assert steps == pytest.approx([7000, 7150], abs=20)


@pytest.mark.parametrize("inputs", [[], ["flow"], ["temperature"]])
def test_the_plants_change_is_found_with_any_input_and_agrees_with_its_matrices(inputs):
    fit = engine.fit(pd.read_csv("examples/plant.csv"), method="st-lds", inputs=inputs)
    (point,), model = fit.diagnostics.change_points, fit.model
    assert (point.step, point.earliest, point.latest, point.measured_on) == (12, 12, 12, "matrices")
    both = (model.A if model.B is None else np.concatenate([model.A, model.B], axis=2))[
        model.in_force(np.arange(23))
    ]
    jump, sources = both[12:].mean(axis=0) - both[:12].mean(axis=0), [*model.variables, *inputs]
    assert point.size == pytest.approx(np.linalg.norm(jump))
    assert {pair.to for pair in point.pairs} == {"pressure", "temperature"} - set(inputs)
    for pair in point.pairs:
        assert pair.change == pytest.approx(jump[sources.index(pair.to), sources.index(pair.from_)])
        assert pair.after - pair.before == pytest.approx(
            {"pressure": -0.08, "temperature": -0.8}[pair.to], rel=0.15
        )


def test_a_fit_with_one_matrix_measures_a_change_on_the_data():
    (point,) = engine.fit(pd.read_csv("examples/plant.csv"), **VAR).diagnostics.change_points
    assert point.measured_on == "data" and point.size == pytest.approx(0.8, abs=0.1)


def test_steps_count_from_the_record_though_it_is_differenced():
    noise = np.random.default_rng(0).normal(size=(60, 20, 2))
    x = networks.driven(noise, lambda step: np.array([[0, 0], [1.0 * (step >= 9), 0]]))
    fit = engine.fit(x.cumsum(axis=1), transform="difference", **VAR)
    assert [point.step for point in fit.diagnostics.change_points] == [9]
    assert [(span.start, span.end) for span in engine.network(fit).items[0].spans] == [(9, 18)]


@pytest.mark.parametrize("change", [0, 0.06])
@pytest.mark.parametrize("center", ["step", "global", "none"])
def test_a_large_panel_is_tested_on_all_its_rows(change, center):
    random, jump = np.random.default_rng(0), change * np.eye(8, k=7)
    noise = random.normal(size=(6000, 12, 8)) * np.exp(random.normal(0, 0.3, size=(6000, 1, 1)))
    x = networks.driven(noise, lambda step: 0.5 * np.eye(8) + jump * (step >= 5)) * np.arange(1, 9)
    points = engine.fit(x, method="lds", standardize=False, center=center).diagnostics.change_points
    assert [(each.step, each.pairs[0].from_, each.pairs[0].to) for each in points] == [
        (5, "x8", "x1")
    ] * bool(change)
    assert [each.pairs[0].after for each in points] == pytest.approx([change / 8] * len(points), rel=0.25)


def test_a_large_panel_with_one_level_still_shows_a_shift():
    x = networks.driven(np.random.default_rng(0).normal(size=(2000, 20, 4)), 0.5 * np.eye(4))
    x[:, 10:, 1] += 1
    shifts = engine.fit(x, method="lds", center="global").diagnostics.level_shifts
    assert [(each.step, each.variables[0].variable) for each in shifts] == [(10, "x2")]

"""What the preparation chooses, and what a user then sees."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import engine
from engine.data.series import as_series
from engine.prepare import prepare
from service.results import to_tree
from service.storage.records import restored

TUNED = {"method": "st-lds", "lags": 1}


def ar(root, *shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=(*shape[:-2], shape[-2] + 100, shape[-1]))
    return lfilter([1], [1, -root], noise, axis=-2)[..., 100:, :]


def prepared(x, **options):
    return prepare(as_series(x).split(), engine.parse_options(TUNED | options))


def couplings(fit):
    A = fit.model.A[:, :, : len(fit.model.variables)]
    return A * (1 - np.eye(A.shape[1]))


@pytest.fixture(scope="module")
def mixed():
    steady, rate = ar(0.6, 400, 3), np.exp(ar(0.8, 400, 1, seed=1)[:, 0] / 2)
    return pd.DataFrame(
        {
            "steady": steady[:, 0],
            "walk": np.cumsum(0.2 + steady[:, 1]),
            "growth": np.exp(np.cumsum(0.01 + 0.02 * steady[:, 2])),
            "skewed": np.exp(ar(0.5, 400, 1, seed=2)[:, 0]),
            "counts": np.random.default_rng(0).poisson(3 * rate).astype(float),
        }
    )


@pytest.mark.parametrize("method", ["st-lds", "em", "n4sid"])
def test_each_column_gets_its_transform_and_the_options_repeat_the_fit(mixed, method):
    fit = engine.fit(mixed, method=method)
    assert list(fit.options.transform.values()) == ["none", "difference", "log-difference", "log", "sqrt"]
    assert any("growth rates: 'growth'" in sentence for sentence in fit.diagnostics.choices)
    again, found = engine.fit(mixed, **fit.options.model_dump()), engine.forecast(fit, mixed, horizon=5)
    np.testing.assert_allclose(
        engine.forecast(again, mixed, horizon=5).mean, found.mean, rtol=0.02, atol=0.02
    )
    assert found.lower[0, :, 2:].min() >= 0
    stored = restored(engine.Model, to_tree(fit.model) | {"kind": fit.model.kind})
    np.testing.assert_array_equal(engine.forecast(stored, mixed, horizon=5).upper, found.upper)


def test_the_papers_objectives_take_the_data_as_they_are(mixed):
    for options in {"method": "lds"}, {"lambda": 0.1}, {"method": "em", "lambda": 1}:
        found = prepare(as_series(mixed).split(), engine.parse_options({"method": "st-lds"} | options))
        assert found.data.y is found.observed.y


def test_stationary_series_shifts_of_level_and_trials_stay_in_levels():
    shifted = ar(0.5, 300, 20) + 6 * (np.arange(300) > 200)[:, None]
    switching = np.vstack([ar(0.9, 200, 20), ar(-0.9, 200, 20)])
    for x in ar(0.9, 400, 20), ar(0.5, 100, 20) + 6, shifted, switching, ar(1, 12, 80, 3):
        found = prepared(x)
        assert set(found.transforms) == {"none"} and found.record.tails is None


def test_a_trend_that_slows_is_differenced_and_a_season_is_not():
    steps, noise = np.arange(240)[:, None], ar(0, 240, 1)
    slowing = np.cumsum(0.2 + np.exp(-steps / 60) + 0.1 * noise, axis=0) - 50
    seasonal = 0.004 * steps + np.sin(steps * np.pi / 6) + 0.3 * noise
    assert prepared(np.hstack([slowing, seasonal])).transforms == ("difference", "none")


@pytest.mark.parametrize("method", ["st-lds", "em"])
def test_a_drift_is_forecast_only_if_it_is_beyond_chance(method):
    changes = ar(0, 400, 2)
    x = np.cumsum(changes - changes.mean(axis=0) + [0.05, 0.5], axis=0)
    x[100, 0] = np.nan
    for trends, expected in ("sure", [0, 0.5]), ("all", [0.05, 0.5]):
        fit = engine.fit(x, method=method, transform="difference", trends=trends)
        path = engine.forecast(fit, x, horizon=200).mean[0]
        np.testing.assert_allclose(path[-1] - path[-2], expected, atol=0.01)
        assert engine.score(fit, x).log_likelihood == pytest.approx(fit.loss.log_likelihood)


def test_a_files_advice_is_taken_where_the_values_allow():
    data = as_series(ar(0.5, 100, 3) + np.array([9, 0, 9])).split()
    advised = replace(data, transforms={"x1": "second-log-difference", "x2": "log-difference", "x3": "log"})
    options = engine.parse_options(TUNED | {"transform": {"x3": "none"}})
    assert prepare(advised, options).transforms == ("log-difference", "difference", "none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "log"}, "'x1', 'x2' has a value of 0 or less"),
        ({"transform": {"x9": "log"}}, "'x9' is not among the variables"),
        ({"transform": "difference", "inputs": ["x2"], "method": "n4sid"}, "raw inputs to raw outputs"),
    ],
)
def test_a_transform_that_cannot_be_is_refused(options, message):
    with pytest.raises(engine.InputError, match=message):
        engine.fit(ar(0.5, 100, 2), **{"method": "lds"} | options)


def test_a_value_that_the_log_cannot_take_does_not_fail_a_forecast(mixed):
    fit, later = engine.fit(mixed, **TUNED), mixed.copy()
    later.loc[399, "skewed"] = 0.0
    found = engine.forecast(fit, later, horizon=3)
    assert np.isfinite(found.upper).all() and "outside_transform" in [each.code for each in found.warnings]
    assert found.mean[0, 0, 3] < mixed["skewed"].median()


def test_bounds_stop_at_zero_until_the_data_do_not():
    counts = np.random.default_rng(0).poisson(0.5, (200, 2)).astype(float)
    fit = engine.fit(counts, method="lds", window="all")
    assert (engine.forecast(fit, counts, horizon=3).lower == 0).all()
    counts[5, 0] = -1
    assert (engine.forecast(fit, counts, horizon=3).lower[0] < 0).tolist() == [[True, False]] * 3


@pytest.mark.parametrize("method", ["st-lds", "em"])
def test_a_quarterly_column_is_differenced_over_its_own_spacing(method):
    common = ar(0.7, 300, 1)
    x = np.cumsum(0.5 + common + 0.3 * ar(0, 300, 3, seed=1), axis=0)
    seen = x.copy()
    seen[np.arange(300) % 3 != 2, 2] = np.nan
    fit = engine.fit(seen, method=method)
    assert fit.model.preparation.filter.spacing.tolist() == [1, 1, 3]
    assert np.abs(engine.smooth(fit, seen).values[0, 3:, 2] - x[3:, 2]).mean() < 1
    assert np.abs(engine.forecast(fit, seen, horizon=4, start=291).mean[0, :, 2] - x[291:295, 2]).max() < 10


def test_steps_are_the_records_own_after_a_difference():
    changes = np.vstack([ar(0.8, 300, 2), ar(-0.8, 300, 2, seed=1)])
    options = {"method": "st-lds", "lambda": 0.01, "window": 20, "decay": "step"}
    ours = engine.fit(np.cumsum(changes, axis=0), transform="difference", **options)
    plain = engine.fit(changes[1:], **options)
    np.testing.assert_array_equal(ours.model.starts[1:], plain.model.starts[1:] + 1)
    steps = [[point.step for point in fit.diagnostics.change_points] for fit in (ours, plain)]
    assert steps[1] and steps[0] == [step + 1 for step in steps[1]]


def with_levels(root, series, steps, seed=0):
    random = np.random.default_rng(seed + 100)
    return (
        ar(root, series, steps, 6, seed=seed)
        + random.normal(size=(series, 1, 6))
        + random.normal(size=(series, 1, 1))
    )


def test_personal_levels_are_not_taken_for_couplings():
    fit = engine.fit(with_levels(0, 60, 84), method="st-lds")
    assert fit.options.center == "series"
    assert np.abs(fit.model.A).max() < 0.04 and np.abs(couplings(fit)).max() < 0.02


def test_a_self_effect_is_unbiased_about_each_series_level():
    fit = engine.fit(with_levels(0.5, 400, 20), method="lds", window="all", center="series")
    assert fit.model.A[0].diagonal().mean() == pytest.approx(0.5, abs=0.02)  # plain centring gives 0.42


@pytest.mark.parametrize("root", [0.5, 0.95, 1])
def test_slow_dynamics_are_not_taken_for_levels(root):
    assert prepared(ar(root, 40, 30, 6)).record.levels is None


def test_a_new_series_level_comes_from_its_earlier_rows_alone():
    fit, new = engine.fit(with_levels(0.5, 60, 40), **TUNED), with_levels(0.5, 200, 40, seed=1)
    altered = new.copy()
    altered[:, 20:] += 50
    before, after = (engine.predict(fit, x).mean[:21] for x in (new, altered))
    np.testing.assert_array_equal(before, after)
    late = engine.score(fit, new, start=20, horizons=[5])
    assert late.one_step.rmse.mean() < 1.04
    for accuracy in late.one_step, late.k_step[0], engine.score(fit, new[:, :5]).one_step:
        assert 0.86 < accuracy.coverage.mean() < 0.94


def test_a_unit_keeps_its_level_in_new_series():
    x = ar(0.3, 120, 6, 2) + np.repeat(3 * ar(0, 12, 2, seed=1), 10, axis=0)[:, None]
    data = replace(as_series(x).split(), labels={"subject": tuple(str(index // 10) for index in range(120))})
    fit = engine.run(data, engine.parse_options(TUNED | {"unit": "subject"}))
    assert fit.options.center == "series"
    found = engine.forecast(fit, data.take_series(np.array([35])), start=1, horizon=20)
    np.testing.assert_allclose(found.mean[0, -1], x[30:40].mean(axis=(0, 1)), atol=0.15)


def test_a_mean_for_each_step_needs_a_shared_course():
    x, course = ar(0.5, 20, 30, 4), np.sin(np.arange(30) / 3)[:, None]
    assert [prepared(each).record.center for each in (x, x + course)] == ["global", "step"]


def test_wild_cells_are_listed_and_set_aside():
    clean, wild = ar(0.6, 600, 4), np.zeros((600, 4), dtype=bool)
    wild[np.arange(10, 600, 25), np.arange(24) % 4] = True
    fit = engine.fit(clean + 14 * wild, window="all", **TUNED)
    found = [(cell.step, int(cell.variable[1]) - 1) for cell in fit.model.preparation.tails.cells]
    assert fit.options.noise == "student" and sorted(found) == list(map(tuple, np.argwhere(wild)))
    assert fit.model.A[0].diagonal().mean() == pytest.approx(0.6, abs=0.06)  # with them it is 0.26
    assert 0.85 < engine.score(fit, ar(0.6, 2000, 4, seed=1)).one_step.coverage.mean() < 0.95


def test_students_intervals_hold_heavy_tails():
    x = lfilter([1], [1, -0.5], np.random.default_rng(0).standard_t(3, (6000, 3)), axis=0)
    fit = engine.fit(x[:2000], window="all", noise="student", **TUNED)
    for level, within in (0.5, 0.04), (0.9, 0.025), (0.99, 0.006):
        found = engine.predict(fit, x[2000:], level=level)
        covered = (found.lower <= found.values) & (found.values <= found.upper)
        assert covered[1:].mean() == pytest.approx(level, abs=within)


@pytest.mark.parametrize("method", ["st-lds", "l1-lds"])
@pytest.mark.parametrize("steps", [120, 600])
def test_bursts_that_never_meet_are_not_coupled(method, steps):
    x, random = np.zeros((steps, 3)), np.random.default_rng(0)
    for column, size in enumerate([5, 40, 300]):
        first = steps * (1 + 3 * column) // 10
        x[first : first + 20, column] = random.poisson(size * np.hanning(20))
    fit = engine.fit(x, method=method)
    assert np.abs(couplings(fit)).max() < 0.05
    assert engine.forecast(fit, x, horizon=5).lower.min() == 0


def test_intervals_hold_after_one_short_slow_series():
    covered = []
    for seed in range(40):
        x = ar(0.95, 120, 1, seed=seed)
        found = engine.score(engine.fit(x[:60], window="all", **TUNED), x, start=60, horizons=[8])
        covered.append([found.one_step.coverage[0], found.k_step[0].coverage[0]])
    assert (np.abs(np.mean(covered, axis=0) - 0.9) < 0.05).all()

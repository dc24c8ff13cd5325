"""`holdout`, `unit`, `calibrate` and the validation, against fits and scores made by hand."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import engine
from engine import methods
from engine.validate.splits import own_split
from tests.engine.analysis.reference import state_space, var_model

GIVEN = [
    {"method": "lds", "window": "all"},
    {"method": "st-lds", "lambda_": 0.01},
    {"method": "em", "states": 2, "lambda_": 0.0},
    {"method": "n4sid", "states": 2, "block_rows": 4},
]


def draw(series, steps, seed=0):
    return engine.simulate(state_space(1, p=4, d=2), series=series, steps=steps, seed=seed).values


def codes(fit):
    return {notice.code for notice in fit.diagnostics.warnings}


def assert_same_scores(validation, score):
    pairs = [(validation.one_step, score.one_step), (validation.simulation, score.simulation)]
    pairs += [*zip(validation.k_step, score.k_step, strict=True)]
    pairs += [(validation.baselines.last_value, score.baselines.last_value)]
    for found, expected in pairs:
        assert_allclose(
            [found.rmse, found.coverage, found.cells], [expected.rmse, expected.coverage, expected.cells]
        )


@pytest.mark.parametrize("method", engine.METHODS)
@pytest.mark.parametrize("holdout", [0.25, 75])
def test_a_holdout_is_the_fit_to_the_first_steps_scored_on_the_last(method, holdout):
    (y,) = draw(1, 300)
    fit, by_hand = engine.fit(y, method=method, holdout=holdout), engine.fit(y[:225], method=method)
    assert_array_equal(fit.model.A, by_hand.model.A)
    assert_array_equal(fit.model.inflation, by_hand.model.inflation)
    validation, score = fit.diagnostics.validation, engine.score(by_hand, y, start=225)
    assert validation.rows == 75 and (validation.one_step.cells == 75).all()
    assert_same_scores(validation, score)
    assert_allclose(validation.baselines.own_ar.rmse, score.baselines.own_ar.rmse)


@pytest.mark.parametrize("options", GIVEN)
def test_a_panel_holds_out_its_last_whole_series(options):
    y = draw(20, 30)
    fit, by_hand = engine.fit(y, holdout=4, **options), engine.fit(y[:16], **options)
    assert_array_equal(fit.model.A, by_hand.model.A)
    assert fit.diagnostics.validation.rows == 120
    assert_same_scores(fit.diagnostics.validation, engine.score(by_hand, y[16:]))


def test_a_unit_stays_on_one_side():
    y = draw(30, 20)
    series = replace(engine.as_series(y), labels={"subject": tuple(f"s{i % 10}" for i in range(30))})
    fit = engine.fit(series, holdout=0.2, unit="subject", **GIVEN[0])
    assert_array_equal(fit.model.A, engine.fit(y[np.arange(30) % 10 < 8], **GIVEN[0]).model.A)
    split = own_split(series.split(), "subject")
    assert len(split.tested.lengths) == 6
    assert not set(split.tested.labels["subject"]) & set(split.training.labels["subject"])
    with pytest.raises(engine.InputError, match=r"no label 'person'.*'subject'"):
        engine.fit(series, unit="person", **GIVEN[0])


def test_the_own_split_ignores_order_and_keeps_copies_together():
    y = np.tile(draw(15, 8), (2, 1, 1))
    splits = [own_split(engine.as_series(each).split(), None) for each in (y, 3 * y[::-1] + 1)]
    firsts = [np.sort(split.tested.y[::8, 0]) for split in splits]
    assert_allclose(3 * firsts[0] + 1, firsts[1])
    assert not set(firsts[0]) & set(splits[0].training.y[::8, 0])


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 100), {"holdout": 100}, "leaves 0 of the 100 steps to fit"),
        ((1, 100), {"holdout": 0.001}, "0 to score"),
        ((4, 50), {"holdout": 4}, "0 of the 4 series"),
        ((1, 100), {"holdout": 96}, "leaving out the last 96 steps: A fit with no penalty needs"),
        ((1, 100), {"holdout": 1.5}, "`holdout` cannot be 1.5"),
    ],
)
def test_a_holdout_that_leaves_too_little_is_refused(shape, options, message):
    with pytest.raises(engine.InputError, match=message):
        engine.fit(draw(*shape), **GIVEN[0], **options)


@pytest.mark.parametrize("options", GIVEN)
def test_given_options_are_validated_only_on_request(options):
    y = draw(1, 300)
    assert engine.fit(y, **options).diagnostics.validation is None
    found = engine.fit(y, calibrate=True, **options).diagnostics.validation
    by_hand = engine.score(
        methods.refit(engine.as_series(y[:, :240]).split(), engine.parse_options(options)), y, start=240
    )
    assert_allclose(found.one_step.rmse, by_hand.one_step.rmse, rtol=0.01)


@pytest.mark.parametrize("method", ["st-lds", "l1-lds", "em", "n4sid"])
def test_a_tuned_fit_is_validated_and_its_options_repeat_its_intervals(method):
    y = draw(1, 400)
    fit = engine.fit(y, method=method)
    assert fit.diagnostics.validation.rows == 80
    again = engine.fit(y, **fit.options.model_dump())
    assert_allclose(again.model.inflation, fit.model.inflation, rtol=0.02)


def test_a_fit_says_when_it_loses_to_a_baseline_and_only_then():
    noise = np.random.default_rng(0).normal(size=(1000, 3))
    y = lfilter([1], [1, -1.6, 0.8], noise, axis=0)
    short = engine.fit(y, holdout=0.3, lags=1, **GIVEN[0])
    assert "loses_to_baseline" in codes(short) and short.diagnostics.validation.best_baseline == "own_ar"
    assert short.diagnostics.validation.relative_error == pytest.approx(1 / np.sqrt(1 - 0.8**2), rel=0.15)
    assert "loses_to_baseline" not in codes(engine.fit(y, holdout=0.3, lags=2, **GIVEN[0]))


def test_held_out_errors_widen_the_variable_whose_noise_has_grown():
    (y,) = engine.simulate(var_model([0.5 * np.eye(4)]), steps=2000, seed=0).values
    y[1400:, 0] *= 3
    fit = engine.fit(y[:1700], calibrate=True, **GIVEN[0])
    assert fit.model.inflation[0] > 3 and (fit.model.inflation[1:] < 1.2).all()
    assert engine.score(fit, y, start=1700).one_step.coverage.min() > 0.85


def test_a_change_among_the_held_out_steps_does_not_widen_the_intervals_after_it():
    truth = var_model([0.9 * np.eye(2), -0.9 * np.eye(2)], starts=np.array([0, 850]))
    (y,) = engine.simulate(truth, steps=1600, seed=0).values
    fit = engine.fit(y[:1000], method="st-lds")
    assert 0.85 < engine.score(fit, y, start=1000).one_step.coverage.mean() < 0.95


@pytest.mark.parametrize("options", GIVEN)
def test_scoring_from_a_start_uses_the_errors_of_the_later_steps_alone(options):
    (y,) = draw(1, 200)
    fit = engine.fit(y, **options)
    found, predicted = engine.score(fit, y, start=150), engine.predict(fit, y)
    assert found.skipped_steps == 150
    assert_allclose(found.one_step.rmse, np.sqrt(((y - predicted.mean)[150:] ** 2).mean(axis=0)))
    assert_allclose(found.baselines.last_value.rmse, np.sqrt((np.diff(y, axis=0)[149:] ** 2).mean(axis=0)))
    earlier = engine.score(fit, y[:150]).log_likelihood
    assert found.log_likelihood + earlier == pytest.approx(fit.loss.log_likelihood)

"""The backtest against a hand-written loop of fits and forecasts."""

import numpy as np
import pytest

import engine
from engine import InputError
from engine.data.time import TimeAxis

VAR = {"method": "lds", "window": "all"}


def record(seed=0, shape=(120, 2)):
    """Variables that an input drives, and the input."""
    random = np.random.default_rng(seed)
    x, u = random.standard_normal(shape), random.standard_normal((*shape[:-1], 1))
    for t in range(1, shape[-2]):
        x[..., t, :] += x[..., t - 1, :] @ np.array([[0.7, 0.3], [-0.2, 0.6]]) + u[..., t - 1, :]
    return x + 5, u


def codes(result):
    return {notice.code for notice in result.warnings}


@pytest.mark.parametrize(
    "options",
    [
        VAR | {"lags": 2, "holdout": 10},
        {"method": "l1-lds", "window": "all"},
        {"method": "st-lds", "lambda": 0.05, "window": 20},
        {"method": "em", "states": 1, "lambda": 0.0},
        {"method": "n4sid", "states": 2, "block_rows": 4},
    ],
    ids=lambda options: options["method"],
)
def test_it_equals_a_loop_of_fit_and_forecast(options):
    x, u = record()
    x[[30, 85], [0, 1]] = np.nan
    fit = engine.fit(x, u, **options)
    result = engine.backtest(fit, x, u, horizon=3, origins=[70, 84, 117], level=0.8)
    forecasts = []
    for origin in 70, 84, 117:
        refit = engine.fit(x[:origin], u[:origin], **fit.options.model_dump() | {"holdout": None})
        planned = u[origin : origin + 3]
        forecasts.append(engine.forecast(refit, x[:origin], u[:origin], horizon=3, inputs=planned, level=0.8))
    mean, lower, upper = (
        np.array([getattr(f, name) for f in forecasts]) for name in ("mean", "lower", "upper")
    )
    actual = np.array([[x[origin : origin + 3]] for origin in (70, 84, 117)])
    for name, expected in {"mean": mean, "lower": lower, "upper": upper, "actual": actual}.items():
        np.testing.assert_allclose(getattr(result.forecasts, name), expected, rtol=1e-10)
    np.testing.assert_allclose(result.rmse, np.sqrt(np.nanmean((mean - actual) ** 2, axis=(0, 1))))
    np.testing.assert_allclose(result.mae, np.nanmean(np.abs(mean - actual), axis=(0, 1)))
    np.testing.assert_allclose(result.bias, np.nanmean(mean - actual, axis=(0, 1)))
    assert result.cells.tolist() == [[3, 3], [3, 2], [3, 3]]
    np.testing.assert_allclose(
        result.coverage * result.cells, ((lower <= actual) & (actual <= upper)).sum((0, 1))
    )


def test_the_baselines_know_only_the_past():
    x, _ = record(shape=(400, 2))
    x[299, 0] = np.nan
    result = engine.backtest(engine.fit(x, **VAR), x, horizon=2, origins=[300])
    np.testing.assert_allclose(result.baselines.mean.bias, np.nanmean(x[:300], axis=0) - x[300:302])
    np.testing.assert_allclose(result.baselines.last_value.bias, [x[298, 0], x[299, 1]] - x[300:302])


def test_a_model_that_loses_to_each_variables_own_ar_says_so():
    x = np.random.default_rng(0).standard_normal((600, 2))
    for t in range(2, 600):
        x[t] += 0.9 * x[t - 2]
    short, right = (
        engine.backtest(engine.fit(x, **VAR, lags=lags), x, origins=200, refit=100) for lags in (1, 2)
    )
    np.testing.assert_allclose(right.baselines.own_ar.rmse, right.rmse, rtol=0.03)
    assert "loses_to_baseline" in codes(short) - codes(right)


@pytest.mark.parametrize("arguments", [{}, {"refit": False}, {"refit": 2}, {"retune": ["lambda"]}], ids=str)
def test_nothing_after_an_origin_reaches_its_forecast(arguments):
    x, u = record()
    x -= 5  # positive data have bounds that stop at 0, whatever came before
    changed, pushed = x.copy(), u.copy()
    changed[90:], pushed[90:] = 100 * x[:30], 7.0
    options = {
        "method": "l1-lds",
        "window": "all",
        "lambda": 0.02,
        "precision": "diagonal",
        "calibrate": True,
    }
    arguments = {"horizon": 4, "origins": [80, 90, 100], "future_inputs": "held", **arguments}
    first, second = (
        engine.backtest(engine.fit(*data, **options), *data, **arguments).forecasts
        for data in [(x, u), (changed, pushed)]
    )
    for name in "mean", "lower", "upper":
        np.testing.assert_array_equal(getattr(first, name)[:2], getattr(second, name)[:2])
        assert (getattr(first, name)[2] != getattr(second, name)[2]).all()


def test_a_model_between_refits_goes_on_from_the_latest_steps():
    x, _ = record()
    seen = []
    result = engine.backtest(engine.fit(x, **VAR), x, origins=[60, 70, 80], refit=2, progress=seen.append)
    assert result.fitted_steps.tolist() == [60, 60, 80]
    expected = engine.forecast(engine.fit(x[:60], **VAR), x[:70], horizon=1)
    np.testing.assert_allclose(result.forecasts.mean[1], expected.mean)
    assert [progress.fraction for progress in seen] == [0, 0.5, 1]


def test_retuning_chooses_on_the_steps_before_the_origin():
    x, _ = record()
    options = {"method": "l1-lds", "window": "all"}
    fit = engine.fit(x, **options)
    held, retuned = (engine.backtest(fit, x, origins=[50], retune=names) for names in ([], ["lambda"]))
    refit = engine.fit(x[:50], **fit.options.model_dump() | {"lambda": "auto"})
    np.testing.assert_allclose(retuned.forecasts.mean[0], engine.forecast(refit, x[:50], horizon=1).mean)
    assert [("'lambda'" in result.warnings[-1].message) for result in (held, retuned)] == [True, False]


def test_a_panel_is_cut_at_one_step_and_padding_changes_nothing():
    x, _ = record(shape=(4, 40, 2))
    ragged = [x[0], x[1, :20], x[2, :31], x[3]]
    x[1, 20:] = x[2, 31:] = np.nan
    result, padded = (engine.backtest(engine.fit(d, **VAR), d, horizon=2, origins=[30]) for d in (ragged, x))
    past = [series[:30] for series in ragged]
    expected = engine.forecast(engine.fit(past, **VAR), past, horizon=2).mean
    expected[1] = np.nan
    np.testing.assert_allclose(result.forecasts.mean[0], expected)
    assert result.cells.tolist() == [[3, 3], [2, 2]]
    np.testing.assert_allclose(padded.rmse, result.rmse)


def test_a_missing_input_holds_its_last_value():
    x, u = record()
    u[101] = np.nan
    result = engine.backtest(engine.fit(x, u, **VAR), x, u, horizon=3, origins=[100])
    refit = engine.fit(x[:100], u[:100], **VAR)
    expected = engine.forecast(refit, x[:100], u[:100], horizon=3, inputs=u[[100, 100, 102]])
    np.testing.assert_allclose(result.forecasts.mean[0], expected.mean)
    assert "recorded_inputs" in codes(result)


def test_origins_are_dated_and_can_be_given_as_dates():
    months = TimeAxis.of(np.arange("2000-01", "2010-01", dtype="M8[M]"))
    frame = engine.Series(record()[0], np.array([120]), ("a", "b"), months)
    fit = engine.fit(frame, **VAR)
    result = engine.backtest(fit, frame, horizon=2, origins=["2009-12-01", "2008-01-01"])
    assert result.origins.tolist() == [96, 119]
    assert result.times.tolist() == [["2008-01-01", "2009-12-01"]]
    assert result.forecasts.times[1].tolist() == [["2009-12-01", "2010-01-01"]]
    with pytest.raises(InputError, match="no step has the time '2008-01-02'"):
        engine.backtest(fit, frame, origins=["2008-01-02"])


def test_a_count_of_origins_spreads_over_what_can_be_fitted_and_scored():
    x, _ = record()
    fit = engine.fit(x, **VAR)
    assert engine.backtest(fit, x, horizon=4, origins=3).origins.tolist() == [60, 88, 116]
    assert engine.backtest(fit, x, origins=1).origins.tolist() == [119]
    origins = engine.backtest(engine.fit(x, **VAR | {"lags": 34}), x, refit=False).origins  # needs 103 steps
    assert (origins[0] > 100, origins[-1], set(np.diff(origins))) == (True, 119, {1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 120}, "the longest series has 120 steps"),
        ({"horizon": 0}, "`horizon` cannot be 0"),
        ({"origins": 500}, "there is room for"),
        ({"origins": [120]}, "Use 1 to 119"),
        ({"origins": [1, 50]}, "the steps before 1 cannot be fitted"),
        ({"origins": ["2001-01-01"]}, "no dates"),
        ({"origin": 3}, "Did you mean `origins`"),
        ({"retune": ["seed"]}, "'seed' cannot be `auto`"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    x, _ = record()
    with pytest.raises(InputError, match=message):
        engine.backtest(engine.fit(x, **VAR), x, **arguments)


def test_each_origin_has_the_ragged_edge_of_the_data():
    y = np.random.default_rng(0).normal(size=(90, 1)).cumsum(axis=0) / 4 + np.random.default_rng(1).normal(
        size=(90, 3)
    )
    y[-1:, 1] = y[-2:, 2] = np.nan
    options = {"method": "lds", "window": "all", "precision": "full"}
    fit = engine.fit(y, **options)
    found = engine.backtest(fit, y, origins=[60, 70])
    assert found.delays.tolist() == [0, 1, 2] and found.nowcast.horizons.tolist() == [-1, 0]
    assert found.nowcast.cells.tolist() == [[0, 0, 2], [0, 2, 2]]
    known = y[:70].copy()
    known[-1:, 1] = known[-2:, 2] = np.nan
    by_hand = engine.fit(known, **options)
    np.testing.assert_allclose(
        found.nowcast.forecasts.mean[1, 0], engine.smooth(by_hand, known).values[0, -2:]
    )
    np.testing.assert_allclose(found.forecasts.upper[1], engine.forecast(by_hand, known, horizon=1).upper)
    assert found.nowcast.baselines.last_value.bias[1, 2] == pytest.approx(
        np.mean(y[[57, 67], 2] - y[[59, 69], 2])
    )
    assert engine.backtest(fit, y, origins=[60], delays="none").nowcast is None
    assert engine.backtest(fit, y, origins=[60], delays={"x1": 3}).nowcast.cells.tolist() == [[1, 0, 0]] * 3


def test_a_variable_joins_the_refits_once_it_has_begun():
    y = np.random.default_rng(0).normal(size=(120, 2))
    y[:80, 0] = np.nan
    options = {"method": "lds", "window": "all", "transform": {"x1": "none", "x2": "none"}}
    found = engine.backtest(engine.fit(y, **options), y, origins=[60, 110])
    assert found.cells.tolist() == [[1, 2]] and "late_variables" in [each.code for each in found.warnings]
    alone = engine.forecast(engine.fit(y[:60, 1], method="lds", window="all"), y[:60, 1], horizon=1)
    np.testing.assert_allclose(found.forecasts.mean[0, 0, 0], [np.nan, alone.mean.item()])

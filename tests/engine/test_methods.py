"""What every method owes the one path: padding, weights, a start, and options that repeat the fit."""

from dataclasses import replace

import numpy as np
import orjson
import pandas as pd
import pytest

import engine
from engine.data.series import row_steps
from engine.methods import refit
from service.results import to_json

TIGHT = {"tolerance": 1e-7}
CASES = {
    "lds": {"method": "lds", "window": 20, "first_step": "noise", "precision": "full", **TIGHT},
    "l1-lds": {"method": "l1-lds", "lambda": 0.003, "window": 20, "lags": 2, **TIGHT},
    "st-lds": {"method": "st-lds", "lambda": 0.003, "window": 10, "center": "step", **TIGHT},
    "em": {"method": "em", "states": 2, "lambda": 0.0, **TIGHT},
    "sparse em": {"method": "em", "states": 2, "lambda": 2.0, "lambda_c": 0.1, **TIGHT},
    "n4sid": {"method": "n4sid"},
    "refined": {"method": "n4sid", "states": 2, "block_rows": 3, "refine": True, "tolerance": 1e-9},
}
each_case = pytest.mark.parametrize("case", CASES)
with_and_without_gaps = pytest.mark.parametrize("gaps", [False, True])


def panel(gaps=False, lengths=(80, 80, 65, 80, 50, 80)):
    """Four noisy readings of two states, and their input."""
    rng, series = np.random.default_rng(0), []
    A, C = np.array([[0.8, 0.3], [-0.3, 0.7]]), rng.normal(size=(4, 2))
    for length in lengths:
        u, x = rng.normal(size=length), rng.normal(size=(length, 2))
        for t in range(1, length):
            x[t] += A @ x[t - 1] + u[t - 1]
        y = (5 + x @ C.T + rng.normal(size=(length, 4))) * [1, 10, 0.1, 3]
        y[rng.random(y.shape) < 0.02 * gaps] = np.nan
        series.append(np.column_stack([y, 2 + 3 * u]))
    return engine.as_series(series).split(inputs=["x5"])


def options_of(case, **changes):
    return engine.parse_options(CASES[case] | changes)


def assert_same(found, expected, data, tolerance=1e-6):
    """By what does not depend on the basis of the states."""
    assert found.loss.objective == pytest.approx(expected.loss.objective, rel=tolerance)
    assert found.loss.nll == pytest.approx(expected.loss.nll, rel=10 * tolerance)
    one, other = (engine.predict(fit, data).mean / fit.model.scale for fit in (found, expected))
    np.testing.assert_allclose(one, other, atol=1000 * tolerance)


@pytest.mark.parametrize("method", engine.METHODS)
def test_padded_and_ragged_series_give_the_same_result(method):
    data = panel()
    padded = engine.Series(np.hstack([data.y, data.u]), data.lengths, (*data.variables, "x5")).padded()
    padded = np.pad(padded, [(1, 0), (0, 7), (0, 0)], constant_values=np.nan)
    found = engine.fit(padded, method=method, inputs=["x5"])
    expected = engine.run(data, engine.parse_options({"method": method}))
    assert found.model.preparation.padding == 7 * 87 - len(data.y)
    results = [orjson.loads(to_json(fit)) for fit in (found, expected)]
    for result in results:
        del result["diagnostics"]["seconds"], result["model"]["preparation"]["padding"]
    assert results[0] == results[1]


@pytest.mark.parametrize("method", engine.METHODS)
def test_the_data_s_notices_are_the_same_for_every_method(method):
    data = panel(gaps=True)
    data = replace(data, u=np.ones_like(data.u))
    found = refit(data, engine.parse_options({"method": method})).diagnostics.warnings
    assert [notice.code for notice in found[:2]] == ["constant_column", "missing_cells"]
    assert found[1].message.startswith(f"{np.isnan(data.y).sum()} cells")


@pytest.mark.parametrize("noise_only", [False, True])
@pytest.mark.parametrize("method", engine.METHODS)
def test_a_fit_s_own_options_repeat_it(method, noise_only):
    data = panel(lengths=[300])
    y = np.random.default_rng(1).normal(size=data.y.shape) if noise_only else data.y
    first = engine.fit(y, data.u, method=method)
    again = engine.fit(y, data.u, **first.options.model_dump())
    assert again.options == first.options
    assert again.loss.objective == pytest.approx(first.loss.objective, rel=1e-9)
    np.testing.assert_allclose(again.model.A, first.model.A, atol=1e-7)


@with_and_without_gaps
@each_case
def test_whole_weights_equal_repeating_the_series(case, gaps):
    data, counts = panel(gaps), np.array([3, 1, 0, 2, 1, 4])
    weighted = refit(data, options_of(case), weights=np.repeat(counts, data.lengths))
    repeated = refit(data.take_series(np.repeat(np.arange(6), counts)), options_of(case))
    assert weighted.options == repeated.options
    assert_same(weighted, repeated, data)


@pytest.mark.parametrize("method", engine.METHODS)
def test_weights_choose_the_options_and_give_the_bic_that_repeating_does(method):
    data, counts = panel(), np.array([3, 1, 1, 2, 1, 4])
    options = engine.parse_options({"method": method})
    weighted = engine.run(data, options, weights=np.repeat(counts, data.lengths))
    repeated = engine.run(data.take_series(np.repeat(np.arange(6), counts)), options)
    found, expected = (fit.options.model_dump() for fit in (weighted, repeated))
    assert found.pop("lambda", 0) == pytest.approx(expected.pop("lambda", 0))
    assert found == expected
    assert weighted.diagnostics.bic == pytest.approx(repeated.diagnostics.bic, rel=1e-6)


@each_case
def test_a_zero_weight_leaves_the_row_out(case):
    data = panel()
    out = np.isin(np.arange(len(data.y)), [0, 30, 31, 78, 79, 200])
    spoilt = replace(data, y=np.where(out[:, None], 1e9, data.y))
    blank = replace(data, y=np.where(out[:, None], np.nan, data.y))
    assert_same(refit(spoilt, options_of(case), weights=~out), refit(blank, options_of(case)), data, 1e-12)


def test_uneven_weights_give_weighted_least_squares():
    data = panel()
    weights = np.random.default_rng(1).uniform(0.1, 3, len(data.y))
    options = engine.parse_options({"method": "lds", "window": "all", "precision": "diagonal"})
    fit = refit(data, options, weights=weights)
    ends = np.flatnonzero(row_steps(data.lengths))
    roots = np.sqrt(weights[ends, None])
    design = np.column_stack([data.y[ends - 1], data.u[ends - 1], np.ones(len(ends))])
    expected, squares, *_ = np.linalg.lstsq(design * roots, data.y[ends] * roots)
    np.testing.assert_allclose(np.hstack([fit.model.A[0], fit.model.B[0]]), expected[:-1].T, rtol=1e-8)
    np.testing.assert_allclose(fit.model.precision.diagonal(), weights[ends].sum() / squares, rtol=1e-8)
    np.testing.assert_allclose(fit.model.mean, np.average(data.y, 0, weights))


def tempered_likelihood(model, y, u, weights):
    """Of one series, from the joint Gaussian of all its cells. A share r of the peak divides R by r."""
    steps, d, shares, r = len(y), len(model.A), weights / weights.max(), model.R.diagonal()
    powers = [np.linalg.matrix_power(model.A, k) for k in range(steps)]
    reach = np.block([[model.C @ powers[t - s] * (s <= t) for s in range(steps)] for t in range(steps)])
    u = u - model.input_mean
    drive = np.concatenate([model.initial_state, (u[:-1] @ model.B.T).ravel()])
    errors = (y - model.mean - u @ model.D.T).ravel() - reach @ drive
    assert np.array_equal(model.Q, np.eye(d))
    noise, seen = r / shares[:, None], ~np.isnan(errors)
    covariance = (reach @ reach.T + np.diag(noise.ravel()))[seen][:, seen]
    deviance = errors[seen] @ np.linalg.solve(covariance, errors[seen]) + np.linalg.slogdet(covariance)[1]
    deviance += (shares[:, None] * np.log(2 * np.pi * r) - np.log(noise)).ravel()[seen].sum()
    return -0.5 * weights.max() * deviance


@with_and_without_gaps
def test_em_maximises_the_likelihood_that_uneven_weights_define(gaps):
    data = panel(gaps, lengths=[60])
    weights = np.random.default_rng(1).uniform(0.5, 3, 60)
    fit = refit(data, options_of("em"), weights=weights)
    best = tempered_likelihood(fit.model, data.y, data.u, weights)
    assert fit.loss.log_likelihood == pytest.approx(best, rel=1e-8)
    for name in "ABCDR":
        for factor in 0.999, 1.001:
            moved = replace(fit.model, **{name: getattr(fit.model, name) * factor})
            assert tempered_likelihood(moved, data.y, data.u, weights) < best


@pytest.mark.parametrize(
    ("case", "gaps", "changes", "tolerance"),
    [
        ("l1-lds", False, {"window": "all"}, 0.02),
        ("l1-lds", True, {"window": "all"}, 0.02),
        ("refined", False, {"tolerance": 1e-7}, 0.02),
        # With gaps, `refine` would pick among its steps by two different likelihoods.
        ("refined", True, {"refine": False}, 1e-6),
    ],
)
def test_light_rows_hardly_count(case, gaps, changes, tolerance):
    data = panel(gaps)
    late = row_steps(data.lengths) >= 40
    spoilt = replace(data, y=np.where(late[:, None], data.y[::-1], data.y))
    options = options_of(case, **changes)
    found, expected = refit(spoilt, options, weights=np.where(late, 1e-9, 1)), refit(data.heads(40), options)
    one, other = (engine.predict(fit, data).mean / fit.model.scale for fit in (found, expected))
    assert found.diagnostics.converged
    np.testing.assert_allclose(one, other, atol=tolerance)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 2], "shape"),
        ([-1] * 50, "-1.0 at row 0"),
        ([np.nan] * 50, "nan"),
        ([0] * 50, "only 0"),
        ("a", "not"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(engine.InputError, match=f"`weights`.*{cause}"):
        refit(panel(lengths=[50]), options_of("em"), weights=weights)


@with_and_without_gaps
@pytest.mark.parametrize("case", ["l1-lds", "st-lds", "em", "sparse em"])
def test_a_start_reaches_the_same_optimum_sooner(case, gaps):
    data, options = panel(gaps), options_of(case)
    for earlier, later in (data.heads(77), data), (data, data.heads(60)):
        assert_same(
            refit(later, options, start=refit(earlier, options).model), refit(later, options), later, 2e-5
        )
    cold = refit(data, options)
    assert refit(data, options, start=cold.model).diagnostics.iterations < cold.diagnostics.iterations / 2


@with_and_without_gaps
def test_refining_from_a_start_sets_out_closer_and_ends_within_a_nat(gaps):
    """`refine` keeps the likeliest model along its way, so the way has a small say."""
    data, options = panel(gaps), options_of("refined", tolerance=1e-5)
    cold, warm = refit(data, options), refit(data, options, start=refit(data.heads(77), options).model)
    assert warm.diagnostics.trace[0] < cold.diagnostics.trace[0] - 1
    assert warm.diagnostics.iterations < cold.diagnostics.iterations
    assert warm.loss.objective == pytest.approx(cold.loss.objective, abs=1)


@each_case
def test_a_start_of_another_shape_is_passed_over(case):
    data = panel()
    cold = refit(data, options_of(case))
    others = [(data, options_of("em", states=1)), (data, options_of("lds", lags=3))]
    others += [(data, options_of("n4sid", states=3))]
    others += [(replace(data, y=data.y[:, :3], variables=data.variables[:3]), options_of(case))]
    for other in others:
        assert refit(data, options_of(case), start=refit(*other).model).loss == cold.loss


@pytest.mark.parametrize(
    ("case", "own"),
    [
        ("st-lds", {"optimality", "lambda_max", "change_points"}),
        ("em", {"optimality", "lambda_max", "explained_share"}),
        ("n4sid", {"singular_values"}),
    ],
)
def test_each_family_s_details_stand_beside_the_other_diagnostics(case, own):
    diagnostics = refit(panel(), options_of(case)).diagnostics
    sent = orjson.loads(to_json(diagnostics))
    assert "details" not in sent
    for name in "optimality", "lambda_max", "change_points", "explained_share", "singular_values":
        assert (sent[name] is not None) == (getattr(diagnostics, name) is not None) == (name in own)


def test_a_change_point_carries_the_stamp_of_its_step():
    x = np.random.default_rng(0).normal(size=400)
    for t in range(1, 400):
        x[t] += (0.9 if t <= 200 else -0.9) * x[t - 1]
    frame = pd.DataFrame({"x": x}, index=pd.date_range("2020-01-01", periods=400))
    (point,) = engine.fit(frame, method="st-lds", window=20).diagnostics.change_points
    assert (point.step, pd.Timestamp(point.time)) == (200, frame.index[200])

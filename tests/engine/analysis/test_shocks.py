"""Orthogonal responses, their bands, the variance decomposition and Granger's test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.api import OLS
from statsmodels.tsa.api import VAR

import engine
from tests.engine.analysis.reference import MODELS, joint, state_space, var_model

A = np.array(
    [[0.5, 0.2, 0.0, 0.1, 0.0, 0.0], [0.0, 0.6, 0.0, 0.0, -0.2, 0.0], [0.3, -0.2, 0.4, 0.0, 0.0, 0.1]]
)
NOISE = np.array([[1.0, 0.5, 0.2], [0.5, 1.0, -0.3], [0.2, -0.3, 1.0]])
TRUE = var_model([A], precision=np.linalg.inv(NOISE))
UNITS = np.array([1.0, 300.0, 0.01])
VAR2 = {"method": "lds", "window": "all", "lags": 2}


def record(steps, seed=0, series=1):
    return engine.simulate(TRUE, steps=steps + 20, seed=seed, series=series).values[:, 20:]


@pytest.fixture(scope="module")
def var():
    y = record(300)[0] * UNITS + 5
    return y, engine.fit(y, **VAR2)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_responses_and_shares_are_those_of_statsmodels(var, order):
    y, fit = var
    peer, names = VAR(y[:, order]).fit(2), [f"x{index + 1}" for index in order]
    found = engine.impulse_response(fit, horizon=12, orthogonal=True, ordering=names)
    assert found.ordering == tuple(names)
    assert_allclose(found.response[:, order][:, :, order], peer.irf(12).orth_irfs, rtol=1e-8, atol=1e-14)
    split = engine.variance_decomposition(fit, horizon=12, ordering=names[:2])
    assert_allclose(split.shares[:, order][:, :, order], peer.fevd(12).decomp.swapaxes(0, 1), atol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_shares_are_those_of_dense_conditioning(name):
    """A shock is what one more cell, taken in the ordering, tells that the cells before it did not."""
    model = MODELS[name]()
    start, horizon, n = (3 if model.kind == "time-variant" else 80), 6, len(model.variables)
    order = np.arange(n)[::-1]
    cells = (np.arange(start + horizon)[:, None] * n + order).ravel()
    loading = joint(model, np.zeros((start + horizon, len(model.inputs)))).loading[cells]
    factor = np.linalg.cholesky(loading @ loading.T)[start * n :, start * n :].reshape(horizon, n, horizon, n)
    factor = factor[:, ::-1, :, ::-1]
    asked = {"start": start, "ordering": model.variables[::-1]}
    found = engine.variance_decomposition(model, horizon=horizon, **asked)
    assert_allclose(found.shares * found.variance[:, :, None], (factor**2).sum(axis=2), atol=1e-9)
    response = engine.impulse_response(model, horizon=horizon - 1, orthogonal=True, **asked).response
    assert_allclose(response, factor[:, :, 0], atol=1e-9)


@pytest.mark.parametrize("orthogonal", [False, True])
def test_bands_on_a_long_record_are_the_asymptotic_ones(orthogonal):
    y = record(20_000)[0] * UNITS
    found = engine.impulse_response(
        engine.fit(y, **VAR2), horizon=4, orthogonal=orthogonal, level=0.9, draws=20_000
    )
    errors = VAR(y).fit(2).irf(4).stderr(orth=orthogonal)
    assert_allclose((found.upper - found.lower) / 2, stats.norm.ppf(0.95) * errors, rtol=0.03, atol=1e-12)


@pytest.mark.parametrize("options", [VAR2, VAR2 | {"method": "l1-lds", "lambda_": 0.05}])
def test_bands_cover_the_truth(options):
    asked = {"horizon": 6, "orthogonal": True, "ordering": ["x2"]}
    truth, inside = engine.impulse_response(TRUE, **asked).response, []
    for y in record(120, series=60):
        found = engine.impulse_response(engine.fit(y, **options), level=0.9, draws=300, **asked)
        inside.append(((found.lower <= truth) & (truth <= found.upper))[found.lower < found.upper])
    assert 0.85 < np.mean(inside) < 0.95


@pytest.fixture(scope="module")
def many_channels():
    """The errors of `em`'s orthogonal responses over 40 records, and the half widths of their bands."""
    model, asked = state_space(2, p=14), {"horizon": 4, "orthogonal": True}
    truth = engine.impulse_response(model, **asked).response
    records = engine.simulate(model, steps=200, series=40).values
    fits = (engine.fit(y, method="em", states=2, lambda_=0.0) for y in records)
    found = [engine.impulse_response(fit, level=0.9, **asked) for fit in fits]
    errors, margins = np.array(
        [(each.response - truth, each.upper - each.response) for each in found]
    ).swapaxes(0, 1)
    return errors[:, truth != 0], margins[:, truth != 0]


def test_bands_of_many_channels_are_as_wide_as_the_errors(many_channels):
    errors, margins = many_channels
    ratios = margins.mean(axis=0) / np.quantile(np.abs(errors), 0.9, axis=0)
    assert 0.75 < np.median(ratios) < 1.33


@pytest.mark.xfail(reason="they cover 84%", strict=True)
def test_bands_of_many_channels_cover_the_truth(many_channels):
    errors, margins = many_channels
    assert 0.85 < np.mean(np.abs(errors) <= margins) < 0.95


def test_bands_of_inputs_are_those_of_least_squares():
    random = np.random.default_rng(0)
    u, y = random.normal(size=(2000, 2)) * [1, 50], random.normal(size=(2000, 1)) * 7
    y[1:, 0] += u[:-1] @ [1, 0.1]
    found = engine.impulse_response(
        engine.fit(y, u, method="lds", window="all"), horizon=1, level=0.9, draws=20_000
    )
    peer = OLS(y[1:, 0], np.column_stack([u[:-1], y[:-1], np.ones(1999)])).fit()
    assert_allclose(found.upper[1, 0] - found.lower[1, 0], np.diff(peer.conf_int(0.1))[:2, 0], rtol=0.03)
    assert not found.upper[0].any()


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize(("sources", "targets"), [([0], [1]), ([1, 2], [0]), ([2], [0, 1])])
def test_granger_is_that_of_statsmodels(var, with_data, sources, targets):
    y, fit = var
    asked = {"from_": [f"x{j + 1}" for j in sources], "to": [f"x{i + 1}" for i in targets]}
    found = engine.granger(fit, *[y] * with_data, **asked)
    peer = VAR(y).fit(2).test_causality(targets, sources, kind="wald")
    assert (found.statistic, found.df) == (pytest.approx(peer.test_statistic, rel=1e-8), peer.df)
    assert found.asymptotic_p == pytest.approx(peer.pvalue, rel=1e-8)
    if len(targets) == 1:
        assert found.p == pytest.approx(stats.f.sf(found.statistic / found.df, found.df, 291), rel=1e-8)


def test_granger_keeps_its_level_on_few_rows():
    fits = (engine.fit(y, **VAR2) for y in np.random.default_rng(0).normal(size=(300, 26, 5)))
    found = [engine.granger(fit, from_=["x1", "x2"], to=["x3", "x4", "x5"]) for fit in fits]
    assert 0.06 < np.mean([each.p < 0.1 for each in found]) < 0.15
    assert np.mean([each.asymptotic_p < 0.1 for each in found]) > 0.25


def test_granger_at_a_step_sees_only_its_regime():
    model = var_model([np.eye(2) / 2, [[0.5, 0], [0.6, 0.5]]], starts=np.array([0, 5]))
    y = engine.simulate(model, steps=11, series=100).values
    fit = engine.fit(y, method="lds", window=5)
    for step, rows in (2, slice(6)), (7, slice(5, None)):
        found = [engine.granger(fit, *data, from_=["x1"], to=["x2"], step=step) for data in ([], [y])]
        alone = engine.granger(engine.fit(y[:, rows], method="lds", window="all"), from_=["x1"], to=["x2"])
        assert_allclose([each.statistic for each in found], alone.statistic, rtol=1e-8)
        assert (alone.p < 0.01) == (step == 7)


def test_granger_of_latent_states_and_gaps_counts_complete_rows(var):
    y = var[0].copy()
    y[:200, 2] = np.nan
    fit = engine.fit(y, method="em", states=2, lambda_=0.0)
    found = engine.granger(fit, y, from_=["x2"], to=["x1"], lags=2)
    peer = VAR(y[:, :2]).fit(2).test_causality(0, 1, kind="wald")
    assert found.statistic == pytest.approx(peer.test_statistic, rel=1e-8)
    assert [notice.code for notice in found.warnings] == ["controls_left_out"]
    chosen = engine.granger(fit, y, from_=["x2"], to=["x1"])
    peer = VAR(y[:, :2]).fit(chosen.lags).test_causality(0, 1, kind="wald")
    assert chosen.statistic == pytest.approx(peer.test_statistic, rel=1e-8)


@pytest.mark.parametrize(
    ("analysis", "asked", "cause"),
    [
        ("granger", {"from_": ["x1"], "to": ["x1"]}, "in both"),
        ("granger", {"from_": ["x9"], "to": ["x1"]}, "`from`: the model has no 'x9'"),
        ("granger", {"from_": ["x2"], "to": []}, "`to`: name one or more"),
        ("granger", {"from_": ["x2"], "to": ["x1"], "lags": 3}, "Give the data too"),
        ("granger", {"from_": ["x2"], "to": ["x1"], "x": np.eye(9, 3)}, "Too few rows for this test: 7 are"),
        ("impulse_response", {"ordering": ["x1"]}, "Set `orthogonal`"),
        ("impulse_response", {"level": 0.9, "draws": 10**6, "memory_limit": 10**8}, "Lower `draws`"),
        ("variance_decomposition", {"ordering": ["x1", "x1"]}, "each once"),
    ],
)
def test_refusals(var, analysis, asked, cause):
    with pytest.raises(engine.InputError, match=cause):
        getattr(engine, analysis)(var[1], **asked)


def test_granger_regresses_a_quarterly_column_on_its_latest_value(var):
    y = var[0].copy()
    y[np.arange(300) % 3 != 2, 0] = np.nan
    found, rows = engine.granger(var[1], y, from_=["x2"], to=["x1"], lags=1), np.arange(5, 300, 3)
    peer = OLS(y[rows, 0], np.column_stack([y[rows - 1, 1:], y[rows - 3, 0], np.ones(len(rows))])).fit()
    assert (found.rows, found.p) == (99, pytest.approx(peer.pvalues[0], rel=1e-8))

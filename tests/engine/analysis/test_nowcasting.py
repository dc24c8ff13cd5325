"""Nowcasts, news and updates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.api import VARMAX

import engine
from tests.engine.analysis.reference import MODELS, Z90, joint, some_data, state_space, var_model

TRUE = var_model([[[0.5, 0.2], [0.1, 0.4]]], precision=np.linalg.inv([[1, 0.5], [0.5, 2]]))


def vintages(model):
    (new,), (u,) = some_data(model, [12], 0.15)
    new[[7, 9, 10, 11], 0] = [0.3, -1.0, np.nan, np.nan]
    old = new[:10].copy()
    old[9, 0], old[7, 0] = np.nan, 0.8
    return old, new, u


@pytest.mark.parametrize("name", MODELS)
def test_news_is_dense_conditioning(name):
    model = MODELS[name]()
    old, new, u = vintages(model)
    u[10:] = model.input_mean  # no news in themselves
    found = engine.news(model, np.hstack([new, u]), variable="x1", step=11, previous=np.hstack([old, u[:10]]))
    dense = joint(model, u)

    def target(y):
        return dense.given(y)[0][11, 0]

    assert_allclose([found.before, found.after], [target(old), target(new)], atol=1e-9)
    assert sum(item.impact for item in found.items) == pytest.approx(found.after - found.before, abs=1e-12)
    revised = old.copy()
    revised[7, 0] = 0.3
    expected = dense.given(revised)[0]
    assert len(found.items) == 1 + np.isfinite(new).sum() - np.isfinite(old).sum()
    for item in found.items:
        cell = item.step, model.variables.index(item.variable)
        if item.kind == "revision":
            assert (cell, item.impact) == ((7, 0), pytest.approx(target(revised) - target(old), abs=1e-9))
            continue
        moved = new.copy()
        moved[cell] += 1
        assert item.surprise == pytest.approx(new[cell] - expected[cell], abs=1e-9)
        assert item.impact == pytest.approx(item.surprise * (target(moved) - target(new)), abs=1e-9)


def test_news_is_that_of_statsmodels():
    new = engine.simulate(TRUE, steps=40).values[0]
    new[39, 1] = np.nan
    old = new[:38].copy()
    old[37, 1] = np.nan
    root = np.linalg.cholesky(np.linalg.inv(TRUE.precision))[np.tril_indices(2)]
    results = VARMAX(pd.DataFrame(old, columns=["x1", "x2"]), order=(1, 0), trend="n").smooth(
        [*TRUE.A.ravel(), *root]
    )
    peer = results.news(pd.DataFrame(new, columns=["x1", "x2"]), impact_date=40, impacted_variable="x2")
    found = engine.news(TRUE, new, variable="x2", step=40, previous=old)
    ours = sorted((item.step, item.variable, item.surprise, item.impact) for item in found.items)
    details = np.column_stack([peer.news, peer.news * peer.weights[40, "x2"]])
    assert_allclose([each[2:] for each in ours], details, atol=1e-8)


@pytest.mark.parametrize("options", [{"method": "lds", "window": "all"}, {"method": "em", "states": 1}])
def test_a_fit_knows_its_last_rows(options):
    new = engine.simulate(TRUE, steps=303).values[0]
    old = new[:300].copy()
    old[299, 0], old[298, 1] = np.nan, 0.0
    fit, asked = engine.fit(old, **options), {"variable": "x1", "step": 303}
    alone, told = engine.news(fit, new, **asked), engine.news(fit, new, previous=old, **asked)
    assert [(item.variable, item.step, item.impact) for item in alone.items] == [
        (item.variable, item.step, pytest.approx(item.impact, abs=1e-10)) for item in told.items
    ]
    assert alone.before == pytest.approx(engine.forecast(fit, old, horizon=4).mean[0, -1, 0])
    assert alone.after == pytest.approx(engine.forecast(fit, new, horizon=1).mean[0, 0, 0])
    later = engine.news(fit, new[298:], variable="x1", step=5, origin=298)
    assert_allclose([later.before, later.after], [alone.before, alone.after], atol=1e-8)
    assert not engine.news(fit, old, **asked).items


def test_a_revision_of_the_whole_record_is_one_item_for_each_column():
    old = engine.simulate(TRUE, steps=600).values[0]
    found = engine.news(TRUE, old * 1.1, variable="x1", step=600, previous=old)
    assert [(item.variable, item.kind) for item in sorted(found.items, key=lambda item: item.variable)] == [
        ("x1", "revision"),
        ("x2", "revision"),
    ]
    assert_allclose(sorted(item.impact for item in found.items), sorted(0.1 * TRUE.A[0, 0] * old[-1]))


def test_a_nowcast_keeps_to_each_column_s_frequency():
    model = state_space(0)
    y = engine.simulate(model, steps=14).values[0]
    y[np.arange(14) % 3 != 2, 0] = y[11:, 0] = y[13, 1] = np.nan
    frame = pd.DataFrame(y, pd.date_range("2020-01-01", periods=14, freq="MS"), model.variables)
    found = engine.nowcast(model, frame)
    assert [(item.variable, item.time) for item in found.items] == [
        ("x1", "2020-12-01"),
        ("x1", "2021-03-01"),
        ("x2", "2021-02-01"),
    ]
    mean, variance, *_ = joint(model, np.empty((15, 0))).given(y)
    cells = [11, 14, 13], [0, 0, 1]
    assert_allclose([item.upper for item in found.items], mean[cells] + Z90 * np.sqrt(variance[cells]))
    assert [item.step for item in engine.nowcast(model, frame, variables=["x1"], horizon=2).items] == [
        11,
        14,
        17,
    ]
    with pytest.raises(engine.InputError, match="The last row's is written 2021-02-01"):
        engine.news(model, frame, variable="x1", step="March", previous=frame)


@pytest.mark.parametrize("method", ["lds", "l1-lds", "st-lds", "n4sid"])
def test_an_update_is_the_fresh_fit_at_the_same_options(method):
    y = engine.simulate(TRUE, steps=440).values[0] + 10
    old = y[:400].copy()
    old[-1, 0], old[-3, 1] = np.nan, 9.0
    earlier = engine.fit(old, method=method)
    update, fresh = engine.fit(y, like=earlier), engine.fit(y, **earlier.options.model_dump())
    assert update.options == fresh.options
    found, expected = (engine.forecast(fit, y, horizon=3) for fit in (update, fresh))
    assert_allclose([found.mean, found.upper], [expected.mean, expected.upper], rtol=1e-5)


def test_options_that_are_given_outrank_the_earlier_ones():
    y = engine.simulate(TRUE, steps=100).values[0]
    earlier = engine.fit(y, method="l1-lds", lambda_=0.1, lags=2, variables=["x2"])
    assert engine.fit(y, like=earlier, lambda_=0.2).options == earlier.options.model_copy(
        update={"lambda_": 0.2}
    )
    assert engine.fit(y, like=earlier, method="n4sid").model.variables == ("x2",)
    with pytest.raises(engine.InputError, match="`like` must be an earlier fit"):
        engine.fit(y, like="an id")


def test_a_long_record_is_validated_again_only_once_it_has_grown():
    y = engine.simulate(TRUE, steps=10_600).values[0]
    earlier = engine.fit(y[:10_000], method="l1-lds", window="all", lags=1, tolerance=1e-8)
    update, fresh = (
        engine.fit(y[:10_300], like=earlier),
        engine.fit(y[:10_300], **earlier.options.model_dump()),
    )
    assert_allclose(update.model.A, fresh.model.A, atol=1e-6)
    assert_allclose(update.model.precision, fresh.model.precision, rtol=1e-6)
    assert_allclose(update.model.inflation, fresh.model.inflation, rtol=0.02)
    validated_at = [
        fit.diagnostics.validation.steps
        for fit in (update, engine.fit(y, like=update), engine.fit(y[:10_300] * 2, like=earlier))
    ]
    assert validated_at == [10_000, 10_600, 10_300]

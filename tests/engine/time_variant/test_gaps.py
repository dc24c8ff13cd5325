"""Missing cells, against conditioning one dense Gaussian."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from engine.numerics.kalman.gaps import fill_gaps
from tests.engine.time_variant import reference


def holed(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


@pytest.mark.parametrize("first_step", ["given", "noise"])
@pytest.mark.parametrize("lags", [1, 2])
def test_smoothing_equals_dense_conditioning(lags, first_step):
    x, u = reference.draw(0, 50, 8, 3, 0.4) * [1, 3, 0.2], np.random.default_rng(1).normal(size=(50, 8, 1))
    model = engine.fit(x, u, method="lds", precision="full", lags=lags, window=2, first_step=first_step).model
    new = holed(x[:3], 0.3)
    new[0, 3:5] = np.nan
    data = engine.as_series(np.concatenate([new, u[:3]], axis=2)).split(inputs=["x4"])
    filled = fill_gaps(model, data)
    values, variances, likelihoods = zip(
        *(reference.condition(model, new[i], u[i]) for i in range(3)), strict=True
    )
    assert_allclose(filled.values, np.concatenate(values), atol=1e-9)
    assert_allclose(filled.variances, np.concatenate(variances), atol=1e-9)
    assert filled.log_likelihood == pytest.approx(sum(likelihoods))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lds", "precision": "full", "window": "all", "lags": 2},
        {"method": "st-lds", "lambda_": 0.02, "decay": "none", "first_step": "noise"},
    ],
)
def test_em_reaches_a_stationary_point_of_the_observed_likelihood(options):
    x = holed(reference.draw(1, 40, 5, 2, 0.3), 0.25)
    fit = engine.fit(x, standardize=False, tolerance=1e-6, **options)
    steps = sum(np.flatnonzero(~np.isnan(each).all(axis=1)).max() + 1 for each in x)

    def likelihood(**changes):
        return sum(reference.condition(replace(fit.model, **changes), each)[2] for each in x)

    assert fit.diagnostics.converged
    assert np.diff(fit.diagnostics.trace).max() <= 1e-12
    assert fit.loss.log_likelihood == pytest.approx(likelihood())
    for name in "A", "intercept", "precision":
        value = getattr(fit.model, name)
        step = 1e-5 * np.random.default_rng(2).normal(size=value.shape) * (value != 0)
        step = step + step.T if name == "precision" else step
        slope = (likelihood(**{name: value + step}) - likelihood(**{name: value - step})) / 2 / steps
        charge = options.get("lambda_", 0) * np.vdot(np.sign(value), step) if name == "A" else 0
        assert slope == pytest.approx(charge, abs=1e-10)


def test_one_missing_cell_in_every_row_leaves_the_others_counting():
    x = reference.draw(2, 2000, 4, 4)
    gapped = np.where(np.random.default_rng(3).integers(4, size=(2000, 4, 1)) == np.arange(4), np.nan, x)
    assert_allclose(engine.fit(gapped, method="lds").model.A, engine.fit(x, method="lds").model.A, atol=0.12)


def test_padding_with_blank_rows_is_the_same_as_shorter_series():
    x = reference.draw(3, 30, 8)
    ragged = [each[: 5 + index % 4] for index, each in enumerate(x)]
    padded = engine.fit(engine.as_series(ragged).padded(), method="st-lds", lambda_=0.01)
    assert_allclose(padded.model.A, engine.fit(ragged, method="st-lds", lambda_=0.01).model.A)


def test_a_transition_with_a_missing_input_is_left_out_and_counted():
    x, u = reference.draw(4, 1, 200, 2)[0], np.random.default_rng(5).normal(size=(200, 1))
    u[99] = np.nan
    fit = engine.fit(x, u, method="lds", window="all")
    split = engine.fit([x[:100], x[100:]], [np.nan_to_num(u[:100]), u[100:]], method="lds", window="all")
    assert_allclose(fit.model.A, split.model.A, atol=1e-10)
    assert any(warning.message.startswith("1 transitions") for warning in fit.diagnostics.warnings)


@pytest.mark.parametrize("center", ["global", "none"])
def test_the_objective_never_rises_where_a_constant_column_has_gaps(center):
    x = np.random.default_rng(0).normal(size=(3, 30, 3))
    x[..., 0], x[:, 4:9] = 3.3, np.nan
    found = engine.fit(x, method="lds", window="all", center=center).diagnostics
    assert found.converged and np.diff(found.trace).max() < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_precision_far_from_the_units_of_the_data_never_gives_nan(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(30, 8, 3)).cumsum(axis=1) * [1e4, 1e-2, 1e-6]
    x[random.random(x.shape) < 0.2] = np.nan
    try:
        fit = engine.fit(x, method="lds", precision="identity", max_iterations=50)
    except engine.FitError as error:
        assert "`precision`" in str(error)
    else:
        assert np.isfinite(fit.diagnostics.trace).all()

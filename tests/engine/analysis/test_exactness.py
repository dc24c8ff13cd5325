"""Every prediction, for every form of model, against dense Gaussian conditioning."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from tests.engine.analysis.reference import MODELS, Z90, joint, some_data, state_space, var_model

LENGTHS = [12, 5, 12, 9]


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.fixture(params=[0.0, 0.3], ids=["complete", "gaps"])
def data(request, model):
    return some_data(model, LENGTHS, request.param)


def arguments(model, data):
    return (model, *data) if model.inputs else (model, data[0])


@pytest.mark.parametrize("start", [None, 6])
def test_forecast(model, data, start):
    future = np.random.default_rng(1).normal(size=(len(LENGTHS), 4, len(model.inputs)))
    inputs = future if model.inputs else None
    found = engine.forecast(*arguments(model, data), horizon=4, start=start, inputs=inputs)
    for series, (y, u) in enumerate(zip(*data, strict=True)):
        end = min(start or len(y), np.flatnonzero(~np.isnan(y).all(axis=1))[-1] + 1)
        mean, variance, *_ = joint(model, np.vstack([u[:end], future[series]])).given(y[:end])
        assert found.starts[series] == end
        assert_allclose(found.mean[series], mean[-4:], atol=1e-9)
        assert_allclose(found.upper[series], mean[-4:] + Z90 * np.sqrt(variance[-4:]), atol=1e-9)
        assert_allclose(found.lower[series], mean[-4:] - Z90 * np.sqrt(variance[-4:]), atol=1e-9)


def test_predict(model, data):
    found = engine.predict(*arguments(model, data), variables=model.variables[::-1])
    y, whole = data[0][0], joint(model, data[1][0])
    skipped = engine.score(*arguments(model, data)).skipped_steps
    assert np.isnan(found.mean[:skipped]).all()
    for step in range(skipped, len(y)):
        mean, variance, *_ = whole.given(y[:step])
        assert_allclose(found.mean[step, ::-1], mean[step], atol=1e-9)
        assert_allclose(found.upper[step, ::-1], mean[step] + Z90 * np.sqrt(variance[step]), atol=1e-9)


def assert_accuracy(found, values, means, variances):
    values, errors = np.array(values), np.array(values) - means
    cells = (~np.isnan(values)).sum(axis=0)
    rmse = np.sqrt(np.nanmean(errors**2, axis=0))
    assert_allclose(found.cells, cells)
    assert_allclose(found.rmse, rmse)
    assert_allclose(found.fit_percent, 100 * (1 - rmse / np.nanstd(values, axis=0)))
    assert_allclose(found.coverage, (np.abs(errors) <= Z90 * np.sqrt(variances)).sum(axis=0) / cells)


def test_score_some_steps_ahead(model, data):
    found = engine.score(*arguments(model, data), horizons=[4, 2])
    assert [entry.horizon for entry in found.k_step] == [4, 2]
    for horizon, accuracy in (1, found.one_step), (4, found.k_step[0]), (2, found.k_step[1]):
        rows = []
        for y, u in zip(*data, strict=True):
            for step in range(found.skipped_steps + horizon - 1, len(y)):
                mean, variance, *_ = joint(model, u).given(y[: step - horizon + 1])
                rows.append((y[step], mean[step], variance[step]))
        assert_accuracy(accuracy, *zip(*rows, strict=True))


def test_score_free_run(model, data):
    found = engine.score(*arguments(model, data))
    skipped, rows = found.skipped_steps, []
    for y, u in zip(*data, strict=True):
        whole = joint(model, u)
        if model.kind == "time-variant":
            mean, variance, *_ = whole.given(y[:skipped])
        else:
            seen, d = np.flatnonzero(~np.isnan(y.ravel())), len(model.A)
            first, cells = whole.loading[y.size : y.size + d], whole.loading[seen]
            unexplained = first - first @ np.linalg.pinv(cells) @ cells
            begun = replace(
                model, initial_state=whole.given(y)[2][0], initial_covariance=unexplained @ unexplained.T
            )
            mean, variance, *_ = joint(begun, u).given(y[:0])
            if model.inputs:
                response = whole.loading[: y.size, :d]
                shift = np.linalg.pinv(response[seen]) @ (y - mean).ravel()[seen]
                mean += (response @ shift).reshape(y.shape)
        rows += zip(y[skipped:], mean[skipped:], variance[skipped:], strict=True)
    assert_accuracy(found.simulation, *zip(*rows, strict=True))


def test_log_likelihood(model, data):
    expected = 0.0
    for y, u in zip(*data, strict=True):
        expected += joint(model, u).log_density(y)
        if (
            model.kind == "time-variant"
            and model.first_step == "given"
            and np.isfinite(y[: model.lags]).any()
        ):
            expected -= joint(model, u).log_density(y[: model.lags])
    assert engine.score(*arguments(model, data)).log_likelihood == pytest.approx(expected, rel=1e-9)


def test_smooth(model, data):
    found = engine.smooth(*arguments(model, data))
    for series, (y, u) in enumerate(zip(*data, strict=True)):
        mean, variance, states, state_variances = joint(model, u).given(y)
        assert_allclose(found.values[series, : len(y)], mean, atol=1e-8)
        assert_allclose(found.variances[series, : len(y)], variance, atol=1e-8)
        assert np.isnan(found.values[series, len(y) :]).all()
        if model.kind == "state-space":
            assert_allclose(found.states[series, : len(y)], states, atol=1e-8)
            assert_allclose(found.state_variances[series, : len(y)], state_variances, atol=1e-8)
    narrow = engine.smooth(*arguments(model, data), series=1, variables=model.variables[-1:])
    assert_allclose(narrow.values[0], found.values[1, : LENGTHS[1], -1:])


def test_draws_have_the_moments_of_the_model(model):
    u = some_data(model, [9])[1][0]
    inputs, whole, count = u if model.inputs else None, joint(model, u), 4000
    draws = engine.simulate(model, series=count, steps=9, seed=3, inputs=inputs).values.reshape(count, -1)
    mean, loading = whole.mean[: draws.shape[1]], whole.loading[: draws.shape[1]]
    white = np.linalg.solve(np.linalg.cholesky(loading @ loading.T), (draws - mean).T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(count)
    assert np.abs(np.cov(white) - np.eye(len(white))).max() < 6 / np.sqrt(count)
    assert_allclose(
        engine.simulate(model, steps=9, inputs=inputs, noise=False).values.ravel(), mean, atol=1e-9
    )


def test_response_to_an_input_is_the_change_in_the_mean():
    for model in MODELS["lags and inputs"](), MODELS["input-output"]():
        found, rest = engine.impulse_response(model, horizon=6, start=3), np.zeros((10, 2))
        for source in range(2):
            pulse = rest.copy()
            pulse[3, source] = 1
            change = joint(model, pulse).given(rest[:0])[0] - joint(model, rest).given(rest[:0])[0]
            assert_allclose(found.response[:, :, source], change[3:], atol=1e-10)


def test_a_long_gap_in_an_unstable_model_loses_no_digits():
    model, y = var_model([[[1.5, 0.2], [0.0, 0.5]]]), np.ones((104, 2))
    y[2:102] = np.nan
    y[102, 1] = np.nan
    found = engine.predict(model, y)
    # The first variable has grown past knowing, so seeing it says only what it says about the second.
    P = np.zeros((2, 2), dtype=np.longdouble)
    for _ in range(101):
        P = model.A[0] @ P @ model.A[0].T + np.eye(2)
    second = P[1, 1] - P[0, 1] ** 2 / P[0, 0]
    expected = np.sqrt(1 + np.array([0.2, 0.5]) ** 2 * float(second))
    assert_allclose((found.upper - found.mean)[103] / Z90, expected, rtol=1e-9)


def test_blank_rows_with_their_inputs_widen_the_intervals():
    model = state_space(6, p=2, d=3, inputs=2, dense=True)
    (y,), (u,) = some_data(model, [14])
    y[5:10] = u[5:10] = np.nan
    # The same as a dense Gaussian in which each missing input is noise of the input's spread.
    spread, filled = (
        np.sqrt(np.nanmean((u - model.input_mean) ** 2, axis=0)),
        np.where(np.isnan(u), model.input_mean, u),
    )
    whole, effects = joint(model, filled), []
    for step, column in np.argwhere(np.isnan(u)):
        moved = filled.copy()
        moved[step, column] += spread[column]
        effects.append(joint(model, moved).mean - whole.mean)
    whole.loading = np.column_stack([whole.loading, *effects])
    mean, variance, *_ = whole.given(y[:10])
    found = engine.predict(model, y, u)
    assert_allclose(found.upper[8:11], mean[8:11] + Z90 * np.sqrt(variance[8:11]))
    assert_allclose(engine.smooth(model, y, u).variances[0], whole.given(y)[1], atol=1e-7)
    assert engine.score(model, y, u).log_likelihood == pytest.approx(whole.log_density(y))
    assert [notice.code for notice in found.warnings] == ["missing_inputs"]


def test_a_missing_input_widens_the_next_step_of_a_time_variant_model():
    model = var_model([[[0.5]]], inputs=("u1",), B=np.array([[[2.0]]]))
    found = engine.predict(model, np.zeros(5), [3, -3, np.nan, 3, -3])
    assert_allclose((found.upper - found.mean)[1:, 0] / Z90, np.sqrt([1, 1, 1 + 4 * 9, 1]))

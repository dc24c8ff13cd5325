"""A model with own lags and input lags, against conditioning the whole series' Gaussian by brute force."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import engine
from engine.analysis import time_variant
from engine.analysis.stability import spectrum
from engine.numerics.kalman import autoregression, gaps

STEPS, N = 26, 3


def model_of(seed, count, memory_lags=(3, 4, 9), n=N):
    random, lags = np.random.default_rng(seed), 1 + seed % 2
    root = np.eye(n) + 0.3 * random.normal(size=(n, n)) * (seed % 3 > 0)
    return engine.TimeVariantModel(
        variables=tuple(f"x{i + 1}" for i in range(n)),
        inputs=("u1", "u2"),
        A=random.normal(size=(count, n, n * lags)) * 0.4 / np.sqrt(n * lags),
        B=random.normal(size=(count, n, 4)),
        input_lags=(0, 3),
        memory=random.normal(size=(n, len(memory_lags)))
        * 0.25
        * (random.random((n, len(memory_lags))) < 0.8),
        memory_lags=memory_lags,
        precision=root @ root.T,
        starts=np.append(lags - 1, 7 * np.arange(1, count)),
        mean=random.normal(size=n),
        input_mean=random.normal(size=2),
        intercept=random.normal(size=(count, n)),
        scale=np.ones(n),
        spread=1 + random.random(n),
        inflation=np.ones(n),
    )


def joint(model, u):
    """The mean and the covariance of all cells, and the cells' response to the shocks."""
    steps = len(u)
    links, drive, noise = np.zeros((steps, N, steps, N)), np.zeros((steps, N)), np.zeros((steps, N, steps, N))
    for t in range(steps):
        noise[t, :, t] = np.linalg.inv(model.precision) if t >= model.lags else np.diag(model.spread**2)
        if t >= model.lags:
            k = sum(start <= t - 1 for start in model.starts) - 1
            for lag in range(model.lags):
                links[t, :, t - 1 - lag] += model.A[k][:, lag * N : (lag + 1) * N]
            for lag, weights in zip(model.memory_lags, model.memory.T, strict=True):
                links[t, :, max(t - lag, 0)] += np.diag(weights)
            acting = np.concatenate([u[max(t - lag, 0)] - model.input_mean for lag in model.input_lags])
            drive[t] = model.intercept[k] + model.B[k] @ acting
    response = np.linalg.inv(np.eye(steps * N) - links.reshape(steps * N, -1))
    mean = response @ drive.ravel() + np.tile(model.mean, steps)
    return mean, response @ noise.reshape(steps * N, -1) @ response.T, response


def conditioned(model, y, u, known):
    """Every cell's mean and variance, given the first `known` rows."""
    mean, covariance, _ = joint(model, u)
    seen = np.flatnonzero(~np.isnan(y[:known]))
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    variance = np.diag(covariance - gain @ covariance[seen])
    return (mean + gain @ (y.ravel() - mean)[seen]).reshape(y.shape), variance.reshape(y.shape)


def drawn(seed, share):
    random = np.random.default_rng(seed)
    y, u = random.normal(size=(STEPS, N)), random.normal(size=(STEPS, 2))
    y[random.random(y.shape) < share] = np.nan
    y[0, 0] = np.nan if share else 0
    return (
        y,
        u,
        engine.as_series(np.hstack([y, u]), ["x1", "x2", "x3", "u1", "u2"]).split(inputs=["u1", "u2"]),
    )


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_predictions_are_those_of_the_joint_gaussian(seed, count, share):
    model, (y, u, data) = model_of(seed, count), drawn(seed, share)
    given = [None, *(conditioned(model, y, u, known) for known in range(1, STEPS + 1))]

    def agree(moments, rows, expected):
        assert_allclose([moments.mean[rows], moments.variance[rows]], expected, atol=1e-8)

    for horizon, moments in zip([1, 2, 11], time_variant.ahead(model, data, [1, 2, 11]), strict=True):
        for t in range(model.lags + horizon - 1, STEPS):
            agree(moments, t, np.array(given[t + 1 - horizon])[:, t])
    for start in 2, 5, 14:
        found = time_variant.forecast(model, data.heads(start), u[None, start:])
        agree(found, slice(None), np.array(given[start])[:, start:])
    agree(time_variant.smooth(model, data).cells, slice(None), given[STEPS])
    later = replace(model, given_steps=9)
    agree(time_variant.free_run(later, data), slice(9, None), np.array(given[9])[:, 9:])


@pytest.mark.parametrize("seed", range(2))
def test_draws_and_impulses_follow_the_same_equations(seed):
    model, u = model_of(seed, 3), drawn(seed, 0)[1]
    mean, _, response = joint(model, u)
    assert_allclose(
        engine.simulate(model, steps=STEPS, inputs=u, noise=False).values.ravel(), mean, atol=1e-10
    )
    shocked = response.reshape(STEPS, N, STEPS, N)[5:, :, 5]
    assert_allclose(time_variant.impulse(model, STEPS - 6, 5, False), shocked, atol=1e-10)
    u[5, 1] += 1
    moved = (joint(model, u)[0] - mean).reshape(STEPS, N)[5:]
    assert_allclose(time_variant.impulse(model, STEPS - 6, 5, True)[:, :, 1], moved, atol=1e-10)


def test_following_gaps_less_far_back_changes_little(monkeypatch):
    model, (y, u, data) = model_of(0, 1, (2, 9)), drawn(0, 0.3)
    y = np.where(np.isnan(y), np.nan, engine.simulate(model, steps=STEPS, inputs=u).values[0])
    data = replace(data, y=y)
    mean, variance = conditioned(model, y, u, STEPS)
    for module in autoregression, gaps:
        monkeypatch.setattr(module, "affordable_depth", lambda *_: 4)
    errors = (time_variant.smooth(model, data).cells.mean - mean)[np.isnan(y)] / np.sqrt(
        variance[np.isnan(y)]
    )
    assert 0 < np.sqrt(np.mean(errors**2)) < 0.4


@pytest.mark.parametrize(("count", "memory_lags"), [(1, (3, 9)), (1, (3, 24, 25, 48)), (3, (3, 24, 25))])
def test_stability_is_that_of_the_full_companion(count, memory_lags):
    model, size = model_of(1, count, memory_lags, n=4), 4 * memory_lags[-1]
    companions = np.tile(np.eye(size, k=-4), (count, 1, 1))
    companions[:, :4, :8] = model.A
    for lag, weights in zip(memory_lags, model.memory.T, strict=True):
        companions[:, :4, 4 * lag - 4 : 4 * lag] = np.diag(weights)
    found = spectrum(model, 60, complete=True)
    assert_allclose(found.stability.radii, np.abs(np.linalg.eigvals(companions)).max(axis=1), rtol=1e-5)
    product = np.linalg.multi_dot(companions[model.in_force(np.arange(58, 0, -1))])
    assert found.stability.product == pytest.approx(
        np.abs(np.linalg.eigvals(product)).max() ** (1 / 58), rel=1e-4
    )

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, sparse, stats
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from engine.data.series import Data
from engine.errors import InputError
from engine.models import StateSpaceModel
from engine.numerics.kalman.state_space import filter_states, smooth_cells, smooth_states

KINDS = ["diagonal", "dense", "innovation", "singular"]


def random_model(rng, kind, d=2, p=3):
    A = rng.normal(size=(d, d))
    root = rng.normal(size=(d + p, p if kind == "innovation" else 2 * (d + p)))
    joint = root @ root.T / root.shape[1] + (0 if kind == "innovation" else 0.1 * np.eye(d + p))
    Q, S, R = joint[:d, :d], joint[:d, d:], joint[d:, d:]
    if kind in ("diagonal", "singular"):
        S, R = None, sparse.diags_array(np.diag(R))
    if kind == "singular":
        Q = np.outer(Q[0], Q[0])
    return StateSpaceModel(
        variables=tuple(map(str, range(p))),
        inputs=("u",),
        A=0.9 * A / np.abs(np.linalg.eigvals(A)).max(),
        B=rng.normal(size=(d, 1)),
        C=rng.normal(size=(p, d)),
        D=rng.normal(size=(p, 1)),
        Q=Q,
        R=R,
        S=S,
        mean=rng.normal(size=(4, p)),
        input_mean=np.array([0.3]),
        intercept=rng.normal(size=d),
        scale=np.ones(p),
        initial_state=rng.normal(size=d),
        initial_covariance=np.zeros((d, d)) if kind == "singular" else 2 * np.eye(d),
        inflation=np.ones(p),
    )


def random_data(rng, model, lengths, gaps=0.0):
    y = rng.normal(size=(sum(lengths), len(model.C)))
    y[rng.random(y.shape) < gaps] = np.nan
    return Data(y, rng.normal(size=(len(y), 1)), np.array(lengths), model.variables, model.inputs)


class Dense:
    """The joint Gaussian of one series' states x[0..T] and cells, conditioned by plain linear algebra."""

    def __init__(self, model, y, u):
        (p, d), steps = model.C.shape, len(y)
        R = model.R.toarray() if sparse.issparse(model.R) else model.R
        S = np.zeros((d, p)) if model.S is None else model.S
        sources = linalg.block_diag(model.initial_covariance, *[np.block([[model.Q, S], [S.T, R]])] * steps)
        pick = np.eye(len(sources))
        x_map, x_mean, y_map, y_mean = [pick[:d]], [model.initial_state], [], []
        for t, push in enumerate(u - model.input_mean):
            w = d + t * (d + p)
            y_map.append(model.C @ x_map[t] + pick[w + d : w + d + p])
            y_mean.append(model.C @ x_mean[t] + model.D @ push + model.mean[min(t, 3)])
            x_map.append(model.A @ x_map[t] + pick[w : w + d])
            x_mean.append(model.A @ x_mean[t] + model.B @ push + model.intercept)
        whole = np.vstack(x_map + y_map)
        self.mean, self.covariance = np.concatenate(x_mean + y_mean), whole @ sources @ whole.T
        self.y, self.first_cell = y, d * (steps + 1)

    def given(self, steps):
        values = self.y[:steps].ravel()
        seen = self.first_cell + np.flatnonzero(~np.isnan(values))
        error, block = values[~np.isnan(values)] - self.mean[seen], self.covariance[np.ix_(seen, seen)]
        gain = np.linalg.solve(block, self.covariance[seen]).T
        density = stats.multivariate_normal(cov=block).logpdf(error) if len(seen) else 0.0
        return self.mean + gain @ error, self.covariance - gain @ self.covariance[seen], density


def assert_moments(moments, row, mean, covariance, block):
    np.testing.assert_allclose(moments.means[row], mean[block], atol=1e-8)
    np.testing.assert_allclose(moments.covariances[moments.index[row]], covariance[block, block], atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "p", "gaps"), [(2, 3, 0), (2, 3, 0.4), (1, 1, 0.3), (7, 2, 0.2)])
def test_moments_equal_dense_conditioning(kind, d, p, gaps):
    rng = np.random.default_rng(d + p)
    model = random_model(rng, kind, d, p)
    data = random_data(rng, model, [6, 1, 9, 6], gaps)
    result, cells, total = smooth_states(model, data), smooth_cells(model, data), 0.0
    for series, (first, steps) in enumerate(zip(data.offsets, data.lengths, strict=False)):
        rows = slice(first, first + steps)
        dense = Dense(model, data.y[rows], data.u[rows])
        mean, covariance, density = dense.given(steps)
        total += density
        state = [slice(d * t, d * t + d) for t in range(steps + 1)]
        assert_moments(result.final, series, mean, covariance, state[steps])
        for t in range(steps):
            assert_moments(result.predicted, first + t, *dense.given(t)[:2], state[t])
            assert_moments(result.filtered, first + t, *dense.given(t + 1)[:2], state[t])
            assert_moments(result.smoothed, first + t, mean, covariance, state[t])
            assert_moments(cells.states, first + t, mean, covariance, state[t])
            lagged = covariance[state[t], state[t + 1]] if t + 1 < steps else 0
            np.testing.assert_allclose(result.lagged[result.smoothed.index[first + t]], lagged, atol=1e-8)
        cell = slice(dense.first_cell, None)
        np.testing.assert_allclose(cells.values[rows].ravel(), mean[cell], atol=1e-8)
        np.testing.assert_allclose(cells.variances[rows].ravel(), np.diag(covariance)[cell], atol=1e-8)
    assert result.log_likelihood == pytest.approx(total, rel=1e-9)


@pytest.mark.parametrize("kind", ["diagonal", "dense"])
def test_a_long_record_with_blank_rows_agrees_with_statsmodels(kind):
    rng = np.random.default_rng(1)
    model = replace(random_model(rng, kind, 3, 4), S=None, B=None, D=None, intercept=None, mean=np.zeros(4))
    y = rng.normal(size=(2000, 4))
    y[700:705] = y[1200:1500, 1] = np.nan
    result = smooth_states(model, Data(y, np.empty((2000, 0)), np.array([2000]), model.variables, ()))
    R = model.R.toarray() if kind == "diagonal" else model.R
    peer = KalmanSmoother(
        4,
        3,
        design=model.C,
        obs_cov=R,
        transition=model.A,
        selection=np.eye(3),
        state_cov=model.Q,
        tolerance=0,
    )
    peer.bind(y.copy())
    peer.initialize_known(model.initial_state, model.initial_covariance)
    expected, smoothed = peer.smooth(), result.smoothed
    assert result.log_likelihood == pytest.approx(expected.llf, rel=1e-10)
    np.testing.assert_allclose(smoothed.means, expected.smoothed_state.T, atol=1e-9)
    np.testing.assert_allclose(smoothed.covariances[smoothed.index], expected.smoothed_state_cov.T, atol=1e-9)
    assert (smoothed.variances(model.C)[702] > smoothed.variances(model.C)[600]).all()
    assert len(smoothed.covariances) < 500


@pytest.mark.parametrize("kind", KINDS)
def test_settled_covariances_are_stored_once(kind):
    rng = np.random.default_rng(2)
    model = random_model(rng, kind, 4, 2)
    result = smooth_states(model, random_data(rng, model, [10_000] * 3))
    assert len(result.predicted.covariances) < 500
    assert len(result.smoothed.covariances) < 1000


@pytest.mark.parametrize("noise", [0.0, 1e-30, 1e-18])
def test_noise_free_states_are_recovered(noise):
    rng = np.random.default_rng(3)
    model = random_model(rng, "dense", 4, 2)
    model = replace(model, Q=noise * model.Q, R=noise * model.R, S=noise * model.S, mean=np.zeros(2))
    u, x = rng.normal(size=(200, 1)), [rng.normal(size=4)]
    for push in u[:-1] - 0.3:
        x.append(model.A @ x[-1] + model.B @ push + model.intercept)
    y = np.array(x) @ model.C.T + (u - 0.3) @ model.D.T
    holed = np.where(rng.random(y.shape) < 0.1, np.nan, y)
    data = Data(holed, u, np.array([200]), model.variables, model.inputs)
    result = smooth_states(model, data)
    assert np.isfinite(result.log_likelihood)
    np.testing.assert_allclose(result.smoothed.means, x, atol=1e-7)
    assert result.smoothed.variances().max() < 1e-12
    np.testing.assert_allclose(smooth_cells(model, data).values, y, atol=1e-7)


def test_a_gap_in_an_input_is_refused():
    model = random_model(np.random.default_rng(4), "diagonal")
    data = Data(np.zeros((2, 3)), np.array([[1], [np.nan]]), np.array([2]), model.variables, model.inputs)
    with pytest.raises(InputError, match="'u' has missing cells"):
        filter_states(model, data)

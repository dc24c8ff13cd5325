"""A filtered model's analyses, against the joint Gaussian of the levels written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, sparse, stats

import engine
from engine.data.preparation import Filter, Preparation, Scaling
from engine.models import StateSpaceModel, TimeVariantModel

N, STEPS, LEAD = 3, 40, 4
LAGS, WEIGHTS = np.array([1, 2, 4]), np.array([[1.0, 0.5, 0], [0, 0.2, 0], [0, -0.3, 0]])
Z = stats.norm.ppf(0.95)


def model_of(kind):
    """With the mean and the covariance of its filtered values, step after step."""
    random, steps = np.random.default_rng(1), STEPS - LEAD
    mean, names, ones = random.normal(size=N), ("x1", "x2", "x3"), np.ones(N)
    lag_filter = Filter(
        lags=LAGS,
        weights=WEIGHTS,
        spacing=np.array([1, 0, 0]),
        first=np.ones((LEAD, N)),
        mean=mean,
        spread=2 * ones,
    )
    scaling = Scaling(mean, ones, ones, ones < 0)
    record = Preparation(center="global", variables=scaling, inputs=scaling, filter=lag_filter)
    shared = {"variables": names, "mean": mean, "scale": ones, "inflation": ones, "preparation": record}
    if kind == "time-variant":
        A, root, c = 0.3 * random.normal(size=(N, N)), np.eye(N) + 0.3 * random.normal(size=(N, N)), ones / 5
        model = TimeVariantModel(
            A=A[None],
            precision=np.linalg.inv(root @ root.T),
            starts=np.array([0]),
            intercept=c[None],
            spread=ones,
            **shared,
        )
        passing = np.linalg.inv(np.eye(steps * N) - np.kron(np.eye(steps, k=-1), A))
        loads = passing @ linalg.block_diag(np.eye(N), *[root] * (steps - 1))
        return (
            model,
            np.tile(mean, steps) + passing @ np.append(0 * c, np.tile(c, steps - 1)),
            loads @ loads.T,
        )
    A, C, root = (
        np.array([[0.7, 0.3], [-0.2, 0.6]]),
        random.normal(size=(N, 2)),
        random.normal(size=(N + 2, N + 2)),
    )
    noise = root @ root.T if kind == "dense" else np.diag(random.uniform(0.5, 2, N + 2))
    R, S = (
        (noise[2:, 2:], noise[:2, 2:])
        if kind == "dense"
        else (sparse.diags_array(noise.diagonal()[2:]), None)
    )
    first, c = np.array([1.0, -1]), np.array([0.2, 0.1])
    model = StateSpaceModel(
        A=A,
        C=C,
        Q=noise[:2, :2],
        R=R,
        S=S,
        intercept=c,
        initial_state=first,
        initial_covariance=np.eye(2),
        **shared,
    )
    seen = np.kron(np.eye(steps), C) @ np.linalg.inv(np.eye(2 * steps) - np.kron(np.eye(steps, k=-1), A))
    loads = seen @ np.kron(np.eye(steps, k=-1), np.eye(2, N + 2)) + np.kron(
        np.eye(steps), np.eye(N, N + 2, 2)
    )
    covariance = loads @ np.kron(np.eye(steps), noise) @ loads.T + seen[:, :2] @ seen[:, :2].T
    return model, np.tile(mean, steps) + seen @ np.append(first, np.tile(c, steps - 1)), covariance


class Joint:
    def __init__(self, kind, gaps):
        self.model, mean, covariance = model_of(kind)
        filtering = np.eye(STEPS * N) - sum(
            np.kron(np.eye(STEPS, k=-k), np.diag(w)) for k, w in zip(LAGS, WEIGHTS, strict=True)
        )
        filtering[: LEAD * N] = np.eye(STEPS * N)[: LEAD * N]
        back = np.linalg.inv(filtering)
        self.mean = back @ np.append(np.tile(self.model.mean, LEAD), mean)
        self.covariance = back @ linalg.block_diag(4 * np.eye(LEAD * N), covariance) @ back.T
        self.y = np.random.default_rng(2).multivariate_normal(self.mean, self.covariance).reshape(STEPS, N)
        if gaps:
            self.y[[7, 8, 9, 15, 33], 0] = self.y[[8, 10, 12, 34], 1] = self.y[[9, 34], 2] = self.y[13] = (
                np.nan
            )
            if kind != "time-variant":
                self.y[2, :2] = np.nan

    def given(self, steps):
        known = np.flatnonzero(np.isfinite(self.y[:steps].ravel()))
        gain = np.linalg.solve(self.covariance[np.ix_(known, known)], self.covariance[known]).T
        mean = self.mean + gain @ (self.y.ravel()[known] - self.mean[known])
        return mean.reshape(STEPS, N), np.diag(self.covariance - gain @ self.covariance[known]).reshape(
            STEPS, N
        )

    def density(self, steps):
        known = np.flatnonzero(np.isfinite(self.y[:steps].ravel()))
        return stats.multivariate_normal(self.mean[known], self.covariance[np.ix_(known, known)]).logpdf(
            self.y.ravel()[known]
        )


@pytest.fixture(
    scope="module", params=[(k, g) for k in ("time-variant", "diagonal", "dense") for g in (0, 1)], ids=str
)
def joint(request):
    return Joint(*request.param)


@pytest.mark.parametrize("start", [10, 14, 30, 35])
def test_forecasts(joint, start):
    found = engine.forecast(joint.model, joint.y, horizon=5, start=start)
    mean, variance = (each[start : start + 5] for each in joint.given(start))
    np.testing.assert_allclose(found.mean[0], mean, atol=1e-7)
    np.testing.assert_allclose(found.upper[0], mean + Z * np.sqrt(variance), atol=1e-7)


def test_predictions(joint):
    found = engine.predict(joint.model, joint.y)
    mean, variance = np.stack([np.array(joint.given(step))[:, step] for step in range(5, STEPS)], axis=1)
    np.testing.assert_allclose(found.mean[5:], mean, atol=1e-7)
    np.testing.assert_allclose(found.lower[5:], mean - Z * np.sqrt(variance), atol=1e-7)


def test_smoothing(joint):
    found, (mean, variance) = engine.smooth(joint.model, joint.y), joint.given(STEPS)
    np.testing.assert_allclose(found.values[0], mean, atol=1e-7)
    np.testing.assert_allclose(found.variances[0], variance, atol=1e-7)


def test_scores(joint):
    found = engine.score(joint.model, joint.y, horizons=[3], start=8)
    assert found.log_likelihood == pytest.approx(joint.density(STEPS) - joint.density(8))
    errors = [joint.y[step] - joint.given(step - 2)[0][step] for step in range(8, STEPS)]
    np.testing.assert_allclose(found.k_step[0].rmse, np.sqrt(np.nanmean(np.square(errors), axis=0)))


def test_simulated_levels_have_the_filtered_models_changes(joint):
    drawn = engine.simulate(joint.model, steps=20, seed=3).values[0]
    plain = engine.simulate(replace(joint.model, preparation=None), steps=20 - LEAD, seed=3).values[0]
    filtered = drawn[LEAD:] - sum(w * drawn[LEAD - k : -k] for k, w in zip(LAGS, WEIGHTS, strict=True))
    np.testing.assert_allclose(filtered, plain, atol=1e-9)


GROWTH = np.exp(np.cumsum(0.01 + 0.05 * np.random.default_rng(0).normal(size=(120, 3)), axis=0))
FITS = [
    {"method": "lds", "window": "all", "lags": 2},
    {"method": "lds", "window": 40},
    {"method": "em", "states": 1, "lambda_": 0.0},
    {"method": "n4sid", "states": 1, "block_rows": 3},
]


@pytest.mark.parametrize("options", FITS, ids=str)
def test_log_differences_are_those_taken_by_hand(options):
    changes = np.diff(np.log(GROWTH), axis=0)
    ours, plain = engine.fit(GROWTH, transform="log-difference", **options), engine.fit(changes, **options)
    np.testing.assert_allclose(ours.model.A, plain.model.A, atol=1e-9)
    found, by_hand = engine.forecast(ours, GROWTH, horizon=4), engine.forecast(plain, changes, horizon=4)
    np.testing.assert_allclose(found.mean[0], GROWTH[-1] * np.exp(np.cumsum(by_hand.mean[0], axis=0)))
    np.testing.assert_allclose(found.upper[0, 0], GROWTH[-1] * np.exp(by_hand.upper[0, 0]), rtol=1e-3)
    jacobian = -np.log(GROWTH[1 + options.get("lags", options["method"] == "lds") :]).sum()
    assert ours.loss.log_likelihood == pytest.approx(plain.loss.log_likelihood + jacobian)
    assert engine.score(ours, GROWTH).log_likelihood == pytest.approx(
        engine.score(plain, changes).log_likelihood + jacobian
    )


def test_an_impulse_response_is_the_change_of_a_forecast():
    fit, nudged = engine.fit(GROWTH, transform="log-difference", **FITS[0]), GROWTH.copy()
    nudged[-1, 1] += 1e-6
    change = (engine.forecast(fit, nudged, horizon=4).mean - engine.forecast(fit, GROWTH, horizon=4).mean)[0]
    response = engine.impulse_response(fit, horizon=4, level=0.9).response
    np.testing.assert_allclose(response[0], np.eye(3), atol=1e-12)
    drift = engine.forecast(fit, GROWTH, horizon=4).mean[0] / GROWTH[-1]
    np.testing.assert_allclose(response[1:, :, 1] * drift, change / 1e-6, atol=1e-5)

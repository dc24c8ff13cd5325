"""Using a model, against statsmodels and scipy.signal, and the share that diagnostics add to a fit."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import io, signal
from statsmodels.tsa.api import VAR
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother

import engine
from benchmarks.harness import SHARED_DATA, Row, best_time, peer_time
from engine.methods import refit
from engine.numerics import threads
from engine.prepare import prepare
from engine.validate.fitted_rows import with_checks

BUDGET = 0.3  # seconds for the repeats of one measurement


def run(quick: bool = False) -> Iterator[Row]:
    engine.warm_up()
    for case, data, options in _fits(quick):
        yield _share(case, data, engine.parse_options(options))
    sizes = slice(2 if quick else 3)
    for steps, n in [(300, 4), (5000, 20), (50_000, 20)][sizes]:
        yield from _autoregression(f"VAR(2), T {steps:,}, n {n}", _synthetic("em", 1, steps, n).values)
    for steps, p, d in [(300, 10, 3), (1000, 100, 10), (10_000, 100, 10)][sizes]:
        yield from _latent(f"T {steps:,}, p {p}, d {d}", _synthetic("em", 1, steps, p, states=d).values, d)
    if SHARED_DATA.is_dir():
        yield from _latent("fMRI, d 10", _fmri(), 10)
    for steps in [1000, 20_000, 200_000][sizes]:
        yield _simulation(steps)


def _synthetic(generator: Any, series: int, steps: int, variables: int, **more: Any) -> engine.Series:
    seed = int(np.random.default_rng().integers(2**32))
    size = {"series": series, "steps": steps, "variables": variables}
    return engine.generate(engine.SyntheticOptions(generator=generator, seed=seed, **size, **more))[0]


def _fmri() -> np.ndarray:
    return np.ascontiguousarray(io.loadmat(SHARED_DATA / "TC_rsfMRI_REST1_LR.mat")["tc"].T, dtype=float)


def _driven(steps: int) -> engine.Data:
    u, noise = np.random.default_rng().normal(size=(2, steps))
    y = signal.lfilter([0, 1, 0.5, 0.2], np.poly([0.8, 0.6, -0.5]), u) + 0.3 * noise
    return engine.as_series(np.column_stack([u, y])).split(inputs=["x1"])


def _fits(quick: bool) -> Iterator[tuple[str, engine.Data, dict[str, Any]]]:
    sparse = {"method": "st-lds", "lambda_": 1e-3}
    yield "st-lds, N 20, T 10, n 3", _synthetic("st-lds", 20, 10, 3).split(), sparse
    for series, steps, n in [(1000, 8, 16), (10_000, 16, 24), (10_000, 32, 64)][: 2 if quick else 3]:
        data = _synthetic("st-lds", series, steps, n).split()
        for options in sparse, {"method": "lds"}:
            yield f"{options['method']}, N {series:,}, T {steps}, n {n}", data, options
    for steps in 1000, 200_000:
        yield f"n4sid, {steps:,} rows", _driven(steps), {"method": "n4sid", "states": 3, "block_rows": 15}
    for steps, p, d in (1000, 20, 4), (300, 1000, 30):
        data = _synthetic("em", 1, steps, p, states=d).split()
        yield f"em, T {steps:,}, p {p:,}, d {d}", data, {"method": "em", "states": d, "lambda_": 0.0}
    if SHARED_DATA.is_dir():
        metro = io.loadmat(SHARED_DATA / "hangzhou_tensor.mat")["tensor"].transpose(1, 2, 0)
        yield "st-lds, Hangzhou", engine.as_series(metro[:, 6:30, :30]).split(), sparse
        yield "lds, fMRI", engine.as_series(_fmri()).split(), {"method": "lds", "window": "all"}
        furnace = engine.as_series(np.loadtxt(SHARED_DATA / "glassfurnace.dat")[:, 1:])
        yield "n4sid, glass furnace", furnace.split(inputs=["x1", "x2", "x3"]), {"method": "n4sid"}
        arm = engine.as_series(np.loadtxt(SHARED_DATA / "robot_arm.dat")[:512]).split(inputs=["x1"])
        yield "n4sid, robot arm, sizes given", arm, {"method": "n4sid", "states": 4, "block_rows": 10}


def _share(case: str, data: engine.Data, options: engine.FitOptions) -> Row:
    """Each run of the diagnostics follows a fit, as in use, so that they find the caches as it left them."""
    parts, prepared = [], prepare(data, options)

    @threads.blas(threaded=False)
    def both() -> None:
        started = time.perf_counter()
        fit = refit(data, options)
        fitted = time.perf_counter()
        with_checks(fit, prepared, calibrated=False)
        parts.append((fitted - started, time.perf_counter() - fitted))

    best_time(both, BUDGET)
    fitting, checking = np.min(parts, axis=0)
    note = f"adds {checking / fitting:.1%} to the fit"
    return Row(f"diagnostics of {case}", checking, "the fit alone", fitting, note=note)


def _versus(case: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]) -> Row:
    """Both give the same numbers, and the note says how nearly."""
    (seconds, found), (peer_seconds, expected) = best_time(ours, BUDGET), peer_time(theirs, BUDGET)
    difference = np.abs(np.subtract(found, expected)).max() / np.abs(expected).max()
    return Row(case, seconds, peer, peer_seconds, note=f"relative difference {difference:.0e}")


def _autoregression(case: str, y: np.ndarray) -> Iterator[Row]:
    peer = VAR(y).fit(2)
    fit = engine.fit(y, method="lds", lags=2, window="all", precision="full")
    model = replace(fit.model, precision=np.linalg.inv(peer.sigma_u), inflation=np.ones(y.shape[1]))
    data = engine.as_series(y).split()
    yield _versus(
        f"forecast 100 steps, {case}",
        lambda: engine.forecast(model, data, horizon=100).upper[0],
        "statsmodels VAR",
        lambda: peer.forecast_interval(y[-2:], 100, alpha=0.1)[2],
    )
    yield _versus(
        f"diagnose, {case}",
        lambda: engine.diagnose(model, data).portmanteau.statistic,
        "statsmodels VAR, whiteness and normality",
        lambda: (peer.test_whiteness(10, adjusted=True).test_statistic, peer.test_normality())[0],
    )
    yield Row(f"score, {case}", best_time(lambda: engine.score(model, data), BUDGET)[0])


def _latent(case: str, y: np.ndarray, states: int) -> Iterator[Row]:
    model = engine.fit(y, method="em", states=states, lambda_=0.0, max_iterations=20).model
    holed = np.where(np.random.default_rng().random(y.shape) < 0.05, np.nan, y)
    for gaps, values in ("", y), (", 5% missing", holed):
        # The peer's fastest exact filter depends on the shape and the gaps, so each is tried.
        rows = [
            _versus(
                f"smooth, {case}{gaps}",
                lambda values=values: engine.smooth(model, values).states[0],
                f"statsmodels {method}",
                _peer_smoother(model, values, method),
            )
            for method in ("filter_univariate", "filter_conventional", "filter_collapsed")[: 1 if gaps else 3]
        ]
        yield min(rows, key=lambda row: row.peer_seconds or 0.0)
    yield Row(f"score, {case}", best_time(lambda: engine.score(model, y), BUDGET)[0])


def _peer_smoother(model: engine.StateSpaceModel, y: np.ndarray, method: str) -> Callable[[], np.ndarray]:
    p, d = model.C.shape
    peer = KalmanSmoother(p, d, smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)
    setattr(peer, method, True)
    peer.bind(y - model.mean)
    peer["design"], peer["obs_cov"] = model.C, np.diag(model.R.diagonal())
    peer["transition"], peer["selection"], peer["state_cov"] = model.A, np.eye(d), model.Q
    peer.initialize_known(model.initial_state, model.initial_covariance)
    return lambda: _smoothed_states(peer)


def _smoothed_states(peer: KalmanSmoother) -> np.ndarray:
    """By the bare compiled passes, since the public `smooth` also copies p × p arrays for every step."""
    peer._filter()
    return np.asarray(peer._smooth().smoothed_state).T


def _simulation(steps: int) -> Row:
    data = _driven(steps)
    model = replace(engine.run(data, engine.parse_options({"method": "n4sid"})).model, intercept=None)
    system, centred = (model.A, model.B, model.C, model.D, 1), data.u - model.input_mean
    return _versus(
        f"simulate {steps:,} steps",
        lambda: engine.simulate(model, steps=steps, inputs=data.u, noise=False).values[0],
        "scipy.signal.dlsim",
        lambda: signal.dlsim(system, centred, x0=model.initial_state)[1] + model.mean,
    )

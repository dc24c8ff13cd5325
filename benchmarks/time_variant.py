"""Time-variant fits: beside scikit-learn, with each option, at ten times the size, and on real data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import engine
from benchmarks import lasso_peer, real_data
from benchmarks.harness import SHARED_DATA, Row, best_time, peak_bytes, peer_time

# The paper's objectives to the letter, which is what the peer solves.
PLAIN = {"center": "none", "standardize": False, "first_step": "noise", "window": 1}
# With a list of λ, these keep the search to λ alone.
ONLY_LAMBDA = {
    "lags": 1,
    "memory": [],
    "window": 1,
    "precision": "diagonal",
    "adaptive": False,
    "calibrate": False,
}


def run(quick: bool = False) -> Iterator[Row]:
    random = np.random.default_rng()
    yield from beside_scikit_learn(random, quick)
    yield from each_option(random)
    yield from growth(random, quick)
    if SHARED_DATA.exists():
        yield from on_real_data(quick)
        yield from beside_lasso_cv()


def paper_data(random: np.random.Generator, series: int, steps: int, n: int, regime: str = "stepwise") -> Any:
    seed = int(random.integers(2**31))
    shape = {"series": series, "steps": steps, "variables": n}
    data, truth = engine.generate(
        engine.SyntheticOptions(generator="st-lds", seed=seed, regime=regime, **shape)
    )
    return data.padded(), truth.precision


def correlated_data(random: np.random.Generator, series: int, steps: int, n: int) -> np.ndarray:
    """Persistent variables driven by a few common factors: each step's covariance has a condition near 2,000."""
    loadings = random.normal(size=(4, n)) / 2
    x = random.normal(size=(series, steps, 4)) @ loadings + 0.15 * random.normal(size=(series, steps, n))
    before, change = random.normal(size=(2, n, n)) * (random.random((2, n, n)) < 0.1) * 0.05
    for step in range(steps - 1):
        x[:, step + 1] += x[:, step] @ (0.7 * np.eye(n) + before + change * (step >= steps // 2)).T
    return x


def beside_scikit_learn(random: np.random.Generator, quick: bool) -> Iterator[Row]:
    small, small_precision = paper_data(random, 10_000, 8, 16)
    middle, middle_precision = paper_data(random, 10_000, 16, 24)
    correlated = correlated_data(random, 400, 24, 40)
    cases = [
        ("paper n=16 T=8, dense Σ⁻¹", small, small_precision, [1e-3]),
        ("paper n=24 T=16, dense Σ⁻¹", middle, middle_precision, [5e-4]),
        ("paper n=32 T=32, diagonal Σ⁻¹", paper_data(random, 2000, 32, 32)[0], np.eye(32), [2e-3, 2e-4]),
        ("correlated n=40 T=24, diagonal Σ⁻¹", correlated, np.eye(40), [1e-3, 5e-5]),
    ]
    times = []
    for name, x, precision, weights in cases[:1] if quick else cases:
        for decay in "harmonic", "step", "none":
            method = {"method": "l1-lds"} if decay == "none" else {"method": "st-lds", "decay": decay}
            for weight in weights:
                work = partial(engine.fit, x, lambda_=weight, precision=precision, **method, **PLAIN)
                seconds, fit = best_time(work, 0.5)
                peer, scaled = lasso_peer.seconds(x, precision, decay, weight, budget=6)
                found = fit.diagnostics
                note = f"{found.sparsity:.0%} zeros, residual {found.optimality:.0e} λ. {scaled}"
                times.append((seconds, peer))
                case = f"{name}, {'l1-lds' if decay == 'none' else decay}, λ={weight:g}"
                yield Row(case, seconds, "scikit-learn", peer, note=note)
    ours, theirs = np.exp(np.log(times).mean(axis=0))
    yield Row("geometric mean of the cases above", ours, "scikit-learn", theirs)


def each_option(random: np.random.Generator) -> Iterator[Row]:
    x, _ = paper_data(random, 1000, 32, 16)
    holed = np.where(random.random(x.shape) < 0.1, np.nan, x)
    long, _ = paper_data(random, 1, 3000, 10)
    cases: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        ("lds", x, {"method": "lds"}),
        ("l1-lds, defaults", x, {"method": "l1-lds"}),
        ("st-lds, defaults", x, {}),
        ("st-lds, λ given", x, {"lambda_": 2e-3}),
        ("  solver palm", x, {"lambda_": 2e-3, "solver": "palm"}),
        ("  adaptive", x, {"lambda_": 2e-3, "adaptive": True}),
        ("  natural", x, {"lambda_": 2e-3, "parameters": "natural"}),
        ("  full precision", x, {"lambda_": 2e-3, "precision": "full"}),
        ("  3 lags", x, {"lambda_": 2e-3, "lags": 3}),
        ("  2 inputs", x, {"lambda_": 2e-3, "inputs": ["x1", "x2"]}),
        ("  10% of cells missing", holed, {"lambda_": 2e-3}),
        ("st-lds, defaults, one series of 3,000 × 10", long, {}),
    ]
    for name, data, options in cases:
        yield _timed(name, data, **{"method": "st-lds", **options})
    for name, data in ("paper", x), ("correlated", correlated_data(random, 400, 24, 40)):
        fit = partial(engine.fit, data, method="st-lds", decay="harmonic", **ONLY_LAMBDA)
        top = fit(lambda_=1e9).diagnostics.lambda_max
        grid = (top * np.logspace(0, -3, 20)).tolist()
        cold, _ = best_time(partial(fit, lambda_=grid[-1]))
        path, _ = best_time(partial(fit, lambda_=grid))
        yield Row(f"20 λ × 5 folds and the final fit, {name} data", path, "one cold fit at the least λ", cold)


def growth(random: np.random.Generator, quick: bool) -> Iterator[Row]:
    shapes = [(100, 8, 4), (1000, 32, 16), (10_000, 32, 16), (1000, 320, 16), (1000, 32, 160), (500, 50, 200)]
    for series, steps, n in shapes[:3] if quick else shapes:
        x, _ = paper_data(random, series, steps, n)
        yield _timed(
            f"st-lds N={series} T={steps} n={n}", x, method="st-lds", lambda_=2 / steps / series**0.5
        )


def on_real_data(quick: bool) -> Iterator[Row]:
    for name in list(real_data.FILES)[: 2 if quick else None]:
        x = real_data.load(name)
        seconds, fit = best_time(partial(engine.fit, x, method="st-lds"), most=1)
        note = (
            f"decay {fit.options.decay}, {fit.diagnostics.sparsity:.0%} zeros, {fit.diagnostics.stop_reason}"
        )
        if len(x) > 1:
            errors = real_data.held_out_errors(x).items()
            note += "; held-out RMSE: " + ", ".join(f"{method} {error:.3f}" for method, error in errors)
        yield Row(f"st-lds, defaults, {name} {' × '.join(map(str, x.shape))}", seconds, note=note)


def beside_lasso_cv() -> Iterator[Row]:
    """A sparse VAR of the fMRI file with λ by cross-validation, the peer having the same lags and five folds."""
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import TimeSeriesSplit

    x = real_data.load("fMRI")[0]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    peer, _ = peer_time(lambda: [LassoCV(cv=TimeSeriesSplit(5)).fit(z[:-1], y) for y in z[1:].T])
    for name, options in (
        ("λ alone chosen", ONLY_LAMBDA),
        ("the rest at its defaults", {"lags": 1, "memory": []}),
    ):
        seconds, _ = best_time(partial(engine.fit, x, method="l1-lds", **options | {"window": "all"}))
        yield Row(f"a tuned sparse VAR(1) of fMRI, {name}", seconds, "LassoCV", peer)


def _timed(case: str, x: np.ndarray, **options: Any) -> Row:
    work = partial(engine.fit, x, **options)
    seconds, fit = best_time(work, 0.5)
    return Row(case, seconds, peak_bytes=peak_bytes(work), note=f"{fit.diagnostics.iterations} iterations")

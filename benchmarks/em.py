"""EM beside statsmodels, dynamax and pykalman: an iteration, a whole fit, gaps, the defaults, and a huge fit."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import engine
from benchmarks import em_peers, real_data
from benchmarks.harness import SHARED_DATA, Row, best_time, peak_bytes, peer_time
from engine.data.series import Array
from engine.em.generator import generate

Shape = tuple[int, int, int]  # channels, states, steps

_SHAPES = [(20, 4, 1000), (100, 10, 300), (300, 10, 100), (1000, 30, 300)]
# A peer's whole fit stops at statsmodels' default tolerance, or early enough to keep the run short.
_PEER_TOLERANCE, _PEER_ITERATIONS = 1e-6, 100


def run(quick: bool = False) -> Iterator[Row]:
    random = np.random.default_rng()
    engine.METHODS["em"].family.warm_up()
    for shape in _SHAPES[:2] if quick else _SHAPES:
        whole = not quick and shape[0] < 1000
        yield from _beside_peers(_label(shape), _draw(random, shape), shape[1], whole)
    for shape in _SHAPES[:1] if quick else _SHAPES[:3]:
        y, whole = _draw(random, shape, gaps=0.1), quick or shape[0] < 300
        yield from _beside_peers(f"{_label(shape)}, 10% gaps", y, shape[1], whole)
    for shape in _SHAPES[:2] if quick else [*_SHAPES, (200, 4, 10_000)]:
        yield _defaults(_label(shape), _draw(random, shape))
    if SHARED_DATA.is_dir() and not quick:
        yield from _beside_peers("fMRI, 10 states", _standardised(real_data.load("fMRI")[0]), 10, whole=True)
        for name in "fMRI", "FRED-MD", "Hangzhou":
            yield _defaults(name, real_data.load(name))
    widest = (10_000, 30, 300) if quick else (100_000, 100, 1000)
    yield _defaults(_label(widest), _draw(random, widest))
    yield from _huge(random, widest)


def _label(shape: Shape) -> str:
    return "p {:,}, d {}, T {:,}".format(*shape)


def _draw(random: np.random.Generator, shape: Shape, gaps: float = 0.0) -> Array:
    channels, states, steps = shape
    y = generate(int(random.integers(2**32)), 1, steps, channels, states)[0].values
    return _standardised(np.where(random.random(y.shape) < gaps, np.nan, y))


def _standardised(y: Array) -> Array:
    return (y - np.nanmean(y, axis=0)) / np.nanstd(y, axis=0)


def _peers(y: Array, states: int) -> dict[str, em_peers.Run]:
    """Those that can fit these data in reasonable time. Only statsmodels takes a gap in one cell."""
    channels, complete = y.shape[1], not np.isnan(y).any()
    peers = {"statsmodels, univariate": em_peers.statsmodels(y, states, univariate=True)}
    if channels <= 300:
        peers["statsmodels"] = em_peers.statsmodels(y, states)
    if complete:
        peers["dynamax"] = em_peers.dynamax(y, states)
    if complete and channels <= 300:
        peers["pykalman"] = em_peers.pykalman(y, states)
    return peers


def _iteration(y: Any, most: int = 12, runs: int = 5, **options: Any) -> float:
    """The mean time from one iteration's report to the next, rejected trial steps included."""

    def once() -> float:
        stamps: list[float] = []

        def stamp(progress: engine.Progress) -> None:
            if progress.iteration is not None:
                stamps.append(time.perf_counter())

        engine.fit(y, method="em", max_iterations=most, tolerance=1e-12, progress=stamp, **options)
        return float(np.diff(stamps).mean())

    return min(once() for _ in range(runs))


def _beside_peers(label: str, y: Array, states: int, whole: bool) -> Iterator[Row]:
    peers = _peers(y, states)
    count = 3 if y.size < 100_000 and y.shape[1] < 300 else 1
    times = {name: peer_time(partial(peer, count, 0.0), 0.5)[0] / count for name, peer in peers.items()}
    fastest, *others = sorted(times, key=times.__getitem__)
    note = "; ".join(f"{name} {times[name]:.3g} s" for name in others)
    yield Row(
        f"iteration, {label}", _iteration(y, states=states, lambda_=0), fastest, times[fastest], note=note
    )
    sparse = _iteration(y, states=states, lambda_=np.sqrt(len(y)))
    yield Row(
        f"iteration, λ = √T, {label}", sparse, fastest, times[fastest], note="the peers have no penalty"
    )
    if whole:
        name = next(name for name in (fastest, *others) if name != "pykalman")
        yield _whole_fit(label, y, states, name, peers[name])


def _whole_fit(label: str, y: Array, states: int, name: str, peer: em_peers.Run) -> Row:
    """Ours, with its start and diagnostics, stopped at the first iteration that passes the peer's likelihood."""
    peer_seconds, result = peer_time(partial(peer, _PEER_ITERATIONS, _PEER_TOLERANCE))
    goal = result()
    fit = partial(engine.fit, y, method="em", states=states, lambda_=0)
    full_seconds, full = best_time(fit)
    passed = np.flatnonzero(-full.diagnostics.trace >= goal)
    seconds, found = (
        best_time(partial(fit, max_iterations=passed[0] + 1)) if len(passed) else (full_seconds, full)
    )
    note = (
        f"{found.diagnostics.iterations} iterations, "
        f"{found.loss.log_likelihood - goal:+.1f} nats on the peer; to convergence {full_seconds:.3g} s, "
        f"{full.diagnostics.iterations} iterations, {full.loss.log_likelihood - goal:+.1f} nats"
    )
    return Row(f"whole fit, {label}", seconds, name, peer_seconds, peak_bytes(fit), note)


def _defaults(label: str, y: Array) -> Row:
    seconds, fit = best_time(partial(engine.fit, y, method="em"))
    chosen = fit.options.model_dump()  # all of them: a number for `lambda` alone asks for the paper's model
    single, _ = best_time(partial(engine.fit, y, **chosen | {"calibrate": False}))
    note = f"{chosen['states']} states, {len(fit.diagnostics.path)} candidates, {fit.diagnostics.stop_reason}"
    return Row(f"defaults, {label}", seconds, "one fit at the chosen options", single, note=note)


def _huge(random: np.random.Generator, shape: Shape) -> Iterator[Row]:
    channels, states, steps = shape
    series = generate(int(random.integers(2**32)), 1, steps, channels, states)[0]
    y, loadings = series.values, random.normal(size=(channels, states))
    products, _ = best_time(lambda: y.T @ (y @ loadings), budget=2)
    options = {"states": states, "lambda_": np.sqrt(steps)}
    peak = peak_bytes(partial(engine.fit, series, method="em", max_iterations=4, **options))
    note = f"the peak, data included, is {1 + peak / y.nbytes:.1f} times the data"
    plain, sparse = (
        _iteration(series, most=5, runs=1, **each) for each in ({**options, "lambda_": 0}, options)
    )
    yield Row(f"iteration, {_label(shape)}", plain, "its two products", products)
    yield Row(f"iteration, λ = √T, {_label(shape)}", sparse, "its two products", products, peak, note)

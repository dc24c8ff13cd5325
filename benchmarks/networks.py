"""Simulated records whose couplings and changes are known."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import engine

Random = np.random.Generator


def sparse_matrix(random: Random, n: int, couplings: int) -> np.ndarray:
    """Self-effects of 0.5, and so many couplings of ±0.2 to ±0.4, in a stable matrix."""
    while True:
        A = 0.5 * np.eye(n)
        places = random.choice(np.flatnonzero(A == 0), couplings, replace=False)
        A.flat[places] = random.uniform(0.2, 0.4, couplings) * random.choice([-1, 1], couplings)
        if np.abs(np.linalg.eigvals(A)).max() < 0.95:
            return A


def driven(noise: np.ndarray, matrix: np.ndarray | Callable[[int], np.ndarray], warm: int = 0) -> np.ndarray:
    """(N, T, n) from its noise, less the first `warm` steps. `matrix` may depend on the step, and on the series."""
    x = noise.copy()
    for step in range(x.shape[1] - 1):
        A = matrix(step - warm) if callable(matrix) else matrix
        x[:, step + 1] += (A @ x[:, step, :, None])[..., 0]
    return x[:, warm:]


def labelled(x: np.ndarray, **labels: Any) -> engine.Series:
    return replace(engine.as_series(x), labels={name: tuple(map(str, each)) for name, each in labels.items()})


@dataclass
class Known:
    x: Any
    truth: np.ndarray  # (lags, n, n)
    u: np.ndarray | None = None
    options: dict[str, Any] = field(default_factory=dict)


COUPLING_CASES = {
    "panel": "36 series × 10 steps",
    "correlated": "With noise correlated at 0.5",
    "wild": "With 1% of cells off by 8 spreads",
    "levels": "40 × 30, each series at its own level",
    "record": "One record of 500",
    "wide": "90 variables and 90 couplings, 85 steps",
    "gaps": "One record of 1,000, with 15% of cells missing",
    "uneven": "One record of 1,000, whose noise swells and ebbs",
    "lags": "One record of 800, with half the couplings at lag 2",
    "inputs": "One record of 500, with two slow inputs that drive every variable",
    "growth": "One record of 500, as growth rates of what is measured",
    "persons": "24 persons × 4 trials × 40 steps, whose weights all differ by 0.1",
}


def known(case: str, random: Random) -> Known:
    """18 variables and 26 couplings, unless the case says otherwise."""
    n = 90 if case == "wide" else 18
    A = sparse_matrix(random, n, 90 if case == "wide" else 26)
    shapes = {"levels": (40, 30), "wide": (1, 85), "gaps": (1, 1000), "uneven": (1, 1000), "lags": (1, 800)}
    shapes |= {"persons": (96, 40)} | dict.fromkeys(["record", "inputs", "growth"], (1, 500))
    series, steps = shapes.get(case, (36, 10))
    noise, warm = random.normal(size=(series, steps + 30, n)), 30
    if case == "correlated":
        noise = (noise + random.normal(size=(series, steps + warm, 1))) / np.sqrt(2)
    if case == "uneven":
        noise *= np.exp(driven(0.15 * random.normal(size=(1, steps + warm, 1)), np.array([[0.9]])))
    if case == "inputs":
        u = driven(random.normal(size=(1, steps + warm, 2)), 0.8 * np.eye(2))
        noise[:, 1:] += u[:, :-1] @ random.normal(scale=0.4, size=(2, n))
        return Known(driven(noise, A, warm), A[None], u[:, warm:])
    if case == "lags":
        while True:
            later = A * (random.random((n, n)) < 0.5) * (1 - np.eye(n))
            companion = np.block([[A - later, later], [np.eye(n), np.zeros((n, n))]])
            if np.abs(np.linalg.eigvals(companion)).max() < 0.97:
                x = driven(np.concatenate([noise, 0 * noise], axis=2), companion, warm)[..., :n]
                return Known(x, np.array([A - later, later]))
    if case == "persons":
        persons: list[np.ndarray] = []
        while len(persons) < 24:
            own = 0.7 * A + random.normal(scale=0.1, size=(n, n))
            persons += [own] * bool(np.abs(np.linalg.eigvals(own)).max() < 1)
        x = driven(noise, np.repeat(persons, 4, axis=0), warm)
        return Known(labelled(x, person=np.arange(96) // 4), 0.7 * A[None], options={"unit": "person"})
    x = driven(noise, A, warm)
    if case == "wild":
        x += 8 * x.std(axis=(0, 1)) * (random.random(x.shape) < 0.01) * random.choice([-1, 1], x.shape)
    if case == "levels":
        x += random.normal(size=(series, 1, n)) + random.normal(size=(series, 1, 1))
    if case == "gaps":
        x[random.random(x.shape) < 0.15] = np.nan
    if case == "growth":
        x = 100 * np.exp(np.cumsum(0.01 + 0.01 * x, axis=1))
    return Known(x, A[None])


CHANGE_CASES = {
    "burst": "One coupling is 0.8 for a tenth of the record",
    "lasting": "One coupling goes from 0 to 0.4",
    "input": "One input's weight goes from 0 to 0.5",
    "shift": "The mean shifts by about a spread",
    "steady": "Steady",
    "heavy": "Steady, with Student's noise on 3 degrees",
    "swell": "Steady, with noise three times as large for a tenth of the record",
    "sampling": "One continuous-time system, in 34 series at hours 0, 2, 4, 6, 8, 18, 24, 32, 48 and 72",
}


def changing(case: str, random: Random, steps: int = 1000) -> tuple[Any, np.ndarray | None, list[int]]:
    """Five variables, any input, and the steps at which something changes."""
    A, noise = sparse_matrix(random, 5, 4), random.normal(size=(1, steps, 5))
    start = int(random.integers(0.3 * steps, 0.6 * steps))
    stop = start + steps // 10 if case in ("burst", "swell") else steps
    if case == "sampling":
        return _sampled(random, A), None, []
    if case in ("burst", "lasting"):
        changed = 2 * np.eye(5)
        while np.abs(np.linalg.eigvals(changed)).max() > 0.98:
            A = sparse_matrix(random, 5, 4)
            changed = A.copy()
            changed.flat[random.choice(np.flatnonzero(A == 0))] = 0.8 if case == "burst" else 0.4
        x = driven(noise, lambda step: changed if start <= step < stop else A)
        return x, None, [start, stop][: 1 + (case == "burst")]
    if case == "input":
        u = random.normal(size=(1, steps, 1))
        noise[:, start + 1 :, 0] += 0.5 * u[:, start:-1, 0]
        return driven(noise, A), u, [start]
    if case == "swell":
        noise[:, start:stop] *= 3
    x = driven(random.standard_t(3, noise.shape) if case == "heavy" else noise, A)
    if case == "shift":
        x[:, start:] += x.std(axis=1) * random.uniform(0.5, 1.5, 5) * random.choice([-1, 1], 5)
    return x, None, [start] * (case == "shift")


def _sampled(random: Random, A: np.ndarray) -> engine.Series:
    hours = np.array([0, 2, 4, 6, 8, 18, 24, 32, 48, 72])
    x = driven(random.normal(size=(34, 173, 5)), np.eye(5) + 0.15 * (A - np.eye(5)), 100)[:, hours]
    return replace(engine.as_series(x), axis=engine.TimeAxis.of(np.tile(hours, 34), np.full(34, 10)))


def two_groups(random: Random, difference: float, persons: int = 20, trials: int = 3) -> engine.Series:
    """Persons differ in every weight, in level and in noise. In group b, x1 drives x2 by `difference` more."""
    own = 0.4 * np.eye(5) + random.normal(scale=0.08, size=(persons, 5, 5))
    own[persons // 2 :, 1, 0] += difference
    noise = random.normal(size=(persons, trials, 60, 5)) * np.exp(random.normal(0, 0.3, (persons, 1, 1, 1)))
    x = driven(noise.reshape(-1, 60, 5), np.repeat(own, trials, axis=0), 10)
    person = np.arange(len(x)) // trials
    x += random.normal(size=(persons, 1, 5))[person]
    return labelled(x, person=person, group=np.where(person < persons // 2, "a", "b"))

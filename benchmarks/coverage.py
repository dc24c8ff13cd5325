"""How often 90% intervals hold new data from the system that a fit's own data came from."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import engine

_SEEDS, _BURN = 24, 200
Draw = Callable[[np.random.Generator, int, int], np.ndarray]


def _states(A: np.ndarray, random: np.random.Generator, series: int, steps: int) -> np.ndarray:
    x = random.standard_normal((series, _BURN + steps, len(A)))
    for step in range(1, x.shape[1]):
        x[:, step] += x[:, step - 1] @ A.T
    return x[:, _BURN:]


def _coupled(n: int, own: float = 0.5, other: float = 0.3) -> Draw:
    return lambda *arguments: _states(own * np.eye(n) + other * np.eye(n, k=1), *arguments)


def _latent(channels: int) -> Draw:
    A = np.array([[0.8, 0.3, 0], [-0.3, 0.8, 0], [0, 0, 0.6]])
    C = np.random.default_rng(0).standard_normal((3, channels))
    return lambda random, N, T: _states(A, random, N, T) @ C + random.standard_normal((N, T, channels))


def _heavy(random: np.random.Generator, series: int, steps: int) -> np.ndarray:
    x = random.standard_t(3, (series, steps, 4))
    for step in range(1, steps):
        x[:, step] += 0.6 * x[:, step - 1]
    return x


# A system, and the series and steps that are fitted.
CASES: dict[str, tuple[Draw, int, int]] = {
    "record": (_coupled(6), 1, 400),
    "short-slow": (_coupled(3, 0.95, 0.0), 1, 60),
    "growth": (lambda random, N, T: np.exp(0.02 * _coupled(3, 1.0, 0.0)(random, N, T)), 1, 200),
    "heavy-tails": (_heavy, 1, 400),
    "latent": (_latent(10), 1, 400),
    "latent-short": (_latent(10), 1, 60),
    "panel": (_coupled(8), 100, 12),
    "wide-panel": (_coupled(30), 20, 12),
}


def sweep(options: dict[str, Any], names: list[str]) -> Iterator[str]:
    """A panel is scored on new series, and one record on as many steps again."""
    for name in names or CASES:
        (draw, series, steps), found = CASES[name], []
        for seed in range(_SEEDS if series == 1 else _SEEDS // 4):
            random = np.random.default_rng(seed)
            x = draw(random, 1, 2 * steps) if series == 1 else draw(random, series + 200, steps)
            fit = engine.fit(x[:series, :steps], **options)
            tested, start = (x, steps) if series == 1 else (x[series:], None)
            score = engine.score(fit, tested, horizons=[3, 8], start=start, origin=0)
            found.append([np.nanmean(each.coverage) for each in (score.one_step, *score.k_step)])
        yield f"{name:<13} 1, 3 and 8 steps ahead: " + ", ".join(f"{c:.1%}" for c in np.mean(found, axis=0))

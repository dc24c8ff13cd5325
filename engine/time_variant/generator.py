"""The ST-LDS paper's synthetic data (its section 4)."""

import numpy as np

from engine.data.series import Array, Series, as_series
from engine.models import TimeVariantModel


def generate(
    seed: int, series: int, steps: int, variables: int, regime: str
) -> tuple[Series, TimeVariantModel]:
    """Draws and their true model. `regime` is "variant", "stepwise" or "invariant"."""
    random, n = np.random.default_rng(seed), variables
    precision = random_precision(random, n)
    # The paper's second matrix is A_{T/2}, counting from 1.
    owners = {
        "variant": np.arange(steps - 1),
        "stepwise": (np.arange(steps - 1) >= max(steps // 2 - 1, 1)).astype(int),
        "invariant": np.zeros(steps - 1, dtype=int),
    }[regime]
    matrices = random.uniform(-1 / n, 1 / n, (owners.max() + 1, n, n))[owners]
    x = random.standard_normal((series, steps, n)) @ np.linalg.cholesky(np.linalg.inv(precision)).T
    for step, matrix in enumerate(matrices):
        x[:, step + 1] += x[:, step] @ matrix.T
    data = as_series(x)
    return data, TimeVariantModel(
        variables=data.variables,
        A=matrices,
        precision=precision,
        starts=np.arange(steps - 1),
        mean=np.zeros(n),
        intercept=np.zeros((steps - 1, n)),
        scale=np.ones(n),
        spread=np.ones(n),
        inflation=np.ones(n),
        first_step="noise",
    )


def random_precision(random: np.random.Generator, n: int, density: float = 0.25) -> Array:
    """(L + 10 I)(L + 10 I)ᵀ for a sparse triangular L of ±1, rescaled so that the noise has unit variances."""
    present = random.random((n, n)) < density
    factor = np.tril(present * random.choice([-1.0, 1.0], (n, n)), -1) + np.diag(10.0 + present.diagonal())
    precision = factor @ factor.T
    size = np.sqrt(np.linalg.inv(precision).diagonal())
    return precision * np.outer(size, size)

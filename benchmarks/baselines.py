"""Four forecasts that share no code with the engine. Each takes a gap at the value before it."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

MOST_LAGS = 26


def forecasts(y: np.ndarray, fitted: int, origins: np.ndarray, horizon: int) -> dict[str, np.ndarray]:
    """(origins, horizon, n) from each baseline, fitted to the first `fitted` rows of y (T, n)."""
    mean, spread = np.nanmean(y[:fitted], axis=0), np.nanstd(y[:fitted], axis=0)
    latest = np.maximum.accumulate(np.where(np.isnan(y), 0, np.arange(len(y))[:, None]), axis=0)
    z = np.nan_to_num((np.take_along_axis(y, latest, axis=0) - mean) / spread)
    own = [_run(_own_ar(column[:fitted]), column, origins, horizon) for column in z.T[:, :, None]]
    standardised = {
        "last value": np.repeat(z[origins - 1, None], horizon, axis=1),
        "mean": np.zeros((len(origins), horizon, y.shape[1])),
        "own AR": np.concatenate(own, axis=2),
        "Minnesota": _run(_minnesota(z[:fitted]), z, origins, horizon),
    }
    return {name: mean + spread * values for name, values in standardised.items()}


def _lagged(z: np.ndarray, steps: np.ndarray, lags: int) -> np.ndarray:
    """The rows (1, z[t − 1], …, z[t − lags])."""
    return np.hstack([np.ones((len(steps), 1)), *(z[steps - lag] for lag in range(1, lags + 1))])


def _run(weights: np.ndarray, z: np.ndarray, origins: np.ndarray, horizon: int) -> np.ndarray:
    n, steps = z.shape[1], []
    state = _lagged(z, origins, (len(weights) - 1) // n)
    for _ in range(horizon):
        steps.append(state @ weights)
        state = np.hstack([state[:, :1], steps[-1], state[:, 1:]])[:, : len(weights)]
    return np.stack(steps, axis=1)


def _own_ar(z: np.ndarray) -> np.ndarray:
    """Least squares, with the order by BIC."""
    lags = min(MOST_LAGS, len(z) // 5)
    X, y = _lagged(z, np.arange(lags, len(z)), lags), z[lags:]
    fits = [np.linalg.lstsq(X[:, : order + 1], y)[0] for order in range(lags + 1)]
    return min(
        fits, key=lambda w: len(y) * np.log(np.mean((y - X[:, : len(w)] @ w) ** 2)) + len(w) * np.log(len(y))
    )


def _minnesota(z: np.ndarray) -> np.ndarray:
    """The posterior mean under a conjugate prior. The marginal likelihood picks its lags, tightness and centre."""
    n, most = z.shape[1], min(MOST_LAGS, len(z) // 5)
    X, Y = _lagged(z, np.arange(most, len(z)), most), z[most:]
    noise = np.array(
        [np.var(Y[:, i] - np.polyval(np.polyfit(X[:, i + 1], Y[:, i], 1), X[:, i + 1])) for i in range(n)]
    )
    gram, best = X.T @ X, (-np.inf, np.empty(0))
    for lags in sorted({min(each, most) for each in (1, 2, 4, 13, 26)}):
        size = 1 + n * lags
        for tightness in 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0:
            prior = np.append(1e-4, np.outer(np.arange(1, lags + 1) ** 2, noise) / tightness**2)
            root = cho_factor(gram[:size, :size] + np.diag(prior))
            volume = np.log(prior).sum() - 2 * np.log(root[0].diagonal()).sum()
            for centre in 0.0, 1.0:
                left = Y - centre * X[:, 1 : n + 1]
                cross = X[:, :size].T @ left
                weights = cho_solve(root, cross)
                scatter = np.diag(noise) + left.T @ left - cross.T @ weights
                evidence = n * volume - (len(Y) + n + 2) * np.linalg.slogdet(scatter)[1]
                if evidence > best[0]:
                    best = evidence, weights + centre * np.eye(size, n, -1)
    return best[1]

"""The ST-LDS paper's algorithm: a proximal gradient step on each Δ[s] in turn. Slow, and kept as a reference.

Block s steps by 1 / (γ ‖M‖₂ ‖G[s, s]‖₂), with G[s, s] = Σ_k w(k − s)² gram[k]. The paper's own constant
leaves out the later steps that Δ[s] acts on, and is no bound.
"""

import numpy as np

from engine.data.series import Array
from engine.numerics.lasso.problem import Curvature, Point, Problem

_GAMMA = 1.01


class Palm:
    def __init__(self, curvature: Curvature):
        weights = curvature.decay.weights
        self._reach = np.count_nonzero(weights)
        self._norms = np.empty(len(weights))
        for s in range(len(weights)):
            later = curvature.gram[s : s + self._reach]
            self._norms[s] = np.linalg.eigvalsh(np.tensordot(weights[: len(later)] ** 2, later, 1))[-1]

    def sweep(self, problem: Problem, point: Point) -> Array:
        curvature, delta = problem.curvature, point.delta.copy()
        lipschitz = _GAMMA * np.linalg.eigvalsh(problem.metric)[-1] * self._norms
        shared = np.zeros(curvature.gram.shape[:2]) if curvature.shared is None else curvature.shared
        matrices = curvature.decay.expand(delta)
        products, level = matrices @ curvature.gram, np.einsum("kij,kj->i", matrices, shared)
        for s in np.flatnonzero(lipschitz > 0):
            later = slice(s, s + self._reach)
            weights = curvature.decay.weights[: len(delta[later])]
            reach = weights @ shared[later]
            product = np.einsum("k,kij->ij", weights, products[later]) - np.outer(level, reach)
            target = delta[s] - (problem.metric @ product - problem.linear_in_delta[s]) / lipschitz[s]
            limit = problem.thresholds[s] / lipschitz[s]
            moved = target - np.clip(target, -limit, limit)
            products[later] += weights[:, None, None] * ((moved - delta[s]) @ curvature.gram[later])
            level += (moved - delta[s]) @ reach
            delta[s] = moved
        return delta

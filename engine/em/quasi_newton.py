"""Limited-memory BFGS on top of any good first step, such as EM's (Jamshidian and Jennrich, 1997).

A first step is −H₀ g for some matrix H₀ that need not be known: the recursion asks for H₀ only on changes of
the gradient, and there it is minus the change of the first step.
"""

import numpy as np

from engine.data.series import Array
from engine.numerics.compiled import kernel

Visit = tuple[Array, Array, Array]  # a point, its gradient and its first step
_MOVE, _GRADIENT, _STEP = range(3)


class Curvature:
    def __init__(self, size: int, depth: int):
        self._pairs = np.empty((depth, 3, size), dtype=np.float32)
        self._curvatures = np.empty(depth)
        self.count = 0

    def learn(self, before: Visit, after: Visit) -> bool:
        """Remember one move, unless the objective did not curve upward along it."""
        kept = remember(self._pairs, self._curvatures, self.count, before, after)
        self.count += kept
        return kept

    def forget(self) -> None:
        self.count = 0

    def improve(self, gradient: Array, step: Array) -> Array:
        # numpy makes the copies, since it asks for huge pages and numba does not.
        return two_loops(self._pairs, self._curvatures, self.count, gradient.copy(), step.copy())


@kernel
def remember(pairs: Array, curvatures: Array, count: int | np.int64, before: Visit, after: Visit) -> bool:
    size, curvature = pairs.shape[2], 0.0
    for i in range(size):
        curvature += (after[_MOVE][i] - before[_MOVE][i]) * (after[_GRADIENT][i] - before[_GRADIENT][i])
    if not curvature > 1e-30:
        return False
    slot = count % len(pairs)
    curvatures[slot] = curvature
    for kind in range(3):
        old, new = before[kind], after[kind]
        for i in range(size):
            pairs[slot, kind, i] = new[i] - old[i]
    return True


@kernel
def two_loops(pairs: Array, curvatures: Array, count: int | np.int64, rest: Array, direction: Array) -> Array:
    """Turn `direction` from the first step into the quasi-Newton one. `rest` comes in as the gradient."""
    depth, _, size = pairs.shape
    weights = np.empty(depth)
    for age in range(count - 1, max(count - depth, 0) - 1, -1):
        slot, total = age % depth, 0.0
        for i in range(size):
            total += pairs[slot, _MOVE, i] * rest[i]
        weight = weights[slot] = total / curvatures[slot]
        for i in range(size):
            rest[i] -= weight * pairs[slot, _GRADIENT, i]
            direction[i] -= weight * pairs[slot, _STEP, i]
    for age in range(max(count - depth, 0), count):
        slot, total = age % depth, 0.0
        for i in range(size):
            total += pairs[slot, _GRADIENT, i] * direction[i]
        weight = weights[slot] + total / curvatures[slot]
        for i in range(size):
            direction[i] -= weight * pairs[slot, _MOVE, i]
    return direction

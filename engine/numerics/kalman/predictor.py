"""The steady linear recursion x[t+1] = F x[t] + drive[t].

With F = A it simulates a model, and with F = A − K C it is the steady one-step predictor. Whatever does not
depend on the state goes into `drive` first, by one matrix product.
"""

import numpy as np

from engine.data.series import Array, read_only
from engine.numerics.compiled import kernel


def propagate(F: Array, drive: Array, start: Array) -> Array:
    """The states (T + 1, d) from x[0] = `start` (d,), for F (d, d) and `drive` (T, d).

    An unstable F may overflow to infinity or NaN, with no warning.
    """
    size = len(start)
    if F.shape != (size, size) or drive.shape[1:] != (size,):
        raise ValueError(f"F {F.shape} and drive {drive.shape} do not match a state of size {size}.")
    return _propagate(read_only(F), read_only(drive), read_only(start))


@kernel
def _propagate(F: Array, drive: Array, start: Array) -> Array:
    steps, size = drive.shape
    states = np.empty((steps + 1, size))
    for row in range(size):
        states[0, row] = start[row]
    for step in range(steps):
        for row in range(size):
            total = drive[step, row]
            for column in range(size):
                total += F[row, column] * states[step, column]
            states[step + 1, row] = total
    return states

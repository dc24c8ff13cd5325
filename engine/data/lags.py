"""Which earlier cells act on a row of a time-variant model.

A lag that reaches before a series' first row takes that row.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices, read_only, row_steps


@dataclass(frozen=True)
class Lags:
    coupled: int = 1  # every variable acts on every other at lags 1 … `coupled`
    own: tuple[int, ...] = ()  # ascending: the lags at which a variable may act on itself alone
    inputs: tuple[int, ...] = (1,)  # ascending; 0 acts in the same step
    given: int = 1  # the first steps of a series, which are not predicted: at least `coupled`

    @property
    def reach(self) -> int:
        return max((self.coupled, *self.own))

    def width(self, variables: int, inputs: int) -> int:
        """m, the columns of [A | B]."""
        return variables * self.coupled + inputs * len(self.inputs)

    def columns(self, variables: int, inputs: int) -> tuple[Indices, Indices]:
        """(m,) the source and the lag of each column of [A | B]. Inputs are numbered after the variables."""
        pairs = [(j, lag) for lag in range(1, self.coupled + 1) for j in range(variables)]
        pairs += [(variables + j, lag) for lag in self.inputs for j in range(inputs)]
        sources, lags = np.array(pairs, dtype=np.int64).T
        return sources, lags

    def regressors(self, y: Array, u: Array, rows: Indices, steps: Indices) -> tuple[Array, Array]:
        """For these `rows`, at these `steps`: what [A | B] acts on (rows, m), and own pasts (rows, own, n)."""
        lagged = y[earlier_rows(rows, steps, range(1, self.coupled + 1))]
        acting = u[earlier_rows(rows, steps, self.inputs)]
        shared = [part.reshape(len(rows), part.shape[1] * part.shape[2]) for part in (lagged, acting)]
        return np.concatenate(shared, axis=1), y[earlier_rows(rows, steps, self.own)]

    def acting(self, u: Array, lengths: Indices) -> Array:
        """(rows, inputs · lags) whose row t is what B acts on to give row t + 1."""
        if self.inputs == (1,) or not u.shape[1]:
            return u
        steps = row_steps(lengths)
        rows = earlier_rows(np.arange(len(u)) + 1, steps + 1, self.inputs)
        return u[np.minimum(rows, np.repeat(np.cumsum(lengths) - 1, lengths)[:, None])].reshape(len(u), -1)


class Memory(NamedTuple):
    """What each variable takes from its own past alone."""

    lags: Indices  # (L,) ascending
    weights: Array  # (n, L)

    @staticmethod
    def of(lags: "tuple[int, ...] | Indices", weights: Array) -> "Memory":
        return Memory(read_only(lags, np.int64), read_only(weights))

    def taken_from(self, y: Array, lengths: Indices) -> Array:
        """(rows, n) centred values, less what they remember."""
        rest, steps, rows = y.copy(), row_steps(lengths), np.arange(len(y))
        for lag, weights in zip(self.lags, self.weights.T, strict=True):
            rest -= weights * y.take(rows - np.minimum(steps, lag), axis=0)
        return rest


def earlier_rows(rows: Indices, steps: Indices, lags: "range | tuple[int, ...] | Indices") -> Indices:
    """(rows, lags) the row that lies so far before each of these `rows`, which are at these `steps`."""
    return rows[:, None] - np.minimum(steps[:, None], np.asarray(lags, dtype=np.int64))

"""One request: the data as a panel, and the options in the panel's units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.data.preparation import Scaling
from engine.data.series import Array, Data, row_steps
from engine.em.options import EmOptions
from engine.em.panel import Panel, panel_of
from engine.em.parameters import Parameters, Penalty
from engine.prepare import Prepared

# The least noise variance, as a share of the channel's variance. A scarce channel's is all of it.
NOISE_FLOOR = 1e-8
# The priors. The first state's mean is N(0, 5² I), and each channel has one more error, whose square is this share
# of its roughness. Without them the optimum often lies where a state or a channel has no noise, and EM crawls.
_FIRST_STATE_SPREAD, _ERROR_SHARE = 5.0, 0.1
_FREE_STATE_SPREAD = (
    30.0  # an intercept frees the states' origin, and a tighter prior would drag it along slowly
)
_SAMPLE_CELLS, _FEWEST_PAIRS = 1 << 20, 32


@dataclass(frozen=True)
class Problem:
    data: Data
    options: EmOptions  # with `center` and `priors` settled
    y: Scaling
    u: Scaling
    panel: Panel
    of_counts: bool  # whether the channels are counts, or their roots, and no lag has been taken off them

    @classmethod
    def of(cls, prepared: Prepared, options: EmOptions) -> "Problem":
        if options.priors == "auto":
            options = options.model_copy(update={"priors": not isinstance(options.lambda_, int | float)})
        first = prepared.observed.y[: 1 + _SAMPLE_CELLS // (16 * len(prepared.data.variables))]
        counts = prepared.record.filter is None and not ((first < 0) | (first % 1 > 0)).any()
        # The means of one driven record need be no equilibrium, and with `priors` no first state can make up for it.
        driven = bool(prepared.data.inputs) and len(prepared.data.lengths) == 1
        panel = panel_of(prepared, driven and bool(options.priors) and prepared.record.center == "global")
        return cls(prepared.data, prepared.settle(options), prepared.y, prepared.u, panel, counts)

    @property
    def has_intercept(self) -> bool:
        return len(self.panel.mixing) > len(self.data.inputs)

    @property
    def unit_cost(self) -> float:
        """The objective in the data's units, less that in the panel's."""
        return float(self.panel.schedule.counts @ np.log(self.y.spread))

    def scarce(self, states: int) -> np.ndarray:
        """(p,) True where gaps leave a channel so few values that the states could pass through them all."""
        counts = self.panel.schedule.counts
        return (counts < 2 * (states + self.panel.u.shape[1] + 1)) & (counts < self.panel.rows / 2)

    def penalty(self, l1: float, states: int) -> Penalty:
        ridge = self.options.lambda_c
        weights = ridge * (self.y.spread / self.y.scale) ** 2 if ridge else None
        floor = np.where(self.scarce(states), 0.0, np.log(NOISE_FLOOR))
        if not self.options.priors:
            return Penalty(float(l1), weights, floor)
        pull = (_FREE_STATE_SPREAD if self.has_intercept else _FIRST_STATE_SPREAD) ** -2
        return Penalty(float(l1), weights, floor, pull, _ERROR_SHARE * self.roughness)

    @cached_property
    def roughness(self) -> Array:
        """(p,) half the mean squared change in a step, over the variance: 1 for noise, and near 0 if smooth."""
        rows = np.flatnonzero(row_steps(self.data.lengths))
        rows = rows[:: 1 + len(rows) // max(_SAMPLE_CELLS // self.panel.channels, _FEWEST_PAIRS)]
        squares = ((self.data.y[rows] - self.data.y[rows - 1]) / self.y.spread) ** 2
        seen = np.isfinite(squares)
        return np.fmin(squares.sum(axis=0, where=seen) / (2 * seen.sum(axis=0)), 1.0)

    def free_parameters(self, found: Parameters, entries_of_A: int) -> int:
        p, d, inputs = found.layout.channels, found.layout.states, found.layout.inputs
        means = 0 if self.options.center == "none" else self.y.mean.size
        return (p + d) * inputs + p * (d + 1) + d + entries_of_A + means

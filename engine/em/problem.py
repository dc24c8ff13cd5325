"""One request: the data as a panel, and the options in the panel's units."""

from dataclasses import dataclass

import numpy as np

from engine.data.preparation import Scaling
from engine.data.series import Data
from engine.em.options import EmOptions
from engine.em.panel import Panel, panel_of
from engine.em.parameters import Parameters, Penalty
from engine.prepare import Prepared

# The least noise variance, as a share of the channel's variance. A scarce channel's is all of it.
NOISE_FLOOR = 1e-8


@dataclass(frozen=True)
class Problem:
    data: Data
    options: EmOptions  # with `center` settled
    y: Scaling
    u: Scaling
    panel: Panel

    @classmethod
    def of(cls, prepared: Prepared, options: EmOptions) -> "Problem":
        return cls(prepared.data, prepared.settle(options), prepared.y, prepared.u, panel_of(prepared))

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
        return Penalty(float(l1), weights, np.where(self.scarce(states), 0.0, np.log(NOISE_FLOOR)))

    def free_parameters(self, found: Parameters, entries_of_A: int) -> int:
        p, d, inputs = found.layout.channels, found.layout.states, found.layout.inputs
        means = 0 if self.options.center == "none" else self.y.mean.size
        return (p + d) * inputs + p * (d + 1) + d + entries_of_A + means

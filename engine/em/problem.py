"""One request: the data as a panel, and the options in the panel's units."""

from dataclasses import dataclass

import numpy as np

from engine.em.options import EmOptions
from engine.em.panel import Panel, prepare
from engine.em.parameters import Parameters, Penalty
from engine.scaling import Scaling, measure_data
from engine.series import Data


@dataclass(frozen=True)
class Problem:
    data: Data
    options: EmOptions  # with `center` settled
    y: Scaling
    u: Scaling
    panel: Panel

    @classmethod
    def of(cls, data: Data, options: EmOptions) -> "Problem":
        if options.center == "auto":
            options = options.model_copy(update={"center": "global"})
        y, u = measure_data(data, options.center, options.standardize)
        return cls(data, options, y, u, prepare(data, y, u))

    @property
    def unit_cost(self) -> float:
        """The objective in the data's units, less that in the panel's."""
        return float(self.panel.schedule.counts @ np.log(self.y.spread))

    def penalty(self, l1: float) -> Penalty:
        ridge = self.options.lambda_c
        return Penalty(l1, ridge * (self.y.spread / self.y.scale) ** 2 if ridge else None)

    def free_parameters(self, found: Parameters) -> int:
        """A rotation of the states can make d(d − 1)/2 entries of A zero at no cost, so those never count."""
        p, d, inputs = found.layout.channels, found.layout.states, found.layout.inputs
        means = 0 if self.options.center == "none" else self.y.mean.size
        return (p + d) * inputs + p * (d + 1) + d + min(found.nonzeros, d * (d + 1) // 2) + means

"""What each kind of model provides, so that forecasting, scoring and the rest are written once."""

from collections.abc import Iterator
from typing import Any, Protocol, cast

import numpy as np

from engine.analysis import delayed, lagged, state_space, time_variant
from engine.analysis.moments import Moments, Smoothing
from engine.analysis.working import LaggedModel
from engine.data.series import Array, Data, Indices
from engine.data.stretches import Stretches
from engine.models import Model, TimeVariantModel


class Kind(Protocol):
    """Moments are in the data's units, before `inflation`, and mean nothing in rows too early to predict."""

    def given_steps(self, model: Any) -> int:
        """How many steps of a series go to finding its state, and are not predicted."""

    def numbers_needed(self, model: Any, data: Data, horizon: int) -> int:
        """Estimate how many numbers are held at once to predict every row from `horizon` steps before.

        A `horizon` of 0 asks only for the state at each series' end.
        """

    def numbers_to_smooth(self, model: Any, data: Data) -> int: ...

    def sample(self, model: Any, data: Data, rows: int) -> Stretches:
        """About this many rows, spread over the data as far as the filter allows."""

    def one_step(
        self, model: Any, data: Data, stretches: Stretches, columns: Indices, quick: bool
    ) -> Moments:
        """Predictions of some variables over some stretches. `quick` allows a steady filter."""

    def ahead(self, model: Any, data: Data, horizons: list[int]) -> Iterator[Moments]:
        """For each horizon, ascending, every row as predicted that many steps before."""

    def free_run(self, model: Any, data: Data) -> Moments:
        """Every row from its series' first state and the inputs alone."""

    def forecast(self, model: Any, data: Data, inputs: Array) -> Moments:
        """(N · horizon, n) after each series' end, for `inputs` (N, horizon, inputs) at those steps."""

    def log_likelihood(self, model: Any, data: Data) -> float: ...

    def smooth(self, model: Any, data: Data) -> Smoothing: ...

    def simulate(self, model: Any, inputs: Array, random: np.random.Generator | None) -> Array:
        """(N, steps, n) for `inputs` (N, steps, inputs). With no generator there is no noise."""

    def impulse(self, model: Any, horizon: int, start: int, of_inputs: bool) -> Array:
        """(horizon + 1, n, sources), where the sources are the inputs or else the state's entries."""


def kind_of(model: Model) -> Kind:
    if isinstance(model, LaggedModel):
        return cast(Kind, lagged)
    if isinstance(model, TimeVariantModel):
        return cast(Kind, time_variant)
    return cast(Kind, delayed if model.delay is not None and model.delay.any() else state_space)

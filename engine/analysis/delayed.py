"""A state-space model with a dead time, run as its small model on shifted inputs. `kinds.Kind` says what each gives.

The folded model gives the same answers, at a cost that grows with the cube of the delay.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.analysis import state_space
from engine.analysis.moments import Moments, Smoothing, centred_inputs
from engine.analysis.sampling import heads
from engine.analysis.state_space import sample as sample
from engine.data.series import Array, Data, Indices, row_steps
from engine.data.stretches import Stretches
from engine.models import StateSpaceModel
from engine.numerics.dead_time import delay_of, shifted, unfolded


def given_steps(model: StateSpaceModel) -> int:
    """Until the longest dead time has passed, the outputs answer inputs that came before the data."""
    delay = delay_of(model)
    return -((int(delay.sum()) - len(model.A)) // len(model.C)) + int(delay.max())


def numbers_needed(model: StateSpaceModel, data: Data, horizon: int) -> int:
    return state_space.numbers_needed(*_small(model, data), horizon)


def numbers_to_smooth(model: StateSpaceModel, data: Data) -> int:
    return state_space.numbers_to_smooth(*_small(model, data)) + 4 * len(data.y) * len(model.A)


def one_step(
    model: StateSpaceModel, data: Data, stretches: Stretches, columns: Indices, quick: bool = False
) -> Moments:
    small, part = _small(model, heads(data, stretches))
    return state_space.one_step(small, part, Stretches.whole(part), columns)


def ahead(model: StateSpaceModel, data: Data, horizons: list[int]) -> Iterator[Moments]:
    return state_space.ahead(*_small(model, data), horizons)


def free_run(model: StateSpaceModel, data: Data) -> Moments:
    """From the step at which every input is known."""
    (small, data), first = _small(model, data), int(delay_of(model).max())
    mean, variance = np.full((2, *data.y.shape), np.nan)
    if data.steps > first:
        if small.mean.ndim == 2:
            small = replace(small, mean=small.mean[min(first, len(small.mean) - 1) :])
        later, run = row_steps(data.lengths) >= first, state_space.free_run(small, data.from_step(first))
        mean[later], variance[later] = run.mean, run.variance
    return Moments(mean, variance)


def forecast(model: StateSpaceModel, data: Data, inputs: Array) -> Moments:
    steps, late = np.arange(inputs.shape[1]), inputs.copy()
    for column, lag in enumerate(delay_of(model).tolist()):
        back = steps[:lag] - lag  # those already on their way are in the data
        known = data.u[np.maximum(data.offsets[1:, None] + back, 0), column]
        late[:, :lag, column] = np.where(data.lengths[:, None] + back >= 0, known, np.nan)
        late[:, lag:, column] = inputs[:, : max(len(steps) - lag, 0), column]
    return state_space.forecast(*_small(model, data), late)


def log_likelihood(model: StateSpaceModel, data: Data) -> float:
    return state_space.log_likelihood(*_small(model, data))


def smooth(model: StateSpaceModel, data: Data) -> Smoothing:
    """The states that hold past inputs are those inputs. One that is unknown keeps its prior."""
    found, delay = state_space.smooth(*_small(model, data)), delay_of(model)
    assert found.states is not None
    d, steps = found.states.mean.shape[1], row_steps(data.lengths)[:, None]
    columns, lags = np.repeat(np.arange(len(delay)), delay), row_steps(delay) + 1
    rows = np.maximum(np.arange(len(data.u))[:, None] - lags, 0)
    unknown = (steps < lags) | np.isnan(data.u)[rows, columns]
    means = np.where(unknown, 0.0, centred_inputs(model, data.u)[rows, columns])
    variances = unknown * model.initial_covariance.diagonal()[d:]
    states = Moments(np.hstack([found.states.mean, means]), np.hstack([found.states.variance, variances]))
    return replace(found, states=states)


def simulate(model: StateSpaceModel, inputs: Array, random: np.random.Generator | None) -> Array:
    """Inputs before step 0 are at their mean."""
    late = np.full_like(inputs, np.nan)
    for column, lag in enumerate(delay_of(model).tolist()):
        late[:, lag:, column] = inputs[:, : max(inputs.shape[1] - lag, 0), column]
    return state_space.simulate(unfolded(model), late, random)


def impulse(model: StateSpaceModel, horizon: int, start: int, of_inputs: bool) -> Array:
    if not of_inputs:
        return state_space.impulse(model, horizon, start, of_inputs)
    return postponed(state_space.impulse(unfolded(model), horizon, start, of_inputs), delay_of(model))


def postponed(response: Array, delay: Indices) -> Array:
    """A response (steps, p, inputs) to each input, so many steps later."""
    late = np.zeros_like(response)
    for column, lag in enumerate(delay.tolist()):
        late[lag:, :, column] = response[: max(len(response) - lag, 0), :, column]
    return late


def _small(model: StateSpaceModel, data: Data) -> tuple[StateSpaceModel, Data]:
    return unfolded(model), shifted(data, delay_of(model))

"""What `em` refuses before it starts, and the memory that it will take."""

import math

import numpy as np

from engine.data.series import Data, listed
from engine.em.iterate import history_depth
from engine.em.options import EmOptions
from engine.em.panel import COPY_CELLS
from engine.em.parameters import Layout
from engine.em.sketch import numbers_for_sketch
from engine.errors import InputError
from engine.numerics.kalman.schedule import BLOCK_CELLS, SETTLING_STEPS

MOST_STATES = 500
_COVARIANCE_CELLS, _STATE_CELLS = 3e6, 5e6


def most_states(data: Data) -> int:
    """Each row of A and B is a regression on the pairs of consecutive steps, and must leave a residual."""
    return min(MOST_STATES, (len(data.y) - len(data.lengths) - len(data.inputs)) // 2)


def most_auto_states(data: Data) -> int:
    """Each state takes steps to learn, a column of moments, and a row in every covariance that a gap stirs."""
    room = min(
        max(math.sqrt(_COVARIANCE_CELLS / _unsettled_steps(data)), 12), max(_STATE_CELLS / len(data.y), 20)
    )
    return max(1, min(len(data.variables) + 6, int(room), 120, most_states(data) // 2))


def _unsettled_steps(data: Data) -> int:
    """Roughly how many steps need covariances of their own: those soon after a start or a gap."""
    return min(len(data.y), SETTLING_STEPS * (len(np.unique(data.lengths)) + int(data.missing_y.sum())))


def check(data: Data, options: EmOptions) -> None:
    if gappy := [data.inputs[index] for index in np.flatnonzero(data.missing_u)]:
        raise InputError(
            f"`inputs`: {listed(gappy)} has missing cells, and em needs each input at every step. "
            "Fill them in, or move the column to `variables`, where gaps are allowed."
        )
    states = 1 if options.states == "auto" else options.states
    if states > MOST_STATES:
        raise InputError(f"`states` cannot be {states}: em fits at most {MOST_STATES}.")
    if states > (most := most_states(data)):
        advice = f"Use at most {most} `states`" if most > 0 else "Give longer series"
        raise InputError(
            f"`states`: {states} needs at least {2 * states + len(data.inputs)} pairs of consecutive steps, "
            f"and the data have {len(data.y) - len(data.lengths)}. {advice}."
        )


def memory_needed(data: Data, options: EmOptions) -> int:
    rows, channels = data.y.shape
    states = most_auto_states(data) if options.states == "auto" else options.states
    size = Layout(channels, states, len(data.inputs)).size
    width, gappy = states + len(data.inputs), bool(data.missing_y.any())
    copied = data.y.size <= COPY_CELLS or gappy or options.center == "step"
    panel = (2 if gappy else copied) * data.y.size + 4 * min(data.y.size * (1 + gappy * width), BLOCK_CELLS)
    panel += numbers_for_sketch(rows, channels)
    moments = 20 * rows * (width + 1) + 24 * _unsettled_steps(data) * width**2
    return 8 * (15 * size + panel + moments) + 12 * size * history_depth(size)

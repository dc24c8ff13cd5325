"""What `em` refuses before it starts, and the memory that it will take."""

import numpy as np

from engine.em.iterate import history_depth
from engine.em.options import EmOptions
from engine.em.panel import COPY_CELLS
from engine.em.parameters import Layout
from engine.errors import InputError
from engine.series import Data, listed

MOST_STATES = 500


def most_states(data: Data) -> int:
    """Each row of A and B is a regression on the pairs of consecutive steps, and must leave a residual."""
    return min(MOST_STATES, (len(data.y) - len(data.lengths) - len(data.inputs)) // 2)


def most_auto_states(data: Data) -> int:
    """Real data reward more states almost without end, at a cost of d³ a step. Wide data can afford more."""
    channels = len(data.variables)
    return max(1, min(channels + 6, max(20, channels // 10), 120, most_states(data) // 2))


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
    copied = data.y.size <= COPY_CELLS or data.missing_y.any()
    numbers = 10 * size + 2 * copied * data.y.size + 16 * rows * states + 16 * min(rows, 500) * states**2
    return 8 * numbers + 12 * size * history_depth(size)

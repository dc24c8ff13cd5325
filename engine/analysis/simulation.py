"""Running a model with no data: seeded draws."""

from typing import Any

import numpy as np

from engine.analysis.applied import drawn
from engine.analysis.arguments import Fitted, ensure_room, model_of, refuse_overflow, whole
from engine.analysis.matching import planned_inputs
from engine.analysis.placement import reach_notices
from engine.analysis.records import Simulation


@np.errstate(all="ignore")
def simulate(
    fit: Fitted,
    *,
    steps: int,
    series: int = 1,
    seed: int = 0,
    inputs: Any = None,
    noise: bool = True,
    memory_limit: int | None = None,
) -> Simulation:
    """Draw series from step 0. `inputs` are (steps, inputs) or (series, steps, inputs).

    Without `noise`, each series is the model's mean response to its inputs.
    """
    model, steps, series = model_of(fit), whole("steps", steps, 1), whole("series", series, 1)
    random = np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))
    width = 4 * (len(model.variables) + model.A.shape[-2] + len(model.inputs))
    ensure_room(
        series * steps * width,
        series * steps * len(model.variables),
        memory_limit,
        "Lower `series` or `steps`.",
    )
    u = planned_inputs(model, inputs, series, steps)
    values = drawn(model, u, random if noise else None)
    refuse_overflow(values, "steps")
    return Simulation(
        variables=model.variables, values=values, warnings=tuple(reach_notices(model, 0, steps))
    )

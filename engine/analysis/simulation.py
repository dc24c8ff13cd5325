"""Running a model with no data: seeded draws, and the response to an impulse."""

from typing import Any

import numpy as np

from engine.analysis.applied import drawn
from engine.analysis.arguments import Fitted, ensure_room, model_of, refuse_overflow, whole
from engine.analysis.kinds import kind_of
from engine.analysis.matching import planned_inputs
from engine.analysis.placement import reach_notices
from engine.analysis.records import ImpulseResponse, Simulation
from engine.errors import InputError
from engine.models import TimeVariantModel, state_names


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


@np.errstate(all="ignore")
def impulse_response(
    fit: Fitted,
    *,
    horizon: int = 20,
    start: int | None = None,
    source: str = "auto",
    memory_limit: int | None = None,
) -> ImpulseResponse:
    """The response to one unit in each source at step `start`, by default the first that the model acts on.

    `source` is "inputs"; "states", which for a time-variant model are its variables; or "auto": the inputs
    where there are any.
    """
    model, horizon = model_of(fit), whole("horizon", horizon, 1)
    first = int(model.starts[0]) if isinstance(model, TimeVariantModel) else 0
    start = first if start is None else whole("start", start, 0)
    if source not in ("auto", "inputs", "states"):
        raise InputError(f"`source` cannot be {source!r:.60}. Use auto, inputs or states.")
    if source == "inputs" and not model.inputs:
        raise InputError("`source` cannot be 'inputs', as the model has none. Use states.")
    of_inputs = bool(model.inputs) and source != "states"
    sources = model.inputs if of_inputs else state_names(model)
    runs, n = (horizon + 1) * len(sources), len(model.variables)
    ensure_room(runs * (n + 2 * model.A.shape[-2]), runs * n, memory_limit, "Lower `horizon`.")
    response = kind_of(model).impulse(model, horizon, start, of_inputs)
    refuse_overflow(response[None, 1:], "horizon")
    held = reach_notices(model, start, horizon + 1) if isinstance(model, TimeVariantModel) else []
    return ImpulseResponse(
        variables=model.variables, sources=sources, start=start, response=response, warnings=tuple(held)
    )

"""What the preparation chose, and the units that A acts in, as sentences."""

from collections.abc import Iterator

import numpy as np

from engine.data.series import listed
from engine.prepare.prepared import Prepared

_FITTED_AS = {
    "log": "logarithms",
    "sqrt": "square roots",
    "difference": "changes from one value to the next",
    "log-difference": "changes of the logarithm, which are growth rates",
    "sqrt-difference": "changes of the square root",
}


def choices(prepared: Prepared, latent: bool) -> Iterator[str]:
    record, names, transforms = (
        prepared.record,
        np.array(prepared.data.variables),
        np.array(prepared.transforms),
    )
    for transform, words in _FITTED_AS.items():
        if (chosen := transforms == transform).any():
            which = "every variable" if chosen.all() and len(names) > 1 else listed(names[chosen].tolist(), 4)
            yield f"Fitted as {words}: {which}."
    if record.levels is not None:
        yield f"Each {'series' if record.levels.unit is None else repr(record.levels.unit)} has a level of its own."
    if record.center == "step":
        yield "The series share a course, so each step has its own mean."
    if (tails := record.tails) is not None:
        yield f"Errors follow a t distribution with {tails.degrees:g} degrees of freedom."
        if tails.count:
            worst, several = tails.cells[0], len(prepared.observed.lengths) > 1
            place = f"{worst.variable!r} at step {worst.step}" + f" of series {worst.series}" * several
            yield f"Wild cells set aside: {tails.count:,}. The wildest is {worst.value:g}, in {place}."
    if (memory := record.filter and record.filter.memory) is not None:
        count, lags = int(memory.weights.any(axis=0).sum()), memory.lags.tolist()
        which = "Each variable" if count == len(names) else f"Each of {count:,} variables"
        reach = "1 step" if lags == [1] else f"up to {lags[-1]} steps"
        yield f"{which} follows its own past too, from {reach} back. The states explain what that leaves."
    about = "" if record.center == "none" and record.levels is None else ", about their means"
    if (transforms == "none").all():
        values = f"the variables in the data's own units{about}"
    else:
        values = f"the transformed variables{about}; forecasts and scores are in the data's own units"
    if memory is not None:
        values = f"what the memories leave of {values}"
    yield f"A acts on latent states, which C turns into {values}." if latent else f"A acts on {values}."

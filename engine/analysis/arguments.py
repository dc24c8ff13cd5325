"""What the public functions accept, and how they refuse the rest."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import psutil

from engine.analysis.sampling import evenly
from engine.data.series import Array, Data, Indices, listed
from engine.errors import InputError
from engine.models import Model, StateSpaceModel, TimeVariantModel
from engine.result import Fit

Fitted = Fit[Any] | Model

_TEXT_BYTES = 48  # a number as JSON, and one copy of that


def model_of(fit: Fitted) -> Model:
    model = fit.model if isinstance(fit, Fit) else fit
    if not isinstance(model, TimeVariantModel | StateSpaceModel):
        raise InputError(f"The first argument must be a fit or its model, not {type(fit).__name__}.")
    return model


def shown_steps(data: Data, max_steps: int | None) -> Indices:
    return evenly(data.steps, data.steps if max_steps is None else whole("max_steps", max_steps, 1))


def chosen_variables(model: Model, names: Sequence[str] | None) -> Indices:
    return positions("variables", names, model.variables)


def positions(argument: str, names: Sequence[str] | None, among: Sequence[str]) -> Indices:
    """Of some of the model's names, or of all."""
    if names is None:
        return np.arange(len(among))
    names, position = (
        [names] if isinstance(names, str) else names,
        {name: at for at, name in enumerate(among)},
    )
    unknown = [name for name in names if name not in position]
    if unknown or not len(names) or len(set(names)) < len(names):
        problem = f"the model has no {listed(unknown)}" if unknown else "name one or more, each once"
        raise InputError(f"`{argument}`: {problem}. Choose from {listed(among, 20)}.")
    return np.array([position[name] for name in names])


def whole(name: str, value: Any, least: int, most: int = 10**9) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"`{name}` cannot be {value!r:.60}. Give a whole number from {least} to {most:,}.")
    return int(value)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"`{name}` cannot be {value!r:.60}. Give a number between 0 and 1, such as 0.9.")
    return float(value)


def ensure_room(work: int, reply: int, limit: int | None, advice: str) -> None:
    """Refuse to hold this many numbers in the work and in its reply, beyond `limit` bytes or the machine's.

    A limit that is given, as a server does, must also leave room to send the reply as text.
    """
    needed = 8 * (work + reply) + (_TEXT_BYTES * reply if limit else 0)
    limit = limit or psutil.virtual_memory().total
    if needed > limit:
        raise InputError(
            f"This needs about {needed / 1e6:,.0f} MB of memory, and the limit is {limit / 1e6:,.0f} MB. "
            + advice
        )


def stamp_size(data: Data) -> int:
    """How many numbers' room one of these data's stamps takes in a reply. A date is text, and an object."""
    return 0 if data.axis is None else 1 if data.axis.kind == "numbers" else 5


def refuse_overflow(values: Array, option: str) -> None:
    """`values` are (series, steps, …)."""
    finite = np.isfinite(values).all(axis=(0, *range(2, values.ndim)))
    if not finite.all():
        raise InputError(
            f"The model is unstable, and overflows after {finite.argmin()} steps. Lower `{option}`."
        )

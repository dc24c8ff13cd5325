"""What the public functions accept, and how they refuse the rest."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import psutil

from engine.analysis.sampling import evenly
from engine.data.series import Array, Data, Indices, Series, as_series, count_missing, listed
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


def data_for(model: Model, x: Any, u: Any = None) -> Data:
    """The model's variables and inputs, from x alone or from x and u."""
    if u is not None and not model.inputs:
        raise InputError("The model has no inputs. Leave out `u`.")
    if isinstance(x, Data):
        return (
            x if (x.variables, x.inputs) == (model.variables, model.inputs) else data_for(model, _joined(x))
        )
    if u is None:
        series = _named(x, (*model.variables, *model.inputs), "x", "The data")
        data = series.split(model.variables, model.inputs)
    else:
        y, given = columns(x, model.variables, "x", "The data"), columns(u, model.inputs, "u", "The inputs")
        if not np.array_equal(y.lengths, given.lengths):
            raise InputError(
                f"The inputs have {len(given.lengths)} series and {len(given.values)} steps in all, but the "
                f"data have {len(y.lengths)} and {len(y.values)}. Give one row of inputs for each step."
            )
        data = Data(y.values, given.values, y.lengths, model.variables, model.inputs)
    _ = data.missing_y, data.missing_u  # counting refuses infinite values
    return data


def columns(x: Any, names: tuple[str, ...], prefix: str, what: str) -> Series:
    series = _named(x, names, prefix, what)
    return Series(series.split(names).y, series.lengths, names)


def _named(x: Any, names: tuple[str, ...], prefix: str, what: str) -> Series:
    """x, known to have these columns. An array's are called x1, x2, … as in a fit, or else taken in order."""
    series = as_series(x, prefix=prefix)
    if series.variables == names:
        return series
    present = set(series.variables)
    if not (absent := [name for name in names if name not in present]):
        return series
    first = x[0] if isinstance(x, list | tuple) else x
    if isinstance(x, Series) or hasattr(first, "columns"):
        raise InputError(
            f"{what} have no column {listed(absent)}, which the model needs. "
            f"Their columns are {listed(series.variables, 20)}."
        )
    if len(series.variables) != len(names):
        raise InputError(
            f"{what} have {len(series.variables)} columns, but the model needs {len(names)}: {listed(names)}."
        )
    return Series(series.values, series.lengths, names)


def _joined(data: Data) -> Series:
    return Series(np.hstack([data.y, data.u]), data.lengths, (*data.variables, *data.inputs))


def planned_inputs(model: Model, inputs: Any, series: int, steps: int) -> Array:
    """(series, steps, inputs), from that shape or from one (steps, inputs) that every series shares."""
    if not model.inputs:
        if inputs is not None:
            raise InputError("The model has no inputs. Leave out `inputs`.")
        return np.empty((series, steps, 0))
    width = len(model.inputs)
    advice = (
        f"Give {listed(model.inputs)} at each step, with shape ({steps}, {width}) or, "
        f"series by series, ({series}, {steps}, {width})."
    )
    if inputs is None:
        raise InputError(f"`inputs` is required, as the model has inputs. {advice}")
    try:
        given = columns(
            _by_name(inputs) if isinstance(inputs, Mapping) else inputs, model.inputs, "u", "They"
        )
    except InputError as error:
        raise InputError(f"`inputs` cannot be used. {error} {advice}") from None
    if len(given.lengths) not in (1, series) or (given.lengths != steps).any():
        shape = (len(given.lengths), int(given.lengths[np.argmax(given.lengths != steps)]), width)
        raise InputError(f"`inputs` has shape {shape[len(given.lengths) == 1 :]}. {advice}")
    if count_missing(given.values, given.lengths, model.inputs).any():
        raise InputError(f"`inputs` has a missing value. {advice}")
    return np.broadcast_to(given.values.reshape(-1, steps, width), (series, steps, width))


def _by_name(inputs: Mapping[str, Any]) -> Series:
    """From each input's values over the steps."""
    rows = as_series(list(inputs.values()))
    if len(rows.lengths) > 1:
        raise InputError("Each name takes one list of numbers.")
    return as_series(rows.values.T, list(inputs))


def shown_steps(data: Data, max_steps: int | None) -> Indices:
    return evenly(data.steps, data.steps if max_steps is None else whole("max_steps", max_steps, 1))


def chosen_variables(model: Model, names: Sequence[str] | None) -> Indices:
    """The positions of some of the model's variables, or of all."""
    if names is None:
        return np.arange(len(model.variables))
    position = {name: index for index, name in enumerate(model.variables)}
    unknown = [name for name in names if name not in position]
    if unknown or not names or len(set(names)) < len(names):
        problem = f"the model has no {listed(unknown)}" if unknown else "name one or more, each once"
        raise InputError(f"`variables`: {problem}. Its variables are {listed(model.variables, 20)}.")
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


def refuse_overflow(values: Array, option: str) -> None:
    """`values` are (series, steps, …)."""
    finite = np.isfinite(values).all(axis=(0, *range(2, values.ndim)))
    if not finite.all():
        raise InputError(
            f"The model is unstable, and overflows after {finite.argmin()} steps. Lower `{option}`."
        )

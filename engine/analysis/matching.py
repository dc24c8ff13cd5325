"""Finding a model's columns in what a caller gives: by name where it has names, and otherwise by position."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.arguments import Fitted, model_of
from engine.data.kept import Kept
from engine.data.series import Array, Data, Series, as_series, count_missing, listed
from engine.errors import InputError
from engine.models import Model


def data_for(model: Model, x: Any, u: Any = None) -> Data:
    """The model's variables and inputs, from x alone or from x and u."""
    if u is not None and not model.inputs:
        raise InputError("The model has no inputs. Leave out `u`.")
    if isinstance(x, Data):
        if (x.variables, x.inputs) == (model.variables, model.inputs):
            return x
        x = Series(
            np.hstack([x.y, x.u]), x.lengths, (*x.variables, *x.inputs), x.axis, x.first_step, x.labels
        )
    series = as_series(x, measured=(*model.variables, *model.inputs))
    layouts = _fitted_layouts(model, series)
    if u is None:
        data = _named(series, (*model.variables, *model.inputs), "The data", layouts)
        found = data.split(model.variables, model.inputs)
    else:
        found = _named(series, model.variables, "The data", layouts).split(model.variables)
        table = as_series(u, prefix="u", measured=model.inputs).beside(series)
        given = _named(table, model.inputs, "The inputs", layouts).split(model.inputs)
        found = replace(found, u=given.y, inputs=model.inputs)
    _ = found.missing_y, found.missing_u  # counting refuses infinite values
    return found


def given_or_fitted(fit: Fitted, x: Any, u: Any) -> Data:
    if x is not None:
        return data_for(model_of(fit), x, u)
    kept: Kept | None = getattr(fit, "kept", None)
    if kept is None or u is not None:
        raise InputError(
            "Give the data as x, after the fit: they come with no bare model, and not with u alone."
        )
    if not kept.intact:
        raise InputError(
            "The fitted array has been changed in place since the fit. Give the data as x, after the fit."
        )
    return kept.data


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
        table = (
            _by_name(inputs) if isinstance(inputs, Mapping) else as_series(inputs, None, "u", model.inputs)
        )
        given = _named(table, model.inputs, "They").split(model.inputs)
    except InputError as error:
        raise InputError(f"`inputs` cannot be used. {error} {advice}") from None
    if len(given.lengths) not in (1, series) or (given.lengths != steps).any():
        shape = (len(given.lengths), int(given.lengths[np.argmax(given.lengths != steps)]), width)
        raise InputError(f"`inputs` has shape {shape[len(given.lengths) == 1 :]}. {advice}")
    if count_missing(given.y, given.lengths, model.inputs).any():
        raise InputError(f"`inputs` has a missing value. {advice}")
    return np.broadcast_to(given.y.reshape(-1, steps, width), (series, steps, width))


def _named(
    series: Series, needed: tuple[str, ...], what: str, layouts: Sequence[Sequence[str]] = ()
) -> Series:
    """The series, known to have these columns. Unnamed ones are one of the `layouts`, or just those, in order."""
    if series.named:
        present = set(series.variables)
        if absent := [name for name in needed if name not in present]:
            raise InputError(
                f"{what} have no column {listed(absent)}, which the model needs. "
                f"Their columns are {listed(series.variables, 20)}."
            )
        return series
    for names in (*layouts, needed):
        if len(names) == len(series.variables) and set(needed) <= set(names):
            return replace(series, variables=tuple(names))
    raise InputError(
        f"{what} have {len(series.variables)} columns, but the model needs {len(needed)}: {listed(needed)}."
    )


def _fitted_layouts(model: Model, series: Series) -> list[Sequence[str]]:
    """The columns of the tables that the model was fitted to, so that an array like those is read as they were."""
    if model.columns is not None:
        return [model.columns, model.input_columns or ()]
    # Without that record, variables that are among x1, x2, … in that order were picked from such an array.
    wanted = set(model.variables)
    in_order = tuple(name for name in series.variables if name in wanted) == model.variables
    return [series.variables] if in_order else []


def _by_name(inputs: Mapping[str, Any]) -> Series:
    """From each input's values over the steps."""
    rows = as_series(list(inputs.values()))
    if len(rows.lengths) > 1:
        raise InputError("Each name takes one list of numbers.")
    return as_series(rows.values.T, list(inputs))

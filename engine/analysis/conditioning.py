"""The steps about the end of the data, given every cell that is known: later ones too, as in a scenario."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from engine.analysis.applied import Applied, Interval
from engine.analysis.arguments import positions
from engine.analysis.moments import Moments
from engine.data.series import Array, Indices, listed, row_steps
from engine.errors import InputError
from engine.models import Model
from engine.prepare.maps import out_of_range
from engine.result import Notice

# No noise goes this many standard deviations: only a variable or a combination that has none gets there.
_RULED_OUT = 1000.0
_UNLIKELY = 1e-3


def scenario_of(model: Model, given: Any, horizon: int) -> Array:
    """(horizon, n) with NaN where nothing is given."""
    advice = (
        f'Give up to {horizon} numbers or nulls for each name, as in {{"{model.variables[0]}": [1.5, null]}}.'
    )
    if not isinstance(given, Mapping):
        raise InputError(f"`given` cannot be {given!r:.60}. {advice}")
    if inputs := [name for name in given if name in model.inputs]:
        raise InputError(f"`given`: {listed(inputs)} is an input. Give its values in `inputs`.")
    values = np.full((horizon, len(model.variables)), np.nan)
    for name, column in zip(given, positions("given", list(given) or None, model.variables), strict=False):
        try:
            path = np.array(given[name], dtype=float)
        except (TypeError, ValueError):
            path = np.empty(())
        if path.ndim != 1 or len(path) > horizon or (np.abs(path) > 1e100).any():
            raise InputError(f"`given`: {name!r} cannot be {given[name]!r:.60}. {advice}")
        values[: len(path), column] = path
    return values


def continued(past: Applied, values: Array, inputs: Array) -> Applied:
    """With the rows of `values` and `inputs`, which broadcast to (N, horizon, …), after each series."""
    data, horizon = past.observed, inputs.shape[1]
    lengths = data.lengths + horizon
    later = row_steps(lengths) >= np.repeat(data.lengths, lengths)

    def joined(known: Array, added: Array) -> Array:
        rows = np.empty((len(later), known.shape[1]))
        rows[~later] = known
        rows[later] = np.broadcast_to(added, (len(lengths), horizon, known.shape[1])).reshape(
            rows[later].shape
        )
        return rows

    longer = replace(data, y=joined(data.y, values), u=joined(data.u, inputs), lengths=lengths, axis=None)
    return Applied(past.fitted, longer, past.origin)


def smoothed_cells(applied: Applied) -> Moments:
    return applied.kind.smooth(applied.model, applied.data).cells


def about_the_end(
    past: Applied, inputs: Array, level: float, back: int = 0, given: Array | None = None, widening: Any = 1.0
) -> Interval:
    """(N, back + horizon, n): each series' last `back` rows and the steps after it. A known cell is as it stands.

    `widening` multiplies the variances of the later steps.
    """
    whole, horizon = continued(past, np.array(np.nan) if given is None else given, inputs), inputs.shape[1]
    cells, steps = smoothed_cells(whole), past.observed.lengths[:, None] + np.arange(-back, horizon)
    rows = whole.observed.offsets[:-1, None] + steps.clip(0)
    found = np.empty((3, *rows.shape, cells.mean.shape[1]))
    if back:
        found[:, :, :back] = [part[rows[:, :back]] for part in vars(whole.interval(cells, level)).values()]
    if horizon:
        later = rows[:, back:].ravel()
        moments = Moments(
            cells.mean[later], (cells.variance[rows[:, back:]] * widening).reshape(len(later), -1)
        )
        found[:, :, back:] = list(
            vars(replace(past, horizon=horizon).interval_after(moments, level)).values()
        )
    found[:, steps < 0] = np.nan
    return Interval(*np.where(np.isnan(known := whole.observed.y[rows]), found, known))


def judged(past: Applied, inputs: Array, given: Array) -> list[Notice]:
    """Refuse a scenario that the model rules out, and warn of one that it finds unlikely.

    Its distance is Mahalanobis's, from the fall in the likelihood as the given cells leave their forecasts.
    """
    _refuse_impossible_cells(past, given)
    asked, blank = continued(past, given, inputs), continued(past, np.array(np.nan), inputs)
    cells, fixed = smoothed_cells(blank), ~np.isnan(asked.observed.y) & np.isnan(blank.observed.y)
    expected = replace(asked.data, y=np.where(fixed, cells.mean, asked.data.y))
    kind, model, count = asked.kind, asked.model, int(fixed.sum())
    squares = 2 * (kind.log_likelihood(model, expected) - kind.log_likelihood(model, asked.data))
    columns: Indices = np.flatnonzero(fixed.any(axis=0))
    # Intervals are wider than the model's own noise, by the calibration.
    squares /= max(float(past.fitted.inflation[columns].mean()), 1.0)
    if squares < special.chdtri(count, _UNLIKELY):
        return []
    misses = np.where(fixed, np.nan_to_num(np.abs(asked.data.y - cells.mean) / np.sqrt(cells.variance)), 0)
    row, column = np.unravel_index(misses.argmax(), misses.shape)
    names, distance = past.fitted.variables, np.sqrt(squares / count)
    if misses.max() > 0.3 * np.sqrt(squares) or not np.isfinite(squares):
        value, forecast = asked.observed.y[row, column], centres(blank, cells)[row, column]
        cause = f"{names[column]!r} is given as {value:.6g} where {forecast:.6g} is forecast"
    else:
        cause = f"the values of {listed([names[index] for index in columns])} do not go together"
    if not distance < _RULED_OUT:
        raise InputError(
            f"`given`: the model rules this scenario out, as {cause}, and it has next to no noise that could "
            "make up the difference. Change those values, or leave some as null."
        )
    message = (
        f"The model finds this scenario unlikely: {cause}. The given values lie {distance:.3g} standard deviations "
        "out on average, so the forecast rests on the model far from its data."
    )
    return [Notice("unlikely_scenario", message)]


def _refuse_impossible_cells(past: Applied, given: Array) -> None:
    record, names = past.fitted.preparation, past.fitted.variables
    if record and record.maps and len(outside := out_of_range(record.maps, given)):
        raise InputError(
            f"`given`: the model rules this scenario out, as it takes the log or root of {names[outside[0]]!r}, which "
            "must be above 0. Change that value, or fit with another `transform`."
        )
    data = past.observed
    for column in np.flatnonzero(record.filter.spacing > 1).tolist() if record and record.filter else ():
        spacing, seen = record.filter.spacing[column], ~np.isnan(data.y[:, column])  # type: ignore[union-attr]
        due = (row_steps(data.lengths) - np.repeat(data.lengths, data.lengths))[seen] % spacing
        if len(due) and not np.isin(np.flatnonzero(~np.isnan(given[:, column])) % spacing, due).all():
            raise InputError(
                f"`given`: {names[column]!r} has a value only every {spacing} steps, and the next is entry "
                f"{due[-1]} of the list, counting from 0. Leave those between as null."
            )


def centres(applied: Applied, cells: Moments) -> Array:
    """(rows, n) in the data's units: the values that would move no other cell if they were observed."""
    exact = Moments(cells.mean, np.zeros_like(cells.mean))
    return applied.filled(exact, np.arange(cells.mean.shape[1])).mean

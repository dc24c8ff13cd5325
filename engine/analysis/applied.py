"""The one place where an analysis meets data.

`apply` matches the data to the model, places them in time and prepares them. A kind then computes moments
from `model` and `data`, and the methods of `Applied` bring those back to the data's units, calibrated.
Nothing else in an analysis prepares data, undoes a preparation or reads a calibration.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from engine.analysis.arguments import Fitted, model_of, whole
from engine.analysis.kinds import Kind, kind_of
from engine.analysis.matching import data_for, planned_inputs
from engine.analysis.moments import Moments, quantile
from engine.analysis.placement import moved, reach_notices
from engine.data.placement import origin_of, times_at
from engine.data.series import Array, Data, Indices, listed
from engine.data.time import Times
from engine.models import Model
from engine.prepare.checks import filled_lengths
from engine.result import Notice

Columns = Indices | slice
_ALL = slice(None)


@dataclass(frozen=True)
class Interval:
    """In the data's units. It need not be symmetric about `mean`."""

    mean: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Applied:
    """A model beside some data. Steps count from the data's first row, which is step `origin` of the fit."""

    fitted: Model  # as it was fitted
    observed: Data  # in their own units: what is shown, and what errors are measured against
    origin: int
    horizon: int = 0  # steps past the data's end that `model` and `notices` cover

    @property
    def kind(self) -> Kind:
        return kind_of(self.fitted)

    @cached_property
    def model(self) -> Model:
        """What a kind computes with. It is made on first use, and its mean may have a row for each step."""
        return moved(self.fitted, self.origin, self.observed.steps + self.horizon, self.data.u)

    @property
    def data(self) -> Data:
        """What a kind computes on, row for row with `observed`."""
        return self.observed

    @property
    def notices(self) -> tuple[Notice, ...]:
        data = self.observed
        notices = reach_notices(self.fitted, self.origin, data.steps + self.horizon)
        if data.missing_u.any():
            names = listed([data.inputs[index] for index in np.flatnonzero(data.missing_u)])
            message = (
                f"The input {names} has missing values. Predictions take them at the input's mean, and only "
                "one-step intervals widen for that. Fill them in if you know them."
            )
            notices.append(Notice("missing_inputs", message))
        return tuple(notices)

    def times(self, steps: Indices) -> Times | None:
        """(N, steps) the stamps at these steps, with nothing after a series' end. None if the data have none."""
        times, ended = times_at(self.observed, steps), steps >= self.observed.lengths[:, None]
        if times is None or not ended.any():
            return times
        blank: Any = np.nan if times.dtype.kind == "f" else None
        return np.where(ended, blank, times)

    def times_from(self, starts: Indices, horizon: int) -> Times | None:
        """(N, horizon) the stamps from a step of each series on, which go on along the grid after its end."""
        if self.observed.axis is None:
            return None
        return times_at(self.observed, starts[:, None] + np.arange(horizon), self.fitted.timeline)

    def unpadded(self) -> "Applied":
        """Each series up to its last value. One that has none keeps its place, and its rows."""
        data = self.observed
        lengths = filled_lengths(data)
        return replace(self, observed=data.heads(np.where(lengths > 0, lengths, data.lengths)))

    def before(self, step: int | None, horizon: int) -> "Applied":
        """With the data before `step` alone, or with all, to go on for `horizon` steps from there."""
        return replace(self, observed=self.observed.heads(step or self.observed.steps), horizon=horizon)

    def planned(self, inputs: Any) -> Array:
        """(N, horizon, inputs) for a kind, from the inputs that a caller gives for the steps to come."""
        return planned_inputs(self.fitted, inputs, len(self.observed.lengths), self.horizon)

    def interval(
        self, moments: Moments, level: float, ahead: Indices | int = 1, columns: Columns = _ALL
    ) -> Interval:
        """(rows, columns), from the moments of every row of the data as predicted so many steps `ahead`."""
        return self._interval(moments, level, ahead, columns)

    def interval_after(self, moments: Moments, level: float) -> Interval:
        """(N, horizon, n), from the moments of the steps after each series' end."""
        shape = len(self.observed.lengths), self.horizon, -1
        by_series = Moments(moments.mean.reshape(shape), moments.variance.reshape(shape))
        return self._interval(by_series, level, np.arange(1, self.horizon + 1), _ALL)

    def filled(self, cells: Moments, columns: Indices) -> Moments:
        """(rows, columns) in the data's units, from the smoothed cells of every variable."""
        variance = cells.variance.take(columns, axis=1)
        variance *= self.fitted.inflation[columns]
        return Moments(cells.mean.take(columns, axis=1), variance)

    def _interval(self, moments: Moments, level: float, ahead: Indices | int, columns: Columns) -> Interval:
        factor = self.fitted.inflation[columns] * quantile(level) ** 2
        if (further := self.fitted.inflation_ahead) is not None:
            factor = factor * further.take(np.atleast_1d(ahead) - 1, mode="clip")[:, None]
        margin = np.sqrt(moments.variance * factor)
        return Interval(moments.mean, moments.mean - margin, moments.mean + margin)


def apply(
    fit: Fitted,
    x: Any,
    u: Any = None,
    origin: int | None = None,
    series: int | None = None,
    padded: bool = False,
) -> Applied:
    """`origin` is by default found from the data, and `series` keeps one of them.

    Blank rows at the end of a series are padding, and are cut unless it is to stay `padded`.
    """
    model = model_of(fit)
    every = data = data_for(model, x, u)
    if series is not None:
        data = data.take_series(np.array([whole("series", series, 0, len(data.lengths) - 1)]))
    # In one long record a series is placed by its own stamps. Otherwise it lies where all of them do.
    timeline = model.timeline
    alone = data.axis is not None and timeline is not None and (timeline.series == 1 or timeline.period)
    origin = None if origin is None else whole("origin", origin, -(10**9))
    applied = Applied(model, data, origin_of(timeline, data if alone else every, origin))
    return applied if padded else applied.unpadded()


def drawn(model: Model, inputs: Array, random: np.random.Generator | None) -> Array:
    """(N, steps, n) in the data's units, from step 0 with no data, for `inputs` (N, steps, inputs)."""
    return kind_of(model).simulate(moved(model, 0, inputs.shape[1]), inputs, random)

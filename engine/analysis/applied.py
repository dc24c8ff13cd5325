"""The one place where an analysis meets data.

`apply` matches the data to the model, places them in time and prepares them. A kind then computes moments
from `model` and `data`, and the methods of `Applied` bring those back to the data's units, calibrated.
Nothing else in an analysis prepares data, undoes a preparation or reads a calibration.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from engine.analysis.arguments import Fitted, model_of, whole
from engine.analysis.between import bridged
from engine.analysis.kinds import Kind, kind_of
from engine.analysis.levelled import Levelled
from engine.analysis.matching import data_for, planned_inputs
from engine.analysis.moments import Moments, quantile, student_quantile
from engine.analysis.placement import moved, reach_notices
from engine.analysis.working import on_levels
from engine.data.placement import origin_of, times_at
from engine.data.preparation import Maps, Preparation
from engine.data.series import Array, Data, Indices, listed, row_steps
from engine.data.time import Times
from engine.models import Model, TimeVariantModel, mean_at
from engine.prepare.checks import filled_lengths
from engine.prepare.filters import integrated
from engine.prepare.maps import log_jacobian, mapped, out_of_range, slopes, unmapped, unmapped_moments
from engine.prepare.prepared import prepared_alike
from engine.prepare.returning import as_family_model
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

    @cached_property
    def kind(self) -> Kind:
        kind, levels = kind_of(self.model), self._record.levels if self._record else None
        return kind if levels is None else cast(Kind, Levelled(kind, levels, self.origin))

    @cached_property
    def model(self) -> Model:
        """What a kind computes with: of levels, after any log or root. Its mean may have a row for each step."""
        lag_filter = self._record.filter if self._record else None
        return (
            self._inner_model if lag_filter is None else on_levels(self._inner_model, lag_filter, self._steps)
        )

    @cached_property
    def data(self) -> Data:
        """What a kind computes on, row for row with `observed`."""
        return self.observed if self._maps is None else replace(self.observed, y=self.mapped(self.observed.y))

    @property
    def lead(self) -> int:
        """The step of the data that is step 0 of `inner`."""
        return self._record.lead if self._record else 0

    @cached_property
    def inner(self) -> tuple[Model, Data]:
        """The model as its family gave it, and the data prepared as its own were. `kind_of` serves these too."""
        return self._inner_model, prepared_alike(self._record, self.data, self.origin)

    def mapped(self, values: Array) -> Array:
        """Values (…, n) in the data's units, as `data` would have them."""
        return mapped(self._maps, values)

    def log_likelihood(self, steps: int | None = None) -> float:
        """In the data's units, of the first `steps` or of all."""
        part = self if steps is None else replace(self, observed=self.observed.heads(steps))
        found, model = self.kind.log_likelihood(self.model, part.data), self.model
        if self._maps is None:
            return found
        given = self.lead
        if isinstance(model, TimeVariantModel) and model.first_step == "given":
            given = model.layout.given
        return found + log_jacobian(self._maps, part.observed.y[row_steps(part.observed.lengths) >= given])

    def typical(self, steps: Indices) -> Array:
        """The fitted mean in the data's units, to broadcast against (steps, n)."""
        if self._maps is not None:
            return self._maps.typical
        lag_filter = self._record.filter if self._record else None
        return mean_at(self.model.mean, steps) if lag_filter is None else lag_filter.mean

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
        if self._maps is not None and len(outside := out_of_range(self._maps, data.y)):
            message = (
                f"{listed([data.variables[index] for index in outside])} has a value that its log or root cannot take. "
                "It counts as half the least fitted value for a log, and as 0 for a root."
            )
            notices.append(Notice("outside_transform", message))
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
        return self._interval(self._bridged(moments, "rows", columns), level, ahead, columns)

    def interval_after(self, moments: Moments, level: float) -> Interval:
        """(N, horizon, n), from the moments of the steps after each series' end."""
        shape = len(self.observed.lengths), self.horizon, -1
        moments = self._bridged(moments, "after", _ALL)
        by_series = Moments(moments.mean.reshape(shape), moments.variance.reshape(shape))
        return self._interval(by_series, level, np.arange(1, self.horizon + 1), _ALL)

    def filled(self, cells: Moments, columns: Indices) -> Moments:
        """(rows, columns) in the data's units, from the smoothed cells of every variable."""
        cells, given = self._bridged(cells, "cells", _ALL), self.observed.y.take(columns, axis=1)
        variance: Array = cells.variance.take(columns, axis=1) * self.fitted.inflation[columns]
        mean, variance = unmapped_moments(self._maps, cells.mean.take(columns, axis=1), variance, columns)
        return Moments(np.where(np.isnan(given), self._floored(mean, mean, columns), given), variance)

    def _interval(self, moments: Moments, level: float, ahead: Indices | int, columns: Columns) -> Interval:
        factor, tails = self.fitted.inflation[columns], self._record.tails if self._record else None
        if (further := self.fitted.inflation_ahead) is not None:
            factor = factor * further.take(np.atleast_1d(ahead) - 1, mode="clip")[:, None]
        variance = moments.variance * factor
        mean = unmapped_moments(self._maps, moments.mean, variance, columns)[0]
        margin = np.sqrt(variance, out=variance)
        margin *= quantile(level) if tails is None else student_quantile(level, tails.degrees)
        lower, upper = moments.mean - margin, np.add(moments.mean, margin, out=margin)
        bounds = (unmapped(self._maps, each, columns) for each in (lower, upper))
        return Interval(*(self._floored(each, mean, columns) for each in (mean, *bounds)))

    def _floored(self, values: Array, mean: Array, columns: Columns) -> Array:
        """Not below 0 where no value has been, unless inputs drive the `mean` itself there."""
        if self._floors is None:
            return values
        floors = self._floors[columns]
        return np.maximum(values, np.where(mean < 0, -np.inf, floors) if self.fitted.inputs else floors)

    def _bridged(self, moments: Moments, place: str, columns: Columns) -> Moments:
        record = self._record
        if record is None or record.filter is None or (spacing := record.filter.spacing[columns]).max() < 2:
            return moments
        data = replace(self.data, y=self.data.y[:, columns])
        return bridged(moments, data, spacing, record.variables.spread[columns] ** 2, place)

    @cached_property
    def _floors(self) -> Array | None:
        if self._record is None or self._record.non_negative is None:
            return None
        return np.where(self._record.non_negative & ~(self.observed.y < 0).any(axis=0), 0.0, -np.inf)

    @cached_property
    def _inner_model(self) -> Model:
        return moved(as_family_model(self.fitted), self.origin, self._steps, self.observed.u)

    @property
    def _steps(self) -> int:
        return self.observed.steps + self.horizon

    @property
    def _record(self) -> Preparation | None:
        return self.fitted.preparation

    @property
    def _maps(self) -> Maps | None:
        return self._record.maps if self._record else None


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
    record, (count, steps, _) = model.preparation, inputs.shape
    lead, inner = record.lead if record else 0, moved(as_family_model(model), 0, steps)
    z = kind_of(inner).simulate(inner, inputs[:, min(lead, steps - 1) :], random)
    if record is None:
        return z
    if (lag_filter := record.filter) is not None:
        z = integrated(lag_filter.lags, lag_filter.weights, np.moveaxis(z, 0, 2), lag_filter.first)
        z = np.moveaxis(z[:steps], 2, 0)
    if record.levels is not None and random is not None:
        z = z + np.sqrt(record.levels.between) * random.standard_normal((count, 1, z.shape[2]))
    return unmapped(record.maps, z)


def responded(model: Model, response: Array) -> Array:
    """A family's `response` (steps, n, …) as that of the data's own levels.

    After a log or a root it is that to a small impulse at the latest fitted values.
    """
    record, kind = model.preparation, response.dtype
    if record is not None and record.filter is not None:
        response = integrated(record.filter.lags, record.filter.weights, response.astype(np.float64))
    if record is not None and record.maps is not None:
        response = response / unit_impulses(model).reshape(-1, *(1,) * (response.ndim - 2))
    return response.astype(kind, copy=False)


def unit_impulses(model: Model) -> Array:
    """(n,) what one unit of each variable is to the family, at the latest fitted values."""
    maps = model.preparation.maps if model.preparation else None
    return np.ones(len(model.variables)) if maps is None else slopes(maps, maps.latest)

"""A time-variant model's data as the tests see them: prepared as for the fit, with the model's regressors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps, units_of
from engine.inference.changes import Cut, find_changes
from engine.inference.regression import levels_differ
from engine.inference.steps import are_ample, share_a_level, step_changes
from engine.inference.transitions import Layout, Transitions, transitions
from engine.models import TimeVariantModel
from engine.options import FitOptions
from engine.prepare import Prepared, prepare
from engine.result import Notice

# Changes are sought in the first lags, up to this many regressors. The weights of later lags are taken as fitted.
_SCANNED = 128
_SAMPLED_ROWS = 2048
_ROWS_FOR_EACH = 20  # regressor, however little work is allowed


@dataclass(frozen=True)
class Evidence:
    model: TimeVariantModel
    prepared: Prepared
    center: str
    units: Indices  # (N,) of the prepared series
    by_unit: bool  # whether units are the sample, and not rows

    @staticmethod
    def of(model: TimeVariantModel, prepared: Prepared, unit: str | None) -> "Evidence":
        center = "series" if prepared.record.levels else prepared.record.center
        return Evidence(model, prepared, center, units_of(prepared.data, unit), unit is not None)

    @property
    def notices(self) -> tuple[Notice, ...]:
        if (tails := self.prepared.record.tails) is None or not tails.count:
            return ()
        return (Notice("wild_cells", f"{tails.count:,} wild cell(s) were taken as missing in these tests."),)

    @property
    def data(self) -> Data:
        return self.prepared.data

    @property
    def lead(self) -> int:
        """The fitted record's step at which the prepared data begin."""
        return self.prepared.record.lead

    @cached_property
    def columns(self) -> tuple[Indices, Indices]:
        """(m,) the source and the lag of each column of [A | B]."""
        return self.model.layout.columns(len(self.data.variables), len(self.data.inputs))

    @cached_property
    def spread(self) -> Array:
        return np.append(self.prepared.y.spread, self.prepared.u.spread)

    @cached_property
    def to_data(self) -> Array:
        """(n, m) what brings a weight from spreads to the data's units."""
        return self.prepared.y.spread[:, None] / self.spread[self.columns[0]]

    def time(self, step: int) -> str | float | None:
        return None if self.model.timeline is None else self.model.timeline.time(step)

    def rows(self, most: int | None = None) -> Transitions:
        model, data = self.model, self.data
        lags = np.array(model.memory_lags, dtype=np.int64)
        own = {i: lags[weights != 0] for i, weights in enumerate(model.own_weights) if weights.any()}
        layout, y, mean = Layout(model.layout, own, self.center), data.y, self.prepared.y.mean
        if self.center == "series" and mean.ndim > 1:
            y = y - mean[row_steps(data.lengths)]
        return transitions(y, data.u, data.lengths, layout, self.spread, self.units, most)

    @cached_property
    def scanned(self) -> Indices:
        """The columns of [A | B] in which changes are sought."""
        (sources, lags), n = self.columns, len(self.data.variables)
        deepest = max(min(_SCANNED, len(self.data.y) // 8) // n, 1)
        return np.flatnonzero((sources >= n) | (lags <= deepest))

    def sample(self, cells: int) -> Transitions:
        """Rows with about so many cells in all, or a sixteenth of a larger record."""
        width = len(self.columns[0]) + len(self.data.variables)
        return self.rows(max(cells // width, _ROWS_FOR_EACH * len(self.scanned), len(self.data.y) // 16))

    def without_memory(self, rows: Transitions) -> Transitions:
        """With each variable's own far lags taken off its response, as they were fitted."""
        y, weights = rows.y.copy() if rows.own else rows.y, self.model.own_weights
        for i, past in rows.own.items():
            y[:, i] -= past @ weights[i][weights[i] != 0]
        return replace(rows, y=y, own={})

    def changes_by_step(self) -> list[Cut] | None:
        """From the fit's own sums, where they are of each step of a panel with ample rows. Otherwise None."""
        model, data, n = self.model, self.data, len(self.data.variables)
        plain = (
            self.center != "series" and not self.by_unit and not data.missing_y.any() and model.memory is None
        )
        even = (data.axis is None or data.axis.exact) and len(model.A) == data.steps - model.layout.given
        if model.sums is None or not (plain and even and len(self.scanned) == model.sums.width):
            return None
        if not are_ample(model.sums.moments, model.sums.width):
            return None
        if self.center != "step" and not share_a_level(model.sums.moments, model.sums.width):
            return None  # a shift of level must be sought as well, which takes the rows
        gain = np.append(self.prepared.y.scale, self.prepared.u.scale) / self.spread
        gain = np.concatenate([gain[self.columns[0]], [1], gain[:n]])
        return step_changes(model.sums.moments * np.outer(gain, gain), self.rows(_SAMPLED_ROWS))

    def changes(self, rows: Transitions) -> tuple[list[Cut], list[Cut]]:
        """The changes of the `scanned` weights, and the shifts of level, in the prepared data's steps."""
        model, axis, rows = self.model, self.data.axis, self.without_memory(rows)
        if len(self.scanned) < rows.z.shape[1]:
            held = matrices_of(model).mean(axis=0) / self.to_data
            held[:, self.scanned] = 0
            rows = replace(rows, y=rows.y - rows.z @ held.T, z=rows.z[:, self.scanned])
        intervals = None
        if axis is not None and not axis.exact:
            stamps = axis.stamps if axis.kind == "numbers" else axis.stamps.view(np.int64)
            intervals = np.maximum(stamps[rows.rows] - stamps[rows.rows - 1], 1e-300)
        return find_changes(rows, self.by_unit, intervals)


def evidence_for(model: TimeVariantModel, data: Data, options: FitOptions) -> Evidence:
    """Wild cells and levels that differ between series fake couplings, so they are allowed for whatever was fitted."""
    wary = options.model_copy(update={"noise": "student" if options.noise == "student" else "auto"})
    evidence = Evidence.of(model, prepare(data, wary), options.unit)
    if (
        evidence.center in ("step", "global")
        and evidence.units.any()
        and levels_differ(evidence.sample(1 << 20))
    ):
        return replace(evidence, center="series")
    return evidence


def matrices_of(model: TimeVariantModel) -> Array:
    """(K, n, m) [A | B]."""
    return model.A if model.B is None else np.concatenate([model.A, model.B], axis=2)


def mean_matrix(model: TimeVariantModel, first: int, stop: int) -> Array:
    """(n, m) the mean of [A | B] over the steps `first` … `stop` − 1."""
    steps = np.diff(np.clip([first, *model.starts[1:], stop], first, stop))
    acting = np.flatnonzero(steps)
    parts = (part[acting] for part in (model.A, model.B) if part is not None)
    return np.hstack([np.tensordot(steps[acting] / steps.sum(), part, 1) for part in parts])

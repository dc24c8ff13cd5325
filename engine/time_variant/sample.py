"""The data as a source of sums, in the units of the fit. Where cells are missing, the sums are expected ones."""

import numpy as np

from engine.data.lags import Memory
from engine.data.series import Array, Indices, read_only, row_steps
from engine.data.weights import UNWEIGHTED
from engine.models import mean_at
from engine.numerics.compiled import kernel
from engine.numerics.kalman.gaps import REPEATEDLY, Gaps, Posterior
from engine.numerics.threads import side_by_side
from engine.prepare import Prepared
from engine.time_variant.design import Design
from engine.time_variant.gather import Columns, add_moments
from engine.time_variant.pooled import Pooled, variance_floor
from engine.time_variant.sums import Sums

# From this many cells on, two passes over parts of the data are worth a thread each.
_THREADED = 200_000


def _columns(values: Array, mean: Array, scale: Array) -> Columns:
    return Columns(read_only(values), np.atleast_2d(mean), 1 / scale)


class Sample:
    def __init__(self, prepared: Prepared, design: Design, pooled: Pooled | None = None):
        data, y, u, weights = prepared.data, prepared.y, prepared.u, prepared.weights
        self.prepared, self.data, self.design = prepared, data, design
        self.pooled, layout, n = pooled, design.layout, len(data.variables)
        self.memory = Memory.of((), np.empty((n, 0))) if pooled is None else pooled.memory
        self.steps = prepared.rows  # M, by which the likelihood is divided
        # (n, m) what brings a matrix to the data's units
        self.units = y.scale[:, None] / self.by_column(y.scale, u.scale)
        self._weights = np.broadcast_to(1.0, len(data.y)) if weights is None else weights.rows
        self.spread, self.floor = y.spread / y.scale, variance_floor(prepared)
        acting, repeats = layout.acting(data.u, data.lengths), len(layout.inputs)
        self._y = self._regressors = self._responses = _columns(data.y, y.mean, y.scale)
        self._u = _columns(acting, np.tile(u.mean, repeats), np.tile(u.scale, repeats))
        self._gaps: Gaps | None = None
        self._posterior: Posterior | None = None
        self.cells = design.observed  # (n,) that the likelihood is of
        if design.first_is_noise:
            self.cells = self.cells + self._weights[row_steps(data.lengths) < design.lags].sum()
        if not (data.missing_y.any() or layout.own):
            return
        scaled = (data.y - mean_at(y.mean, row_steps(data.lengths))) / y.scale
        if data.missing_y.any():
            inputs, noise = (acting - self._u.mean) * self._u.gain, design.first_is_noise
            self._gaps = Gaps(
                scaled,
                inputs,
                data.lengths,
                design.starts,
                layout,
                self.memory,
                noise,
                self.spread,
                REPEATEDLY,
                weights,
            )
            self.cells = np.einsum("t,ti->i", self._weights, self._gaps.counted)
        else:
            self._read_from(scaled)

    def _read_from(self, values: Array) -> None:
        """Take sums from these complete values, which are in the units of the fit."""
        zeros, ones = np.zeros(values.shape[1]), np.ones(values.shape[1])
        self._regressors = self._responses = _columns(values, zeros, ones)
        if len(self.memory.lags):
            self._responses = _columns(self.memory.taken_from(values, self.data.lengths), zeros, ones)

    def filled(self) -> tuple[Array, Array]:
        """The variables, and the inputs as B acts on them, in the units of the fit and with no gaps."""
        y, u = self._regressors, self._u
        values = (y.values - mean_at(y.mean, row_steps(self.data.lengths))) * y.gain
        return values, np.nan_to_num((u.values - u.mean) * u.gain)

    def by_column(self, of_variables: np.ndarray, of_inputs: np.ndarray) -> np.ndarray:
        """(m,) each column's entry, by its source."""
        sources = self.design.layout.columns(len(of_variables), len(of_inputs))[0]
        return np.concatenate([of_variables, of_inputs])[sources]

    @property
    def own_part(self) -> Array:
        """(n, m) the memory's weights within A. The sums, and so Δ, are of the departures from them."""
        if self.pooled is None:
            return np.zeros_like(self.units)
        return self.pooled.within(self.memory.weights, self.design)

    @property
    def sources(self) -> list[str]:
        """Names for a matrix's columns."""
        names = [*self.data.variables, *self.data.inputs]
        columns = self.design.layout.columns(len(self.data.variables), len(self.data.inputs))
        return [names[j] + ("" if lag == 1 else f"[t{1 - lag:+d}]") for j, lag in zip(*columns, strict=True)]

    @property
    def has_gaps(self) -> bool:
        return self._gaps is not None

    @property
    def log_likelihood_offset(self) -> float:
        """What turns the log-likelihood of `sums()` into that of the observed cells, under the last model."""
        return 0.0 if self._posterior is None else self._posterior.log_likelihood_offset

    def expect(self, weights: Array, precision: Array) -> Sums:
        """The E-step: from now on, sums are those expected under this model."""
        assert self._gaps is not None
        guess = None if self._posterior is None else self._posterior.values
        self._posterior = self._gaps.condition(weights, precision, guess)
        self._read_from(self._posterior.values)
        return self.sums()

    def sums(self, series: np.ndarray | None = None, steps: np.ndarray | None = None) -> Sums:
        """Over the marked `series` (N,), and the transitions into the marked `steps` (T,). By default, all."""
        data, design = self.data, self.design
        series = np.ones(len(data.lengths), dtype=bool) if series is None else series
        steps = np.ones(data.steps, dtype=bool) if steps is None else steps
        size = design.width + 1 + len(data.variables)
        moments = np.zeros((len(design.counts) + 1, size, size))
        y, chosen = self._regressors, np.flatnonzero(series)
        weights = UNWEIGHTED if self.prepared.weights is None else self._weights
        add_moments(
            y,
            self._responses,
            self._u,
            design.lags,
            data.offsets,
            chosen,
            steps,
            design.edges,
            weights,
            moments,
        )
        if design.first_is_noise:
            for step in np.flatnonzero(steps[: design.lags]).tolist():
                rows = data.offsets[:-1][series & (data.lengths > step)] + step
                first = (y.values[rows] - y.mean[min(step, len(y.mean) - 1)]) * y.gain
                moments[-1, design.width + 1 :, design.width + 1 :] += first.T * self._weights[rows] @ first
                moments[-1, design.width, design.width] += self._weights[rows].sum()
        if self._gaps is not None and self._posterior is not None:
            used = np.repeat(series, data.lengths) & steps[row_steps(data.lengths)]
            self._gaps.add_covariances(self._posterior, used * self._weights, moments)
        return Sums(moments, design.width)

    def parts(self, along: str, marks: list[np.ndarray]) -> list[Sums]:
        """The `sums` for each of these marks of "series" or of "steps"."""
        return side_by_side(lambda marked: self.sums(**{along: marked}), marks, self.data.y.size > _THREADED)

    def whole(self) -> Sums:
        """The `sums` of all rows. Those of large data are gathered in halves, on a thread each."""
        return Sums.__add__(*self.halves()) if self.data.y.size > _THREADED else self.sums()

    def halves(self) -> list[Sums]:
        """Two parts of each matrix's transitions that differ only by chance: by steps, or else by series."""
        if self.design.window > 1:
            marked = np.arange(self.data.steps) // max(self.design.window // 8, 1) % 2 == 0
            return self.parts("steps", [marked, ~marked])
        marked = (1009 * self.fingerprints(0, last=1)).astype(np.int64) & 1 == 0
        return self.parts("series", [marked, ~marked])

    def fingerprints(self, seed: int, last: int | None = None) -> Array:
        """(N,) a number for each series that depends on its `last` rows (or all), not on its place or units."""
        random, steps = np.random.default_rng(seed), self.data.steps
        by_step, by_column = random.normal(size=steps), random.normal(size=len(self.spread))
        return _project(self._y, self.data.offsets, last or steps, by_step, by_column / self.spread)


@kernel
def _project(y: Columns, offsets: Indices, last: int, by_step: Array, by_column: Array) -> Array:
    totals = np.zeros(len(offsets) - 1)
    for series in range(len(totals)):
        length = offsets[series + 1] - offsets[series]
        for step in range(max(length - last, 0), length):
            row, group, total = offsets[series] + step, min(step, len(y.mean) - 1), 0.0
            for j in range(len(by_column)):
                value = (y.values[row, j] - y.mean[group, j]) * y.gain[j]
                total += 0.0 if np.isnan(value) else value * by_column[j]
            totals[series] += total * by_step[step]
    return totals

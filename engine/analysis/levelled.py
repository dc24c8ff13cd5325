"""Any kind of model about each series' own level, which a prediction knows only from the rows before it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.analysis.kinds import Kind
from engine.analysis.moments import Moments, Smoothing
from engine.data.preparation import Levels
from engine.data.series import Array, Data, Indices, row_steps
from engine.data.stretches import Stretches
from engine.prepare.levels import priors, running_levels


@dataclass(frozen=True)
class Levelled:
    """A `Kind`, for data that begin at step `origin`."""

    kind: Kind
    levels: Levels
    origin: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.kind, name)

    def one_step(
        self, model: Any, data: Data, stretches: Stretches, columns: Indices, quick: bool
    ) -> Moments:
        centred, known = self._centred(data)
        found = self.kind.one_step(model, centred, stretches, columns, quick)
        return self._restored(found, known, stretches.every_row - 1, 1, columns)

    def ahead(self, model: Any, data: Data, horizons: list[int]) -> Iterator[Moments]:
        centred, known = self._centred(data)
        for horizon, found in zip(horizons, self.kind.ahead(model, centred, horizons), strict=True):
            yield self._restored(found, known, np.arange(len(data.y)) - horizon, horizon)

    def free_run(self, model: Any, data: Data) -> Moments:
        centred, known = self._centred(data)
        lead = np.maximum(row_steps(data.lengths) - self.kind.given_steps(model) + 1, 0)
        return self._restored(self.kind.free_run(model, centred), known, np.arange(len(lead)) - lead, lead)

    def forecast(self, model: Any, data: Data, inputs: Array) -> Moments:
        (centred, known), (count, horizon, _) = self._centred(data, hindsight=True), inputs.shape
        rows, lead = np.repeat(data.offsets[:-1], horizon), np.tile(np.arange(1, horizon + 1), count)
        return self._restored(self.kind.forecast(model, centred, inputs), known, rows, lead)

    def smooth(self, model: Any, data: Data) -> Smoothing:
        centred, known = self._centred(data, hindsight=True)
        found = self.kind.smooth(model, centred)
        cells = self._restored(found.cells, known, np.arange(len(data.y)), 1)
        return replace(found, cells=Moments(cells.mean, np.where(np.isnan(data.y), cells.variance, 0.0)))

    def log_likelihood(self, model: Any, data: Data) -> float:
        """Bayes' rule at the estimated levels: p(z) = p(z | level) p(level) / p(level | z)."""
        centred, known = self._centred(data, hindsight=True)
        (prior, level_variance), firsts = priors(self.levels, data), data.offsets[:-1]
        terms = (
            np.log(known.variance[firsts] / level_variance)
            - (known.mean[firsts] - prior) ** 2 / level_variance
        )
        return self.kind.log_likelihood(model, centred) + float(terms[np.isfinite(terms)].sum()) / 2

    def _centred(self, data: Data, hindsight: bool = False) -> tuple[Data, Moments]:
        known = Moments(*running_levels(self.levels, data, self.origin, hindsight))
        return replace(data, y=data.y - known.mean), known

    def _restored(
        self,
        found: Moments,
        known: Moments,
        rows: Indices,
        lead: Indices | int,
        columns: Indices | slice = slice(None),
    ) -> Moments:
        """About the level as known at `rows`. Its error shows as the memory of those rows fades."""
        level, level_variance = (
            each[:, columns].take(rows, axis=0, mode="clip") for each in (known.mean, known.variance)
        )
        shown = 1 - self.levels.memory[columns] ** np.atleast_1d(lead)[:, None]
        return Moments(found.mean + level, found.variance + level_variance * shown**2)

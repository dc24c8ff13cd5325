"""Held-out data: whole series where there are enough, and otherwise the steps that come next in time."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from engine.data.series import Array, Data
from engine.errors import InputError
from engine.time_variant.design import Design
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression, Sums

FOLDS = 5
# Forward folds cut a stretch into tenths, and test each of the last five on all before it.
_PARTS = 2 * FOLDS
_LEAST_STEPS = 4
_BY_SERIES, _FORWARD = "over whole series", "forward in time"
# Large fits have many held-out cells in every fold, so they test fewer folds: this many unknowns in all.
_UNKNOWNS = 300_000


@dataclass(frozen=True)
class Fold:
    training: Regression
    held_out: Sums
    steps: np.ndarray | None = None  # (T,) those held out, where they follow the training part

    def weights(self, matrices: Array) -> Array:
        """What a fit to the training part predicts with. Where it saw nothing, the last matrix holds."""
        weights, seen = self.training.with_intercepts(matrices), self.training.sums.counts > 0
        return weights if seen.all() else weights[np.maximum.accumulate(seen * np.arange(len(seen)))]


@dataclass(frozen=True)
class Folds:
    folds: list[Fold]
    description: str

    @property
    def by_series(self) -> bool:
        return self.description == _BY_SERIES

    def joined(self, design: Design, size: int) -> "Folds":
        """With one matrix for each `size` of the design's, and the intercepts as they were."""
        if size == 1:
            return self
        firsts, wider, folds = design.firsts(size), design.joined(size), []
        for fold in self.folds:
            training, held_out = fold.training.sums, fold.held_out
            # A step's mean has seen the held-out series, and only the step's own intercept undoes that.
            if design.center == "step" and self.by_series:
                means, wider = fold.training.means, replace(wider, center="none")
                training, held_out = training.about(means), held_out.about(means)
            regression = Regression(training.joined(firsts), wider, fold.training.steps)
            folds.append(Fold(regression, held_out.joined(firsts)))
        return Folds(folds, self.description)

    @property
    def rows(self) -> float:
        return sum(fold.held_out.rows for fold in self.folds)


def fold_count(design: Design) -> int:
    unknowns = len(design.counts) * len(design.observed) * design.width
    return min(max(_UNKNOWNS // unknowns, 2), FOLDS)


def require_folds(data: Data, design: Design) -> None:
    if len(data.lengths) == 1 and design.counts.sum() < _LEAST_STEPS:
        raise InputError(
            f"Choosing `lambda` or estimating the noise needs at least {_LEAST_STEPS} transitions, and the "
            f"data have {design.counts.sum():g}. Give a number for `lambda` and a `precision`, or more data."
        )


def make_folds(sample: Sample, total: Sums, seed: int, count: int | None = None) -> Folds:
    design, count = sample.design, count or fold_count(sample.design)
    # Equal series share a rank, and so a fold: a copy is no test of its original.
    pairs: list[tuple[Any, ...]]
    ranks = np.unique(sample.fingerprints(seed), return_inverse=True)[1]
    distinct, length = ranks.max() + 1, design.edges[-1] - design.edges[0]
    if distinct >= FOLDS or (distinct > 1 and length < _LEAST_STEPS):
        marks = [ranks % FOLDS == fold for fold in range(min(count, distinct))]
        held_out = sample.parts("series", marks)
        pairs, description = [(total - part, part) for part in held_out], _BY_SERIES
    elif len(design.counts) > 1 and 1 < design.window < _LEAST_STEPS * _PARTS:  # too short to go forward in
        marks = [np.arange(sample.data.steps) % FOLDS == fold for fold in range(count)]
        pairs, description = (
            [(total - part, part) for part in sample.parts("steps", marks)],
            "of every fifth step",
        )
    else:
        pairs, description = _forward_pairs(sample)[-count:], _FORWARD
    if not (folds := _folds(sample, total, pairs)):
        raise InputError(
            "No part of the data can be held out to choose `lambda` or estimate the noise. "
            "Give a number for `lambda` and a `precision`, or more data."
        )
    return Folds(folds, description)


def future_folds(sample: Sample, total: Sums) -> Folds:
    """Parts of the later half of the windows, each to be predicted by the last matrix before it."""
    count, blocks = len(total.counts), np.arange(len(total.moments))[:, None, None]
    cuts = np.unique(np.linspace((count + 1) // 2, count, FOLDS + 1).round())
    before = [Sums(total.moments * (blocks < cut), total.width) for cut in cuts]
    return Folds(_folds(sample, total, [(known, more - known) for known, more in pairwise(before)]), _FORWARD)


def _folds(sample: Sample, total: Sums, pairs: list[tuple[Any, ...]]) -> list[Fold]:
    return [
        Fold(Regression(training, sample.design, sample.steps * training.rows / total.rows), part, *steps)
        for training, part, *steps in pairs
        if training.counts.any() and part.counts.any()
    ]


def _forward_pairs(sample: Sample) -> list[tuple[Sums, Sums, np.ndarray]]:
    """Go forward within each window, so that every matrix is tested; or, if those are short, overall."""
    design = sample.design
    edges = design.edges if design.window >= _PARTS else design.edges[[0, -1]]
    steps = np.arange(sample.data.steps) - 1
    stretch = np.clip(np.searchsorted(edges, steps, side="right") - 1, 0, len(edges) - 2)
    part = (steps - edges[stretch]) * _PARTS // np.diff(edges)[stretch]
    training, *later = sample.parts(
        "steps", [part < FOLDS, *(part == index for index in range(FOLDS, _PARTS))]
    )
    pairs = []
    for index, held_out in enumerate(later, FOLDS):
        pairs.append((training, held_out, part == index))
        training = training + held_out
    return pairs

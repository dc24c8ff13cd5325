"""Held-out data: whole series where there are enough, and otherwise the steps that come next in time."""

from dataclasses import dataclass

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
# Large fits have many held-out cells in every fold, so they test fewer folds: this many unknowns in all.
_UNKNOWNS = 1_500_000


@dataclass(frozen=True)
class Fold:
    training: Regression
    held_out: Sums

    def weights(self, matrices: Array) -> Array:
        """What a fit to the training part predicts with. Where it saw nothing, the last matrix holds."""
        weights, seen = self.training.with_intercepts(matrices), self.training.sums.counts > 0
        return weights if seen.all() else weights[np.maximum.accumulate(seen * np.arange(len(seen)))]


@dataclass(frozen=True)
class Folds:
    folds: list[Fold]
    description: str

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


def make_folds(sample: Sample, total: Sums, seed: int) -> Folds:
    design = sample.design
    # Equal series share a rank, and so a fold: a copy is no test of its original.
    ranks = np.unique(sample.fingerprints(seed), return_inverse=True)[1]
    distinct, length = ranks.max() + 1, design.edges[-1] - design.edges[0]
    if distinct >= FOLDS or (distinct > 1 and length < _LEAST_STEPS):
        marks = [ranks % FOLDS == fold for fold in range(min(fold_count(design), distinct))]
        held_out = sample.parts("series", marks)
        pairs, description = [(total - part, part) for part in held_out], "over whole series"
    else:
        pairs, description = _forward_pairs(sample)[-fold_count(design) :], "forward in time"
    folds = [
        Fold(Regression(training, design, sample.steps * training.rows / total.rows), part)
        for training, part in pairs
        if training.counts.any() and part.counts.any()
    ]
    if not folds:
        raise InputError(
            "No part of the data can be held out to choose `lambda` or estimate the noise. "
            "Give a number for `lambda` and a `precision`, or more data."
        )
    return Folds(folds, description)


def _forward_pairs(sample: Sample) -> list[tuple[Sums, Sums]]:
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
    for held_out in later:
        pairs.append((training, held_out))
        training = training + held_out
    return pairs

"""A fit's change points and shifts of level, with their names and sizes."""

from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.evidence import Evidence, mean_matrix
from engine.data.series import Indices
from engine.inference.changes import Cut
from engine.prepare import Prepared
from engine.result import ChangePoint, Fit, LevelChange, LevelShift, PairChange, TimeVariantDetails

_LISTED = 20
# How many cells are tested. A fit that searches for nothing takes milliseconds, and its test must too.
_CELLS, _CELLS_OF_A_SEARCH = 1 << 17, 1 << 22


def with_changes(fit: Fit[Any], prepared: Prepared) -> Fit[Any]:
    if not isinstance(details := fit.diagnostics.details, TimeVariantDetails):
        return fit
    evidence, searched = Evidence.of(fit.model, prepared, fit.options.unit), fit.diagnostics.path is not None
    cells = _CELLS_OF_A_SEARCH if searched else _CELLS
    by_step = evidence.changes_by_step() if 2 * prepared.data.y.size > cells else None
    changes, shifts = evidence.changes(evidence.sample(cells)) if by_step is None else (by_step, [])
    details = replace(
        details,
        change_points=tuple(_change(evidence, cut) for cut in changes),
        level_shifts=tuple(_shift(evidence, cut) for cut in shifts),
    )
    return replace(fit, diagnostics=replace(fit.diagnostics, details=details))


def _largest_first(cut: Cut) -> Indices:
    moved = np.flatnonzero(cut.moved)
    return moved[np.argsort(-np.abs(cut.after - cut.before).ravel()[moved], kind="stable")][:_LISTED]


def _change(evidence: Evidence, cut: Cut) -> ChangePoint:
    model, scanned, lead, (sources, lags) = evidence.model, evidence.scanned, evidence.lead, evidence.columns
    before, after = (side * evidence.to_data[:, scanned] for side in (cut.before, cut.after))
    step, listed = cut.step + lead, _largest_first(cut)
    jump = mean_matrix(model, step, cut.until + lead) - mean_matrix(model, cut.since + lead, step)
    # The matrices' own jump is the size, unless they make next to nothing of the change.
    follows = jump[:, scanned].flat[listed[0]] / ((after - before).flat[listed[0]] or 1) > 0.1
    if not follows:
        jump[:] = 0
        jump[:, scanned] = (after - before) * cut.moved
    names, pairs = (*model.variables, *model.inputs), []
    for i, k in zip(*np.unravel_index(listed, before.shape), strict=True):
        j, lag = sources[scanned[k]], int(lags[scanned[k]])
        pairs.append(
            PairChange(
                names[j] if lag == 1 else f"{names[j]}[t{1 - lag:+}]",
                names[i],
                float(jump[i, scanned[k]]),
                float(before[i, k]),
                float(after[i, k]),
                min(float(cut.each_p[i, k]), 1.0),
            )
        )
    return ChangePoint(
        step=step,
        size=float(np.linalg.norm(jump)),
        strength=float(np.linalg.norm(jump / evidence.to_data)),
        measured_on="matrices" if follows else "data",
        pairs=tuple(pairs),
        p=cut.p,
        earliest=cut.earliest + lead,
        latest=cut.latest + lead,
        time=evidence.time(step),
    )


def _shift(evidence: Evidence, cut: Cut) -> LevelShift:
    change, first = (cut.after - cut.before) * evidence.prepared.y.spread, evidence.lead + 1
    return LevelShift(
        step=cut.step + first,
        p=cut.p,
        earliest=cut.earliest + first,
        latest=cut.latest + first,
        time=evidence.time(cut.step + first),
        variables=tuple(
            LevelChange(evidence.data.variables[i], float(change[i])) for i in _largest_first(cut)
        ),
    )

"""What the studies of a panel's units share."""

from dataclasses import replace

import numpy as np

from engine.analysis.evidence import Evidence, evidence_for
from engine.data.series import Data
from engine.errors import InputError
from engine.models import TimeVariantModel
from engine.studies.table import Subject

_FEWEST_TRIALS = 3


def require_time_variant(subject: Subject, kind: str) -> TimeVariantModel:
    if not isinstance(subject.model, TimeVariantModel):
        raise InputError(
            f"`{kind}` is about couplings between measured variables, and a fit by {subject.options.method} has "
            "latent states. Fit st-lds, l1-lds or lds."
        )
    return subject.model


def by_person(subject: Subject) -> Evidence:
    """Each unit has its own level, or its own course over its trials, so that neither can pass for a coupling."""
    assert isinstance(subject.model, TimeVariantModel)
    evidence = evidence_for(subject.model, subject.data, subject.options)
    repeats = evidence.prepared.y.mean.ndim > 1 and np.bincount(evidence.units).min() >= _FEWEST_TRIALS
    return replace(evidence, center="course" if repeats else "series", by_unit=True)


def unit_names(data: Data, unit: str | None) -> list[str]:
    """In the order of `units_of`. With no `unit`, a series goes by a label that only it has, or by its number."""
    if unit is not None:
        return list(dict.fromkeys(data.labels[unit]))
    distinct = (values for values in data.labels.values() if len(set(values)) == len(values))
    return list(next(distinct, map(str, range(len(data.lengths)))))


def person_memory(subject: Subject, copies: int) -> int:
    """Bytes for the rows, each unit's sums, and so many copies of each unit's weights."""
    assert isinstance(subject.model, TimeVariantModel)
    data, n = subject.data, len(subject.data.variables)
    m, units = subject.model.layout.width(n, len(data.inputs)), len(unit_names(data, subject.options.unit))
    return 8 * (8 * len(data.y) * (m + n) + units * m * (4 * m + (4 + copies) * n))

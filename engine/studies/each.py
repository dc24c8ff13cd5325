"""One model for each unit, drawn towards the pooled one by as much as its own rows leave in doubt.

A piece is some of the equations, for all units, since each learns from all units how far they differ.
"""

from collections.abc import Sequence

import numpy as np

from engine.data.series import Array, Indices
from engine.errors import InputError
from engine.inference.persons import Persons
from engine.inference.transitions import totals
from engine.methods import Listener
from engine.studies.records import Each, Weights
from engine.studies.requests import EachArguments
from engine.studies.table import Outcome, Subject
from engine.studies.units import by_person, person_memory, require_time_variant, unit_names

_FEWEST_UNITS, _MOST_PIECES = 3, 8
_PIECE_WORK = (
    1e8  # of units × equations × regressors³, below which a piece is not worth preparing the data again
)


def check(subject: Subject, arguments: EachArguments) -> None:
    require_time_variant(subject, "each")
    unit = subject.options.unit
    if (count := len(unit_names(subject.data, unit))) < _FEWEST_UNITS:
        raise InputError(
            f"The data have {count} {'series' if unit is None else f'value(s) of {unit!r}'}. `each` needs at least "
            f"{_FEWEST_UNITS}, to learn how far they differ. Fit fewer one at a time."
        )


def memory_needed(subject: Subject, arguments: EachArguments) -> int:
    return person_memory(subject, 12)


def plan(subject: Subject, arguments: EachArguments) -> list[Indices]:
    n, width = subject.model.A.shape[-2:]
    work = len(unit_names(subject.data, subject.options.unit)) * n * width**3
    return np.array_split(np.arange(n), int(np.clip(work / _PIECE_WORK, 1, min(n, _MOST_PIECES))))


def run_piece(
    subject: Subject, arguments: EachArguments, piece: Indices, progress: Listener | None
) -> Outcome:
    evidence = by_person(subject)
    persons = Persons(evidence.without_memory(evidence.rows()), int(evidence.units.max()) + 1)
    own, error, mean, spread = (
        np.stack(each, axis=-2) for each in zip(*map(persons.shrunk, piece), strict=True)
    )
    found = {"own": own, "error": error, "mean": mean, "spread": spread}
    rows = persons.counts.max(axis=1)
    return {name: each * evidence.to_data[piece] for name, each in found.items()} | {"rows": rows}


def combine(
    subject: Subject, arguments: EachArguments, pieces: Sequence[Indices], outcomes: list[Outcome]
) -> Each:
    evidence = by_person(subject)
    data, width, unit = evidence.prepared.observed, subject.model.A.shape[-1], subject.options.unit

    def joined(name: str) -> Weights:
        both = np.concatenate([outcome[name] for outcome in outcomes], axis=-2)
        return Weights(A=both[..., :width], B=both[..., width:] if data.inputs else None)

    units, seen = np.repeat(evidence.units, data.lengths), ~np.isnan(data.y)
    with np.errstate(invalid="ignore"):
        mean: Array = totals(np.where(seen, data.y, 0), units) / totals(seen * 1.0, units)
    return Each(
        variables=data.variables,
        inputs=data.inputs,
        unit=unit,
        units=tuple(unit_names(data, unit)),
        rows=outcomes[0]["rows"],
        **vars(joined("own")),
        mean=mean,
        error=joined("error"),
        pooled=joined("mean"),
        spread=joined("spread"),
        warnings=evidence.notices,
    )

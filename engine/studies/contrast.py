"""Whether groups of units differ in their couplings: as a whole, and pair by pair.

The whole is tested by permuting the units' labels. Each unit's departure from the pooled weights is found without
those labels, so the test is exact for groups that differ only by who is in them. Pairs are tested by a fit to each
group, with its units as the sample.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.analysis.evidence import Evidence
from engine.analysis.network import Pairs, outer_label
from engine.data.series import Array, Indices, listed, units_of
from engine.errors import InputError
from engine.inference.groups import permutation_p
from engine.inference.persons import Persons
from engine.inference.regression import Estimates, estimate, q_values
from engine.methods import Listener
from engine.studies.records import Contrast, Difference, Group
from engine.studies.requests import ContrastArguments
from engine.studies.table import Outcome, Subject
from engine.studies.units import by_person, person_memory, require_time_variant, unit_names

# Two groups of four are the fewest whose labels can be dealt in enough ways to give a p below 0.05.
_FEWEST_IN_A_GROUP, _FEWEST_IN_ALL, _MOST_GROUPS = 3, 8, 20


def check(subject: Subject, arguments: ContrastArguments) -> None:
    require_time_variant(subject, "contrast")
    _groups(_nested(subject, arguments), arguments)


def memory_needed(subject: Subject, arguments: ContrastArguments) -> int:
    subject = _nested(subject, arguments)
    return person_memory(subject, len(_groups(subject, arguments)[0]))


def plan(subject: Subject, arguments: ContrastArguments) -> list[None]:
    return [None]


def run_piece(
    subject: Subject, arguments: ContrastArguments, piece: None, progress: Listener | None
) -> Outcome:
    evidence = by_person(subject := _nested(subject, arguments))
    names, groups = _groups(replace(subject, data=evidence.data), arguments)
    rows = evidence.rows()
    random = np.random.default_rng(arguments.seed)
    p = permutation_p(Persons(rows).departures(), groups, arguments.draws, random)
    fits = [estimate(rows.take(groups[rows.units] == group), by_unit=True)[0] for group in range(len(names))]
    return {"p": p, "fits": np.array([[each.weight, each.error, each.degrees] for each in fits])}


def combine(
    subject: Subject, arguments: ContrastArguments, pieces: Sequence[None], outcomes: list[Outcome]
) -> Contrast:
    evidence = by_person(subject := _nested(subject, arguments))
    names, groups = _groups(replace(subject, data=evidence.data), arguments)
    first, *others = (Estimates(*each) for each in outcomes[0]["fits"])
    tests = [
        Pairs(evidence, (gap := each - first), gap.p, arguments.inputs, arguments.diagonal) for each in others
    ]
    items = []
    for name, other, pairs, q in zip(names[1:], others, tests, _shared_q(tests), strict=True):
        pairs.q = q
        for link, entry in pairs.links(pairs.up_to(arguments.fdr), arguments.level):
            weights = _weights(evidence, first, other, entry)
            items.append(
                Difference(**vars(link), group=name, reference_weight=weights[0], group_weight=weights[1])
            )
    return Contrast(
        by=arguments.by,
        unit=subject.options.unit,
        groups=tuple(map(Group, names, np.bincount(groups).tolist())),
        p=outcomes[0]["p"],
        items=tuple(sorted(items, key=lambda item: -item.strength)),
        tested=sum(len(pairs.p) for pairs in tests),
        fdr=arguments.fdr,
        level=arguments.level,
        warnings=(*evidence.notices, *tests[0].notices),
    )


def _nested(subject: Subject, arguments: ContrastArguments) -> Subject:
    """With no `unit`, persons who give several series each, within one group, are the units all the same."""
    labels, outer = subject.data.labels, outer_label(subject.data, arguments.by)
    if subject.options.unit is not None or outer is None or arguments.by not in labels:
        return subject
    within = len(set(zip(labels[outer], labels[arguments.by], strict=True))) == len(set(labels[outer]))
    return (
        subject.by(outer) if within and len(set(labels[outer])) > len(set(labels[arguments.by])) else subject
    )


def _shared_q(tests: list[Pairs]) -> list[Array]:
    return np.split(q_values(np.concatenate([pairs.p for pairs in tests])), len(tests))


def _weights(evidence: Evidence, first: Estimates, other: Estimates, entry: tuple[int, int]) -> list[float]:
    return [float(each.weight[entry] * evidence.to_data[entry]) for each in (first, other)]


def _groups(subject: Subject, arguments: ContrastArguments) -> tuple[list[str], Indices]:
    """The groups' names with the reference first, and (units,) each unit's group."""
    data, by, unit = subject.data, arguments.by, subject.options.unit
    units = units_of(data, unit)
    if by not in data.labels:
        known = f"Their labels are {listed(list(data.labels))}." if data.labels else "They have no labels."
        raise InputError(
            f"`by`: the data have no label {by[:60]!r}. {known} A label is a column that is constant within each "
            "series."
        )
    of_unit: dict[int, str] = {}
    for number, value in zip(units.tolist(), data.labels[by], strict=True):
        if of_unit.setdefault(number, value) != value:
            raise InputError(
                f"`by`: {by!r} varies within a unit: {unit!r} {unit_names(data, unit)[number]!r} has both "
                f"{of_unit[number]!r} and {value!r}. Each unit must lie in one group. Use a label that is constant "
                f"within each {unit!r}."
            )
    sizes, what = Counter(of_unit.values()), "series" if unit is None else f"values of {unit!r}"
    names = sorted(sizes)
    if not 2 <= len(names) <= _MOST_GROUPS:
        raise InputError(
            f"`by`: {by!r} has {len(names):,} value(s), {listed(names)}. A contrast needs 2 to {_MOST_GROUPS} groups."
        )
    if min(sizes.values()) < _FEWEST_IN_A_GROUP or len(of_unit) < _FEWEST_IN_ALL:
        counts = ", ".join(f"{sizes[name]} in {name[:40]!r}" for name in names)
        raise InputError(
            f"There are too few {what} to compare: {counts}. A contrast needs at least {_FEWEST_IN_A_GROUP} in each "
            f"group, and {_FEWEST_IN_ALL} in all."
        )
    if (reference := arguments.reference) is not None:
        if reference not in sizes:
            raise InputError(
                f"`reference`: {by!r} has no value {reference[:60]!r}. It has {listed(names, 20)}."
            )
        names.sort(key=lambda name: name != reference)
    return names, np.array([names.index(of_unit[number]) for number in range(len(of_unit))])

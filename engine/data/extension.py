"""A dataset with further rows: later times extend a series, and known times revise it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.data.grid import DAY, Grid, Ticks
from engine.data.series import Array, Indices, Series, listed, row_offsets, row_steps
from engine.data.time import TimeAxis
from engine.errors import InputError

_SLACK = 0.25  # of a step, by which a jittered stamp may miss the grid
_DAYS_OFF = 4  # by which a month's day may move, for a weekend or a short month
_EMPTIEST = 1000  # blank steps for each new row, beyond which a wrong time is likelier than a gap


@dataclass(frozen=True)
class Rules:
    """How the old rows were read."""

    keys: Sequence[str] = ()  # the labels that tell the series apart; without any, their order does
    aligned: bool = False  # all series count their steps from one time
    close_gaps: bool = False
    some_columns: bool = False  # the new rows may leave columns out, as a melted table does
    most_cells: float = np.inf


@dataclass(frozen=True)
class Extension:
    series: Series
    added_steps: int
    blank_steps: int  # those of them that had no row
    filled_cells: int  # of known steps
    revised_cells: int


def extended(old: Series, new: Series, rules: Rules) -> Extension:
    """A blank cell in `new` leaves the old value standing."""
    values = _in_old_columns(old, new, rules.some_columns)
    owners = _owners(old, new, rules.keys)
    kept = np.pad(old.lengths, (0, max(int(owners.max()) + 1 - len(old.lengths), 0)))
    steps = _steps(old, new, owners, kept, rules)
    lengths, owner_of_row = kept.copy(), np.repeat(owners, new.lengths)
    np.maximum.at(lengths, owner_of_row, steps + 1)
    if (cells := lengths.sum(dtype=float) * len(old.variables)) > rules.most_cells:
        raise InputError(
            f"With these rows the dataset would have {cells:,.0f} cells, and the limit is "
            f"{rules.most_cells:,} (`max_cells`)."
        )
    offsets = row_offsets(lengths)
    old_rows, new_rows = np.repeat(offsets[:-1], kept) + row_steps(kept), offsets[owner_of_row] + steps
    joined = np.full((offsets[-1], values.shape[1]), np.nan)
    joined[old_rows] = old.values
    before, given, later = joined[new_rows], ~np.isnan(values), steps >= kept[owner_of_row]
    joined[new_rows] = np.where(given, values, before)
    axis = _axis(old, new, old_rows, new_rows, lengths, rules)
    labels = _labels(old, new, np.flatnonzero(owners >= len(old.lengths)), owners)
    added = len(joined) - len(old_rows)
    return Extension(
        replace(old, values=joined, lengths=lengths, axis=axis, labels=labels, places=None),
        added_steps=added,
        blank_steps=added - int(later.sum()),
        filled_cells=int(np.count_nonzero((given & np.isnan(before))[~later])),
        revised_cells=int(np.count_nonzero(given & ~np.isnan(before) & (before != values))),
    )


def _in_old_columns(old: Series, new: Series, some: bool) -> Array:
    if not new.named:
        if len(new.variables) != len(old.variables):
            raise InputError(
                f"The new rows have {len(new.variables)} columns, but the dataset has {len(old.variables)}: "
                f"{listed(old.variables)}."
            )
        return new.values
    place, present = {name: index for index, name in enumerate(old.variables)}, set(new.variables)
    problems = []
    if foreign := [name for name in new.variables if name not in place]:
        problems.append(f"have the column {listed(foreign)}, which the dataset lacks")
    if not some and (absent := [name for name in old.variables if name not in present]):
        problems.append(f"lack the column {listed(absent)}")
    if problems:
        raise InputError(
            f"The new rows {', and '.join(problems)}. Give the dataset's columns, {listed(old.variables, 20)}, "
            "with blanks where nothing is new."
        )
    values = np.full((len(new.values), len(place)), np.nan)
    values[:, [place[name] for name in new.variables]] = new.values
    return values


def _owners(old: Series, new: Series, keys: Sequence[str]) -> Indices:
    """For each new series, the old one that it goes on with, or a number after theirs."""
    if not keys or not all(key in old.labels and key in new.labels for key in keys):
        if len(new.lengths) != len(old.lengths):
            advice = f"Name each row's series in {listed(keys)}." if keys else "Give rows for each, in order."
            raise InputError(
                f"The new rows are of {len(new.lengths)} series, but the dataset has {len(old.lengths)}. {advice}"
            )
        return np.arange(len(old.lengths))
    ours, theirs = (list(zip(*(each.labels[key] for key in keys), strict=True)) for each in (old, new))
    if len(set(theirs)) < len(theirs):
        raise InputError(
            f"{listed(keys)} does not tell the new rows' series apart, as it does the dataset's."
        )
    number = {name: index for index, name in enumerate(ours)}
    further = iter(range(len(ours), len(ours) + len(theirs)))
    return np.array([number[name] if name in number else next(further) for name in theirs])


def _labels(old: Series, new: Series, further: Indices, owners: Indices) -> dict[str, tuple[str, ...]]:
    """Those that still have one value for each series."""
    labels = {}
    for name, known in old.labels.items():
        given = new.labels.get(name)
        every = (*known, *(given[index] if given else "" for index in further.tolist()))
        steady = given and all(value in ("", every[at]) for value, at in zip(given, owners, strict=True))
        if steady or (not given and name not in old.variables):
            labels[name] = every
    return labels


def _steps(old: Series, new: Series, owners: Indices, kept: Indices, rules: Rules) -> Indices:
    """The step of each new row in its series."""
    ours, theirs = old.axis, new.axis
    if ours is None and theirs is None:
        return np.repeat(kept[owners], new.lengths) + row_steps(new.lengths)
    if ours is None or theirs is None or _stamps_are(ours) != _stamps_are(theirs):
        raise InputError(
            f"The dataset's times are {_stamps_are(ours)}, but those of the new rows are {_stamps_are(theirs)}. "
            "Give the time as the dataset's file did."
        )
    offsets, bounds, steps = row_offsets(old.lengths), row_offsets(new.lengths), []
    for index, owner in enumerate(owners.tolist()):
        rows = replace(theirs.take(slice(bounds[index], bounds[index + 1])), grid=ours.grid)
        if owner < len(old.lengths) or rules.aligned:
            owner = owner if owner < len(old.lengths) else int(old.lengths.argmax())
            known = ours.take(slice(offsets[owner], offsets[owner + 1]))
        else:
            known = rows.take(slice(1))
        steps.append(_placed(known, rows, rules.close_gaps))
    return np.concatenate(steps)


def _stamps_are(axis: TimeAxis | None) -> str:
    return "absent" if axis is None else axis.kind + " with a time zone" * (axis.offsets is not None)


def _placed(known: TimeAxis, rows: TimeAxis, close_gaps: bool) -> Indices:
    grid = known.grid
    ours, theirs = (axis.wall if grid and grid.on_calendar else axis.stamps for axis in (known, rows))
    following = np.minimum(np.searchsorted(ours, theirs), len(ours) - 1)
    if grid is None:
        steps, later = following, theirs > ours[-1]
        wrong = ~later & (ours[following] != theirs)
    else:
        preceding = np.maximum(following - 1, 0)
        steps = np.where(abs(theirs - ours[preceding]) < abs(theirs - ours[following]), preceding, following)
        moves, wrong = _moves(grid, ours[steps], theirs)
        later = (moves > 0) & (steps == len(ours) - 1)
        if later.any():  # each from the one before, so that jitter does not add up
            chain = np.append(ours[-1:], theirs[later])
            moves[later], wrong[later] = _moves(grid, chain[:-1], chain[1:])
            _refuse_coarser(grid, rows.take(later), moves[later], close_gaps)
        wrong |= np.where(later, moves < 1, moves != 0)
    steps[later] += np.cumsum(later[later] if grid is None or close_gaps else moves[later])
    wrong[1:] |= np.diff(steps) < 1
    if wrong.any():
        row, (first, last) = int(wrong.argmax()), known.take([0, -1]).spelt()
        place = "precedes" if theirs[row] < ours[0] else "is not on"
        raise InputError(
            f"A new row is for {rows.take([row]).spelt()[0]}, which {place} the dataset's grid: "
            f"{f'steps of {grid}' if grid else 'uneven steps'} from {first} to {last}. Give rows on that grid, "
            "or upload the whole record anew."
        )
    return steps


def _moves(grid: Grid, earlier: Ticks, later: Ticks) -> tuple[Indices, np.ndarray]:
    """The whole steps from each time to the other, and whether it misses the grid."""
    exact = grid.count(earlier, later)
    moves = np.rint(exact).clip(-(2.0**52), 2.0**52).astype(np.int64)
    off = np.abs(exact - moves) > (0.05 if grid.on_calendar or earlier.dtype.kind == "i" else _SLACK)
    if grid.unit == "month":
        off |= np.abs(later - grid.days_in(later.astype("M8[M]"))).astype(np.int64) > (_DAYS_OFF + 1) * DAY
    return moves, off


def _refuse_coarser(grid: Grid, rows: TimeAxis, moves: Indices, close_gaps: bool) -> None:
    """`moves` lead to each of these later rows, the first of them from the dataset's end."""
    between = moves[1:]
    if len(between) and between.min() > 1 and (len(between) > 1 or (moves[0] > 1 and not close_gaps)):
        first, second = rows.take([0, 1]).spelt()
        raise InputError(
            f"The dataset's grid has a step of {grid}, but no two new rows are one step apart: {first} is followed "
            f"by {second}. Resample them, or add blank rows for the steps between."
        )
    if not close_gaps and moves.sum(dtype=float) > _EMPTIEST * len(moves):
        raise InputError(
            f"The new row for {rows.take([moves.argmax()]).spelt()[0]} lies {moves.max():,} steps of {grid} after "
            "the one before it. Mend its time, or upload it as a dataset of its own."
        )


def _axis(
    old: Series, new: Series, old_rows: Indices, new_rows: Indices, lengths: Indices, rules: Rules
) -> TimeAxis | None:
    """A step that has no row takes its stamp from the last one that has."""
    if (ours := old.axis) is None or (theirs := new.axis) is None:
        return None
    offsets = None if ours.offsets is None else np.append(ours.offsets, theirs.offsets)  # type: ignore[arg-type]
    both = replace(ours, stamps=np.append(ours.stamps, theirs.stamps), offsets=offsets)
    source = np.full(lengths.sum(), -1)
    source[new_rows] = len(old_rows) + np.arange(len(new_rows))
    source[old_rows] = np.arange(len(old_rows))
    if rules.aligned:  # another series may know the stamp
        by_step, steps = np.full(lengths.max(), -1), row_steps(lengths)
        np.maximum.at(by_step, steps, source)
        source = np.where(source < 0, by_step[steps], source)
    rows = np.arange(len(source))
    last = np.maximum.accumulate(np.where(source < 0, 0, rows))
    axis = both.take(source[last]).advanced(rows - last)
    return axis.on(ours.grid, lengths) if ours.grid else axis.spaced(lengths)

"""The values that are not out yet, and what each newly published value has told of one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from engine.analysis.applied import Applied, apply
from engine.analysis.arguments import Fitted, chosen_variables, ensure_room, positions, probability, whole
from engine.analysis.conditioning import about_the_end, centres, smoothed_cells
from engine.analysis.records import News, NewsItem, Nowcast, NowcastItem
from engine.data.placement import times_at
from engine.data.series import Array, Data, Indices
from engine.errors import InputError
from engine.models import Model, TimeVariantModel
from engine.prepare.filters import spacings
from engine.result import Notice

_FURTHEST = 100_000  # steps past the data's end
_ITEM_NUMBERS = 60
# A filter's weights hardly depend on rows further back than this.
_HISTORY = 400
_MOST_REVISIONS = 200  # that are listed one by one
_MOST_WORK, _NUMBERS_AT_ONCE = 2e8, 1 << 23


@np.errstate(all="ignore")
def nowcast(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    variables: Sequence[str] | None = None,
    horizon: int = 0,
    series: int = 0,
    inputs: Any = None,
    level: float = 0.9,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Nowcast:
    """Each variable from its last value on, at its own frequency, to the period that holds the last row.

    `horizon` goes so many steps further.
    """
    horizon, level = whole("horizon", horizon, 0, _FURTHEST), probability("level", level)
    applied = apply(fit, x, u, origin, whole("series", series, 0))
    data, model = applied.observed, applied.fitted
    columns, spacing, seen = chosen_variables(model, variables), spacings(data), ~np.isnan(data.y)
    last = np.where(seen.any(axis=0), data.steps - 1 - seen[::-1].argmax(axis=0), data.steps - 2)
    due = [range(last[j] + spacing[j], data.steps + horizon + spacing[j] - 1, spacing[j]) for j in columns]
    first = min([data.steps, *(steps[0] for steps in due if steps)])
    end = max([data.steps, *(steps[-1] + 1 for steps in due if steps)])
    work = (
        applied.kind.numbers_to_smooth(applied.model, data) * (1 + end // data.steps)
        + 6 * end * len(spacing) ** 2
    )
    ensure_room(work, _ITEM_NUMBERS * sum(map(len, due)), memory_limit, "Lower `horizon`.")
    past = applied.before(None, end - data.steps)
    planned = past.planned(inputs) if past.horizon else np.empty((1, 0, len(model.inputs)))
    found = about_the_end(past, planned, level, data.steps - first)
    times = _times(applied, np.arange(first, end))
    items = (
        NowcastItem(
            model.variables[column],
            step,
            times[step - first],
            *(float(part[0, step - first, column]) for part in (found.mean, found.lower, found.upper)),
        )
        for column, steps in zip(columns, due, strict=True)
        for step in steps
    )
    return Nowcast(origin=applied.origin, level=level, items=tuple(items), warnings=past.notices)


@np.errstate(all="ignore")
def news(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    variable: str,
    step: int | str,
    series: int = 0,
    origin: int | None = None,
    previous: Any = None,
    memory_limit: int | None = None,
) -> News:
    """Split the change in the estimate of one cell, from the `previous` data to those and x, among x's new cells.

    `previous` is by default the fitted record, whose last rows a fit of one series keeps. `step` counts from
    the first row of x, or is a stamp. The model stays as it is.
    """
    applied = apply(fit, x, u, origin, whole("series", series, 0), padded=True)
    model, n = applied.fitted, len(applied.fitted.variables)
    column, step = int(positions("variable", [variable], model.variables)[0]), _step(applied, step)
    old, new, first = _vintages(applied, previous, series, step, memory_limit)
    shift = applied.origin - first  # the row of x's first
    base = Applied(model, replace(applied.observed, axis=None), first)

    def estimates(tables: Sequence[Array], skipped: int = 0) -> Array:
        """(tables, rows, n)."""
        rows, data = np.concatenate(tables), base.observed
        labels = {name: each * len(tables) for name, each in data.labels.items()}
        lengths = np.full(len(tables), len(tables[0]))
        each = Applied(
            model,
            replace(data, y=rows[:, :n], u=rows[:, n:], lengths=lengths, labels=labels),
            first + skipped,
        )
        return centres(each, smoothed_cells(each)).reshape(len(tables), -1, n)

    # Revisions come first. Every new cell is then put where it was expected, and moved to its value in turn.
    fresh = np.isnan(old) & ~np.isnan(new)
    fresh[:, n:] = False
    revised = np.where(fresh, old, new)
    changes = _changes((revised != old) & ~np.isnan(revised), fresh)
    before, expected, after = estimates([old, revised, new])
    waiting = new.copy()
    waiting[:, :n] = np.where(fresh[:, :n], expected, new[:, :n])
    skipped = max(min([step + shift, *(rows[0] for rows, _ in changes)]) - _HISTORY - _reach(model), 0)
    if len(changes) * new[skipped:].size > _MOST_WORK:
        raise InputError(
            f"These data have {int(fresh.sum()):,} new values, too many to weigh one by one. Give fewer new rows."
        )
    tables = _one_by_one(old[skipped:], waiting[skipped:], new[skipped:], changes, skipped, n)
    path = [before[step + shift, column]]
    while batch := list(islice(tables, max(1, _NUMBERS_AT_ONCE // (20 * new[skipped:].size)))):
        path += estimates(batch, skipped)[:, step + shift - skipped, column].tolist()
    path[-1] = after[step + shift, column]

    names, foreseen = (*model.variables, *model.inputs), np.where(fresh, waiting, old)
    times = _times(applied, np.array([step, *(rows[0] - shift for rows, _ in changes)]))
    items = []
    for (rows, source), time, impact in zip(changes, times[1:], np.diff(path).tolist(), strict=True):
        value, was = (float(each[rows[0], source]) if len(rows) == 1 else np.nan for each in (new, foreseen))
        kind = "release" if fresh[rows[0], source] else "input" if source >= n else "revision"
        items.append(
            NewsItem(names[source], int(rows[0] - shift), time, kind, value, was, value - was, impact)
        )
    notices = list(replace(applied, horizon=max(step + 1 - applied.observed.steps, 0)).notices)
    if model.inputs and step >= applied.observed.steps:
        notices.append(Notice("missing_inputs", "Inputs after the data's end were taken at their mean."))
    return News(
        variable=variable,
        origin=applied.origin,
        step=step,
        time=times[0],
        before=float(before[step + shift, column]),
        after=float(after[step + shift, column]),
        items=tuple(sorted(items, key=lambda item: -abs(item.impact))),
        warnings=tuple(notices),
    )


def _times(applied: Applied, steps: Indices) -> list[Any]:
    times = times_at(applied.observed, steps, applied.fitted.timeline)
    return [None] * len(steps) if times is None else times[0].tolist()


def _step(applied: Applied, step: int | str) -> int:
    steps = applied.observed.steps
    if not isinstance(step, str):
        return whole("step", step, -(10**9), steps + _FURTHEST)
    # Stamps are sought near the end, where nearly all questions are, before the whole record is spelt out.
    for nearby in np.arange(steps - 1000, steps + 1000), np.arange(steps):
        if step in (times := _times(applied, nearby)):
            return int(nearby[times.index(step)])
    if (example := _times(applied, np.array([steps - 1]))[0]) is None:
        raise InputError("`step`: the data have no dates. Give a step, counting from 0.")
    raise InputError(f"`step`: no step has the time {step[:60]!r}. The last row's is written {example}.")


def _vintages(
    applied: Applied, previous: Any, series: int, step: int, limit: int | None
) -> tuple[Array, Array, int]:
    """The old cells, and those with the new laid over them, as far as `step`; and their first fitted step."""
    model, given = applied.fitted, _cells(applied.observed)
    if previous is not None:
        earlier = apply(model, previous, None, None, series, padded=True)
        known, known_from = _cells(earlier.observed), earlier.origin
    elif model.latest is not None and model.timeline is not None:
        known, known_from = model.latest, model.timeline.steps - len(model.latest)
    else:
        raise InputError(
            "This model keeps none of its rows, as it is not of one series. Give them as `previous`."
        )
    first = min(known_from, applied.origin)
    if applied.origin + step < first:
        raise InputError(f"`step` cannot be {step}: no data begin before step {first - applied.origin}.")
    rows = max(known_from + len(known), applied.origin + max(len(given), step + 1)) - first
    blank = rows - min(len(known) + len(given), rows)
    width, advice = given.shape[1], "Ask for a nearer `step`, or give data that follow the fitted ones."
    ensure_room(60 * rows * width + 12 * blank * width**2 + _NUMBERS_AT_ONCE, 0, limit, advice)
    old, new = np.full((2, rows, width), np.nan)
    new[applied.origin - first :][: len(given)] = given
    old[known_from - first :][: len(known)] = known
    if previous is None:  # rows before those that the model keeps are taken as unrevised
        old[: known_from - first] = new[: known_from - first]
    if model.inputs:
        old[known_from - first + len(known) :, len(model.variables) :] = (
            0.0 if model.input_mean is None else model.input_mean
        )
    np.copyto(new, old, where=np.isnan(new))
    return old, new, first


def _cells(data: Data) -> Array:
    return np.hstack([data.y, data.u])


def _changes(revised: np.ndarray, fresh: np.ndarray) -> list[tuple[Indices, int]]:
    """The rows and the column of each item. Very many revisions make one item for each column."""
    if revised.sum() > _MOST_REVISIONS:
        found = [(np.flatnonzero(revised[:, j]), int(j)) for j in np.flatnonzero(revised.any(axis=0))]
    else:
        found = [(cell[:1], int(cell[1])) for cell in np.argwhere(revised)]
    return found + [(cell[:1], int(cell[1])) for cell in np.argwhere(fresh)]


def _one_by_one(
    old: Array, waiting: Array, new: Array, changes: list[tuple[Indices, int]], skipped: int, variables: int
) -> Iterator[Array]:
    """The table after each change. From the first new cell on, the others are `waiting` at their expected values."""
    table = old
    for rows, column in changes:
        cells = rows - skipped, column
        first_release = column < variables and np.isnan(table[cells]).all()
        table = (waiting if first_release else table).copy()
        table[cells] = new[cells]
        yield table


def _reach(model: Model) -> int:
    lead = model.preparation.lead if model.preparation else 0
    return lead + (model.layout.reach if isinstance(model, TimeVariantModel) else 0)

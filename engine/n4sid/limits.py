"""What the data allow: the refusals, the block rows worth trying, and the memory that a fit takes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.data.series import Data, Indices
from engine.data.stretches import Stretches
from engine.errors import InputError
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import find_stretches, has_gaps

MOST_HANKEL_ROWS = 8192
MOST_STATES = 500
MOST_REFINED = 5000  # parameters
MOST_DELAY = 2000  # steps over all inputs: each takes a state

AUTO_BLOCK_ROWS = (2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 56)
AUTO_STATES = (*range(11), 12, 14, 17, 20, 24, 28, 34, 40, 48, 56, 64, 80, 96, 128)
AUTO_HANKEL_ROWS = 800
LEAST_COMPLETE = 0.25  # of the rows that the fullest output has


class Horizons(NamedTuple):
    """Numbers of block rows."""

    usual: list[int]  # rising
    longest: int  # beyond them, it is there to catch a long dead time, which also takes many states


def check(data: Data, options: N4sidOptions) -> None:
    p, m = len(data.variables), len(data.inputs)
    block_rows = _fewest_block_rows(options, p)
    if (delay := given_delay(options, m).max(initial=0)) and delay + 2 * block_rows >= data.steps:
        raise InputError(f"`delay` cannot be {delay}: the longest series has only {data.steps} steps.")
    if not m and (options.drift is True or options.focus == "simulation"):
        raise InputError(
            "`drift: true` and `focus: simulation` are for a plant with `inputs`, and none are named."
        )
    if options.states != "auto":
        _check_states(options.states, block_rows, p)
        if options.refine is True:
            check_refinable(options.states, m, p)
    if (rows := 2 * block_rows * (m + p)) > MOST_HANKEL_ROWS:
        raise InputError(
            f"{block_rows} `block_rows` of {m + p} columns make a Hankel matrix of {rows} rows, and the "
            f"limit is {MOST_HANKEL_ROWS}. Use fewer block rows or columns, or `method: em`."
        )
    stretches = find_stretches(data)
    _check_length(data, stretches, block_rows)
    if options.variables is None:
        _check_losses(data, stretches)


def given_delay(options: N4sidOptions, m: int) -> Indices:
    """(m,) with zeros for `auto`."""
    delay = 0 if options.delay == "auto" else options.delay
    if len(steps := delay if isinstance(delay, list) else [delay] * m) != m or (delay and not m):
        raise InputError(
            f"`delay` needs one number, or one for each of the `inputs`, of which there are {m}."
        )
    if sum(steps) > MOST_DELAY:
        raise InputError(
            f"`delay` adds up to {sum(steps)} steps, and the limit is {MOST_DELAY}, since each takes a state. "
            "Shift the inputs in the data, or sample less often."
        )
    return np.array(steps, dtype=np.int64)


def check_refinable(states: int, m: int, p: int) -> None:
    if (parameters := _refined(states, m, p)) > MOST_REFINED:
        raise InputError(
            f"`refine` would have {parameters} parameters with {states} states, and its limit is "
            f"{MOST_REFINED}. Use fewer `states` or columns, or leave `refine` off."
        )


def advice_on_gaps(data: Data) -> str:
    counts = zip(data.variables + data.inputs, [*data.missing_y, *data.missing_u], strict=True)
    worst = sorted(counts, key=lambda pair: -pair[1])[:5]
    named = ", ".join(f"{name!r} ({count})" for name, count in worst if count)
    return f"The most gaps are in {named}. Leave such columns out, or use `method: em`, which takes gaps."


def windows_needed(block_rows: int, m: int, p: int) -> int:
    """One for each regressor of the projection, the constant included, and p more to show the noise."""
    return block_rows * (2 * m + p) + 1 + p


def block_rows_to_try(held: Callable[[int], float], m: int, p: int, options: N4sidOptions) -> Horizons:
    """The usual ones stop at √(windows / columns): beyond it, the projection gains mostly noise.

    `held` counts the record's windows of a given span.
    """
    fewest = _fewest_block_rows(options, p)
    if options.block_rows != "auto":
        return Horizons([fewest], fewest)

    def fits(i: int, windows: int, rows: int) -> bool:
        return 2 * i * (m + p) <= rows and held(2 * i) >= windows

    def supported(i: int) -> bool:
        if i <= 2 * fewest:  # the states asked for need some room, however short the record
            return fits(i, 2 * windows_needed(i, m, p), MOST_HANKEL_ROWS // 4)
        return fits(i, i * i * (m + p), AUTO_HANKEL_ROWS)

    wanted = [*AUTO_BLOCK_ROWS, *([2 * fewest] if 2 * fewest > AUTO_BLOCK_ROWS[-1] else [])]
    usual = [fewest, *(i for i in wanted if i > fewest and supported(i))]
    if options.states != "auto" and options.states < usual[-1] // 2:
        return Horizons(usual, usual[-1])
    possible = [i for i in wanted if fits(i, 4 * windows_needed(i, m, p), AUTO_HANKEL_ROWS)]
    return Horizons(usual, max(usual + possible))


def memory_needed(data: Data, options: N4sidOptions) -> int:
    """Copies of the Gram matrix, the normal equations, and buffers whose size is fixed."""
    p, m = len(data.variables), len(data.inputs)
    stretches = find_stretches(data)
    i = block_rows_to_try(stretches.windows, m, p, options).longest
    d = min(AUTO_STATES[-1], (i - 1) * p) if options.states == "auto" else options.states
    cells = 10 * (2 * i * (m + p)) ** 2 + 8 * len(stretches.lengths) * (d + 2)
    if m:
        cells += 3 * ((d + p) * m) ** 2 + (m + 3) * i * (d + p) ** 2 + (d + p) * i * i * p
    searched = m > 0 and "auto" in (options.states, options.block_rows)
    if options.refine is True:
        cells += 8 * min(_refined(d, m, p), MOST_REFINED) ** 2
    delay = int(given_delay(options, m).sum())
    if searched or delay or options.drift is True:  # shifted and filtered copies, and the folded matrices
        cells *= 4 if searched else 1
        found = min(m * data.steps // 10, MOST_DELAY) if options.delay == "auto" else delay
        cells += 6 * len(data.y) * (m + p) + 8 * (d + p + found) ** 2 + 500 * min(len(data.y), 1 << 15)
    if options.center == "step":
        cells += 12 * data.steps * (m + p)
    return 8 * cells + (64 << 20)


def _fewest_block_rows(options: N4sidOptions, p: int) -> int:
    if options.block_rows != "auto":
        return options.block_rows
    return 2 if options.states == "auto" else max(math.ceil(options.states / p) + 1, 2)


def _refined(d: int, m: int, p: int) -> int:
    return d * (d + m + p + 1) + p * (d + m + 1)


def _check_states(states: int, block_rows: int, p: int) -> None:
    if states > MOST_STATES:
        raise InputError(f"`states` cannot be {states}: the limit for n4sid is {MOST_STATES}.")
    if states > (most := (block_rows - 1) * p):
        raise InputError(
            f"`states` can be at most {most} here, which is (block_rows − 1) × outputs = {block_rows - 1} × "
            f"{p}. For {states} states, use `block_rows` of {math.ceil(states / p) + 1} or more, or `auto`."
        )


def _check_length(data: Data, stretches: Stretches, block_rows: int) -> None:
    p, m, span = len(data.variables), len(data.inputs), 2 * block_rows
    needed, found = windows_needed(block_rows, m, p), stretches.windows(span)
    if found >= needed:
        return
    if has_gaps(data):
        advice = f"No window may hold a missing cell. {advice_on_gaps(data)}"
    elif block_rows > 2:
        advice = "Use fewer `block_rows` or `states`, or more data."
    else:
        advice = "Use more data or fewer columns, or `method: em` for many channels."
    raise InputError(
        f"The record is too short. With {block_rows} block rows, {m} inputs and {p} outputs, n4sid needs at "
        f"least {needed + span - 1} steps in one series, or {needed} windows of {span} consecutive steps "
        f"over all series. The data have {found} such windows. {advice}"
    )


def _check_losses(data: Data, stretches: Stretches) -> None:
    """A column that nobody asked for by name must not cost the others most of their record."""
    complete, available = int(stretches.lengths.sum()), len(data.y) - int(data.missing_y.min())
    if complete < LEAST_COMPLETE * available:
        raise InputError(
            f"n4sid learns only from complete rows, and just {complete} of {len(data.y)} are complete. "
            f"{advice_on_gaps(data)} To fit those rows all the same, name the outputs in `variables`."
        )

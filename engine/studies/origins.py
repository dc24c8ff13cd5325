"""The steps from which a backtest forecasts, and what is known at each."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from engine.analysis.arguments import positions
from engine.data.placement import times_at
from engine.data.series import Data, Indices, row_steps
from engine.errors import InputError
from engine.methods import check
from engine.options import FitOptions
from engine.prepare.checks import filled_lengths
from engine.studies.requests import BacktestArguments

_USUAL_COUNT, _FEWEST_VALUES = 20, 12
_LONGEST_DELAY = 12  # a column that is further behind, or by over a tenth of the record, has stopped


def origins_of(data: Data, options: FitOptions, arguments: BacktestArguments) -> Indices:
    """Ascending. The options can be fitted to the steps before the first."""
    steps, asked, horizon = int(filled_lengths(data).max()), arguments.origins, arguments.horizon
    if horizon >= steps:
        raise InputError(
            f"`horizon` cannot be {horizon:,}: the longest series has {steps:,} steps. Lower it."
        )
    if not isinstance(asked, list):
        return _spread(data, options, asked, steps, horizon)
    origins = np.unique(_dated(data, asked) if isinstance(asked[0], str) else asked)
    if origins[0] < 1 or origins[-1] >= steps:
        wrong = origins[0] if origins[0] < 1 else origins[-1]
        raise InputError(
            f"`origins`: step {wrong:,} leaves nothing to fit or to score. Use 1 to {steps - 1:,}."
        )
    if problem := _refusal(data, options, int(origins[0])):
        raise InputError(
            f"`origins`: the steps before {origins[0]:,} cannot be fitted, so start later. {problem}"
        )
    return origins


def delays_of(data: Data, arguments: BacktestArguments) -> Indices:
    """(n,) by how many steps each variable is published late."""
    asked, delays = arguments.delays, np.zeros(len(data.variables), dtype=np.int64)
    if isinstance(asked, dict) and asked:
        delays[positions("delays", list(asked), data.variables)] = list(asked.values())
    if asked != "auto" or not data.missing_y.any():
        return delays
    lengths = filled_lengths(data)
    back = np.arange(min(_LONGEST_DELAY, int(lengths.max()) // 10) + 1)
    rows = (data.offsets[:-1] + (lengths - 1 - back[:, None]).clip(0))[:, lengths > 0]
    return (~np.isnan(data.y[rows])).any(axis=1).argmax(axis=0)


def known_at(data: Data, origin: int, delays: Indices) -> Data:
    """The steps before `origin`, without the cells that were not out yet."""
    known = data.heads(origin)
    if not delays.any():
        return known
    return replace(known, y=np.where(row_steps(known.lengths)[:, None] < origin - delays, known.y, np.nan))


def begun(known: Data) -> Indices:
    """The variables that a refit to these steps can learn of. A series that starts later is left out till then."""
    counts = len(known.y) - known.missing_y
    return np.flatnonzero(counts >= min(_FEWEST_VALUES, counts.max() / 10))


def with_only(data: Data, columns: Indices) -> Data:
    if len(columns) == len(data.variables):
        return data
    return replace(data, y=data.y[:, columns], variables=tuple(data.variables[each] for each in columns))


def options_for(data: Data, options: FitOptions) -> FitOptions:
    """Without what they say of variables that these data lack."""
    absent = set(options.variables or ()) - set(data.variables)
    kept = {
        name: {key: each for key, each in value.items() if key not in absent}
        for name, value in options
        if isinstance(value, dict)
    }
    return options.model_copy(update=kept | {"variables": list(data.variables)}) if absent else options


def _spread(data: Data, options: FitOptions, asked: int | str, steps: int, horizon: int) -> Indices:
    """Evenly over the later half, up to the last from which a whole forecast can be scored."""
    last = steps - horizon
    first = max(1, min(steps // 2, last + 1 - (asked if isinstance(asked, int) else 1)))
    if _refusal(data, options, first):
        if problem := _refusal(data, options, last):
            raise InputError(
                f"A `horizon` of {horizon:,} leaves {last:,} of the {steps:,} steps, which cannot be fitted. {problem}"
            )
        first = bisect_left(range(last), True, first, key=lambda step: not _refusal(data, options, step))
    room = last + 1 - first
    count = asked if isinstance(asked, int) else min(_USUAL_COUNT, room)
    if count > room:
        raise InputError(
            f"`origins` cannot be {count:,}: there is room for {room:,}, from step {first:,} to {last:,}. "
            "Ask for fewer, or lower `horizon`."
        )
    return np.rint(np.linspace(last, first, count)[::-1]).astype(np.int64)


def _refusal(data: Data, options: FitOptions, steps: int) -> InputError | None:
    try:
        known = with_only(data.heads(steps), begun(data.heads(steps)))
        check(known, options_for(known, options))
    except InputError as error:
        return error
    return None


def _dated(data: Data, dates: list) -> list[int]:
    longest = data.take_series(np.array([data.lengths.argmax()]))
    times = times_at(longest, np.arange(data.steps))
    if times is None or not isinstance(times[0, 0], str):
        raise InputError("`origins`: the data have no dates. Give steps, counting from 0.")
    step_of = {time: step for step, time in enumerate(times[0].tolist())}
    if unknown := [date for date in dates if date not in step_of]:
        raise InputError(
            f"`origins`: no step has the time {unknown[0][:60]!r}. They run from {times[0, 0]} to {times[0, -1]}, "
            "and are written like those."
        )
    steps = [step_of[date] for date in dates]
    others = times_at(data, np.array(steps))
    if others is not None and (others != times[:, steps])[np.array(steps) < data.lengths[:, None]].any():
        raise InputError(
            "`origins`: the series have different dates at one step. Give steps, counting from 0."
        )
    return steps

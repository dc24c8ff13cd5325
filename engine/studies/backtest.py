"""Forecasts from past origins, each by a model that was fitted to earlier steps alone.

A piece is one refit, with the origins that use it. Refits start cold, and set their own intervals: the fit's
model and calibration have seen every row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from engine.analysis.accuracy import relative_error
from engine.analysis.applied import Applied
from engine.analysis.baselines import OwnAR, carried_forward
from engine.analysis.conditioning import about_the_end
from engine.analysis.forecasting import interval_ahead
from engine.data.placement import times_at
from engine.data.series import Array, Data, Indices, listed
from engine.errors import FitError, InputError
from engine.methods import Listener, parse_options, run
from engine.options import FitOptions
from engine.prepare.checks import filled_lengths
from engine.result import Notice
from engine.studies.origins import begun, delays_of, known_at, options_for, origins_of, with_only
from engine.studies.records import Backtest, BaselineErrors, Errors, Forecasts, Scores
from engine.studies.requests import BacktestArguments
from engine.studies.table import Outcome, Subject

_BASELINES = ("mean", "last_value", "own_ar")
_CELL_BYTES = 8 * 16 + 4 * 24  # the outcomes, their join and the errors; then four arrays as text
_BLIND = ("calibrate", "max_iterations", "solver")  # their `auto` learns nothing from the values
_WORTH_A_WARNING = 1.02  # the model's error over a baseline's


def check(subject: Subject, arguments: BacktestArguments) -> None:
    plan(subject, arguments)


def memory_needed(subject: Subject, arguments: BacktestArguments) -> int:
    origins, data = sum(map(len, plan(subject, arguments))), subject.data
    steps = arguments.horizon + int(delays_of(data, arguments).max())
    return _CELL_BYTES * origins * len(data.lengths) * steps * len(data.variables)


def plan(subject: Subject, arguments: BacktestArguments) -> list[Indices]:
    origins = origins_of(subject.data, _options(subject, arguments.retune), arguments)
    if (longest := delays_of(subject.data, arguments).max()) >= origins[0]:
        raise InputError(
            f"`delays`: {longest} steps hide all that precede the origin {origins[0]:,}. Start later."
        )
    every = int(arguments.refit) or len(origins)
    return np.split(origins, range(every, len(origins), every))


@np.errstate(over="ignore", invalid="ignore")  # an unstable refit is reported with the result
def run_piece(
    subject: Subject, arguments: BacktestArguments, piece: Indices, progress: Listener | None
) -> Outcome:
    data, horizon, delays = subject.data, arguments.horizon, delays_of(subject.data, arguments)
    training, back = known_at(data, int(piece[0]), delays), int(delays.max())
    columns, n = begun(training), len(data.variables)
    data, training, delays = with_only(data, columns), with_only(training, columns), delays[columns]
    try:
        fit = run(training, options_for(training, _options(subject, arguments.retune)), progress)
    except (InputError, FitError) as error:
        raise type(error)(f"The refit on the steps before {piece[0]:,} failed. {error}") from None
    own_ar, ends = OwnAR.fit(training), filled_lengths(data)
    shape = len(piece), len(data.lengths), back + horizon, len(data.variables)
    model = {name: np.full(shape, np.nan) for name in ("mean", "lower", "upper")}
    baselines = {name: np.full(shape, np.nan) for name in _BASELINES}
    for index, origin in enumerate(piece.tolist()):
        live = np.flatnonzero(ends > origin)
        series = data if len(live) == len(ends) else data.take_series(live)
        known = known_at(series, origin, delays)
        past = Applied(fit.model, known, 0, horizon)
        inputs = past.planned(_inputs(series, origin, arguments) if data.inputs else None)
        ahead = interval_ahead(past, inputs, arguments.level)
        now = about_the_end(past, inputs[:, :0], arguments.level, back) if back else None
        for name, values in model.items():
            values[index, live, back:] = getattr(ahead, name)
            values[index, live, :back] = getattr(now, name, np.nan)
        baselines["mean"][index, live] = own_ar.mean
        baselines["last_value"][index, live] = carried_forward(known, own_ar.mean)[
            known.offsets[1:] - 1, None
        ]
        for delay in np.unique(delays).tolist():  # each variable goes on from its own last step
            own = own_ar.forecast(known.heads(origin - delay), delay + horizon)
            later = baselines["own_ar"][index, :, back - delay :]
            later[live] = np.where(delays == delay, own, later[live])
    for part in (model, baselines) if len(columns) < n else ():
        for name, values in part.items():
            part[name] = np.full((*shape[:3], n), np.nan)
            part[name][..., columns] = values
    return {
        "model": model,
        "baselines": baselines,
        "fitted": columns,
        "converged": bool(fit.diagnostics.converged),
    }


@np.errstate(all="ignore")
def combine(
    subject: Subject, arguments: BacktestArguments, pieces: Sequence[Indices], outcomes: list[Outcome]
) -> Backtest:
    data, origins, delays = subject.data, np.concatenate(pieces), delays_of(subject.data, arguments)
    back, fitted = int(delays.max()), np.zeros((len(pieces), len(data.variables)), dtype=bool)
    for row, outcome in zip(fitted, outcomes, strict=True):
        row[outcome["fitted"]] = True
    fitted = np.repeat(fitted, [len(piece) for piece in pieces], axis=0)

    def scores(first: int, end: int) -> Scores:
        """Of the steps from `first` to before `end`, counted from each origin."""

        def joined(part: str, name: str) -> Array:
            return np.concatenate([each[part][name][:, :, back + first : back + end] for each in outcomes])

        steps = origins[:, None] + np.arange(first, end)
        estimates = {name: joined("model", name) for name in ("mean", "lower", "upper")}
        hidden = np.arange(first, end)[:, None] >= -delays
        live = (filled_lengths(data) > origins[:, None])[:, :, None, None] & fitted[:, None, None]
        actual = np.where(hidden & live, np.stack([_at(data, data.y, each) for each in steps]), np.nan)
        stamps = times_at(data, steps.ravel())
        times = None if stamps is None else stamps.reshape(-1, *steps.shape).swapaxes(0, 1)
        forecasts = Forecasts(times=times, actual=actual, **estimates)
        cells = np.count_nonzero(~np.isnan(actual), axis=(0, 1))
        return Scores(
            horizons=np.arange(first, end) + 1,
            **vars(_errors(forecasts.mean, actual)),
            coverage=((forecasts.lower <= actual) & (actual <= forecasts.upper)).sum(axis=(0, 1)) / cells,
            cells=cells,
            baselines=BaselineErrors(
                **{name: _errors(joined("baselines", name), actual) for name in _BASELINES}
            ),
            forecasts=forecasts,
        )

    ahead = scores(0, arguments.horizon)
    result = Backtest(
        **vars(ahead),
        variables=data.variables,
        origins=origins,
        times=None if ahead.forecasts.times is None else ahead.forecasts.times[:, :, 0].T,
        fitted_steps=np.concatenate([np.full(len(piece), piece[0]) for piece in pieces]),
        level=arguments.level,
        delays=delays,
        nowcast=scores(-back, 0) if back else None,
        warnings=(),
    )
    notices = [*_verdicts(result, outcomes), *_hindsight(subject, arguments)]
    if late := [data.variables[index] for index in np.flatnonzero(~fitted.all(axis=0))]:
        message = f"{listed(late)} had too few values at some refits, which neither use nor forecast it."
        notices.append(Notice("late_variables", message))
    return replace(result, warnings=tuple(notices))


def _options(subject: Subject, retune: list[str]) -> FitOptions:
    if not retune:
        return subject.options
    names, tunable = [name.removesuffix("_") for name in retune], _tunable(subject.options)
    if unknown := [name[:60] for name in names if name not in tunable]:
        raise InputError(f"`retune`: {listed(unknown)} cannot be `auto`. Choose from {listed(tunable, 20)}.")
    return parse_options(subject.options.model_dump() | dict.fromkeys(names, "auto"))


def _tunable(options: FitOptions) -> list[str]:
    fields = type(options).model_fields.items()
    return [field.alias or name for name, field in fields if "'auto'" in repr(field.annotation)]


def _at(data: Data, rows: Array, steps: Indices) -> Array:
    """(N, steps, columns), with NaN past a series' end."""
    within = steps < data.lengths[:, None]
    return np.where(within[:, :, None], rows[np.where(within, data.offsets[:-1, None] + steps, 0)], np.nan)


def _inputs(series: Data, origin: int, arguments: BacktestArguments) -> Array:
    """(N, horizon, inputs). One that is not known holds its latest value, or else its mean before the origin."""
    seen = series.heads(origin + arguments.horizon * (arguments.future_inputs == "recorded"))
    before = series.heads(origin).u
    mean = np.nansum(before, axis=0) / np.maximum(np.count_nonzero(~np.isnan(before), axis=0), 1)
    filled = carried_forward(replace(seen, y=seen.u, variables=seen.inputs), mean)
    steps = np.minimum(origin + np.arange(arguments.horizon), seen.lengths[:, None] - 1)
    return filled[seen.offsets[:-1, None] + steps]


def _errors(forecast: Array, actual: Array) -> Errors:
    scored = ~np.isnan(actual)
    misses, cells = np.where(scored, forecast - actual, 0.0), scored.sum(axis=(0, 1))
    return Errors(
        rmse=np.sqrt(np.square(misses).sum(axis=(0, 1)) / cells),
        mae=np.abs(misses).sum(axis=(0, 1)) / cells,
        bias=misses.sum(axis=(0, 1)) / cells,
    )


def _verdicts(result: Backtest, outcomes: list[Outcome]) -> Iterator[Notice]:
    if not np.isfinite(result.rmse[result.cells > 0]).all():
        yield Notice(
            "forecast_overflows", "A refit is unstable, and its forecast overflows. Lower `horizon`."
        )
    losses = {}
    for name in _BASELINES:
        baseline = getattr(result.baselines, name).rmse
        if (ratio := relative_error(result.rmse, baseline)) > _WORTH_A_WARNING:
            losses[name] = f"{ratio - 1:.0%} above that of `{name}`"
    if losses:
        message = f"Over the variables and horizons, the model's RMSE is {' and '.join(losses.values())}."
        yield Notice("loses_to_baseline", f"{message} Try a simpler model, or forecast with the baseline.")
    if unfinished := sum(not outcome["converged"] for outcome in outcomes):
        message = (
            f"{unfinished} of the {len(outcomes)} refits did not converge. Raise the fit's `max_iterations`."
        )
        yield Notice("not_converged", message)


def _hindsight(subject: Subject, arguments: BacktestArguments) -> Iterator[Notice]:
    """All that a forecast may owe to the steps after its origin."""
    used = _options(subject, arguments.retune).model_dump()
    if held := [
        name for name in _tunable(subject.options) if used[name] not in ("auto", None) and name not in _BLIND
    ]:
        yield Notice(
            "settled_options",
            f"Each refit takes {listed(held, 20)} from the fit. Any that the fit chose for itself has seen the steps "
            "after the origins, which can flatter the model. Name it in `retune` to have each refit choose it.",
        )
    if subject.data.inputs and arguments.future_inputs == "recorded":
        yield Notice(
            "recorded_inputs",
            "Each forecast is given the inputs that followed its origin, and the baselines are not. If those would "
            "not have been known, set `future_inputs` to `held`.",
        )

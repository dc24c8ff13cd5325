"""How well a model predicts some data, beside two baselines that need no model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from engine.analysis.applied import apply
from engine.analysis.arguments import Fitted, ensure_room, whole
from engine.analysis.moments import Moments, quantile
from engine.analysis.records import Accuracy, AccuracyAhead, Baselines, Score
from engine.data.series import Array, Data, Indices, read_only, row_steps
from engine.errors import InputError
from engine.models import Model, mean_at
from engine.numerics.compiled import kernel
from engine.result import Notice

LEVEL = 0.9
HORIZONS = (2, 5, 10)


@np.errstate(all="ignore")
def score(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    horizons: Iterable[int] | None = None,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Score:
    """Score the model on these data. `horizons` are by default those of 2, 5 and 10 that the series allow."""
    applied = apply(fit, x, u, origin)
    kind, model, data = applied.kind, applied.model, applied.data
    given, steps = kind.given_steps(model), row_steps(data.lengths)
    if (reach := data.steps - given) < 1:
        raise InputError(
            f"This model scores series of {given + 1} or more steps. The longest has {data.steps}."
        )
    asked = _horizons(horizons, reach)
    reached = sorted({1, *(horizon for horizon in asked if horizon <= reach)})
    advice = "Score fewer or shorter series, or lower `horizons`."
    ensure_room(
        kind.numbers_needed(model, data, max(reached[-1], 2)),
        4 * (len(asked) + 4) * len(model.variables),
        memory_limit,
        advice,
    )

    def accuracy(moments: Moments, first: int, lead: Indices | int) -> Accuracy:
        interval = applied.interval(moments, LEVEL, lead)
        return _accuracy(applied.observed, steps >= first, interval.mean, interval.upper - interval.mean)

    ahead = {
        horizon: accuracy(moments, given + horizon - 1, horizon)
        for horizon, moments in zip(reached, kind.ahead(model, data, reached), strict=True)
    }
    unknown = np.full(len(model.variables), np.nan)
    unreached = Accuracy(rmse=unknown, fit_percent=unknown, coverage=unknown, cells=0 * ahead[1].cells)
    simulation = accuracy(kind.free_run(model, data), given, steps - given + 1)
    return Score(
        variables=model.variables,
        origin=applied.origin,
        log_likelihood=kind.log_likelihood(model, data),
        skipped_steps=given,
        one_step=ahead[1],
        k_step=tuple(AccuracyAhead(horizon=k, **vars(ahead.get(k, unreached))) for k in asked),
        simulation=simulation,
        baselines=_baselines(model, data, steps, given),
        warnings=(*applied.notices, *_shortfalls(asked, reach, simulation)),
    )


def _horizons(horizons: Iterable[int] | None, reach: int) -> list[int]:
    if horizons is None:
        return [horizon for horizon in HORIZONS if horizon <= reach]
    if not isinstance(horizons, Iterable):
        raise InputError("`horizons` must be a list of whole numbers, such as [2, 5].")
    return [whole("horizons", horizon, 1) for horizon in horizons]


def _shortfalls(horizons: list[int], reach: int, simulation: Accuracy) -> list[Notice]:
    notices = []
    if max(horizons, default=0) > reach:
        message = f"These series are too short to score more than {reach} steps ahead."
        notices.append(Notice("horizon_too_long", message))
    if not np.isfinite(simulation.rmse[simulation.cells > 0]).all():
        message = "The free run overflows, as the model is unstable. Judge it by `one_step` and `k_step`."
        notices.append(Notice("simulation_overflows", message))
    return notices


def _baselines(model: Model, data: Data, steps: Indices, given: int) -> Baselines:
    def accuracy(guess: Array) -> Accuracy:
        spread = _accuracy(data, steps >= given, guess, np.zeros(len(model.variables))).rmse
        return _accuracy(data, steps >= given, guess, quantile(LEVEL) * spread)

    mean, latest = mean_at(model.mean, steps), data.y
    if data.missing_y.any():
        missing, rows = np.isnan(data.y), np.arange(len(steps))[:, None]
        source = np.maximum.accumulate(np.where(missing & (steps > 0)[:, None], 0, rows), axis=0)
        latest = np.take_along_axis(data.y, source, axis=0)
    before = np.roll(latest, 1, axis=0)
    return Baselines(accuracy(mean), accuracy(np.where(np.isnan(before), mean, before)))


def _accuracy(data: Data, scored: np.ndarray, mean: Array, margin: Array) -> Accuracy:
    """`mean` and `margin` are (rows, n), or (n,) for all rows alike."""
    mean, margin = read_only(np.atleast_2d(mean)), read_only(np.atleast_2d(margin))
    cells, missed, covered, sums, squares, _ = _tally(data.y, scored, mean, margin)
    variation = squares - sums * sums / cells
    finite = np.where(np.isfinite(missed), 1.0, np.nan)
    return Accuracy(
        rmse=np.sqrt(missed / cells) * finite,
        fit_percent=np.where(variation > 0, 100 * (1 - np.sqrt(missed / variation)), np.nan) * finite,
        coverage=covered / cells * finite,
        cells=cells.astype(np.int64),
    )


@kernel
def _tally(y: Array, scored: np.ndarray, mean: Array, margin: Array) -> Array:
    """By column: cells, squared errors, cells within the margin, and sums and squares about the first."""
    totals = np.zeros((6, y.shape[1]))
    cells, missed, covered, sums, squares, first = (
        totals[0],
        totals[1],
        totals[2],
        totals[3],
        totals[4],
        totals[5],
    )
    for row in range(len(y)):
        guess, width = mean[min(row, len(mean) - 1)], margin[min(row, len(margin) - 1)]
        for column in range(y.shape[1] if scored[row] else 0):
            value = y[row, column]
            if not np.isnan(value):
                if cells[column] == 0:
                    first[column] = value
                error, shifted = value - guess[column], value - first[column]
                cells[column] += 1
                missed[column] += error * error
                covered[column] += abs(error) <= width[column]
                sums[column] += shifted
                squares[column] += shifted * shifted
    return totals

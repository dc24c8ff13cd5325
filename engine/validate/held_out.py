"""Scoring a model on the rows that a split kept from it, beside the baselines."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.accuracy import relative_error
from engine.analysis.applied import Applied
from engine.analysis.moments import Moments
from engine.analysis.scoring import Scorer
from engine.data.series import Array, Data, row_steps
from engine.errors import FitError, FitTimeoutError, InputError
from engine.models import Model, TimeVariantModel
from engine.prepare import Prepared
from engine.prepare.returning import with_likelihood
from engine.result import Fit, Notice
from engine.scores import Validation
from engine.validate.calibration import by_held_out_rows, expected, squares_of
from engine.validate.fitted_rows import with_checks
from engine.validate.precedent import Precedent
from engine.validate.slow import for_slow_series
from engine.validate.splits import Split, own_split

# A filter forgets what lies further back than this, so a long record is not filtered from its beginning.
_HISTORY = 2000
# Very many channels locate the state at once, and the baselines look back less than this.
_HISTORY_CELLS, _LEAST_HISTORY = 400_000, 32
_BASELINES = {
    "mean": "the mean",
    "last_value": "the last value",
    "own_ar": "each variable's own autoregression",
}
_LEAST_LOSS = 0.02


def validated(
    fit: Fit[Any], prepared: Prepared, refit: Callable[[Data], Fit[Any]] | None, like: Precedent | None = None
) -> Fit[Any]:
    """Calibrate and check a family's fit. `refit` fits its settled options to a part of the data."""
    fit = _of_levels(fit, prepared)
    if like is not None and like.validation is not None and like.stands_for(fit, prepared.observed):
        return with_checks(_reported(like.lent_to(fit), like.validation), prepared, calibrated=True)
    return for_slow_series(_calibrated(fit, prepared, refit), prepared)


@np.errstate(all="ignore")
def _of_levels(fit: Fit[Any], prepared: Prepared) -> Fit[Any]:
    """With the likelihood that a score gives. A family's lacks what the levels say across a gap, and any drift."""
    lag_filter, data = prepared.record.filter, prepared.observed
    if lag_filter is None or prepared.weights is not None:
        return fit
    if lag_filter.chance_drift is None and not data.missing_y.any() and not prepared.record.tails:
        return fit
    if prepared.record.tails is not None:
        data = replace(data, y=np.where(np.isnan(prepared.unfiltered.y), np.nan, data.y))
    exact = Applied(fit.model, data, 0).log_likelihood()
    return with_likelihood(fit, exact, prepared.rows) if np.isfinite(exact) else fit


def _calibrated(fit: Fit[Any], prepared: Prepared, refit: Callable[[Data], Fit[Any]] | None) -> Fit[Any]:
    wanted = fit.diagnostics.path is not None if fit.options.calibrate == "auto" else fit.options.calibrate
    fit = expected(replace(fit, options=fit.options.model_copy(update={"calibrate": wanted})))
    if wanted and refit and (split := own_split(prepared.observed, fit.options.unit)) is not None:
        try:
            validation, squares = _judge(
                expected(refit(split.training)).model, split, _steady_until(fit, split)
            )
        except FitTimeoutError:
            raise
        except (InputError, FitError):  # the rest of the data are too few for these options
            return with_checks(fit, prepared, calibrated=False)
        fit = _reported(fit, validation)
        estimated = fit.diagnostics.parameter_share is not None
        if estimated and (calibrated := by_held_out_rows(fit, squares, one_stretch=split.start > 0)):
            return with_checks(calibrated, prepared, calibrated=True)
    return with_checks(fit, prepared, calibrated=False)


def scored_on(fit: Fit[Any], split: Split) -> Fit[Any]:
    """A fit to the training part, with its validation on the rest. Those rows change nothing else in it."""
    try:
        return _reported(fit, _judge(fit.model, split, 0)[0])
    except InputError as error:
        raise InputError(f"`holdout` leaves too little to score. {error}") from None


@np.errstate(all="ignore")
def _judge(model: Model, split: Split, until: int) -> tuple[Validation, dict[int, Array]]:
    """The validation, and the calibration's squares over the held-out steps before `until`."""
    history = min(_HISTORY, max(_HISTORY_CELLS // len(model.variables), _LEAST_HISTORY))
    history += model.preparation.lead if model.preparation else 0
    history += model.layout.reach if isinstance(model, TimeVariantModel) else 0
    origin = max(split.start - history, 0)
    applied = Applied(model, split.tested.from_step(origin) if origin else split.tested, origin)
    wanted, squares = row_steps(applied.data.lengths) + origin < until, {}

    def collect(horizon: int, moments: Moments, scored: np.ndarray) -> None:
        squares[horizon] = squares_of(applied.data, moments, model.inflation, horizon, scored & wanted)

    scorer = Scorer(applied, split.start - origin)
    one_step, k_step = scorer.ahead(scorer.horizons(None), collect)
    baselines = scorer.baselines(split.training)
    ratios = {name: relative_error(one_step.rmse, getattr(baselines, name).rmse) for name in _BASELINES}
    best = max(ratios, key=lambda name: np.nan_to_num(ratios[name]))
    validation = Validation(
        rows=split.rows,
        held_out=split.description,
        one_step=one_step,
        k_step=k_step,
        simulation=scorer.simulation(),
        baselines=baselines,
        best_baseline=best,
        steps=split.tested.steps,
        relative_error=ratios[best],
    )
    return validation, squares


def _steady_until(fit: Fit[Any], split: Split) -> int:
    """A change that the fit follows and the refit never saw leaves no held-out error that speaks for the fit.

    Those after it are the refit's own fault, and those before it belong to dynamics that have ended.
    """
    changes = fit.diagnostics.change_points if split.start and len(fit.model.A) > 1 else None
    return 0 if any(each.step >= split.start for each in changes or ()) else split.tested.steps


def _reported(fit: Fit[Any], validation: Validation) -> Fit[Any]:
    notices = [notice for notice in fit.diagnostics.warnings if notice.code != "loses_to_baseline"]
    # Two predictors' RMSEs on r rows differ by one standard error when they are 2 / r apart.
    if (loss := validation.relative_error - 1) > max(_LEAST_LOSS, 2 / validation.rows):
        size = f"{loss:.0%} larger than" if loss < 2 else f"{loss + 1:.3g} times"
        message = (
            f"On {validation.held_out}, which were not fitted, the one-step errors are {size} those of "
            f"{_BASELINES[validation.best_baseline]}. Do not forecast with this model. Leave more options on "
            "`auto`, or try another `method`."
        )
        notices.append(Notice("loses_to_baseline", message))
    return replace(fit, diagnostics=replace(fit.diagnostics, validation=validation, warnings=tuple(notices)))

"""The checks that every fit gets, whatever its method, and their full versions on request."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.applied import apply
from engine.analysis.arguments import Fitted, ensure_room, whole
from engine.analysis.calibration import inflation_ahead
from engine.analysis.kinds import kind_of
from engine.analysis.moments import Moments
from engine.analysis.records import Diagnosis
from engine.analysis.residuals import Examined, examine, portmanteau
from engine.analysis.sampling import evenly
from engine.analysis.stability import instability, spectrum
from engine.data.series import Data, row_steps
from engine.models import TimeVariantModel
from engine.numerics.kalman.autoregression import Stretches
from engine.result import Fit

LAGS = 10
# The sample that comes with a fit: this many cells, or this share of larger data, within these bounds.
_CELLS, _SHARE, _FEWEST_ROWS, _MOST_ROWS, _MOST_VARIABLES = 4096, 1 / 64, 128, 2048, 500
_CHEAP_POLES, _ROWS_FOR_A_POLE = 32, 200
# With this many transitions for each regressor, a matrix's own error hardly shows in the intervals.
_AMPLE = 20
# Errors go together if each one's squared correlations with the others add up to this much beyond chance.
_CORRELATED = 0.25


@np.errstate(all="ignore")
def with_diagnostics(fit: Fit[Any], data: Data) -> Fit[Any]:
    """Add stability, the information criteria and tests of a sample of the errors to a family's fit."""
    model, kind, n = fit.model, kind_of(fit.model), len(data.variables)
    if isinstance(model, TimeVariantModel):
        model = replace(model, steps=data.steps)
    # The eigenvalues of a large matrix cost as much as least squares on a few hundred rows for each.
    size, direct = model.A.shape[-1], fit.diagnostics.stop_reason == "direct"
    with_poles = not direct or size <= _CHEAP_POLES or len(data.y) >= _ROWS_FOR_A_POLE * size
    found = spectrum(model, data.steps, complete=False, with_poles=with_poles)
    given, columns = kind.given_steps(model), evenly(n, _MOST_VARIABLES)
    rows = min(max(_CELLS // n, int(len(data.y) * _SHARE), _FEWEST_ROWS), _MOST_ROWS)
    stretches = kind.sample(model, data, rows)
    predicted = kind.one_step(model, data, stretches, columns, quick=True)
    examined = examine(model, data, stretches, columns, predicted, given, LAGS)
    if _may_grow_wrongly(fit, data, stretches, predicted, examined):
        model = replace(model, inflation_ahead=inflation_ahead(model, data, _is_shrunk(fit)))

    own = fit.diagnostics.warnings
    codes, added = {notice.code for notice in own}, (*instability(found, data.steps), *examined.warnings)
    free, deviance = fit.diagnostics.free_parameters, -2 * fit.loss.log_likelihood
    diagnostics = replace(
        fit.diagnostics,
        spectral_radius=found.radius,
        poles=found.poles,
        stability=found.stability,
        residuals=examined.residuals,
        aic=None if free is None else deviance + 2 * free,
        bic=None if free is None else deviance + math.log(_explained_steps(model, data)) * free,
        warnings=(*own, *(notice for notice in added if notice.code not in codes)),
    )
    return Fit(model, fit.loss, diagnostics, fit.options)


@np.errstate(all="ignore")
def diagnose(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    lags: int = LAGS,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Diagnosis:
    """Test every one-step error on these data, at up to `lags` lags, and give each matrix's radius."""
    lags, applied = whole("lags", lags, 1, 10_000), apply(fit, x, u, origin)
    kind, model, data = applied.kind, applied.model, applied.data
    ensure_room(
        kind.numbers_needed(model, data, 1),
        (lags + 6) * len(model.variables),
        memory_limit,
        "Use fewer or shorter series.",
    )
    given, predicted = kind.given_steps(model), next(kind.ahead(model, data, [1]))
    columns = np.arange(len(model.variables))
    examined = examine(model, data, Stretches.whole(data), columns, predicted, given, lags)
    steps = getattr(applied.fitted, "steps", None) or data.steps
    found = spectrum(applied.fitted, steps, complete=True)
    return Diagnosis(
        origin=applied.origin,
        residuals=examined.residuals,
        portmanteau=portmanteau(model, data, predicted, given, examined.residuals.lags),
        spectral_radius=found.radius,
        poles=found.poles,
        stability=found.stability,
        warnings=(*applied.notices, *instability(found, steps), *examined.warnings),
    )


def _may_grow_wrongly(
    fit: Fit[Any], data: Data, stretches: Stretches, predicted: Moments, examined: Examined
) -> bool:
    """Whether there is cause to doubt the model's variances beyond one step. Checking them takes time."""
    model, precision = fit.model, getattr(fit.options, "precision", None)
    patterned = any(notice.code == "autocorrelated_residuals" for notice in examined.warnings)
    if not isinstance(model, TimeVariantModel):
        return patterned
    count, n, size = model.A.shape
    ordinary_var = count == 1 and not _is_shrunk(fit)
    if ordinary_var or precision not in ("diagonal", "full"):
        return False
    if patterned or len(data.y) < _AMPLE * count * size:
        return True
    if precision == "full" or n > _MOST_VARIABLES:
        return False
    errors = (data.y[stretches.every_row] - predicted.mean)[row_steps(stretches.lengths) >= model.lags]
    errors[np.isnan(errors)] = 0.0
    errors /= np.sqrt(np.einsum("ij,ij->j", errors, errors)) + 1e-300
    products = errors.T @ errors
    return bool(np.vdot(products, products) / n - 1 > _CORRELATED + 2 * n / max(len(errors), 1))


def _is_shrunk(fit: Fit[Any]) -> bool:
    return bool(getattr(fit.options, "lambda_", 0))


def _explained_steps(model: Any, data: Data) -> int:
    """The steps that the likelihood covers."""
    if isinstance(model, TimeVariantModel) and model.first_step == "given":
        return max(1, len(data.y) - int(np.minimum(data.lengths, model.lags).sum()))
    return len(data.y)

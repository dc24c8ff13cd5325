"""The checks that every fit gets on a sample of its own rows, which cost no refit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.applied import Applied
from engine.analysis.diagnostics import LAGS
from engine.analysis.kinds import kind_of
from engine.analysis.residuals import examine
from engine.analysis.sampling import evenly
from engine.analysis.stability import instability, spectrum
from engine.analysis.uncertainty import experiment_of
from engine.data.series import Array, Data, row_steps
from engine.data.weights import Weights
from engine.models import Model, StateSpaceModel, TimeVariantModel
from engine.prepare import Prepared
from engine.prepare.returning import as_family_model
from engine.result import Fit
from engine.validate.calibration import by_fitted_rows, squares_of

# The sample that comes with a fit: this many cells, or this share of larger data, within these bounds.
_CELLS, _SHARE, _FEWEST_ROWS, _MOST_ROWS, _MOST_VARIABLES = 4096, 1 / 64, 128, 2048, 500
_CHEAP_POLES, _ROWS_FOR_A_POLE = 32, 200
# With this many transitions for each regressor, a matrix's own error hardly shows in the intervals.
_AMPLE = 20
# Errors go together if each one's squared correlations with the others add up to this much beyond chance.
_CORRELATED = 0.25
_HORIZONS = [1, 2, 4, 8]
_ROWS, _MOST_NUMBERS = (4096, 2048, 1024, 512, 256, 128), 1 << 22
# Carrying variances through a matrix costs the cube of its size.
_WORK, _FEWEST_MATRICES = 1e7, 12


@np.errstate(all="ignore")
def with_checks(fit: Fit[Any], prepared: Prepared, calibrated: bool) -> Fit[Any]:
    """Add stability, the information criteria and tests of the errors, and calibrate unless that is done."""
    data, weights, n = prepared.data, prepared.weights, len(fit.model.variables)
    applied = Applied(replace(as_family_model(fit.model), preparation=None), data, 0)
    kind, model = applied.kind, applied.model
    # The eigenvalues of a large matrix cost as much as least squares on a few hundred rows for each.
    size, direct = model.A.shape[-1], fit.diagnostics.stop_reason == "direct"
    with_poles = not direct or size <= _CHEAP_POLES or len(data.y) >= _ROWS_FOR_A_POLE * size
    found = spectrum(fit.model, prepared.observed.steps, complete=False, with_poles=with_poles)
    given, columns = kind.given_steps(model), evenly(n, _MOST_VARIABLES)
    rows = min(max(_CELLS // n, int(len(data.y) * _SHARE), _FEWEST_ROWS), _MOST_ROWS)
    stretches = kind.sample(model, applied.data, rows)
    predicted = kind.one_step(model, applied.data, stretches, columns, quick=True)
    examined = examine(model, applied.data, stretches, columns, predicted, given, LAGS)

    def errors() -> Array:
        return (applied.data.y[stretches.every_row] - predicted.mean)[row_steps(stretches.lengths) >= given]

    patterned = any(notice.code == "autocorrelated_residuals" for notice in examined.warnings)
    if not calibrated and _may_grow_wrongly(fit, data, patterned, errors):
        fit = _calibrated_ahead(fit, prepared.observed)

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
        bic=None if free is None else deviance + math.log(_explained_steps(model, data, weights)) * free,
        warnings=(*own, *(notice for notice in added if notice.code not in codes)),
    )
    if isinstance(model, StateSpaceModel):
        return replace(
            fit, model=replace(fit.model, experiment=experiment_of(model, data)), diagnostics=diagnostics
        )
    return replace(fit, diagnostics=diagnostics)


def _may_grow_wrongly(fit: Fit[Any], data: Data, patterned: bool, errors: Callable[[], Array]) -> bool:
    """Whether there is cause to doubt the model's variances beyond one step. Checking them takes time."""
    if not isinstance(fit.model, TimeVariantModel):
        return patterned
    count, n, size = fit.model.A.shape
    ordinary_var = count == 1 and not fit.loss.penalty
    if ordinary_var or fit.diagnostics.parameter_share is None:
        return False
    if patterned or len(data.y) < _AMPLE * count * size:
        return True
    if np.count_nonzero(fit.model.precision) > n or n > _MOST_VARIABLES:
        return False
    unit = np.nan_to_num(errors())
    unit /= np.sqrt(np.einsum("ij,ij->j", unit, unit)) + 1e-300
    products = unit.T @ unit
    return bool(np.vdot(products, products) / n - 1 > _CORRELATED + 2 * n / max(len(unit), 1))


def _calibrated_ahead(fit: Fit[Any], data: Data) -> Fit[Any]:
    if (sample := _sample(fit.model, data)) is None:
        return fit
    applied = Applied(fit.model, sample, 0)
    lead = row_steps(sample.lengths) - applied.kind.given_steps(applied.model) + 1
    horizons = [horizon for horizon in _HORIZONS if horizon <= lead.max()] or [1]
    ahead = zip(horizons, applied.kind.ahead(applied.model, applied.data, horizons), strict=True)
    squares = {
        h: squares_of(applied.data, moments, fit.model.inflation, h, lead >= h) for h, moments in ahead
    }
    return by_fitted_rows(fit, squares, shrunk=fit.loss.penalty > 0)


def _sample(model: Model, data: Data) -> Data | None:
    """The beginnings of some series, chosen by their content and not by their order. None if too few fit."""
    if isinstance(model, TimeVariantModel):
        matrices = max(int(_WORK / model.A.shape[2] ** 3), _FEWEST_MATRICES)
        if matrices < len(model.starts):
            data = data.heads(int(model.starts[matrices]) + 1)
    order = np.lexsort((data.y[data.offsets[:-1], 0], data.y[data.offsets[1:] - 1, 0], -data.lengths))
    for rows in _ROWS:
        if min(rows, len(data.y)) * len(model.variables) > _MOST_NUMBERS:
            continue
        series = np.sort(order[evenly(len(order), max(1, rows * len(order) // len(data.y)))])
        part = data.take_series(series).heads(rows)
        if kind_of(model).numbers_needed(model, part, _HORIZONS[-1]) <= _MOST_NUMBERS:
            return part
    return None


def _explained_steps(model: Model, data: Data, weights: Weights | None) -> float:
    """The steps that the likelihood covers."""
    given = model.lags if isinstance(model, TimeVariantModel) and model.first_step == "given" else 0
    if weights is not None:
        return max(1, float(weights.rows[row_steps(data.lengths) >= given].sum()))
    return max(1, len(data.y) - int(np.minimum(data.lengths, given).sum()))

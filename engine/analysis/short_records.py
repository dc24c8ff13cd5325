"""What the error in a model's own parameters adds to its forecasts.

The calibration already allows for that error on average, one step ahead. On a short record it also grows with the
horizon, and with the distance of the forecast from the fitted rows. The two are estimates of one variance, so an
interval takes the larger and never their product.
"""

import numpy as np
from scipy import special

from engine.analysis.applied import Applied, responded, unit_impulses
from engine.analysis.coefficients import Coefficients, inverse_root
from engine.analysis.kinds import kind_of
from engine.analysis.moments import Moments, centred_inputs, quantile
from engine.analysis.sampling import evenly
from engine.analysis.uncertainty import standard_errors
from engine.data.series import Array
from engine.errors import InputError
from engine.models import StateSpaceModel, TimeVariantModel, mean_at

# A record is short if it has fewer rows than this, or parameters for over this share of them.
_FEW_ROWS, _LARGE_SHARE = 150, 0.05
_PROBES = (
    128  # up to this many parameters, their effect is exact; beyond, it is sampled by as many directions
)
_MOST_SERIES, _MOST_STEPS, _LATEST_ROWS = 8, 1000, 100


def widening(past: Applied, moments: Moments, inputs: Array, level: float, asked: bool | str) -> Array:
    """(N, horizon, n) by which to multiply a kind's forecast variances, before the calibration."""
    model, shape = past.fitted, (*inputs.shape[:2], len(past.fitted.variables))
    calibration = model.inflation * np.ones((past.horizon, 1))
    if model.inflation_ahead is not None:
        calibration *= model.inflation_ahead.take(np.arange(past.horizon), mode="clip")[:, None]
    sums = model.sums if isinstance(model, TimeVariantModel) else None
    known = Coefficients(model, sums) if isinstance(model, TimeVariantModel) and sums else None
    if asked == "auto" and not (known and _is_short(known)):
        return np.ones(shape)
    unbiased, tails = np.ones(shape[2]), np.ones(shape[2])
    if known and not known.sums.noise_is_given:
        unbiased = known.noise.diagonal() * model.scale**2 / np.linalg.inv(known.model.precision).diagonal()
        tails = (special.stdtrit(np.maximum(known.freedom, 3), (1 + level) / 2) / quantile(level)) ** 2
    if asked is False:
        return np.broadcast_to(unbiased / calibration, shape)
    chosen, horizon = evenly(shape[0], _MOST_SERIES), min(past.horizon, _MOST_STEPS)
    some, inputs = (
        Applied(model, past.observed.take_series(chosen), past.origin, horizon),
        inputs[chosen, :horizon],
    )
    added = _added_variance(known, some, inputs) if known else _added_by_states(some, inputs)
    added = np.nan_to_num(added / moments.variance.reshape(shape)[chosen, :horizon], posinf=0)
    added = added.take(np.arange(past.horizon), axis=1, mode="clip")
    needed = (unbiased + (added if len(chosen) == shape[0] else added.mean(axis=0))) * tails
    return np.broadcast_to(np.maximum(needed / calibration, 1), shape)


def _added_by_states(past: Applied, inputs: Array) -> Array:
    """(N, horizon, n), by the delta method. The filter is run anew for each parameter, on the latest rows."""
    skipped = max(int(past.observed.lengths.min()) - past.lead - _LATEST_ROWS, 0)
    model, data = Applied(
        past.fitted, past.observed.from_step(skipped), past.origin + skipped, past.horizon
    ).inner

    def forecast(moved: StateSpaceModel) -> Array:
        mean = kind_of(moved).forecast(moved, data, inputs).mean.reshape(*inputs.shape[:2], -1)
        return responded(past.fitted, np.moveaxis(mean, 0, 2))

    errors = (
        standard_errors(model, forecast, with_noise=False) if isinstance(model, StateSpaceModel) else None
    )
    if errors is None:
        raise InputError(
            "`parameter_uncertainty` cannot be true: this model has too many parameters, or was stored without "
            "what that needs. Leave it on `auto`, whose calibration allows for them on average."
        )
    return (np.moveaxis(errors, 2, 0) * unit_impulses(past.fitted)) ** 2


def _is_short(coefficients: Coefficients) -> bool:
    """Where matrices change, the calibration has measured their errors at every horizon."""
    sums = coefficients.sums
    few = sums.rows < _FEW_ROWS or (sums.parameters > _LARGE_SHARE * sums.observed).any()
    return bool(few and coefficients.regimes[-1] == 0 and not sums.noise_is_given)


def _added_variance(coefficients: Coefficients, past: Applied, inputs: Array) -> Array:
    """(N, horizon, n). To first order, an error δW moves each step by δW z, and the model carries that on."""
    model, (count, horizon, _) = coefficients.model, inputs.shape
    n, random = len(model.variables), np.random.default_rng(0)
    z = _regressors(coefficients, past, inputs)
    steps = past.origin + past.observed.lengths[:, None] - 1 + np.arange(horizon)
    matrices = model.in_force(steps)
    regimes = np.unique(coefficients.regimes[matrices])
    total = len(regimes) * n * z.shape[2]
    probes = (
        np.eye(total) if total <= _PROBES else random.choice([-1, 1], (_PROBES, total)) / np.sqrt(_PROBES)
    )
    moves = np.empty((horizon, n, count, len(probes)))
    for regime, directions in zip(regimes, np.split(probes, len(regimes), axis=1), strict=True):
        errors = _errors(coefficients, regime, directions.reshape(len(probes), n, -1))
        series, ahead = np.nonzero(coefficients.regimes[matrices] == regime)
        moves[ahead, :, series] = (errors @ z[series, ahead].T).T
    for step in range(1, horizon):
        reach = min(step, model.lags)
        state = moves[step - reach : step][::-1].reshape(reach * n, count, -1).swapaxes(0, 1)
        moves[step] += (coefficients.weights[matrices[:, step], :, : reach * n] @ state).swapaxes(0, 1)
        for weights, lag in zip(model.own_weights.T, model.memory_lags, strict=True):
            if lag <= step:
                moves[step] += weights[:, None, None] * moves[step - lag]
    squares = np.square(responded(model, moves)).sum(axis=3)
    return squares.transpose(2, 0, 1) * (model.scale * unit_impulses(model)) ** 2


def _regressors(coefficients: Coefficients, past: Applied, inputs: Array) -> Array:
    """(N, horizon, m + 1) along the forecast, in the units of the fit. A missing cell is at its mean."""
    model, data = past.inner
    assert isinstance(model, TimeVariantModel)
    means = kind_of(model).forecast(model, data, inputs).mean.reshape(*inputs.shape[:2], -1)
    units, found = coefficients.sums.units[0] / model.scale[0], []
    for series, (end, length) in enumerate(zip(data.offsets[1:], data.lengths, strict=True)):
        kept = min(length, max(model.layout.reach, *model.input_lags, 1))
        y, u = (
            np.vstack([data.y[end - kept : end], means[series]]),
            np.vstack([data.u[end - kept : end], inputs[series]]),
        )
        y = np.nan_to_num(y - mean_at(model.mean, length - kept + np.arange(len(y))))
        rows = np.arange(kept, len(y))
        found.append(model.layout.regressors(y, centred_inputs(model, u), rows, rows)[0] * units)
    return np.pad(found, [(0, 0), (0, 0), (0, 1)], constant_values=1)


def _errors(coefficients: Coefficients, regime: int, directions: Array) -> Array:
    """(probes, n, m + 1) δW. Each equation errs as least squares would on the regressors that it uses."""
    m = coefficients.sums.width
    gram, errors = coefficients.moments_of(regime)[: m + 1, : m + 1], coefficients.noise_root @ directions
    supports = coefficients.weights[coefficients.regimes.searchsorted(regime)] != 0
    supports[:, m] = supports[:, m].any()
    distinct, owner = np.unique(supports, axis=0, return_inverse=True)
    for index, used in enumerate(distinct):
        root, whole = inverse_root(gram[np.ix_(used, used)]), np.zeros((m + 1, m + 1))
        # The symmetric root, so that equations which share regressors err together as their noises do.
        left, sizes, _ = np.linalg.svd(root, full_matrices=False)
        whole[np.ix_(used, used)] = (left * sizes) @ left.T
        errors[:, owner == index] = errors[:, owner == index] @ whole
    return errors

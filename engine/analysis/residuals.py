"""Tests of a model's one-step errors, and the warnings that follow from them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from engine.analysis.input_residuals import against_inputs
from engine.analysis.moments import Moments
from engine.analysis.records import Portmanteau
from engine.data.series import Array, Data, Indices, listed, read_only, row_steps
from engine.data.stretches import Stretches
from engine.models import Model, TimeVariantModel
from engine.numerics.compiled import kernel
from engine.numerics.dead_time import unfolded
from engine.result import Notice, Residuals

# A warning needs a fault that is both sure and large, since a huge sample makes any trifle sure.
_FALSE_ALARMS = 1e-5  # over all variables
_LARGE_CORRELATION = 0.2
_LARGE_SKEWNESS, _LARGE_KURTOSIS = 1.0, 3.0
_ROUNDING = 1e-10  # errors with a smaller share of the variance are the arithmetic's, not the model's
_FEWEST_ERRORS = 8
_MOST_JOINT_VARIABLES = 200

# The rows of the kernel's table.
_R_SQUARED, _RMSE, _SKEWNESS, _KURTOSIS, _JARQUE_BERA, _LJUNG_BOX, _DEGREES, _STRONGEST, _LAG_ONE = range(9)


@dataclass(frozen=True)
class Examined:
    residuals: Residuals
    warnings: tuple[Notice, ...]


def examine(
    model: Model,
    data: Data,
    stretches: Stretches,
    columns: Indices,
    predicted: Moments,
    given: int,
    lags: int,
) -> Examined:
    """Test the errors of `predicted`, past the first `given` rows of each stretch, at up to `lags` lags."""
    table, steps, lags = _statistics(
        data.y,
        stretches.table,
        columns,
        read_only(predicted.mean),
        read_only(predicted.variance),
        read_only(model.mean.reshape(-1, len(model.variables))),
        given,
        lags,
    )
    every = len(columns) == len(model.variables)
    residuals = Residuals(
        variables=model.variables if every else tuple(model.variables[index] for index in columns),
        steps=steps,
        sampled=len(predicted.mean) < len(data.y) or not every,
        lags=lags,
        r_squared=table[_R_SQUARED],
        rmse=table[_RMSE],
        autocorrelation=table[_LAG_ONE:],
        whiteness_p=chdtrc(table[_DEGREES], table[_LJUNG_BOX]),
        skewness=table[_SKEWNESS],
        excess_kurtosis=table[_KURTOSIS],
        normality_p=np.exp(table[_JARQUE_BERA] / -2),
    )
    notices = _warnings(model, residuals, table[_STRONGEST])
    if not model.inputs or steps < _FEWEST_ERRORS:
        return Examined(residuals, notices)
    rows = (
        stretches.every_row
        if len(stretches.rows) > 1
        else slice(stretches.rows[0], stretches.rows[0] + len(predicted.mean))
    )
    errors = (data.y[rows] if every else data.y[rows][:, columns]) - predicted.mean
    # Where n4sid has left out D, a controller may be answering each error within its step.
    first = int(not isinstance(model, TimeVariantModel) and model.delay is not None and not np.any(model.D))
    reach = range(first, 1 + max(lags, min(data.steps // 10, int(stretches.lengths.max()) // 4)))
    errors /= np.sqrt(predicted.variance)
    residuals, further = against_inputs(
        residuals, errors, data.u[rows], stretches.lengths, given, reach, model.inputs
    )
    return Examined(residuals, notices + further)


def portmanteau(model: Model, data: Data, predicted: Moments, given: int, lags: int) -> Portmanteau | None:
    """Over the rows with no gap. None where those are too few, or the variables too many or collinear."""
    n = len(model.variables)
    degrees = n * n * lags - _dynamic_parameters(model)
    if n > _MOST_JOINT_VARIABLES or degrees < 1:
        return None
    errors, steps = (data.y - predicted.mean) / np.sqrt(predicted.variance), row_steps(data.lengths)
    usable = (steps >= given) & np.isfinite(errors).all(axis=1)
    if (count := np.count_nonzero(usable)) < 5 * n:
        return None
    errors = np.where(usable[:, None], errors - errors[usable].mean(axis=0), 0.0)
    variances, axes = np.linalg.eigh(errors.T @ errors)
    if not variances[0] > 1e-12 * variances[-1]:
        return None
    white, statistic = errors @ (axes / np.sqrt(variances)), 0.0
    for lag in range(1, lags + 1):
        paired = usable[lag:] & usable[:-lag] & (steps[lag:] >= lag)
        correlations = (white[lag:] * paired[:, None]).T @ white[:-lag]
        statistic += float(count**2 * np.sum(correlations**2) / max(np.count_nonzero(paired), 1))
    return Portmanteau(statistic, degrees, float(chdtrc(degrees, statistic)))


def _dynamic_parameters(model: Model) -> int:
    if isinstance(model, TimeVariantModel):
        return int(np.count_nonzero(model.A)) // len(model.A)
    return 2 * unfolded(model).C.size


def _warnings(model: Model, residuals: Residuals, strongest: Array) -> tuple[Notice, ...]:
    sure = _FALSE_ALARMS / len(strongest)
    if np.fmin.reduce(np.fmin(residuals.whiteness_p, residuals.normality_p)) >= sure:
        return ()
    real = residuals.r_squared < 1 - _ROUNDING
    patterned = real & (residuals.whiteness_p < sure) & (strongest > _LARGE_CORRELATION)
    lopsided = (np.abs(residuals.skewness) > _LARGE_SKEWNESS) | (residuals.excess_kurtosis > _LARGE_KURTOSIS)
    # The Jarque-Bera statistic nears its limit slowly, so its p-values overstate by about this much.
    lopsided &= real & (residuals.normality_p < sure**4)
    notices = []
    if patterned.any():
        remedy = "`lags`" if isinstance(model, TimeVariantModel) else "`states`"
        message = (
            f"The errors of {_names(residuals, patterned)} follow a pattern in time (a correlation of up to "
            f"{strongest[patterned].max():.2f}), so the model misses some of the dynamics. Try more "
            f"{remedy}, or add what drives the system to `inputs`."
        )
        notices.append(Notice("autocorrelated_residuals", message))
    if lopsided.any():
        message = (
            f"The errors of {_names(residuals, lopsided)} are far from Gaussian, so intervals may mislead. "
            "Look for outliers and for codes that mean missing, or fit the logarithm of a positive variable."
        )
        notices.append(Notice("non_gaussian_residuals", message))
    return tuple(notices)


def _names(residuals: Residuals, flagged: np.ndarray) -> str:
    return listed([residuals.variables[index] for index in np.flatnonzero(flagged)], 5)


@kernel
def _statistics(
    y: Array,
    stretches: Indices,
    columns: Indices,
    mean: Array,
    variance: Array,
    centre: Array,
    given: int,
    lags: int,
) -> tuple[Array, int, int]:
    """The table of statistics, and the steps and lags that it rests on."""
    steps, longest, used = 0, 0, 0
    for length in stretches[2]:
        steps += max(length - given, 0)
        longest = max(longest, length - given)
        used += length > given
    lags = max(min(lags, longest - 1, steps // 5), 0)
    table = np.full((_LAG_ONE + lags, len(columns)), np.nan)
    # Errors in units of their predicted spread. Zeros keep the stretches apart, so no lag reaches across.
    errors, seen = np.zeros(steps + lags * used), np.zeros(steps + lags * used)
    for index, column in enumerate(columns):
        first, slot, count, missed, total = 0, 0, 0, 0.0, 0.0
        for stretch in range(stretches.shape[1]):
            row, step, length = stretches[0, stretch], stretches[1, stretch], stretches[2, stretch]
            for position in range(given, length):
                value, at = y[row + position, column], first + position
                errors[slot], seen[slot] = 0.0, 0.0
                if not np.isnan(value):
                    error = value - mean[at, index]
                    errors[slot], seen[slot] = error / np.sqrt(variance[at, index]), 1.0
                    count += 1
                    missed += error * error
                    total += (value - centre[min(step + position, len(centre) - 1), column]) ** 2
                slot += 1
            first += length
            slot += lags if length > given else 0
        if count:
            table[_RMSE, index] = np.sqrt(missed / count)
        if total > 0:
            table[_R_SQUARED, index] = 1 - missed / total
        if count >= _FEWEST_ERRORS:
            _test(errors, seen, count, table[:, index])
    return table, steps, lags


@kernel
def _test(errors: Array, seen: Array, count: int, found: Array) -> None:
    average, second, third, fourth = 0.0, 0.0, 0.0, 0.0
    for error in errors:
        average += error
    average /= count
    for slot in range(len(errors)):
        errors[slot] = error = errors[slot] - average * seen[slot]
        second += error * error
        third += error * error * error
        fourth += error * error * error * error
    skewness, kurtosis = third / second * np.sqrt(count / second), count * fourth / second / second - 3
    found[_SKEWNESS], found[_KURTOSIS] = skewness, kurtosis
    found[_JARQUE_BERA] = count / 6 * (skewness * skewness + kurtosis * kurtosis / 4)
    statistic, degrees, strongest = 0.0, 0, 0.0
    for lag in range(1, len(found) - _LAG_ONE + 1):
        product, pairs, later, seen_later = 0.0, 0.0, errors[lag:], seen[lag:]
        for slot in range(len(later)):
            product += errors[slot] * later[slot]
            pairs += seen[slot] * seen_later[slot]
        if pairs:
            found[_LAG_ONE + lag - 1] = correlation = product / second
            statistic += count * (count + 2.0) * correlation * correlation / pairs
            degrees += 1
            strongest = max(strongest, abs(correlation))
    if degrees:
        found[_LJUNG_BOX], found[_DEGREES], found[_STRONGEST] = statistic, degrees, strongest

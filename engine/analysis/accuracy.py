"""Tallying errors against what was observed."""

import numpy as np

from engine.analysis.moments import quantile
from engine.data.series import Array, read_only
from engine.numerics.compiled import kernel
from engine.scores import Accuracy

LEVEL = 0.9


@np.errstate(all="ignore")
def accuracy(y: Array, scored: np.ndarray, mean: Array, lower: Array, upper: Array) -> Accuracy:
    """Over the `scored` rows of y (rows, n). The rest are (rows, n), or (n,) for all rows alike."""
    guesses = (read_only(np.atleast_2d(each)) for each in (mean, lower, upper))
    cells, missed, covered, sums, squares, _ = _tally(read_only(y), scored, *guesses)
    variation = squares - sums * sums / cells
    finite = np.where(np.isfinite(missed), 1.0, np.nan)
    return Accuracy(
        rmse=np.sqrt(missed / cells) * finite,
        fit_percent=np.where(variation > 0, 100 * (1 - np.sqrt(missed / variation)), np.nan) * finite,
        coverage=covered / cells * finite,
        cells=cells.astype(np.int64),
    )


def accuracy_of_guess(y: Array, scored: np.ndarray, guess: Array) -> Accuracy:
    """For a guess with no interval, which takes a Gaussian one as wide as its own errors."""
    margin = quantile(LEVEL) * accuracy(y, scored, guess, guess, guess).rmse
    return accuracy(y, scored, guess, guess - margin, guess + margin)


@np.errstate(all="ignore")
def relative_error(rmse: Array, baseline: Array) -> float:
    """The geometric mean of the ratios, over the entries in which the baseline errs at all. NaN if none."""
    known = baseline > 0
    ratios = np.clip(np.nan_to_num(rmse[known] / baseline[known], nan=np.inf), 1e-16, 1e16)
    return float(np.exp(np.log(ratios).mean())) if known.any() else np.nan


@kernel
def _tally(y: Array, scored: np.ndarray, mean: Array, lower: Array, upper: Array) -> Array:
    """By column: cells, squared errors, cells within the bounds, and sums and squares about the first."""
    totals = np.zeros((6, y.shape[1]))
    cells, missed, covered = totals[0], totals[1], totals[2]
    sums, squares, first = totals[3], totals[4], totals[5]
    for row in range(len(y)):
        at = min(row, len(mean) - 1)
        for column in range(y.shape[1] if scored[row] else 0):
            value = y[row, column]
            if not np.isnan(value):
                if cells[column] == 0:
                    first[column] = value
                error, shifted = value - mean[at, column], value - first[column]
                cells[column] += 1
                missed[column] += error * error
                covered[column] += (lower[at, column] <= value) & (value <= upper[at, column])
                sums[column] += shifted
                squares[column] += shifted * shifted
    return totals

"""How much larger each channel's errors will be on new data than on the data that were fitted.

A regression of n values on k regressors gives (n + k)/(n − k), Akaike's final prediction error. If its errors
keep a share ρ from step to step, a regressor that keeps φ counts as (1 + ρφ)/(1 − ρφ) of them.
"""

import numpy as np

from engine.data.series import Array, Indices, row_steps
from engine.em.iterate import Point
from engine.em.parameters import Parameters
from engine.em.problem import Problem
from engine.models import mean_at
from engine.numerics.compiled import kernel
from engine.numerics.kalman.schedule import BLOCK_CELLS

# The formula has a pole at k = n. This bounds the inflation at 9.
_MOST_SPENT = 0.8


def inflation(problem: Problem, found: Parameters, persistence: Array) -> Array:
    counts, (states, inputs) = problem.panel.schedule.counts, found.B.shape
    rho = np.clip(persistence, 0, 0.999)
    # The channels share the cost of A and B.
    spent = np.full(len(rho), inputs + (found.free_in_A + states * inputs) / len(rho))
    for pole in np.linalg.eigvals(found.A):
        kept = rho * (pole / max(abs(pole), 1))
        spent += ((1 + kept) / (1 - kept)).real
    if problem.options.center == "global":
        spent += (1 + rho) / (1 - rho)
    share = np.minimum(spent / counts, _MOST_SPENT)
    by_step = np.minimum(len(problem.y.mean) / counts, 0.5) if problem.options.center == "step" else 0.0
    return (1 + share) / (1 - share) * (1 + by_step) / (1 - by_step)


def persistence(problem: Problem, point: Point) -> Array:
    """(p,) the correlation of each channel's one-step errors with those of the step before."""
    y, scaling, steps = problem.data.y, problem.y, row_steps(problem.data.lengths)
    z, sums = np.hstack([point.forward.predicted, problem.panel.u]), np.zeros((3, y.shape[1]))
    height = max(1, BLOCK_CELLS // y.shape[1])
    for first in range(0, len(y), height):
        rows = slice(first, first + height)
        predicted = z[rows] @ point.parameters.loadings.T
        mean = np.atleast_2d(mean_at(scaling.mean, steps[rows]))
        _add_error_products(y[rows], mean, 1 / scaling.spread, predicted, steps[rows], sums)
    _, products, squares = sums
    return products / np.maximum(squares, 1e-300)


@kernel
def _add_error_products(
    y: Array, mean: Array, per_unit: Array, predicted: Array, steps: Indices, sums: Array
) -> None:
    """`sums` holds the last row's errors, then Σ e[t] e[t−1] and Σ (e[t]² + e[t−1]²)/2 over observed pairs."""
    last, products, squares = sums[0], sums[1], sums[2]
    for row in range(len(y)):
        centre, linked = mean[min(row, len(mean) - 1)], steps[row] > 0
        for i in range(y.shape[1]):
            error = (y[row, i] - centre[i]) * per_unit[i] - predicted[row, i]
            product = error * last[i]
            paired = linked and not np.isnan(product)
            products[i] += product if paired else 0.0
            squares[i] += 0.5 * (error * error + last[i] * last[i]) if paired else 0.0
            last[i] = error

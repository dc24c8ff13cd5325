"""Whether the inputs react to the outputs, and whether such a loop was ever excited.

In open loop, what is new in the latest outputs tells nothing of the next input. An F test asks that, given the
inputs' own past and the older outputs, which stand in for inputs too old to be among the lags.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack
from scipy.special import chdtrc, fdtrc

from engine.data.series import Array, Indices, listed, read_only, row_steps
from engine.data.stretches import Stretches
from engine.errors import FitError
from engine.n4sid.linear import diagonal, least_squares
from engine.n4sid.record import Record

LEVEL = 1e-3  # of the tests, over all inputs
MOST_LAGS, MOST_REGRESSORS = 16, 400
FAINT = 1e-6  # a column is no news where less than this share of its variance is left
EXACT = 2e-3  # a control law that leaves this share of an input's surprise leaves only rounding
LEAST_EFFECT = 2e-3  # a long record makes any trifle sure
SPIKES = (15.0, 5.0)  # median absolute surprises, beyond which an input has jumped
CONTROLLER_LAGS = 4


@dataclass(frozen=True)
class Loop:
    fed_back: np.ndarray  # (m,) the inputs that react to the outputs
    same_step: Array  # (p, m) correlations of the outputs' surprises with the inputs'
    direct: bool  # whether those are beyond chance
    laws: dict[int, bool]  # inputs that follow exactly from the outputs, and whether only a controller would

    @property
    def closed(self) -> bool:
        return bool(self.fed_back.any())


def lags_for(windows: float, width: int, most: int = MOST_LAGS) -> int:
    return max(1, min(most, MOST_LAGS, MOST_REGRESSORS // width, int(windows) // (5 * width)))


def loop_in(gram: Array, m: int, p: int) -> Loop:
    """From the sum of window · windowᵀ, where a window is 1 and then consecutive rows (u, y)."""
    width, count = m + p, float(gram[0, 0])
    lags = lags_for(count, width, (len(gram) - 1) // width - 1)
    order, newest = _order(lags, m, p), (lags + 1) // 2 * p
    ordered = gram.take(order, axis=0).take(order, axis=1)
    totals = ordered.diagonal() + 1e-3 * count
    diagonal(ordered)[:] += 1e-11 * totals
    lower, failed = lapack.dpotrf(ordered.T, lower=1, overwrite_a=1)
    known, spare = len(order) - width, count - len(order)
    if failed or spare < 5:
        return Loop(np.zeros(m, dtype=bool), np.zeros((p, m)), True, {})

    squares, totals = lower[known:] ** 2, totals[known:]
    surprises = squares[:, known:].sum(axis=1)
    ratios = squares[:m, known - newest : known].sum(axis=1) / surprises[:m]
    real = surprises > FAINT * totals
    noisy = bool(real[m:].any())  # where there is no noise, none is fed back
    fed_back = (
        real[:m] & (ratios > LEAST_EFFECT) & (fdtrc(newest, spare, ratios * spare / newest) < LEVEL / m)
    )

    now = lower[known:, known:] / np.sqrt(surprises)[:, None]
    left = now.diagonal()[m:] ** 2
    direct = chdtrc(m * p, -spare * np.log(left).sum()) < LEVEL
    unaided = surprises[:m] + squares[:m, 1 + lags * m : known].sum(axis=1)
    suspect = (left.min() < 10 * EXACT) | (surprises[:m] < EXACT * unaided)
    laws = {}
    if noisy and suspect.any():
        # No loop leaves its input white, and an input that follows from its own past needs no controller.
        suspect &= (surprises[:m] < (0.98 - 2 * known / count) * totals[:m]) & (unaided > FAINT * totals[:m])
        found = {
            j: _control_law(gram, m, p, j, min(lags, CONTROLLER_LAGS))
            for j in np.flatnonzero(suspect).tolist()
        }
        laws = {j: sure for j, sure in found.items() if sure is not None}
    return Loop(fed_back & noisy, now[m:] @ now[:m].T, bool(direct), laws)


def loop_in_rows(record: Record, stretches: Stretches) -> Loop:
    """The same test, and again without each input's jumps: a few set-point steps drown a controller's reactions."""
    m, p, rows = record.inputs, record.outputs, record.rows(stretches)
    lags = lags_for(
        record.count(stretches),
        m + p,
        max(int(np.median(stretches.lengths.repeat(stretches.lengths))) // 2, 1),
    )
    ends = np.flatnonzero(row_steps(stretches.lengths) >= lags)
    windows = np.ones((len(ends), 1 + (lags + 1) * (m + p)))
    windows[:, 1:] = sliding_window_view(rows.ravel(), windows.shape[1] - 1)[(ends - lags) * (m + p)]
    counts = record.peaks(stretches).repeat(stretches.lengths)[ends]
    weighted = windows * counts[:, None]
    gram = weighted.T @ windows
    loop, order = loop_in(gram, m, p), _order(lags, m, p)
    past, present = order[: 1 + lags * m], order[-m - p : -p]
    weights = least_squares(gram[np.ix_(past, past)], gram[np.ix_(past, present)])
    median = partial(np.quantile, q=0.5, axis=0, weights=counts, method="inverted_cdf")
    surprises = windows[:, present] - windows[:, past] @ weights
    surprises = np.abs(surprises - median(surprises))
    typical = median(surprises)
    for spike, column in product(SPIKES, range(m)):
        jumps = surprises[:, column] > spike * typical[column]
        if jumps.any() and not loop.fed_back[column]:
            loop.fed_back[column] = loop_in(gram - weighted[jumps].T @ windows[jumps], m, p).fed_back[column]
    return loop


def refuse_unexcited(loop: Loop, inputs: tuple[str, ...]) -> None:
    if names := [inputs[column] for column, sure in loop.laws.items() if sure]:
        raise FitError(
            f"The input {listed(names)} follows exactly from the outputs, as in a feedback loop that was never "
            "excited. Such data show the controller, and no method can identify the plant from them. Record again "
            "with steps in the set point, with a test signal added to the input, or with the loop open. If this is "
            "instead a noise-free simulation with no controller, set `feedthrough: true`."
        )


def _control_law(gram: Array, m: int, p: int, column: int, most_lags: int) -> bool | None:
    """None if the input is no exact function of its own past and the outputs. Else whether that shows a controller.

    A noise-free plant with feedthrough obeys such a law too. But it would need no dynamics, no gain or
    foresight to mimic proportional action, integral action or a controller that takes a step to answer.
    """
    width = m + p
    covariance = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]

    def regress(lags: int, output_rows: int) -> tuple[Array, float]:
        outputs = (width * np.arange(output_rows)[:, None] + np.arange(m, width)).ravel()
        known, target = np.r_[column + width * np.arange(lags), outputs], lags * width + column
        if not len(known):
            return np.zeros(0), covariance[target, target]
        weights = least_squares(covariance[np.ix_(known, known)], covariance[known, target, None])[:, 0]
        return weights, covariance[target, target] - weights @ covariance[known, target]

    surprise = regress(most_lags, 0)[1]
    if regress(most_lags, most_lags)[1] < EXACT * surprise:
        return True
    for lags in range(most_lags + 1):
        weights, left = regress(lags, lags + 1)
        if left < EXACT * surprise:
            steady = np.abs(weights[lags:].reshape(-1, p).sum(axis=0)).max()
            return bool(not lags or steady > 30 * abs(1 - weights[:lags].sum()) * np.abs(weights[-p:]).max())
    return None


@lru_cache(maxsize=64)
def _order(lags: int, m: int, p: int) -> Indices:
    """The positions in a window of 1, the past inputs, the past outputs from the oldest, and the last row."""
    positions = 1 + np.arange((lags + 1) * (m + p)).reshape(lags + 1, -1)
    return read_only(
        np.concatenate([[0], positions[:-1, :m], positions[:-1, m:], positions[-1]], axis=None), np.int64
    )

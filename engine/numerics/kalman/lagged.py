"""The exact filter and smoother of a state-space model whose channels also follow their own past:

    z[t] = Σ_k weights[k] z[t − lags[k]] + base[t] + C x[t] + N(0, diag r),   x[t+1] = A x[t] + drive[t] + N(0, Q).

A lag that was observed is only a known term. So the state is x and the missing cells that some lag will still
reach, and it has no entry for each channel and lag. Channels are taken one at a time, and the smoother is
Durbin and Koopman's for that case. The first rows of a series, up to the largest lag, are given.
"""

from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel


class System(NamedTuple):
    A: Array
    C: Array
    Q: Array
    r: Array
    scales: Array  # (d,) a variance for each state, beside which a change in its own is judged
    first_state: Array
    first_covariance: Array
    lags: Indices
    weights: Array  # (k, p)
    lives: Indices  # (p,) each channel's largest lag
    prior: Array  # (2, p) the mean and the variance of a cell that is missing from the first rows


class Rows(NamedTuple):
    z: Array  # (rows, p) overwritten with the means of its missing cells
    base: Array
    drive: Array
    offsets: Indices
    known: Indices  # (N,) how many rows of each series are read
    room: int  # for uncertain cells. One that finds none is taken at its prediction.


class Outlook(NamedTuple):
    """What is predicted: from every row, or else from the end of the known rows."""

    horizons: Indices  # ascending
    from_every_row: bool
    loadings: Array  # (horizons, p, d) of z on the first d entries of x
    responses: Array  # (largest horizon, p) of each channel to a unit of its own
    noise: Array  # (horizons, p) the variance that later shocks add


@kernel
def run(system: System, rows: Rows, outlook: Outlook, smoothing: bool) -> tuple[float, Array, Array, Array]:
    """The log-likelihood; means and variances (planes, rows, p); and the smoothed states' (2, rows, d).

    There is a plane for each horizon from every row, and else one, which `smoothing` fills with the cells'.
    """
    z, (p, d), lead = rows.z, system.C.shape, system.lags[-1]
    planes = len(outlook.horizons) if outlook.from_every_row else 1
    mean, variance = np.full((planes, len(z), p), np.nan), np.full((planes, len(z), p), np.nan)
    states, size = np.zeros((2, len(z) if smoothing else 0, d)), d + rows.room
    s, P, gains, f = np.zeros(size), np.zeros((size, size)), np.zeros((p, size)), np.zeros(p)
    slots, cells = np.full(z.shape, -1, np.int32), np.full((size, 2), -1)
    at, by, before = (
        np.empty(d + len(system.lags), np.int64),
        np.empty(d + len(system.lags)),
        np.empty((d, d)),
    )
    missing, likelihood = np.isnan(z), 0.0
    for series in range(len(rows.known)):
        first, end, top, steady, repeats = rows.offsets[series], rows.offsets[series + 1], d, False, False
        s[:], P[:], cells[:], before[:] = 0.0, 0.0, -1, np.inf
        s[:d], P[:d, :d] = system.first_state, system.first_covariance
        kept = [np.empty((0, 0))]
        for row in range(first, first + rows.known[series]):
            begun, complete = row - first >= lead, not missing[row].any()
            if begun and outlook.from_every_row:
                _predict(system, rows, outlook, row, end, s, P, cells[:top], repeats, mean, variance)
            repeats = steady = steady and complete
            if smoothing:  # the gains, and below them the covariance of x with the whole state
                kept.append(np.zeros((p + d, min(top + missing[row].sum(), size))))
                kept[-1][p:, :top], states[0, row] = P[:d, :top], s[:d]
            for i in range(p):
                if not (begun or missing[row, i]):
                    continue
                count, guess = 0, system.prior[0, i]
                if begun:
                    count, guess = _equation(system, z, slots, row, i, at, by)
                    guess += rows.base[row, i]
                    for term in range(count):
                        guess += by[term] * s[at[term]]
                gain = gains[i]
                if not steady:
                    gain[:] = 0.0
                    for term in range(count):
                        for j in range(top):
                            gain[j] += by[term] * P[at[term], j]
                    f[i] = system.r[i] if begun else system.prior[1, i]
                    f[i] += max(_along(gain, at, by, count), 0.0)
                if missing[row, i]:
                    z[row, i], slot = guess, d
                    while slot < size and cells[slot, 0] >= 0:
                        slot += 1
                    if slot < size and system.lives[i]:
                        top, gain[slot], s[slot], slots[row, i] = max(top, slot + 1), f[i], guess, slot
                        P[slot, :top], P[:top, slot], cells[slot, 0], cells[slot, 1] = (
                            gain[:top],
                            gain[:top],
                            row,
                            i,
                        )
                else:
                    error = z[row, i] - guess
                    likelihood -= (np.log(2 * np.pi * f[i]) + error * error / f[i]) / 2
                    for j in range(top):
                        s[j] += gain[j] * (error / f[i])
                        for k in range(0 if steady or gain[j] == 0 else top):
                            P[j, k] -= gain[j] / f[i] * gain[k]
                if smoothing:
                    kept[-1][i, :top], mean[0, row, i], variance[0, row, i] = gain[:top], guess, f[i]
            had_cells = top > d
            top = _forget(system, z, row, s, P, cells, top)
            if begun:
                s[:d] = system.A @ s[:d] + rows.drive[row]
                if not steady:
                    _advance(P, system.A, top)
                    P[:d, :d] += system.Q
                    steady = _has_settled(P, before, system.scales) and complete and not had_cells
        if smoothing:
            _smooth(system, z, slots, missing, first, kept, mean[0], variance[0], states)
        elif len(outlook.horizons) and not outlook.from_every_row and rows.known[series] >= lead:
            origin = first + rows.known[series]
            _predict(system, rows, outlook, origin, end, s, P, cells[:top], False, mean, variance)
    return likelihood, mean, variance, states


@kernel
def _equation(
    system: System, z: Array, slots: np.ndarray, row: int, i: int, at: Indices, by: Array
) -> tuple[int, float]:
    """Set the entries of the state that a cell hangs on, and its weights. Return their count and the known part."""
    count, known = system.C.shape[1], 0.0
    for j in range(count):
        at[j], by[j] = j, system.C[i, j]
    for k in range(len(system.lags)):
        weight, earlier = system.weights[k, i], row - system.lags[k]
        if weight != 0 and slots[earlier, i] >= 0:
            at[count], by[count] = slots[earlier, i], weight
            count += 1
        elif weight != 0:
            known += weight * z[earlier, i]
    return count, known


@kernel
def _along(vector: Array, at: Indices, by: Array, count: int) -> float:
    total = 0.0
    for term in range(count):
        total += by[term] * vector[at[term]]
    return total


@kernel
def _advance(P: Array, A: Array, top: int) -> None:
    """P ← F P Fᵀ, where F is A on x and leaves the cells alone."""
    d = len(A)
    moved = A @ np.ascontiguousarray(P[:d, :top])
    corner = np.ascontiguousarray(moved[:, :d]) @ A.T
    for i in range(d):
        for j in range(top):
            P[i, j] = P[j, i] = moved[i, j] if j >= d else (corner[i, j] + corner[j, i]) / 2


@kernel
def _has_settled(P: Array, before: Array, scales: Array) -> bool:
    settled = True
    for i in range(len(before)):
        for j in range(len(before)):
            settled &= abs(P[i, j] - before[i, j]) <= 1e-13 * np.sqrt(
                (P[i, i] + scales[i]) * (P[j, j] + scales[j])
            )
            before[i, j] = P[i, j]
    return settled


@kernel
def _forget(system: System, z: Array, row: int, s: Array, P: Array, cells: Indices, top: int) -> int:
    """Write the cells' means into z, and free those that no later lag reaches. Return the new `top`."""
    highest = len(system.A)
    for slot in range(highest, top):
        when, i = cells[slot, 0], cells[slot, 1]
        if when >= 0:
            z[when, i] = s[slot]
            if when + system.lives[i] <= row:
                cells[slot, 0], P[slot, :top], P[:top, slot] = -1, 0.0, 0.0
            else:
                highest = slot + 1
    return highest


@kernel
def _predict(
    system: System,
    rows: Rows,
    outlook: Outlook,
    origin: int,
    end: int,
    s: Array,
    P: Array,
    cells: Indices,
    repeats: bool,
    mean: Array,
    variance: Array,
) -> None:
    """The rows from `origin` on, given those before. If P `repeats`, so do the variances of the last origin."""
    (p, d), lags, weights = system.C.shape, system.lags, system.weights
    path, x = np.empty((min(outlook.horizons[-1], end - origin), p)), s[:d].copy()
    for step in range(len(path)):
        path[step] = system.C @ x + rows.base[origin + step]
        x = system.A @ x + rows.drive[origin + step]
        for k in range(len(lags)):
            past = path[step - lags[k]] if lags[k] <= step else rows.z[origin + step - lags[k]]
            for i in range(p):
                path[step, i] += weights[k, i] * past[i]
    shown = outlook.loadings.shape[2]
    at, by = np.arange(len(cells)), np.empty(len(cells))
    for index in range(np.searchsorted(outlook.horizons, len(path), side="right")):
        step, plane = outlook.horizons[index] - 1, index if outlook.from_every_row else 0
        mean[plane, origin + step] = path[step]
        if repeats:
            variance[plane, origin + step] = variance[plane, origin + step - 1]
        for i in range(0 if repeats else p):
            count, total = shown, 0.0
            by[:shown] = outlook.loadings[index, i]
            for slot in range(d, len(cells)):
                if cells[slot, 1] == i and cells[slot, 0] >= 0:
                    at[count], by[count] = slot, 0.0
                    for k in range(len(lags)):
                        enters = cells[slot, 0] + lags[k] - origin
                        if 0 <= enters <= step:
                            by[count] += weights[k, i] * outlook.responses[step - enters, i]
                    count += by[count] != 0
            for term in range(count):
                total += by[term] * _along(P[at[term]], at, by, count)
            variance[plane, origin + step, i] = max(total, 0.0) + outlook.noise[index, i]


@kernel
def _smooth(
    system: System,
    z: Array,
    slots: np.ndarray,
    missing: np.ndarray,
    first: int,
    kept: list[np.ndarray],
    mean: Array,
    variance: Array,
    states: Array,
) -> None:
    """Turn one series' predictions into smoothed cells, as r and N gather what later rows say of the state."""
    (p, d), size = system.C.shape, max([each.shape[1] for each in kept])
    r, N, back = np.zeros(size), np.zeros((size, size)), np.ascontiguousarray(system.A.T)
    at, by = np.empty(d + len(system.lags), np.int64), np.empty(d + len(system.lags))
    for row in range(first + len(kept) - 2, first - 1, -1):
        gains, begun = kept[row - first + 1], row - first >= system.lags[-1]
        top = gains.shape[1]
        if begun:
            r[:d] = back @ r[:d]
            _advance(N, back, top)
        for i in range(p - 1, -1, -1):
            count = _equation(system, z, slots, row, i, at, by)[0] if begun else 0
            gain, f, slot = gains[i], variance[row, i], slots[row, i]
            pulled = np.array([np.dot(N[j, :top], gain) for j in range(top)])
            explained, shift = np.dot(gain, pulled), np.dot(gain, r[:top])
            if missing[row, i]:
                mean[row, i], variance[row, i] = mean[row, i] + shift, max(f - explained, 0.0)
                if slot < 0:
                    continue
                push, cross, own = r[slot], N[slot, :top].copy(), N[slot, slot]
            else:
                push, cross, own = (
                    (z[row, i] - mean[row, i] - shift) / f,
                    -pulled / f,
                    (1 + explained / f) / f,
                )
                mean[row, i], variance[row, i] = z[row, i], 0.0
            for term in range(count):
                r[at[term]] += by[term] * push
                for j in range(top):
                    N[at[term], j] += by[term] * cross[j]
                    N[j, at[term]] += by[term] * cross[j]
                for other in range(count):
                    N[at[term], at[other]] += by[term] * by[other] * own
            if slot >= 0:
                r[slot], N[slot, :top], N[:top, slot] = 0.0, 0.0, 0.0
        spread = gains[p:] @ np.ascontiguousarray(N[:top, :top])
        for j in range(d):
            states[0, row, j] += np.dot(gains[p + j], r[:top])
            states[1, row, j] = max(gains[p + j, j] - np.dot(spread[j], gains[p + j]), 0.0)

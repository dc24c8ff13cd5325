"""Poles and spectral radii.

Eigenvalues of every step's matrix would cost more than many a fit. But ρ(A) ≤ ‖Aᵐ‖^(1/m), and the bound
closes in as m doubles. So a few squarings rule a matrix out as the largest. After some ten, Aᵐ usually has
only one or two eigenvalues left, which its traces give. Failing that, a few dozen squarings give the radius.

A long memory makes the state too large for that. Its radius comes from running the model instead.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from engine.analysis.recursions import free_response
from engine.data.series import Array, Indices, read_only
from engine.models import Model, TimeVariantModel
from engine.numerics.compiled import kernel
from engine.result import Notice, Poles, Stability

# With m = 2³⁶ the bound is within about 1e-10 of the radius.
_SQUARINGS = 36
# A square this much smaller than its factors has lost digits, so LAPACK takes that matrix.
_CANCELLATION = 1e-4
# The most entries · size, over distinct matrices, for which every radius comes with a fit.
_RADII_BUDGET = 50_000
# Up to this size, a state with a memory is written out in full.
_SMALL_STATE = 64
# Running the model for this many times its reach leaves few modes, which a basis of this size finds.
_SPANS, _BASIS = 12, 20


@dataclass(frozen=True)
class Spectrum:
    radius: float  # the largest over all steps
    poles: Poles | None  # where one matrix acts throughout
    stability: Stability | None  # for a time-variant model


def spectrum(model: Model, steps: int, complete: bool, with_poles: bool = True) -> Spectrum:
    """`steps` is the length of a series. Unless `complete`, each matrix's radius is given only if cheap.

    Without `with_poles`, a time-variant model of one matrix gets its radius alone.
    """
    if not isinstance(model, TimeVariantModel):
        poles = poles_of(model.A)
        return Spectrum(_largest(poles), poles, None)
    if model.memory is not None:
        if len(model.variables) * model.layout.reach > _SMALL_STATE:
            return _by_running(model, steps, complete)
        model = _written_out(model)
    count, _, size = model.A.shape
    A, spread = read_only(model.A), read_only(model.spread)
    firsts = _changes(A)
    if len(firsts) == 1:
        matrix = _companion(A[0], spread)
        own = poles_of(matrix) if with_poles else None
        radius = _radius_of(matrix) if own is None else _largest(own)
        return Spectrum(radius, own, Stability(radii=np.full(count, radius), product=radius))

    each = complete or len(firsts) * size**3 <= _RADII_BUDGET
    radii = _radii(A, spread, firsts, each)
    if math.isnan(largest := radii.max()):
        for index in np.flatnonzero(np.isnan(radii)):
            radii[index] = _largest(poles_of(_companion(A[firsts[index]], spread)))
        largest = radii.max()
    by_matrix = radii[firsts.searchsorted(np.arange(count), side="right") - 1] if each else None
    growth = _growth(A, spread, firsts, read_only(model.starts, np.int64), steps)
    return Spectrum(float(largest), None, Stability(radii=by_matrix, product=growth))


def instability(found: Spectrum, steps: int) -> tuple[Notice, ...]:
    """Warn of lasting growth. One step's radius above 1 is no fault, nor is a random walk's, barely above."""
    rate = found.radius if found.stability is None else found.stability.product
    if rate <= min(1.001, 2 ** (1 / steps)):
        return ()
    message = (
        f"The model is unstable: a disturbance grows by a factor of {rate:.5g} a step, so long forecasts "
        "blow up. If the system does not, take trends out of the data, or use a larger `lambda` or, with "
        "n4sid, `stable`."
    )
    return (Notice("unstable", message),)


def poles_of(matrix: Array) -> Poles:
    """The eigenvalues, largest first."""
    real, imag, *_ = lapack.dgeev(matrix, compute_vl=False, compute_vr=False, lwork=40 * len(matrix))
    order = (-np.hypot(real, imag)).argsort(kind="stable")
    return Poles(real[order], imag[order])


def _largest(poles: Poles) -> float:
    return abs(complex(poles.real[0], poles.imag[0]))


def _radius_of(matrix: Array) -> float:
    radius = _radius(matrix.copy(), 0.0)
    return _largest(poles_of(matrix)) if math.isnan(radius) else radius


def _written_out(model: TimeVariantModel) -> TimeVariantModel:
    """The same model with its memory in A."""
    n = len(model.variables)
    A = np.pad(model.A, [(0, 0), (0, 0), (0, n * (model.layout.reach - model.lags))])
    own = np.arange(n)[:, None]
    A[:, own, n * (np.array(model.memory_lags) - 1) + own] = model.memory
    return replace(model, A=A, memory=None, memory_lags=())


def _by_running(model: TimeVariantModel, steps: int, complete: bool) -> Spectrum:
    count, reach, firsts = len(model.A), model.layout.reach, _changes(read_only(model.A))
    balanced = model.A * np.tile(model.spread, model.lags) / model.spread[:, None]
    model, span = replace(model, A=balanced, B=None), _SPANS * reach
    held = [replace(model, A=model.A[k : k + 1], starts=model.starts[:1]) for k in firsts]
    if len(held) == 1:
        radius = _rate(held[0], span, _BASIS)
        return Spectrum(radius, None, Stability(radii=np.full(count, radius), product=radius))
    radii = np.array([_rate(each, span, _BASIS if complete else 1) for each in held])
    for index in [] if complete else np.argsort(radii)[-3:]:
        radii[index] = _rate(held[index], span, _BASIS)
    by_matrix = radii[firsts.searchsorted(np.arange(count), side="right") - 1] if complete else None
    growth = _rate(model, max(steps - 1, int(model.starts[-1]) + 1) - int(model.starts[0]), _BASIS)
    return Spectrum(float(radii.max()), None, Stability(radii=by_matrix, product=growth))


def _rate(model: TimeVariantModel, steps: int, size: int) -> float:
    """The spectral radius of the model's first `steps` steps, as a rate for one, by Arnoldi's method."""
    shape, origin = (model.layout.reach, len(model.variables)), int(model.starts[0])
    start, unit = free_response(model, np.random.default_rng(0).normal(size=shape), origin, steps)
    basis, projected = start.reshape(1, -1), np.zeros((size + 1, size))
    for column in range(size):
        state, log_scale = free_response(model, basis[-1].reshape(shape), origin, steps)
        unit = log_scale if column == 0 else unit
        if not math.isfinite(unit):
            return 0.0
        vector = state.ravel() * math.exp(log_scale - unit)
        for _ in range(2):
            projected[: column + 1, column] += (shares := basis @ vector)
            vector -= shares @ basis
        projected[column + 1, column] = norm = np.linalg.norm(vector)
        if norm < 1e-10:
            break
        basis = np.vstack([basis, vector / norm])
    largest = 1.0 if size == 1 else _largest(poles_of(projected[: column + 1, : column + 1]))
    return math.exp((math.log(largest) + unit) / steps) if largest else 0.0


def _growth(A: Array, spread: Array, firsts: Indices, starts: Indices, steps: int) -> float:
    end = max(steps - 1, int(starts[-1]) + 1)
    product, log_size = _product(A, spread, firsts, starts, end)
    radius = _radius_of(product)
    return math.exp((math.log(radius) + log_size) / (end - starts[0])) if radius else 0.0


@kernel
def _changes(A: Array) -> Indices:
    """The matrices that differ from the one before."""
    flat = A.reshape(len(A), -1)
    firsts, count = np.zeros(len(A), dtype=np.int64), 1
    for k in range(1, len(A)):
        for entry in range(flat.shape[1]):
            if flat[k, entry] != flat[k - 1, entry]:
                firsts[count] = k
                count += 1
                break
    return firsts[:count]


@kernel
def _companion(A: Array, spread: Array) -> Array:
    """One step's matrix on (x[t], x[t-1], …), in units of each variable's spread, which balance it."""
    n, size = A.shape
    matrix = np.zeros((size, size))
    for row in range(n):
        shrink = 1 / spread[row]
        for first in range(0, size, n):
            for column in range(n):
                matrix[row, first + column] = A[row, first + column] * spread[column] * shrink
    for row in range(n, size):
        matrix[row, row - n] = 1.0
    return matrix


@kernel
def _normalise(matrix: Array) -> float:
    """Scale to a Frobenius norm of 1, and return the norm. Entries that would turn subnormal become 0."""
    flat, total = matrix.reshape(-1), 0.0
    for entry in range(len(flat)):
        total += flat[entry] * flat[entry]
    shrink = 1 / np.sqrt(total) if total > 0 else 0.0
    for entry in range(len(flat)):
        value = flat[entry] * shrink
        flat[entry] = value if abs(value) > 1e-150 else 0.0
    return np.sqrt(total)


@kernel
def _leading_pair(P: Array, square: Array, weights: Array, probe: Array) -> float:
    """The radius of P, whose norm is 1, if at most two of its eigenvalues are not zero. Otherwise 0."""
    total, squares = 0.0, 0.0
    for i in range(len(P)):
        total += P[i, i]
        squares += square[i, i]
    product, gap = (total * total - squares) / 2, 2 * squares - total * total
    radius = np.sqrt(product) if gap < 0 else (abs(total) + np.sqrt(gap)) / 2
    # Traces cannot tell two nearly equal eigenvalues apart, or see any under much larger entries.
    if not abs(gap) > _CANCELLATION:
        return 0.0
    # Then (P² − total P + product) P = 0, which is tried on one vector that has no pattern.
    for i in range(len(P)):
        value = 0.0
        for j in range(len(P)):
            value += P[i, j] * weights[j]
        probe[i] = value
    for i in range(len(P)):
        value = product * probe[i]
        for j in range(len(P)):
            value += (square[i, j] - total * P[i, j]) * probe[j]
        if abs(value) > 1e-14:
            return 0.0
    return radius


@kernel
def _radius(power: Array, floor: float) -> float:
    """The spectral radius, or a bound on it that is under `floor`, or NaN if unsure. Overwrites `power`."""
    bound, root, square = _normalise(power), 1.0, np.empty_like(power)
    weights, probe = np.empty(len(power)), np.empty(len(power))
    for j in range(len(power)):
        weights[j] = np.sin((j + 1.0) * (j + 1.0))
    for _ in range(_SQUARINGS):
        if bound <= floor:
            break
        np.dot(power, power, square)
        leading = _leading_pair(power, square, weights, probe)
        if leading > 0:
            return bound * leading**root
        power, square = square, power
        norm = _normalise(power)
        if not norm > _CANCELLATION:
            return np.nan
        root /= 2
        bound *= norm**root
    return bound


@kernel
def _radii(A: Array, spread: Array, firsts: Indices, each: bool) -> Array:
    """The radius of each matrix in `firsts`. Unless `each`, all but the largest may be mere bounds."""
    radii, floor = np.empty(len(firsts)), 0.0
    for turn in range(len(firsts)):
        # A scattered order meets a large radius early, even where the radii rise with the step.
        index = (turn + 1) * 2654435761 % len(firsts)
        radii[index] = _radius(_companion(A[firsts[index]], spread), floor)
        if not each and radii[index] > floor:
            floor = radii[index]
    return radii


@kernel
def _product(A: Array, spread: Array, firsts: Indices, starts: Indices, end: int) -> tuple[Array, float]:
    """The product over the steps before `end`, as a matrix of norm 1 and the logarithm of its true norm."""
    product, log_size = np.zeros((A.shape[2], A.shape[2])), 0.0
    for row in range(len(product)):
        product[row, row] = 1.0
    spare = np.empty_like(product)
    for index in range(len(firsts)):
        power, log_power = _companion(A[firsts[index]], spread), 0.0
        span = (starts[firsts[index + 1]] if index + 1 < len(firsts) else end) - starts[firsts[index]]
        while span:
            if span & 1:
                np.dot(power, product, spare)
                product, spare = spare, product
                log_size += log_power + np.log(_normalise(product))
            span >>= 1
            if span:
                np.dot(power, power, spare)
                power, spare = spare, power
                log_power = 2 * log_power + np.log(_normalise(power))
    return product, log_size

"""The map from changes Δ to matrices A: A[k] = Σ_{s≤k} w(k − s) Δ[s], its inverse, and their transposes."""

from functools import cached_property

import numpy as np

from engine.data.series import Array
from engine.errors import InputError
from engine.numerics.compiled import kernel

_RATIOS = {"none": 0.0, "step": 1.0}
# Up to this many matrices a triangular product beats the FFT.
_DIRECT_LIMIT = 700
_PANEL = 128
# The geometric decay whose differences are nearest to the harmonic one's.
_HARMONIC_LOOKALIKE = 0.55


class Decay:
    """w(k) is 1 / (k + 1) for "harmonic", and otherwise ratioᵏ. Arrays are (K, …), with time first."""

    def __init__(self, name: str | float, count: int):
        if isinstance(name, str) and name not in ("harmonic", *_RATIOS):
            raise InputError(f"`decay` cannot be {name!r}. Use harmonic, step, none or a ratio.")
        self.name = name
        self.count = count
        # With one matrix every decay is the same, and "none" is the cheapest.
        self.harmonic = name == "harmonic" and count > 1
        ratio = _RATIOS.get(name, _HARMONIC_LOOKALIKE) if isinstance(name, str) else float(name)
        self.ratio = ratio if count > 1 else 0.0

    @cached_property
    def weights(self) -> Array:
        lags = np.arange(self.count)
        return 1 / (lags + 1.0) if self.harmonic else self.ratio**lags

    def expand(self, delta: Array) -> Array:
        """A from Δ, with exact zeros before an entry's first change."""
        matrices = self.accumulate(np.array(delta, dtype=np.float64, order="C"))
        if self.harmonic and self.count > _DIRECT_LIMIT:
            matrices *= np.logical_or.accumulate(np.asarray(delta) != 0)
        return matrices

    def accumulate(self, array: Array, transposed: bool = False) -> Array:
        """Apply the map, or its transpose, in place."""
        if self.harmonic:
            self._forward.apply(array.reshape(self.count, -1), transposed)
        elif self.ratio:
            _accumulate(array.reshape(self.count, -1), self.ratio, transposed)
        return array

    def difference(self, array: Array, transposed: bool = False) -> Array:
        """Apply the inverse map, or its transpose, in place."""
        if self.harmonic:
            self._inverse.apply(array.reshape(self.count, -1), transposed)
        elif self.ratio:
            _difference(array.reshape(self.count, -1), self.ratio, transposed)
        return array

    @cached_property
    def difference_bound(self) -> float:
        """κ with ‖difference(A)‖² ≤ κ Σ ‖A[k] − ratio · A[k−1]‖² for every A."""
        if not self.harmonic:
            return 1.0
        quotient = self._inverse.taps.copy()
        _accumulate(quotient[:, None], self.ratio, False)
        return float(np.abs(np.fft.rfft(quotient, 4 * self.count)).max() ** 2)

    @cached_property
    def _forward(self) -> "_Convolution":
        return _Convolution(self.weights)

    @cached_property
    def _inverse(self) -> "_Convolution":
        return _Convolution(_reciprocal_series(self.weights))


class _Convolution:
    """Multiplication by a lower triangular Toeplitz matrix."""

    def __init__(self, taps: Array):
        self.taps = taps

    def apply(self, rows: Array, transposed: bool) -> None:
        if len(rows) <= _DIRECT_LIMIT:
            _convolve(rows, self.taps, transposed)
            return
        size = 1 << (2 * len(rows) - 1).bit_length()
        response = np.fft.rfft(self.taps, size)[:, None]
        spectrum = np.fft.rfft(rows, size, axis=0) * (response.conj() if transposed else response)
        rows[:] = np.fft.irfft(spectrum, size, axis=0)[: len(rows)]


@kernel
def _convolve(rows: Array, taps: Array, backward: bool) -> None:
    """Four rows from four at a time, on a panel of columns that stays in cache."""
    count, last, size = len(rows), len(rows) - 1, (len(rows) + 3) // 4 * 4
    w = np.zeros(size + 3)  # w[3 + lag]
    for lag in range(count):
        w[3 + lag] = taps[lag]
    panel, out = np.zeros((size, _PANEL)), np.empty(4 * _PANEL)
    for first in range(0, rows.shape[1], _PANEL):
        width = min(_PANEL, rows.shape[1] - first)
        for k in range(0, count, 4):
            for ahead in range(k, min(k + 4, count)):
                row = rows[last - ahead if backward else ahead, first:]
                for c in range(width):
                    panel[ahead, c] = row[c]
            out[:] = 0.0
            for s in range(0, k + 4, 4):
                w0, w1, w2, w3 = w[k - s], w[k - s + 1], w[k - s + 2], w[k - s + 3]
                w4, w5, w6 = w[k - s + 4], w[k - s + 5], w[k - s + 6]
                for c in range(width):
                    x0, x1, x2, x3 = panel[s, c], panel[s + 1, c], panel[s + 2, c], panel[s + 3, c]
                    out[c] += w3 * x0 + w2 * x1 + w1 * x2 + w0 * x3
                    out[c + _PANEL] += w4 * x0 + w3 * x1 + w2 * x2 + w1 * x3
                    out[c + 2 * _PANEL] += w5 * x0 + w4 * x1 + w3 * x2 + w2 * x3
                    out[c + 3 * _PANEL] += w6 * x0 + w5 * x1 + w4 * x2 + w3 * x3
            for ahead in range(k, min(k + 4, count)):
                row, sums = rows[last - ahead if backward else ahead, first:], out[(ahead - k) * _PANEL :]
                for c in range(width):
                    row[c] = sums[c]


@kernel
def _reciprocal_series(taps: Array) -> Array:
    inverse = np.zeros_like(taps)
    inverse[0] = 1 / taps[0]
    for k in range(len(taps) - 1):
        later, following = inverse[k + 1 :], taps[1:]
        for lag in range(len(later)):
            later[lag] -= following[lag] * inverse[k] * inverse[0]
    return inverse


@kernel
def _accumulate(rows: Array, ratio: float, backward: bool) -> None:
    last = len(rows) - 1
    for k in range(last):
        source, target = (rows[last - k], rows[last - k - 1]) if backward else (rows[k], rows[k + 1])
        for entry in range(len(target)):
            target[entry] += ratio * source[entry]


@kernel
def _difference(rows: Array, ratio: float, backward: bool) -> None:
    last = len(rows) - 1
    for k in range(last):
        source, target = (rows[k + 1], rows[k]) if backward else (rows[last - k - 1], rows[last - k])
        for entry in range(len(target)):
            target[entry] -= ratio * source[entry]

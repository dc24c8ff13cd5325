"""The compiled pass over the data, against the same sums by plain numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.data.series import pad, read_only, row_offsets
from engine.data.weights import UNWEIGHTED
from engine.prepare.scaling import measure
from engine.time_variant.gather import Columns, add_moments


@pytest.mark.parametrize("seed", range(60))
def test_the_gathered_sums_are_those_of_every_usable_transition(seed):
    random = np.random.default_rng(seed)
    count, longest = [(1, 700), (3, 300), (40, 12), (257, 6), (600, 5)][seed % 5]
    n, inputs, lags = random.integers(1, 10), random.choice([0, 0, 1, 3]), random.choice([1, 1, 2, 3])
    lengths = random.integers(1, longest + 1, count) if seed % 2 else np.full(count, longest)
    lengths[random.integers(count)] = longest
    edges = np.append(np.arange(lags - 1, longest - 1, random.choice([1, 1, 2, 7, 300])), longest - 1)
    y, u = (random.normal(size=(lengths.sum(), width)) for width in (n, inputs))
    u[random.random(u.shape) < random.choice([0, 0.1])] = np.nan
    mean, input_mean = random.normal(size=(random.choice([1, longest]), n)), random.normal(size=(1, inputs))
    gain, input_gain = random.random(n), random.random(inputs)
    series = np.flatnonzero(random.random(count) < random.choice([0.7, 1]))
    steps = random.random(longest) < random.choice([0.7, 1])

    size = n * lags + inputs + 1 + n
    found, expected = np.zeros((2, len(edges), size, size))
    own = Columns(read_only(y), mean, gain)
    sources = own, own, Columns(read_only(u), input_mean, input_gain), lags
    add_moments(*sources, read_only(row_offsets(lengths), np.int64), series, steps, edges, UNWEIGHTED, found)

    y, u = (pad(y, lengths)[series] - mean) * gain, (pad(u, lengths)[series] - input_mean) * input_gain
    for t in np.flatnonzero(steps[lags:]) + lags - 1:
        v = np.hstack([*(y[:, t - lag] for lag in range(lags)), u[:, t], np.ones((len(y), 1)), y[:, t + 1]])
        v = v[~np.isnan(v).any(axis=1)]
        expected[np.searchsorted(edges, t, side="right") - 1] += v.T @ v
    assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("center", ["step", "global", "none"])
@pytest.mark.parametrize(("count", "longest", "n"), [(40, 3, 1), (300, 7, 3), (30, 5, 300)])
def test_means_and_spreads_are_numpy_s_far_from_zero_and_with_gaps(center, count, longest, n):
    random = np.random.default_rng(count)
    lengths = random.integers(longest - 1, longest + 1, count)
    y = 1e6 + random.normal(size=(lengths.sum(), n))
    y[random.random(y.shape) < 0.05] = np.nan
    found, y = measure(read_only(y), read_only(row_offsets(lengths), np.int64), center, True), pad(y, lengths)
    mean = {"step": np.nanmean(y, axis=0), "global": np.nanmean(y, axis=(0, 1)), "none": np.zeros(n)}[center]
    assert_allclose(found.mean, mean, rtol=1e-14)
    assert_allclose(found.spread, np.sqrt(np.nanmean((y - mean) ** 2, axis=(0, 1))), rtol=1e-8)

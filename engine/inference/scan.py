"""Within one stretch of steps, the interval that differs most from the rest, and the chance of that.

One matrix is fitted to the stretch. A weight's score on a row is the residual times the regressor with the others
partialled out, and has no mean while the weight is steady. Scores are summed by blocks and scanned over intervals
of every length: for each weight, and for the whitened matrix as a whole. The best few are then placed to the step,
and tested on their rows against the largest of several estimates of their variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from engine.data.series import Array, Indices
from engine.inference.regression import inverse
from engine.inference.transitions import Transitions, totals
from engine.numerics.compiled import kernel

FEWEST_ROWS = 10  # on either side of a cut
_MOST_BLOCKS, _BLOCK_CELLS = 512, 1 << 19
_CLIP = 3.5  # root mean squares, so that no few rows can make a change
_CARRIED = 2.5  # a statistic is at most this many times the number of rows that bear it out
_CANDIDATES = 3
PLACE_RANGE = 7.35  # the 95% point of the likelihood ratio for the place of a break (Hansen, 2000)
_CUTS, _WINDOWS = (
    60,
    100,
)  # about how many independent looks a scan takes: over cuts, and for each interval's length


@dataclass(frozen=True)
class Finding:
    """Rows `first` … `stop` − 1 of a stretch differ from its others. `first` is 0 for a single cut."""

    log_p: float  # allowing for the whole search
    first: int
    stop: int
    earliest: int  # the rows between which `stop` lies
    latest: int
    entry: tuple[int, int] | None = None  # the weight, unless it is the whole matrix


class Stretch:
    def __init__(self, data: Transitions, spent: float, by_unit: bool):
        """`spent` is the share of the rows' freedom that their levels took."""
        self.data, self.size = data, len(data.y)
        self.units = data.units if by_unit else None
        ones = np.full(self.size, 1 / self.size)
        self.z, self.y = data.z - ones @ data.z, data.y - ones @ data.y
        self.inverse = inverse(self.z.T @ self.z)
        self.weights = (self.y.T @ self.z) @ self.inverse
        self.errors = self.y - self.z @ self.weights.T
        if data.seen is not None:
            self.errors *= data.seen
        self.inflation = 1 / max(1 - spent - (self.z.shape[1] + 1) / self.size, 0.1)
        self.edges = np.flatnonzero(np.diff(data.steps, prepend=-1, append=-1))  # the rows that begin a step
        blocks = int(np.clip(min(self.size / 6, _BLOCK_CELLS / self.weights.size), 16, _MOST_BLOCKS))
        wanted = np.arange(blocks + 1) * self.size // blocks
        self.blocks = np.unique(self.edges[np.searchsorted(self.edges, wanted)])

    def dynamics(self, worth: float, single: bool = False) -> Finding | None:
        """The clearest change of a weight or of them all, among those whose log p may be below `worth`."""
        a, b, looks = self._intervals(single)
        if not len(a):
            return None
        e, v = _clipped(self.errors), _clipped(self.z @ self.inverse)
        running = np.zeros((len(self.blocks), *self.weights.shape))
        noise, information = (np.zeros((len(self.blocks), each.shape[1])) for each in (e, v))
        _accumulate(e, v, self.blocks, running, noise, information)
        found = [*self._by_weight(e, v, running, noise, information, a, b, looks, worth)]
        if self.weights.size > 1:
            found += self._as_a_whole(e, v, running, a, b, looks, worth)
        return min(found, key=lambda each: each.log_p, default=None)

    def levels(self, worth: float, single: bool = False) -> Finding | None:
        """The clearest change of an intercept, or of them all.

        A large shift hides from the residuals, since the fitted weights take it for persistence. So it is also
        sought in the values.
        """
        a, b, looks = self._intervals(single)
        if not len(a):
            return None
        count, found = self.blocks[b] - self.blocks[a], {}
        for values in self.errors, self.y:
            values = values / _size(values)
            white, sums = whitener(values.T @ values / self.size), _running(values, self.blocks)
            scores = (sums[b] - sums[a]) / np.sqrt(count - count**2 / self.size)[:, None]
            together = ((scores @ white) ** 2).sum(axis=1)
            best = int((together - 2 * looks).argmax())
            alone = (scores**2).max(axis=1)
            if min(log_tail(together[best], len(white)), log_tail(alone.max(), 1)) + looks.min() > worth:
                continue
            sharpest = int((alone - 2 * looks).argmax())
            for place, along in (
                (best, values @ (white @ (scores[best] @ white))),
                (sharpest, values[:, np.abs(scores[sharpest]).argmax()]),
            ):
                placed = self._placed(along / _size(along[:, None]), np.ones(self.size), a[place], b[place])
                if placed[:2] not in found:
                    found[placed[:2]] = Finding(self._shift_log_p(*placed[:2]), *placed)
        return min(found.values(), key=lambda each: each.log_p, default=None)

    def _shift_log_p(self, first: int, stop: int) -> float:
        """Of a level for these rows, in a new fit that leaves out the steps that straddle it."""
        steps, inside = self.data.steps, np.zeros(self.size)
        inside[first:stop] = 1
        edges = steps[[first, stop] if first else [stop]]
        kept = (np.abs(steps[:, None] - edges - 0.5) > self.data.layout.lags.coupled + 0.5).all(axis=1)
        if min(inside[kept].sum(), (1 - inside[kept]).sum()) < FEWEST_ROWS / 2:
            return 0.0
        z, both = self.z[kept], np.column_stack([inside, self.y])[kept]
        z, both = z - z.mean(axis=0), both - both.mean(axis=0)
        left = both - z @ (inverse(z.T @ z) @ (z.T @ both))
        step, errors = left[:, 0], left[:, 1:] * (1 if self.data.seen is None else self.data.seen[kept])
        if (room := step @ step) < 1e-9:
            return 0.0
        score = step @ errors
        errors -= np.outer(step, score / room)
        size = _size(errors)
        score, errors = score / size, errors / size
        squares, within = errors**2, inside[kept] > 0
        local = sum(squares[side].mean(axis=0) * (step[side] @ step[side]) for side in (within, ~within))
        variance = np.maximum(np.maximum(local, step**2 @ squares), room) * self.inflation
        spread_out = np.zeros_like(self.errors)
        spread_out[kept] = errors
        # The more a shift resembles a regressor, the nearer the test is to one of a unit root, with its wider law.
        variance *= _lasting(self._memory(spread_out)) * (2 - room / (both[:, 0] @ both[:, 0]))
        score /= np.sqrt(variance)
        white, n = score @ whitener(errors.T @ errors / len(errors)), len(score)
        log_p = min(float(log_tail((score**2).max(), 1)) + np.log(n), float(log_tail(white @ white, n)))
        return float(log_p + self._looks(first, stop) + np.log(2))

    def _intervals(self, single: bool) -> tuple[Indices, Indices, Array]:
        """Pairs of block edges, with the log of how many like each there are."""
        a, b = _grid(len(self.blocks) - 1, single)
        first, stop = self.blocks[a], self.blocks[b]
        kept = (
            (stop - first >= FEWEST_ROWS)
            & (stop <= self.size - FEWEST_ROWS)
            & ((a == 0) | (first >= FEWEST_ROWS))
        )
        return a[kept], b[kept], self._looks(first[kept], stop[kept])

    def _looks(self, first: Indices | int, stop: Indices | int) -> Array:
        cuts = len(self.edges) - 2
        windows = np.minimum(_WINDOWS * self.size / (stop - first), cuts * cuts / 2 + 1)
        return np.log(2 * np.where(first == 0, min(cuts, _CUTS), windows))

    def _by_weight(
        self,
        e: Array,
        v: Array,
        running: Array,
        noise: Array,
        information: Array,
        a: Indices,
        b: Indices,
        looks: Array,
        worth: float,
    ) -> Iterator[Finding]:
        best, places = _best_intervals(running, noise, information, self.blocks, a, b, 2 * looks)
        tests = np.log(2 * best.size)
        for entry in np.argsort(-best, axis=None)[:_CANDIDATES]:
            i, j = divmod(int(entry), best.shape[1])
            place = places[i, j]
            # The scan's statistic is blunted by its blocks, and by a variance that includes the change.
            if log_tail(1.5 * max(best[i, j] + 2 * looks[place], 0), 1) + looks[place] + tests > worth:
                return
            own = v[:, j] if self.data.seen is None else v[:, j] * self.data.seen[:, i]
            first, stop, earliest, latest = self._placed(own * e[:, i], own * own, a[place], b[place])
            contrast = own * -(own[first:stop] @ own[first:stop] / (own @ own + 1e-300))
            contrast[first:stop] += own[first:stop]
            log_p = log_tail(self._statistic(contrast, e[:, i], own, first, stop), 1)
            yield Finding(
                float(log_p + self._looks(first, stop) + tests), first, stop, earliest, latest, (i, j)
            )

    def _as_a_whole(
        self, e: Array, v: Array, running: Array, a: Indices, b: Indices, looks: Array, worth: float
    ) -> Iterator[Finding]:
        to_e, to_v = whitener(e.T @ e / self.size), whitener(v.T @ v / self.size)
        share = self.blocks / self.size
        bridge = (to_e.T @ (running - share[:, None, None] * running[-1]) @ to_v).reshape(len(running), -1)
        products, part = bridge @ bridge.T, share[b] - share[a]
        squares = (products[a, a] + products[b, b] - 2 * products[a, b]) / (self.size * part * (1 - part))
        rough = log_tail(np.maximum(squares, 0) / self.inflation, self.weights.size) + looks
        # Short intervals have heavier tails than this allows for, so the best cut is tried as well.
        for best in {int(rough.argmin()), int(np.where(a == 0, rough, np.inf).argmin())}:
            if rough[best] > worth:
                continue
            white_e, white_v = e @ to_e, v @ to_v
            along = white_v @ (bridge[b[best]] - bridge[a[best]]).reshape(self.weights.shape).T
            scores, information = np.einsum("ti,ti->t", along, white_e), np.einsum("ti,ti->t", along, along)
            first, stop, earliest, latest = self._placed(scores, information, a[best], b[best])
            log_p = self._whole_log_p(white_e, white_v, first, stop)
            yield Finding(float(log_p + self._looks(first, stop) + np.log(2)), first, stop, earliest, latest)

    def _whole_log_p(self, e: Array, v: Array, first: int, stop: int) -> float:
        """The summed squares of all scores, as a scaled χ² whose degrees follow the rows' own covariances."""
        contrast = np.full(self.size, -(stop - first) / self.size)
        contrast[first:stop] += 1
        e_part, v_part = e * contrast[:, None], v * contrast[:, None]
        score = e_part.T @ v
        due = np.einsum("ti,ti->t", e_part, e_part) @ np.einsum("tj,tj->t", v, v) * self.inflation
        due *= _lasting(self._memory(e) * self._memory(v))
        if self.units is not None and len(ids := np.unique(self.units)) > 1:
            each = sum(np.square(e_part[rows].T @ v[rows]).sum() for rows in (self.units == i for i in ids))
            due = max(due, (each - np.vdot(score, score) / len(ids)) * len(ids) / (len(ids) - 1))
        if due <= 0:
            return 0.0
        degrees = np.prod([np.trace(c) ** 2 / np.vdot(c, c) for c in (e_part.T @ e_part, v_part.T @ v_part)])
        return float(log_tail(np.vdot(score, score) / due * degrees, degrees))

    def _placed(self, scores: Array, information: Array, a: int, b: int) -> tuple[int, int, int, int]:
        """The interval near blocks a … b − 1 of largest likelihood, to the step, and the range of its end."""
        edges = self.edges
        score, known = (np.append(0, np.cumsum(each))[edges] for each in (scores, information))
        known += 1e-300

        def gains(other: int | np.integer) -> Array:
            share = (known - known[other]) / known[-1]
            gain = (score - score[other] - share * score[-1]) ** 2 / known[-1]
            gain /= np.maximum(np.abs(share) * (1 - np.abs(share)), 1e-9)
            apart = np.minimum(np.abs(edges - edges[other]), np.minimum(edges, self.size - edges))
            return np.where(apart >= FEWEST_ROWS, gain, -1)

        first, stop = np.searchsorted(edges, self.blocks[[a, b]])
        for _ in range(2 if a else 0):
            first = gains(stop)[:stop].argmax()
            stop = first + gains(first)[first:].argmax()
        gain = gains(first)[first:]
        near = edges[first:][gain >= max(gain.max() - PLACE_RANGE * self.inflation, 0)]
        return int(edges[first]), int(edges[first + gain.argmax()]), int(near[0]), int(near[-1])

    def _statistic(self, contrast: Array, errors: Array, regressor: Array, first: int, stop: int) -> float:
        """A χ² on one degree for Σ contrast · errors, where the errors have a root mean square of about 1."""
        score, squares = contrast @ errors, contrast * contrast
        if (size := squares.sum()) < 1e-9:
            return 0.0
        left = errors - contrast * (score / size)
        counted = regressor != 0
        noise = left * left * counted
        steady, local, rows = noise.sum() / counted.sum() * size, 0.0, self.size
        inside = np.zeros(self.size, dtype=bool)
        inside[first:stop] = True
        for side in inside, ~inside:
            count = max(int(np.count_nonzero(counted & side)), 1)
            local, rows = local + noise[side].sum() / count * squares[side].sum(), min(rows, count)
        variance = max(steady, local, squares @ noise, squares @ errors**2 / _CARRIED, 1e-12 * size)
        variance *= _lasting(self._memory(left[:, None]) * self._memory(contrast[:, None]))
        if self.units is not None and len(ids := np.unique(self.units)) > 1:
            each = totals((contrast * left)[:, None], self.units)
            variance = max(variance, np.vdot(each, each) * len(ids) / (len(ids) - 1))
        statistic = score * score / variance / self.inflation
        # So far as the variance rests on the few rows of one side, the statistic has the tails of Student's t.
        doubt = min(variance / (steady + 1e-300) - 1, 1) / rows
        return float(np.log1p(statistic * doubt) / doubt if doubt > 1e-9 else statistic)

    @cached_property
    def _neighbours(self) -> tuple[Indices, Indices]:
        """Rows that follow each other within a series."""
        order = np.argsort(self.data.rows)
        follows = np.diff(self.data.rows[order]) == 1
        return order[:-1][follows], order[1:][follows]

    def _memory(self, values: Array) -> float:
        earlier, later = self._neighbours
        return float(np.vdot(values[earlier], values[later]) / (np.vdot(values, values) + 1e-300))


def _lasting(correlation: float) -> float:
    """By how much scores that are correlated from step to step widen their sum."""
    correlation = min(max(correlation, 0), 0.99)
    return (1 + correlation) / (1 - correlation)


def log_tail(statistic: Array | float, degrees: float) -> Array:
    """log P(χ² > statistic), continued by its leading term where that underflows."""
    tail = special.chdtrc(degrees, statistic) if degrees != 1 else special.erfc(np.sqrt(statistic / 2))
    ratio = np.maximum(statistic / degrees, 1)
    return np.where(tail > 1e-300, np.log(tail + 1e-300), -degrees / 2 * (ratio - 1 - np.log(ratio)) - 5)


def _size(values: Array) -> Array:
    """Each column's root mean square, or infinity where it is only rounding."""
    size = np.sqrt(np.einsum("tj,tj->j", values, values) / len(values))
    return np.where(size * len(values) ** 0.5 > 1e-7, size, np.inf)


def _clipped(values: Array) -> Array:
    values = values / _size(values)
    return values.clip(-_CLIP, _CLIP, out=values)


def whitener(covariance: Array) -> Array:
    return np.linalg.inv(np.linalg.cholesky(covariance + 1e-6 * np.eye(len(covariance)))).T


def _running(values: Array, edges: Indices) -> Array:
    return np.vstack([np.zeros(values.shape[1]), np.add.reduceat(values, edges[:-1]).cumsum(axis=0)])


@lru_cache(64)
def _grid(blocks: int, single: bool) -> tuple[Indices, Indices]:
    """Every cut, and intervals whose lengths grow by a third and whose starts lie a quarter of that apart."""
    starts, lengths, length = [np.zeros(blocks - 1, dtype=np.int64)], [np.arange(1, blocks)], 1
    while not single and length < blocks - 1:
        starts.append(np.arange(1, blocks - length, max(length // 4, 1)))
        lengths.append(np.full(len(starts[-1]), length))
        length += max(length // 3, 1)
    return np.concatenate(starts), np.concatenate(starts) + np.concatenate(lengths)


@kernel
def _accumulate(e: Array, v: Array, edges: Indices, running: Array, noise: Array, information: Array) -> None:
    """Totals of e vᵀ, e² and v² up to each edge."""
    for k in range(1, len(edges)):
        running[k] = running[k - 1] + np.dot(e[edges[k - 1] : edges[k]].T, v[edges[k - 1] : edges[k]])
        for values, squares in ((e, noise), (v, information)):
            for j in range(values.shape[1]):
                squares[k, j] = squares[k - 1, j]
            for t in range(edges[k - 1], edges[k]):
                for j in range(values.shape[1]):
                    squares[k, j] += values[t, j] * values[t, j]


@kernel
def _best_intervals(
    running: Array, noise: Array, information: Array, edges: Indices, a: Indices, b: Indices, costs: Array
) -> tuple[Array, Indices]:
    """(n, m) each weight's largest squared score less its interval's cost, and which interval that is."""
    n, m = running.shape[1:]
    best, places, share = np.full((n, m), -np.inf), np.zeros((n, m), np.int64), np.empty(m)
    for place in range(len(a)):
        first, stop = a[place], b[place]
        rows = edges[stop] - edges[first]
        for j in range(m):
            share[j] = (information[stop, j] - information[first, j]) / (information[-1, j] + 1e-300)
        for i in range(n):
            within = noise[stop, i] - noise[first, i]
            mean = noise[-1, i] / edges[-1]
            inside, outside = (
                max(within / rows, mean),
                max((noise[-1, i] - within) / (edges[-1] - rows), mean),
            )
            for j in range(m):
                f = share[j]
                score = running[stop, i, j] - running[first, i, j] - f * running[-1, i, j]
                variance = information[-1, j] * f * (1 - f) * ((1 - f) * inside + f * outside)
                value = score * score / (variance + 1e-9) - costs[place]
                if value > best[i, j]:
                    best[i, j], places[i, j] = value, place
    return best, places

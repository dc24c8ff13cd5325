"""Choosing `window`: one matrix for all steps, unless the data show that it changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.data.series import Array
from engine.progress import Monitor
from engine.time_variant.design import CHEAP, Design
from engine.time_variant.folds import Folds, fold_count, future_folds, make_folds
from engine.time_variant.noise import Noise
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.penalty import penalties
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression, Sums
from engine.time_variant.tuning import TIE, Trial, screen

# A large fit tries narrower windows only while the last narrowing gained this many nats for each cell,
# or least squares would.
_WORTHWHILE = 0.005


@dataclass(frozen=True)
class Entrant:
    """One choice of lags, at the narrowest window."""

    options: TimeVariantOptions
    sample: Sample
    sums: Sums
    near: float | None = None  # a λ that is known to suit


def by_least_squares(sums: Sums, design: Design, floor: Array) -> int:
    """How many windows to join, by generalised cross-validation on the sums. Ties go to the wider."""
    count, best, least = len(design.counts), len(design.counts), np.inf
    for size in [count, *(2**power for power in range(int(np.log2(count / 1.5)), -1, -1))]:
        joined = design.joined(size)
        left = 1 - (len(joined.counts) * joined.width + joined.intercepts) / sums.rows
        if joined.needs_penalty or left * sums.rows <= len(floor):
            break
        regression = Regression(sums.joined(design.firsts(size)), joined, sums.rows)
        products = regression.sums.residual_products(regression.with_intercepts(regression.least_squares))
        products += np.diag(np.maximum(1e-10 * products.diagonal(), sums.rows * floor))
        loss = sums.rows * (np.linalg.slogdet(products)[1] / 2 - len(floor) * np.log(left))
        if loss < least - 2 * TIE:
            best, least = size, loss
    return best


def by_held_out_rows(entrants: list[Entrant], noise: Noise, monitor: Monitor) -> tuple[Entrant, int]:
    """The best entrant, and how many of its windows to join. The last has the longest lags.

    Under one matrix, a change can pass for a longer memory. So fewer lags get their turn with windows.
    """
    winner, count = entrants[-1], len(entrants[-1].sample.design.counts)
    options, folds = winner.options, fold_count(winner.sample.design)
    contests = [_Contest(each, folds, noise, monitor) for each in entrants]
    if options.window != "auto":
        shorter, longer = (each.best(1) for each in contests)
        return entrants[longer.lead_over(shorter) > TIE], 1
    size, pooled = count, contests[-1].best(count)
    best, near = pooled, pooled.penalty.weight if pooled.nonzeros else None
    cells = contests[-1].folds.rows * len(pooled.variances)
    plain: tuple[Entrant, int, Trial] | None = None
    # Lasting changes join windows of themselves, so once any windows win they take the narrowest.
    lasting = options.decays[0] == "step"
    for contest in contests:
        last, gain = pooled, np.inf
        for narrower in contest.sizes():
            pays = gain > _WORTHWHILE * cells and last in (pooled, best)
            if contest.unknowns(narrower) > CHEAP and not pays and contest.least_squares_size > 2 * narrower:
                break
            wider, last = last, contest.best(narrower, near)
            gain = wider.nats_behind(last)
            if contest is not contests[-1] and (plain is None or last.loss < plain[2].loss):
                plain = contest.entrant, narrower, last
            lead = last.lead_over(pooled)
            # Within a window, a matrix can learn an episode that says nothing of what follows.
            if last.lead_over(best) > TIE and (
                contest.folds.by_series or lead + 2 * contest.gain_on_the_future(narrower, last, pooled) > TIE
            ):
                winner, size, best = contest.entrant, narrower, last
                if lasting:
                    break
    # In a panel, lasting changes cost nothing where there are none, so a tie leaves each step its matrix.
    by_step = winner.sample.design.window == 1 and lasting and contests[-1].sizes() == [1]
    if size == count and by_step and pooled.lead_over(last) <= TIE:
        return winner, 1
    if size < count and plain and best.lead_over(plain[2]) <= TIE:
        winner, size, best = plain
    return replace(winner, near=best.penalty.weight), 1 if lasting and size < count else size


class _Contest:
    def __init__(self, entrant: Entrant, folds: int, noise: Noise, monitor: Monitor):
        self.entrant, self._noise, self._monitor = entrant, noise, monitor
        self._design = entrant.sample.design
        self.folds = make_folds(entrant.sample, entrant.sums, entrant.options.seed, folds)

    def unknowns(self, size: int) -> int:
        return len(self._design.firsts(size)) * len(self._design.observed) * self._design.width

    @cached_property
    def least_squares_size(self) -> int:
        return by_least_squares(self.entrant.sums, self._design, self.entrant.sample.floor)

    def sizes(self) -> list[int]:
        """Widest first. Lasting changes join windows of themselves, so those take the narrowest if it is cheap."""
        if self.entrant.options.decays[0] == "step" and self.unknowns(1) <= CHEAP:
            return [1]
        factor = 2 if self.unknowns(1) <= CHEAP else 4
        widest = int(np.log(len(self._design.counts) / 2) / np.log(factor) + 1e-9)
        return [factor**power for power in range(widest, -1, -1)]

    def best(self, size: int, near: float | None = None) -> Trial:
        weights = self.entrant.options.weights
        # Lower values cost the most. A lasting change needs none, as its first matrix is the pooled one.
        if near and self.entrant.options.decays[0] == "step" and 5 * self.unknowns(size) > CHEAP:
            weights = weights or [3 * near, near]
        return self._screen(self.folds, size, weights, near)

    def gain_on_the_future(self, size: int, trial: Trial, pooled: Trial) -> float:
        """Nats by which the last matrix beats one for all steps, by the median fold: a change spoils its own."""
        folds = future_folds(self.entrant.sample, self.entrant.sums)
        if not folds.folds:
            return 0.0
        held = self._screen(folds, size, [trial.penalty.weight], None)
        steady = self._screen(folds, len(self._design.counts), [pooled.penalty.weight], None)
        return float(np.median(held.gains_over(steady))) * len(folds.folds)

    def _screen(self, folds: Folds, size: int, weights: list[float] | None, near: float | None) -> Trial:
        sample, design = self.entrant.sample, self._design.joined(size)
        whole = Regression(self.entrant.sums.joined(self._design.firsts(size)), design, sample.steps)
        penalty = replace(penalties(design, self.entrant.options, sample.pooled)[0], adaptive=False)
        top = replace(penalty, weight=penalty.largest_weight(whole, self._noise.precision))
        return screen(folds.joined(self._design, size), top, weights, near, self._noise, self._monitor)

"""Trying `states` and `block_rows` for one algorithm on one setup, by the BIC of the one-step errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.data.stretches import Stretches
from engine.n4sid.innovations import Innovations
from engine.n4sid.limits import AUTO_STATES
from engine.n4sid.linear import cholesky, log_determinant, spectral_radius
from engine.n4sid.options import N4sidOptions
from engine.n4sid.setup import Setup
from engine.n4sid.system import System, with_floor

PATIENCE = 3  # after this many orders with no gain, only the longest horizon is tried
ALWAYS_TRIED = 40  # states; more are tried only while they gain
CLOSE = 0.1  # in BIC: a tenth of the variance
LEAST_PRICE = 3.0


@dataclass(frozen=True, eq=False)
class Trial:
    setup: Setup
    options: N4sidOptions  # with nothing left on `auto`
    system: System
    bic: float
    one_step: Array  # (p,) error variances
    rehearsed: System | None = None  # of a refined trial: the same, without the held-out rows

    @property
    def states(self) -> int:
        return int(self.options.states)


@dataclass(frozen=True)
class Judge:
    """Scores every system on the same rows: those from `first_step` on, which no delay cuts off."""

    first_step: int
    doubts_growth: bool  # a loop may well hold an unstable plant

    def rows(self, setup: Setup) -> Stretches:
        rows, steps, lengths = setup.sample
        skipped = np.maximum(self.first_step - steps, 0)
        return Stretches(rows + skipped, steps + skipped, lengths - skipped).take(lengths > skipped)

    def trial(self, setup: Setup, options: N4sidOptions, system: System | None = None) -> Trial | None:
        """Of the subspace system, by default. None if it is unusable."""
        record = setup.record
        setup.monitor.check_deadline()
        try:
            system = system or setup.system(options)
            rows = self.rows(setup) if self.first_step else setup.sample
            errors = Innovations(system, record, rows, system.state_covariance)
            # Twice: a fitted start lowers the error here by as much as it raises it on new data.
            root = cholesky(with_floor(errors.covariance * errors.optimism() ** 2, record.output_sizes))
        except np.linalg.LinAlgError:
            return None
        # The usual log(rows) for one output. With many, it would price out states that predict well.
        price = max(LEAST_PRICE, np.log(errors.rows / record.outputs))
        parameters = (
            system.parameters(bool(options.feedthrough), record.centred) + np.count_nonzero(setup.delay) / 2
        )
        bic = float(log_determinant(root) + price * parameters / errors.rows) / record.outputs
        if not np.isfinite(bic):
            return None
        if self.doubts_growth:  # a spurious unstable pole costs nothing one step ahead, and ruins forecasts
            bic += min(CLOSE, 10 * float(np.log(max(spectral_radius(system.A), 1.0))))
        return Trial(setup, options, system, bic, errors.covariance.diagonal())

    def search(
        self, setup: Setup, options: N4sidOptions, usual: list[int], most: int | None = None
    ) -> list[Trial]:
        """Every order, or those up to `most`. The setup's longest horizon joins the `usual` if it gains clearly."""
        orders: Sequence[int] = AUTO_STATES if options.states == "auto" else (options.states,)
        orders = [states for states in orders if most is None or states <= most]
        trials = self._orders(setup, options, orders, usual)
        if setup.longest > usual[-1] and most is None:
            high = [states for states in orders if states >= usual[-1] // 2]
            if lowest(self._orders(setup, options, high, [setup.longest])) < lowest(trials) - CLOSE:
                trials += self._orders(setup, options, orders, [setup.longest])
        return trials

    def _orders(
        self, setup: Setup, options: N4sidOptions, orders: Sequence[int], block_rows: list[int]
    ) -> list[Trial]:
        """High orders are always sampled: a delay between outputs needs one."""
        horizons = [options.model_copy(update={"block_rows": i}) for i in block_rows if setup.holds(i)]
        found: list[Trial] = []
        misses = 0

        def attempt(states: int, among: list[N4sidOptions]) -> list[Trial]:
            return [
                t for each in among if (t := self.trial(setup, each.model_copy(update={"states": states})))
            ]

        def room(each: N4sidOptions) -> int:
            return min((int(each.block_rows) - 1) * setup.record.outputs, setup.subspace(each).rank)

        for index, states in enumerate(orders):
            if misses >= PATIENCE and states > ALWAYS_TRIED:
                break
            setup.monitor.report("choosing states and block rows", index / len(orders))
            usable = [each for each in horizons if options.states != "auto" or states <= room(each)]
            trials, best = attempt(states, usable[-1:]), lowest(found)
            if misses < PATIENCE or lowest(trials) < best:
                trials = attempt(states, usable[:-1]) + trials
            misses = 0 if lowest(trials) < best else misses + 1
            found += trials
        return found


def lowest(trials: Sequence[Trial]) -> float:
    return min((trial.bic for trial in trials), default=np.inf)


def leader(trials: Sequence[Trial]) -> Trial:
    """The first of the best, so that rounding never prefers a later and more elaborate one."""
    least = lowest(trials)
    return next(trial for trial in trials if trial.bic <= least + 1e-9)


def leaders(trials: Sequence[Trial]) -> list[Trial]:
    """The best of each order, from the smallest."""
    return [
        leader([t for t in trials if t.states == states]) for states in sorted({t.states for t in trials})
    ]

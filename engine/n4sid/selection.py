"""Choosing `states` and `block_rows` by how well each candidate predicts the training data.

The BIC of the one-step errors sets the most states. Simulation errors are too correlated in time for that:
more states nearly always lower them. They do decide among the candidates that remain, by the product of the
one-step and the simulation error variances.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from engine.data.series import Array
from engine.data.stretches import Stretches
from engine.errors import FitError
from engine.n4sid.hankel import Hankel
from engine.n4sid.innovations import Innovations
from engine.n4sid.limits import AUTO_STATES, block_rows_to_try
from engine.n4sid.linear import cholesky, log_determinant, spectral_radius
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import Record
from engine.n4sid.subspace import Subspace, find_subspace, identify
from engine.n4sid.system import System, with_floor
from engine.numerics import threads
from engine.progress import Monitor
from engine.result import Candidate

CRITERION = (
    "The BIC of the one-step errors, per value, plus up to 0.1 for an unstable pole. For the finalists, the "
    "log variance of the simulation errors is added, and the sums are shifted to start at the lowest BIC."
)
SAMPLE_ROWS = 1 << 14  # a longer record is scored on pieces spread along it
SAMPLE_PIECE = 1 << 12
PATIENCE = 3  # after this many orders with no gain, only the longest horizon is tried
ALWAYS_TRIED = 40  # states; more are tried only while they gain
CLOSE = 0.1  # a smaller model is a finalist if its BIC is this near the lowest: a tenth of the variance
LEAST_PRICE = 3.0


@dataclass(frozen=True)
class Choice:
    system: System
    subspace: Subspace
    states: int  # 0 for no dynamics, where the system has one idle state
    path: tuple[Candidate, ...] | None = None


@dataclass(frozen=True)
class _Trial:
    states: int
    block_rows: int
    system: System
    bic: float
    one_step: Array  # (p,) error variances


def choose(record: Record, options: N4sidOptions, monitor: Monitor) -> Choice:
    usual, longest = block_rows_to_try(record.windows, record.inputs, record.outputs, options)
    monitor.report("factoring the data")
    with threads.threaded_blas(longest * (record.inputs + record.outputs) >= threads.LARGE_MATRIX):
        hankel = Hankel(record, longest, monitor)
        subspaces = {i: find_subspace(hankel.factor(i), options.algorithm) for i in {*usual, longest}}
    if options.states == "auto" or options.block_rows == "auto":
        return _Search(record, subspaces, options, monitor).best(usual, longest)
    subspace = subspaces[options.block_rows]
    return Choice(identify(subspace, options.states, options, record.output_sizes), subspace, options.states)


class _Search:
    def __init__(
        self, record: Record, subspaces: dict[int, Subspace], options: N4sidOptions, monitor: Monitor
    ):
        self._record, self._subspaces, self._options, self._monitor = record, subspaces, options, monitor
        self._sample = _sample(record, span=2 * min(subspaces))
        y, weights = record.rows(self._sample)[:, record.inputs :], record.row_weights(self._sample)
        self._variances = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
        self._varies = self._variances > 0

    def best(self, usual: list[int], longest: int) -> Choice:
        orders = AUTO_STATES if self._options.states == "auto" else (self._options.states,)
        by_order = self._try_orders(orders, usual)
        if longest > usual[-1]:
            high = [states for states in orders if states >= usual[-1] // 2]
            if _lowest(self._try_orders(high, [longest])) < _lowest(by_order) - CLOSE:
                by_order += self._try_orders(orders, [longest])
        if not by_order:
            raise FitError("No candidate gave a usable model. Try fewer `states` or another `algorithm`.")
        return self._final(by_order)

    def _final(self, by_order: list[list[_Trial]]) -> Choice:
        leaders = [min(trials, key=lambda trial: trial.bic) for trials in by_order]
        top = min(leaders, key=lambda trial: trial.bic)
        for margin in CLOSE, np.inf:  # if no close one can simulate, all the smaller ones get their chance
            finalists = [
                trial
                for trial in chain.from_iterable(by_order)
                if trial.states == top.states or (trial.states < top.states and trial.bic < top.bic + margin)
            ]
            simulations = [self._simulation(trial) for trial in finalists]
            if not self._record.inputs or any(self._log_error(errors) < 0 for errors in simulations):
                break
        scores = np.array([t.bic + self._log_error(s) for t, s in zip(finalists, simulations, strict=True)])
        losses, best = top.bic + (scores - scores.min()), int(scores.argmin())

        path = [self._row(*row) for row in zip(finalists, losses.tolist(), simulations, strict=True)]
        path[best] = replace(path[best], chosen=True)
        shown = {trial.states for trial in finalists}
        path += [self._row(t, t.bic, self._simulation(t)) for t in leaders if t.states not in shown]
        path.sort(key=lambda row: (row.states, row.block_rows))
        chosen = finalists[best]
        return Choice(chosen.system, self._subspaces[chosen.block_rows], chosen.states, tuple(path))

    def _try_orders(self, orders: Sequence[int], block_rows: list[int]) -> list[list[_Trial]]:
        """The usable candidates of each order. High orders are always sampled: a long delay needs one."""
        by_order, lowest, misses = [], np.inf, 0
        for index, states in enumerate(orders):
            if misses >= PATIENCE and states > ALWAYS_TRIED:
                break
            self._monitor.report("choosing states and block rows", index / len(orders))
            usable = [i for i in block_rows if self._can_hold(i, states)]
            trials = self._try(states, usable[-1:])
            if misses < PATIENCE or any(trial.bic < lowest for trial in trials):
                trials = self._try(states, usable[:-1]) + trials
            bic = _lowest([trials])
            lowest, misses = (bic, 0) if bic < lowest else (lowest, misses + 1)
            if trials:
                by_order.append(trials)
        return by_order

    def _can_hold(self, block_rows: int, states: int) -> bool:
        if self._options.states != "auto":
            return True
        return states <= min((block_rows - 1) * self._record.outputs, self._subspaces[block_rows].rank)

    def _try(self, states: int, block_rows: list[int]) -> list[_Trial]:
        record, trials = self._record, []
        for i in block_rows:
            self._monitor.check_deadline()
            try:
                system = identify(self._subspaces[i], states, self._options, record.output_sizes)
                errors = Innovations(system, record, self._sample, system.state_covariance)
                # Twice: a fitted start lowers the error here by as much as it raises it on new data.
                root = cholesky(with_floor(errors.covariance * errors.optimism() ** 2, record.output_sizes))
            except np.linalg.LinAlgError:
                continue
            # The usual log(rows) for one output. With many, it would price out states that predict well.
            price = max(LEAST_PRICE, np.log(errors.rows / record.outputs))
            parameters = system.parameters(self._options.feedthrough, record.centred)
            bic = float(log_determinant(root) + price * parameters / errors.rows) / record.outputs
            if np.isfinite(bic):
                trials.append(_Trial(states, i, system, bic + _doubt(system), errors.covariance.diagonal()))
        return trials

    def _simulation(self, trial: _Trial) -> Array | None:
        """(p,) error variances of a free run. None without inputs, or where the run overflows."""
        if not self._record.inputs:
            return None
        system = trial.system.free_running()
        try:
            errors = Innovations(system, self._record, self._sample, system.state_covariance)
        except np.linalg.LinAlgError:
            return None
        variances = errors.covariance.diagonal()
        return variances if np.isfinite(variances).all() else None

    def _log_error(self, simulation: Array | None) -> float:
        """Simulations that do worse than the mean tie, so that an unstable plant is judged one step ahead."""
        if simulation is None or not self._varies.any():
            return 0.0
        return float(np.log(np.clip(self._shares(simulation), 1e-13, 1)).mean())

    def _shares(self, errors: Array) -> Array:
        return np.maximum(errors[self._varies], 0) / self._variances[self._varies]

    def _fit_percent(self, errors: Array | None) -> float | None:
        if errors is None or not self._varies.any():
            return None
        percent = float(100 * (1 - np.sqrt(self._shares(errors)).mean()))
        return percent if np.isfinite(percent) else None

    def _row(self, trial: _Trial, loss: float, simulation: Array | None) -> Candidate:
        return Candidate(
            loss=loss,
            states=trial.states,
            block_rows=trial.block_rows,
            one_step_fit=self._fit_percent(trial.one_step),
            simulation_fit=self._fit_percent(simulation),
        )


def _lowest(by_order: list[list[_Trial]]) -> float:
    return min((trial.bic for trial in chain.from_iterable(by_order)), default=np.inf)


def _doubt(system: System) -> float:
    """A spurious unstable pole costs nothing one step ahead and ruins forecasts, so it must gain clearly."""
    return min(CLOSE, 10 * float(np.log(max(spectral_radius(system.A), 1.0))))


def _sample(record: Record, span: int) -> Stretches:
    """The rows on which candidates are scored. The order of the series has no part in it."""
    stretches = record.stretches.take(record.stretches.lengths >= span)
    if stretches.lengths.sum() <= SAMPLE_ROWS:
        return stretches
    pieces = stretches.cut(SAMPLE_PIECE)
    y = record.source.y
    pieces = pieces.take(
        np.lexsort((y[pieces.rows + pieces.lengths - 1, 0], y[pieces.rows, 0], pieces.steps))
    )
    ends = np.cumsum(pieces.lengths)
    count = int(np.ceil(SAMPLE_ROWS / pieces.lengths.mean()))
    return pieces.take(np.unique(np.searchsorted(ends, np.arange(count) * ends[-1] // count, side="right")))

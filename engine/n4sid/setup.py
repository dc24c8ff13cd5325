"""The record as seen with one dead time, with or without drift, and the systems that it gives."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

import numpy as np

from engine.data.series import Array, Data, Indices
from engine.data.stretches import Stretches
from engine.n4sid.drift import with_drift, without_drift
from engine.n4sid.hankel import Factor, Hankel
from engine.n4sid.innovations import Innovations
from engine.n4sid.limits import windows_needed
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import Record, find_stretches
from engine.n4sid.subspace import Subspace, find_subspace, identify
from engine.n4sid.system import System
from engine.numerics import threads
from engine.numerics.dead_time import shifted
from engine.progress import Monitor

SAMPLE_ROWS = 1 << 14  # a longer record is scored on pieces spread along it
SAMPLE_PIECE = 1 << 12
PARTS = 4  # one of which is held out
FEWEST_HELD_OUT = 15
SHORT_SERIES = 60  # steps, below which whole series are held out and not their ends
FREE_START = 1e4  # widens the prior on a first state until it has no say


class Setup:
    """Each factor and subspace is computed once, for up to `longest` block rows."""

    def __init__(
        self, data: Data, record: Record, delay: Indices, drift: bool, longest: int, monitor: Monitor
    ):
        self.data, self.record, self.delay, self.drift = data, record, delay, drift
        self.longest, self.monitor = longest, monitor
        self._factors: dict[int, Factor] = {}
        self._subspaces: dict[tuple, Subspace] = {}

    def varied(self, delay: Indices, drift: bool, longest: int) -> "Setup":
        """From the setup with no delay."""
        data = shifted(self.data, delay)
        record = replace(
            self.record, source=self.record.source._replace(u=data.u), stretches=find_stretches(data)
        )
        return Setup(data, record, delay, drift, longest, self.monitor)

    def holds(self, block_rows: int) -> bool:
        record = self.record
        needed = windows_needed(block_rows, record.inputs, record.outputs)
        return record.stretches.windows(2 * block_rows) >= needed

    @cached_property
    def hankel(self) -> Hankel:
        with self._threads():
            return Hankel(
                without_drift(self.record) if self.drift else self.record, self.longest, self.monitor
            )

    def subspace(self, options: N4sidOptions) -> Subspace:
        i = int(options.block_rows)
        if (key := (i, options.algorithm, options.feedthrough)) not in self._subspaces:
            hankel = self.hankel
            with self._threads():
                if i not in self._factors:
                    self._factors[i] = hankel.factor(i)
                self._subspaces[key] = find_subspace(self._factors[i], options)
        return self._subspaces[key]

    def system(self, options: N4sidOptions) -> System:
        """For options with nothing left on `auto`."""
        found = identify(self.subspace(options), int(options.states), options, self.record.output_sizes)
        return with_drift(found, self.record, options.stable) if self.drift else found

    @cached_property
    def sample(self) -> Stretches:
        """The rows on which systems are judged."""
        stretches = self.record.stretches
        return self.record.spread(stretches.take(stretches.lengths >= 4), SAMPLE_ROWS, SAMPLE_PIECE)

    @cached_property
    def _split(self) -> tuple[Stretches, Stretches, Stretches]:
        """The sample's rows to fit and to hold out, and those that lead up to the latter."""
        sample = self.record.in_order(self.sample)
        if sample.lengths.max() < SHORT_SERIES and len(sample.lengths) >= 2 * PARTS:
            held = np.arange(len(sample.lengths)) % PARTS == PARTS - 1
            return sample.take(~held), sample.take(held), sample.take(slice(0))
        # The same rows are held out whatever the delay.
        tails = np.minimum((sample.lengths + self.delay.max(initial=0)) // PARTS, sample.lengths - 1)
        heads = sample._replace(lengths=sample.lengths - tails)
        later = Stretches(heads.rows + heads.lengths, heads.steps + heads.lengths, tails)
        return heads, later.take(tails > 0), heads.take(tails > 0)

    @property
    def held_out(self) -> Stretches:
        return self._split[1]

    def training(self, block_rows: int) -> "Setup | None":
        """Without the held-out rows. None where either part is too small."""
        enough = self.record.count(self.held_out) >= FEWEST_HELD_OUT and self._training.holds(block_rows)
        return self._training if enough else None

    @cached_property
    def _training(self) -> "Setup":
        record = replace(self.record, stretches=self._split[0])
        return Setup(self.data, record, self.delay, self.drift, self.longest, self.monitor)

    def one_step_errors(self, system: System) -> Array:
        """(p,) variances on the held-out rows. The predictor runs into them, and gets no fresh start there."""
        _, held, before = self._split
        if not len(before.lengths):
            return Innovations(system, self.record, held, system.state_covariance).covariance.diagonal()
        whole, head = (
            Innovations(system, self.record, part, system.state_covariance)
            for part in (before._replace(lengths=before.lengths + held.lengths), before)
        )
        added = whole.covariance.diagonal() * whole.rows - head.covariance.diagonal() * head.rows
        return np.abs(added) / (whole.rows - head.rows)

    def simulation_errors(self, system: System, stretches: Stretches) -> Array:
        """(p,) variances of a free run from the best first state. Infinite where it overflows."""
        try:
            errors = Innovations(
                system.free_running(), self.record, stretches, FREE_START * system.state_covariance
            )
        except np.linalg.LinAlgError:
            return np.full(self.record.outputs, np.inf)
        return np.nan_to_num(errors.covariance.diagonal(), nan=np.inf, posinf=np.inf)

    def _threads(self) -> AbstractContextManager:
        size = self.longest * (self.record.inputs + self.record.outputs)
        return threads.threaded_blas(size >= threads.LARGE_MATRIX)

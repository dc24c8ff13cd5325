"""Prediction-error refinement: Levenberg–Marquardt on log det of the errors' covariance.

The damping copes with the free choice of basis. Each stretch's first state is fitted anew at every step, and
eliminated from the normal equations. A rehearsal on part of the record finds how many steps are safe to take.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.linalg import lapack

from engine.data.series import Array
from engine.data.stretches import Stretches
from engine.n4sid.innovations import Innovations
from engine.n4sid.linear import cholesky, log_determinant, spectral_radius
from engine.n4sid.options import N4sidOptions
from engine.n4sid.riccati import steady_filter
from engine.n4sid.setup import FREE_START, Setup
from engine.n4sid.system import LARGEST_MOVED_POLE, System, in_innovation_form, with_floor
from engine.numerics.sensitivity import (
    NormalEquations,
    Run,
    free_parameters,
    moved_by,
    normal_equations,
    rows_at_once,
)

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-10, 1e6
EVENNESS = (0.03, 0.3, 3.0)
# A slower predictor could fit a trend by its first state alone. It must forget within a tenth of the record.
SLOWEST_PREDICTOR, MEMORIES = 0.99, 10
SIMULATION_SLACK = 0.1  # in log variance: held-out simulations may worsen by this much before they count
GAIN_STEPS = 10
# With fewer held-out values for each parameter, a rise cannot be told from chance, and only a few steps are taken.
AMPLE, SCANT_STEPS, PATIENCE = 2, 5, 3


@dataclass(frozen=True)
class Rehearsal:
    steps: int | None  # after which held-out errors rose; None if they never did
    system: System | None  # what the training rows gave


def rehearse(setup: Setup, options: N4sidOptions) -> Rehearsal:
    if (training := setup.training(int(options.block_rows))) is None:
        return Rehearsal(SCANT_STEPS, None)

    def held_out(system: System) -> float:
        if options.focus == "simulation":
            errors = setup.simulation_errors(system, setup.held_out)
        else:
            errors = setup.one_step_errors(system)
        return float(np.log(errors + 1e-13).mean())

    try:
        best = last = training.system(options)
        # Two sound estimates differ on new rows by about this much, at two standard errors.
        parameters = best.parameters(bool(options.feedthrough), True)
        values = setup.record.count(setup.held_out) * len(best.C)
        slack = (2 + 4 * np.sqrt(parameters / 3)) / values
        slack = max(slack, SIMULATION_SLACK) if options.focus == "simulation" else slack
        scant = values < AMPLE * parameters
        descent, lowest, steps = Descent(training, training.sample, best, options), held_out(best), 0
        for step, last in enumerate(islice(descent, options.max_iterations), 1):
            if (loss := held_out(last)) < lowest:
                best, lowest, steps = last, loss, step
            elif not loss < lowest + slack or (scant and step > steps + PATIENCE):
                break
        else:
            if not scant:
                return Rehearsal(None, descent.finished(last))
        return Rehearsal(
            max(min(steps, SCANT_STEPS), 1) if scant else steps, descent.finished(best) if steps else best
        )
    except np.linalg.LinAlgError:
        return Rehearsal(None, None)


def refined(setup: Setup, start: System, options: N4sidOptions, steps: int | None) -> System:
    """After that many steps on the setup's sample, or after as many as gain."""
    descent, best = Descent(setup, setup.sample, start, options), start
    for system in islice(descent, options.max_iterations if steps is None else steps):
        best = system if descent.sound else best
    return start if best is start else descent.finished(best)


@dataclass(frozen=True)
class _Point:
    system: System
    errors: Innovations
    root: Array  # (p, p) the Cholesky factor of the covariance whose log det is the loss
    loss: float


class Descent:
    """Yields a better system at each step. Its noise is out of date until it is `finished`."""

    def __init__(
        self,
        setup: Setup,
        stretches: Stretches,
        system: System,
        options: N4sidOptions,
        gain_only: bool = False,
    ):
        self._setup, self._record, self._options, self._start = setup, setup.record, options, system
        self._stretches = stretches.take(
            stretches.lengths >= min(2 * int(options.block_rows), stretches.lengths.max())
        )
        self._prior, self._damping = FREE_START * system.state_covariance, FIRST_DAMPING
        self._simulating = options.focus == "simulation" and not gain_only
        (p, d), m = system.C.shape, self._record.inputs
        own = d - system.drifting
        self._free = free_parameters(
            d, m, p, bool(options.feedthrough), self._record.centred, system.drifting
        )
        if gain_only:
            self._free[:, : d + m] = self._free[:, -1] = False
        if self._simulating:  # any drift is still followed, or it would reach the gain
            self._free[:own, d + m : -1] = False
            A, K = system.A.copy(), system.steady.K.copy()
            A[:own, own:] = K[:own] = 0
            system = replace(system, A=A, steady=replace(system.steady, K=K))
        self._largest_pole = max(LARGEST_MOVED_POLE if options.stable else np.inf, spectral_radius(system.A))
        radius = _predictor_radius(system)
        usual = min(SLOWEST_PREDICTOR, max(1 - MEMORIES / self._record.count(self._stretches), 0.5))
        self._slowest = max(1.0 if self._simulating else usual, (1 + 3 * radius) / 4, radius)
        self._evenness, self._added = iter(EVENNESS), np.zeros((p, p))
        self._point = self._weighted(self._at(system))
        self._first_error = self._error
        self._blocked = False
        self.stop_reason = "max_iterations"

    def __iter__(self) -> Iterator[System]:
        while True:
            while reason := self._step():
                if self.sound or not self._even_out():
                    self.stop_reason = reason
                    return
            yield self._point.system

    @property
    def sound(self) -> bool:
        """Whether the standardised mean square error is no higher than at the start."""
        return self._simulating or self._error <= self._first_error

    @property
    def objective(self) -> float:
        """Minus the log-likelihood of the errors as white noise, in working units and but for a constant."""
        return self._point.loss * self._point.errors.rows / 2

    def finished(self, system: System) -> System:
        """In innovation form. A system that was fitted to simulate first gets the gain that predicts best."""
        if self._simulating:
            steady = steady_filter(system.A, system.C, self._start.noise)
            last = system = replace(system, steady=steady)
            descent = Descent(self._setup, self._stretches, system, self._options, gain_only=True)
            for last in islice(descent, GAIN_STEPS):  # noqa: B007
                pass
            return descent.finished(last)
        same = system is self._point.system
        errors = (
            self._point.errors if same else Innovations(system, self._record, self._stretches, self._prior)
        )
        return in_innovation_form(system, errors.covariance * errors.optimism(), self._record.output_sizes)

    @property
    def _error(self) -> float:
        return float((self._point.errors.covariance.diagonal() / self._record.output_sizes**2).mean())

    def _even_out(self) -> bool:
        """Weigh the outputs more evenly from now on, unless they already are.

        Where errors are nearly collinear, log det trades their size for a smaller gap between them. A
        multiple of I added to their covariance makes it more like the mean square error.
        """
        if not (evenness := next(self._evenness, 0)):
            return False
        self._added = np.diag(evenness * self._error * self._record.output_sizes**2)
        self._point, self._damping = self._weighted(self._at(self._point.system)), FIRST_DAMPING
        return True

    def _step(self) -> str | None:
        """Lower the loss, or say why the descent ends."""
        point = self._point
        equations = normal_equations(point.errors.predictor, self._runs(), self._free, cholesky(self._prior))
        enough = self._options.tolerance * point.errors.rows * self._record.outputs
        while self._damping <= MOST_DAMPING:
            self._setup.monitor.check_deadline()
            change = _damped_step(equations, self._damping)
            if change is not None:
                if -2 * equations.gradient @ change - change @ equations.matrix @ change < enough:
                    break
                moved = self._try(equations.as_parameters(change))
                if moved is not None and moved.loss < point.loss:
                    self._point = self._weighted(moved)
                    self._damping = max(self._damping / 8, LEAST_DAMPING)
                    return None
            self._damping *= 4
        return "optimal" if self._damping <= FIRST_DAMPING or self._blocked else "stalled"

    def _runs(self) -> Iterator[Run]:
        errors, record = self._point.errors, self._record
        most = rows_at_once(errors.predictor, len(self._prior))

        def pieces(stretch: Stretches) -> Iterator[tuple[Array, Array | None]]:
            for piece in stretch.batches(1, most):
                self._setup.monitor.check_deadline()
                yield record.rows(piece), record.row_weights(piece)

        for index, start in enumerate(errors.starts):
            yield Run(start, errors.peaks[index], pieces(self._stretches.take(slice(index, index + 1))))

    def _try(self, change: Array) -> _Point | None:
        """The point after that change, if it is allowed."""
        if not np.isfinite(change).all():
            return None
        old = self._point.system
        added = moved_by(change, old.steady.root)
        steady = replace(old.steady, K=old.steady.K + added.pop("K"))
        moved: dict = {name: getattr(old, name) + part for name, part in added.items()}
        system = replace(old, steady=steady, **moved)
        try:
            too_large = self._largest_pole < np.inf and spectral_radius(system.A) > self._largest_pole
            if too_large or _predictor_radius(system) > self._slowest:
                self._blocked = True
                return None
            return self._at(system)
        except np.linalg.LinAlgError:
            return None

    def _at(self, system: System) -> _Point:
        errors = Innovations(system, self._record, self._stretches, self._prior)
        covariance = np.diag(errors.covariance.diagonal()) if self._simulating else errors.covariance
        root = cholesky(with_floor(covariance + self._added, self._record.output_sizes))
        return _Point(system, errors, root, log_determinant(root))

    def _weighted(self, point: _Point) -> _Point:
        """Whiten the errors by their own covariance: their sum of squares then has the loss's gradient."""
        steady = replace(point.system.steady, root=point.root)
        return self._at(replace(point.system, steady=steady))


def _predictor_radius(system: System) -> float:
    return spectral_radius(system.A - system.steady.K @ system.C)


def _damped_step(equations: NormalEquations, damping: float) -> Array | None:
    sizes = equations.matrix.diagonal()
    damped = equations.matrix + np.diag(np.where(sizes > 0, damping * sizes, 1.0))
    _, change, failed = lapack.dposv(damped, -equations.gradient, overwrite_a=1)
    return None if failed else change

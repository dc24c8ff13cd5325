"""From a system in working units to the returned model and its likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from engine.data.series import Array, Data, read_only, row_steps
from engine.data.stretches import Stretches
from engine.models import StateSpaceModel, mean_at
from engine.n4sid.innovations import Innovations
from engine.n4sid.options import N4sidOptions
from engine.n4sid.record import Record, complete_runs
from engine.n4sid.system import System
from engine.numerics.kalman.state_space import filter_states
from engine.progress import Monitor

FILTER_CELLS = 1 << 21  # the full filter may keep a few covariances for every row
LEAST_INFLATION = 0.25
_MOST_SPENT = 0.75


@dataclass(frozen=True)
class Estimate:
    system: System
    model: StateSpaceModel
    log_likelihood: float
    parameter_share: float  # of the outputs' values
    error: float  # the one-step mean square error, as a share of each output's variance


@dataclass(frozen=True)
class Problem:
    """All that stays the same from one system to the next."""

    data: Data  # with the inputs as they reach the plant
    complete: bool  # whether no cell is missing but the inputs from before a dead time
    record: Record
    options: N4sidOptions
    monitor: Monitor

    def estimate(self, system: System) -> Estimate:
        record = self.record
        errors = Innovations(system, record, record.stretches, system.state_covariance)
        variances = errors.covariance.diagonal()
        first = record.stretches.steps == 0
        start, spread = _first_state(system, errors.starts[first], errors.peaks[first])
        inflation = np.maximum(variances / (system.steady.root**2).sum(axis=1), LEAST_INFLATION)
        model = self._model(system, start, system.steady.P + spread, inflation)
        # The full filter cannot weigh the rows of a series unequally, so then only complete rows count.
        uneven = record.weights is not None and (record.weights.rows != record.weights.peaks).any()
        if uneven or (errors.settled and self.complete):
            change_of_units = errors.rows * float(np.log(record.units[record.inputs :]).sum())
            log_likelihood = errors.log_likelihood(start, spread) - change_of_units
        else:
            runs = complete_runs(self.data.u, read_only(self.data.y[:, :0]), self.data.offsets)
            peaks = record.peaks(runs)
            log_likelihood = sum(
                peak * self._filtered_likelihood(model, runs.take(peaks == peak))
                for peak in np.unique(peaks).tolist()
            )
        # What is spent on the starts flatters the errors, but is not carried to new data.
        spent = system.parameters(bool(self.options.feedthrough), record.centred) + errors.spent / 2
        share = min(spent / (errors.rows * len(variances)), _MOST_SPENT)
        return Estimate(
            system, model, log_likelihood, share, float((variances / record.output_sizes**2).sum())
        )

    def _model(self, system: System, start: Array, covariance: Array, inflation: Array) -> StateSpaceModel:
        record, d, m = self.record, len(start), self.record.inputs
        centre, gain, units = record.source.centre, record.source.gain[:m], record.units[m:]
        mean = centre[:, m:] + system.offset * units
        column = units[:, None]
        return StateSpaceModel(
            variables=self.data.variables,
            inputs=self.data.inputs,
            A=np.ascontiguousarray(system.A),
            B=system.B * gain if m else None,
            C=np.ascontiguousarray(column * system.C),
            D=column * system.D * gain if m else None,
            Q=system.noise[:d, :d].copy(),
            R=system.noise[d:, d:] * (column * units),
            S=system.noise[:d, d:] * units,
            K=np.ascontiguousarray(system.steady.K / units),
            mean=mean if self.options.center == "step" else mean[0],
            input_mean=centre[0, :m].copy() if m else None,
            intercept=system.intercept,
            scale=units.copy() if self.options.standardize else np.ones_like(units),
            initial_state=start,
            initial_covariance=covariance,
            inflation=inflation,
            delay=np.zeros(m, dtype=np.int64) if m else None,
            drifting=system.drifting,
        )

    def _filtered_likelihood(self, model: StateSpaceModel, runs: Stretches) -> float:
        """By the full filter, which counts every observed cell, and in pieces so that its memory is bounded.

        Nothing can be predicted across a missing input, so the filter starts afresh at each of the `runs` between them.
        """
        total = 0.0
        most = max(64, FILTER_CELLS // (4 * len(model.A) ** 2 + 4 * len(model.C) + 32))
        centred = replace(model, mean=np.zeros(len(model.C)))
        for batch in runs.take(runs.lengths <= most).batches(1, most):
            total += filter_states(centred, self._part(model.mean, batch)).log_likelihood
        for index in np.flatnonzero(runs.lengths > most):
            pieces, resumed = runs.take(slice(index, index + 1)).cut(most), centred
            for piece in range(len(pieces.lengths)):
                filtered = filter_states(
                    resumed, self._part(model.mean, pieces.take(slice(piece, piece + 1)))
                )
                total += filtered.log_likelihood
                final = filtered.final
                resumed = replace(
                    centred, initial_state=final.means[0], initial_covariance=final.covariances[0]
                )
        return total

    def _part(self, mean: Array, stretches: Stretches) -> Data:
        """Those rows, less the mean, with each stretch as a series."""
        self.monitor.check_deadline()
        data, rows, within = self.data, stretches.every_row, row_steps(stretches.lengths)
        y = data.y[rows] - mean_at(mean, np.repeat(stretches.steps, stretches.lengths) + within)
        return Data(y, data.u[rows], stretches.lengths, data.variables, data.inputs)


def _first_state(system: System, starts: Array, weights: Array) -> tuple[Array, Array]:
    """The mean of the series' first states, and a spread about it that reaches any state in the record."""
    shares = weights / (weights.sum() or 1)
    return shares @ starts, system.state_covariance + starts.T * shares @ starts

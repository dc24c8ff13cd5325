"""The final among candidates, each of which is fitted again without the held-out rows and scored on them.

In open loop the favourite is the subspace model with the lowest sum of its BIC and its log simulation variance, among
those near the lowest BIC. Feedback makes simulation favour biased models, so in a loop it is the best predictor,
by its BIC and held-out log variance, three to one. A rival wins if it predicts better and simulates about as well,
or if it simulates clearly better, on the fitted and the held-out rows alike, at little cost one step ahead.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.data.stretches import Stretches
from engine.n4sid.orders import CLOSE, Judge, Trial, leader, leaders
from engine.n4sid.setup import PARTS, Setup
from engine.result import Candidate

BY_BIC = "The BIC of the one-step errors, per value, plus up to 0.1 for an unstable pole."
HELD_OUT = (
    "The one-step errors' BIC per value and their log variance on held-out rows, weighted three to one, less any "
    "clear lead in the log variance of the simulation errors. A row that may not displace the favourite is put "
    "behind it."
)
NEGLIGIBLE = 1e-4  # of an output's variance: one point of fit
MOST_POINTS = 0.5  # of one-step fit that a better simulation may cost
WORST_SIMULATION = 25.0  # times the variance


@dataclass(frozen=True)
class _Shares:
    """(p,) error variances over the outputs' own."""

    one_step: Array
    simulation: Array
    held_one_step: Array | None
    held_simulation: Array | None


def by_bic(trials: list[Trial]) -> tuple[Trial, tuple[Candidate, ...]]:
    """Without inputs there is nothing to simulate, and the BIC alone decides."""
    top = leader(trials)
    variances = _variances(top.setup, top.setup.sample)
    shown = [t for t in leaders(trials) if t.states != top.states] + [
        t for t in trials if t.states == top.states
    ]
    rows = [
        Candidate(
            loss=trial.bic,
            chosen=trial is top,
            states=trial.states,
            block_rows=int(trial.options.block_rows),
            one_step_fit=_percent(_shares(trial.one_step, variances)),
        )
        for trial in shown
    ]
    return top, tuple(sorted(rows, key=lambda row: (row.states, row.block_rows)))


class Final:
    def __init__(self, judge: Judge, closed_loop: bool):
        self._judge, self._closed_loop = judge, closed_loop
        self._known: dict[Trial, _Shares] = {}
        self._simulations: dict[Trial, Array] = {}
        self._variances: Array | None = None

    def finalists(self, trials: list[Trial]) -> list[Trial]:
        """The best of each order up to the BIC's, and the close candidates that simulate best."""
        top = leader(trials)
        smaller = [trial for trial in trials if trial.states <= top.states]
        close = [trial for trial in smaller if trial.states == top.states or trial.bic < top.bic + CLOSE]
        close.sort(key=lambda trial: trial.bic + self._log(self._simulation(trial)))
        return list(dict.fromkeys([*leaders(smaller), *close[:3]]))

    def choose(self, trials: list[Trial]) -> tuple[Trial, tuple[Candidate, ...]]:
        shares = [self._scored(trial) for trial in trials]
        bics, simulated = (
            np.array([t.bic for t in trials]),
            np.array([self._log(s.simulation) for s in shares]),
        )
        held, held_simulated = self._on_held_out_rows(shares, bics)
        losses = bics + (np.array([_mean_log(each + 1e-13) for each in held]) - bics) / PARTS
        # Held-out rows cannot tell a drift from a slow pole, which would carry it into the gain.
        drifts, top = np.array([trial.setup.drift for trial in trials]), int(bics.argmin())
        barred = ~drifts & drifts[top]
        losses[barred] = np.maximum(losses[barred], losses[top] + bics[barred] - bics[top])
        first = _first_least(losses)
        # Where one-step errors are too small to matter, so are the differences between them.
        size = np.exp(_mean_log(shares[first].one_step + 1e-13))
        weight = size / (size + NEGLIGIBLE / 10)
        plain = np.array([not trial.options.refine for trial in trials]) & (drifts == drifts[top])
        if not self._closed_loop and plain.any():
            states, peak = np.array([t.states for t in trials]), _first_least(np.where(plain, bics, np.inf))
            smaller = (states < states[peak]) & (weight * (bics - bics[peak]) < CLOSE)
            # Following a drift is no merit in a simulation.
            merit = losses if drifts[top] else weight * bics + simulated
            first = _first_least(np.where(plain & (smaller | (states == states[peak])), merit, np.inf))

        held_lead = held_simulated[first] - held_simulated
        fitted_lead = np.where(drifts & ~drifts[first], held_lead, simulated[first] - simulated)
        lead = np.minimum(fitted_lead, held_lead)
        lag = weight * (losses - losses[first])
        points = np.array([_percent(each) or 0.0 for each in held])
        near = lag < CLOSE / 2 if self._closed_loop else points > points[first] - MOST_POINTS
        gains = np.maximum(lead - CLOSE, 0) - lag
        rivals = (gains > 1e-9) & near & ~barred & ((lead > -CLOSE) | drifts[top] & drifts)
        losses = losses[first] - np.where(rivals, gains, -np.abs(gains) + np.minimum(lead, 0))
        best = _first_least(losses) if rivals.any() else first
        rows = [_row(t, shares[i], float(losses[i]), i == best) for i, t in enumerate(trials)]
        return trials[best], tuple(sorted(rows, key=lambda row: (row.states, row.block_rows)))

    def lead(self, trial: Trial, other: Trial) -> float:
        """By how much the trial's simulation errors are lower, in log variance."""
        return self._log(self._simulation(other)) - self._log(self._simulation(trial))

    def _on_held_out_rows(self, shares: list[_Shares], bics: Array) -> tuple[list[Array], Array]:
        """One that the other rows cannot support is taken to do no better there than the best that they can."""
        known = [shares[index] for index in np.argsort(bics) if shares[index].held_one_step is not None]
        one_step, simulated = [], []
        for each in shares:
            like = known[0] if known and each.held_one_step is None else each
            ratio = np.maximum((each.one_step + 1e-13) / (like.one_step + 1e-13), 1)
            one_step.append(each.one_step if like.held_one_step is None else like.held_one_step * ratio)
            simulated.append(
                self._log(each.simulation if like.held_simulation is None else like.held_simulation)
            )
        return one_step, np.array(simulated)

    def _log(self, shares: Array) -> float:
        """In a loop, simulations that do worse than the mean tie, so an unstable plant is judged one step ahead."""
        worst = 1.0 if self._closed_loop else WORST_SIMULATION
        return _mean_log(np.minimum(shares, worst) + NEGLIGIBLE)

    def _of_variance(self, trial: Trial, errors: Array) -> Array:
        if self._variances is None:
            self._variances = _variances(trial.setup, self._judge.rows(trial.setup))
        return _shares(errors, self._variances)

    def _simulation(self, trial: Trial) -> Array:
        if trial not in self._simulations:
            errors = trial.setup.simulation_errors(trial.system, self._judge.rows(trial.setup))
            self._simulations[trial] = self._of_variance(trial, errors)
        return self._simulations[trial]

    def _scored(self, trial: Trial) -> _Shares:
        if trial not in self._known:
            one_step = self._of_variance(trial, trial.one_step)
            self._known[trial] = _Shares(one_step, self._simulation(trial), *self._held_out(trial))
        return self._known[trial]

    def _held_out(self, trial: Trial) -> tuple[Array | None, Array | None]:
        setup = trial.setup
        if (training := setup.training(int(trial.options.block_rows))) is None:
            return None, None
        try:
            system = trial.rehearsed or training.system(trial.options)
            one_step = np.nan_to_num(setup.one_step_errors(system), nan=1e300, posinf=1e300)
        except np.linalg.LinAlgError:
            return None, None
        simulation = setup.simulation_errors(system, setup.held_out)
        return self._of_variance(trial, one_step), self._of_variance(trial, simulation)


def _first_least(values: Array) -> int:
    """Rounding never prefers a later and more elaborate candidate."""
    return int(np.argmax(values <= values.min() + 1e-9))


def _variances(setup: Setup, stretches: Stretches) -> Array:
    record = setup.record
    y, weights = record.rows(stretches)[:, record.inputs :], record.row_weights(stretches)
    return np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)


def _shares(errors: Array, variances: Array) -> Array:
    """Of the outputs that vary."""
    return np.maximum(errors, 0)[variances > 0] / variances[variances > 0]


def _mean_log(values: Array) -> float:
    return float(np.log(np.minimum(values, 1e300)).mean()) if len(values) else 0.0


def _percent(shares: Array | None) -> float | None:
    if shares is None or not len(shares):
        return None
    percent = float(100 * (1 - np.sqrt(shares).mean()))
    return percent if np.isfinite(percent) else None


def _row(trial: Trial, shares: _Shares, loss: float, chosen: bool) -> Candidate:
    options = trial.options
    return Candidate(
        loss=loss,
        chosen=chosen,
        states=trial.states,
        block_rows=int(options.block_rows),
        algorithm=options.algorithm,
        feedthrough=bool(options.feedthrough),
        delay=tuple(trial.setup.delay.tolist()),
        drift=trial.setup.drift,
        focus=options.focus if options.refine else None,
        one_step_fit=_percent(shares.one_step),
        simulation_fit=_percent(shares.simulation),
        held_out_one_step_fit=_percent(shares.held_one_step),
        held_out_simulation_fit=_percent(shares.held_simulation),
    )

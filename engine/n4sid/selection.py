"""Settling every `auto`: the candidates that are worth a final, by algorithm, dead time, drift and refinement."""

from dataclasses import dataclass, replace

import numpy as np

from engine.data.series import Indices
from engine.errors import FitError, InputError
from engine.n4sid.delays import find_delays
from engine.n4sid.feedback import Loop, loop_in, loop_in_rows, refuse_unexcited
from engine.n4sid.final import Final, by_bic
from engine.n4sid.limits import MOST_DELAY, block_rows_to_try, given_delay
from engine.n4sid.linear import observability, spectral_radius
from engine.n4sid.options import N4sidOptions
from engine.n4sid.orders import CLOSE, Judge, Trial, leader, leaders, lowest
from engine.n4sid.refine import Rehearsal, refined, rehearse
from engine.n4sid.setup import Setup
from engine.result import Candidate

AUTO_STEPS = 25  # of a refinement that nobody asked for
# Multiplications in one step of refinement: up to which every order is refined, and up to which any is.
CHEAP, AFFORDABLE = 2e7, 2e8
MOST_REFINED_STATES = 8
NUDGES = 4  # steps by which a dead time may move from its first guess
RESPONSE_STEPS = 30
SETTLINGS = 50


@dataclass(frozen=True)
class Choice:
    setup: Setup
    options: N4sidOptions  # with nothing left on `auto`
    loop: Loop | None  # None without inputs
    path: tuple[Candidate, ...] | None = None


def choose(plain: Setup, options: N4sidOptions, usual: list[int]) -> Choice:
    """`plain` has no delay and no drift."""
    m, p = plain.record.inputs, plain.record.outputs
    sized = options.states != "auto" and options.block_rows != "auto"
    delay, drift = given_delay(options, m), options.drift is True
    setup = plain.varied(delay, drift, plain.longest) if drift or delay.any() else plain
    if not setup.holds(usual[0]):
        raise InputError(
            f"A `delay` of {delay.max()} steps leaves too few rows. Use a smaller one, or more data."
        )
    loop = None
    if m:
        loop = loop_in(plain.hankel.gram, m, p) if sized else loop_in_rows(plain.record, plain.sample)
        if options.feedthrough is not True:
            refuse_unexcited(loop, plain.data.inputs)
    # Whoever aims at simulation asks for a refinement.
    if options.refine == "auto" and options.focus == "simulation":
        options = options.model_copy(update={"refine": True})
    defaults = {"algorithm": "robust", "feedthrough": True, "refine": False, "drift": False}
    settled = {name: value for name, value in defaults.items() if getattr(options, name) == "auto"}
    simplest = options.model_copy(update={**settled, "delay": delay.tolist()})
    if sized and not (loop and loop.closed and {"algorithm", "feedthrough"} & settled.keys()):
        return Choice(setup, simplest, loop)
    if loop is None:
        chosen, path = by_bic(_usable(Judge(0, True).search(setup, simplest, usual)))
        return Choice(setup, chosen.options, None, path)
    if sized:  # only what a loop demands is chosen
        options = simplest.model_copy(
            update={"algorithm": options.algorithm, "feedthrough": options.feedthrough}
        )
    chosen, path = _Search(plain, setup, options, simplest, loop).best()
    return Choice(chosen.setup, chosen.options, loop, path)


def _usable(trials: list[Trial]) -> list[Trial]:
    if not trials:
        raise FitError("No candidate gave a usable model. Try fewer `states` or another `algorithm`.")
    return trials


class _Search:
    def __init__(self, plain: Setup, given: Setup, asked: N4sidOptions, simplest: N4sidOptions, loop: Loop):
        self._plain, self._given, self._asked, self._loop = plain, given, asked, loop
        self._base = simplest.model_copy(update={"refine": False})
        if asked.feedthrough == "auto":
            self._base = self._base.model_copy(update={"feedthrough": loop.direct and not loop.closed})
        self._guess = given.delay
        if asked.delay == "auto":
            self._guess = find_delays(plain.record, plain.data.steps, first_lag=int(loop.closed))
        nudged = NUDGES if asked.delay == "auto" and self._guess.any() else 0
        self._judge = Judge(int(self._guess.max()) + nudged, doubts_growth=not loop.closed)
        # Whoever gives `states` expects no others, unless they gain clearly.
        self._margin = 0.0 if asked.states == "auto" else CLOSE
        self._final = Final(self._judge, loop.closed)

    def best(self) -> tuple[Trial, tuple[Candidate, ...]]:
        pool = _usable(self._candidates(self._given))
        if self._asked.delay == "auto" and self._guess.any():
            delayed = self._with_delay()
            pool += delayed if lowest(delayed) < lowest(pool) - self._margin else []
        if self._asked.feedthrough == "auto" and not self._base.feedthrough:
            pool = self._with_feedthrough(pool)
            self._base = self._base.model_copy(update={"feedthrough": leader(pool).options.feedthrough})
        if self._asked.drift == "auto" and (top := leader(pool)).states and not top.system.moved_radius:
            drifting = self._candidates(self._setup(top.setup.delay, True), max(top.states, 2))
            gains = drifting and (not self._margin or lowest(drifting) < lowest(pool) - self._margin)
            pool += drifting if gains and self._walks(leader(drifting)) else []
        return self._final.choose(pool)

    def _setup(self, delay: Indices, drift: bool) -> Setup:
        setup = self._plain.varied(delay, drift, self._plain.longest)
        setup.longest = self._horizons(setup)[-1]
        return setup

    def _horizons(self, setup: Setup) -> list[int]:
        record = setup.record
        return block_rows_to_try(record.windows, record.inputs, record.outputs, self._asked).usual

    def _candidates(self, setup: Setup, most: int | None = None) -> list[Trial]:
        """Each algorithm's finalists on this setup, and their refinements."""
        base = self._base.model_copy(update={"delay": setup.delay.tolist(), "drift": setup.drift})
        found: list[Trial] = []
        both = self._asked.algorithm == "auto" and self._loop.closed
        for algorithm in ["robust", "pbsid"] if both else [base.algorithm]:
            options = base.model_copy(update={"algorithm": algorithm})
            if trials := self._judge.search(setup, options, self._horizons(setup), most):
                found += self._final.finalists(trials)
                most = most or max(2 * leader(trials).states, MOST_REFINED_STATES)
        if not found or self._asked.refine is False:
            return found
        polished = self._ladder(found)
        return polished if self._asked.refine is True and polished else found + polished

    def _ladder(self, trials: list[Trial]) -> list[Trial]:
        """Refinement often lets a smaller model win, so the orders are refined from the smallest."""
        top, found, misses = leader(trials), list[Trial](), 0
        for start in leaders([t for t in trials if 0 < t.states <= top.states]):
            cheap = self._work(start) <= CHEAP and start.states <= MOST_REFINED_STATES and misses < 2
            wanted = start.states == top.states and (
                self._asked.refine is True or (self._work(start) <= AFFORDABLE and lowest(found) > top.bic)
            )
            if (cheap or wanted) and (trial := self._refined(start)):
                misses = 0 if trial.bic < lowest(found) else misses + 1
                found.append(trial)
        return found

    def _refined(self, start: Trial, rehearsed: bool = True) -> Trial | None:
        asked, setup = self._asked, start.setup
        steps = asked.max_iterations if asked.refine is True else min(asked.max_iterations, AUTO_STEPS)
        options = start.options.model_copy(update={"refine": True, "max_iterations": steps})
        setup.monitor.report("refining the candidates")
        try:
            if asked.refine == "auto" and start.one_step.max() < 1e-10:  # there is no noise to fit
                return None
            rehearsal = rehearse(setup, options) if rehearsed else Rehearsal(None, None)
            system = refined(setup, start.system, options, rehearsal.steps)
        except np.linalg.LinAlgError:
            return None
        if system is start.system and asked.refine == "auto":
            return None
        trial = self._judge.trial(setup, options, system)
        return trial and replace(trial, rehearsed=rehearsal.system)

    def _work(self, trial: Trial) -> float:
        (p, d), m = trial.system.C.shape, trial.setup.record.inputs
        sample = trial.setup.sample.lengths
        return float(sample.sum() + 300 * len(sample)) * p * (d * (d + m + p + 1)) ** 2

    def _with_delay(self) -> list[Trial]:
        """Candidates at the first guess, and at the best dead time near it."""
        if not (
            found := self._candidates(self._setup(self._guess, self._given.drift), 2 * MOST_REFINED_STATES)
        ):
            return found
        best = first = leader(found)
        for column in np.flatnonzero(self._guess).tolist() if first.states else ():
            for step in -1, 1:
                before = best
                for _ in range(NUDGES):
                    if (moved := self._nudged(best, column, step)) is None or moved.bic >= best.bic:
                        break
                    best = moved
                if best is not before:
                    break
        if best is not first and best.setup.delay.any():
            found += self._candidates(self._setup(best.setup.delay, self._given.drift), first.states + 1)
        return found

    def _nudged(self, trial: Trial, column: int, step: int) -> Trial | None:
        delay = trial.setup.delay.copy()
        delay[column] += step
        setup = self._plain.varied(delay, trial.setup.drift, int(trial.options.block_rows))
        if delay[column] < 0 or delay.sum() > MOST_DELAY or not setup.holds(setup.longest):
            return None
        # A state may have stood in for the step that the dead time lacked, or had too many.
        spare = self._asked.states == "auto" and trial.states > 1
        found = []
        for states in [trial.states, trial.states - 1] if spare else [trial.states]:
            options = trial.options.model_copy(
                update={"delay": delay.tolist(), "states": states, "refine": False}
            )
            start = self._judge.trial(setup, options)
            if start and self._asked.refine is not False and self._work(start) <= CHEAP:
                start = self._refined(start, rehearsed=False) or start
            found += [start] if start else []
        return leader(found) if found else None

    def _with_feedthrough(self, pool: list[Trial]) -> list[Trial]:
        """In open loop, D may also stand in for a state. In a loop, it must not take up the controller."""
        self._base = self._base.model_copy(update={"feedthrough": True})
        top = leader(pool)
        if not self._loop.closed:
            return pool + self._candidates(self._given, top.states)
        # Without a D that it needs, a model mimics one by an unstable pole near the sampling rate.
        poles = np.linalg.eigvals(top.system.A)
        strained = bool(((np.abs(poles) > 1.01) & (poles.real < 0)).any())
        agrees, setup = self._acts_at_once(top), self._given
        if not self._loop.direct or not (agrees or strained or self._settles(top)):
            return pool
        if self._asked.delay == "auto":
            guess = find_delays(self._plain.record, self._plain.data.steps, first_lag=0)
            setup = self._setup(np.minimum(guess, top.setup.delay), self._given.drift)
        if strained:  # simulation is then what tells the plant from the controller
            self._final = Final(self._judge, closed_loop=False)
            return self._candidates(setup) or pool
        if (
            not agrees
        ):  # a controller's D explains about the share of the noise that it passes on at once, no more
            options = top.options.model_copy(update={"feedthrough": True, "delay": setup.delay.tolist()})
            probe = self._judge.trial(setup, options) if setup.holds(int(options.block_rows)) else None
            passed_on = -np.log(max(1 - (self._loop.same_step**2).sum(axis=1).mean(), 1e-9))
            if not (probe and self._settles(probe) and self._final.lead(probe, top) > CLOSE + 3 * passed_on):
                return pool
            return self._candidates(setup) or pool
        return pool + self._candidates(setup)

    def _settles(self, trial: Trial) -> bool:
        """Whether it forgets its state many times over in the record, so that its simulation errors mean something."""
        return (1 - spectral_radius(trial.system.A)) * trial.setup.record.count(
            trial.setup.sample
        ) > SETTLINGS

    def _walks(self, trial: Trial) -> bool:
        """Whether the disturbance may be a random walk: a likelihood-ratio test against one that fades."""
        rows, p, system = (
            trial.setup.record.count(self._judge.rows(trial.setup)),
            len(trial.one_step),
            trial.system,
        )
        chance = 2 + 3 * p + 7.5 * np.sqrt(p)  # about the 99% point of p Dickey-Fuller statistics
        for fadings in 8, 25:
            A = system.A.copy()
            A[-p:, -p:] *= max(1 - fadings / rows, 0.9)
            faded = self._judge.trial(trial.setup, trial.options, replace(system, A=A))
            if faded and (trial.bic - faded.bic) * rows * p > chance:
                return False
        return True

    def _acts_at_once(self, trial: Trial) -> bool:
        """Whether inputs move the outputs at once the way that they do later. A controller does the opposite."""
        system, loop = trial.system, self._loop
        response = observability(system.A, system.C, RESPONSE_STEPS).sum(axis=0) @ system.B
        shown = loop.same_step[:, loop.fed_back]
        strong = np.abs(shown) > 3 / np.sqrt(trial.setup.record.count(trial.setup.sample))
        return bool(np.sum(strong * shown * np.abs(shown) * np.sign(response[:, loop.fed_back])) >= 0)

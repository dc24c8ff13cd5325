"""How well a model predicts some data, beside baselines that need no model."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from engine.analysis.accuracy import LEVEL, accuracy, accuracy_of_guess
from engine.analysis.applied import Applied, apply
from engine.analysis.arguments import Fitted, ensure_room, whole
from engine.analysis.baselines import OwnAR, carried_forward
from engine.analysis.moments import Moments
from engine.analysis.records import Score
from engine.data.series import Data, Indices, row_steps
from engine.errors import InputError
from engine.result import Notice
from engine.scores import Accuracy, AccuracyAhead, Baselines

HORIZONS = (2, 5, 10)


@np.errstate(all="ignore")
def score(
    fit: Fitted,
    x: Any,
    u: Any = None,
    *,
    horizons: Iterable[int] | None = None,
    start: int | None = None,
    origin: int | None = None,
    memory_limit: int | None = None,
) -> Score:
    """Score the model on these data or, given all earlier steps, on those from `start` on.

    `horizons` are by default those of 2, 5 and 10 that the series allow.
    """
    applied = apply(fit, x, u, origin)
    kind, model, data = applied.kind, applied.model, applied.data
    start = 0 if start is None else whole("start", start, 0, data.steps - 1)
    scorer = Scorer(applied, start)
    asked = scorer.horizons(horizons)
    furthest = max((horizon for horizon in asked if horizon <= scorer.reach), default=1)
    work, reply = (
        kind.numbers_needed(model, data, max(furthest, 2)),
        4 * (len(asked) + 5) * len(model.variables),
    )
    ensure_room(
        work + 2 * data.y.size, reply, memory_limit, "Score fewer or shorter series, or lower `horizons`."
    )

    (one_step, k_step), simulation = scorer.ahead(asked), scorer.simulation()
    earlier = applied.log_likelihood(start) if start else 0.0
    # The own AR learns from the steps before `start` if they are the greater part, and else from all.
    past = applied.observed.heads(start if 2 * start >= data.steps else data.steps)
    return Score(
        variables=model.variables,
        origin=applied.origin,
        log_likelihood=applied.log_likelihood() - earlier,
        skipped_steps=scorer.first,
        one_step=one_step,
        k_step=k_step,
        simulation=simulation,
        baselines=scorer.baselines(past),
        warnings=(*applied.notices, *_shortfalls(asked, scorer.reach, simulation)),
    )


class Scorer:
    """The parts of a score over the steps from `start` on."""

    def __init__(self, applied: Applied, start: int):
        self._applied, self._steps = applied, row_steps(applied.data.lengths)
        self._given = applied.kind.given_steps(applied.model)
        self.first, self.reach = max(start, self._given), applied.data.steps - self._given
        if self.reach < 1:
            raise InputError(
                f"This model scores series of {self._given + 1} or more steps. The longest has {applied.data.steps}."
            )

    def horizons(self, asked: Iterable[int] | None) -> list[int]:
        if asked is None:
            return [horizon for horizon in HORIZONS if horizon <= self.reach]
        if not isinstance(asked, Iterable):
            raise InputError("`horizons` must be a list of whole numbers, such as [2, 5].")
        return [whole("horizons", horizon, 1) for horizon in asked]

    def ahead(
        self, asked: list[int], listener: Callable[[int, Moments, np.ndarray], None] | None = None
    ) -> tuple[Accuracy, tuple[AccuracyAhead, ...]]:
        """One step ahead, and as `asked`. The listener gets each horizon's moments and its scored rows."""
        applied, found = self._applied, {}
        reached = sorted({1, *(horizon for horizon in asked if horizon <= self.reach)})
        for horizon, moments in zip(
            reached, applied.kind.ahead(applied.model, applied.data, reached), strict=True
        ):
            scored = self._steps >= max(self.first, self._given + horizon - 1)
            found[horizon] = _accuracy(applied, moments, scored, horizon)
            if listener is not None:
                listener(horizon, moments, scored)
        unknown = np.full(len(found[1].cells), np.nan)
        unreached = Accuracy(rmse=unknown, fit_percent=unknown, coverage=unknown, cells=0 * found[1].cells)
        return found[1], tuple(AccuracyAhead(horizon=k, **vars(found.get(k, unreached))) for k in asked)

    def simulation(self) -> Accuracy:
        """A free run that sets out from the first scored step."""
        applied, skipped = self._applied, self.first - self._given
        if skipped:
            applied = Applied(applied.fitted, applied.observed.from_step(skipped), applied.origin + skipped)
        lead = row_steps(applied.data.lengths) - self._given + 1
        return _accuracy(applied, applied.kind.free_run(applied.model, applied.data), lead > 0, lead)

    def baselines(self, past: Data) -> Baselines:
        """The own AR is fitted to `past`."""
        data, scored = self._applied.observed, self._steps >= self.first
        mean = self._applied.typical(self._steps)
        last = np.roll(carried_forward(data, np.full(len(data.variables), np.nan)), 1, axis=0)
        np.copyto(last, mean, where=np.isnan(last))
        return Baselines(
            mean=accuracy_of_guess(data.y, scored, mean),
            last_value=accuracy_of_guess(data.y, scored, last),
            own_ar=accuracy_of_guess(data.y, scored, OwnAR.fit(past).one_step(data)),
        )


def _accuracy(applied: Applied, moments: Moments, scored: np.ndarray, lead: Indices | int) -> Accuracy:
    interval = applied.interval(moments, LEVEL, lead)
    return accuracy(applied.observed.y, scored, interval.mean, interval.lower, interval.upper)


def _shortfalls(horizons: list[int], reach: int, simulation: Accuracy) -> list[Notice]:
    notices = []
    if max(horizons, default=0) > reach:
        message = f"These series are too short to score more than {reach} steps ahead."
        notices.append(Notice("horizon_too_long", message))
    if not np.isfinite(simulation.rmse[simulation.cells > 0]).all():
        message = "The free run overflows, as the model is unstable. Judge it by `one_step` and `k_step`."
        notices.append(Notice("simulation_overflows", message))
    return notices

"""What only a time-variant fit can say: its choices, in plain words, and its warnings."""

from collections.abc import Iterator

import numpy as np

from engine.data.series import listed
from engine.result import Notice
from engine.time_variant.outcome import Outcome
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Sums


def choices(outcome: Outcome) -> Iterator[str]:
    design, data, options = outcome.sample.design, outcome.sample.data, outcome.options
    layout, count = design.layout, len(design.counts)
    span = "1 step" if design.window == 1 else f"{design.window} steps"
    yield "One matrix acts at every step." if count == 1 else f"There are {count} matrices, each for {span}."
    if layout.coupled > 1:
        yield f"The variables act on one another at lags 1 to {layout.coupled}."
    if layout.own:
        far = ", and `memory` holds the weights beyond A" if layout.reach > layout.coupled else ""
        yield f"Each variable's own past acts with no penalty, up to lag {layout.own[-1]} at most{far}."
    if data.inputs and layout.inputs != (1,):
        same = ", where 0 is the same step" if 0 in layout.inputs else ""
        yield f"The inputs act at lag(s) {', '.join(map(str, layout.inputs))}{same}."
    if outcome.penalty.adaptive:
        yield "The penalty is adaptive: it spares large effects, and leaves fewer small ones."
    if options.precision_is_estimated and outcome.noise.delta is not None:
        yield "The errors of different variables are correlated, so the precision is full."


def notices(outcome: Outcome) -> Iterator[Notice]:
    estimate, offered, chosen = outcome.estimate, outcome.options.weights or [], outcome.penalty.weight
    if (reason := estimate.stop_reason) != "optimal":
        advice = "Raise `max_iterations`" if reason == "max_iterations" else "Raise `lambda` or `tolerance`"
        yield Notice(
            "not_converged",
            f"The fit stopped ({reason}) after {len(estimate.trace)} iterations, with an optimality residual "
            f"of {estimate.optimality:.2g} against a `tolerance` of {outcome.limits.tolerance:g}. {advice}.",
        )
    if outcome.options.precision_is_estimated and outcome.sample.design.scarce and not outcome.options.staged:
        yield Notice(
            "scarce_data",
            "There are few transitions for each matrix, so the noise was estimated from held-out residuals and "
            "then held fixed. More series or a wider `window` would determine the matrices better.",
        )
    yield from _unlearnt(outcome.sample, estimate.sums)
    if (
        len(offered) > 1
        and chosen
        and chosen in (offered[0], offered[-1])
        and estimate.parameters.delta.any()
    ):
        yield Notice(
            "lambda_at_edge",
            f'The best `lambda`, {chosen:g}, is at the edge of the list. Extend the list, or use "auto".',
        )


def _unlearnt(sample: Sample, sums: Sums) -> Iterator[Notice]:
    """Columns that vary overall, but not among the transitions of some matrix."""
    m, design, prepared = sums.width, sample.design, sample.prepared
    counts, squares = sums.counts[:, None], np.einsum("kjj->kj", sums.moments[:-1, :m, :m])
    still = (counts > 1) & (counts * squares - sums.moments[:-1, m, :m] ** 2 <= 1e-13 * counts * squares)
    if design.shared_intercept:
        still[:, len(prepared.y.flat) * design.lags :] = False  # an input that all series share still acts
    still &= ~sample.by_column(prepared.y.flat, prepared.u.flat)
    if still.any():
        starts, sources = design.starts[still.any(axis=1)], sample.sources
        yield Notice(
            "constant_column",
            f"At {len(starts)} step(s), from step {starts[0]}, there is no variation in "
            f"{listed([sources[j] for j in np.flatnonzero(still.any(axis=0))])}. "
            "The data there say little of the effect of these columns.",
        )

"""The warnings that only `em` can give."""

import numpy as np

from engine.data.series import Array, listed, row_steps
from engine.em.iterate import Solution
from engine.em.limits import most_auto_states
from engine.em.problem import Problem
from engine.em.selection import Choice
from engine.result import Notice

_SETTLED = 0.5  # the least `agreement` that passes
# An input is no news where its last two values leave less than this share of its variance.
_FAINT = 1e-6
_FEWEST_ROWS = 12


def notices(
    problem: Problem, choice: Choice, solution: Solution, agreement: float | None
) -> tuple[Notice, ...]:
    found, names = [], problem.data.variables
    penalty = problem.penalty(choice.l1, choice.states)
    least = np.maximum(np.exp(penalty.log_floor), penalty.squares / problem.panel.schedule.counts)
    exact = np.exp(solution.point.parameters.log_noise) < np.minimum(10 * least, 1e-2)
    exact &= ~problem.y.flat
    if solution.stop_reason != "optimal":
        found.append(_not_converged(solution))
    if problem.options.states == "auto" and 1 < choice.states == most_auto_states(problem.data):
        message = (
            f"`states: auto` stops at {choice.states} for data of this size, and more might fit better. "
            "Set `states` to try more."
        )
        found.append(Notice("states_at_limit", message))
    if len(scarce := np.flatnonzero(problem.scarce(choice.states))):
        message = (
            f"Too few values in {listed([names[i] for i in scarce])} to tell how {choice.states} states act on "
            "them, so their noise is held at their whole variance. Leave them out, or use fewer `states`."
        )
        found.append(Notice("few_values", message))
    if exact.any():
        message = (
            f"The states follow {listed([names[i] for i in np.flatnonzero(exact)])} with no noise. That is "
            "harmless for a smooth or exactly measured column. If one is a copy or a sum of others, leave "
            "it out of `variables`, as it takes up a state and inflates the likelihood."
        )
        found.append(Notice("noise_free_column", message))
    if (cause := _why_unsettled(problem, choice, agreement)) is not None:
        message = (
            f"These data cannot settle which states drive which: {cause}. Do not read the entries of A as findings. "
            "Another A would forecast much the same."
        )
        found.append(Notice("unsettled_couplings", message))
    if poor := _predictable_inputs(problem):
        message = (
            f"The input {listed(poor)} follows almost exactly from its last two values, as one sine or a ramp "
            "does. That excites too little to tell B from D, so use the model only for inputs like it."
        )
        found.append(Notice("poor_excitation", message))
    return tuple(found)


def _why_unsettled(problem: Problem, choice: Choice, agreement: float | None) -> str | None:
    if agreement is not None and agreement < _SETTLED:
        return f"each half of them finds only {agreement:.0%} of the couplings in A again"
    if choice.states > 1 and not choice.l1 and problem.options.lambda_ != 0:
        return "no sparse A fits as well as a full one, and any rotation of its states fits equally well"
    return None


def _predictable_inputs(problem: Problem) -> list[str]:
    data, found = problem.data, []
    if not data.inputs or len(rows := np.flatnonzero(row_steps(data.lengths) >= 2)) < _FEWEST_ROWS:
        return []
    for index in np.flatnonzero(~problem.u.flat):
        u = (data.u[:, index] - problem.u.mean[index]) / problem.u.spread[index]
        past = np.column_stack([u[rows - 1], u[rows - 2], np.ones(len(rows))])
        if np.mean((u[rows] - past @ np.linalg.lstsq(past, u[rows])[0]) ** 2) < _FAINT * u[rows].var():
            found.append(data.inputs[index])
    return found


def _not_converged(solution: Solution) -> Notice:
    if solution.stop_reason == "max_iterations":
        message = (
            f"EM reached `max_iterations` ({len(solution.trace)}) before the objective settled within "
            f"`tolerance`{_recent_gain(solution.trace)}. Raise either, or use fewer `states`."
        )
    else:
        message = (
            "Rounding stopped EM before the objective settled within `tolerance`, as happens when some state "
            "or column has almost no noise. Use fewer `states`, or raise `lambda` or `tolerance`."
        )
    return Notice("not_converged", message)


def _recent_gain(trace: Array) -> str:
    if (window := min(100, len(trace) - 1)) < 10:
        return ""
    return f": it fell by {trace[-1 - window] - trace[-1]:.2g} nats in the last {window} iterations"

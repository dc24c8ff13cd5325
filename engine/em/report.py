"""From a solution in the panel's units to the model, loss and diagnostics in the data's."""

import numpy as np
from scipy import sparse

from engine.data.series import Array
from engine.em.agreement import agreement
from engine.em.iterate import Solution
from engine.em.notices import notices
from engine.em.parameters import Parameters
from engine.em.problem import Problem
from engine.em.selection import CRITERION, Choice
from engine.models import LatentPenalty, StateSpaceModel
from engine.numerics.kalman import backward
from engine.numerics.kalman.square_root import root
from engine.numerics.kalman.state_space import filter_states, needs_square_roots
from engine.result import Diagnostics, EmDetails, Fit, Loss

# A channel with fewer values has its noise held at its variance, which already allows for them.
_MOST_SPENT = 2 / 3


def report(problem: Problem, choice: Choice, solution: Solution, objectives: Array) -> Fit[StateSpaceModel]:
    point, shift = solution.point, problem.unit_cost
    found, log_likelihood = point.parameters, point.forward.log_likelihood - shift
    turn = _canonical_order(problem, found)
    penalty = problem.penalty(choice.l1, choice.states).of(found)
    panel, smoothed = problem.panel, backward.smooth(point.forward, problem.panel.schedule)
    states = point.forward.predicted + smoothed.means
    uses = np.bincount(smoothed.entry, panel.schedule.row_weights)
    moments = np.einsum("k,kij->ij", uses / panel.rows, smoothed.table[:, backward.SMOOTHED])
    moments += panel.mean_products(states, states)
    model = _model(problem, found, turn, choice.l1, moments - np.outer(*[panel.mean(states)] * 2))
    agreed = agreement(panel, found, choice.l1, states, smoothed.table, smoothed.entry)
    if problem.panel.weights is None and needs_square_roots(model):
        log_likelihood = filter_states(model, problem.data).log_likelihood
        shift = point.forward.log_likelihood - log_likelihood
    return Fit(
        model,
        Loss.of(log_likelihood, problem.panel.rows, penalty),
        Diagnostics(
            converged=solution.stop_reason == "optimal",
            stop_reason=solution.stop_reason,
            iterations=len(solution.trace),
            trace=solution.trace + shift,
            nonzeros=found.nonzeros,
            sparsity=1 - found.nonzeros / found.A.size,
            warnings=notices(problem, choice, solution, agreed),
            free_parameters=problem.free_parameters(found, found.free_in_A),
            parameter_share=_parameter_share(problem, found),
            criterion=None if choice.path is None else CRITERION,
            path=choice.path,
            details=EmDetails(
                optimality=solution.remaining if np.isfinite(solution.remaining) else None,
                lambda_max=choice.lambda_max,
                explained_share=_explained_share(problem, found, turn, root(moments)),
                agreement=agreed,
                restart_objectives=objectives + shift if len(objectives) > 1 else None,
            ),
        ),
        problem.options.model_copy(update={"states": choice.states, "lambda_": choice.l1}),
    )


def _parameter_share(problem: Problem, found: Parameters) -> Array:
    """Each channel has its own loadings and mean, and they share A and B."""
    counts = problem.panel.schedule.counts
    spent = problem.free_parameters(found, found.free_in_A) / len(counts) - 1
    return np.minimum(spent / counts, _MOST_SPENT)


def _canonical_order(problem: Problem, found: Parameters) -> Array:
    """The signed permutation that puts C's longest column first, with each one's largest entry positive."""
    C = found.C @ found.frame
    C *= (problem.y.spread / problem.y.scale)[:, None]
    signs = np.where(C.max(axis=0) < -C.min(axis=0), -1.0, 1.0)
    return np.diag(signs)[:, np.argsort(-np.einsum("ij,ij->j", C, C), kind="stable")]


def _model(problem: Problem, found: Parameters, turn: Array, l1: float, covariance: Array) -> StateSpaceModel:
    """The model whose state is turnᵀ (L U)⁻¹ x, so that Q = I. `covariance` is that of x over the data."""
    spread, mixing, driven = problem.y.spread, problem.panel.mixing, bool(problem.data.inputs)
    A, to_state = turn.T @ found.reported_A @ turn + 0.0, turn.T @ found.frame_inverse
    C, initial = found.C @ (found.frame @ turn), to_state @ found.initial
    C *= spread[:, None]
    B, D, m = to_state @ found.B @ mixing.T, spread[:, None] * (found.D @ mixing.T), len(problem.data.inputs)
    return StateSpaceModel(
        variables=problem.data.variables,
        inputs=problem.data.inputs,
        A=A,
        B=B[:, :m].copy() if driven else None,
        C=C,
        loadings=C * np.sqrt(np.maximum((to_state @ covariance @ to_state.T).diagonal(), 0)),
        D=D[:, :m].copy() if driven else None,
        Q=np.eye(len(A)),
        R=sparse.diags_array(np.exp(found.log_noise) * spread**2),
        mean=problem.y.mean + D[:, m] if problem.has_intercept else problem.y.mean,
        intercept=B[:, m].copy() if problem.has_intercept else None,
        input_mean=problem.u.mean if driven else None,
        scale=problem.y.scale,
        initial_state=initial,
        initial_covariance=np.eye(len(A)),
        pi0=np.linalg.lstsq(A, initial)[0],
        penalty=LatentPenalty(l1, problem.options.lambda_c, bool(problem.options.priors)),
        inflation=np.ones(len(C)),
    )


def _explained_share(problem: Problem, found: Parameters, turn: Array, moments: Array) -> Array:
    """What each state adds to those before it, as a share of the variance. `moments` is a root of E x xᵀ."""
    one_by_one = np.linalg.qr((turn.T @ found.frame_inverse @ moments).T).Q
    weights, effects = (problem.y.spread / problem.y.scale) ** 2, found.C @ (moments @ one_by_one)
    weights /= weights.max()
    explained = weights @ np.square(effects, out=effects)
    return explained / (explained.sum() + weights @ (np.exp(found.log_noise) + (found.D**2).sum(axis=1)))

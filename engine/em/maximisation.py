"""The M-step, in a model expanded by the changes of state that plain EM is slow to make.

Q is free, and the inputs may move the state at once, x[t] = G u[t] + …, which is then folded back into B and D.
Neither changes the set of likelihoods, so the step is still one of EM: the objective cannot rise.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.em.channels import update_channels
from engine.em.expectation import Sums
from engine.em.frame import Transitions, least_squares_frame, sparse_frame
from engine.em.panel import Panel
from engine.em.parameters import Parameters, Penalty


@dataclass(frozen=True)
class Update:
    origin: Parameters
    target: Parameters  # where the EM step lands
    gradient: Parameters  # of the objective before the step, with the l1 term's slope as it is after


def maximise(panel: Panel, sums: Sums, penalty: Penalty, old: Parameters, accuracy: float) -> Update:
    """`accuracy` is in nats, for the one part that has no closed form."""
    new, gradient = Parameters(old.layout), Parameters(old.layout)
    update_channels(panel, sums, penalty, old, new, gradient)
    gram = sums.gram.copy()
    gram[-1, -1] += penalty.first_state
    _state_gradient(panel, gram, penalty, old, gradient)
    update = Update(old, new, gradient)
    _update_states(panel, gram, penalty, old, update, accuracy)
    return update


def partial_out(gram: Array, states: int) -> tuple[Array, Array]:
    """Regress (x[t], x[t−1]) on (u[t], u[t−1], [t is a first step]): the weights, and `Transitions.moments`."""
    d, width = states, len(gram) // 2
    if width == d:
        weights = gram[-1:, :-1] / gram[-1, -1]
        rest = gram[:-1, :-1] - gram[:-1, -1:] * weights
    else:
        own, given = np.r_[:d, width : width + d], np.r_[d:width, width + d : len(gram)]
        cross = gram[given][:, own]
        weights = np.linalg.pinv(gram[given][:, given], 1e-12, hermitian=True) @ cross
        rest = gram[own][:, own] - cross.T @ weights
    return weights, np.array([rest[:d, :d], rest[:d, d:], rest[d:, d:]])


def _update_states(
    panel: Panel, gram: Array, penalty: Penalty, old: Parameters, update: Update, accuracy: float
) -> None:
    (d, inputs), new = old.B.shape, update.target
    weights, moments = partial_out(gram, d)
    sums = Transitions(moments, panel.state_rows, penalty.ridge_form(new.C))
    if penalty.l1:
        _adopt_frame(update, *sparse_frame(sums, penalty.l1, old, accuracy))
    else:
        new.A[:], new.L[:] = least_squares_frame(sums)
        new.U[:] = old.U
    effects = weights[:, :d].T - new.A @ weights[:, d:].T
    new.initial[:] = effects[:, -1]
    if inputs:
        G = effects[:, :inputs]
        new.B[:] = effects[:, inputs:-1] + new.A @ G
        new.D += new.C @ G


def _adopt_frame(update: Update, A: Array, frame: Array, l1_slope: Array) -> None:
    """Write the lasso's answer in terms of x, and add the l1 term's slope to the gradient."""
    new, (rotation, triangle) = update.target, np.linalg.qr(frame.T)
    signs = np.sign(triangle.diagonal())
    new.L[:], new.U[:], new.reported_A = triangle.T * signs, (rotation * signs).T, A
    new.A[:] = new.frame @ A @ new.frame_inverse
    stretch = A.T @ l1_slope - l1_slope @ A.T
    update.gradient.A += new.frame_inverse.T @ l1_slope @ new.frame.T
    update.gradient.L += new.frame_inverse.T @ (0.5 * (stretch + stretch.T)) @ new.U.T


def _state_gradient(
    panel: Panel, gram: Array, penalty: Penalty, at: Parameters, gradient: Parameters
) -> None:
    """By Fisher's identity, the likelihood's gradient is that of the expected complete likelihood."""
    d, inputs = at.B.shape
    identity = np.eye(d)
    # The whitened state noise, as a map of the Gram matrix's columns.
    noise = at.L_inverse @ np.concatenate(
        [identity, np.zeros((d, inputs)), -at.A, -at.B, -at.initial[:, None]], 1
    )
    moments = noise @ gram
    slopes = -at.L_inverse.T @ moments[:, d + inputs :]
    gradient.B[:], gradient.initial[:] = slopes[:, d:-1], slopes[:, -1]
    gradient.A[:], gradient.U[:] = slopes[:, :d], 0.0
    gradient.L[:] = at.L_inverse.T @ (panel.state_rows * identity - moments @ noise.T)
    if (ridge := penalty.ridge_form(at.C)) is not None:
        gradient.L += 2 * ridge @ at.L

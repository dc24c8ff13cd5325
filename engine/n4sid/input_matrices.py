"""B and D for the `robust` and `unbiased` algorithms, once A and C are known.

Y_f = Γ X + H U_f + noise, where H is the block Toeplitz matrix of D, C B, C A B, … The matrix
W = (0 Γ_{i−1}⁺; I 0) − (A; C) Γ_i⁺ removes the state, and leaves W Y_f = W H U_f, which is linear in (B; D):
block k of W H is N_k (B; D). `robust` fits that equation as it stands. `unbiased` first divides it by U_f,
which magnifies the noise wherever the inputs excite little.
"""

import numpy as np
from scipy.linalg import lapack

from engine.data.series import Array
from engine.n4sid.hankel import Factor
from engine.n4sid.linear import cholesky, diagonal, divide_by_lower, observability, pseudo_inverse
from engine.n4sid.options import N4sidOptions

# Collinear inputs share their effect, where they would otherwise cancel at any size.
RIDGE = 1e-12


def fit_input_matrices(factor: Factor, Gamma: Array, AC: Array, options: N4sidOptions) -> Array:
    """(B; D), of shape (d + p, m)."""
    d, future = AC.shape[1], factor.future_inputs
    BD = np.zeros((len(AC), factor.inputs))
    if not factor.inputs:
        return BD
    inputs, outputs = factor.L[future, future], factor.future_outputs[:, future]
    if options.algorithm == "robust":  # a Γ that agrees exactly with A and C
        Gamma = observability(AC[:d], AC[d:], factor.block_rows).reshape(-1, d)
    else:
        inputs, outputs = np.eye(len(inputs)), divide_by_lower(outputs, inputs)
    W = _state_remover(Gamma, AC)
    N = _coefficients(W, Gamma, factor.outputs)
    unknowns = len(AC) if options.feedthrough else d
    BD[:unknowns] = _solve(N[:, :, :unknowns], inputs, W @ outputs, passes=3 if factor.by_qr else 1)
    return BD


def _state_remover(Gamma: Array, AC: Array) -> Array:
    d = AC.shape[1]
    p = len(AC) - d
    W = -AC @ pseudo_inverse(Gamma)
    W[:d, p:] += pseudo_inverse(Gamma[:-p])
    diagonal(W[d:, :p])[:] += 1
    return W


def _coefficients(W: Array, Gamma: Array, p: int) -> Array:
    """N as (equations, i, d + p). B acts through the blocks of W after block k, and D through block k."""
    i = len(Gamma) // p
    padded = np.concatenate([W, np.zeros_like(W)], axis=1)
    later = padded[:, p * np.arange(1, i + 1)[:, None] + np.arange((i - 1) * p)]
    through_B = later.reshape(len(W) * i, -1) @ Gamma[:-p]
    return np.concatenate([through_B.reshape(len(W), i, -1), W.reshape(len(W), i, p)], axis=2)


def _solve(N: Array, inputs: Array, targets: Array, passes: int) -> Array:
    """The X that minimises ‖Σ_k N_k X inputs_k − targets‖, where inputs_k is block row k.

    A further pass solves for what the last one left, which wins back the digits that normal equations lose.
    """
    equations, i, unknowns = N.shape
    m = len(inputs) // i
    normal = _normal_matrix(N, (inputs @ inputs.T).reshape(i, m, i, m))
    diagonal(normal)[:] = normal.diagonal() * (1 + RIDGE) + 1e-30
    lower = cholesky(normal)

    stacked = N.reshape(-1, unknowns)
    X = np.zeros((unknowns, m))
    for done in range(passes):
        residuals = targets - (stacked @ X).reshape(equations, -1) @ inputs if done else targets
        gradient = (residuals @ inputs.T).reshape(-1, m).T @ stacked
        X += lapack.dpotrs(lower, gradient.ravel(), lower=1)[0].reshape(m, unknowns).T
    return X


def _normal_matrix(N: Array, products: Array) -> Array:
    """The lower triangle of Σ_kl inputs_k inputs_lᵀ ⊗ N_kᵀN_l, so that the tall design is never formed."""
    (equations, i, unknowns), m = N.shape, products.shape[1]
    blocks = N.swapaxes(0, 1).reshape(i, -1)
    normal = np.zeros((m, unknowns, m, unknowns))
    for column in range(m):
        weights = products[:, column, :, column:].transpose(2, 0, 1).reshape(-1, i)
        mixed = (weights @ blocks).reshape(-1, i * equations, unknowns)
        normal[column:, :, column] = mixed.mT @ blocks.reshape(-1, unknowns)
    return normal.reshape(m * unknowns, -1)

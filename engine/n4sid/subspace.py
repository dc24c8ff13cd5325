"""From the Hankel factor to a system: the `robust`, `unbiased` and `biased` algorithms, and the way to `pbsid`.

Every matrix of data is held by its coordinates in the factor's orthonormal basis, so a projection is a
choice of columns. Z_i is Y_f projected on (U_f, U_p, Y_p), and O_i is the part of it due to the past.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from engine.data.series import Array
from engine.n4sid.hankel import Factor
from engine.n4sid.input_matrices import fit_input_matrices
from engine.n4sid.linear import divide_by_lower, least_squares, pseudo_inverse, spectral_radius, spectrum
from engine.n4sid.options import N4sidOptions
from engine.n4sid.pbsid import Predictor, long_predictor, regress
from engine.n4sid.riccati import steady_filter
from engine.n4sid.system import System, with_constants, with_floor, with_poles_inside


@dataclass(frozen=True)
class Subspace:
    """The directions of the future outputs that the past predicts. It serves every number of states."""

    factor: Factor
    directions: Array  # (i·p, i·p) the left singular vectors, strongest first
    singular_values: Array
    rank: int  # how many of them stand above rounding error
    predictor: Predictor | None = None  # for `pbsid`

    def observability(self, states: int, active: int) -> Array:
        """Γ_i = U₁ Σ₁^½, with zero columns for idle states."""
        directions = self.directions[:, :active]
        signs = np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(active)])
        Gamma = np.zeros((len(directions), states))
        Gamma[:, :active] = directions * (signs * np.sqrt(self.singular_values[:active]))
        return Gamma


@dataclass(frozen=True)
class _Regression:
    """(next state; output) regressed on the state, with the inputs' part still to be taken off."""

    targets: Array  # (d + p, columns)
    states: Array  # (d, columns)
    AC: Array  # (d + p, d)


def find_subspace(factor: Factor, options: N4sidOptions) -> Subspace:
    predictor = long_predictor(factor, bool(options.feedthrough)) if options.algorithm == "pbsid" else None
    if predictor:
        predicted = predictor.now
    elif options.algorithm == "robust":  # O_i, with U_f projected out
        predicted = factor.future_outputs[:, factor.past]
    else:
        predicted = _oblique(factor, shift=0)
    if factor.by_qr:
        directions, values, _ = linalg.svd(predicted, full_matrices=False, lapack_driver="gesvd")
        rounding = 1e-11
    else:  # the factor has been through a Gram matrix already, so another loses nothing more
        squares, directions = spectrum(predicted @ predicted.T)
        directions, values = directions[:, ::-1], np.sqrt(squares[::-1])
        rounding = max(1e-11, 1e-7 * values[0])
    return Subspace(factor, directions, values, int(np.count_nonzero(values > rounding)), predictor)


def identify(subspace: Subspace, states: int, options: N4sidOptions, sizes: Array) -> System:
    """The system of that order, for outputs whose spreads are `sizes`. Order 0 has one idle state."""
    factor, d, active = subspace.factor, max(states, 1), min(states, subspace.rank)
    Gamma = subspace.observability(d, active)
    if subspace.predictor:
        whole, residuals, sequence = regress(
            subspace.predictor, pseudo_inverse(Gamma), bool(options.feedthrough)
        )
        AC, BD = whole[:, :d].copy(), whole[:, d:]
        radius = _stabilise(AC, options)
        residuals += (whole[:, :d] - AC) @ sequence
    else:
        # 1. A and C, by regression between two consecutive state sequences.
        biased = options.algorithm == "biased"
        regression = _regress_biased(factor, Gamma, options) if biased else _regress(factor, Gamma)
        AC, sequence = np.ascontiguousarray(regression.AC), regression.states
        radius = _stabilise(AC, options)
        residuals = regression.targets - AC @ sequence

        # 2. B and D, from what is left.
        if biased:
            BD, residuals = _take_off_present_inputs(factor, residuals, d, bool(options.feedthrough))
        else:
            BD = fit_input_matrices(factor, Gamma, AC, options)
            residuals = residuals[:, factor.past.start :]
    A, C = AC[:d], AC[d:]

    # 3. The noise, the Kalman gain and the constants.
    unit = np.ones(d)
    noise = with_floor(residuals @ residuals.T, np.concatenate([unit, sizes]))
    system = System(
        A=A,
        B=BD[:d],
        C=C,
        D=BD[d:],
        intercept=np.zeros(d),
        offset=np.zeros(len(C)),
        noise=noise,
        steady=steady_filter(A, C, noise),
        state_covariance=with_floor(sequence @ sequence.T, unit),
        active=active,
        moved_radius=radius,
    )
    return system if factor.means is None else with_constants(system, factor.means)


def _stabilise(AC: Array, options: N4sidOptions) -> float | None:
    """Move A's poles inside if `stable` asks for that, and give the radius that it had if any moved."""
    d = AC.shape[1]
    if not options.stable or (radius := spectral_radius(AC[:d])) <= 1 - 1e-9:
        return None
    AC[:d] = with_poles_inside(AC[:d])
    return radius


def _regress(factor: Factor, Gamma: Array) -> _Regression:
    """(Γ_{i−1}⁺ Z_{i+1}; Y_{i|i}) on (Γ_i⁺ Z_i; U_f). Leaving out U_f's columns takes care of U_f."""
    p, future, past = factor.outputs, factor.future_outputs, factor.past
    states = least_squares(Gamma, future)
    states[:, past.stop :] = 0
    targets = np.concatenate([least_squares(Gamma[:-p], future[p:]), future[:p]])
    return _Regression(targets, states, least_squares(states[:, past].T, targets[:, past].T).T)


def _regress_biased(factor: Factor, Gamma: Array, options: N4sidOptions) -> _Regression:
    """(Γ_{i−1}⁺ O_{i+1}; Y_{i|i}) on (Γ_i⁺ O_i; U_{i|i}). The first m columns span U_{i|i}."""
    p, m, d = factor.outputs, factor.inputs, Gamma.shape[1]
    states = np.pad(pseudo_inverse(Gamma) @ _oblique(factor, shift=0), ((0, 0), (0, p)))
    targets = np.vstack([pseudo_inverse(Gamma[:-p]) @ _oblique(factor, shift=1), factor.future_outputs[:p]])
    AC = least_squares(states[:, m:].T, targets[:, m:].T).T
    if not options.feedthrough:
        AC[d:] = least_squares(states.T, targets[d:].T).T
    return _Regression(targets, states, AC)


def _take_off_present_inputs(
    factor: Factor, residuals: Array, d: int, feedthrough: bool
) -> tuple[Array, Array]:
    """(B; D) by regression on U_{i|i}, and the residuals without its part."""
    m = factor.inputs
    BD = np.zeros((len(residuals), m))
    if m:
        fitted = slice(None) if feedthrough else slice(d)
        BD[fitted] = divide_by_lower(residuals[fitted, :m], factor.L[:m, :m])
    return BD, residuals - BD @ factor.L[:m, : residuals.shape[1]]


def _oblique(factor: Factor, shift: int) -> Array:
    """O_i, or O_{i+1} for a shift of 1: the projection, less the part that the future inputs explain."""
    known = factor.past.stop + shift * factor.outputs
    projection = factor.future_outputs[shift * factor.outputs :, :known]
    regressors = factor.L[:known, :known]
    future = slice(shift * factor.inputs, factor.future_inputs.stop)
    return projection - divide_by_lower(projection, regressors)[:, future] @ regressors[future]

"""Numbering and signing the states of one fit as those of another, so that their matrices can be compared."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from engine.data.series import Array
from engine.errors import InputError
from engine.models import StateSpaceModel


def nearest_permutation(basis: Array) -> Array:
    """The signed permutation P that brings basis · P nearest to the identity."""
    rows, columns = linear_sum_assignment(np.abs(basis), maximize=True)
    turn = np.zeros_like(basis)
    turn[columns, rows] = np.where(basis[rows, columns] < 0, -1.0, 1.0)
    return turn


def matching(model: StateSpaceModel, reference: StateSpaceModel) -> Array:
    """The signed permutation P for which the model's states Pᵀx act on the variables most as the reference's do."""
    if model.variables != reference.variables or model.C.shape != reference.C.shape:
        raise InputError(
            f"States can be aligned only between models of the same variables and size. These have "
            f"{len(model.C)} and {len(reference.C)} variables, and {len(model.A)} and {len(reference.A)} states."
        )
    own, theirs = (_effects(each, reference.scale) for each in (model, reference))
    return nearest_permutation(np.linalg.lstsq(theirs, own)[0])


def aligned(model: StateSpaceModel, reference: StateSpaceModel) -> StateSpaceModel:
    """The same model, with its states in the order and with the signs that best match the reference's."""
    turn = matching(model, reference)
    by_row = {name: getattr(model, name) for name in ("B", "S", "K", "intercept", "initial_state", "pi0")}
    by_column = {name: getattr(model, name) for name in ("C", "loadings")}
    return replace(
        model,
        **{name: turn.T @ getattr(model, name) @ turn + 0.0 for name in ("A", "Q", "initial_covariance")},
        **{name: turn.T @ part for name, part in by_row.items() if part is not None},
        **{name: part @ turn for name, part in by_column.items() if part is not None},
    )


def _effects(model: StateSpaceModel, scale: Array) -> Array:
    """Of each state on the variables, over as many steps as it takes to tell the states apart."""
    blocks = [model.C / scale[:, None]]
    while len(blocks) * len(model.C) < 2 * len(model.A):
        blocks.append(blocks[-1] @ model.A)
    return np.vstack(blocks)

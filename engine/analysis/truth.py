"""How far a fitted model lies from the one that made its data."""

import numpy as np
from scipy.linalg import subspace_angles

from engine.analysis.arguments import Fitted, model_of
from engine.data.series import Array, Indices
from engine.models import StateSpaceModel, TimeVariantModel
from engine.result import EstimationError


def estimation_error(fit: Fitted, truth: Fitted) -> EstimationError | None:
    """None where the two differ in kind, or do not model the same variables."""
    model, truth = model_of(fit), model_of(truth)
    position = {name: index for index, name in enumerate(truth.variables)}
    if position.keys() != set(model.variables):
        return None
    order = np.array([position[name] for name in model.variables])
    if isinstance(model, TimeVariantModel) and isinstance(truth, TimeVariantModel):
        return _of_transitions(model, truth, order)
    if isinstance(model, StateSpaceModel) and isinstance(truth, StateSpaceModel):
        return _of_poles(model, truth, order)
    return None


def _of_transitions(model: TimeVariantModel, truth: TimeVariantModel, order: Indices) -> EstimationError:
    """Over each step that the model acts on, with the memory. A lag that one of the two lacks counts as zero."""
    n, lags = len(order), max(model.lags, truth.lags)
    reach = max([lags, *model.memory_lags, *truth.memory_lags])
    end = max(model.starts[-1] + 1, truth.starts[-1] + 1, (model.steps or 0) - 1)
    edges = np.union1d(model.starts, np.maximum(truth.starts, model.starts[0]))
    spans = np.diff(edges, append=end)

    def at_edges(source: TimeVariantModel) -> Array:
        A = source.A[source.in_force(edges)].reshape(len(edges), n, source.lags, n)
        return np.pad(A, [(0, 0), (0, 0), (0, lags - source.lags), (0, 0)])

    def with_memory(source: TimeVariantModel, order: Indices) -> Array:
        """(edges, weights): A's, with the memory on its diagonals, and then the memory beyond them."""
        A, own = at_edges(source)[:, order][..., order], np.zeros((n, reach))
        own[:, np.array(source.memory_lags, dtype=int) - 1] = source.own_weights[order]
        A += own[:, :lags, None] * np.eye(n)[:, None]
        return np.hstack([A.reshape(len(edges), -1), np.tile(own[:, lags:].ravel(), (len(edges), 1))])

    true = with_memory(truth, order)
    difference = with_memory(model, np.arange(n)) - true
    squares, size = (difference**2).sum(axis=1), float(spans @ (true**2).sum(axis=1)) ** 0.5
    frobenius = float(spans @ squares) ** 0.5
    return EstimationError(
        of="A",
        frobenius=frobenius,
        maximum=float(np.abs(difference).max()),
        relative=frobenius / size if size else None,
        frobenius_by_step=np.repeat(np.sqrt(squares), spans),
    )


def _of_poles(model: StateSpaceModel, truth: StateSpaceModel, order: Indices) -> EstimationError:
    """Poles are paired so as to lie nearest. A state that one of the two lacks counts as a pole at zero."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and needed only here

    count = max(len(model.A), len(truth.A))
    fitted, true = (np.pad(np.linalg.eigvals(A), (0, count - len(A))) for A in (model.A, truth.A))
    distances = np.abs(fitted[:, None] - true)
    paired = distances[linear_sum_assignment(distances**2)]
    frobenius, size = float(np.linalg.norm(paired)), float(np.linalg.norm(true))
    return EstimationError(
        of="poles",
        frobenius=frobenius,
        maximum=float(paired.max()),
        relative=frobenius / size if size else None,
        subspace_angle=float(subspace_angles(model.C, truth.C[order]).max(initial=0)),
    )

"""Wide data reduced to their leading components, on which the rough fits of a search run.

Many channels locate the states so well that these lie among the leading components. The rest of each channel
then matters only through its sum of squares, which is kept whole.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.em.panel import Panel
from engine.em.size import evident_states

_FEWEST_CHANNELS, _FEWEST_CELLS = 2000, 1_000_000
_FEWEST_STATES, _SPARE_STATES, _MOST_STATES = 11, 4, 30
_ROWS_FOR_A_STATE = 20
_KRYLOV_STEPS, _LEAST_NOISE = 2, 1e-4


@dataclass(frozen=True)
class Sketch(Panel):
    """In its products, Y is basis · loadings."""

    basis: Array  # (rows, k)
    loadings: Array  # (k, p)

    def times(self, right: Array, weights: Array) -> Array:
        right *= weights[:, None]
        return self.basis @ (self.loadings @ right)

    def transposed_times(self, right: Array) -> Array:
        return self.loadings.T @ (self.basis.T @ right)


def sketched_states(panel: Panel) -> int:
    """Up to how many states a sketch serves. 0 where it would save little, or the data have gaps or weights."""
    if panel.channels < _FEWEST_CHANNELS or panel.values.size < _FEWEST_CELLS:
        return 0
    if panel.weights is not None or len(panel.schedule.gappy):
        return 0
    states = min(max(evident_states(panel) + _SPARE_STATES, _FEWEST_STATES), _MOST_STATES)
    return states if states * _ROWS_FOR_A_STATE <= len(panel.values) else 0


def numbers_for_sketch(rows: int, channels: int) -> int:
    """At most: its blocks, which have ten spare components each, and their copy as one matrix."""
    states = min(rows // _ROWS_FOR_A_STATE, _MOST_STATES)
    if channels < _FEWEST_CHANNELS or states < _FEWEST_STATES:
        return 0
    return 2 * (1 + _KRYLOV_STEPS) * (states + 10) * channels


def sketch_of(panel: Panel, components: Array) -> Sketch:
    """The panel projected on its inputs, these components, and a block Krylov space from them.

    Weak states stand barely out of the noise, so the components alone hold only a part of each.
    """
    basis = np.linalg.qr(np.hstack([components, panel.u])).Q
    blocks = [panel.transposed_times(basis)]
    noise = np.maximum(panel.squares - np.einsum("ij,ij->i", blocks[0], blocks[0]), _LEAST_NOISE * panel.rows)
    for _ in range(_KRYLOV_STEPS):
        further, known = panel.times(blocks[-1].copy(), 1 / noise), basis.shape[1]
        further = np.linalg.qr(np.hstack([basis, further])).Q[:, known:]
        basis = np.hstack([basis, further])
        blocks.append(panel.transposed_times(further))
    return Sketch(**vars(panel), basis=basis, loadings=np.vstack([block.T for block in blocks]))

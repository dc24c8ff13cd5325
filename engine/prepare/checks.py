"""What is refused, cut or remarked on in the data, whatever the method."""

from collections.abc import Iterator

import numpy as np

from engine.data.preparation import Preparation
from engine.data.series import Data, Indices, listed, row_steps
from engine.errors import InputError
from engine.result import Notice


def refuse_empty_columns(data: Data) -> None:
    for missing, names in (data.missing_y, data.variables), (data.missing_u, data.inputs):
        if np.count_nonzero(missing) and (
            empty := [names[i] for i in np.flatnonzero(missing == len(data.y))]
        ):
            raise InputError(f"No value at all in {listed(empty)}. Leave it out of `variables` and `inputs`.")


def filled_lengths(data: Data) -> Indices:
    """(N,) each series' steps up to its last value. The blank rows after that are padding."""
    if (
        np.count_nonzero(data.missing_y) < len(data.variables)
        or not np.isnan(data.y[data.offsets[1:] - 1]).all(axis=1).any()
    ):
        return data.lengths
    ends = np.where(np.isnan(data.y).all(axis=1), 0, row_steps(data.lengths) + 1)
    return np.maximum.reduceat(ends, data.offsets[:-1])


def data_notices(data: Data, record: Preparation) -> Iterator[Notice]:
    flat = [data.variables[index] for index in record.variables.flat.nonzero()[0]]
    if flat := flat + [data.inputs[index] for index in record.inputs.flat.nonzero()[0]]:
        yield Notice(
            "constant_column",
            f"No variation about the mean in {listed(flat)}, so nothing is learnt there. "
            "Leave such columns out of `variables` and `inputs`.",
        )
    if missing := int(data.missing_y.sum()):
        yield Notice(
            "missing_cells",
            f"{missing} cells are missing, most of all in {data.variables[data.missing_y.argmax()]!r}. "
            "The likelihood is that of the observed cells.",
        )
    if data.missing_u.any() and (lost := np.delete(np.isnan(data.u).any(axis=1), data.offsets[1:] - 1).sum()):
        yield Notice(
            "missing_inputs",
            f"{lost} transitions were left out because an input is missing. Fill the inputs, or model them too.",
        )

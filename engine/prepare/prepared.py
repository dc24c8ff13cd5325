"""From data and options to what every family starts from."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from engine.data.preparation import Preparation, Scaling
from engine.data.series import Data, row_steps
from engine.data.weights import Weights, weights_of, with_zeros_blank
from engine.options import FitOptions
from engine.prepare.checks import data_notices, filled_lengths, refuse_empty_columns
from engine.prepare.scaling import measure
from engine.result import Notice

Options = TypeVar("Options", bound=FitOptions)


@dataclass(frozen=True)
class Prepared:
    data: Data  # without padding, and still in its own units: a family applies the scalings as it reads
    weights: Weights | None
    record: Preparation
    notices: tuple[Notice, ...]

    @property
    def y(self) -> Scaling:
        return self.record.variables

    @property
    def u(self) -> Scaling:
        return self.record.inputs

    @property
    def rows(self) -> float:
        """The rows in all series, by weight."""
        return len(self.data.y) if self.weights is None else float(self.weights.rows.sum())

    def settle(self, options: Options) -> Options:
        """The options with the choices that were made here."""
        columns = {"variables": list(self.data.variables), "inputs": list(self.data.inputs)}
        return options.model_copy(update={"center": self.record.center, **columns})


def prepare(data: Data, options: FitOptions, weights: Any = None) -> Prepared:
    """`weights` has a number for each row of `data`; `engine.data.weights` says what they mean."""
    rows = len(data.y)
    data, weights = screen(data, weights)
    center = center_for(data, options, weights)
    by_row = None if weights is None else weights.rows
    # Inputs are never centred by step: an input that every series shares would vanish.
    input_center = "none" if center == "none" else "global"
    record = Preparation(
        padding=rows - len(data.y),
        center=center,
        variables=measure(data.y, data.offsets, center, options.standardize, by_row),
        inputs=measure(data.u, data.offsets, input_center, options.standardize, by_row),
    )
    return Prepared(data, weights, record, tuple(data_notices(data, record)))


def screen(data: Data, weights: Any = None) -> tuple[Data, Weights | None]:
    """The part of `prepare` that refuses and cuts, and measures nothing. A wholly blank series is dropped."""
    if weights is not None:
        data, weights = with_zeros_blank(data, weights)
    refuse_empty_columns(data)
    if (lengths := filled_lengths(data)) is not data.lengths:
        if weights is not None:
            weights = weights[row_steps(data.lengths) < np.repeat(lengths, data.lengths)]
        data = data if lengths.all() else data.take_series(np.flatnonzero(lengths))
        data = data.heads(lengths[lengths > 0])
        refuse_empty_columns(data)
    return data, None if weights is None else weights_of(data, weights)


def series_count(data: Data, weights: Weights | None) -> float:
    return len(data.lengths) if weights is None else float(weights.peaks[data.offsets[:-1]].sum())


def center_for(data: Data, options: FitOptions, weights: Weights | None = None) -> str:
    if options.center != "auto":
        return options.center
    return "step" if options.follows_steps(series_count(data, weights)) and not data.inputs else "global"

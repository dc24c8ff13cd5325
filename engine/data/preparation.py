"""The record of what was done to the data before a family saw them. A model keeps it as `preparation`."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array


@dataclass(frozen=True)
class Scaling:
    """Of a group of columns. A family fits (value − mean) / scale."""

    mean: Array  # (T, n) when centred by step, else (n,); zeros when not centred
    spread: Array  # (n,) root mean square about `mean`; for a flat column, its size or 1
    scale: Array  # (n,) `spread` when standardised, else ones
    flat: np.ndarray  # (n,) True where a column never leaves its mean


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The steps in the order of doing. A new one takes a default that means "not done", so stored models open."""

    padding: int = 0  # blank rows that were cut from the ends of the series
    center: str  # never "auto"
    variables: Scaling
    inputs: Scaling

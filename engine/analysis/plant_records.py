"""What the analyses of a plant may be asked, and what they return. Nothing here loads a kernel."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from engine.analysis.requests import Arguments, Index
from engine.data.series import Array, Indices
from engine.options import Count
from engine.result import Notice, Poles

MOST_FREQUENCIES = 10_000


class SystemRequest(Arguments):
    level: float = Field(0.9, gt=0, lt=1, description="The chance that each pair of bounds holds the truth.")
    step: Index | None = Field(
        None, description="A time-variant model is frozen at this step. By default, at its last matrix."
    )


class FrequencyRequest(SystemRequest):
    frequencies: list[Annotated[float, Field(ge=0)]] | None = Field(
        None,
        max_length=MOST_FREQUENCIES,
        description="In cycles for each unit of `sample_time`, up to half the sampling rate.",
    )
    points: int = Field(
        200,
        ge=2,
        le=MOST_FREQUENCIES,
        description="Without `frequencies`, how many to spread on a log scale.",
    )


class StepRequest(SystemRequest):
    horizon: Count | None = Field(
        None, description="How many steps to follow the response. By default, until it has settled."
    )


@dataclass(frozen=True, kw_only=True)
class OfPlant:
    variables: tuple[str, ...]
    inputs: tuple[str, ...]
    sample_time: float  # 1 if the data had no times
    step: int | None  # at which a time-variant model is frozen
    level: float
    warnings: tuple[Notice, ...]


@dataclass(frozen=True, kw_only=True)
class Mode:
    """A real pole or a conjugate pair z, with s = log(z) / sample_time."""

    real: float
    imag: float
    frequency: float  # |s| / 2π: the natural one, in cycles for each unit of time
    frequency_lower: float | None
    frequency_upper: float | None
    damping: float  # −Re s / |s|: 1 for a plain lag, and negative for growth
    damping_lower: float | None
    damping_upper: float | None
    time_constant: float | None  # −1 / Re s; None unless the mode decays
    time_constant_lower: float | None
    time_constant_upper: float | None


@dataclass(frozen=True)
class Equilibrium:
    """Held at `inputs`, the plant rests at `outputs`. The matrices act on departures from these."""

    inputs: Array
    outputs: Array


@dataclass(frozen=True)
class Discrete:
    """x[t+1] = A x[t] + B u[t],  y[t] = C x[t] + D u[t], with any dead time among the states."""

    A: Array
    B: Array
    C: Array
    D: Array


@dataclass(frozen=True)
class Continuous:
    """dx/dt = A x + B u,  y = C x + D u, for inputs that are held over each step and arrive `dead_time` late."""

    A: Array
    B: Array
    C: Array
    D: Array


@dataclass(frozen=True, kw_only=True)
class System(OfPlant):
    gain: Array | None  # (outputs, inputs)
    gain_lower: Array | None
    gain_upper: Array | None
    delay: Indices  # (inputs,) in steps
    dead_time: Array  # the same in units of time
    modes: tuple[Mode, ...]  # the slowest first
    zeros: Poles  # the transmission zeros of the discrete form
    equilibrium: Equilibrium | None
    discrete: Discrete
    continuous: Continuous | None


@dataclass(frozen=True, kw_only=True)
class FrequencyResponse(OfPlant):
    frequencies: Array  # in cycles for each unit of `sample_time`
    magnitude: Array  # (frequencies, outputs, inputs) a ratio of amplitudes
    magnitude_lower: Array | None
    magnitude_upper: Array | None
    phase: Array  # in degrees, unwrapped, with the dead time
    phase_lower: Array | None
    phase_upper: Array | None


@dataclass(frozen=True, kw_only=True)
class StepResponse(OfPlant):
    elapsed: Array  # (horizon + 1,) the time since the step
    response: Array  # (horizon + 1, outputs, inputs) to one more unit of each input, from step 0 on
    lower: Array | None
    upper: Array | None

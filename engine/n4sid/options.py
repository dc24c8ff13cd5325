"""The options of `n4sid`."""

from typing import Annotated, Literal

from pydantic import Field

from engine.options import MAIN, Auto, Count, LatentOptions, Tolerance

Algorithm = Literal["auto", "robust", "pbsid", "unbiased", "biased"]
Steps = Annotated[int, Field(ge=0, le=10**9)]


class N4sidOptions(LatentOptions):
    """A state-space model of how inputs drive outputs."""

    method: Literal["n4sid"] = "n4sid"
    states: Auto | Steps = Field(
        "auto",
        description="The number of states: 1 or more, 0 for no dynamics, or `auto`.",
        json_schema_extra=MAIN,
    )
    block_rows: Auto | Annotated[int, Field(ge=2, le=10**6)] = Field(
        "auto",
        description="The steps of past, and of future, that each window holds: 2 or more, or `auto`.",
        json_schema_extra=MAIN,
    )
    algorithm: Algorithm = Field(
        "auto",
        description="`robust`, which copes with inputs that excite poorly; `pbsid`, which copes with feedback; Van "
        "Overschee and De Moor's `unbiased` (algorithm 1) or `biased` (algorithm 2); or `auto`.",
    )
    feedthrough: Auto | bool = Field(
        "auto",
        description="true, false or `auto`: whether an input can move the outputs in the same step, through D.",
    )
    delay: Auto | Steps | list[Steps] = Field(
        "auto",
        description="The dead time in steps: one number, one for each input, or `auto`, which looks up to a tenth "
        "of the record.",
    )
    drift: Auto | bool = Field(
        "auto",
        description="true, false or `auto`: give each output a random walk that the inputs do not move.",
    )
    refine: Auto | bool = Field(
        "auto",
        description="true, false or `auto`: polish the model by minimising its errors, until held-out ones rise.",
        json_schema_extra=MAIN,
    )
    focus: Literal["prediction", "simulation"] = Field(
        "prediction",
        description="The errors that `refine` minimises: of `prediction` one step ahead, or of `simulation`, which "
        "turns `refine` on.",
    )
    stable: bool = Field(
        False, description="true or false: move any pole on or outside the unit circle to the inside."
    )
    tolerance: Tolerance = Field(
        1e-5,
        description="Between 0 and 1: `refine` stops when a step promises to lower the error variance by "
        "less than this share.",
    )
    max_iterations: Count = Field(200, description="The most steps that `refine` takes: 1 or more.")

    @property
    def may_remember(self) -> bool:
        return super().may_remember and self.states == "auto"

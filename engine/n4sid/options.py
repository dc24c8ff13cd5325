"""The options of `n4sid`."""

from typing import Annotated, Literal

from pydantic import Field

from engine.options import MAIN, Auto, Count, LatentOptions, Tolerance

Algorithm = Literal["robust", "unbiased", "biased"]


class N4sidOptions(LatentOptions):
    """A state-space model of how inputs drive outputs."""

    method: Literal["n4sid"] = "n4sid"
    states: Auto | Annotated[int, Field(ge=0, le=10**9)] = Field(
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
        "robust",
        description="`robust`, which copes with inputs that excite poorly; or Van Overschee and De Moor's "
        "`unbiased` (algorithm 1) or `biased` (algorithm 2).",
    )
    feedthrough: bool = Field(
        True, description="true or false: whether an input can move the outputs in the same step, through D."
    )
    refine: bool = Field(
        False,
        description="true or false: polish the model by minimising its one-step prediction error.",
        json_schema_extra=MAIN,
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

"""The options of `em`."""

from typing import Literal, Self

from pydantic import Field

from engine.options import MAIN, Auto, Count, LatentOptions, Penalty, Weight


class EmOptions(LatentOptions):
    """Few latent states behind many channels, with a sparse A."""

    method: Literal["em"] = "em"
    states: Auto | Count = Field(
        "auto", description="The number of states: 1 or more, or `auto`.", json_schema_extra=MAIN
    )
    lambda_: Penalty = Field(
        "auto",
        alias="lambda",
        description="λ₁, the l1 weight on A: a number, 0 or more; a list of them to choose from; or `auto`.",
        json_schema_extra=MAIN,
    )
    lambda_c: Weight = Field(0.0, description="λ₂, the ridge weight on C: 0 or more.")
    priors: Auto | bool = Field(
        "auto",
        description="true or false: weak priors that keep the first state near 0 and each noise above it. `auto` "
        "is true unless `lambda` is a number.",
    )
    restarts: int = Field(
        0,
        ge=0,
        le=1000,
        description="From 0 to 1,000: further fits from random starts. The best of all is kept.",
    )
    tolerance: float = Field(
        1e-2,
        gt=0,
        le=1e9,
        description="Above 0: stop once the objective is estimated to be within this many nats of its optimum.",
    )
    max_iterations: Count = Field(1000, description="The most iterations of one fit: 1 or more.")

    def rough(self) -> Self:
        return super().rough().model_copy(update={"lambda_": 0.0, "priors": True, "tolerance": 1.0})

    def for_validation(self, channels: int) -> Self:
        """For a refit that is only scored, where a thousandth of a nat in each channel cannot show."""
        return self.model_copy(update={"tolerance": max(self.tolerance, channels / 1000)})

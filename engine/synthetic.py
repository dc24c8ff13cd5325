"""Datasets drawn from a known model, to try a method and to measure its error."""

from typing import Literal, Self

from pydantic import Field, model_validator

from engine.data.series import Series
from engine.models import Model
from engine.options import Options, Seed


class SyntheticOptions(Options):
    generator: Literal["st-lds", "em"] = Field(
        description="`st-lds`: the ST-LDS paper's time-variant systems. `em`: the Mr. SID study's latent model."
    )
    seed: Seed = Field(0, description="The same seed gives the same data.")
    series: int = Field(1, ge=1, le=10**9, description="N, the number of series.")
    steps: int = Field(ge=2, le=10**9, description="T, the steps in each series.")
    variables: int = Field(ge=1, le=10**7, description="n, the number of variables.")
    regime: Literal["variant", "stepwise", "invariant"] | None = Field(
        None, description="For `st-lds`: A changes at every step (the default), once half way, or never."
    )
    states: int | None = Field(
        None, ge=1, le=2000, description="For `em`: the number of states. By default 3."
    )

    @model_validator(mode="after")
    def _suits_the_generator(self) -> Self:
        foreign = "states" if self.generator == "st-lds" else "regime"
        if getattr(self, foreign) is not None:
            raise ValueError(f"`{foreign}` does not apply to the {self.generator} generator. Leave it out.")
        return self

    @property
    def cells(self) -> int:
        """Numbers in the data and in their true model."""
        if self.generator == "st-lds":
            return self.steps * self.variables * (self.series + self.variables)
        states = self.states or 3
        return self.series * self.steps * (self.variables + states) + self.variables * states


def generate(options: SyntheticOptions) -> tuple[Series, Model]:
    """The data, and the model that they were drawn from."""
    shape = options.seed, options.series, options.steps, options.variables
    # Imported here, so that reading the options does not load the families.
    if options.generator == "st-lds":
        from engine.time_variant import generator as time_variant

        return time_variant.generate(*shape, options.regime or "variant")
    from engine.em import generator as em

    return em.generate(*shape, options.states or 3)

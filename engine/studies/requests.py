"""What each kind of study may be asked. Nothing here loads a kernel."""

from typing import Annotated, Literal

from pydantic import Field

from engine.analysis.requests import Index, Listing
from engine.options import Auto, Count, Options, Seed

MOST_ORIGINS = 10_000


class StudyArguments(Options):
    kind: str


class BacktestArguments(StudyArguments):
    kind: Literal["backtest"] = "backtest"
    horizon: Count = Field(1, description="How many steps to forecast from each origin: 1 or more.")
    origins: (
        Auto
        | Annotated[int, Field(ge=1, le=MOST_ORIGINS)]
        | Annotated[list[Count], Field(min_length=1, max_length=MOST_ORIGINS, fail_fast=True)]
        | Annotated[list[str], Field(min_length=1, max_length=MOST_ORIGINS, fail_fast=True)]
    ) = Field(
        "auto",
        description="Where forecasts begin: a count, spread over the later half of the data; a list of steps, or of "
        f"dates as `times` shows them; or `auto`, a count of up to 20. At most {MOST_ORIGINS:,}.",
    )
    refit: bool | Count = Field(
        True, description="true refits at each origin, false only at the first, and a number k at every k-th."
    )
    retune: list[str] = Field(
        [],
        max_length=50,
        description="A list of options that each refit chooses again, as if they were `auto`.",
    )
    future_inputs: Literal["recorded", "held"] = Field(
        "recorded",
        description="The inputs after an origin: as `recorded`, which takes them as planned, or `held` at their "
        "last values.",
    )
    delays: Literal["auto", "none"] | dict[str, Annotated[int, Field(ge=0, le=1000)]] = Field(
        "auto",
        description="The ragged edge: for each variable, how many of the steps before an origin are not out yet. "
        "`auto` takes the blanks at the data's own end, up to 12, and `none` hides nothing.",
    )
    level: float = Field(
        0.9, gt=0, lt=1, description="The share that an interval should hold: between 0 and 1."
    )


class OfUnits(StudyArguments):
    unit: str | None = Field(
        None, description="A label, such as `subject`, whose series belong together. By default, the fit's."
    )


class BootstrapArguments(OfUnits):
    kind: Literal["bootstrap"] = "bootstrap"
    draws: int = Field(100, ge=2, le=10_000, description="How many refits: 2 to 10,000.")
    level: float = Field(
        0.95, gt=0, lt=1, description="The share of refits within an interval: between 0 and 1."
    )
    step: Index | None = Field(
        None, description="Only the matrix in force at this step. By default, the mean over all steps."
    )
    diagonal: bool = Field(False, description="true adds each variable's effect on itself.")
    seed: Seed = Field(0, description="A whole number, 0 or more. The same seed gives the same draws.")


class ContrastArguments(OfUnits, Listing):
    kind: Literal["contrast"] = "contrast"
    by: str = Field(
        description="The label whose values are the groups. It must be constant within each `unit`."
    )
    reference: str | None = Field(
        None,
        description="The group that the others are compared with. By default, the first in sorted order.",
    )
    draws: int = Field(1999, ge=99, le=100_000, description="Permutations for the whole `p`: 99 to 100,000.")
    seed: Seed = Field(0, description="A whole number, 0 or more. The same seed gives the same permutations.")


class EachArguments(OfUnits):
    kind: Literal["each"] = "each"

"""What each kind of study may be asked. Nothing here loads a kernel."""

from typing import Annotated, Literal

from pydantic import Field

from engine.options import Auto, Count, Options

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

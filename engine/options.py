"""The options that every method shares. Each family adds its own in a subclass."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1, le=10**9)]
Weight = Annotated[float, Field(ge=0, le=1e100)]
Penalty = Auto | Weight | Annotated[list[Weight], Field(min_length=1, max_length=200)]
Tolerance = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Transform = Literal["auto", "none", "log", "sqrt", "difference", "log-difference", "sqrt-difference"]

# For `Field(json_schema_extra=MAIN)`: front ends show these options first and fold the rest away.
MAIN: dict = {"x-main": True}


class Options(BaseModel):
    """Frozen and strict. A field's description says what it accepts, since errors quote it."""

    model_config = ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class FitOptions(Options):
    method: str
    variables: list[str] | None = Field(
        None, description="The columns to model. By default, every column that is not an input."
    )
    inputs: list[str] = Field(
        [], description="The columns that drive the system and are not modelled.", json_schema_extra=MAIN
    )
    transform: Transform | dict[str, Transform] | None = Field(
        None,
        description="What to model: `none`, `log`, `sqrt`, `difference`, `log-difference`, `sqrt-difference`, `auto`, "
        "or an object that gives one of these for some variables. By default `auto`, or `none` for `lds` and when "
        "`lambda` is a number.",
    )
    trends: Literal["sure", "all"] | None = Field(
        None,
        description="Which differenced variables keep their mean change in forecasts: those in which it is `sure`, "
        "or `all`. By default `sure` where `transform` is `auto`, else `all`.",
    )
    center: Literal["auto", "step", "global", "series", "none"] = Field(
        "auto",
        description="The mean to take off: one for each `step`, one `global` mean, a level for each `series` or "
        "`unit` as well, or `none`. `auto` chooses on held-out series.",
    )
    noise: Literal["auto", "gaussian", "student"] | None = Field(
        None,
        description="`gaussian`; `student`, which sets wild cells aside and gives intervals heavy tails; or `auto`. "
        "By default `auto`, or `gaussian` for `lds` and when `lambda` is a number.",
    )
    standardize: bool = Field(
        True, description="true or false: fit each variable in units of its spread. Penalties use them too."
    )
    holdout: Annotated[float, Field(gt=0, lt=1)] | Count | None = Field(
        None,
        description="What to leave out of the fit and score: a share between 0 and 1, or a whole number, of the "
        "last steps of one record or the last series of a panel.",
        json_schema_extra=MAIN,
    )
    unit: str | None = Field(
        None, description="A label of the series, such as `subject`. Series that share it are kept together."
    )
    calibrate: Auto | bool = Field(
        "auto",
        description="true or false: refit to four fifths of the data, to validate the fit on the rest and set its "
        "intervals. `auto` does so where an option was tuned.",
    )
    timeout: float | None = Field(
        None, gt=0, le=1e9, description="Seconds, above 0, after which the fit is stopped and fails."
    )
    seed: Seed = Field(0, description="A whole number, 0 or more, for any random choice in the fit.")

    @property
    def follows_paper(self) -> bool:
        """Whether the objective is a paper's own, so that no default may change the data or the model."""
        return self.method == "lds" or isinstance(getattr(self, "lambda_", None), float)

    def follows_steps(self, series: float) -> bool:
        """Whether, with so many series, each step by default has parameters of its own."""
        return False


class LatentOptions(FitOptions):
    """What the methods with latent states share."""

    memory: Auto | bool | Annotated[list[Count], Field(max_length=200)] = Field(
        "auto",
        description="true or false: let each variable follow its own past too, at near and seasonal lags; or a list "
        "of the lags to choose from. `auto` is true where states alone leave a pattern on held-out rows. It is false "
        "with inputs, with a number for `lambda`, and for n4sid with a number of `states`.",
    )

    @property
    def may_remember(self) -> bool:
        """Whether `memory: auto` is left to the data."""
        return not (self.follows_paper or self.inputs)

    def rough(self) -> Self:
        """For a quick fit that chooses its own number of states."""
        return self.model_copy(update={"states": "auto"})

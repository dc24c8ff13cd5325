"""What each analysis may be asked: the keywords of its function, described for routes, commands and forms."""

from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from engine.options import Count, Options

Index = Annotated[int, Field(ge=0, le=10**9)]
Level = Annotated[float, Field(gt=0, lt=1, description="The share of new data that an interval holds.")]
OneSeries = Annotated[Index | None, Field(description="Only this series, counting from 0.")]
Variables = Annotated[list[str] | None, Field(description="Show only these variables.")]
MaxSteps = Annotated[Count | None, Field(description="Show at most this many steps, evenly spread.")]

Names = Annotated[list[str], Field(fail_fast=True)]
Ordering = Annotated[
    list[str] | None,
    Field(
        description="A shock moves at once only its own variable and those after it here. Any that are left out "
        "follow in the model's order."
    ),
]

_SHAPES = "steps × inputs for all series, series × steps × inputs, or a list of values for each input's name"
# Each form is tried in turn, and must not collect an error for every entry of a long list.
_Row = Annotated[list[float], Field(fail_fast=True)]
_Table = Annotated[list[_Row], Field(fail_fast=True)]


def _in_plain_words(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(f"Give finite numbers, as {_SHAPES}") from None


Inputs = Annotated[
    _Table | Annotated[list[_Table], Field(fail_fast=True)] | _Row | dict[str, _Row] | None,
    WrapValidator(_in_plain_words),
    Field(description=f"Required if the model has inputs: {_SHAPES}."),
]


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Arguments(Options):
    """A field whose name is a keyword of Python, such as `from_`, is `from` outside it."""

    model_config = ConfigDict(alias_generator=lambda name: name.removesuffix("_"))


class OnData(Arguments):
    """Of an analysis that is given data."""

    origin: int | None = Field(
        None,
        ge=-(10**9),
        le=10**9,
        description="The step of the fitted record at which these data begin. By default it is found from "
        "their times or, without any, from their first rows.",
    )


class ForecastRequest(OnData):
    model_config = _example(horizon=5)

    horizon: Count = Field(description="How many steps to forecast.")
    start: Count | None = Field(
        None,
        description="Forecast from this step of the data, given those before it; `inputs` then default to the "
        "dataset's. By default, from each series' last value.",
    )
    series: OneSeries = None
    inputs: Inputs = None
    given: dict[str, Annotated[list[float | None], Field(fail_fast=True)]] | None = Field(
        None,
        description="A scenario: for some variables, their values at the first steps that are forecast, with null "
        "where one is left free.",
    )
    level: Level = 0.9
    parameter_uncertainty: Literal["auto"] | bool = Field(
        "auto",
        description="true: intervals allow for the error in the parameters at every horizon. `auto` does so on "
        "a short record. false gives the textbook intervals of a known model, with no calibration.",
    )


class NowcastRequest(OnData):
    model_config = _example(horizon=1)

    variables: Variables = None
    horizon: int = Field(0, ge=0, le=100_000, description="How many steps to go past the data's last row.")
    series: Index = Field(0, description="The series, counting from 0.")
    inputs: Inputs = None
    level: Level = 0.9


class NewsRequest(OnData):
    model_config = _example(variable="x1", step=20)

    variable: str = Field(description="The variable whose estimate is explained.")
    step: int | str = Field(
        description="Its step, counting from the dataset's first row, or its date as `times` shows it."
    )
    series: Index = Field(0, description="The series, counting from 0.")


class ScoreRequest(OnData):
    model_config = _example(horizons=[2, 5])

    horizons: list[Count] | None = Field(
        None,
        max_length=1000,
        description="The steps ahead for `k_step`. By default, those of 2, 5 and 10 that the series allow.",
    )
    start: Index | None = Field(None, description="Score only from this step on, given all earlier ones.")


class PredictRequest(OnData):
    model_config = _example(series=0, max_steps=100)

    series: Index = Field(0, description="The series, counting from 0.")
    variables: Variables = None
    max_steps: MaxSteps = None
    level: Level = 0.9


class SmoothRequest(OnData):
    model_config = _example(series=0, max_steps=100)

    series: OneSeries = None
    variables: Variables = None
    max_steps: MaxSteps = None


class DiagnoseRequest(OnData):
    model_config = _example(lags=10)

    lags: int = Field(10, ge=1, le=10_000, description="The most lags for the whiteness tests.")


class SimulateRequest(Arguments):
    model_config = _example(series=2, steps=10, seed=0)

    series: Count = Field(1, description="How many series to draw.")
    steps: Count = Field(description="The steps in each, from step 0.")
    seed: int = Field(0, ge=0, le=2**63 - 1, description="The same seed gives the same draws.")
    inputs: Inputs = None
    noise: bool = Field(True, description="false gives the mean response to the inputs.")


class Listing(Options):
    """Of a table of tested pairs."""

    fdr: float = Field(
        0.05,
        gt=0,
        le=1,
        description="The false discovery rate: above 0, and up to 1, which lists every pair.",
    )
    level: float = Field(0.95, gt=0, lt=1, description="The confidence of the intervals: between 0 and 1.")
    inputs: bool = Field(False, description="true adds the inputs as sources.")
    diagonal: bool = Field(False, description="true adds each variable's effect on itself.")


class NetworkRequest(OnData, Listing):
    unit: str | None = Field(
        None, description="A label, such as `subject`, whose values are the sample. By default, the fit's."
    )


class CouplingsRequest(Arguments):
    top: int = Field(20, ge=1, le=10**6, description="The most rows, the strongest first.")
    step: Index | None = Field(None, description="Only the matrix in force at this step.")
    diagonal: bool = Field(True, description="false leaves out each variable's effect on itself.")
    repeats: bool = Field(
        False, description="true lists a pair for each lag and each new weight, not only once."
    )


class ImpulseRequest(Arguments):
    horizon: Count = Field(20, description="How many steps to follow the response.")
    start: Index | None = Field(
        None, description="The impulse's step. By default, the first that has a matrix."
    )
    source: Literal["auto", "inputs", "states"] = Field(
        "auto",
        description="What gets the impulse. A time-variant model's states are its variables. `auto` is the "
        "inputs, if there are any.",
    )
    orthogonal: bool = Field(
        False, description="true gives the response to uncorrelated shocks of one standard deviation."
    )
    ordering: Ordering = None
    sources: list[str] | None = Field(None, description="Show only these sources.")
    level: float | None = Field(
        None, gt=0, lt=1, description="Add `lower` and `upper`, which hold the true response this often."
    )
    draws: int = Field(
        1000, ge=100, le=10**6, description="Of a time-variant model's coefficients, for the bands."
    )
    seed: int = Field(0, ge=0, le=2**63 - 1, description="The same seed gives the same bands.")


class DecompositionRequest(Arguments):
    horizon: Count = Field(20, description="The most steps ahead.")
    start: Index | None = Field(
        None, description="The first step that is forecast. By default, the first that has a matrix."
    )
    ordering: Ordering = None


class GrangerRequest(OnData):
    model_config = _example(**{"from": ["x1"], "to": ["x2"]})

    from_: Names = Field(description="The variables or inputs whose past is tested.")
    to: Names = Field(description="The variables that it may help to predict.")
    controls: Names | None = Field(
        None, description="The other columns whose past is taken as known. By default, all."
    )
    lags: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="By default a time-variant model's own, and otherwise chosen by AIC.",
    )
    step: Index | None = Field(
        None, description="Test only on the steps that share this one's matrix. By default, on all."
    )

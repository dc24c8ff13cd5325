"""The options of `lds`, `l1-lds` and `st-lds`."""

from typing import Annotated, Literal

from pydantic import Field

from engine.options import MAIN, Auto, Count, FitOptions, Penalty, Tolerance, Weight

# With this many series, every step has its own mean by default, and may have its own matrix.
MANY_SERIES = 10

OwnLags = Annotated[list[Annotated[int, Field(ge=1, le=100_000)]], Field(max_length=1000)]
InputLags = Annotated[list[Annotated[int, Field(ge=0, le=100_000)]], Field(min_length=1, max_length=1000)]


class TimeVariantOptions(FitOptions):
    lags: Auto | Count = Field(
        "auto",
        description="How many past steps of every variable act on the next: 1 or more, or `auto`, which also lets "
        "`memory` reach further. `auto` is 1 unless `lambda` is chosen.",
        json_schema_extra=MAIN,
    )
    memory: Auto | OwnLags | dict[str, OwnLags] = Field(
        "auto",
        description="The lags at which a variable acts on itself with no penalty: a list of whole numbers from 1, "
        "`{column: list}`, or `auto`, which is none unless `lambda` is chosen.",
    )
    input_lags: Auto | InputLags = Field(
        "auto",
        description="The lags at which the inputs act: a list of whole numbers, where 0 is the same step, or "
        "`auto`, which is [1] unless `lambda` is chosen.",
    )
    window: Literal["auto", "all"] | Count = Field(
        "auto",
        description="Steps that share one matrix: a whole number, `all` (a time-invariant VAR), or `auto`, which "
        "is `all` unless the data show a change. With 10 or more series it is 1 unless `lambda` is chosen.",
        json_schema_extra=MAIN,
    )
    precision: Literal["auto", "diagonal", "full", "identity"] | list[float] | list[list[float]] = Field(
        "auto",
        description="The noise precision Σ⁻¹: `diagonal` or `full` (estimated), `auto` (`full` where errors are "
        "correlated), `identity`, or a given n × n matrix or length-n diagonal of finite numbers, in the data's "
        "units.",
    )
    delta: Auto | Weight = Field(
        "auto",
        description="δ, which draws a `full` precision towards a diagonal one: `auto` or a number, 0 or more.",
    )
    first_step: Literal["given", "noise"] = Field(
        "given", description="`given` conditions on the first step; `noise` takes it as N(0, Σ)."
    )
    solver: Literal["auto", "hybrid", "palm"] = Field(
        "auto",
        description="`auto`, which is `hybrid` (ADMM and exact steps), or `palm` (the paper's algorithm).",
    )
    tolerance: Tolerance = Field(
        1e-4, description="The optimality residual, relative to λ, at which to stop: between 0 and 1."
    )
    max_iterations: Auto | Count = Field(
        "auto",
        description="The most iterations: 1 or more, or `auto` (100,000 solver steps, or 2,000 rounds of EM "
        "where cells are missing).",
    )

    def follows_steps(self, series: float) -> bool:
        return series >= MANY_SERIES

    @property
    def coupled_lags(self) -> int:
        """`lags`, or the least that `auto` may choose."""
        return 1 if self.lags == "auto" else self.lags

    @property
    def acting_lags(self) -> tuple[int, ...]:
        return (1,) if self.input_lags == "auto" else tuple(sorted(set(self.input_lags)))

    @property
    def staged(self) -> bool:
        return False

    @property
    def weights(self) -> list[float] | None:
        """The values of λ to choose from, or None for a grid."""
        return [0.0]

    @property
    def chooses_weight(self) -> bool:
        return False

    @property
    def unpenalised(self) -> bool:
        return self.weights == [0.0]

    @property
    def natural(self) -> bool:
        return False

    @property
    def reweightings(self) -> list[bool]:
        """The values of `adaptive` to choose from."""
        return [False]

    @property
    def decays(self) -> list[str | float]:
        """The decays to choose from."""
        return ["none"]

    @property
    def precision_is_estimated(self) -> bool:
        return self.precision in ("auto", "diagonal", "full")


class LdsOptions(TimeVariantOptions):
    """One unpenalised matrix for each step or window."""

    method: Literal["lds"] = "lds"


class PenalisedOptions(TimeVariantOptions):
    lambda_: Penalty = Field(
        "auto",
        alias="lambda",
        description="λ, the l1 weight: a number, 0 or more; a list of them to choose from; or `auto`.",
        json_schema_extra=MAIN,
    )
    parameters: Literal["transition", "natural"] = Field(
        "transition", description="What is penalised: `transition` (A) or `natural` (Σ⁻¹A)."
    )
    adaptive: Auto | bool = Field(
        "auto",
        description="true or false: reweight the penalty by a first fit, for fewer non-zeros. `auto` is chosen "
        "with `lambda`, and is false beside a number.",
    )
    estimator: Literal["auto", "joint", "staged"] = Field(
        "auto",
        description="`joint` minimises the papers' objective. `staged` fits A first and the precision after it, "
        "which is quicker. `auto` is `staged` where `lambda` is chosen and `precision` is `auto`.",
    )

    @property
    def staged(self) -> bool:
        if self.estimator != "auto":
            return self.estimator == "staged"
        return self.chooses_weight and self.precision == self.delta == "auto" and not self.natural

    @property
    def weights(self) -> list[float] | None:
        if self.lambda_ == "auto":
            return None
        return sorted(set(self.lambda_), reverse=True) if isinstance(self.lambda_, list) else [self.lambda_]

    @property
    def chooses_weight(self) -> bool:
        return not isinstance(self.lambda_, float)

    @property
    def natural(self) -> bool:
        return self.parameters == "natural"

    @property
    def reweightings(self) -> list[bool]:
        if self.adaptive == "auto":
            return [False, True] if self.chooses_weight else [False]
        return [self.adaptive]


class L1LdsOptions(PenalisedOptions):
    """One sparse matrix for each step or window."""

    method: Literal["l1-lds"] = "l1-lds"


class StLdsOptions(PenalisedOptions):
    """Matrices that are decaying sums of sparse changes Δ."""

    method: Literal["st-lds"] = "st-lds"
    decay: Literal["auto", "harmonic", "step", "none"] | Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None,
        description="How a change fades: `harmonic` (the paper's), `step` (never), `none` (at once), a ratio "
        "between 0 and 1, or `auto`. By default `harmonic` when `lambda` is a number, else `auto`.",
        json_schema_extra=MAIN,
    )

    @property
    def decays(self) -> list[str | float]:
        decay = self.decay or ("auto" if self.chooses_weight else "harmonic")
        return ["step", "harmonic", "none"] if decay == "auto" else [decay]

"""The options of `lds`, `l1-lds` and `st-lds`."""

from typing import Annotated, Literal

from pydantic import Field

from engine.options import MAIN, Auto, Count, FitOptions, Penalty, Tolerance, Weight

# With this many series, every step has its own mean and matrix by default.
MANY_SERIES = 10


class TimeVariantOptions(FitOptions):
    lags: Count = Field(
        1, description="How many past steps act on the next: 1 or more.", json_schema_extra=MAIN
    )
    window: Literal["auto", "all"] | Count = Field(
        "auto",
        description="Steps that share one matrix: a whole number, `all` (a time-invariant VAR), or `auto` "
        "(1 for 10 or more series).",
        json_schema_extra=MAIN,
    )
    precision: Literal["diagonal", "full", "identity"] | list[float] | list[list[float]] = Field(
        "diagonal",
        description="The noise precision Σ⁻¹: `diagonal` or `full` (estimated), `identity`, or a given "
        "n × n matrix or length-n diagonal of finite numbers, in the data's units.",
    )
    delta: Auto | Weight = Field(
        "auto", description="δ, the l1 weight on a `full` precision: `auto` or a number, 0 or more."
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
    def reweighted(self) -> bool:
        return False

    @property
    def decays(self) -> list[str | float]:
        """The decays to choose from."""
        return ["none"]

    @property
    def precision_is_estimated(self) -> bool:
        return self.precision in ("diagonal", "full")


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
    adaptive: bool = Field(
        False, description="true or false: reweight the penalty by a first fit, for fewer non-zeros."
    )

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
    def reweighted(self) -> bool:
        return self.adaptive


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

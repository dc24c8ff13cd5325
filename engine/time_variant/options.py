"""The options of `lds`, `l1-lds` and `st-lds`."""

from typing import Annotated, Literal

from pydantic import Field

from engine.options import MAIN, Auto, Count, FitOptions, Penalty, Tolerance, Weight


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
    solver: Literal["auto", "palm"] = Field(
        "auto", description="`auto` (the fastest for the problem) or `palm` (the paper's algorithm)."
    )
    tolerance: Tolerance = Field(
        1e-4, description="The optimality residual, relative to λ, at which to stop: between 0 and 1."
    )
    max_iterations: Auto | Count = Field(
        "auto",
        description="The most iterations: 1 or more, or `auto` (100,000 solver steps, or 2,000 rounds of EM "
        "where cells are missing).",
    )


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

"""The options of `n4sid`."""

from typing import Literal

from pydantic import Field

from engine.options import MAIN, Auto, Count, FitOptions


class N4sidOptions(FitOptions):
    """A state-space model of how inputs drive outputs."""

    method: Literal["n4sid"] = "n4sid"
    states: Auto | Count = Field(
        "auto", description="The number of states: 1 or more, or `auto`.", json_schema_extra=MAIN
    )

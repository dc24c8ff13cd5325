"""The account of how a file was read."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Layout(BaseModel):
    """How a file was read. What does not apply is null or empty. Rows count from 1, as in an editor."""

    format: str
    shape: Literal["array", "wide", "long", "melted"] = Field(
        "array", description="`wide` is a table of one series; `long` has a column that names the series."
    )
    compression: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    member: str | None = Field(None, description="The file that was read from a zip archive.")
    key: str | list[str] | None = Field(None, description="The sheet, array or arrays that were read.")
    axes: str | None = Field(None, description="The order of the axes in the file.")
    header_row: int | None = Field(None, description="The row of the file that gave the names.")
    skipped_rows: list[int] = Field([], description="The first rows left out as titles, units or totals.")
    series: list[str] = Field([], description="The columns that tell the series apart.")
    time: list[str] = Field([], description="The columns that give the step.")
    variable: str | None = None
    value: str | None = None
    dropped: list[str] = Field([], description="Columns left out as labels, row numbers or empty.")
    transforms: dict[str, str] = Field({}, description="What a `Transform:` row advises for each variable.")
    dates: str | None = Field(None, description="The order in which day, month and year were read.")
    align: Literal["time", "position"] | None = None
    period: int | None = None
    step: str | None = Field(None, description="The time from one step to the next, where it is regular.")
    inserted_steps: int = Field(0, description="Steps that have no row in the file, and are missing.")
    merged_rows: int = Field(0, description="Rows left out because they repeat another.")
    times: dict[int, str] = Field(
        {},
        description="The file's own time at a step, thinned evenly where there are many. For series aligned "
        "by position, these are the first series' times.",
    )
    options: dict[str, Any] = Field(
        {}, description="The reading options in force, given or found. Send them to read a later file alike."
    )
    series_labels: list[str] = Field([], description="The file's own name for each of the first series.")
    series_starts: list[str] = Field(
        [], description="The time at step 0 of each of the first series, if they are aligned by position."
    )

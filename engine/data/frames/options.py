"""What a user can say about a file, and what an operator can say about its size."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Format = Literal[
    "csv", "tsv", "text", "json", "jsonl", "parquet", "arrow", "xlsx", "xls", "npy", "npz", "mat"
]
Name = Annotated[str, Field(max_length=1000)]
AXES = ("series", "time", "variable")


class ReadOptions(BaseModel):
    """The query parameters of an upload. All are optional."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Name | None = Field(None, description="The file's name, which becomes the dataset's.")
    format: Format | None = Field(
        None, description="The format of a text file, if it is mistaken. A binary file's signature decides."
    )
    series: list[Name] = Field(
        [], description="The columns that tell the series apart, or `none`. By default, an obvious name."
    )
    time: list[Name] = Field(
        [], description="The columns that give the step, or `none`. By default, an obvious name or dates."
    )
    align: Literal["auto", "time", "position"] = Field(
        "auto",
        description="`time`: series line up by time value. `position`: each starts at step 0. `auto`: by "
        "time where they share one grid, and by position where they are disjoint.",
    )
    variable: Name | None = Field(None, description="The column of a melted table that names the variables.")
    value: Name | None = Field(None, description="The column of a melted table that holds the numbers.")
    columns: list[Name] = Field(
        [], description="Keep only these variables. Without a header, columns are x1, x2, …"
    )
    missing: list[Name] = Field([], description="More spellings of a missing value, such as -200.")
    period: int | None = Field(
        None, ge=1, le=10**9, description="Cut one long record into consecutive series of this many steps."
    )
    key: list[Name] = Field(
        [],
        description="The sheet, array or zipped file to read. Several arrays are put side by side, and a dot "
        "reaches into a struct or a group.",
    )
    axes: Name | None = Field(
        None,
        description="The order of an array's axes: by default `series,time,variable` or `time,variable`.",
    )
    header: bool | None = Field(None, description="Whether the first row holds names. By default, inferred.")
    skip: int | None = Field(
        None, ge=0, le=10**6, description="The number of rows above the header. By default, inferred."
    )
    footer: int | None = Field(
        None, ge=0, le=10**6, description="The number of rows to leave out at the end."
    )
    flags: bool | None = Field(
        None, description="Drop the letters or stars that follow a number, as in `1.75 e`."
    )
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = Field(
        None, description="What parts the cells of a text file. By default, inferred."
    )
    encoding: Name | None = Field(
        None, description="The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, for numbers such as 1,234 that can be read in two ways."
    )
    dates: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year, for dates such as 01/02/2024."
    )
    gaps: Literal["fill", "ignore"] = Field(
        "fill",
        description="`fill`: rows absent from a regular time grid become missing steps. `ignore`: the times "
        "that occur are taken as consecutive steps.",
    )

    @field_validator("key", mode="before")
    @classmethod
    def _one_key(cls, key: object) -> object:
        return [key] if isinstance(key, str) else key or []

    @field_validator("axes")
    @classmethod
    def _known_axes(cls, axes: str | None) -> str | None:
        if axes is None:
            return None
        names = [name.strip().lower() for name in axes.split(",")]
        if "time" not in names or len(set(names) & set(AXES)) < len(names):
            raise ValueError(
                "list `time`, and at most once each `series` and `variable`, with commas between"
            )
        return ",".join(names)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("name a text encoding, such as `shift_jis` or `cp1251`") from None
        return encoding

    @model_validator(mode="after")
    def _melted_pair(self) -> Self:
        if (self.variable is None) != (self.value is None):
            raise ValueError("a melted table needs both `variable` and `value`")
        return self


class ReadLimits(BaseModel):
    """Past these a file is refused, before the memory is taken."""

    max_upload_bytes: int = Field(4 * 2**30, ge=1, description="The largest upload, in bytes.")
    max_decompressed_bytes: int = Field(
        4 * 2**30, ge=1, description="The most bytes that a compressed upload may unpack to."
    )
    max_cells: int = Field(
        500_000_000, ge=1, description="The most cells in an upload's table, or in the array made from it."
    )
    max_nesting: int = Field(16, ge=1, description="The deepest nesting of lists and objects in JSON.")

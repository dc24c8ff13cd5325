"""A path, a frame or an array as series, read as a server reads an upload."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import engine
from service import readers
from service.usage.fitted import DatasetFacts


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read(
    data: Any, reading: Mapping[str, Any], measured: Sequence[str] = ()
) -> tuple[engine.Series, DatasetFacts]:
    """The `measured` columns are variables, whatever they look like."""
    given = {name: value for name, value in reading.items() if name != "name"}
    layout: dict[str, Any] = {}
    if is_path(data):
        table = readers.read(Path(data), options_of(reading), _limits(), tuple(measured))
        series, notices, layout = table.series, table.warnings, table.layout.model_dump(mode="json")
        name, missing = Path(data).name, table.missing
    else:
        if given and not hasattr(type(data), "columns"):
            raise engine.InputError(
                f"`{next(iter(given))}` is for a file or a frame. Shape an array yourself."
            )
        series = engine.read_frame(data, **given) if given else engine.as_series(data, measured=measured)
        name, notices, missing = "data", series.notices, int((series.values != series.values).sum())
    facts = DatasetFacts(
        name=reading.get("name") or name,
        series=len(series.lengths),
        steps=int(series.lengths.max()),
        variables=len(series.variables),
        missing=missing,
        layout=layout,
        warnings=[notice.message for notice in notices],
    )
    return series, facts


def for_another_file(reading: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say what a file's cells mean, without those that describe that one file."""
    return {
        name: value for name, value in reading.items() if name not in ("name", "format", "encoding", "footer")
    }


def options_of(reading: Mapping[str, Any]) -> readers.ReadOptions:
    """One value stands for a list of one, and a number in a list for its text, as in a query."""
    lists = {
        name: [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
        for name, value in reading.items()
        if value is not None and "list" in str(readers.ReadOptions.model_fields[name].annotation)
    }
    try:
        return readers.ReadOptions(**{**reading, **lists})
    except ValidationError as error:
        problem = error.errors()[0]
        where = f"`{problem['loc'][0]}`: " if problem["loc"] else ""
        raise engine.InputError(
            f"{where}{problem['msg'].removeprefix('Value error, ').rstrip('.')}."
        ) from None


def _limits() -> readers.ReadLimits:
    """The limits on a file, from the same variables as a server's."""
    given = {name: os.environ.get(f"LDSFIT_{name.upper()}") for name in readers.ReadLimits.model_fields}
    return readers.ReadLimits.model_validate({name: value for name, value in given.items() if value})

"""Fitting in this process, with the readers and the result formats that the service uses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

import engine
from service import machine, readers, results
from service.cli import CommandError
from service.cli.outcome import DatasetFacts
from service.cli.terminal import ProgressBar
from service.errors import in_units


class LocalOutcome:
    link: str | None = None

    def __init__(self, dataset: DatasetFacts, data: engine.Data, fit: "engine.Fit[Any]"):
        self.dataset, self._data, self._fit = dataset, data, fit

    def result(self, *parts: str) -> dict[str, Any]:
        return orjson.loads(results.to_json({part: getattr(self._fit, part) for part in parts}))

    def apply(self, route: str, **body: Any) -> dict[str, Any]:
        return orjson.loads(results.to_json(getattr(engine, route)(self._fit, self._data, **body)))

    def save(self, path: Path) -> None:
        match path.suffix.lower():
            case ".npz":
                results.write_npz(self._fit, path)
            case ".mat":
                results.write_mat(self._fit, path)
            case _:
                path.write_bytes(results.to_json(self._fit))


@contextmanager
def fit_here(
    file: Path, reading: readers.ReadOptions, options: engine.FitOptions, bar: ProgressBar
) -> Iterator[LocalOutcome]:
    bar.stage("reading")
    table = readers.read(file, reading, _limits())
    data = table.series.split(options.variables, options.inputs)
    dataset = DatasetFacts(
        name=reading.name or file.name,
        series=len(data.lengths),
        steps=data.steps,
        variables=len(table.series.variables),
        missing=table.missing,
        layout=table.layout.model_dump(mode="json"),
        warnings=[warning.message for warning in table.warnings],
    )
    bar.stage("fitting")
    engine.check(data, options)
    if (needed := engine.memory_needed(data, options)) > machine.memory():
        raise CommandError(
            f"This fit needs about {in_units(needed)} of memory, and the machine has "
            f"{in_units(machine.memory())}. Fit fewer variables or steps."
        )
    yield LocalOutcome(dataset, data, engine.run(data, options, bar.show))


def _limits() -> readers.ReadLimits:
    """The limits on a file, from the same variables as a server's."""
    given = {name: os.environ.get(f"LDSFIT_{name.upper()}") for name in readers.ReadLimits.model_fields}
    return readers.ReadLimits.model_validate({name: value for name, value in given.items() if value})

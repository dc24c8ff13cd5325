"""A fit that ran in this process, or was loaded into it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import engine
from engine.analysis.table import Analysis
from engine.methods import data_to_fit, options_for
from service import machine, results
from service.errors import in_units
from service.usage.fitted import DatasetFacts, Fitted
from service.usage.reading import for_another_file, is_path, read
from service.usage.terminal import ProgressBar


@dataclass(frozen=True)
class Source:
    """The data that were fitted."""

    data: engine.Series | engine.Data
    facts: DatasetFacts
    reading: Mapping[str, Any]


class LocalFit(Fitted):
    """`record` is the engine's own fit, with dense matrices, for the functions of `engine`."""

    def __init__(self, record: "engine.Fit[Any]", source: Source | None):
        self.record, self._source = record, source

    def __repr__(self) -> str:
        return self.summary()

    @property
    def facts(self) -> DatasetFacts | None:
        return self._source.facts if self._source else None

    def fetch(self, *fields: str) -> dict[str, Any]:
        named = {field.partition(".")[0] for field in fields}
        every = results.members(self.record).items()
        parts = {name: results.members(part) if name in named or not fields else {} for name, part in every}
        return results.narrow(parts, fields)

    def analyse(self, analysis: Analysis, arguments: dict[str, Any]) -> Any:
        arguments = dict(arguments)
        if analysis.on_data:
            arguments["x"] = self._other(arguments.pop("dataset", None), analysis.name)
        if analysis.fitted_as and self._source:
            arguments[analysis.fitted_as] = self._source.data
        return analysis.function(self.record, **arguments)

    def run_study(self, kind: str, arguments: dict[str, Any], progress: Any) -> Any:
        with ProgressBar(progress is None or progress is True, delay=1) as bar:
            listener = progress if callable(progress) else bar.show
            return getattr(engine, kind)(self.record, self._other(None, kind), progress=listener, **arguments)

    def save(self, path: str | PathLike[str]) -> None:
        match (path := Path(path)).suffix.lower():
            case ".npz":
                results.write_npz(self.record, path)
            case ".mat":
                results.write_mat(self.record, path)
            case ".json":
                path.write_bytes(results.to_json(self.record))
            case _:
                raise engine.InputError(f"{path.name} must end in .json, .npz or .mat.")

    def _other(self, dataset: Any, purpose: str) -> Any:
        """A file is read with the options of the fitted one."""
        if dataset is None and self._source is None:
            raise engine.InputError(
                f"`{purpose}` needs data, and a saved fit holds none. Give them to `load`, or as `dataset`."
            )
        if not is_path(dataset):
            return self._source.data if dataset is None and self._source else dataset
        reading = for_another_file(self._source.reading) if self._source else {}
        return read(dataset, reading, columns_of(self.record.model))[0]


def columns_of(model: "engine.Model") -> tuple[str, ...]:
    return (*model.variables, *model.inputs)


def fit_here(
    data: Any,
    u: Any,
    reading: Mapping[str, Any],
    given: Mapping[str, Any],
    progress: Callable[[engine.Progress], None] | None,
) -> LocalFit:
    from engine.validate.precedent import Precedent  # it loads the kernels

    like = given.get("like")
    like = like.record if isinstance(like, LocalFit) else like
    options = options_for({name: value for name, value in given.items() if name != "like"}, like)
    series, facts = read(data, reading, [*(options.variables or ()), *options.inputs])
    chosen = data_to_fit(series, u, options)
    if (needed := engine.memory_needed(chosen, options)) > machine.memory():
        raise engine.InputError(
            f"This fit needs about {in_units(needed)} of memory, and the machine has "
            f"{in_units(machine.memory())}. Fit fewer variables or steps."
        )
    facts = replace(facts, variables=facts.variables + (0 if u is None else len(chosen.inputs)))
    return LocalFit(
        engine.run(chosen, options, progress, like=Precedent.of(like) if like else None),
        Source(chosen, facts, reading),
    )

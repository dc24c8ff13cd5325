"""What a fit's child process does."""

from dataclasses import replace
from typing import Any

import engine
from engine.scores import Validation
from service.storage.files import DatasetFiles, ResultFile
from service.storage.records import restored
from service.submissions import options_in
from service.workers import child


def fit(
    dataset: DatasetFiles, options_json: str, result: ResultFile, earlier: ResultFile | None = None
) -> None:
    options = options_in(options_json)
    data = dataset.load().split(options.variables, options.inputs)
    fitted = engine.run(data, options, child.parent.report, like=_precedent(earlier) if earlier else None)
    if truth := dataset.truth():
        error = engine.estimation_error(fitted, truth)
        fitted = replace(fitted, diagnostics=replace(fitted.diagnostics, error=error))
    result.save(fitted)


def _precedent(earlier: ResultFile) -> Any:
    from engine.validate.precedent import Precedent  # the API process imports this module for its names alone

    tree = earlier.tree()
    validation, factor = (tree["diagnostics"].get(name) for name in ("validation", "held_out_factor"))
    return Precedent(
        earlier.model(), tree["options"], restored(Validation, validation), restored(Any, factor)
    )

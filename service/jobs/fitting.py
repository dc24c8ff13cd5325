"""What a fit's child process does."""

from dataclasses import replace

import engine
from service.storage.files import DatasetFiles, ResultFile
from service.submissions import options_in
from service.workers import child


def fit(
    dataset: DatasetFiles, options_json: str, result: ResultFile, earlier: ResultFile | None = None
) -> None:
    options = options_in(options_json)
    data = dataset.load().split(options.variables, options.inputs)
    fitted = engine.run(data, options, child.parent.report, start=earlier and earlier.model())
    if truth := dataset.truth():
        error = engine.estimation_error(fitted, truth)
        fitted = replace(fitted, diagnostics=replace(fitted.diagnostics, error=error))
    result.save(fitted)

"""What a fit's child process does."""

from dataclasses import replace

import orjson

import engine
from service.storage.files import DatasetFiles, ResultFile
from service.workers import child


def fit(dataset: DatasetFiles, options_json: str, result: ResultFile) -> None:
    options = engine.parse_options(orjson.loads(options_json))
    data = dataset.load().split(options.variables, options.inputs)
    fitted = engine.run(data, options, child.parent.report)
    if truth := dataset.truth():
        error = engine.estimation_error(fitted, truth)
        fitted = replace(fitted, diagnostics=replace(fitted.diagnostics, error=error))
    result.save(fitted)

"""One fit on the server, and its studies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from engine.analysis.table import Analysis
from service.client.datasets import dataset_path, upload
from service.client.job import LONGEST_WAIT, Job
from service.client.records import Dataset, id_of
from service.usage.fitted import DatasetFacts, Fitted
from service.usage.reading import for_another_file
from service.usage.record import Reply


class Study(Job):
    ROUTE = "v1/studies"

    def __repr__(self) -> str:
        return f"<Study {self.id}: {self.status.kind}, {self.status.status}>"

    def result(self, *fields: str) -> Reply:
        """The whole result, or only `fields`, such as "rmse" and "baselines.own_ar"."""
        return Reply.to(self.status.kind, self.fetch(*fields))


class Fit(Job, Fitted):
    """`status` is as last seen. `model`, `loss`, `diagnostics` and `options` are fetched once, on first use."""

    ROUTE = "v1/fits"

    def __repr__(self) -> str:
        return f"<Fit {self.id}: {self.status.options['method']}, {self.status.status}>"

    @property
    def ready(self) -> bool:
        return self.status.status == "succeeded"

    @property
    def link(self) -> str:
        """To the fit on the server's web page."""
        return str(self._connection.http.base_url.join(f"./#/fits/{self.id}"))

    @cached_property
    def facts(self) -> DatasetFacts:
        dataset = Dataset.of(self._connection.get(dataset_path(self.status.dataset)))
        return DatasetFacts(
            name=dataset.name or dataset.id,
            series=dataset.series,
            steps=dataset.steps,
            variables=len(dataset.variables),
            missing=dataset.missing,
            layout=dataset.layout,
            warnings=[warning.message for warning in dataset.warnings],
        )

    def analyse(self, analysis: Analysis, arguments: dict[str, Any]) -> dict[str, Any]:
        given = {name.removesuffix("_"): value for name, value in arguments.items()}
        dataset, path = given.get("dataset"), f"{self.path}/{analysis.route}"
        if not _is_stored(dataset):
            is_file = isinstance(dataset, str | os.PathLike)
            reading = for_another_file(self.facts.layout.get("options") or {}) if is_file else {}
            with self.lent(dataset, reading) as lent:
                return self.analyse(analysis, {**arguments, "dataset": lent})
        given["dataset"] = id_of(dataset)
        if analysis.verb == "GET":
            return self._connection.get(
                path, **{name: np.asarray(value).tolist() for name, value in given.items()}
            )
        return self._connection.post(path, given)

    def study(self, kind: str, **arguments: Any) -> Study:
        """Queue a study, and return at once."""
        return Study.submitted(self._connection, {"fit": self.id, "kind": kind, **arguments}, wait=0)

    def run_study(self, kind: str, arguments: dict[str, Any], progress: Any) -> dict[str, Any]:
        body, watcher = {"fit": self.id, "kind": kind, **arguments}, progress if callable(progress) else None
        study = Study.submitted(self._connection, body, wait=1 if watcher else LONGEST_WAIT)
        return study.seen_through(watcher).fetch()

    @contextmanager
    def lent(self, data: Any, reading: dict[str, Any]) -> Iterator[Dataset]:
        """These data as a dataset on the server, which is deleted afterwards."""
        dataset = upload(self._connection, data, None, reading)
        try:
            yield dataset
        finally:
            self._connection.send("DELETE", dataset_path(dataset), repeatable=False)


def _is_stored(dataset: Any) -> bool:
    """Text is a dataset's id, unless it has a path's punctuation."""
    if isinstance(dataset, str):
        return not set(dataset) & {".", "/", os.sep}
    return dataset is None or isinstance(dataset, Dataset)

"""Fitting on a server, through the Python client."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from httpx import InvalidURL

from service.cli import CommandError
from service.cli.outcome import DatasetFacts
from service.cli.terminal import ProgressBar
from service.client import Client, Dataset, Fit, ServiceError, Status


class RemoteOutcome:
    def __init__(self, client: Client, dataset: Dataset, fit: Fit):
        self._client, self._path = client, fit.path
        self.apply, self.save = fit.apply, fit.save
        self.link: str | None = str(client.connection.http.base_url.join(f"./#/fits/{fit.id}"))
        self.dataset = DatasetFacts(
            name=dataset.name or dataset.id,
            series=dataset.series,
            steps=dataset.steps,
            variables=len(dataset.variables),
            missing=dataset.missing,
            layout=dataset.layout,
            warnings=[warning.message for warning in dataset.warnings],
        )

    def result(self, *parts: str) -> dict[str, Any]:
        return self._client.connection.get(f"{self._path}/result", fields=",".join(parts))


@contextmanager
def fit_on_server(
    url: str, file: Path, reading: dict[str, Any], options: dict[str, Any], bar: ProgressBar
) -> Iterator[RemoteOutcome]:
    try:
        with Client(url) as client:
            bar.stage("uploading")
            dataset = client.upload(file, **reading)
            yield RemoteOutcome(client, dataset, _waited_for(client.submit(dataset, **options), bar))
    except InvalidURL as error:
        raise CommandError(f"--url is not an address: {error}.") from None
    except ServiceError as error:
        advice = " Put the key in LDSFIT_API_KEY." if error.status == 401 else ""
        raise CommandError(f"{error}{advice}") from None


def _waited_for(fit: Fit, bar: ProgressBar) -> Fit:
    def show(status: Status) -> None:
        if status.progress:
            bar.show(status.progress)
        else:
            bar.stage(status.status)

    try:
        return fit.wait(progress=show)
    except KeyboardInterrupt:
        fit.cancel()
        raise

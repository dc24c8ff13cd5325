"""The client's front door: datasets, and starting fits."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Self
from urllib.parse import quote

import httpx

from engine.data.series import Array
from engine.errors import InputError
from service.client.connection import Connection, without_none
from service.client.datasets import create, dataset_path, upload
from service.client.fit import Fit, Study
from service.client.job import LONGEST_WAIT, Watcher
from service.client.records import Dataset, Status, id_of
from service.usage.record import Record

PAGE_SIZE = 100


class Client:
    """`url` is by default LDSFIT_URL, or else that of a plain `ldsfit serve`, and `api_key` is LDSFIT_API_KEY.

    `timeout` is the seconds to wait for any one reply.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 4,
        transport: httpx.BaseTransport | None = None,
    ):
        url = url or os.environ.get("LDSFIT_URL") or "http://127.0.0.1:8000"
        key = api_key or os.environ.get("LDSFIT_API_KEY")
        http = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers={"Authorization": f"Bearer {key.strip()}"} if key else None,
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )
        self.connection = Connection(http, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.http.close()

    def upload(
        self,
        data: Any = None,
        variables: Sequence[str] | None = None,
        *,
        source: str | None = None,
        after: Dataset | str | None = None,
        **reading: Any,
    ) -> Dataset:
        """Upload a path, a pandas or polars frame, an array, or a list of (T_i, n) arrays.

        `variables` names an array's columns. `reading` holds the options of an upload, such as `series`.
        With `after`, the new dataset has that one's rows, extended and revised by these.
        In place of `data`, `source` names an object for the server to read, as in `s3://bucket/key`.
        """
        if (data is None) == (source is None):
            raise InputError("Give either `data` or `source`.")
        if source is not None:
            if variables is not None:
                raise InputError("`variables` names the columns of an array. To keep some, use `columns`.")
            query = without_none({**reading, "source": source, "after": id_of(after)})
            return create(self.connection, "v1/datasets", params=query)
        return upload(self.connection, data, variables, reading, id_of(after))

    def synthetic(self, **options: Any) -> Dataset:
        """A generated dataset, whose true model the service keeps."""
        return create(self.connection, "v1/datasets/synthetic", json=options)

    def values(self, dataset: Dataset | str) -> Array:
        """(N, T, n), with NaN where a cell is missing."""
        return Record.of(self.connection.get(f"{dataset_path(dataset)}/values")).values

    def datasets(self) -> Iterator[Dataset]:
        """Newest first."""
        return map(Dataset.of, self._pages("v1/datasets"))

    def delete(self, dataset: Dataset | str, *, cascade: bool = False) -> None:
        """A dataset that has fits is deleted only with `cascade`, which deletes them too."""
        self.connection.send("DELETE", dataset_path(dataset), repeatable=False, params={"cascade": cascade})

    def fit(self, dataset: Dataset | str, *, progress: Watcher | None = None, **options: Any) -> Fit:
        """Fit `method` to a dataset, and wait for it to succeed. The option `lambda` is spelt `lambda_`."""
        return self._submit(dataset, options, wait=1 if progress else LONGEST_WAIT).wait(progress=progress)

    def submit(self, dataset: Dataset | str, **options: Any) -> Fit:
        """Queue a fit, and return at once."""
        return self._submit(dataset, options, wait=0)

    def get_fit(self, fit_id: str) -> Fit:
        return Fit(self.connection, Status.of(self.connection.get(f"v1/fits/{quote(fit_id, safe='')}")))

    def fits(self) -> Iterator[Fit]:
        """Newest first."""
        return (Fit(self.connection, Status.of(item)) for item in self._pages("v1/fits"))

    def name_model(self, name: str, fit: Fit | str) -> None:
        """Name a fit that has succeeded, or move the name to it. Retention spares a named fit."""
        self.connection.send("PUT", _model_path(name), json={"fit": fit.id if isinstance(fit, Fit) else fit})

    def get_model(self, name: str) -> Fit:
        """The fit that has this name now. It stays that fit if the name moves on."""
        return Fit(self.connection, Status.of(self.connection.get(_model_path(name))))

    def models(self) -> dict[str, Fit]:
        """By name, newest first."""
        return {item["name"]: Fit(self.connection, Status.of(item)) for item in self._pages("v1/models")}

    def delete_model(self, name: str) -> None:
        """Delete the name. The fit stays."""
        self.connection.send("DELETE", _model_path(name), repeatable=False)

    def get_study(self, study_id: str) -> Study:
        return Study(
            self.connection, Status.of(self.connection.get(f"v1/studies/{quote(study_id, safe='')}"))
        )

    def studies(self, fit: Fit | str | None = None) -> Iterator[Study]:
        """All, or those of one fit. Newest first."""
        items = self._pages("v1/studies", fit=fit.id if isinstance(fit, Fit) else fit)
        return (Study(self.connection, Status.of(item)) for item in items)

    def _submit(self, dataset: Dataset | str, options: dict[str, Any], wait: int) -> Fit:
        if isinstance(like := options.get("like"), Fit):
            options = options | {"like": like.id}
        return Fit.submitted(self.connection, {"dataset": id_of(dataset), **options}, wait)

    def _pages(self, path: str, **query: Any) -> Iterator[dict[str, Any]]:
        page = self.connection.get(path, limit=PAGE_SIZE, **query)
        yield from page["items"]
        while page["next"]:
            page = self.connection.get(path, limit=PAGE_SIZE, after=page["next"], **query)
            yield from page["items"]


def _model_path(name: str) -> str:
    return f"v1/models/{quote(name, safe='')}"

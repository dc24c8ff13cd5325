"""Work on the server, which can be waited for, cancelled and deleted: a fit, or a study of one."""

import time
import uuid
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from service.client.connection import Connection, ServiceError
from service.client.records import Status

LONGEST_WAIT = 20  # seconds in one request, which is less than proxies allow
Watcher = Callable[[Status], None]


class FitFailedError(ServiceError):
    """The fit or study was accepted, and then failed or was cancelled."""


class Job:
    """`status` is as last seen."""

    ROUTE: ClassVar[str]

    def __init__(self, connection: Connection, status: Status):
        self._connection = connection
        self.status = status
        self.id = status.id
        self.path = f"{self.ROUTE}/{status.id}"

    @classmethod
    def submitted(cls, connection: Connection, body: dict[str, Any], wait: int) -> Self:
        # Every retry carries the same key, so a reply that is lost never costs the work twice.
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Prefer": f"wait={wait}"}
        body = {name.removesuffix("_"): value for name, value in body.items()}
        return cls(connection, Status.of(connection.post(cls.ROUTE, body, headers)))

    def refresh(self, wait: int = 0) -> Status:
        """The present status, after up to `wait` seconds for the work to end."""
        response = self._connection.send("GET", self.path, headers={"Prefer": f"wait={wait}"})
        self.status = Status.of(response.json())
        return self.status

    def wait(self, timeout: float | None = None, progress: Watcher | None = None) -> Self:
        """Return once the work succeeds. After a TimeoutError it carries on, and can be waited for again."""
        noun = type(self).__name__
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.status.finished:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"{noun} {self.id} is still {self.status.status} after {timeout:g} s.")
            if progress:
                progress(self.status)
            self.refresh(wait=1 if progress else max(1, int(min(left, LONGEST_WAIT))))
        if self.status.status != "succeeded":
            error = self.status.error
            raise FitFailedError(error.message if error else f"The {noun.lower()} was cancelled.")
        return self

    def seen_through(self, progress: Watcher | None = None) -> Self:
        """`wait`, for work that nobody else wants: an interrupt cancels it."""
        try:
            return self.wait(progress=progress)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def fetch(self, *fields: str) -> dict[str, Any]:
        """The result's JSON, or only that of `fields`."""
        return self._connection.get(f"{self.path}/result", fields=",".join(fields) or None)

    def cancel(self) -> None:
        self.status = Status.of(self._connection.send("POST", f"{self.path}/cancel").json())

    def delete(self, *, cascade: bool = False) -> None:
        """A fit that has studies is deleted only with `cascade`, which deletes them too."""
        params = {"cascade": True} if cascade else None
        self._connection.send("DELETE", self.path, repeatable=False, params=params)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result in the format of the file's ending: .json, .npz or .mat."""
        wanted = {"format": Path(path).suffix.lower().removeprefix(".")}
        Path(path).write_bytes(self._connection.send("GET", f"{self.path}/result", params=wanted).content)

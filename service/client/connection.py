"""Requests to the service: sent again where that is safe, and failing with the server's own message."""

import json
import random
import time
from collections.abc import Sequence
from typing import Any

import httpx
import numpy as np
import orjson

BUSY = {429, 502, 503, 504}
FIRST_PAUSE = 0.25  # seconds; it doubles with each retry
LONGEST_PAUSE = 30.0
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class ServiceError(Exception):
    """The service refused, or could not be reached. `status` is the HTTP status, if there was one.

    `suggestions` are `{label, options}` for an upload that was refused: each set of options reads the file.
    """

    def __init__(self, message: str, status: int | None = None, suggestions: Sequence[dict[str, Any]] = ()):
        super().__init__(message)
        self.status, self.suggestions = status, suggestions


class Connection:
    def __init__(self, http: httpx.Client, retries: int):
        self.http = http
        self._retries = retries

    def get(self, path: str, **query: Any) -> Any:
        return orjson.loads(self.send("GET", path, params=without_none(query)).content)

    def post(self, path: str, body: dict[str, Any], headers: dict[str, str] | None = None) -> Any:
        """For routes that change nothing, or whose headers hold an idempotency key."""
        content = json.dumps(without_none(body), default=_as_list)  # orjson would turn a NaN into null
        headers = {"Content-Type": "application/json", **(headers or {})}
        return orjson.loads(self.send("POST", path, content=content, headers=headers).content)

    def send(self, method: str, path: str, *, repeatable: bool = True, **request: Any) -> httpx.Response:
        """A request that is not `repeatable` is sent again only if the server cannot have acted on it."""
        for attempt in range(self._retries + 1):
            pause = FIRST_PAUSE * 2**attempt * random.uniform(0.5, 1)
            try:
                response = self.http.request(method, path, **request)
            except httpx.TransportError as cause:
                error = ServiceError(f"No answer from {self.http.base_url}: {cause or type(cause).__name__}")
                again = repeatable or isinstance(cause, _NEVER_SENT)
            else:
                if response.is_success:
                    return response
                error = _refusal(response)
                again = response.status_code in BUSY if repeatable else response.status_code == 429
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = float(asked)
            if not again or attempt == self._retries:
                break
            time.sleep(min(pause, LONGEST_PAUSE))
        raise error


def without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _as_list(value: Any) -> Any:
    return np.asarray(value).tolist()


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        problem = response.json()
        return ServiceError(str(problem["detail"]), response.status_code, problem.get("suggestions", ()))
    except (ValueError, KeyError, TypeError):  # a proxy's page, for one
        message = f"{response.url} answered {response.status_code} {response.reason_phrase}."
        return ServiceError(message, response.status_code)

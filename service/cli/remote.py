"""Working on a server, through the Python client."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from httpx import InvalidURL

from service.cli import CommandError
from service.client import Client, Fit, ServiceError
from service.usage.terminal import ProgressBar


@contextmanager
def connected(url: str) -> Iterator[Client]:
    try:
        with Client(url) as client:
            yield client
    except InvalidURL as error:
        raise CommandError(f"--url is not an address: {error}.") from None
    except ServiceError as error:
        advice = " Put the key in LDSFIT_API_KEY." if error.status == 401 else ""
        raise CommandError(f"{error}{advice}") from None


def fit_on_server(
    client: Client, file: Path, reading: dict[str, Any], options: dict[str, Any], bar: ProgressBar
) -> Fit:
    bar.stage("uploading")
    return client.submit(client.upload(file, **reading), **options).seen_through(bar.show)

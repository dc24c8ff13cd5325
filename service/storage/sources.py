"""Uploads by reference: objects under the prefixes that the operator has allowed."""

from pathlib import Path

from engine import InputError
from service.errors import ForbiddenError, NotFoundError
from service.readers import TooLargeError
from service.settings import Settings, entries
from service.storage.blobs import Scratch


def require_allowed(settings: Settings, owner: str, source: str) -> None:
    segments = source.split("/")[2:]
    if (
        not source.startswith("s3://")
        or len(segments) < 2
        or {"", ".", ".."} & set(segments)
        or not source.isprintable()
    ):
        raise InputError(
            "`source` must name one object, as s3://bucket/key, with no empty part, `.` or `..`."
        )
    rules = (entry.partition("=") for entry in entries(settings.sources))
    prefixes = [prefix.replace("{owner}", owner) for who, _, prefix in rules if who.strip() in (owner, "*")]
    # The service's own files are every owner's data, whatever has been allowed.
    is_own = settings.s3_url and _is_under(source, settings.s3_url)
    if is_own or not any(_is_under(source, prefix) for prefix in prefixes):
        allowed = f"You may read under {', '.join(prefixes)}" if prefixes else "You may read none"
        raise ForbiddenError(f"The operator has not allowed this `source` (`sources`). {allowed}.")


def fetch(settings: Settings, source: str, target: Path, scratch: Scratch) -> None:
    """Copy an allowed object, so that the dataset stays as it is when the object changes."""
    from obstore.exceptions import PermissionDeniedError  # part of the `cluster` extra

    from service.storage.s3 import connect, reaching_s3

    bucket, _, key = source.removeprefix("s3://").partition("/")
    with reaching_s3():
        try:
            found = connect(settings, f"s3://{bucket}").get(key)
        except (FileNotFoundError, PermissionDeniedError):
            raise NotFoundError(
                f"There is no object {source[:200]}, or the server's key may not read it."
            ) from None
        if (size := found.meta["size"]) > settings.max_upload_bytes:
            raise TooLargeError(
                f"The object has {size:,} bytes, and the limit is {settings.max_upload_bytes:,} (`max_upload_bytes`)."
            )
        scratch.require_room(size)
        with target.open("wb") as file:
            file.writelines(found.stream())


def _is_under(source: str, prefix: str) -> bool:
    return source.startswith(prefix.rstrip("/") + "/")

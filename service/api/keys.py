"""Who may call: the holder of a key or, where there are no keys, a program on this machine."""

import hashlib
import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from service.errors import StartError
from service.settings import Settings, is_loopback

LOCAL_OWNER = "local"  # of all that is made without keys, or with the key of `key_file`


class Keys:
    def __init__(self, settings: Settings):
        entries = []
        if settings.api_keys:
            entries = [entry for entry in settings.api_keys.get_secret_value().split(",") if entry.strip()]
            if not entries:
                raise StartError("LDSFIT_API_KEYS holds no key. Write it as owner:key,owner:key.")
        elif settings.key_file:
            entries = [f"{LOCAL_OWNER}:{_key_in(settings.key_file)}"]
        # Looking up a digest takes a time that says nothing about the key.
        self._owners: dict[bytes, str] = {}
        for owner, key in map(_owner_and_key, entries):
            if self._owners.setdefault(_digest(key), owner) != owner:
                raise StartError("LDSFIT_API_KEYS gives one key to two owners. Give each a key of their own.")

    def owner(self, headers: Headers) -> str:
        if not self._owners:
            return LOCAL_OWNER
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (owner := self._owners.get(_digest(key.strip()))):
            return owner
        problem = "The key is not one of this server's" if key else "This server needs a key"
        raise HTTPException(401, f"{problem}. Send the header `Authorization: Bearer KEY`.")

    def refuse_foreign_pages(self, headers: Headers) -> None:
        """Without keys, any web page could otherwise drive the server through its visitor's browser."""
        if self._owners:
            return
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not _names_this_machine(host):
            raise HTTPException(
                403, "Without keys, Host must be localhost or 127.0.0.1. Set LDSFIT_API_KEYS."
            )
        if origin is not None and origin.partition("://")[2] != host:
            raise HTTPException(403, "Without keys, a page of another Origin may not call this server.")


def _names_this_machine(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _owner_and_key(entry: str) -> tuple[str, str]:
    owner, colon, key = (part.strip() for part in entry.partition(":"))
    if not colon:  # the owner is stored, so it must not give the key away
        return hashlib.scrypt(owner.encode(), salt=b"ldsfit owner", n=2**14, r=8, p=1, dklen=16).hex(), owner
    if not (owner and key):
        raise StartError("An entry of LDSFIT_API_KEYS, or the key file, lacks its owner or its key.")
    return owner, key


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _key_in(file: Path) -> str:
    try:
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as new:
                print(secrets.token_urlsafe(32), file=new, flush=True)
                os.fsync(new.fileno())
        return file.read_text()
    except OSError as error:
        raise StartError(f"Cannot use the key file {file}: {error.strerror}.") from None

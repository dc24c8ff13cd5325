"""Who may call: the holder of a key or, where there are no keys, a program on this machine."""

import hashlib
import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from service.errors import StartError
from service.logs import log
from service.settings import Settings, entries, is_loopback

LOCAL_OWNER = "local"  # of all that is made without keys, or with the key of `key_file`
_OPERATOR, _METRICS = "operator", "metrics"
_FORWARDING = {
    "forwarded",
    "via",
    "x-real-ip",
    *(f"x-forwarded-{part}" for part in ("for", "host", "proto", "server")),
}
_DIRECT = (
    "Without keys, this server answers only its own machine, and not through a proxy. Set LDSFIT_API_KEYS."
)


class Keys:
    def __init__(self, settings: Settings):
        self._settings = settings
        self._key_file = None if settings.api_keys else settings.key_file
        self._guarded = bool(settings.api_keys or settings.key_file)
        if self._key_file:
            _make_key(self._key_file)
        self._listed: list[str] = []
        self.reload()
        if settings.api_keys and not self.owners:
            raise StartError("LDSFIT_API_KEYS holds no key. Write it as owner:key,owner:key.")

    def reload(self) -> None:
        """Take up any change to the keys' files. A mistake in them changes nothing, and no change opens the server."""
        try:
            listed = [self._settings.secret(f"{kind}_keys") for kind in ("api", _OPERATOR, _METRICS)]
            listed.append(self._key_file.read_text() if self._key_file and self._key_file.exists() else "")
        except (OSError, UnicodeError) as error:
            raise StartError(
                f"Cannot read the keys: {getattr(error, 'strerror', 'they are not text')}."
            ) from None
        earlier, self._listed = self._listed, listed
        if listed == earlier:
            return
        api, operator, metrics, filed = listed
        from_file = [f"{LOCAL_OWNER}:{filed}"] if filed or (self._key_file and not earlier) else []
        grants = [(key, ("owner", owner)) for owner, key in map(_owner_and_key, entries(api) or from_file)]
        grants += [(key, (_OPERATOR, "")) for key in entries(operator)]
        grants += [(key, (_METRICS, "")) for key in entries(metrics)]
        # Looking up a digest takes a time that says nothing about the key.
        holders: dict[bytes, tuple[str, str]] = {}
        for key, holder in grants:
            if holders.setdefault(_digest(key), holder) != holder:
                raise StartError("One key is given to two owners or uses. Give each a key of their own.")
        self._holders, self.owners = holders, {owner for _, owner in holders.values() if owner}
        self._guarded |= bool(self.owners)
        if earlier:
            log("keys reloaded", owners=len(self.owners))

    def is_shared(self) -> bool:
        return len(self.owners) > 1

    def owner(self, headers: Headers, path: str = "", version: str = "1.1") -> str:
        """Whose request this is, if it may be made. The operator and the reader of metrics own nothing."""
        if not self._guarded:
            # nginx adds no header unless it is told to, but it speaks HTTP/1.0.
            if version == "1.0" or not _FORWARDING.isdisjoint(headers.keys()):
                raise HTTPException(403, _DIRECT)
            return LOCAL_OWNER
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (holder := self._holders.get(_digest(key.strip()))):
            problem = "The key is not one of this server's" if key else "This server needs a key"
            raise HTTPException(401, f"{problem}. Send the header `Authorization: Bearer KEY`.")
        use, owner = holder
        needed = _OPERATOR if path.startswith("/v1/operator/") else "owner"
        if use != needed and path != "/metrics":
            raise HTTPException(403, f"This route needs an {needed}'s key, and this is another kind.")
        return owner

    def refuse_foreign_pages(self, headers: Headers) -> None:
        """Without keys, any web page could otherwise drive the server through its visitor's browser."""
        if self._guarded:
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


def _make_key(file: Path) -> None:
    try:
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as new:
                print(secrets.token_urlsafe(32), file=new, flush=True)
                os.fsync(new.fileno())
    except OSError as error:
        raise StartError(f"Cannot use the key file {file}: {error.strerror}.") from None

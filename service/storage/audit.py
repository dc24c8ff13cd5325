"""Comparing the records with the blobs. It takes no lock, and is safe beside a running server."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, Table, inspect, select, update

from service.errors import ConflictError
from service.storage.blobs import FolderBlobs
from service.storage.database import Database
from service.storage.removal import dataset_blobs, result_key
from service.storage.tables import datasets, fits, garbage

_OUR_KEY = re.compile(r"[0-9a-f]{32}\.(npy|about|\d+\.result)")
_WANTED = ("id", "owner", "checksum", "role", "status", "attempt", "key", "due")


@dataclass
class Findings:
    sound: int = 0
    unsummed: int = 0  # of the sound ones, those from before there were checksums
    faults: list[str] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)


def audit(database: Database, blobs: FolderBlobs, repair: bool) -> Findings:
    """`repair` removes the orphans, and gives older files a checksum."""
    is_current = database.is_current()
    found = Findings(faults=database.faults())
    # In the order in which a new blob becomes known, so that none on its way in can pass for an orphan.
    listed = set(filter(_OUR_KEY.fullmatch, blobs.keys()))
    owned = {row.key for row in _rows(database, garbage) if getattr(row, "due", None)}
    sums = []
    for table, row, expected in _records(database):
        owned |= set(expected)
        if table is fits and row.status != "succeeded":
            continue
        try:
            measured = [blobs.inspect(key, checksum) for key, checksum in expected.items()]
        except ConflictError as error:
            if database.row(select(table.c.id).where(table.c.id == row.id)):
                kind = "dataset" if table is datasets else getattr(row, "role", "fit")
                found.faults.append(f"{kind} {row.id} of {row.owner}: {error}")
            continue
        found.sound += len(measured)
        if not all(expected.values()):
            found.unsummed += len(measured)
            size, checksum = sum(each.size for each in measured), " ".join(each.checksum for each in measured)
            sums.append(update(table).where(table.c.id == row.id).values(size=size, checksum=checksum))
    if unowned := listed - owned:
        # What was deleted a moment ago is on its way out, and is no fault.
        leaving = set() if repair else {row.key for row in _rows(database, garbage)}
        found.orphans = sorted((unowned - leaving).intersection(blobs.keys()))
    if repair and not database.faults():  # damaged records may have lost a row, whose files must stay
        for key in found.orphans:
            blobs.delete(key)
        with database.transaction() as connection:
            for statement in sums if is_current else ():
                connection.execute(statement)
    return found


def _records(database: Database) -> Iterator[tuple[Table, Row[Any], dict[str, str | None]]]:
    """Each record that may have blobs, with their keys and checksums."""
    for row in _rows(database, datasets):
        yield datasets, row, dataset_blobs(row.id, getattr(row, "checksum", None))
    for row in _rows(database, fits):
        if row.status in ("succeeded", "running"):
            yield fits, row, {result_key(row.id, row.attempt): getattr(row, "checksum", None)}


def _rows(database: Database, table: Table) -> list[Row[Any]]:
    """The tables of an earlier release are read as they are, since its server may be using them."""
    with database.transaction() as connection:
        present = {column["name"] for column in inspect(connection).get_columns(table.name)}
    return database.rows(select(*(table.c[name] for name in _WANTED if name in present)))

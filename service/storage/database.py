"""Connections to SQLite or PostgreSQL, with their failures as the service's own errors."""

import math
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Row,
    Select,
    Table,
    create_engine,
    event,
    exc,
    func,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

from service.errors import DiskFullError, StartError, UnavailableError
from service.settings import Settings

_MIGRATION_LOCK = int.from_bytes(b"ldsfit")
_LATER = "The data are from a later release of ldsfit. Upgrade it."
_ID = re.compile("[0-9a-f]{32}")


class Database:
    def __init__(self, settings: Settings):
        url = settings.database_url
        self._engine = (
            _postgresql(url.get_secret_value(), settings.database_timeout)
            if url
            else _sqlite(settings.data_dir, "FULL")
        )
        # Only a power cut can undo an unsynced SQLite commit, and no embedded run outlives one.
        self._unsynced = self._engine if url else _sqlite(settings.data_dir, "NORMAL")
        self._is_sqlite = url is None
        # SQLite's writers sleep while they wait for each other. A lock hands over at once.
        self._one_writer: AbstractContextManager[Any] = nullcontext() if url else threading.Lock()
        self.upsert = sqlite.insert if self._is_sqlite else postgresql.insert

    def rows(self, statement: Any, **values: Any) -> list[Row[Any]]:
        with _translated(), self._engine.connect() as connection:
            return list(connection.execute(statement, values))

    def row(self, statement: Any, **values: Any) -> Row[Any] | None:
        return next(iter(self.rows(statement, **values)), None)

    def page(self, table: Table, query: Select[Any], limit: int, after: int | None) -> list[Row[Any]]:
        """Newest first. It seeks by index, so a late page costs no more than the first."""
        if after is not None:
            query = query.where(table.c.number < after)
        return self.rows(query.order_by(table.c.number.desc()).limit(limit))

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[Connection]:
        """What matters only while a run lives need not be `durable`, which spares a wait for the disk."""
        engine = self._engine if durable else self._unsynced
        with _translated(), self._one_writer, engine.begin() as connection:
            yield connection

    def lock(self, connection: Connection, name: str) -> None:
        """Until the transaction ends. SQLite has only one writer as it is."""
        if not self._is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))

    def migrate(self) -> None:
        """Bring the tables up to date, all or nothing. Replicas that start together take turns."""
        from alembic import command, util  # slow to import, and workers have no use for it

        setup = _migrations()
        with self.transaction() as connection:
            if not self._is_sqlite:
                connection.connection.driver_connection.seconds = math.inf  # type: ignore[union-attr]
            lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else lock)
            setup.attributes["connection"] = connection
            try:
                command.upgrade(setup, "head")
            except util.CommandError as error:
                raise StartError(f"{_LATER} ({error})") from None
        self._engine.dispose()  # with the connection that has no deadline

    def is_current(self) -> bool:
        """Whether the tables are this release's, or else an earlier one's."""
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        known = [step.revision for step in ScriptDirectory.from_config(_migrations()).walk_revisions()]
        with self.transaction() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
        if revision not in known:
            raise StartError(_LATER if revision else "The database has none of ldsfit's tables.")
        return revision == known[0]

    def faults(self) -> list[str]:
        """What SQLite finds wrong with its own file."""
        found = self.rows(text("PRAGMA integrity_check")) if self._is_sqlite else []
        return [f"database: {fault}" for (fault,) in found if fault != "ok"]

    def close(self) -> None:
        self._unsynced.dispose()
        self._engine.dispose()


def as_id(text: str) -> str:
    """Anything but an id matches no row. PostgreSQL would refuse some text, such as a NUL, with an error."""
    return text if _ID.fullmatch(text) else ""


def _migrations() -> Any:
    from alembic.config import Config

    setup = Config()
    setup.set_main_option("script_location", "service.storage:migrations")
    return setup


def _sqlite(folder: Path, synchronous: str) -> Engine:
    if sqlite3.sqlite_version_info < (3, 35):  # which brought RETURNING
        raise StartError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and ldsfit needs 3.35. Use a newer build of Python."
        )
    url = URL.create("sqlite", database=str(folder / "ldsfit.sqlite"))
    engine = create_engine(url, pool_size=8, max_overflow=-1, pool_use_lifo=True, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.executescript(
            f"PRAGMA journal_mode=WAL; PRAGMA synchronous={synchronous}; PRAGMA foreign_keys=ON;"
            "PRAGMA fullfsync=ON"  # without which a sync on macOS does not reach the disk
        )

    return engine


def _postgresql(url: str, seconds: float) -> Engine:
    from service.storage.postgresql import engine_for  # part of the `cluster` extra

    return engine_for(url, seconds)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        code = str(getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None))
        if code in ("SQLITE_FULL", "53100"):
            raise DiskFullError from error
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")):
            raise UnavailableError("The database is damaged. Restore it from a backup.") from error
        if code.startswith(("SQLITE_READONLY", "25006")):
            raise UnavailableError("The database is read-only just now. Try again shortly.") from error
        if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
            raise UnavailableError("The database cannot be reached. Try again shortly.") from error
        raise

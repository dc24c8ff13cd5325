"""Connections to SQLite or PostgreSQL, with their failures as the service's own errors."""

import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Row, Select, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from service.errors import DiskFullError, StartError, UnavailableError
from service.settings import Settings

_MIGRATION_LOCK = int.from_bytes(b"ldsfit")
_ID = re.compile("[0-9a-f]{32}")


class Database:
    def __init__(self, settings: Settings):
        url = settings.database_url
        self._engine = _postgresql(url.get_secret_value()) if url else _sqlite(settings.data_dir, "FULL")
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

    def migrate(self) -> None:
        """Bring the tables up to date, all or nothing. Replicas that start together take turns."""
        from alembic import command, config, util  # slow to import, and workers have no use for it

        setup = config.Config()
        setup.set_main_option("script_location", "service.storage:migrations")
        with self.transaction() as connection:
            lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else lock)
            setup.attributes["connection"] = connection
            try:
                command.upgrade(setup, "head")
            except util.CommandError as error:
                raise StartError(
                    f"The data are from a later release of ldsfit. Upgrade it. ({error})"
                ) from None

    def close(self) -> None:
        self._unsynced.dispose()
        self._engine.dispose()


def as_id(text: str) -> str:
    """Anything but an id matches no row. PostgreSQL would refuse some text, such as a NUL, with an error."""
    return text if _ID.fullmatch(text) else ""


def _sqlite(folder: Path, synchronous: str) -> Engine:
    url = URL.create("sqlite", database=str(folder / "ldsfit.sqlite"))
    engine = create_engine(url, pool_size=8, max_overflow=-1, pool_use_lifo=True, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.executescript(
            f"PRAGMA journal_mode=WAL; PRAGMA synchronous={synchronous}; PRAGMA foreign_keys=ON;"
            "PRAGMA fullfsync=ON"  # without which a sync on macOS does not reach the disk
        )

    return engine


def _postgresql(url: str) -> Engine:
    return create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        pool_size=10,
        max_overflow=0,
        pool_use_lifo=True,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 30_000},
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        if (
            getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL"
            or getattr(cause, "sqlstate", "") == "53100"
        ):
            raise DiskFullError from error
        raise UnavailableError("The database cannot be reached. Try again shortly.") from error

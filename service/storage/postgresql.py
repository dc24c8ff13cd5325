"""Connections to PostgreSQL that give up on a silent server, and that work through PgBouncer."""

import math
import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import Engine, create_engine, event, make_url


class _Impatient(psycopg.Connection[Any]):
    """The machine of a stopped server still acknowledges packets, so no timeout of TCP or of the server fires."""

    seconds = math.inf

    def wait(self, gen: Any, *arguments: Any, **named: Any) -> Any:
        return super().wait(self._in_time(gen), *arguments, **named)

    def _in_time(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline, ready = time.monotonic() + self.seconds, None
        try:
            while ready or time.monotonic() < deadline:
                ready = yield steps.send(ready)
        except StopIteration as done:
            return done.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no reply within {self.seconds:g} s")


def engine_for(url: str, seconds: float) -> Engine:
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        pool_size=10,
        max_overflow=0,
        pool_timeout=seconds,
        pool_use_lifo=True,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={
            "connect_timeout": math.ceil(min(5, seconds)),
            "prepare_threshold": None,  # a pooler may give each transaction another connection
        },
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: Any, __: Any, arguments: Any, named: Any) -> _Impatient:
        connection = _Impatient.connect(*arguments, **named)
        connection.seconds = seconds
        return connection

    @event.listens_for(engine, "handle_error")
    def leave_a_standby(context: Any) -> None:
        """After a failover, only a new connection finds the server that can write."""
        if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
            context.is_disconnect = True

    return engine

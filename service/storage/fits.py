"""The records of fits. The row is the truth about a job: every change of state is one guarded UPDATE."""

import time
import uuid
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, case, exc, func, select, update

from service.errors import BusyError, NotFoundError
from service.results import to_json
from service.storage.database import Database, as_id
from service.storage.tables import fits, totals

OPEN = ("queued", "running")
BUCKET_SECONDS = (0.01, 0.1, 1, 10, 60, 600, 3600)
FitRow = Row[Any]

# Statements on the path of every fit are built once.
_is_open = (fits.c.status == "queued") | (fits.c.status == "running")
_is_this = fits.c.id == bindparam("fit")
_is_owned = fits.c.owner == bindparam("by")
_is_held = _is_this & (fits.c.status == "running") & (fits.c.attempt == bindparam("held"))
_GET = select(fits).where(_is_this, _is_owned)
_BY_KEY = select(fits).where(fits.c.idempotency_key == bindparam("key"))
_STATE = select(fits.c.status, fits.c.attempt).where(_is_this)
_QUEUE = select(
    func.count().filter(_is_owned), func.max(fits.c.turn).filter(_is_owned), func.min(fits.c.turn)
).where(_is_open)
_INSERT = fits.insert().returning(fits)
_CLAIM = (
    update(fits)
    .where(_is_this, _is_open)
    .values(
        status="running",
        attempt=fits.c.attempt + 1,
        losses=fits.c.losses + case((fits.c.status == "running", 1), else_=0),
    )
    .returning(fits)
)
_UPDATE_HELD = update(fits).where(_is_held)


class Fits:
    def __init__(self, database: Database):
        self._database = database
        count = database.upsert(totals)
        self._count = count.on_conflict_do_update(
            index_elements=list(totals.primary_key),
            set_={"runs": totals.c.runs + 1, "seconds": totals.c.seconds + count.excluded.seconds},
        )

    def add(self, owner: str, key: str | None, most_open: int, **columns: Any) -> FitRow:
        """Queue a fit, or return the one that a simultaneous request has just made with this key."""
        try:
            with self._database.transaction() as connection:
                unfinished, last, first = connection.execute(_QUEUE, {"by": owner}).one()
                if unfinished >= most_open:
                    raise BusyError(
                        f"You have {unfinished:,} unfinished fits, which is the limit (`max_queued`). Wait for "
                        "some to end, or cancel them."
                    )
                # An owner's fits take successive turns, and a newcomer starts at the front: so owners alternate.
                columns |= {"turn": (first or 0) if last is None else last + 1, "status": "queued"}
                columns |= {"id": uuid.uuid4().hex, "owner": owner, "idempotency_key": key}
                columns |= {"attempt": 0, "crashes": 0, "losses": 0, "created_at": time.time()}
                return connection.execute(_INSERT, columns).one()
        except exc.IntegrityError:
            if key and (earlier := self.by_key(key)):
                return earlier
            raise NotFoundError("The dataset has just been deleted. Upload it again.") from None

    def get(self, owner: str, fit: str) -> FitRow:
        if row := self._database.row(_GET, fit=as_id(fit), by=owner):
            return row
        raise NotFoundError(f"There is no fit {fit[:60]!r}. GET /v1/fits lists yours.")

    def by_key(self, key: str) -> FitRow | None:
        return self._database.row(_BY_KEY, key=key)

    def page(
        self, owner: str, limit: int, after: int | None, dataset: str | None, status: str | None
    ) -> list[FitRow]:
        query = select(fits).where(fits.c.owner == owner)
        if dataset is not None:
            query = query.where(fits.c.dataset == as_id(dataset))
        if status is not None:
            query = query.where(fits.c.status == status)
        return self._database.page(fits, query, limit, after)

    def cancel(self, owner: str, fit: str) -> FitRow:
        """A fit that has ended stays as it is."""
        stop = update(fits).where(_is_this, _is_owned, _is_open).values(_ending("cancelled")).returning(fits)
        with self._database.transaction() as connection:
            if row := connection.execute(stop, {"fit": as_id(fit), "by": owner}).first():
                self._add_to_totals(connection, row, "cancelled")
        return row or self.get(owner, fit)

    def unfinished(self) -> Sequence[Row[Any]]:
        """The id and turn of each, in the order in which they should run."""
        return self._database.rows(
            select(fits.c.id, fits.c.turn).where(_is_open).order_by(fits.c.turn, fits.c.number)
        )

    def claim(self, fit: str) -> FitRow | None:
        """Start a new attempt, which shuts out any earlier one. None if the fit has ended or is gone."""
        with self._database.transaction(durable=False) as connection:
            return connection.execute(_CLAIM, {"fit": fit, "started_at": time.time()}).first()

    def status_of(self, run: FitRow) -> str | None:
        """The fit's status, or None if it is gone or has been claimed again since."""
        row = self._database.row(_STATE, fit=run.id)
        return row.status if row and row.attempt == run.attempt else None

    def report(self, run: FitRow, progress: Any) -> bool:
        return self._change(run, {"progress": to_json(progress).decode()}, [])

    def release(self, run: FitRow, crashed: bool = False) -> bool:
        """Put the fit back in the queue."""
        waiting = {"status": "queued", "progress": None, "started_at": None, "crashes": run.crashes + crashed}
        return self._change(run, waiting, ["crashed"] if crashed else [])

    def succeed(self, run: FitRow) -> bool:
        return self._change(run, _ending("succeeded"), ["succeeded"])

    def fail(self, run: FitRow, code: str, message: str) -> bool:
        error = to_json({"code": code, "message": message}).decode()
        outcomes = ["failed", "crashed"] if code == "crashed" else ["failed"]
        return self._change(run, {**_ending("failed"), "error": error}, outcomes)

    def queue(self) -> Sequence[Row[Any]]:
        """For each open status: how many fits have it, and when the oldest was created."""
        summary = select(
            fits.c.status, func.count().label("depth"), func.min(fits.c.created_at).label("oldest")
        )
        return self._database.rows(summary.where(_is_open).group_by(fits.c.status))

    def totals(self) -> Sequence[Row[Any]]:
        return self._database.rows(select(totals))

    def _change(self, run: FitRow, values: dict[str, Any], outcomes: list[str]) -> bool:
        """Write only while this run holds the fit, and say whether it did."""
        with self._database.transaction(durable=bool(outcomes)) as connection:
            held = (
                connection.execute(_UPDATE_HELD, {"fit": run.id, "held": run.attempt, **values}).rowcount > 0
            )
            for outcome in outcomes if held else []:
                self._add_to_totals(connection, run, outcome)
        return held

    def _add_to_totals(self, connection: Connection, run: FitRow, outcome: str) -> None:
        seconds = time.time() - run.started_at if run.started_at else 0.0
        labels = {"method": run.method, "outcome": outcome, "bucket": bisect_left(BUCKET_SECONDS, seconds)}
        connection.execute(self._count, {**labels, "runs": 1, "seconds": seconds})


def _ending(status: str) -> dict[str, Any]:
    return {"status": status, "turn": None, "progress": None, "finished_at": time.time()}

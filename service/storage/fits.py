"""The records of fits and studies. The row is the truth about a job: every change of state is one guarded UPDATE."""

import re
import time
from bisect import bisect_left
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, bindparam, case, exc, func, select, update

from service.errors import BusyError, NotFoundError
from service.results import to_json
from service.storage import parts
from service.storage.blobs import Stored
from service.storage.database import Database, as_id
from service.storage.parts import Offer
from service.storage.removal import delete_parts
from service.storage.tables import MODEL_NAME, fits, models, totals

OPEN = ("queued", "running")
BUCKET_SECONDS = (0.01, 0.1, 1, 10, 60, 600, 3600)
FitRow = Row[Any]
PLURALS = {"fit": "fits", "study": "studies"}

# Statements on the path of every fit are built once.
_is_open = (fits.c.status == "queued") | (fits.c.status == "running")
_is_this = fits.c.id == bindparam("fit")
_is_owned = fits.c.owner == bindparam("by")
_has_role = fits.c.role == bindparam("as_role")
_was_asked_for = fits.c.role != "part"
_is_held = _is_this & (fits.c.status == "running") & (fits.c.attempt == bindparam("held"))
_GET = select(fits).where(_is_this, _is_owned, _has_role)
_GET_NAMED = (
    select(fits).join(models).where(models.c.owner == bindparam("by"), models.c.name == bindparam("name"))
)
_BY_KEY = select(fits).where(fits.c.idempotency_key == bindparam("key"))
_STATE = select(fits.c.status, fits.c.attempt).where(_is_this)
_QUEUE = select(
    func.count().filter(_is_owned, _was_asked_for).label("unfinished"),
    func.max(fits.c.turn).filter(_is_owned, _was_asked_for).label("last_asked"),
    func.max(fits.c.turn).filter(_is_owned).label("last"),
    func.min(fits.c.turn).label("first"),
).where(_is_open)
_OTHERS_RUNNING = select(func.count()).where(
    _is_owned, ~_is_this, fits.c.status == "running", fits.c.turn.is_not(None)
)
_INSERT = fits.insert().returning(fits)
_CLAIM = (
    update(fits)
    .where(_is_this, _is_open)
    .values(
        status="running",
        attempt=fits.c.attempt + 1,
        losses=fits.c.losses + case(((fits.c.status == "running") & (fits.c.attempt > 0), 1), else_=0),
        # A study has been running since its first part was claimed.
        started_at=func.coalesce(case((fits.c.role == "study", fits.c.started_at)), bindparam("now")),
    )
    .returning(fits)
)
_UPDATE_HELD = update(fits).where(_is_held).returning(fits)
_UPDATE_QUEUED = update(fits).where(_is_this, fits.c.status == "queued")
_LOCK_OPEN = select(fits).where(_is_this, _is_open).with_for_update()


class Fits:
    def __init__(self, database: Database):
        self._database = database
        count = database.upsert(totals)
        self._count = count.on_conflict_do_update(
            index_elements=list(totals.primary_key),
            set_={"runs": totals.c.runs + 1, "seconds": totals.c.seconds + count.excluded.seconds},
        )

    def add(self, owner: str, key: str | None, most_open: int, width: int = 1, **columns: Any) -> FitRow:
        """Queue a job, or return the one that a simultaneous request has just made with this key.

        Up to `width` workers can run a study at once.
        """
        is_study = columns.get("role") == "study"
        try:
            with self._database.transaction() as connection:
                queue = connection.execute(_QUEUE, {"by": owner}).one()
                if queue.unfinished >= most_open:
                    raise BusyError(
                        f"You have {queue.unfinished:,} unfinished fits and studies, which is the limit "
                        "(`max_queued`). Wait for some to end, or cancel them."
                    )
                # An owner's jobs take successive turns, and a newcomer starts at the front: so owners alternate.
                # A fit does not line up behind its owner's parts.
                last = queue.last if is_study else queue.last_asked
                turn = (queue.first or 0) if last is None else last + 1
                columns |= {"pieces_done": 0} if is_study else {"turn": turn}
                row = connection.execute(
                    _INSERT, parts.new_job(owner=owner, idempotency_key=key, **columns)
                ).one()
                if is_study:
                    parts.deal(connection, row, width, turn)
                return row
        except exc.IntegrityError:
            if key and (earlier := self.by_key(key)):
                return earlier
            raise NotFoundError(
                "The fit has just been deleted. Submit it again."
                if is_study
                else "The dataset has just been deleted. Upload it again."
            ) from None

    def get(self, owner: str, job: str, role: str = "fit") -> FitRow:
        """A fit is known by its id, or by a model's name."""
        if role == "fit" and not as_id(job) and re.fullmatch(MODEL_NAME, job):
            if row := self._database.row(_GET_NAMED, by=owner, name=job):
                return row
            raise NotFoundError(
                f"There is no fit or model {job[:60]!r}. GET /v1/fits and /v1/models list yours."
            )
        if row := self._database.row(_GET, fit=as_id(job), by=owner, as_role=role):
            return row
        raise NotFoundError(f"There is no {role} {job[:60]!r}. GET /v1/{PLURALS[role]} lists yours.")

    def of_anyone(self, jobs: Collection[str]) -> list[FitRow]:
        """Those of these fits and studies that exist."""
        return self._database.rows(select(fits).where(fits.c.id.in_(map(as_id, jobs)), _was_asked_for))

    def by_key(self, key: str) -> FitRow | None:
        return self._database.row(_BY_KEY, key=key)

    def page(
        self,
        owner: str | None,
        limit: int,
        after: int | None,
        dataset: str | None,
        status: str | None,
        role: str | None = "fit",
        parent: str | None = None,
        method: str | None = None,
    ) -> list[FitRow]:
        if owner and parent and not as_id(parent):
            with suppress(NotFoundError):
                parent = self.get(owner, parent).id
        wanted = {"owner": owner, "role": role, "status": status, "method": method}
        wanted |= {"dataset": dataset and as_id(dataset), "parent": parent and as_id(parent)}
        query = select(fits).filter_by(**{name: value for name, value in wanted.items() if value is not None})
        return self._database.page(fits, query.where(_was_asked_for), limit, after)

    def cancel(self, owner: str, job: str, role: str = "fit", why: Any = None) -> FitRow:
        """A job that has ended stays as it is."""
        ending = _ending("cancelled") | {"error": why and to_json(why).decode()}
        stop = update(fits).where(_is_this, _is_owned, _has_role, _is_open).values(ending)
        with self._database.transaction() as connection:
            which = {"fit": as_id(job), "by": owner, "as_role": role}
            if row := connection.execute(stop.returning(fits), which).first():
                self._note(connection, row, ["cancelled"])
        return row or self.get(owner, job, role)

    def unfinished(self, study: str | None = None) -> list[Offer]:
        """Each job that can be run, or a study's parts, in the order in which they should."""
        query = select(*fits.c[Offer._fields]).where(_is_open, fits.c.turn.is_not(None))
        if study:
            query = query.where(fits.c.parent == study)
        return [Offer._make(row) for row in self._database.rows(query.order_by(fits.c.turn, fits.c.number))]

    def parent_of(self, run: FitRow) -> FitRow | None:
        return self._database.row(select(fits).where(_is_this), fit=run.parent)

    def parts_of(self, study: FitRow) -> Sequence[Row[Any]]:
        """What finds the file of each."""
        query = select(fits.c.id, fits.c.attempt, fits.c.checksum)
        return self._database.rows(query.where(fits.c.parent == study.id))

    def claim(self, job: str, share: tuple[str, int] | None = None) -> FitRow | None:
        """Start a new attempt, which shuts out any earlier one. None if the job has ended or is gone.

        `share` is its owner and the most that they may run. Past that it is None too, and the job stays queued.
        """
        with self._database.transaction(durable=False) as connection:
            if share and self._is_past(connection, job, *share):
                return None
            run = connection.execute(_CLAIM, {"fit": job, "now": time.time()}).first()
        if run and run.role == "part" and run.first_piece < run.stride:  # one of the first that were dealt
            started = {"status": "running", "started_at": run.started_at}
            with self._database.transaction(durable=False) as connection:  # apart, as a study is locked first
                progress = parts.progress_of(0, run.pieces)
                connection.execute(_UPDATE_QUEUED, {"fit": run.parent, "progress": progress, **started})
        return run

    def is_open(self, job: str) -> bool:
        row = self._database.row(_STATE, fit=job)
        return row is not None and row.status in OPEN

    def status_of(self, run: FitRow) -> str | None:
        """The fit's status, or None if it is gone or has been claimed again since."""
        row = self._database.row(_STATE, fit=run.id)
        return row.status if row and row.attempt == run.attempt else None

    def report(self, run: FitRow, progress: Any) -> bool:
        return self._change(run, {"progress": to_json(progress).decode()}, []) is not None

    def release(self, run: FitRow, crashed: bool = False, memory: int = 0) -> FitRow | None:
        """Put the fit back in the queue, expecting it to need at least `memory`."""
        waiting = {"status": "queued", "progress": None, "started_at": None, "crashes": run.crashes + crashed}
        return self._change(
            run, waiting | {"memory": max(memory, run.memory)}, ["crashed"] if crashed else []
        )

    def succeed(self, run: FitRow, result: Stored | None = None) -> FitRow | None:
        return self._change(run, _ending("succeeded", result), ["succeeded"])

    def finish_part(self, run: FitRow, done: int, result: Stored | None = None) -> list[Offer] | None:
        """Record that the first `done` of its pieces are stored, and return what follows. None unless it is held."""
        with self._database.transaction(durable=False) as connection:
            if not (study := self._study_held_by(connection, run, _ending("succeeded", result))):
                return None
            last = connection.execute(_QUEUE, {"by": run.owner}).one().last
            return parts.carry_on(connection, study, run, done, max(last or 0, run.turn) + 1)

    def fail(self, run: FitRow, code: str, message: str) -> bool:
        """A part takes its study with it."""
        failure = {**_ending("failed"), "error": to_json({"code": code, "message": message}).decode()}
        outcomes = ["failed", "crashed"] if code == "crashed" else ["failed"]
        if run.role != "part":
            return self._change(run, failure, outcomes) is not None
        with self._database.transaction() as connection:
            if study := self._study_held_by(connection, run, _ending("failed")):
                connection.execute(update(fits).where(_is_this), {"fit": study.id, **failure})
                self._note(connection, study, outcomes)
        return study is not None

    def queue(self) -> Sequence[Row[Any]]:
        """For each open status: how many fits and studies have it, and when the oldest was created."""
        summary = select(
            fits.c.status, func.count().label("depth"), func.min(fits.c.created_at).label("oldest")
        )
        return self._database.rows(summary.where(_is_open, _was_asked_for).group_by(fits.c.status))

    def open_by_owner(self) -> Sequence[Row[Any]]:
        """Each owner, open status and how many fits and studies have it."""
        query = select(fits.c.owner, fits.c.status, func.count().label("depth")).where(
            _is_open, _was_asked_for
        )
        return self._database.rows(query.group_by(fits.c.owner, fits.c.status))

    def totals(self) -> Sequence[Row[Any]]:
        return self._database.rows(select(totals))

    def _is_past(self, connection: Connection, job: str, owner: str, most: int) -> bool:
        self._database.lock(connection, f"runs of {owner}")
        if connection.execute(_OTHERS_RUNNING, {"by": owner, "fit": job}).scalar_one() < most:
            return False
        return (
            connection.execute(_STATE, {"fit": job}).scalar() == "queued"
        )  # a lost run has its place already

    def _change(self, run: FitRow, values: dict[str, Any], outcomes: list[str]) -> FitRow | None:
        """Write only while this run holds the job, and return the row if it did."""
        with self._database.transaction(durable=bool(outcomes)) as connection:
            if held := _written(connection, run, values):
                self._note(connection, run, outcomes)
        return held

    def _study_held_by(self, connection: Connection, part: FitRow, ending: dict[str, Any]) -> FitRow | None:
        """Lock the study and end the part, if this run still holds it."""
        study = connection.execute(_LOCK_OPEN, {"fit": part.parent}).first()
        return study if study and _written(connection, part, ending) else None

    def _note(self, connection: Connection, run: FitRow, outcomes: list[str]) -> None:
        """Add to the totals. A study that has ended has no more use for its parts."""
        if run.role == "study" and set(outcomes) - {"crashed"}:
            delete_parts(connection, run.id)
        seconds = time.time() - run.started_at if run.started_at else 0.0
        for outcome in outcomes:
            labels = {
                "method": run.method,
                "outcome": outcome,
                "bucket": bisect_left(BUCKET_SECONDS, seconds),
            }
            connection.execute(self._count, {**labels, "runs": 1, "seconds": seconds})


def _written(connection: Connection, run: FitRow, values: dict[str, Any]) -> FitRow | None:
    return connection.execute(_UPDATE_HELD, {"fit": run.id, "held": run.attempt, **values}).first()


def _ending(status: str, result: Stored | None = None) -> dict[str, Any]:
    ended = {"status": status, "turn": None, "progress": None, "finished_at": time.time()}
    return ended | result._asdict() if result else ended

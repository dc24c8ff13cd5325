"""How a study's pieces are dealt into parts, which are what the workers take.

A part runs its pieces for a moment, and hands the rest to a new part at the back of the queue. So a study never
holds a worker for long, loses little to a crash, and has only a few rows waiting however large it is. The study's
own row has no turn until every piece is done. Its run then combines them.
"""

import time
import uuid
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, update

from engine.studies.table import progress_after
from service.results import to_json
from service.storage.tables import fits

_INHERITED = ("owner", "dataset", "method", "options", "memory")


class Offer(NamedTuple):
    """A job that can be run."""

    id: str
    turn: int
    owner: str
    memory: int
    status: str = "queued"


def new_job(**columns: Any) -> dict[str, Any]:
    fresh = {"status": "queued", "attempt": 0, "crashes": 0, "losses": 0, "created_at": time.time()}
    return {"id": uuid.uuid4().hex, **fresh, **columns}


def pieces_of(part: Row[Any]) -> range:
    """Their places in the study's plan. They are far apart, as neighbours tend to cost alike."""
    return range(part.first_piece, part.pieces, part.stride)


def deal(connection: Connection, study: Row[Any], width: int, turn: int) -> None:
    """Queue the first parts, which up to `width` workers can run at once."""
    width = min(width, study.pieces)
    parts = [_part(study, range(first, study.pieces, width), turn + first) for first in range(width)]
    connection.execute(fits.insert(), parts)


def carry_on(connection: Connection, study: Row[Any], part: Row[Any], done: int, turn: int) -> list[Offer]:
    """Count the first `done` of the part's pieces, and queue what follows. Returns that."""
    total = study.pieces_done + done
    changes = {"pieces_done": total, "progress": progress_of(total, study.pieces)}
    following = []
    if rest := pieces_of(part)[done:]:
        connection.execute(fits.insert(), successor := _part(study, rest, turn))
        following = [Offer(successor["id"], turn, study.owner, study.memory)]
    elif total == study.pieces:
        changes["turn"] = part.turn
        following = [Offer(study.id, part.turn, study.owner, study.memory)]
    connection.execute(update(fits).where(fits.c.id == study.id), changes)
    return following


def progress_of(done: int, pieces: int) -> str:
    return to_json(progress_after(done, pieces)).decode()


def _part(study: Row[Any], pieces: range, turn: int) -> dict[str, Any]:
    share = {"first_piece": pieces.start, "stride": pieces.step, "pieces": study.pieces}
    inherited = {name: getattr(study, name) for name in _INHERITED}
    return new_job(role="part", parent=study.id, turn=turn, **share, **inherited)

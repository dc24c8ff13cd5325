"""Small JSON replies: one record, or a page of them, newest first."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Response

from service.results import to_json

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in the page.")]
After = Annotated[str | None, Query(pattern="^[0-9]{1,18}$", description="The `next` of the page before.")]


def page(rows: Sequence[Any], limit: int, shown: Callable[[Any], Any]) -> Response:
    """`rows` holds one more than `limit` if there is another page."""
    cursor = str(rows[limit - 1].number) if len(rows) > limit else None
    return json_reply({"items": [shown(row) for row in rows[:limit]], "next": cursor})


def json_reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)

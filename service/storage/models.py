"""Named models. A name is its owner's, stands for one fit that has succeeded, and can be moved to another."""

import re
import time

from sqlalchemy import delete, exc, select

from engine import InputError
from service.errors import ConflictError, NotFoundError
from service.storage.database import Database, as_id
from service.storage.fits import FitRow
from service.storage.tables import MODEL_NAME, fits, models

_NAMED = select(
    *(column for column in fits.c if column.name != "number"),
    models.c.number,
    models.c.name,
    models.c.named_at,
).join_from(models, fits)


class Models:
    """A row is a fit's, with `name` and `named_at`."""

    def __init__(self, database: Database):
        self._database = database

    def put(self, name: str, fit: FitRow) -> bool:
        """Says whether the name is new."""
        if not re.fullmatch(MODEL_NAME, name) or as_id(name):
            raise InputError(
                "A model's name is up to 100 letters, digits, dots, dashes and underscores. It begins with a "
                "letter or a digit, and does not look like an id."
            )
        if fit.status != "succeeded":
            raise ConflictError(
                f"Only a fit that has succeeded can be named, and its status is {fit.status}."
            )
        target = {"fit": fit.id, "named_at": time.time()}
        put = self._database.upsert(models).values(owner=fit.owner, name=name, **target)
        try:
            with self._database.transaction() as connection:
                earlier = connection.execute(select(models).filter_by(owner=fit.owner, name=name)).first()
                connection.execute(put.on_conflict_do_update(index_elements=["owner", "name"], set_=target))
        except exc.IntegrityError:
            raise NotFoundError("The fit has just been deleted. Name another.") from None
        return earlier is None

    def get(self, owner: str, name: str) -> FitRow:
        query = _NAMED.where(models.c.owner == owner, models.c.name == name)
        if re.fullmatch(MODEL_NAME, name) and (row := self._database.row(query)):
            return row
        raise NotFoundError(f"There is no model {name[:60]!r}. GET /v1/models lists yours.")

    def page(self, owner: str, limit: int, after: int | None) -> list[FitRow]:
        return self._database.page(models, _NAMED.where(models.c.owner == owner), limit, after)

    def delete(self, owner: str, name: str) -> None:
        self.get(owner, name)
        with self._database.transaction() as connection:
            connection.execute(delete(models).filter_by(owner=owner, name=name))

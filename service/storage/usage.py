"""How many bytes each owner has stored, and how many they may."""

import shutil
import time
from collections import Counter
from collections.abc import Callable

from sqlalchemy import Connection, bindparam, func, select, union_all

from service.errors import ShareFullError, in_units
from service.settings import Settings
from service.storage.database import Database
from service.storage.tables import datasets, fits

_RECOUNT_SECONDS = 5
_sizes = union_all(select(datasets.c.owner, datasets.c.size), select(fits.c.owner, fits.c.size)).subquery()
_total = func.coalesce(func.sum(_sizes.c.size), 0)
_HELD = select(_total).where(_sizes.c.owner == bindparam("by"))


class Usage:
    def __init__(self, settings: Settings, database: Database, is_shared: Callable[[], bool]):
        self._settings, self._database, self._is_shared = settings, database, is_shared
        self._counted: dict[str, tuple[float, int]] = {}

    def by_owner(self) -> Counter[str]:
        rows = self._database.rows(select(_sizes.c.owner, _total.label("size")).group_by(_sizes.c.owner))
        return Counter({row.owner: int(row.size) for row in rows})

    def take(self, owner: str, size: int) -> None:
        """Raise unless there is room. Counting reads all the owner's rows, so a recent count may say yes."""
        if (limit := self._limit()) is None:
            return
        until, held = self._counted.get(owner, (0, 0))
        if time.monotonic() > until or held + size > limit:
            until, held = time.monotonic() + _RECOUNT_SECONDS, int(self._database.rows(_HELD, by=owner)[0][0])
            self._refuse_past(limit, held, size)
        self._counted[owner] = until, held + size

    def confirm(self, connection: Connection, owner: str, size: int) -> None:
        """As `take`, within the transaction that adds the record, so that simultaneous uploads all count."""
        if (limit := self._limit()) is not None:
            self._database.lock(connection, f"bytes of {owner}")
            self._refuse_past(limit, int(connection.execute(_HELD, {"by": owner}).scalar_one()), size)

    def _limit(self) -> int | None:
        if self._settings.max_stored or self._settings.s3_url or not self._is_shared():
            return self._settings.max_stored
        # Whoever holds no more than is still free can never take the last of the disk.
        return shutil.disk_usage(self._settings.data_dir).free

    def _refuse_past(self, limit: int, held: int, size: int) -> None:
        if held + size > limit:
            raise ShareFullError(
                f"You have stored {in_units(held)}, and this would pass your share of {in_units(limit)} "
                "(`max_stored`). Delete datasets or fits."
            )

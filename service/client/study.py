"""Studies on the server, and a fit's method for each kind in the engine's table."""

from collections.abc import Callable
from typing import Any

from engine.studies.table import STUDIES
from service.client.job import LONGEST_WAIT, Job, Watcher
from service.client.records import Record


class Study(Job):
    ROUTE = "v1/studies"

    def __repr__(self) -> str:
        return f"<Study {self.id}: {self.status.kind}, {self.status.status}>"

    def result(self, *fields: str) -> Record:
        """The whole result, or only `fields`, such as "rmse" and "baselines.own_ar"."""
        return Record.of(self._connection.get(f"{self.path}/result", fields=",".join(fields) or None))


class Studied(Job):
    """A fit's studies. A method named for a kind, such as `backtest`, waits and returns the result."""

    def study(self, kind: str, **arguments: Any) -> Study:
        """Queue a study, and return at once."""
        return Study.submitted(self._connection, {"fit": self.id, "kind": kind, **arguments}, wait=0)


def _method(kind: str) -> Callable[..., Record]:
    def run(fit: Studied, *, progress: Watcher | None = None, **arguments: Any) -> Record:
        body = {"fit": fit.id, "kind": kind, **arguments}
        study = Study.submitted(fit._connection, body, wait=1 if progress else LONGEST_WAIT)
        return study.wait(progress=progress).result()

    run.__name__, run.__doc__ = kind, STUDIES[kind].manual
    return run


for _kind in STUDIES:
    setattr(Studied, _kind, _method(_kind))

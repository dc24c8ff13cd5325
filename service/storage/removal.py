"""Deleting records within a transaction. Their blobs are listed as garbage, to be removed after it."""

from typing import Any

from sqlalchemy import Connection, delete, select

from service.storage.tables import fits, garbage, models


def result_key(job: str, attempt: int) -> str:
    """Each attempt has its own, so a run that has been shut out cannot overwrite the one that counts."""
    return f"{job}.{attempt}.result"


def dataset_blobs(dataset: str, checksums: str | None = None) -> dict[str, str | None]:
    """The keys of its values and of what is known about them, each with its checksum."""
    keys = f"{dataset}.npy", f"{dataset}.about"
    return dict(zip(keys, checksums.split(), strict=True)) if checksums else dict.fromkeys(keys)


def delete_jobs(connection: Connection, which: Any, names_too: bool = False) -> None:
    """These fits or studies. IntegrityError if a fit among them has a name, or a study that is not."""
    chosen = select(fits.c.id).where(which, fits.c.role != "part")
    # Whoever changes a study's parts locks the study first, so none can be added from here on.
    connection.execute(chosen.order_by(fits.c.number).with_for_update()).all()
    if names_too:
        connection.execute(delete(models).where(models.c.fit.in_(chosen)))
    _delete(connection, (fits.c.role == "part") & fits.c.parent.in_(chosen.correlate(None)))
    _delete(connection, which)


def delete_parts(connection: Connection, study: str) -> None:
    """Those that are running notice, and stop."""
    _delete(connection, fits.c.parent == study)


def discard(connection: Connection, keys: list[str], due: float | None = None) -> None:
    if keys:
        connection.execute(garbage.insert(), [{"key": key, "due": due} for key in keys])


def _delete(connection: Connection, which: Any) -> None:
    gone = connection.execute(delete(fits).where(which).returning(fits.c.id, fits.c.attempt)).all()
    discard(connection, [result_key(job, n + 1) for job, attempts in gone for n in range(attempts)])

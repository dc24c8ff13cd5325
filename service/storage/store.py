"""Records and blobs together. A blob is written before its record, and removed after it."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Row, bindparam, delete, exc, exists, select

from service.errors import (
    ConflictError,
    DiskFullError,
    FolderInUseError,
    NotFoundError,
    StartError,
    UnavailableError,
)
from service.settings import Settings
from service.storage.blobs import FolderBlobs, Scratch
from service.storage.database import Database, as_id
from service.storage.files import DatasetFiles, ResultFile
from service.storage.fits import FitRow, Fits
from service.storage.removal import delete_jobs, discard, result_key
from service.storage.study_files import PartFile, StudyFile
from service.storage.tables import datasets, fits, garbage

_is_owned_dataset = (datasets.c.id == bindparam("dataset_id")) & (datasets.c.owner == bindparam("by"))
_GET_DATASET = select(datasets).where(_is_owned_dataset)
_FIND_DATASET = select(datasets.c.id).where(_is_owned_dataset)
_BATCH = 500
_FETCHES = 8


class Store:
    def __init__(self, settings: Settings):
        self._lock = _locked_folder(settings)
        self.scratch = Scratch(settings.data_dir / "ldsfit-scratch", settings.min_free_disk)
        self.database = Database(settings)
        self.fits = Fits(self.database)
        if settings.s3_url:
            from service.storage.s3 import S3Blobs  # part of the `cluster` extra

            self.blobs: FolderBlobs = S3Blobs(settings, self.scratch)
        else:
            self.blobs = FolderBlobs(settings.data_dir / "blobs")

    def close(self) -> None:
        self.database.close()
        self._lock.release()

    def check(self) -> None:
        """Raise unless the database and the blobs can be reached."""
        self.database.rows(select(datasets.c.id).limit(1))
        self.blobs.check()

    def add_dataset(self, owner: str, files: DatasetFiles, description: bytes) -> Row[Any]:
        self.scratch.require_room()
        dataset = uuid.uuid4().hex
        columns = {
            "id": dataset,
            "owner": owner,
            "created_at": time.time(),
            "description": description.decode(),
        }
        try:
            for key, path in zip(_dataset_keys(dataset), (files.values, files.about), strict=True):
                self.blobs.put(key, path)
            with self.database.transaction() as connection:
                return connection.execute(datasets.insert().returning(datasets), columns).one()
        except Exception:
            # A commit can take effect although its reply is lost, so ask before removing the files.
            with suppress(UnavailableError):
                if not self.database.row(_FIND_DATASET, dataset_id=dataset, by=owner):
                    for key in _dataset_keys(dataset):
                        self.blobs.delete(key)
            raise

    def dataset(self, owner: str, dataset: str) -> Row[Any]:
        return self._owned(_GET_DATASET, owner, dataset)

    def datasets(self, owner: str, limit: int, after: int | None) -> list[Row[Any]]:
        return self.database.page(datasets, select(datasets).where(datasets.c.owner == owner), limit, after)

    def dataset_files(self, owner: str, dataset: str) -> DatasetFiles:
        self._owned(_FIND_DATASET, owner, dataset)
        return self.files_of(dataset)

    def files_of(self, dataset: str) -> DatasetFiles:
        """Of a dataset that is known to exist, as a fit's does."""
        return DatasetFiles(*map(self.blobs.path, _dataset_keys(dataset)))

    def delete_dataset(self, owner: str, dataset: str, cascade: bool) -> None:
        self._owned(_FIND_DATASET, owner, dataset)
        try:
            with self.database.transaction() as connection:
                if cascade:
                    delete_jobs(connection, fits.c.dataset == dataset)
                self._delete_datasets(connection, datasets.c.id == dataset)
        except exc.IntegrityError:
            raise ConflictError(
                "The dataset has fits, which need it. Delete them first, or add `?cascade=true` to delete them "
                "with it."
            ) from None
        self.try_to_collect_garbage()

    def put_result(self, run: FitRow, file: Path) -> None:
        self.scratch.require_room()
        self.blobs.put(result_key(run.id, run.attempt), file)

    def drop_result(self, run: FitRow) -> None:
        self.blobs.delete(result_key(run.id, run.attempt))

    def result(self, owner: str, fit: str) -> tuple[ResultFile, str]:
        """The result of a fit that has succeeded, and the id of its dataset."""
        row = self.fits.get(owner, fit)
        return ResultFile(self._result_path(row)), row.dataset

    def study_result(self, owner: str, study: str) -> StudyFile:
        return StudyFile(self._result_path(self.fits.get(owner, study, "study")))

    def studied_fit(self, run: FitRow) -> ResultFile:
        """The result of the fit beneath a study or a part."""
        row: FitRow | None = run
        while row and row.role != "fit":
            row = self.fits.parent_of(row)
        if row is None:
            raise NotFoundError("The study has been deleted.")
        return ResultFile(self._result_path(row))

    def part_files(self, study: FitRow) -> list[PartFile]:
        keys = [result_key(part.id, part.attempt) for part in self.fits.parts_of(study)]
        with ThreadPoolExecutor(_FETCHES) as threads:  # from S3, many small files are slow one by one
            return [PartFile(path) for path in threads.map(self.blobs.path, keys)]

    def delete_job(self, owner: str, job: str, role: str = "fit", cascade: bool = False) -> None:
        self.fits.get(owner, job, role)
        which = (fits.c.id == job) | (fits.c.parent == job) if cascade else fits.c.id == job
        try:
            with self.database.transaction() as connection:
                delete_jobs(connection, which)
        except exc.IntegrityError:
            raise ConflictError(
                "The fit has studies. Delete them first, or add `?cascade=true` to delete them with it."
            ) from None
        self.try_to_collect_garbage()

    def expire(self, before: float) -> None:
        """Delete the studies, fits and datasets from before this time, except those that something still needs."""
        ended, studies = fits.c.finished_at < before, fits.alias()
        unstudied = ~exists().where(studies.c.parent == fits.c.id)
        unused = ~exists().where(fits.c.dataset == datasets.c.id)
        with self.database.transaction() as connection:
            delete_jobs(connection, ended & (fits.c.role == "study"))
            delete_jobs(connection, ended & (fits.c.role == "fit") & unstudied)
            self._delete_datasets(connection, (datasets.c.created_at < before) & unused)

    def collect_garbage(self) -> bool:
        """Remove a batch of deleted records' blobs, and say whether there may be more."""
        keys = [row.key for row in self.database.rows(select(garbage).limit(_BATCH))]
        for key in keys:
            self.blobs.delete(key)
        if keys:
            with self.database.transaction() as connection:
                connection.execute(delete(garbage).where(garbage.c.key.in_(keys)))
        return len(keys) == _BATCH

    def try_to_collect_garbage(self) -> None:
        with suppress(UnavailableError, DiskFullError):  # the housekeeping comes back to it
            self.collect_garbage()

    def _owned(self, query: Any, owner: str, dataset: str) -> Row[Any]:
        if row := self.database.row(query, dataset_id=as_id(dataset), by=owner):
            return row
        raise NotFoundError(f"There is no dataset {dataset[:60]!r}. GET /v1/datasets lists yours.")

    def _result_path(self, row: FitRow) -> Path:
        if row.status != "succeeded":
            advice = f"GET the {row.role} with `Prefer: wait=60` to wait for it"
            if row.finished_at:
                advice = "Its `error` says why" if row.error else "Submit it again"
            raise ConflictError(f"The {row.role} has no result: its status is {row.status}. {advice}.")
        return self.blobs.path(result_key(row.id, row.attempt))

    def _delete_datasets(self, connection: Connection, which: Any) -> None:
        gone = connection.execute(delete(datasets).where(which).returning(datasets.c.id)).all()
        discard(connection, [key for row in gone for key in _dataset_keys(row.id)])


def _dataset_keys(dataset: str) -> tuple[str, str]:
    return f"{dataset}.npy", f"{dataset}.about"


def _locked_folder(settings: Settings) -> FileLock:
    """Two servers on one folder would take each other's jobs."""
    lock = FileLock(settings.data_dir / "ldsfit.lock", thread_local=False)
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise FolderInUseError(
            f"Another ldsfit is using {settings.data_dir}. Stop it, or set --data-dir."
        ) from None
    except OSError as error:
        raise StartError(f"Cannot use {settings.data_dir}: {error.strerror}. Set --data-dir.") from None
    return lock

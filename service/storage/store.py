"""Records and blobs together. A blob is written before its record, and removed after it."""

import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Row, bindparam, delete, exc, exists, false, select, update

from service.errors import (
    ConflictError,
    DiskFullError,
    FolderInUseError,
    NotFoundError,
    StartError,
    UnavailableError,
)
from service.settings import Settings
from service.storage.blobs import FolderBlobs, Scratch, Stored
from service.storage.checksums import checksum_of
from service.storage.database import Database, as_id
from service.storage.files import DatasetFiles, ResultFile
from service.storage.fits import FitRow, Fits
from service.storage.models import Models
from service.storage.removal import dataset_blobs, delete_jobs, discard, result_key
from service.storage.study_files import PartFile, StudyFile
from service.storage.tables import datasets, fits, garbage, models
from service.storage.usage import Usage

_is_dataset = datasets.c.id == bindparam("dataset_id")
_is_owned_dataset = _is_dataset & (datasets.c.owner == bindparam("by"))
_GET_DATASET = select(datasets).where(_is_owned_dataset)
_FIND_DATASET = select(datasets.c.id, datasets.c.checksum).where(_is_owned_dataset)
_BATCH = 500
_FETCHES = 8
_ARRIVAL_SECONDS = 3 * 3600  # longer than storing a dataset's blobs can take


class Store:
    """`is_shared` says whether the server has several owners just now."""

    def __init__(self, settings: Settings, is_shared: Callable[[], bool] = lambda: False):
        self._lock = _locked_folder(settings)
        self.database = Database(settings)
        try:
            self.scratch = Scratch(settings.data_dir / "ldsfit-scratch", settings.min_free_disk)
            self.blobs = open_blobs(settings, self.scratch)
        except OSError as error:
            raise StartError(f"Cannot use {settings.data_dir}: {error.strerror}. Set --data-dir.") from None
        self.fits, self.models = Fits(self.database), Models(self.database)
        self.usage = Usage(settings, self.database, is_shared)
        self._checksums = lru_cache(4096)(self._checksums_of)
        # An embedded store has no other server, so what was on its way in before this one began never arrives.
        self._alone_since = None if settings.database_url else time.time()

    def close(self) -> None:
        self.database.close()
        self._lock.release()

    def check(self) -> None:
        """Raise unless records and blobs can be written."""
        with self.database.transaction(durable=False) as connection:
            connection.execute(delete(garbage).where(false()))
        if not os.access(self.scratch.folder, os.W_OK):
            raise UnavailableError("The data folder is gone, or read-only.")
        self.blobs.check()

    def add_dataset(self, owner: str, files: DatasetFiles, description: bytes, **columns: Any) -> Row[Any]:
        """Returns the new row, or the one that a simultaneous request has made with this `idempotency_key`."""
        self.scratch.require_room()
        dataset, paths = uuid.uuid4().hex, (files.values, files.about)
        keys, size = list(dataset_blobs(dataset)), sum(path.stat().st_size for path in paths)
        self.usage.take(owner, size)
        checksums = " ".join(checksum_of(path, is_new=True) for path in paths)
        columns |= {"id": dataset, "owner": owner, "size": size, "checksum": checksums}
        arriving = garbage.c.key.in_(keys)
        with self.database.transaction(durable=False) as connection:
            discard(connection, keys, time.time() + _ARRIVAL_SECONDS)  # so that a kill leaves no orphan
        try:
            for key, path in zip(keys, paths, strict=True):
                self.blobs.put(key, path)
            with self.database.transaction() as connection:
                self.usage.confirm(connection, owner, size)
                connection.execute(delete(garbage).where(arriving))
                columns |= {"created_at": time.time(), "description": description.decode()}
                return connection.execute(datasets.insert().returning(datasets), columns).one()
        except Exception as error:
            # A commit can take effect although its reply is lost. Its blobs are then no longer listed.
            with suppress(UnavailableError, DiskFullError), self.database.transaction() as connection:
                connection.execute(update(garbage).where(arriving).values(due=None))
            self.try_to_collect_garbage()
            if isinstance(error, exc.IntegrityError) and (
                row := self.dataset_by_key(columns["idempotency_key"])
            ):
                return row
            raise

    def dataset_by_key(self, key: str) -> Row[Any] | None:
        return self.database.row(select(datasets).where(datasets.c.idempotency_key == key))

    def dataset(self, owner: str, dataset: str) -> Row[Any]:
        return self._owned(_GET_DATASET, owner, dataset)

    def datasets(self, owner: str, limit: int, after: int | None) -> list[Row[Any]]:
        return self.database.page(datasets, select(datasets).where(datasets.c.owner == owner), limit, after)

    def dataset_files(self, owner: str, dataset: str) -> DatasetFiles:
        row = self._owned(_FIND_DATASET, owner, dataset)
        try:
            return self._files(dataset, row.checksum)
        except ConflictError:
            self._owned(_FIND_DATASET, owner, dataset)  # nothing is lost if it has just been deleted
            raise

    def files_of(self, dataset: str) -> DatasetFiles:
        """Of a dataset that is known to exist, as a fit's does."""
        return self._files(dataset, self._checksums(dataset))

    def delete_dataset(self, owner: str, dataset: str, cascade: bool) -> None:
        self._owned(_FIND_DATASET, owner, dataset)
        this, its_jobs = datasets.c.id == dataset, fits.c.dataset == dataset
        try:
            if cascade:  # first and apart, as a running study takes the two locks in the other order
                with self.database.transaction() as connection:
                    delete_jobs(connection, its_jobs & (fits.c.role == "study"))
            with self.database.transaction() as connection:
                if cascade:  # the lock holds off submissions, which then find the dataset gone
                    connection.execute(select(datasets.c.id).where(this).with_for_update()).all()
                    delete_jobs(connection, its_jobs, names_too=True)
                self._delete_datasets(connection, this)
        except exc.IntegrityError:
            raise ConflictError(
                "The dataset has fits, which need it. Delete them first, or add `?cascade=true` to delete them "
                "with it."
            ) from None
        self.try_to_collect_garbage()

    def put_result(self, run: FitRow, file: Path) -> Stored:
        self.scratch.require_room()
        stored = Stored.of(file)
        self.usage.take(run.owner, stored.size)
        self.blobs.put(result_key(run.id, run.attempt), file)
        return stored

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
        with ThreadPoolExecutor(_FETCHES) as threads:  # from S3, many small files are slow one by one
            return [PartFile(path) for path in threads.map(self._file_of, self.fits.parts_of(study))]

    def delete_job(self, owner: str, job: str, role: str = "fit", cascade: bool = False) -> None:
        job = self.fits.get(owner, job, role).id
        which = (fits.c.id == job) | (fits.c.parent == job) if cascade else fits.c.id == job
        try:
            with self.database.transaction() as connection:
                delete_jobs(connection, which, names_too=cascade)
        except exc.IntegrityError:
            named = self.database.row(select(models.c.name).where(models.c.fit == job))
            raise ConflictError(
                f"The fit is the model {named.name!r}. Move or delete that name first, or add `?cascade=true`."
                if named
                else "The fit has studies. Delete them first, or add `?cascade=true` to delete them with it."
            ) from None
        self.try_to_collect_garbage()

    def expire(self, before: float) -> None:
        """Delete the studies, fits and datasets from before this time, except those that something still needs."""
        ended, studies = fits.c.finished_at < before, fits.alias()
        unwanted = ~exists().where(studies.c.parent == fits.c.id) & ~exists().where(models.c.fit == fits.c.id)
        unused = ~exists().where(fits.c.dataset == datasets.c.id)
        with self.database.transaction() as connection:
            delete_jobs(connection, ended & (fits.c.role == "study"))
            delete_jobs(connection, ended & (fits.c.role == "fit") & unwanted)
            self._delete_datasets(connection, (datasets.c.created_at < before) & unused)

    def collect_garbage(self) -> bool:
        """Remove a batch of the blobs that have no record, and say whether there may be more."""
        horizon = self._alone_since + _ARRIVAL_SECONDS if self._alone_since else time.time()
        is_due = garbage.c.due.is_(None) | (garbage.c.due < horizon)
        keys = [row.key for row in self.database.rows(select(garbage).where(is_due).limit(_BATCH))]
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
        try:
            return self._file_of(row)
        except ConflictError:
            self.fits.get(row.owner, row.id, row.role)  # nothing is lost if it has just been deleted
            raise

    def _file_of(self, job: Row[Any]) -> Path:
        return self.blobs.path(result_key(job.id, job.attempt), job.checksum)

    def _files(self, dataset: str, checksums: str | None) -> DatasetFiles:
        return DatasetFiles(*starmap(self.blobs.path, dataset_blobs(dataset, checksums).items()))

    def _checksums_of(self, dataset: str) -> str | None:
        row = self.database.row(select(datasets.c.checksum).where(_is_dataset), dataset_id=dataset)
        return row.checksum if row else None

    def _delete_datasets(self, connection: Connection, which: Any) -> None:
        gone = connection.execute(delete(datasets).where(which).returning(datasets.c.id)).all()
        discard(connection, [key for row in gone for key in dataset_blobs(row.id)])


def open_blobs(settings: Settings, scratch: Scratch) -> FolderBlobs:
    if not settings.s3_url:
        return FolderBlobs(settings.data_dir / "blobs")
    from service.storage.s3 import S3Blobs  # part of the `cluster` extra

    return S3Blobs(settings, scratch)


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

"""The part of ldsfit that lives in a Dask worker. Its settings come from the worker's own LDSFIT_* variables.

`dask worker --preload service.jobs.dask_worker` prepares it at start. Otherwise the first fit does.
"""

import threading
import time
from typing import Any

from distributed import get_worker

from service import logs
from service.errors import FolderInUseError, StartError
from service.jobs.runner import Runner
from service.settings import Settings
from service.storage.fits import Offer
from service.storage.store import Store

_HOUSEKEEPING_SECONDS = 30
_starting = threading.Lock()
_runner: Runner | None = None


def run_fit(fit: str) -> list[Offer]:
    return _runner_of(get_worker()).run(fit)


def dask_setup(worker: Any) -> None:
    logs.configure(Settings().log_level)
    _runner_of(worker)


def dask_teardown(worker: Any) -> None:
    if _runner is not None:
        _runner.leave()


def _runner_of(worker: Any) -> Runner:
    global _runner
    with _starting:
        if _runner is None:
            settings = Settings()
            if not (settings.database_url and settings.s3_url):
                raise StartError("A Dask worker needs LDSFIT_DATABASE_URL and LDSFIT_S3_URL, as the API has.")
            store = _own_store(settings)
            _runner = Runner(settings, store, worker.state.nthreads, lambda _: None)
            threading.Thread(target=_keep_house, args=[_runner, store], daemon=True).start()
        return _runner


def _own_store(settings: Settings) -> Store:
    """Workers on one machine each take the first folder that is free, so a restart finds its cache again."""
    number = 0
    while True:
        try:
            return Store(settings.model_copy(update={"data_dir": settings.data_dir / f"worker-{number}"}))
        except FolderInUseError:
            number += 1


def _keep_house(runner: Runner, store: Store) -> None:
    while True:
        time.sleep(_HOUSEKEEPING_SECONDS)
        runner.pool.mend()
        store.blobs.tidy()

"""Child processes under their limits."""

import operator
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib import import_module

import psutil
import pytest
from threadpoolctl import threadpool_info

from engine.numerics import threads
from engine.numerics.cache import SPARE_FOLDER
from engine.progress import compiling
from service import workers
from service.errors import CrashError, CrowdedError, MemoryLimitError, TimeLimitError
from service.settings import Settings
from service.workers.memory import Memory
from service.workers.pool import Pool
from service.workers.process import Nursery, Process
from tests.service.servers import until


def hoard(size):
    held = b"x" * size
    time.sleep(60)
    return len(held)


def blas_threads():
    with threads.blas(threaded=True):
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def report_for_ever():
    while True:
        workers.child.parent.report("working")
        time.sleep(0.01)


def idle(_):
    pass


@pytest.fixture
def pool(tmp_path, monkeypatch):
    monkeypatch.setenv("LDSFIT_API_KEYS", "secret")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    pool = Pool("test", blas_threads, Nursery(tmp_path, Memory(2**27)), 1, 2)
    yield pool
    pool.close()


def call(pool, function, *arguments, seconds=300):
    with pool.borrow(idle) as child:
        return child.call(function, arguments, seconds, idle)


@pytest.mark.parametrize(
    ("work", "limits", "error"),
    [
        ((time.sleep, 60), {"seconds": 0.2}, TimeLimitError),
        ((hoard, 2**28), {}, MemoryLimitError),
        ((os._exit, 3), {}, CrashError),
    ],
)
def test_work_past_a_limit_is_killed_and_its_child_replaced(pool, work, limits, error):
    pid = call(pool, os.getpid)
    with pytest.raises(error):
        call(pool, *work, **limits)
    assert not psutil.pid_exists(pid)
    assert call(pool, os.getpid) != pid


def test_children_share_one_limit_and_the_largest_gives_way(pool):
    with pool.borrow(idle) as small, pool.borrow(idle) as large, ThreadPoolExecutor(1) as beside:
        modest = beside.submit(small.call, hoard, (50 * 2**20,), 300, idle)
        with pytest.raises(CrowdedError):
            large.call(hoard, (100 * 2**20,), 300, idle)
        assert not modest.done()
        small.kill()


def test_threads_that_are_set_override_the_environments(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # as Dask's nanny does
    for settings, expected in (Settings(), "1"), (Settings(threads=2), "2"):
        with closing(Process(Nursery.of(settings, tmp_path))) as child:
            assert child.call(os.getenv, ("OPENBLAS_NUM_THREADS",), 300, idle) == expected


def compile_slowly():
    with compiling.clock_stopped():
        time.sleep(1.5)
    time.sleep(0.15)
    return "done"


def test_waiting_for_kernels_is_shown_and_is_not_counted(pool):
    seen = []
    with pool.borrow(idle) as child:
        assert child.call(compile_slowly, (), 1, seen.append) == "done"
    assert "compiling" in {progress.stage for progress in seen if progress}


def test_a_child_serves_before_it_has_warmed_up(tmp_path):
    nursery, mark = Nursery(tmp_path), tmp_path / "warm"
    nursery.compiled.set()
    with nursery.warming:
        pool = Pool("test", os.getpid, nursery, 1, 1, [mark.touch])
        assert call(pool, mark.exists) is False
    until(mark.exists)
    pool.close()


def test_a_child_that_cannot_prepare_is_never_ready(tmp_path, caplog):
    with closing(Pool("test", partial(import_module, "absent"), Nursery(tmp_path), 1, 1)) as pool:
        until(lambda: pool.ready or "worker died at start" in caplog.text)
        assert not pool.ready


def test_a_child_can_always_keep_its_kernels_in_the_data_folder(pool, tmp_path):
    assert call(pool, os.getenv, SPARE_FOLDER) == str(tmp_path.with_name("ldsfit-kernels"))


def test_a_child_outlives_an_error_and_knows_no_keys(pool):
    pid = call(pool, os.getpid)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        call(pool, operator.truediv, 1, 0)
    assert call(pool, os.getpid) == pid
    assert call(pool, os.getenv, "LDSFIT_API_KEYS") is None


def test_the_pool_grows_for_a_caller_who_has_to_wait(pool):
    with pool.borrow(idle) as busy:
        assert call(pool, os.getpid) != busy.pid


def test_threads_are_given_up_and_taken_back(pool):
    most = call(pool, blas_threads)
    with pool.borrow(idle) as child:
        for count, expected in (1, {1}), (64, most):
            child.use_threads(count)
            assert child.call(blas_threads, (), 300, idle) == expected


def test_work_that_reports_stops_when_asked_and_keeps_its_child(pool):
    def refuse(progress):
        if progress:
            raise KeyError(progress)

    with pool.borrow(idle) as child:
        with pytest.raises(KeyError, match="working"):
            child.call(report_for_ever, (), 300, refuse)
        assert child.call(os.getpid, (), 300, idle) == child.pid

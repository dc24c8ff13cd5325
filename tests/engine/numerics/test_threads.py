"""A fit borrows BLAS's threads, and gives the same answer on any number of them."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

import engine
from engine.numerics import threads


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    with threads.blas(threaded=False):  # loads every BLAS
        pass
    monkeypatch.setattr(threads._State, "allowed", 2)
    controller = threadpool_limits(2, "blas")
    OpenBLASController.clear_controlling_thread()  # or only this thread could change the count
    yield
    controller.restore_original_limits()


def walks(*shape):
    return np.random.default_rng(0).normal(size=shape).cumsum(axis=1)


def test_fits_that_overlap_or_fail_leave_the_caller_s_setting():
    seen = set()

    def fit(seed):
        engine.fit(
            walks(20, 6, 3), method="st-lds", seed=seed, progress=lambda _: seen.update(blas_threads())
        )

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fit, range(6)))
    with pytest.raises(engine.InputError):
        engine.fit(walks(2, 6, 5), method="lds", window=1)
    assert 1 in seen
    assert blas_threads() == {2}


def test_one_thread_and_two_give_the_same_fit():
    x = walks(400, 30, 36)
    two = engine.fit(x, method="st-lds", lambda_=1e-4)
    with threadpool_limits(1, "blas"):
        one = engine.fit(x, method="st-lds", lambda_=1e-4)
    np.testing.assert_allclose(two.model.A, one.model.A, atol=1e-9)


def test_no_piece_is_still_at_work_after_an_error():
    started, finished = threading.Event(), []

    def work(item):
        if item == "fails":
            started.wait(10)
            raise KeyError(item)
        started.set()
        time.sleep(0.05)
        finished.append(item)

    with threads.blas(threaded=False), pytest.raises(KeyError):
        threads.side_by_side(work, ["fails", "slow"], worthwhile=True)
    assert finished == ["slow"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    def work():
        with threads.blas(threaded=False):
            assert threads.side_by_side(abs, [-1, -2], worthwhile=True) == [1, 2]

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0

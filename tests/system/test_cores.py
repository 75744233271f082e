import numpy  # noqa: F401  (loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from rankglu.system.cores import BLAS_THREADS, one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_callers_blas_threads_are_given_back_and_their_own_setting_is_kept(monkeypatch):
    monkeypatch.delenv(BLAS_THREADS, raising=False)
    with threadpool_limits(2, "blas"):
        with one_blas_thread():
            assert 1 in blas_threads()
        assert blas_threads() == {2}
        monkeypatch.setenv(BLAS_THREADS, "2")
        with one_blas_thread():
            assert blas_threads() == {2}

"""Thread pools around the core's: BLAS's, and one for NumPy work."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from . import _core

T = TypeVar("T")
U = TypeVar("U")

_lock = threading.Lock()
_limiters: list[Any] = []
_users: list[int] = []  # the thread of each fit that is running


@functools.cache
def _controller() -> Any:
    return ThreadpoolController()


@functools.cache
def _blas() -> Any:
    """The BLAS libraries whose limit is process-wide."""
    # A BLAS built on OpenMP shares the core's pool, and limiting it would limit the core.
    blas = _controller().select(user_api="blas")
    own = [
        info["filepath"]
        for info in blas.info()
        if info.get("threading_layer") != "openmp" and info["internal_api"] != "mkl"
    ]
    return blas.select(filepath=own)


@functools.cache
def _mkl_setters() -> list[Callable[[int], int]]:
    """Each sets the calling thread's own limit and returns the last, which is 0 if it had none."""
    libraries = _controller().select(internal_api="mkl").lib_controllers
    return [library.dynlib.MKL_Set_Num_Threads_Local for library in libraries]


def _hand_over() -> None:
    """threadpoolctl lets no other thread change a limit, until its setter leaves a `with`."""
    with _blas().limit():
        pass


def _lift_shared_limit() -> None:
    _limiters.pop().restore_original_limits()
    _hand_over()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A fit's matrix products are small. A second pool would only spin on the cores that the core
    needs, and make results depend on the thread count.

    MKL has a limit for each thread. Any other's is process-wide, so the first fit to start sets
    it and the last to end lifts it.
    """
    thread = threading.get_ident()
    with _lock:
        if not _users:
            _limiters.append(_blas().limit(limits=1))
            _hand_over()
        _users.append(thread)
    earlier = [(set_limit, set_limit(1)) for set_limit in _mkl_setters()]
    try:
        yield
    finally:
        for set_limit, limit in reversed(earlier):
            set_limit(limit)
        with _lock:
            _users.remove(thread)
            if not _users:
                _lift_shared_limit()


def _forget_other_threads() -> None:
    """In a forked child, the fits of other threads will never end."""
    global _lock
    _lock = threading.Lock()
    _users[:] = [thread for thread in _users if thread == threading.get_ident()]
    if _limiters and not _users:
        _lift_shared_limit()


def _keep_mkl_off_a_lost_pool() -> None:
    """MKL shares OpenMP's threads, but keeps a count of its own."""
    if _core.runtime.pool_lost():
        for library in _controller().select(internal_api="mkl").lib_controllers:
            library.dynlib.MKL_Set_Num_Threads(1)
            library.dynlib.MKL_Set_Num_Threads_Local(0)


def guard_against_forks() -> None:
    """Called once, at import, which may itself be in a forked child."""
    _keep_mkl_off_a_lost_pool()
    os.register_at_fork(after_in_child=_forget_other_threads)
    os.register_at_fork(after_in_child=_keep_mkl_off_a_lost_pool)


def _work_alone() -> None:
    # These limits belong to the thread that sets them, and end with it.
    _controller().select(user_api="openmp").limit(limits=1)
    for set_limit in _mkl_setters():
        set_limit(1)


def map_threads(function: Callable[[U], T], items: Sequence[U]) -> list[T]:
    """Apply a function to each item, on as many threads as the core may use."""
    threads = min(_core.runtime.thread_count(), len(items))
    if threads <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(threads, initializer=_work_alone)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)

"""Thread pools around the core's: BLAS's, and one for NumPy work."""

import functools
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
_users = 0


@functools.cache
def _controller() -> Any:
    return ThreadpoolController()


@functools.cache
def _blas() -> Any:
    # A BLAS built on OpenMP shares the core's pool, and limiting it would limit the core.
    blas = _controller().select(user_api="blas")
    own = [info["filepath"] for info in blas.info() if info.get("threading_layer") != "openmp"]
    return blas.select(filepath=own)


def _hand_over() -> None:
    """threadpoolctl lets no other thread change a limit, until its setter leaves a `with`."""
    with _blas().limit():
        pass


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A fit's matrix products are small. A second pool would only spin on the cores that the core
    needs, and make results depend on the thread count.

    The limit is process-wide, so the first fit to start sets it and the last to end lifts it.
    """
    global _users
    with _lock:
        if _users == 0:
            _limiters.append(_blas().limit(limits=1))
            _hand_over()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limiters.pop().restore_original_limits()
                _hand_over()


def map_threads(function: Callable[[U], T], items: Sequence[U]) -> list[T]:
    """Apply a function to each item, on as many threads as the core may use."""
    threads = min(_core.runtime.thread_count(), len(items))
    if threads == 1:
        return list(map(function, items))
    # OpenMP's limit belongs to the thread that sets it, and ends with it.
    alone = functools.partial(_controller().select(user_api="openmp").limit, limits=1)
    pool = ThreadPoolExecutor(threads, initializer=alone)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)

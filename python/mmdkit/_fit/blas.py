"""Keeps BLAS on one thread during a fit.

A fit's matrix products are small. A second thread pool would only spin on the cores that the
core's threads need, and make results depend on the thread count.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


@functools.cache
def _libraries() -> Any:
    # A BLAS built on OpenMP shares the core's pool, and limiting it would limit the core.
    blas = ThreadpoolController().select(user_api="blas")
    own = [info["filepath"] for info in blas.info() if info.get("threading_layer") != "openmp"]
    return blas.select(filepath=own)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first fit to start sets it and the last to end lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limits.enter_context(_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limits.close()

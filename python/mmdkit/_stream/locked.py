"""A base for objects that several threads may update."""

import os
import threading
import weakref
from typing import Any

from .._storage import Stored


class Locked(Stored):
    """Holds a lock, and leaves it out of pickles and copies."""

    def __init__(self) -> None:
        self._new_lock()

    def _new_lock(self) -> None:
        self._lock = threading.Lock()
        _alive.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._new_lock()


_alive: weakref.WeakSet[Locked] = weakref.WeakSet()


def _unlock_all() -> None:
    """A forked child lacks the threads that held locks. Their updates had changed nothing yet."""
    for locked in list(_alive):
        locked._new_lock()


os.register_at_fork(after_in_child=_unlock_all)

"""A base for objects that several threads may update."""

import threading
from typing import Any

from .._storage import Stored


class Locked(Stored):
    """Holds a lock, and leaves it out of pickles and copies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._lock = threading.Lock()

"""NumPy work on chunks of rows."""

from collections.abc import Callable
from typing import TypeVar

from .._threads import map_threads
from .rows import Rows

T = TypeVar("T")

_CHUNK_ROWS = 2**16


def map_chunks(function: Callable[[Rows], T], rows: Rows) -> list[T]:
    """Apply a function to fixed chunks of rows."""
    chunks = [rows.take(slice(i, i + _CHUNK_ROWS)) for i in range(0, len(rows), _CHUNK_ROWS)]
    return map_threads(function, chunks)

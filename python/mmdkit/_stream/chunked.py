"""Two iterables of chunks, recut into slabs of one size, so that chunk sizes change nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from .._input import Table
from .._typing import Data, Floats
from .backlog import Schema, empty_backlog, keep, length, matched, receive, take
from .shuffled import ShuffledArray, slab_rows

_END = object()


def is_chunked(name: str, data: Data) -> bool:
    """Whether `data` yields chunks. A list does if its items cannot be the rows of one array."""
    if isinstance(data, list | tuple):
        if not data or not getattr(data[0], "shape", ()):
            return False
        if len(data[0].shape) > 1 or len({np.shape(item) for item in data}) > 1:
            return True
        if len(data[0]) > len(data):
            raise ValueError(
                f"{name} lists {len(data)} arrays of {len(data[0])} numbers, which could be rows "
                f"or chunks; pass np.array({name}) for rows, or iter({name}) for chunks"
            )
        return False
    array_like = hasattr(data, "__array__") or hasattr(data, "shape")
    return isinstance(data, Iterable) and not (
        array_like or isinstance(data, Sequence | Mapping | set | frozenset)
    )


def chunks_of(name: str, data: Data, seed: int) -> Iterator[Data]:
    """The chunks of an iterable as they come, or those of an array in a random order."""
    return iter(data) if is_chunked(name, data) else _shuffled_chunks(name, data, seed)


def _shuffled_chunks(name: str, data: Data, seed: int) -> Iterator[Table]:
    array = ShuffledArray(name, data, seed)
    step = slab_rows(array.schema["d"], 2)
    columns, units = array.schema["columns"], array.schema["units"]
    for first in range(0, array.n, step):
        rows = array.read(first, min(step, array.n - first))
        yield Table(name, rows, columns=columns, units=units)


def slabs_of(
    x: Iterator[Data], y: Iterator[Data], block_size: int
) -> Iterator[tuple[Floats, Floats, Schema]]:
    """Paired rows until either stream ends. A slab is valid only until the next is asked for."""
    backlog = empty_backlog()
    while True:
        x_is_behind = length(backlog["queues"][0]) <= length(backlog["queues"][1])
        chunk = next(x if x_is_behind else y, _END)
        earlier = backlog
        if chunk is not _END:
            backlog = receive(backlog, *((chunk, ()) if x_is_behind else ((), chunk)))
        if schema := backlog["schema"]:
            step = slab_rows(schema["d"], block_size)
            while (ready := matched(backlog)) >= (1 if chunk is _END else step):
                x_rows, y_rows, backlog = take(backlog, min(ready, step))
                yield x_rows, y_rows, schema
        if chunk is _END:
            return
        backlog = keep(backlog, earlier)

"""Reads the chunks of two streams, and holds rows until both have enough to be used.

A backlog is never changed in place, so a failed call leaves its owner as it was.
"""

from collections.abc import Hashable
from typing import TypeAlias, TypedDict

import numpy as np

from .._input import Table, align_columns, check_same_units, read_table, unit_names
from .._typing import Data, Floats
from .moments import require_finite

# How far one stream may run ahead of the other, in numbers held (512 MiB).
MAX_LEAD = 2**26

Queue: TypeAlias = tuple[Floats, ...]


class Schema(TypedDict):
    """What every chunk must agree with."""

    d: int
    columns: tuple[Hashable, ...] | None
    units: tuple[str | None, ...] | None


class Backlog(TypedDict):
    schema: Schema | None
    queues: tuple[Queue, Queue]  # of x and of y
    received: tuple[int, int]


def empty_backlog() -> Backlog:
    return Backlog(schema=None, queues=((), ()), received=(0, 0))


def conform(table: Table, schema: Schema | None, other: str) -> tuple[Floats, Schema]:
    """The table's values in the schema's column order, and the schema with what the table adds."""
    if schema is None:
        return table.values, Schema(d=table.d, columns=table.columns, units=unit_names(table.units))
    table = align_columns(table, schema["columns"], schema["d"], other)
    check_same_units(table.name, table.units, other, schema["units"])
    columns, units = schema["columns"] or table.columns, schema["units"] or unit_names(table.units)
    return table.values, Schema(d=table.d, columns=columns, units=units)


def length(queue: Queue) -> int:
    return sum(map(len, queue))


def matched(backlog: Backlog) -> int:
    """The number of waiting rows that have a partner."""
    return min(map(length, backlog["queues"]))


def receive(backlog: Backlog, x: Data, y: Data, *, check_finite: bool = True) -> Backlog:
    """Queue one chunk of each stream. The result refers to the caller's memory until `keep`."""
    schema, queues, received = backlog["schema"], [], []
    for name, chunk, queue, before in zip(
        "xy", (x, y), backlog["queues"], backlog["received"], strict=True
    ):
        table = (
            chunk
            if isinstance(chunk, Table)
            else read_table(name, chunk, min_rows=0, first_row=before, check_finite=check_finite)
        )
        if table.n:
            values, schema = conform(table, schema, "the stream")
            queue = (*queue, values)
        queues.append(queue)
        received.append(before + table.n)
    return Backlog(
        schema=schema, queues=(queues[0], queues[1]), received=(received[0], received[1])
    )


def check_lead(backlog: Backlog) -> None:
    if backlog["schema"] is None:
        return
    x_rows, y_rows = backlog["received"]
    limit = MAX_LEAD // backlog["schema"]["d"]
    if abs(x_rows - y_rows) > limit:
        ahead, behind = "xy" if x_rows > y_rows else "yx"
        raise ValueError(
            f"{ahead} would be {abs(x_rows - y_rows):,} rows ahead of {behind}, and at most "
            f"{limit:,} can wait for a partner; send more of {behind}, or drop rows of {ahead}"
        )


def _split(queue: Queue, n: int) -> tuple[Queue, Queue]:
    for i, piece in enumerate(queue):
        if n < len(piece):
            return (*queue[:i], piece[:n]) if n else queue[:i], (piece[n:], *queue[i + 1 :])
        n -= len(piece)
    return queue, ()


def take(backlog: Backlog, n: int) -> tuple[Floats, Floats, Backlog]:
    """The first n > 0 matched rows of x and of y, and what remains."""
    (x, x_rest), (y, y_rest) = (_split(queue, n) for queue in backlog["queues"])
    x_rows, y_rows = (part[0] if len(part) == 1 else np.concatenate(part) for part in (x, y))
    return x_rows, y_rows, {**backlog, "queues": (x_rest, y_rest)}


def drain(backlog: Backlog, step: int) -> tuple[list[tuple[Floats, Floats]], Backlog]:
    """All matched rows, in runs of whole steps. Only a step that spans two chunks is copied."""
    runs = []
    while matched(backlog) >= step:
        contiguous = min(len(queue[0]) for queue in backlog["queues"])
        x, y, backlog = take(backlog, max(contiguous - contiguous % step, step))
        runs.append((x, y))
    return runs, backlog


def keep(backlog: Backlog, earlier: Backlog) -> Backlog:
    """Check the waiting rows that came after `earlier`, and copy them from the caller's memory."""
    queues = []
    for queue, now, before in zip(
        backlog["queues"], backlog["received"], earlier["received"], strict=True
    ):
        if now > before and queue:
            require_finite(queue[-1])
            queue = (*queue[:-1], queue[-1].copy())
            # Joining pieces of like size keeps a long queue of small chunks cheap.
            while len(queue) > 1 and len(queue[-2]) <= len(queue[-1]):
                queue = (*queue[:-2], np.concatenate(queue[-2:]))
        queues.append(queue)
    return {**backlog, "queues": (queues[0], queues[1])}


def join(first: Backlog, second: Backlog, block_size: int) -> Backlog:
    """The rows waiting in two streams. The whole blocks of each stay as they are."""
    schema, other = first["schema"] or second["schema"], second["schema"]
    if schema is not None and other is not None:
        columns = schema["columns"] or other["columns"]
        if schema["d"] != other["d"] or other["columns"] not in (None, columns):
            raise ValueError(
                f"other has columns {other['columns'] or other['d']} but this stream has "
                f"{schema['columns'] or schema['d']}; merged streams need the same, in one order"
            )
        check_same_units("other", other["units"], "this stream", schema["units"])
        schema = Schema(d=schema["d"], columns=columns, units=schema["units"] or other["units"])
    whole = matched(first) - matched(first) % block_size
    other_whole = matched(second) - matched(second) % block_size
    queues = []
    for queue, other_queue in zip(first["queues"], second["queues"], strict=True):
        (head, tail), (other_head, other_tail) = (
            _split(queue, whole),
            _split(other_queue, other_whole),
        )
        queues.append(head + other_head + tail + other_tail)
    (x_rows, y_rows), (more_x, more_y) = first["received"], second["received"]
    return Backlog(
        schema=schema, queues=(queues[0], queues[1]), received=(x_rows + more_x, y_rows + more_y)
    )

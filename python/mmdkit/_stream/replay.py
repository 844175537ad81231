"""Finds a stream that replays a fixed set of rows, whose chance features a bettor would learn."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._typing import Floats

# In standard errors. Only the few runs kept can ever recur, so this bound need not grow with time.
_IN_ORDER = 3.7
# Rows that recur in their own stream alone: so many, and so many times all other recurrences.
_FEWEST_ROWS, _LEAD = 12, 8


class Replay(TypedDict):
    watch: NDArray[np.uint64]  # the core's table of hashes
    rows: int
    reason: str | None


def watch_replay(earlier: Replay | None, x: Floats, y: Floats) -> Replay:
    """The state after these paired rows."""
    watch, counts = _core.stream.watch_replay(earlier["watch"] if earlier else None, x, y)
    rows = len(x) + (earlier["rows"] if earlier else 0)
    return Replay(
        watch=watch, rows=rows, reason=_reason(counts, min(rows, _core.stream.EARLY_ROWS))
    )


def _reason(
    counts: list[tuple[list[int], list[int], int, int, int]], early_rows: int
) -> str | None:
    for name, mine, theirs in zip("xy", counts, counts[::-1], strict=True):
        forward, backward, own, in_other, round_cells = mine
        _, _, their_own, in_mine, their_round_cells = theirs
        in_order = any(
            f - b > _IN_ORDER * math.sqrt(f + b) for f, b in zip(forward, backward, strict=True)
        )
        # A stream that is rounded more coarsely than the other repeats itself, and does differ.
        coarser = round_cells - their_round_cells > early_rows / 2
        if in_order or (
            not coarser and own >= max(_FEWEST_ROWS, _LEAD * (in_other + their_own + in_mine))
        ):
            return (
                f"{name} brings its earlier rows again, as a replayed reference does, so the test "
                "is not valid. Use each row once, or test batches with ReferenceTest"
            )
    return None

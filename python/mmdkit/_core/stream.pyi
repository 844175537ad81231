from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._stream.moments import Moments
from .._typing import Floats, Ints
from .kernel import Kernel

MAX_BLOCK_SIZE: int
MAX_KERNELS: int
FAR_LAG: int
EARLY_ROWS: int

def page_rows(block_size: int, /) -> int: ...
def sum_moments(
    kernels: Sequence[Kernel], x: Floats, y: Floats, block_size: int, scaling: Floats | None, /
) -> tuple[Moments, Floats] | None: ...
def shuffled_positions(n: int, seed: int, first: int, count: int, /) -> Ints: ...
def shuffled_rows(values: Floats, seed: int, first: int, out: Floats, /) -> None: ...
def all_finite(values: Floats, /) -> bool: ...
def play(
    frequencies: Floats, origin: Floats, state: Floats | None, x: Floats, y: Floats, played: int, /
) -> tuple[Floats, float]: ...
def count_votes(x: Floats, y: Floats, inverse_scale: Floats, /) -> tuple[int, int]: ...
def watch_replay(
    state: NDArray[np.uint64] | None, x: Floats, y: Floats
) -> tuple[NDArray[np.uint64], list[tuple[list[int], list[int], int, int, int]]]: ...

from collections.abc import Sequence

from .._stream.moments import Moments
from .._typing import Floats, Ints
from .kernel import Kernel

MAX_BLOCK_SIZE: int
MAX_KERNELS: int
FAR_LAG: int

def page_rows(block_size: int, /) -> int: ...
def sum_moments(
    kernels: Sequence[Kernel], x: Floats, y: Floats, block_size: int, scaling: Floats | None, /
) -> tuple[Moments, Floats] | None: ...
def shuffled_positions(n: int, seed: int, first: int, count: int, /) -> Ints: ...
def shuffled_rows(values: Floats, seed: int, first: int, count: int, /) -> Floats: ...
def play(
    frequencies: Floats, origin: Floats, state: Floats | None, x: Floats, y: Floats, played: int, /
) -> tuple[Floats, float]: ...
def count_votes(x: Floats, y: Floats, inverse_scale: Floats, /) -> tuple[int, int]: ...

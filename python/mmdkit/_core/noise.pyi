from collections.abc import Callable, Sequence
from typing import overload

from .._typing import Floats, Ints

class Law:
    @overload
    def __init__(self, name: str, parameters: Floats, /) -> None: ...
    @overload
    def __init__(self, draw: Callable[[int, int], Floats], /) -> None: ...

class Sampler:
    def __init__(self, laws: Sequence[Law], bars: Floats, /) -> None: ...
    def draw(self, rows: Ints, seed: int, /) -> Floats: ...

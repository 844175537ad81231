from collections.abc import Sequence

from .._typing import Floats

class Kernel:
    def __init__(self, terms: Sequence[tuple[str, Floats, float]], /) -> None: ...

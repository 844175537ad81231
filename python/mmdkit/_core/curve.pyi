from collections.abc import Sequence

from .._typing import Floats, Ints

_Rule = tuple[float, Floats, Floats, Floats]
_Parameters = tuple[Floats, Floats, Floats, Floats, float, Floats, Floats]

MOST_NOISY: int

class Quadrature:
    def __init__(
        self,
        first: Ints,
        kinds: Ints,
        x: Floats,
        noise: Floats,
        gains: Floats,
        log_weights: Floats,
        y: Floats,
        y_variances: Floats,
        n_components: int,
        rules: Sequence[_Rule],
        row_rules: Ints,
        turns: Floats,
    ) -> None: ...
    def place(self, at: _Parameters) -> Floats: ...
    def scores(self, at: _Parameters, values: Floats, slopes: Floats) -> Floats: ...
    def describe(self, at: _Parameters, values: Floats) -> Floats: ...

from collections.abc import Callable

from .._typing import Floats, Ints
from .fit import Model, Objective

class NodeModel(Model):
    def __init__(
        self,
        law: str,
        sites: Floats,
        logarithmic: bool,
        origin: Floats,
        basis: Floats,
        direction: Floats,
        offsets: Floats,
        covariates: Floats,
        groups: Ints,
        /,
    ) -> None: ...
    def nodes(self, theta: Floats, row: int, /) -> Floats: ...

def line_probabilities(nodes: Floats, readings: Floats, noise: Floats) -> Floats: ...

class Restricted(Model):
    def __init__(self, model: Model, values: Floats, free: Ints, /) -> None: ...

class CallbackModel(Model):
    def __init__(
        self,
        draw: Callable[[Floats, int, Ints, int], tuple[Floats, Floats]],
        dim: int,
        n_params: int,
        conditional_rows: int,
        gradient: int,
        /,
    ) -> None: ...

class LawObjective(Objective):
    def __init__(
        self,
        model: NodeModel,
        values: Floats,
        weights: Floats,
        once: Floats,
        twice: Floats,
        errors: Floats,
        levels: Floats,
        shares: Floats,
        /,
    ) -> None: ...

class RegressionObjective(Objective):
    def __init__(
        self,
        model: NodeModel,
        values: Floats,
        weights: Floats,
        kernel: Floats,
        starts: Ints,
        partners: Ints,
        pair_weights: Floats,
        /,
    ) -> None: ...

class GaussianRegressionObjective(Objective):
    def __init__(
        self,
        residuals: Floats,
        covariates: Floats,
        weights: Floats,
        kernel: Floats,
        sd: float,
        free_sd: bool,
        /,
    ) -> None: ...

class LogisticObjective(Objective):
    def __init__(
        self, margins: Floats, covariates: Floats, weights: Floats, cushion: float, /
    ) -> None: ...

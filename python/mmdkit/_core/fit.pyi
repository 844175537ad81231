from collections.abc import Callable, Sequence

from .._typing import Floats, Ints
from .kernel import Kernel
from .noise import Sampler

class Model: ...

class Objective:
    def evaluate(self, theta: Floats, /) -> Floats: ...
    def row_terms(self, theta: Floats, /) -> Floats: ...

class NoisyDraws:
    def __init__(
        self,
        sampler: Sampler,
        map: Floats,
        pool: Ints,
        trends: Sequence[tuple[int, Floats, Floats, Floats, Floats, Floats]],
        /,
    ) -> None: ...

class StochasticObjective(Objective):
    def step(self, theta: Floats, inlier_fraction: float, index: int, /) -> Floats: ...
    def twin(self) -> StochasticObjective: ...
    def sgd(
        self,
        theta: Floats,
        preconditioner: Floats,
        metric: Floats,
        longest_step: Floats,
        unsigned_params: Ints,
        inlier_fraction: float,
        free_inlier_fraction: bool,
        tolerance: float,
        first_step: int,
        max_rounds: int,
        callback: Callable[[Floats, float, float], bool] | None,
    ) -> tuple[Floats, Floats, float, bool, int, list[float]]: ...

class SimulatedObjective(StochasticObjective):
    def __init__(
        self,
        model: Model,
        kernel: Kernel,
        values: Floats,
        weights: Floats,
        noise: NoisyDraws | None,
        seed: int,
        total_draws: int,
        row_draws: int,
        /,
    ) -> None: ...

class LatentMixture(Model):
    def __init__(
        self, dim: int, n_components: int, response: bool, covariates: Floats, /
    ) -> None: ...

class RowBlocks:
    def __init__(
        self, values: Floats, weights: Floats, noise: Floats, roots: Floats | None, /
    ) -> None: ...

class NoiseNodes:
    def __init__(
        self,
        slots: Ints,
        weights: Floats,
        scales: Floats,
        spreads: Floats,
        offsets: Floats,
        biases: Floats,
        /,
    ) -> None: ...

class MixtureObjective(Objective):
    def __init__(
        self,
        model: LatentMixture,
        rows: RowBlocks,
        self_rows: RowBlocks,
        variances: Floats,
        heights: Floats,
        nodes: NoiseNodes,
        pair_nodes: NoiseNodes,
        map: Floats,
        /,
    ) -> None: ...

class MixtureLikelihood:
    def __init__(
        self,
        model: LatentMixture,
        rows: RowBlocks,
        floor: Floats,
        nodes: NoiseNodes,
        map: Floats,
        /,
    ) -> None: ...
    def posterior(self, theta: Floats, with_gradients: bool, /) -> tuple[Floats, Floats]: ...
    def information(self, theta: Floats, background: Floats, /) -> Floats: ...
    def climb(
        self, theta: Floats, background: Floats, units: Floats, tolerance: float, max_steps: int, /
    ) -> Floats: ...

class IntegratedObjective(StochasticObjective):
    def __init__(
        self,
        model: LatentMixture,
        rows: RowBlocks,
        variances: Floats,
        heights: Floats,
        noise: NoisyDraws,
        seed: int,
        passes: int,
        /,
    ) -> None: ...

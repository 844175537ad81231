from collections.abc import Callable

from .._typing import Floats, Ints
from .kernel import Kernel
from .noise import Sampler

class Model: ...

class Objective:
    def evaluate(self, theta: Floats, /) -> Floats: ...
    def row_terms(self, theta: Floats, /) -> Floats: ...

class NoisyDraws:
    def __init__(self, sampler: Sampler, map: Floats, pool: Ints, skews: Floats) -> None: ...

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
    ) -> None: ...

class LatentMixture(Model):
    def __init__(self, dim: int, n_components: int, response: bool, covariates: Floats) -> None: ...

class RowBlocks:
    def __init__(
        self, values: Floats, weights: Floats, noise: Floats, roots: Floats | None
    ) -> None: ...

class NoiseNodes:
    def __init__(self, weights: Floats, scales: Floats, biases: Floats) -> None: ...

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
    ) -> None: ...

class MixtureEstimate:
    def __init__(
        self,
        n_components: int,
        mixed: int,
        dim: int,
        n_covariates: int,
        theta: Floats,
        log_odds: Floats,
        tilt: Floats | None = None,
    ) -> None: ...
    def components(self) -> tuple[Floats, Floats]: ...
    n_components: int
    theta: Floats
    tilt: Floats
    log_odds: Floats

class Summit:
    at: MixtureEstimate
    log_likelihood: float
    outliers: float
    converged: bool

class MixtureLikelihood:
    def __init__(
        self,
        values: Floats,
        covariates: Floats,
        weights: Floats,
        noise: Floats,
        roots: Floats | None,
        nodes: NoiseNodes,
        map: Floats,
        floor: Floats,
        cells: Ints,
        log_background: Floats,
        scatter: Floats | None = None,
        sites: tuple[Floats, Floats, Floats] | None = None,
        projection: Floats | None = None,
    ) -> None: ...
    def row_scores(self, at: MixtureEstimate) -> Floats: ...
    def evaluate(self, at: MixtureEstimate) -> tuple[float, Floats, float]: ...
    def curvature(self, at: MixtureEstimate) -> tuple[Floats, Floats]: ...
    def posterior(
        self, at: MixtureEstimate, with_memberships: bool
    ) -> tuple[Floats, Floats, Floats]: ...
    def moments(self, at: MixtureEstimate, map: Floats) -> tuple[Floats, Floats]: ...
    def climb(
        self,
        start: MixtureEstimate,
        most_outliers: float,
        row_weight: float,
        max_steps: int,
        tolerance: float,
        fixed: Ints,
        callback: Callable[[Floats, float, float], bool] | None,
    ) -> Summit: ...
    def search(
        self,
        start: MixtureEstimate,
        n_components: int,
        most_components: int,
        most_outliers: float,
        row_weight: float,
        noise: Floats,
        progress: Callable[[int], object],
    ) -> tuple[Summit, bool]: ...

class SelectedLikelihood:
    def __init__(
        self,
        pilot: MixtureEstimate,
        own: tuple[MixtureLikelihood, Ints, Floats, Floats, Floats],
        contrasts: tuple[MixtureLikelihood, Ints, Floats, Floats, Floats],
        weights: Floats,
        cells: Ints,
        log_background: Floats,
        own_offsets: Floats,
        drawn: Floats,
        penalty: float,
    ) -> None: ...
    def evaluate(self, at: MixtureEstimate) -> tuple[float, Floats, float]: ...
    def information(self, at: MixtureEstimate) -> tuple[Floats, Floats, Floats]: ...
    def outliers(self, at: MixtureEstimate) -> Floats: ...
    def climb(
        self,
        start: MixtureEstimate,
        most_outliers: float,
        row_weight: float,
        max_steps: int,
        tolerance: float,
        fixed: Ints,
        callback: Callable[[Floats, float, float], bool] | None,
    ) -> Summit: ...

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
    ) -> None: ...

"""What the mixture and the regressor share as estimators."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._engine import driver
from .._engine.control import Control
from .._input import check_count, draw_seed, make_rng
from .._measurement.measurement import check_pairing
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.kernel import UserKernel
from .._models.mixture.likelihood import NoisyMixture
from .._models.mixture.model import MixtureModel, Presenter
from .._models.mixture.search import MOST_COMPONENTS, find_mixture, search_rows
from .._resistant.scale import centre_and_scale
from .._typing import Ints, Seed
from .base import Fitted, MinimumMMD, estimate_attributes
from .goodness import GoodnessOfFitResult, goodness_of_fit


def describe_noise(estimator: Any) -> list[str]:
    """A line for the summary of a fit that may have had error bars."""
    meaning = {
        "paired": "each row's own error bar",
        "pooled": "error bars pooled over rows",
        "trend": "error bars that follow the value",
    }[estimator.noise_pairing_]
    return [f"noise {estimator.noise!r}, with {meaning}"] if estimator._had_error_bars else []


class LatentEstimator(MinimumMMD):
    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        noise: Any = "gaussian",
        noise_pairing: str = "auto",
        selection: Callable[..., Any] | None = None,
        kernel: Any = None,
        solver: str = "auto",
        refine: bool = True,
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.noise_pairing = noise_pairing
        self.selection = selection
        self.kernel = kernel
        self.solver = solver
        self.refine = refine
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def _asked_components(self) -> int | None:
        if isinstance(self.n_components, str) and self.n_components == "auto":
            return None
        return check_count(
            'n_components, unless it is "auto",', self.n_components, 1, MOST_COMPONENTS
        )

    def _user_kernel(
        self, data: Dataset, names: Sequence[Hashable] | None, drawn: Ints
    ) -> UserKernel | None:
        """`data` must still hold all the user's columns."""
        if self.kernel is None:
            return None
        return UserKernel.read(self.kernel, search_rows(data.sample).values, names, drawn)

    def _solve(
        self,
        data: Dataset,
        starts: Callable[[Rows], Sequence[NoisyMixture]],
        kernel: UserKernel | None,
        present: Presenter,
        flag: Callable[[driver.FitResult[MixtureModel], FittedMixture], None],
        control: Control,
        **attributes: Any,
    ) -> Fitted:
        """`flag` marks the estimates that the data do not determine."""
        pairing, rows = check_pairing(self.noise_pairing), search_rows(data.sample)
        pilot = find_mixture(
            data,
            starts(rows.recentred()),
            self._asked_components(),
            present,
            pairing,
            kernel,
            control,
        )
        result = driver.fit(pilot, data, control)
        if pilot.exhausted:
            result = replace(result, solution=replace(result.solution, converged=False))
        law, scores = result.model.judged(data, result.refined and control.inlier_fraction != 1)
        mixture = law.mixture
        if not mixture.line.size:  # in the order of the estimates
            law = replace(law, mixture=mixture.take(np.argsort(mixture.means[:, 0])))
        fitted = FittedMixture(law, np.array(centre_and_scale(rows.values)))
        flag(result, fitted)
        attributes |= {
            "n_components_": len(mixture.weights),
            "noise_pairing_": pilot.measurement.name,
            "refined_": result.refined,
            "_incomplete": data.incomplete,
            "_plain_law": fitted.to_plain(),
        }
        return Fitted(
            result, result.pilot.kernel, scores, attributes | estimate_attributes(result.estimates)
        )

    @property
    def _law(self) -> FittedMixture:
        check_is_fitted(self)
        return FittedMixture.from_plain(self._plain_law)

    def _summary_details(self) -> list[str]:
        size = f"{self.n_components_} component{'s' * (self.n_components_ > 1)}"
        size += ", chosen by BIC" * isinstance(self.n_components, str)
        mixture = self._law.law.mixture
        if mixture.line.size:
            size = f"true covariates in {size}" if mixture.means.size else "exact covariates"
        return [size, *describe_noise(self)]

    def _replica(self, seed: int) -> Any:
        pairing = "paired" if self.noise_pairing_ == "paired" else self.noise_pairing
        return (
            super()
            ._replica(seed)
            .set_params(n_components=self.n_components_, noise_pairing=pairing)
        )

    def _goodness_of_fit(
        self,
        rows: Rows,
        refit: Callable[[Any, Rows], object],
        n_resamples: int,
        n_jobs: int | None,
        seed: Seed,
    ) -> GoodnessOfFitResult:
        """`refit(replica, rows)` fits an estimator to simulated rows."""

        def law_of(data: Rows, rng: np.random.Generator) -> FittedMixture:
            replica = self._replica(draw_seed(rng))
            refit(replica, data)
            return FittedMixture.from_plain(replica._plain_law)

        return goodness_of_fit(
            self._law, rows, self.noise_pairing_, law_of, n_resamples, n_jobs, make_rng(seed)
        )

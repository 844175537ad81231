"""What the mixture and the regressor share as estimators."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._fit.base import Fitted, MinimumMMD
from .._fit.control import Control
from .._fit.estimates import Report
from .._fit.pairing import check_pairing
from .._fit.rows import Rows
from .._fit.source import Source
from .._input import check_count, draw_seed, make_rng
from .._typing import Floats, Ints, Seed
from .fit import LatentFit, Settings, fit_latent, search_rows
from .fitted import FittedLaw
from .frame import Frame
from .goodness import GoodnessOfFitResult, goodness_of_fit
from .kernel import UserKernel
from .state import Latent, Layout


class LatentEstimator(MinimumMMD):
    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        noise: Any = "gaussian",
        noise_pairing: str = "auto",
        kernel: Any = None,
        solver: str = "auto",
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.noise_pairing = noise_pairing
        self.kernel = kernel
        self.solver = solver
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def _asked_components(self) -> int | None:
        if isinstance(self.n_components, str) and self.n_components == "auto":
            return None
        return check_count('n_components, unless it is "auto",', self.n_components, 1, 200)

    def _user_kernel(
        self, source: Source, names: Sequence[Hashable] | None, drawn: Ints
    ) -> UserKernel | None:
        """`source` must still hold all the user's columns."""
        if self.kernel is None:
            return None
        return UserKernel.read(
            self.kernel, source.sample.evenly_weighted(2000).values, names, drawn
        )

    def _solve(
        self,
        source: Source,
        starts: Callable[[Rows], Sequence[tuple[Frame, Latent]]],
        kernel: UserKernel | None,
        report: Callable[[Frame, Layout, Floats], Report],
        control: Control,
    ) -> tuple[LatentFit, FittedLaw, Rows]:
        """Also returns the search's rows."""
        pairing, seed = check_pairing(self.noise_pairing), draw_seed(make_rng(self.random_state))
        settings = Settings(self._asked_components(), kernel, pairing, seed, report)
        some = search_rows(source.sample)
        fit = fit_latent(source, some, starts(some.recentred()), settings, control)
        return fit, FittedLaw(fit.plan.frame, fit.latent), some

    @staticmethod
    def _fitted(
        source: Source, fit: LatentFit, law: FittedLaw, some: Rows, attributes: dict[str, Any]
    ) -> Fitted:
        scores = None if source.rows is None else law.outlier_scores(source.rows, some)
        attributes |= {
            "n_components_": len(law.latent.weights),
            "noise_pairing_": fit.plan.pairing.name,
            "outlier_score_": scores,
            "outliers_": None if scores is None else scores > 0.5,
            "_plain_law": law.to_plain(),
        }
        for name in fit.estimates.names:
            attributes[f"{name}_"] = fit.estimates.value(name)
            attributes[f"{name}_stderr_"] = fit.estimates.stderr(name)
        return Fitted(fit.solution, fit.estimates, fit.plan.kernel.public, some.size, attributes)

    @property
    def _law(self) -> FittedLaw:
        check_is_fitted(self)
        return FittedLaw.from_plain(self._plain_law)

    def _summary_details(self) -> list[str]:
        details = []
        if self._had_error_bars:
            meaning = {
                "paired": "each row's own error bar",
                "pooled": "error bars pooled over rows",
                "trend": "error bars that follow the value",
            }
            details.append(f"noise {self.noise!r}, with {meaning[self.noise_pairing_]}")
        if self.outliers_ is not None:
            details.append(f"{self.outliers_.sum():,} rows flagged as outliers")
        return details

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

        def law_of(data: Rows, rng: np.random.Generator) -> FittedLaw:
            replica = self._replica(draw_seed(rng))
            refit(replica, data)
            return FittedLaw.from_plain(replica._plain_law)

        return goodness_of_fit(
            self._law, rows, self.noise_pairing_, law_of, n_resamples, n_jobs, make_rng(seed)
        )

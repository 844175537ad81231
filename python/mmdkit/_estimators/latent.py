"""What the mixture and the regressor share as estimators."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._engine.control import Control
from .._engine.estimates import Estimates
from .._input import check_count, draw_seed, make_rng
from .._measurement.measurement import check_pairing
from .._measurement.selection import Selection, check_selected_pairing, unseen_notes
from .._models.mixture.completion import completed
from .._models.mixture.far_rows import FarRows
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.kernel import UserKernel
from .._models.mixture.likelihood import NoisyMixture
from .._models.mixture.misfit import misfits
from .._models.mixture.model import MixtureModel, Presenter
from .._models.mixture.pilot import find_mixture
from .._models.mixture.search import MOST_COMPONENTS, search_rows
from .._models.mixture.shapes import MOST_COLUMNS, Bends
from .._models.mixture.stages import Request, finish
from .._models.mixture.starts import hot_deck
from .._models.mixture.unseen import log_seen, with_unseen
from .._resistant.scale import centre_and_scale
from .._typing import Floats, Ints, Seed
from .base import Fitted, MinimumMMD, estimate_attributes
from .goodness import GoodnessOfFitResult, goodness_of_fit
from .line import with_far_rows

_BAND_ROWS = 20_000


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
        flag: Callable[[Estimates, MixtureModel, FittedMixture], None],
        request: Request,
        control: Control,
        far: FarRows | None = None,
        **attributes: Any,
    ) -> Fitted:
        """`flag` marks the estimates that the data do not determine. `far` rows are set aside."""
        whole, data = data, data if far is None else data.without(far)
        pairing, rows = check_pairing(self.noise_pairing), search_rows(data.sample)
        if selected := request.selection is not None:
            check_selected_pairing(pairing)
        pilot = find_mixture(
            data,
            starts(rows.recentred()),
            request.size,
            present,
            pairing,
            kernel,
            control,
            selected=selected,
        )
        result, law, scores, seen = finish(pilot, data, request, control)
        mixture = law.mixture
        if not mixture.line.size:  # in the order of the estimates
            law = replace(law, mixture=mixture.take(np.argsort(mixture.means[:, 0])))
        fitted = FittedMixture(law, np.array(centre_and_scale(hot_deck(rows).values)))
        if (
            request.size is None
            and seen is None
            and not mixture.line.size
            and mixture.means.shape[1] <= MOST_COLUMNS
            and not pilot.measurement.strong
        ):
            judged = pilot.measurement.corrected(data.sample.evenly_weighted(_BAND_ROWS))[0]
            fitted = replace(fitted, bends=Bends.fit(law, judged))
        flag(result.estimates, result.model, fitted)
        scores = with_far_rows(whole, far, scores)
        if control.inlier_fraction is None:
            share = result.solution.inlier_fraction * data.sample.size / whole.sample.size
            if scores is not None and whole.rows is not None and result.refined:
                share = 1 - float(np.average(scores, weights=whole.rows.weights))
            attributes["inlier_fraction_"] = share
        attributes |= {
            "n_components_": len(mixture.weights),
            "noise_pairing_": pilot.measurement.name,
            "refined_": result.refined,
            "_incomplete": data.incomplete,
            "_plain_law": fitted.to_plain(),
        }
        attributes |= estimate_attributes(result.estimates)
        return Fitted(
            result,
            result.pilot.kernel,
            scores,
            attributes,
            misfits(result.model, law) if seen is None else unseen_notes(seen),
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
        """`refit(replica, rows)` fits an estimator to simulated rows.

        Incomplete and unseen rows are first drawn from the fit, which is then made anew.
        """
        fitted, rng, selection = self._law, make_rng(seed), self._selection(rows)

        def law_of(data: Rows, rng: np.random.Generator) -> FittedMixture:
            replica = self._replica(draw_seed(rng))
            refit(replica.set_params(selection=None), data)
            return FittedMixture.from_plain(replica._plain_law)

        if rows.marks is not None or selection is not None:
            rows = rows if selection is None else with_unseen(fitted.law, selection, 1, rows)
            rows = completed(fitted.law, rows, 1, rng)
            fitted = law_of(rows, rng)
        return goodness_of_fit(fitted, rows, self.noise_pairing_, law_of, n_resamples, n_jobs, rng)

    def _selection_arguments(self, rows: Rows) -> tuple[Floats, ...]:
        return (rows.values.copy(),)

    def _selection(self, rows: Rows) -> Selection | None:
        return Selection.read(self.selection, self._selection_arguments, Dataset.of(rows))

    def _mean_log_density(self, rows: Rows) -> float:
        """Of seen rows. The selection's own factor is the same for every model, and is left out."""
        fitted, selection = self._law, self._selection(rows)
        return fitted.score(
            rows, 0.0 if selection is None else -log_seen(fitted.law, rows, selection)
        )

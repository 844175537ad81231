"""A generalised linear model as the engine fits it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import FitResult, Problem
from ..._engine.mmd import MMDLoss, Objective
from ..._resistant.background import outlier_posterior, score_cells
from ..._typing import Bools, Floats
from ...models._univariate import IMPOSSIBLE
from .covariance import bounded_covariance
from .families import Gaussian, Logistic, NegativeBinomial
from .likelihood import ScoringLoss, WeightedLikelihood
from .objectives import PilotFit
from .scoring import ridge


def _nearly_separated(pilot: PilotFit) -> bool:
    """Whether a few rows hold the slopes finite."""
    if not pilot.self_weighted:
        return False
    eta = pilot.eta(pilot.subset)
    doubt = np.mean(special.expit(eta) * special.expit(-eta)) * pilot.subset.size
    return bool(doubt < len(pilot.coef))


@dataclass(frozen=True)
class GeneralisedLinearModel:
    pilot: PilotFit
    first: PilotFit  # to go back to, if the classes turn out to be nearly separated
    needs_mmd = False

    @property
    def refinable(self) -> bool:
        """A classifier's own loss is as precise as the likelihood already."""
        pilot = self.pilot
        return pilot.tapered and pilot.kernel_x is None and not isinstance(pilot.family, Logistic)

    @classmethod
    def starting_at(
        cls, pilot: PilotFit, data: Dataset, control: Control
    ) -> "GeneralisedLinearModel":
        exact, binary = control.use_exact(data, None), isinstance(pilot.family, Logistic)
        if pilot.kernel_x is not None and (not exact or data.rows is None):
            raise ValueError("kernel_x needs the exact solver, and data in memory")
        pilot = replace(
            pilot, self_weighted=binary and exact and not (pilot.user_kernel or pilot.kernel_x)
        )
        pilot = replace(pilot, nearly_separated=_nearly_separated(pilot))
        return cls(pilot, pilot)

    def mmd(self, data: Dataset, control: Control) -> Problem["GeneralisedLinearModel"]:
        pilot = self.pilot
        if pilot.nearly_separated:
            return self.likelihood(data, control)
        if pilot.kernel_x is not None and data.tidy is not None:
            data = Dataset.of(data.tidy)  # a sample would have other pairs

        def exact(rows: Rows) -> tuple[Objective, Floats]:
            weights = rows.weights * pilot.row_weights(rows)
            return pilot.objective(rows, weights, None), weights

        def simulated(rows: Rows) -> tuple[Objective, Floats]:
            weights = rows.weights * pilot.row_weights(rows)
            return pilot.objective(rows, weights, control.seed), weights

        # Two classes leave no room for a share of other values. Overdispersion, or a kernel that is
        # much wider than the scatter, cannot tell such a share from the dispersion.
        wide = pilot.user_kernel is None and pilot.resolution**2 > pilot.dispersion / 4
        whole = pilot.tapered and (wide or isinstance(pilot.family, Logistic | NegativeBinomial))
        drawn = simulated if control.solver == "sgd" else None
        loss = MMDLoss.build(
            data,
            exact,
            drawn,
            replace(control, inlier_fraction=1.0) if whole else control,
            pilot.start,
            sds=pilot.sds,
            information=pilot.information,
            score_factors=pilot.score_factors(data.sample),
        )

        def restarts(theta: Floats) -> bool:
            return _nearly_separated(pilot.moved_to(loss.squared(theta)))

        def moved(theta: Floats) -> GeneralisedLinearModel:
            if restarts(theta) and control.remaining > 0:
                return replace(self, pilot=replace(self.first, nearly_separated=True))
            return replace(self, pilot=pilot.moved_to(loss.squared(theta)))

        return Problem(
            loss,
            pilot.quantities(),
            moved,
            lambda theta: np.inf if restarts(theta) else pilot.shift(theta),
        )

    def likelihood(self, data: Dataset, control: Control) -> Problem["GeneralisedLinearModel"]:
        likelihood = WeightedLikelihood.of(self.pilot, data.sample)
        return Problem(
            ScoringLoss.build(likelihood, data),
            likelihood.quantities(),
            lambda theta: replace(self, pilot=likelihood.at(theta)),
            lambda theta: 0.0,  # the weights have followed θ
        )


def marked(normal_scores: Floats, aside: Bools) -> Floats:
    """Finite, but for the rows that are set aside."""
    return np.where(aside, np.inf, np.clip(normal_scores, -IMPOSSIBLE, IMPOSSIBLE))


def outlier_scores(z: Floats, rows: Rows) -> Floats:
    """From `marked` normal scores."""
    posterior = outlier_posterior(*score_cells(np.minimum(z, IMPOSSIBLE)), rows)
    return np.where(np.isinf(z), 1, posterior)


def _separated(pilot: PilotFit) -> bool:
    """Whether every row that still counts is on its own side, or would be without the ridge."""
    rows = pilot.subset
    margins = pilot.unclipped_eta(rows) * (2 * rows.values[:, 0] - 1)
    if not pilot.nearly_separated:
        return bool(((margins > 0) | (margins < -30)).all())
    margins = margins[pilot.row_weights(rows) > 0.01]
    # Along the slopes, the ridge has half the curvature of separated rows that reach the boundary.
    curvature = pilot.family.information(margins, 1) @ np.minimum(margins, 30) ** 2
    held = ridge(pilot, rows.size) @ pilot.coef**2
    return bool((margins > 0).all() or held > 0.25 * curvature * rows.size / len(rows))


def judged(pilot: PilotFit, data: Dataset) -> Floats | None:
    """Each row's outlier score, if the rows are in memory."""
    z = data.per_row(lambda rows: marked(pilot.row_scores(rows), pilot.aside(rows.covariates)))
    return None if z is None or data.rows is None else outlier_scores(z, data.rows)


def diagnosed(
    result: FitResult[GeneralisedLinearModel], data: Dataset, scores: Floats | None
) -> FitResult[GeneralisedLinearModel]:
    """With bounds on the covariance, the share of inliers, and undetermined slopes marked."""
    used, found, solution = result.pilot.pilot, result.model.pilot, result.solution
    binary, rows = isinstance(found.family, Logistic), data.rows
    covariance = bounded_covariance(
        solution.covariance, used.unit, found, data.sample, result.refined
    )
    solution = replace(solution, covariance=covariance)
    if found.tapered:
        if scores is None or rows is None:
            rows, scores = data.sample, judged(found, Dataset.of(data.sample))
        assert scores is not None
        share = 1 - float(np.average(scores, weights=rows.weights))
        solution = replace(solution, inlier_fraction=share)
    result = replace(result, solution=solution)
    if isinstance(found.family, Gaussian) and found.free_dispersion:
        values = result.estimates.values
        values["scale"] = np.maximum(values["scale"], found.least_dispersion)
    if found.at_poisson_limit:
        counts = found.row_information  # there the dispersion's information is Σ mean² / 2
        error = np.sqrt(2 / (np.mean(counts**2) * data.sample.size))
        result.estimates.errors["scale"] = np.array(error)
    collinear = found.columns.collinear
    for slopes, reason in (
        (collinear, "columns of X are constant or collinear"),
        (np.full_like(collinear, binary and _separated(found)), "X separates the classes"),
    ):
        result.estimates.flag("coef", slopes, reason)
        result.estimates.flag("intercept", slopes.any() and found.columns.intercept, reason)
    return result

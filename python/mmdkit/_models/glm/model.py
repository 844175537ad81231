"""A generalised linear model as the engine fits it."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import FitResult, Problem
from ..._engine.mmd import MMDLoss, Objective
from ..._resistant.background import outlier_posterior, score_cells
from ..._typing import Floats
from ...models._univariate import IMPOSSIBLE
from .covariance import bounded_covariance
from .families import Gaussian, Logistic, NegativeBinomial
from .logistic_start import overlap
from .objectives import PilotFit
from .start import RIDGE


@dataclass(frozen=True)
class _Penalised:
    objective: Objective
    pilot: PilotFit

    def evaluate(self, theta: Floats, /) -> Floats:
        terms = self.objective.evaluate(theta)
        terms[1] -= self.pilot.penalty(theta) / (2 * self.pilot.subset.size)
        return terms

    def row_terms(self, theta: Floats, /) -> Floats:
        return self.objective.row_terms(theta)


def _nearly_separated(pilot: PilotFit) -> bool:
    """Whether a few rows hold the slopes finite."""
    if not pilot.self_weighted:
        return False
    doubt = overlap(pilot.eta(pilot.subset)) * pilot.subset.size / len(pilot.subset)
    return doubt < len(pilot.coef)


@dataclass(frozen=True)
class GeneralisedLinearModel:
    pilot: PilotFit
    first: PilotFit  # to go back to, if the classes turn out to be nearly separated
    refinable = needs_mmd = False

    @classmethod
    def starting_at(
        cls, pilot: PilotFit, data: Dataset, control: Control
    ) -> "GeneralisedLinearModel":
        exact, binary = control.use_exact(data, None), isinstance(pilot.family, Logistic)
        if pilot.kernel_x is not None and (not exact or data.rows is None):
            raise ValueError("kernel_x needs the exact solver, and data in memory")
        # Two classes leave no room for a share of other values. Overdispersion, or a kernel that is
        # much wider than the scatter, cannot tell such a share from the dispersion.
        wide = pilot.user_kernel is None and pilot.resolution**2 > pilot.dispersion / 4
        if pilot.tapered and (binary or wide or isinstance(pilot.family, NegativeBinomial)):
            control.inlier_fraction = 1.0
        pilot = replace(
            pilot, self_weighted=binary and exact and not (pilot.user_kernel or pilot.kernel_x)
        )
        pilot = replace(pilot, nearly_separated=_nearly_separated(pilot))
        return cls(pilot, pilot)

    def mmd(self, data: Dataset, control: Control) -> Problem["GeneralisedLinearModel"]:
        pilot = self.pilot
        if pilot.kernel_x is not None and data.tidy is not None:
            data = Dataset.of(data.tidy)  # a sample would have other pairs

        def exact(rows: Rows) -> tuple[Objective, Floats]:
            weights = rows.weights * pilot.row_weights(rows)
            objective = pilot.objective(rows, weights, None)
            return _Penalised(objective, pilot) if pilot.nearly_separated else objective, weights

        def simulated(rows: Rows) -> tuple[Objective, Floats]:
            weights = rows.weights * pilot.row_weights(rows)
            return pilot.objective(rows, weights, control.seed), weights

        # A fit passes close to a row of leverage h, which hides all but 1 − h of its residual (HC3;
        # MacKinnon & White 1985). The sandwich itself allows for the mean leverage.
        mean = min(len(pilot.start) / data.sample.size, 0.5)
        factors = np.sqrt(1 - mean) / (1 - np.minimum(pilot.leverage(data.sample), 0.8))
        drawn = simulated if control.solver == "sgd" else None
        loss = MMDLoss.build(
            data,
            exact,
            drawn,
            control,
            pilot.start,
            sds=pilot.sds,
            information=pilot.information,
            score_factors=factors,
        )

        def restarts(theta: Floats) -> bool:
            return not pilot.nearly_separated and _nearly_separated(
                pilot.moved_to(loss.squared(theta))
            )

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
        raise TypeError("these fits are not refined")


def outlier_scores(normal_scores: Floats, rows: Rows) -> Floats:
    return outlier_posterior(*score_cells(normal_scores), rows)


def _separated(pilot: PilotFit) -> bool:
    """Whether every row that still counts is on its own side, or would be without the ridge."""
    rows = pilot.subset
    margins = pilot.eta(rows) * (2 * rows.values[:, 0] - 1)
    if not pilot.nearly_separated:
        return bool(((margins > 0) | (margins < -30)).all())
    margins = margins[pilot.row_weights(rows) > 0.01]
    # Along the slopes, the ridge has half the curvature of separated rows that reach the boundary.
    curvature = pilot.family.information(margins, 1) @ np.minimum(margins, 30) ** 2
    ridge = RIDGE * pilot.coef[1:] @ pilot.coef[1:]
    return bool((margins > 0).all() or ridge > 0.25 * curvature * rows.size / len(rows))


def judged(pilot: PilotFit, data: Dataset) -> Floats | None:
    """Each row's outlier score, which is one in a far group, if the rows are in memory."""

    def scores(rows: Rows) -> Floats:
        return np.where(pilot.aside.cut_off(rows.covariates), np.inf, pilot.normal_scores(rows))

    z = data.per_row(scores)
    if z is None or data.rows is None:
        return None
    return np.where(np.isinf(z), 1, outlier_scores(np.minimum(z, IMPOSSIBLE), data.rows))


def diagnosed(
    result: FitResult[GeneralisedLinearModel], data: Dataset, scores: Floats | None
) -> FitResult[GeneralisedLinearModel]:
    """With bounds on the covariance, the share of inliers, and undetermined slopes marked."""
    used, found, solution = result.pilot.pilot, result.model.pilot, result.solution
    binary, rows = isinstance(found.family, Logistic), data.rows
    covariance = bounded_covariance(solution.covariance, used.unit, found, data.sample)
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
    result.estimates.flag_slopes(found.design.collinear, "columns of X are constant or collinear")
    if binary and _separated(found):
        result.estimates.flag_slopes(
            np.ones_like(found.design.collinear), "X separates the classes"
        )
    return result

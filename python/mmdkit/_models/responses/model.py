"""A covariate law and a response, fitted together by likelihood.

The law is a latent mixture with a line of no scatter, whose last column is the linear predictor.
Each row counts by its probability of being an inlier at the pilot. A free dispersion is one more
parameter, whose root follows the mixture's θ.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from ... import _core
from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import Problem
from ..._engine.estimates import Named, Quantities, Scale
from ..._engine.losses import LikelihoodLoss
from ..._measurement.sites import without_response
from ..._resistant.background import MOST_OUTLIERS, fit_log_odds, score_cells, without_near_rings
from ..._resistant.rings import SetAside
from ..._typing import Floats
from ...models._univariate import IMPOSSIBLE
from ..glm.families import NegativeBinomial
from ..mixture.likelihood import ACCURATE, ROUGH, NoisyMixture
from ..mixture.model import MixtureModel, Subspace
from .cells import Response

_STEP = 0.02  # relative, in the dispersion, for its derivatives
_ALTERNATIONS = 12
_SUMMIT = 1e-4  # the gain in log likelihood, a parameter, at which a climb ends


def calibrated(covariates: MixtureModel, rows: Rows) -> Floats:
    """The noisy covariates' posterior means, and then the exact ones."""
    x = covariates.measurement.corrected(rows.select(np.arange(rows.values.shape[1] - 1)))[0]
    return np.hstack([covariates.law.moments(x)[0], rows.covariates])


@dataclass(frozen=True)
class ResponseModel:
    covariates: MixtureModel  # alone: it judges and corrects their measurements
    joint: MixtureModel
    response: Response
    free_dispersion: bool
    robust: bool
    aside: SetAside  # in the `calibrated` covariates
    log_odds: Floats | None = None  # of the background's rings; None before they are fitted
    refinable, needs_mmd = True, False

    def mmd(self, data: Dataset, control: Control) -> Problem["ResponseModel"]:
        raise TypeError("these fits are by likelihood alone")

    def _native(
        self,
        law: NoisyMixture,
        rows: Rows,
        response: Response,
        fineness: tuple[int, int] = ACCURATE,
    ) -> _core.fit.MixtureLikelihood:
        nodes, sites = law.nodes(rows, fineness), response.sites(rows, law.coordinates)
        return law.native(response.linked(rows), nodes, robust=False, sites=sites)

    def _corrected(self, rows: Rows) -> Rows:
        """For error bars that follow the value."""
        if not self.covariates.measurement.curves:
            return rows
        x = np.arange(rows.values.shape[1] - 1)
        return rows.with_columns(x, self.covariates.measurement.corrected(rows.select(x))[0])

    def _normal_scores(self, rows: Rows) -> Floats:
        """Of y given the measured covariates: the distance to the η that explains it best, and
        y's own normal score there."""
        law, family, y = self.joint.law.paired, self.response.family, rows.values[:, -1]
        means, variances = (part[:, -1] for part in law.moments(without_response(rows)))
        likelihood = self._native(law, rows, self.response, ROUGH)
        best = likelihood.moments(law.estimate, law.coordinates.inverse[-1:])[0][:, 0]
        best += law.true_offsets(rows)[:, -1]
        eta = np.clip(best + (0 if rows.offsets is None else rows.offsets), *family.limits)
        own = family.model._data_scores(
            family.params(eta, self.response.dispersion), y, nearest=True
        )
        z = np.copysign(
            np.sqrt(own**2 + (best - means) ** 2 / (variances + 1e-6)), own + 1e-9 * (best - means)
        )
        return np.asarray(np.clip(np.nan_to_num(z, nan=IMPOSSIBLE), -IMPOSSIBLE, IMPOSSIBLE))

    def outlier_scores(self, rows: Rows) -> Floats:
        """One for a response that the family cannot produce."""
        impossible = ~self.response.family.model._possible(rows.values[:, -1])
        if self.log_odds is None:
            return impossible.astype(float)
        if self.aside.rings is not None:
            impossible |= self.aside(calibrated(self.covariates, rows))
        cells, log_ratios = score_cells(self._normal_scores(self._corrected(rows)))
        return np.maximum(special.expit(log_ratios + self.log_odds[cells]), impossible)

    def judging(self) -> "ResponseModel":
        """With the background's shares fitted. The rings in the family's own tails stay empty."""
        rows = self.joint.subset
        log_odds = fit_log_odds(
            *score_cells(self._normal_scores(self._corrected(rows))), rows, MOST_OUTLIERS
        )
        return replace(self, log_odds=without_near_rings(log_odds, 1, len(rows)))

    @cached_property
    def _noise(self) -> Floats:
        """In z. A response's noise is the inverse of its information."""
        law, rows = self.joint.law, self.joint.subset
        eta = law.moments(without_response(rows))[0][:, -1] + (
            0 if rows.offsets is None else rows.offsets
        )
        information = np.mean(self.response.family.information(eta, self.response.dispersion))
        return np.append(
            law.coordinates.typical_noise(rows)[:-1], 1 / (information + 1 / len(rows))
        )

    @cached_property
    def _mean_response(self) -> float:
        y = self.joint.subset.values[:, -1]
        return float(np.mean(np.minimum(y := self.response.possible(y), np.quantile(y, 0.99) + 1)))

    @property
    def _dispersion_floor(self) -> float:
        """A dispersion that the data could not tell from zero."""
        counts = isinstance(self.response.family, NegativeBinomial)
        return 0.02 / max(self._mean_response, 0.1) if counts else 1e-12

    def _with_scale(self, quantities: Quantities, count: int) -> Quantities:
        family, known = self.response.family, self.response.dispersion

        def named(phi: Floats) -> Named:
            found = quantities.function(phi[..., :count])
            del found["scatter"]
            if family.dispersion_direction is not None:
                dispersion = (
                    phi[..., count] if self.free_dispersion else np.full(phi.shape[:-1], known)
                )
                found["scale"] = family.scale(dispersion, self._mean_response)
            return found

        return Quantities(
            named, quantities.scales | {"scale": Scale(log_offset=self._dispersion_floor)}
        )

    def likelihood(self, data: Dataset, control: Control) -> Problem["ResponseModel"]:
        law, sample, fixed, floor = (
            self.joint.law,
            data.sample,
            self.joint.fixed(self.joint.law.parametrisation),
            self._dispersion_floor,
        )
        shape, extra = law.parametrisation, int(self.free_dispersion)
        space, quantities, fields = self.joint.problem_fields(law, self._noise, fixed)
        free, count = space.free, len(space.free)

        def prepared(rows: Rows) -> tuple[Rows, float]:
            inliers = 1 - self.outlier_scores(rows)
            return replace(self._corrected(rows), weights=rows.weights * inliers), float(
                rows.weights.sum()
            )

        def terms_of(rows: Rows) -> "_Terms":
            return _Terms(self, rows, space, floor)

        def row_mean(terms: _Terms, total: float) -> tuple[RowMean, float]:
            ignored = total - terms.rows.weights.sum()
            return lambda theta: np.append(terms.evaluate(theta), ignored) / total, total

        def build(rows: Rows) -> tuple[RowMean, float]:
            rows, total = prepared(rows)
            return row_mean(terms_of(rows), total)

        rows, total = prepared(sample)
        terms, unit = terms_of(rows), sample.row_weight

        def information(theta: Floats) -> tuple[Floats, Floats]:
            scores = terms.row_scores(theta) * (rows.weights / sample.weights)[:, None]
            return terms.information(theta) / total, sample.score_covariance(scores)

        def climb(control: Control) -> Floats:
            """In the mixture, and then by a Newton step on the dispersion's profile."""
            theta, share = loss.start.copy(), rows.weights.sum() / total

            def record(whole: Floats, value: float, _: float) -> bool:
                return control.record(
                    np.append(whole[free], theta[count:]), -value * unit / total, share
                )

            for _ in range(_ALTERNATIONS):
                found = terms.native(theta, 0).climb(
                    terms.at(theta),
                    0,
                    unit,
                    control.remaining,
                    _SUMMIT * (4 + count),
                    fixed,
                    record,
                )
                theta[:count] = found.at.theta[free]
                if not extra or control.remaining <= 0:
                    break
                slope, dispersion = (
                    terms.dispersion_scores(theta)[0] @ rows.weights / unit,
                    theta[-1] ** 2,
                )
                matrix = terms.information(theta) / unit
                shared = (
                    matrix[-1, :-1]
                    @ np.linalg.lstsq(matrix[:-1, :-1], matrix[-1, :-1], rcond=1e-8)[0]
                )
                step = slope / max(matrix[-1, -1] - shared, 0.1 * matrix[-1, -1])
                step = np.clip(step, -0.8 * dispersion, 2 * (dispersion + floor))
                theta[-1] = np.sqrt(min(dispersion + step, self.response.family.largest_dispersion))
                if step * slope < 0.05:
                    break
            return theta

        def moved(theta: Floats) -> ResponseModel:
            joint = replace(self.joint, law=law.at(terms.at(theta)))
            model = replace(self, joint=joint, response=terms.response(theta, 0))
            return model.judging() if self.robust and distance(theta) > 0.1 else model

        def distance(theta: Floats) -> float:
            """Only the rows' weights depend on the pilot."""
            gaps = np.abs(np.abs(theta) - np.abs(loss.start)) / loss.units
            return float(self.robust * np.max(gaps * (loss.tolerances == 1), initial=0))

        root = np.sqrt([self.response.dispersion + floor] * extra)
        loss = LikelihoodLoss(
            sample=sample,
            start=np.append(law.theta[free], root),
            units=np.append(fields["units"], np.sqrt(root**2 + floor / _STEP)),
            sds=np.append(fields["sds"], count + np.arange(extra)),
            tolerances=np.append(fields["tolerances"], np.ones(extra)),
            n_fitted=shape.m + shape.q + 1,
            on_sample=row_mean(terms, total)[0],
            on_all=lambda: data.mean(build),
            information=information,
            climb=climb,
        )
        return Problem(loss, self._with_scale(quantities, count), moved, distance)


@dataclass
class _Terms:
    """The sums over some weighted rows. Derivatives in the dispersion are central differences."""

    model: ResponseModel
    rows: Rows
    space: Subspace
    floor: float
    built: dict[float, _core.fit.MixtureLikelihood] = field(default_factory=dict)

    def at(self, theta: Floats) -> _core.fit.MixtureEstimate:
        law = self.model.joint.law
        return law.parametrisation.estimate(
            self.space.whole(theta[: len(self.space.free)]), law.log_odds
        )

    def _step(self, theta: Floats) -> float:
        return _STEP * float(theta[-1] ** 2 + self.floor)

    def response(self, theta: Floats, side: int) -> Response:
        if not self.model.free_dispersion:
            return self.model.response
        dispersion = theta[-1] ** 2 + 2 * _STEP * self.floor + side * self._step(theta)
        return replace(self.model.response, dispersion=float(dispersion))

    def native(self, theta: Floats, side: int) -> _core.fit.MixtureLikelihood:
        response = self.response(theta, side)
        if response.dispersion not in self.built:
            self.built = dict(list(self.built.items())[-2:])
            self.built[response.dispersion] = self.model._native(
                self.model.joint.law, self.rows, response
            )
        return self.built[response.dispersion]

    def _log_densities(self, theta: Floats, side: int) -> Floats:
        own = self.native(theta, side).posterior(self.at(theta), False)[0]
        return np.asarray(own + self.response(theta, side).log_factors(self.rows.values[:, -1]))

    def dispersion_scores(self, theta: Floats) -> tuple[Floats, float]:
        """Each row's derivative in the dispersion, and minus the sum's second derivative."""
        (low, middle, high), step = (
            (self._log_densities(theta, side) for side in (-1, 0, 1)),
            self._step(theta),
        )
        return (high - low) / (2 * step), float(
            self.rows.weights @ (2 * middle - low - high)
        ) / step**2

    def evaluate(self, theta: Floats) -> Floats:
        """The log likelihood, and its gradient."""
        value, gradient, _ = self.native(theta, 0).evaluate(self.at(theta))
        found, weights = np.append(value, gradient[self.space.free]), self.rows.weights
        if not self.model.free_dispersion:
            return found
        found[0] += weights @ self.response(theta, 0).log_factors(self.rows.values[:, -1])
        return np.append(found, 2 * theta[-1] * weights @ self.dispersion_scores(theta)[0])

    def row_scores(self, theta: Floats) -> Floats:
        scores = self.native(theta, 0).row_scores(self.at(theta))[:, self.space.free]
        return (
            np.column_stack([scores, self.dispersion_scores(theta)[0]])
            if self.model.free_dispersion
            else scores
        )

    def information(self, theta: Floats) -> Floats:
        at, free = self.at(theta), self.space.free
        matrix = self.native(theta, 0).curvature(at)[0][np.ix_(free, free)]
        if not self.model.free_dispersion:
            return matrix
        low, high = (self.native(theta, side).evaluate(at)[1] for side in (-1, 1))
        shared, sds = (
            (low - high) / (2 * self._step(theta)),
            self.model.joint.law.parametrisation.sds,
        )
        shared[sds] /= 2 * at.theta[sds] + 1e-100
        scores, own = self.dispersion_scores(theta)
        own = max(
            own, float(0.25 * self.rows.weights @ scores**2)
        )  # it need not be concave at zero
        return np.block([[matrix, shared[free, None]], [shared[free], own]])

"""A latent mixture as the engine fits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ... import _core
from ..._data.coordinates import Coordinates
from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import Problem
from ..._engine.estimates import Quantities
from ..._engine.losses import SMALLEST_START, LikelihoodLoss
from ..._engine.mmd import MMDLoss, Objective
from ..._engine.solvers import Solution
from ..._input.marks import MEASURED
from ..._measurement.measurement import Measurement, has_density
from ..._measurement.sites import with_curves
from ..._measurement.trend import Curve
from ..._resistant.background import FEW_OUTLIERS, cell_charges, most_outliers, token_odds
from ..._resistant.scale import mad, median
from ..._typing import Floats, Ints
from ...kernels import Kernel
from .kernel import FitKernel, UserKernel, default_kernel, single_gaussian_kernel, whitening
from .likelihood import ACCURATE, NO_BACKGROUND, ROUGH, NoisyMixture
from .mmd import MixtureMMD
from .outliers import line_residuals
from .parameters import Parametrisation

_NUISANCE = 25.0  # times the tolerance, for parameters that are not reported
# Of a climb with a line, after which it only creeps: along the covariates' law, which then does no
# harm, or along the lines of error bars, for which the exact curvature is the quicker guide.
_LINE_STEPS = 40
# Of the floor that keeps a search from spikes on a grid's points, this much is the rounding itself.
_ROUNDING = 0.52
# The gains in log likelihood, a parameter, at which a climb ends:
# with the background's shares free, then held.
NEAR_SUMMIT, SUMMIT = 1e-3, 2e-5

# The change in a log error bar across a component, up to which one Gauss rule can follow it.
_STEEPEST = 1.5

_OFF_NORMAL = 0.07  # in sds: two standard errors of the median of 1,000 residuals

# How to present the parameters in some coordinates, given a typical error variance in z.
Presenter = Callable[[Coordinates, Parametrisation, Floats], Quantities]


def _measured_responses(rows: Rows) -> float:
    """The share of rows whose y is neither a gap nor a limit."""
    if rows.marks is None:
        return 1.0
    return float(np.average(rows.marks.kinds[:, -1] == MEASURED, weights=rows.weights))


@dataclass(frozen=True)
class Subspace:
    """The entries `free` of θ, with the others as in `theta`."""

    theta: Floats
    free: Ints

    def whole(self, part: Floats) -> Floats:
        whole = np.tile(self.theta, (*part.shape[:-1], 1))
        whole[..., self.free] = part
        return whole

    def restrict(self, quantities: Quantities, sds: Ints) -> Quantities:
        if len(self.free) == len(self.theta):
            return quantities
        phi = Subspace(
            np.where(np.isin(np.arange(len(self.theta)), sds), self.theta**2, self.theta), self.free
        )
        return Quantities(lambda part: quantities.function(phi.whole(part)), quantities.scales)


@dataclass(frozen=True)
class _Restricted:
    objective: Objective
    space: Subspace

    def evaluate(self, theta: Floats, /) -> Floats:
        return self.objective.evaluate(self.space.whole(theta))[
            :, np.append(0, 1 + self.space.free)
        ]

    def row_terms(self, theta: Floats, /) -> Floats:
        return self.objective.row_terms(self.space.whole(theta))[
            :, :, np.append(0, 1 + self.space.free)
        ]


@dataclass(frozen=True)
class MixtureModel:
    law: NoisyMixture
    measurement: Measurement
    subset: Rows  # equally weighted, for the kernel and the typical noise
    present: Presenter
    user_kernel: UserKernel | None = None
    # For a single Gaussian as a parametric model: whether its mean and its covariance are known.
    known: tuple[bool, bool] | None = None
    exhausted: bool = False  # whether the search for the size met its limit
    # Whether a pass chose the fit to all rows. The choice stands, or passes could alternate.
    keeps_all: bool = False
    # For a line: whether θ's scatter is held, and whether its intercept is held at zero.
    known_scatter: bool = False
    through_origin: bool = False
    approached: bool = False  # whether the pilot is already convMMD's
    approximate: bool = False  # whether the noise law's rough nodes will do for a density

    @property
    def refinable(self) -> bool:
        noise = self.subset.noise
        return (self.approximate or has_density(noise)) and not (
            self._point and (noise is None or not noise.bars.sds.all())
        )

    @property
    def needs_mmd(self) -> bool:
        """A search ends at the likelihood's summit, but near outliers can widen a line there. Its
        residuals then have a core that is off their mean, or narrower than their sd."""
        law, rows = self.law, self.subset
        if self.known_scatter or self.through_origin or self.approached or rows.marks is not None:
            return False
        if not law.mixture.line.size or self.measurement.follows_value:
            return False
        z = law.coordinates.apply(rows.recentred()).values
        residuals, variances, _ = line_residuals(law.coordinates, rows, z, law.row_spreads(rows))
        z = residuals[:, 0] / np.sqrt(variances[:, 0])
        return bool(max(abs(median(z)), abs(mad(z) - 1)) > _OFF_NORMAL)

    @property
    def _point(self) -> bool:
        return self.known is not None and self.known[1] and not self.law.mixture.covariances.any()

    @cached_property
    def _noise(self) -> Floats:
        return self.law.coordinates.typical_noise(self.subset)

    def fixed(self, shape: Parametrisation) -> Ints:
        """The entries of θ that are known."""
        if shape.response:
            held = [self.through_origin, self.known_scatter]
            line = np.array([shape.line_begin, shape.line_end - 1])[held]
            return np.append(line, shape.bars_on_response)  # given x, its bar says nothing of y
        own = np.delete(np.arange(shape.size), shape.trend)
        return own[np.where(own < shape.m, *self.known)] if self.known else own[:0]

    def problem_fields(
        self, law: NoisyMixture, noise: Floats, fixed: Ints | None = None
    ) -> tuple[Subspace, Quantities, dict[str, Any]]:
        shape = law.parametrisation
        free = np.delete(np.arange(shape.size), self.fixed(shape) if fixed is None else fixed)
        space, units = Subspace(law.theta, free), shape.units(law.mixture, law.theta, noise)
        tolerances, is_sd = np.ones(shape.size), np.zeros(shape.size, dtype=bool)
        tolerances[shape.trend], is_sd[shape.sds] = _NUISANCE, True
        tolerances[: shape.line_begin * shape.response] = _NUISANCE**2
        fields = {
            "units": units[free],
            "sds": np.flatnonzero(is_sd[free]),
            "tolerances": tolerances[free],
        }
        return space, space.restrict(self.present(law.coordinates, shape, noise), shape.sds), fields

    @cached_property
    def _under_kernel(self) -> tuple[NoisyMixture, FitKernel]:
        """The pilot in the kernel's coordinates, and the kernel."""
        law, user = self.law.paired, self.user_kernel
        rows = self.subset
        if user is not None:
            matrix = np.tril(user.matrix @ law.coordinates.inverse)
            variances = np.einsum(
                "k,kjj->j", law.mixture.weights, law.mixture.transformed(matrix).joint()[1]
            )
            scales = np.sqrt(variances + law.coordinates.then(matrix).typical_noise(rows))
            return law.transformed(matrix / scales[:, None]), user.scaled(scales)
        if self._point and rows.noise is None:  # the coordinates are those of the rows' own scatter
            return law, single_gaussian_kernel(law.coordinates, point=True)
        law = law.transformed(whitening(law.mixture, rows, law.coordinates))
        if self.known is not None:
            return law, single_gaussian_kernel(law.coordinates, point=False)
        return law, default_kernel(law.mixture, rows, law.coordinates)

    @property
    def kernel(self) -> Kernel:
        return self._under_kernel[1].public

    def objectives(self, sample: Rows) -> MixtureMMD:
        (law, kernel), measurement = self._under_kernel, self.measurement
        weighted = self.user_kernel is None and sample.varied_noise and measurement.pool is None
        sample = measurement.equalised(self.subset) if measurement.follows_value else sample
        return MixtureMMD(law.coordinates, law.mixture, kernel, measurement, sample, weighted)

    def mmd(self, data: Dataset, control: Control) -> Problem["MixtureModel"]:
        data = data.map(Rows.with_gaussian_noise) if control.rough else data
        law, size, objectives = (
            self._under_kernel[0],
            data.sample.size,
            self.objectives(data.sample),
        )
        space, quantities, fields = self.problem_fields(
            law, law.coordinates.typical_noise(self.subset)
        )
        restricted, shape = len(space.free) < len(space.theta), law.parametrisation

        def exact(rows: Rows) -> tuple[Objective, Floats]:
            rows = objectives.prepare(rows)
            objective = objectives.exact_objective(rows, size)
            return _Restricted(objective, space) if restricted else objective, rows.weights

        def simulated(rows: Rows) -> tuple[Objective, Floats]:
            rows = objectives.prepare(rows)
            if not restricted:
                return objectives.simulated_objective(rows, control.seed), rows.weights
            model = _core.models.Restricted(shape.native(rows.covariates), space.theta, space.free)
            return objectives.drawn_objective(model, rows, control.seed), rows.weights

        closed = control.use_exact(data, objectives.why_no_closed_form())
        closed = closed and (
            control.solver == "exact"
            or data.rows is None
            or objectives.exact_is_faster(data.n_rows)
        )
        surrogate = exact if closed or objectives.has_surrogate() else None
        loss = MMDLoss.build(
            data,
            surrogate,
            None if closed else simulated,
            control,
            space.theta[space.free],
            **fields,
        )
        loss.start = loss.off_zero(loss.start, SMALLEST_START)[0]
        if closed and loss.start.size and not self._point:
            rows = replace(self.subset, weights=1 - self.law.outlier_scores(self.subset))
            estimate = shape.estimate(space.whole(loss.start), law.log_odds)
            scores = law.native(rows, law.nodes(rows, ROUGH), robust=False).curvature(estimate)[0]
            stretch = loss.off_zero(loss.start, 0)[1]
            loss.information = (
                scores[np.ix_(space.free, space.free)] * np.outer(stretch, stretch) / len(rows)
            )

        def moved(theta: Floats) -> MixtureModel:
            mixture = shape.unpack(space.whole(theta)).transformed(
                self.law.coordinates.map @ law.coordinates.inverse
            )
            return self.at(replace(self.law.paired, mixture=mixture))

        # A kernel that followed a single Gaussian of too few rows would collapse with it.
        follows = self.known is not None and not self._point and self.subset.size >= 10 * shape.d
        return Problem(
            loss, quantities, moved, None if follows and self.user_kernel is None else lambda _: 0
        )

    def at(self, law: NoisyMixture) -> "MixtureModel":
        if self.law.bars is None and not (self._point or self.through_origin):
            law = law.recentred(self.subset)
        return replace(self, law=law)

    @property
    def _exact_curves(self) -> list[Curve]:
        """The trends that the likelihood integrates over, and that rows need no correcting for."""
        noise, pilot = self.subset.noise, self.measurement.pilot
        if noise is None or not noise.gaussian or noise.bars.correlated:
            return []
        if not isinstance(pilot, NoisyMixture):
            return []
        marks, line = self.subset.marks, bool(pilot.mixture.line.size)
        cut = marks is not None and bool(marks.limits.any())
        (means, covariances), inverse = pilot.mixture.joint(), pilot.coordinates.inverse
        centres = pilot.coordinates.origin + means @ inverse.T
        sds = np.sqrt(np.einsum("ij,kjl,il->ki", inverse, covariances, inverse))

        def gentle(curve: Curve) -> bool:
            at, reach = centres[:, curve.column], sds[:, curve.column]
            return bool(
                np.abs(curve.log_bar(at + reach) - curve.log_bar(at - reach)).max() < _STEEPEST
            )

        # The errors of one Gaussian for each row cancel in a slope, unless limits cut off one side.
        return [
            curve
            for curve in self.measurement.curves
            if (curve.strong if cut else curve.far_reaching and not line) and gentle(curve)
        ]

    def weighed(self, rows: Rows, most: float) -> tuple[Rows, Floats]:
        """Corrected rows, and the factors on their weights, if a share `most` may be outliers."""
        rows, judged = self.measurement.corrected(rows)
        if self.measurement.pilot is None or not self.measurement.strong or most == 0:
            return rows, np.ones(1)
        return rows, 1 - self.measurement.pilot.outlier_scores(judged)

    def likelihood(self, data: Dataset, control: Control) -> Problem["MixtureModel"]:
        law, measurement = self.law, self.measurement
        shape, most = law.parametrisation, most_outliers(control.inlier_fraction)
        nodes, robust = (
            law.nodes(data.sample, ACCURATE, measurement),
            most > 0 and not measurement.strong,
        )
        space, quantities, fields = self.problem_fields(law, self._noise)
        free, log_odds, floor = space.free, law.log_odds, _ROUNDING * law.coordinates.floor

        keeps_all, rival, moving = self.keeps_all, np.zeros(len(free)), np.ones(len(free))

        def native(given: Rows, rows: Rows, weights: Floats) -> _core.fit.MixtureLikelihood:
            pooled = measurement.pool is not None
            rows, sites = with_curves(given, rows, law.coordinates, self._exact_curves)
            return law.native(
                replace(rows, weights=weights),
                nodes,
                robust=robust,
                pooled=pooled,
                floor=floor,
                sites=sites,
            )

        def row_mean(
            likelihood: _core.fit.MixtureLikelihood, rows: Rows, factors: Floats
        ) -> tuple[RowMean, float]:
            total = float(rows.weights.sum())
            ignored = total - np.sum(rows.weights * factors)

            def mean(theta: Floats) -> Floats:
                value, gradient, outliers = likelihood.evaluate(
                    shape.estimate(space.whole(theta), log_odds)
                )
                return np.asarray(
                    np.hstack([value, gradient[free] * moving, outliers + ignored]) / total
                )

            return mean, total

        def build(given: Rows) -> tuple[RowMean, float]:
            rows, factors = self.weighed(given, most)
            return row_mean(native(given, rows, rows.weights * factors), rows, factors)

        sample, factors = self.weighed(data.sample, most)
        on_sample, total = (
            native(data.sample, sample, sample.weights * factors),
            sample.weights.sum(),
        )

        def climb(control: Control) -> Floats:
            nonlocal log_odds, keeps_all, rival
            unit, fixed = sample.row_weight, self.fixed(shape)

            def record(theta: Floats, value: float, outliers: float) -> bool:
                return control.record(theta[free], -value * unit / total, 1 - outliers)

            def run(start: _core.fit.MixtureEstimate, most: float, gain: float) -> _core.fit.Summit:
                steps = control.remaining
                steps = min(steps, _LINE_STEPS) if shape.response or shape.r else steps
                return on_sample.climb(
                    start, most, unit, steps, gain * (4 + len(free)), fixed, record
                )

            def last(start: _core.fit.MixtureEstimate) -> Floats:
                found = run(start, 0, SUMMIT)
                if shape.response and not found.converged and control.remaining > 0:
                    moving[free < shape.line_begin] = 0  # the covariates' law is good enough
                return found.at.theta[free]

            if not robust:
                return last(law.estimate)
            found = run(law.estimate, most, NEAR_SUMMIT)
            scores, theta = on_sample.posterior(found.at, False)[1], found.at.theta
            log_odds = law.settled_odds(sample, found.at.log_odds, scores)
            if 0.5 < found.outliers * total / unit < FEW_OUTLIERS:
                plain = run(shape.estimate(theta, NO_BACKGROUND), 0, NEAR_SUMMIT)
                lead = plain.log_likelihood - found.log_likelihood + cell_charges(log_odds)
                keeps_all |= lead > 0
                gap = loss.squared(plain.at.theta[free]) - loss.squared(theta[free])
                rival = shape.response * gap * np.sqrt(special.expit(-lead if keeps_all else lead))
                if keeps_all:
                    log_odds, theta = token_odds(sample.size), plain.at.theta
            return last(shape.estimate(theta, log_odds))

        def information(theta: Floats) -> tuple[Floats, Floats]:
            estimate = shape.estimate(space.whole(theta), log_odds)
            hessian, scores = on_sample.curvature(estimate)
            squares = factors * sample.unit_weights
            if sample.groups is not None:
                own = factors[:, None] * on_sample.row_scores(estimate)
                scores = total**2 * sample.score_covariance(own)
            elif np.ptp(squares) > 0.01 * squares.max():
                scores = native(data.sample, sample, sample.weights * factors * squares).curvature(
                    estimate
                )[1]
            else:
                scores *= squares.max()
            block = np.ix_(free, free) if len(free) < shape.size else np.s_[:, :]
            return hessian[block] / total, scores[block] / total**2

        def moved(theta: Floats) -> MixtureModel:
            model = self.at(law.at(shape.estimate(space.whole(theta), log_odds)))
            return replace(model, keeps_all=keeps_all)

        def distance(theta: Floats) -> float:
            """Of the line or the single Gaussian, on which the background is centred."""
            if not robust or (shape.n_components > 1 and not shape.response):
                return 0.0
            gaps = np.abs(loss.off_zero(theta, 0)[0] - loss.off_zero(loss.start, 0)[0]) / loss.units
            return float(np.max(gaps * (loss.tolerances == 1), initial=0))

        loss = LikelihoodLoss(
            sample=data.sample,
            start=law.theta[free],
            n_fitted=shape.m + shape.q + 1 if shape.response else 2 * shape.n_components - 1,
            measured=_measured_responses(data.sample) if shape.response else 1.0,
            on_sample=row_mean(on_sample, sample, factors)[0],
            on_all=lambda: data.mean(build),
            information=information,
            climb=climb,
            **fields,
        )

        def finish(solution: Solution) -> Solution:
            """Whether a few rows are outliers may be in doubt, so the line that lost counts too."""
            return replace(solution, covariance=solution.covariance + np.outer(rival, rival))

        return Problem(loss, quantities, moved, distance, finish)

    def judged(self, data: Dataset, has_background: bool) -> tuple[NoisyMixture, Floats | None]:
        """The law with its background, which is fitted now unless it has been, and the scores."""
        law, corrected = self.law.paired, self.measurement.corrected
        if not has_background or self.measurement.strong:
            law = law.with_background(corrected(self.subset)[1], self.measurement.strong)
        nodes = law.nodes(data.sample, ACCURATE)
        return law, data.per_row(lambda rows: law.outlier_scores(corrected(rows)[1], nodes))

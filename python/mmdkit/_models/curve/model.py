"""A curve as the engine fits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import Problem
from ..._engine.estimates import Named, Quantities, Scale
from ..._engine.losses import LikelihoodLoss
from ..._measurement.measurement import Measurement
from ..._resistant.background import MOST_OUTLIERS, fit_log_odds, most_outliers, without_near_rings
from ..._typing import Bools, Floats, Ints
from .ascent import Summit, climb, damping, inverse_root, pressed
from .far import FarCovariates
from .law import CurveLaw
from .likelihood import CurveLikelihood, Description
from .profile import Profile

# The gain in log likelihood that the last climb may leave. With exact covariates it is cheap to go
# on, and to match least squares digit for digit.
_SUMMIT, _EXACT_SUMMIT = 1e-4, 1e-11
# Times the solver's tolerance. A kink in the curve leaves the gradient a jump from zero.
_KINKS, _NUISANCE = 10.0, 50.0
_LONG_CLIMB, _CLIMBS = 1.0, 3  # a gain in log likelihood, and the most that are made
_DIFFERENCE = 1e-4  # the step behind the curvature, in √n standard errors
NO_BACKGROUND = -1e300


class Weighed(NamedTuple):
    """Some rows, ready for a climb from a pilot."""

    likelihood: CurveLikelihood
    background: Floats  # (n,): its log density, with the odds of each row's cell
    description: Description
    log_odds: Floats | None
    additive: bool = False

    @property
    def log_likelihood(self) -> float:
        """The mean over the rows."""
        total = 0 if self.log_odds is None else np.exp(self.log_odds).sum()
        logs = np.logaddexp(self.description.log_density, self.background)
        return float(np.average(logs, weights=self.likelihood.rows.weights) - np.log1p(total))

    @property
    def outlier_scores(self) -> Floats:
        return np.asarray(special.expit(self.background - self.description.log_density))


@dataclass(frozen=True)
class CurveModel:
    law: CurveLaw
    far: FarCovariates
    size: float  # the observations in the fit
    held: bool  # whether the scatter was given
    rivals: Sequence[Floats]  # values of β in other basins
    varying: bool = False  # whether its log is linear in the covariates
    log_odds: Floats | None = None  # of the background's cells
    additive: bool = False  # see `CurveLikelihood.background`
    profile: Profile | None = None  # of the last climb
    measurement: Measurement = Measurement()  # noqa: RUF009

    refinable = property(lambda self: True)
    needs_mmd = property(lambda self: False)

    def mmd(self, data: Dataset, control: Control) -> Problem["CurveModel"]:
        raise NotImplementedError("a curve is fitted under its Fisher kernel alone")

    @property
    def free(self) -> Bools:
        free = np.ones(len(self.law.theta), dtype=bool)
        free[self.law.n_params], free[self.law.tilt] = not self.held, self.varying
        return free

    def weigh(
        self,
        rows: Rows,
        most: float | None = None,
        near_rings: bool = True,
        rough: bool = False,
        least: Ints | int = 0,
    ) -> Weighed:
        """For rows that are not far. Given the `most` outliers, the background is fitted too."""
        likelihood = CurveLikelihood.of(self.law, self.measurement.corrected(rows)[0])
        likelihood, found = likelihood.refined(self.law, 1 if rough else self.size, least)

        def under(additive: bool) -> Weighed:
            (cells, density), log_odds = likelihood.background(found, additive), self.log_odds
            if most is not None:
                ratios = density - found.log_density
                log_odds = fit_log_odds(cells, ratios, rows, most) if most else None
            if log_odds is None:
                return Weighed(likelihood, np.full(len(rows), NO_BACKGROUND), found, None)
            # A strong trend in the bars skews the rows' own tails.
            if not near_rings or self.measurement.strong or self.law.trends:
                log_odds = without_near_rings(log_odds, 1, round(rows.size))
            return Weighed(likelihood, density + log_odds[cells], found, log_odds, additive)

        if not most:
            return under(self.additive)
        return max(map(under, (False, True)), key=lambda weighed: weighed.log_likelihood)

    def judging_as(self, weighed: Weighed) -> "CurveModel":
        return replace(self, log_odds=weighed.log_odds, additive=weighed.additive)

    def with_background(self, rows: Rows) -> "CurveModel":
        """For a fit that had none, and whose rows are to be judged all the same."""
        weighed = self.weigh(rows.take(self.far.near(rows)), MOST_OUTLIERS, rough=True)
        return self.judging_as(weighed)

    def outlier_scores(self, rows: Rows) -> Floats:
        """One in a far group."""
        scores, near = np.ones(len(rows)), self.far.near(rows)
        if near.size:
            scores[near] = self.weigh(rows.take(near), rough=True).outlier_scores
        return scores

    def _basis(self, summit: Summit, shares: Floats) -> tuple[Floats, Floats]:
        """(θ, free): about √n standard errors in each of the engine's parameters. They whiten β,
        whose entries may be all but collinear. Also gives them with zeros for the directions in
        which the curve does not change, as derivatives along those are only rounding."""
        law, P = summit.law, summit.law.n_params
        scores = summit.scores * np.sqrt(shares)[:, None]
        ridge = (damping(law) + 1e-30) / self.size
        units = 1 / np.hypot(np.hypot.reduce(scores), np.sqrt(ridge))
        units[P + 1 :] = np.minimum(units[P + 1 :], 10)
        root = inverse_root(scores[:, :P], np.zeros(P))
        sizes = np.minimum(units[:P], 1e3 * law.curve.sizes(law.params))
        flat = linalg.null_space((root / units[:P, None]).T) if root.size else np.eye(P)
        flat = sizes[:, None] * flat.round(8)  # or rounding would tie other parameters to them
        basis = linalg.block_diag(
            np.hstack([root, flat[:, : P - root.shape[1]]]), np.diag(units[P:])
        )
        felt = basis.copy()
        felt[:, root.shape[1] : P] = 0
        return basis[:, self.free], felt[:, self.free]

    def _quantities(
        self, law: CurveLaw, basis: Floats, weighed: Weighed, shares: Floats
    ) -> Quantities:
        axes, P, m = law.axes, law.n_params, law.shape.m
        coordinates, found = axes.coordinates, weighed.description
        some = slice(0, None, 1 + len(shares) // 2000)
        u = weighed.likelihood.shifters[some, : coordinates.shift.shape[1]]
        means, spreads = np.hstack([found.means[some, :m], u]), found.variances[some, :m]
        shares = shares[some] / shares[some].sum()

        def named(moves: Floats) -> Named:
            changes = moves @ basis.T
            theta = law.theta + changes
            values = {name: changes[..., j] for j, name in enumerate(law.curve.names)}
            tilt, variance = theta[..., law.tilt], theta[..., P]
            if not self.varying:
                return values | {"scatter": variance * axes.y_scale**2}
            levels = np.minimum(tilt @ means.T + tilt[..., :m] ** 2 @ spreads.T / 2, 60)
            slopes = np.empty((*theta.shape[:-1], len(axes.noisy)))
            slopes[..., axes.noisy] = noisy = tilt[..., :m] @ coordinates.map
            slopes[..., ~axes.noisy] = (
                tilt[..., m:] - noisy @ coordinates.shift
            ) @ coordinates.basis.T
            variance = variance * (np.exp(levels) @ shares)
            return values | {"scatter": variance * axes.y_scale**2, "scatter_coef": slopes / 2}

        scales = {
            name: Scale(origin=at) for name, at in zip(law.curve.names, law.params, strict=True)
        }
        noise = max(np.median(found.sd) ** 2 - law.theta[P], 0) * axes.y_scale**2
        return Quantities(named, scales | {"scatter": Scale(noise, root=True)})

    def _summit(
        self, weighed: Weighed, control: Control, record: Callable[[Summit], bool]
    ) -> tuple[CurveLikelihood, Summit]:
        """A long climb may owe its gain to the errors of rules that suited its start. It is then
        repeated, with rules that suit its end too."""
        likelihood, gain = weighed.likelihood, _SUMMIT if self.law.shape.m else _EXACT_SUMMIT
        logs = np.logaddexp(weighed.description.log_density, weighed.background)
        start = likelihood.rows.weights @ logs / likelihood.rows.row_weight
        for left in reversed(range(_CLIMBS)):
            steps = control.remaining
            found = climb(likelihood, self.law, weighed.background, self.free, gain, steps, record)
            if found.log_likelihood < start + _LONG_CLIMB or control.remaining <= 0 or not left:
                break
            finer, there = likelihood.refined(found.law, self.size, likelihood.levels)
            logs = np.logaddexp(there.log_density, weighed.background) - found.log_densities
            if likelihood.rows.weights @ logs > -_LONG_CLIMB * likelihood.rows.row_weight:
                break
            likelihood = finer
        return likelihood, found

    def likelihood(self, data: Dataset, control: Control) -> Problem["CurveModel"]:
        """The engine's parameters are moves from the sample's summit, which is climbed first."""
        sample, near = data.sample, self.far.near(data.sample)
        rows, total = sample.take(near), sample.weights.sum()
        weighed, shares = (
            self.weigh(rows, most_outliers(control.inlier_fraction)),
            rows.weights / total,
        )
        if sample is data.tidy and weighed.outlier_scores.max() < 0.5:  # so maximum likelihood
            weighed = weighed._replace(background=np.full(len(rows), NO_BACKGROUND), log_odds=None)
        model, background = self.judging_as(weighed), weighed.background

        def record(summit: Summit) -> bool:
            scatter = np.sqrt(summit.law.theta[self.law.n_params]) * self.law.axes.y_scale
            params = dict(zip(self.law.curve.names, summit.law.params.tolist(), strict=True))
            control.describe = lambda theta: params | {"scatter": float(scatter)}
            loss = -summit.log_likelihood * rows.row_weight / total
            return control.record(summit.law.theta, loss, float(shares @ summit.inliers))

        likelihood, summit = self._summit(weighed, control, record)
        model = replace(model, profile=Profile(likelihood, background, self.free, summit))
        law, (basis, felt) = summit.law, self._basis(summit, shares)
        bounded = pressed(law, shares @ summit.scores)

        def at(moves: Floats) -> CurveLaw:
            return law.at(np.clip(law.theta + ~bounded * (basis @ moves), *law.bounds))

        def scored(moves: Floats) -> tuple[Floats, Floats, Floats]:
            if not moves.any():
                return summit[2:]
            return likelihood.scores(at(moves), background)

        def mean(weights: Floats, total: float, found: tuple[Floats, Floats, Floats]) -> Floats:
            gradient = np.where(bounded, 0, weights @ found[2]) @ felt
            return np.asarray(
                np.hstack([weights @ found[0], gradient, total - weights @ found[1]]) / total
            )

        def build(part: Rows) -> tuple[RowMean, float]:
            total, kept = float(part.weights.sum()), part.take(self.far.near(part))
            if not len(kept):
                return lambda moves: np.r_[0, 0 * moves, 1], total
            own = replace(model, profile=None).weigh(kept)
            return lambda moves: mean(
                kept.weights, total, own.likelihood.scores(at(moves), own.background)
            ), total

        def information(moves: Floats) -> tuple[Floats, Floats]:
            scores = np.zeros((len(sample), basis.shape[1]))
            scores[near] = scored(moves)[2] @ felt
            changes = likelihood.gradient_changes(at(moves), background, _DIFFERENCE * felt.T)
            hessian = -changes @ felt / (_DIFFERENCE * total)
            hessian = (hessian + hessian.T) / 2 + np.diag(damping(law) @ basis**2 / self.size)
            outer = (scores.T * sample.weights) @ scores / total
            hessian = _concave(
                hessian, outer, bounded[self.free], np.flatnonzero(self.free) >= law.law_begin
            )
            return hessian, sample.score_covariance(scores - sample.weights @ scores / total)

        places = np.flatnonzero(self.free)
        loss = LikelihoodLoss(
            sample=sample,
            start=np.zeros(len(places)),
            units=np.ones(len(places)),
            tolerances=np.where(places < law.n_params, _KINKS, _NUISANCE),
            n_fitted=law.n_params,
            on_sample=lambda moves: mean(rows.weights, total, scored(moves)),
            on_all=lambda: data.mean(build),
            information=information,
            climb=lambda control: np.zeros(len(places)),
        )
        quantities = self._quantities(law, basis, weighed, shares * summit.inliers + 1e-300)
        return Problem(
            loss, quantities, lambda moves: replace(model, law=at(moves)), lambda moves: 0
        )


def _concave(hessian: Floats, outer: Floats, bounded: Bools, nuisance: Bools) -> Floats:
    """The likelihood need not be concave across a bound, or in a mixture's spare parts, and a
    curvature near zero there would swell every error. A nuisance parameter on a bound is taken as
    known. Such others get at least half the information of the `outer` product of the scores."""
    apart, soft = bounded & nuisance, bounded ^ nuisance
    hessian, outer = (np.where(apart[:, None] | apart, np.diag(apart), m) for m in (hessian, outer))
    if not soft.any():
        return hessian
    block, across, rest = np.ix_(soft, soft), np.ix_(~soft, soft), np.ix_(~soft, ~soft)
    own, least = (
        m[block] - m[across].T @ np.linalg.lstsq(m[rest], m[across], 1e-9)[0]
        for m in (hessian, outer / 2)
    )
    variances, axes = np.linalg.eigh(least)
    root = axes * np.sqrt(np.maximum(variances, 1e-9))
    inverse = np.linalg.inv(root)
    ratios, axes = np.linalg.eigh(inverse @ own @ inverse.T)
    hessian[block] += (root @ axes * np.maximum(1 - ratios, 0)) @ (root @ axes).T
    return hessian

"""A latent mixture or a line under a selection, as the engine fits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ... import _core
from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import NEAR, Problem
from ..._engine.estimates import Named, Quantities
from ..._engine.losses import LikelihoodLoss
from ..._engine.score_test import score_test
from ..._measurement.selection import Selection
from ..._resistant.background import FEW_OUTLIERS, cell_charges, most_outliers, token_odds
from ..._resistant.design import Design, whiten
from ..._typing import Floats
from .contrasts import Contrasted, contrasted
from .likelihood import NO_BACKGROUND, NoisyMixture
from .model import NEAR_SUMMIT, SUMMIT, MixtureModel
from .scatter_trend import CUT_TREND_LEVEL, LEAST_SCATTER, ScatterTrend
from .search import affords_spare, background_share
from .unseen import with_unseen

_ROUGH_STEPS, _ROUGH_PASSES = 40, 4
_LARGEST_TILT = 6  # as in cpp/likelihood/selected.cpp
_LEAST_SEEN = 0.1  # the share of the population, below which a tail could show any trend
_STEP = 1e-5  # in the tilt, for the curvature


@dataclass(frozen=True)
class SelectedModel:
    """A trend in the scatter is fitted with the rest, as a tilt that follows the mixture's θ: the
    selection couples it to the line."""

    inner: MixtureModel
    selection: Selection
    refinable, needs_mmd = True, False

    def mmd(self, data: Dataset, control: Control) -> Problem["SelectedModel"]:
        raise TypeError("the MMD is taken on rows that this fit completes")

    @cached_property
    def _population(self) -> tuple[Floats, Design] | None:
        """The covariates of a scatter's trend, in seen and unseen rows."""
        law = self.inner.law
        if law.scatter_trend is None:
            return None
        x = law.scatter_trend.covariates(with_unseen(law, self.selection, 1, self.inner.subset))
        return x, whiten(x)

    @property
    def _tilts(self) -> int:
        return 0 if self._population is None else 1 + self._population[1].basis.shape[1]

    @property
    def _pilot(self) -> _core.fit.MixtureEstimate:
        law = self.inner.law
        return law.parametrisation.estimate(law.theta, law.log_odds, np.zeros(self._tilts))

    def approached(self, control: Control) -> tuple["SelectedModel", bool]:
        """By short climbs, since contrasts serve only near the law that they were drawn from. Also
        says whether those came to rest. One that moves further than the first never will."""
        model, data, distances = self, Dataset.of(self.inner.subset), []
        for _ in range(_ROUGH_PASSES):
            aside = replace(control.aside(), max_iter=_ROUGH_STEPS)
            problem = model.likelihood(data, aside)
            theta = problem.loss.approach(aside)
            assert problem.distance is not None
            distances.append(problem.distance(theta))
            if distances[-1] > distances[0]:
                break
            model = problem.moved(theta)
            if distances[-1] < NEAR:
                return model, True
        return model, False

    def contrasted(self, rows: Rows, size: float, control: Control) -> Contrasted:
        robust, design = control.inlier_fraction != 1, self._population and self._population[1]
        return contrasted(
            self.inner.law,
            self.selection,
            rows,
            size,
            robust,
            design,
            control.rough,
            self.inner.measurement,
        )

    def _with_tilt(self, quantities: Quantities, count: int) -> Quantities:
        """For a φ that has a tilt after its first `count` entries."""
        trend = self.inner.law.scatter_trend
        if self._population is None or trend is None:
            return quantities
        x, design = self._population
        full, shares = design.with_intercept(x), trend.at(x) / len(x)

        def named(phi: Floats) -> Named:
            found = quantities.function(phi[..., :count])
            factors = np.exp(np.minimum(phi[..., count:] @ full.T, _LARGEST_TILT)) @ shares
            return found | {"scatter": found["scatter"] * factors}

        return Quantities(named, quantities.scales)

    def likelihood(self, data: Dataset, control: Control) -> Problem["SelectedModel"]:
        law, sample, population = self.inner.law, data.sample, self._population
        shape, size, total = law.parametrisation, sample.size, sample.weights.sum()
        noise, log_odds = law.coordinates.typical_noise(self.inner.subset), law.log_odds
        space, quantities, fields = self.inner.problem_fields(law, noise)
        count, tilts = len(space.free), self._tilts
        free = np.append(space.free, shape.size + np.arange(tilts))
        start, held = np.append(law.theta[space.free], np.zeros(tilts)), law.mixture.line[-1:].sum()
        native = self.contrasted(sample, size, control).likelihood

        def at(theta: Floats) -> _core.fit.MixtureEstimate:
            return shape.estimate(space.whole(theta[:count]), log_odds, theta[count:])

        def row_mean(likelihood: _core.fit.SelectedLikelihood, total: float) -> RowMean:
            def mean(theta: Floats) -> Floats:
                value, gradient, outliers = likelihood.evaluate(at(theta))
                return np.asarray(np.hstack([value, gradient[free], outliers]) / total)

            return mean

        def build(rows: Rows) -> tuple[RowMean, float]:
            total = float(rows.weights.sum())
            return row_mean(self.contrasted(rows, size, control).likelihood, total), total

        on_sample = row_mean(native, total)

        def climb(control: Control) -> Floats:
            nonlocal log_odds
            unit, most = sample.row_weight, most_outliers(control.inlier_fraction)

            def record(theta: Floats, value: float, outliers: float) -> bool:
                theta = np.append(theta[space.free], start[count:])
                return control.record(theta, -value * unit / total, 1 - outliers)

            def run(theta: Floats, most: float, gain: float) -> tuple[Floats, _core.fit.Summit]:
                fixed, gain = self.inner.fixed(shape), gain * (4 + count)
                found = native.climb(at(theta), most, unit, control.remaining, gain, fixed, record)
                return np.append(found.at.theta[space.free], found.at.tilt), found

            theta, found = run(start, most, NEAR_SUMMIT)
            if most:
                judged = self.inner.measurement.corrected(sample)[1]
                log_odds = law.settled_odds(judged, found.at.log_odds, native.outliers(found.at))
            if 0.5 < found.outliers * total / unit < FEW_OUTLIERS:
                settled, log_odds = log_odds, NO_BACKGROUND
                of_all, plain = run(theta, 0, NEAR_SUMMIT)
                if plain.log_likelihood + cell_charges(settled) > found.log_likelihood:
                    theta, log_odds = of_all, token_odds(size)
                else:
                    log_odds = settled
            return theta if control.rough else run(theta, 0, SUMMIT)[0]

        def information(theta: Floats) -> tuple[Floats, Floats]:
            own, scores, _ = native.information(at(theta))
            hessian = np.zeros((len(free), len(free)))
            hessian[:count, :count] = own[np.ix_(space.free, space.free)] / total
            if tilts:
                moved = theta + _STEP * np.eye(tilts, len(free), count)
                changes = (on_sample(theta) - np.array([on_sample(to) for to in moved]))[:, 1:-1]
                hessian[count:] = changes / (_STEP * loss.off_zero(theta, 1e-3)[1])
                hessian[:, count:] = hessian[count:].T
            return hessian, sample.score_covariance(scores[:, free])

        def moved(theta: Floats) -> SelectedModel:
            found = law.at(at(theta))
            if population is not None and law.scatter_trend is not None:
                trend, factor = law.scatter_trend.stepped(theta[count:], *population[::-1])
                found = replace(found.with_scatter(held * factor), scatter_trend=trend)
            inner = self.inner.at(found)
            if inner.measurement.pilot is not None:  # whose posteriors are the population's
                inner = replace(inner, measurement=replace(inner.measurement, pilot=inner.law))
            return SelectedModel(inner, self.selection)

        def distance(theta: Floats) -> float:
            """From the gain in likelihood, less what new contrasts alone would give."""
            gain = 2 * (on_sample(theta)[0] - on_sample(start)[0]) - len(theta) / (2 * size)
            return float(np.sqrt(max(gain, 0)))

        loss = LikelihoodLoss(
            sample=sample,
            start=start,
            units=np.append(fields["units"], np.ones(tilts)),
            sds=fields["sds"],
            tolerances=np.append(fields["tolerances"], np.ones(tilts)),
            on_sample=on_sample,
            on_all=lambda: data.mean(build),
            information=information,
            climb=climb,
        )
        return Problem(loss, self._with_tilt(quantities, count), moved, distance)

    def seen_fraction(self, covariance: Floats, control: Control) -> tuple[float, float]:
        """The share of the population that is seen, and the standard error of its logarithm.
        `covariance` is that of φ, at a pilot near this law."""
        law, rows = self.inner.law, self.inner.subset
        likelihood, stands_for = self.contrasted(rows, rows.size, control.aside())
        at, fixed = self._pilot, self.inner.fixed(law.parametrisation)
        inliers = 1 - likelihood.outliers(at) + 1e-12
        population = inliers @ stands_for
        slopes = np.delete(inliers * stands_for @ likelihood.information(at)[2], fixed) / population
        return float(inliers.sum() / population), float(np.sqrt(abs(slopes @ covariance @ slopes)))


def with_best_size(
    model: SelectedModel, of_size: Callable[[int], NoisyMixture], control: Control
) -> SelectedModel:
    """By BIC. The seen rows' own mixture, which has bought components for the selection's edge,
    gives the contrasts and the largest size. Sizes are tried outwards from half of that.

    A line's slopes depend on the unseen part of its covariates' law, whose shape BIC cannot see.
    So it takes a spare component."""
    rows, largest = model.inner.subset, len(model.inner.law.mixture.weights)
    likelihood = model.contrasted(rows, rows.size, control.aside()).likelihood
    most = min(most_outliers(control.inlier_fraction), background_share(model.inner.law))
    criteria, laws = {}, {}
    wanted = {(largest + 1) // 2}
    while wanted:
        size = min(wanted)
        law = of_size(size)
        fixed = model.inner.fixed(law.parametrisation)
        found = likelihood.climb(
            law.estimate, most, rows.row_weight, 2 * _ROUGH_STEPS, 0.05, fixed, None
        )
        criteria[size] = len(law.theta) * np.log(len(rows) + 100) - 2 * found.log_likelihood
        laws[size] = law.at(found.at)
        best = min((each for each in criteria if each <= largest), key=criteria.__getitem__)
        shape = law.parametrisation
        spare = bool(shape.response and shape.m) and affords_spare(laws[best], rows)
        wanted = set(range(max(best - 2, 1), min(best + 1, largest + spare) + 1)) - criteria.keys()
    return replace(model, inner=model.inner.at(laws[best + spare]))


def with_tilted_scatter(model: SelectedModel, forced: bool, control: Control) -> SelectedModel:
    """With a trend in the scatter, if the score test finds one."""
    law, rows = model.inner.law, model.inner.subset
    law = replace(law, scatter_trend=ScatterTrend.flat(law.coordinates, law.mixture))
    law = law.with_scatter(max(law.mixture.line[-1], forced * LEAST_SCATTER))
    tilted = SelectedModel(replace(model.inner, law=law, known_scatter=True), model.selection)
    if tilted._tilts == 1 or law.mixture.line[-1] < LEAST_SCATTER:
        return model
    if not forced:
        likelihood, stands_for = tilted.contrasted(rows, rows.size, control.aside())
        scores, first = likelihood.information(tilted._pilot)[1], len(law.theta) + 1
        weights = rows.weights / rows.row_weight
        pvalue = score_test(scores[:, first:], scores[:, :first], weights)
        if pvalue > CUT_TREND_LEVEL or stands_for.mean() > 1 / _LEAST_SEEN:
            return model
    tilted, settled = tilted.approached(control)
    return tilted if settled or forced else model

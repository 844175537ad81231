"""A latent mixture or a line under a selection, as the engine fits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import Problem
from ..._engine.estimates import Named, Quantities
from ..._engine.losses import LikelihoodLoss
from ..._measurement.selection import Selection
from ..._resistant.design import Design, whiten
from ..._typing import Floats
from .contrasts import Contrasts, Point
from .likelihood import ACCURATE, NoisyMixture
from .model import MixtureModel
from .scatter_trend import LEAST_SCATTER, TREND_LEVEL, ScatterTrend
from .unseen import CONTRASTS, draw_until_seen, with_unseen

_CHUNK_ROWS = 2048
# A prior sd, in the parameters' units. It only keeps a fit finite where the data allow any value.
_PRIOR_SD = 10.0
_SPARE_WEIGHT, _SPARE_COLUMNS = 0.2, 2  # in more, too few rows would be near it
_LEAST_SEEN = 0.01  # the share below which a population is too sparse to draw contrasts from
_ROUGH_STEPS, _ROUGH_PASSES = 20, 4


@dataclass(frozen=True)
class SelectedModel:
    """A trend in the scatter is fitted with the rest: the selection couples it to the line."""

    inner: MixtureModel
    selection: Selection
    anchor: NoisyMixture | None = None  # where contrasts are drawn, if not at the inner model's law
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
    def lost(self) -> bool:
        """Whether the seen rows are a far tail of this law, as they may be of any law like it."""
        rows = self.inner.subset.take(slice(0, None, 1 + len(self.inner.subset) // 32))
        return bool(
            np.median(draw_until_seen(self.inner.law, rows, self.selection, 4)[1]) > 4 / _LEAST_SEEN
        )

    def approached(self, control: Control) -> "SelectedModel":
        """By short descents, since contrasts serve only near the law that they were drawn from."""
        model, data = self, Dataset.of(self.inner.subset)
        for _ in range(_ROUGH_PASSES):
            problem = model.likelihood(data, control)
            theta = problem.loss.approach(replace(control.aside(), max_iter=_ROUGH_STEPS))
            if (moved := problem.moved(theta)).lost:
                break
            model = moved
            if problem.settled(theta):
                break
        return model

    def _contrasts(self, rows: Rows, sample: Rows) -> list[Contrasts]:
        law, design = self.anchor or self.inner.law, self._population and self._population[1]
        chunks = (rows.take(slice(i, i + _CHUNK_ROWS)) for i in range(0, len(rows), _CHUNK_ROWS))
        return [
            Contrasts(law, self.selection, chunk, law.nodes(sample, ACCURATE), design)
            for chunk in chunks
        ]

    def _with_tilt(self, quantities: Quantities, count: int) -> Quantities:
        """For a φ that has a tilt after its first `count` entries."""
        trend = self.inner.law.scatter_trend
        if self._population is None or trend is None:
            return quantities
        x, design = self._population
        full, shares = (
            design.with_intercept(x),
            trend.at(x) / len(x),
        )

        def named(phi: Floats) -> Named:
            found = quantities.function(phi[..., :count])
            return found | {
                "scatter": found["scatter"]
                * (np.exp(np.minimum(phi[..., count:] @ full.T, 18)) @ shares)
            }

        return Quantities(named, quantities.scales)

    def likelihood(self, data: Dataset, control: Control) -> Problem["SelectedModel"]:
        law, sample, population = self.inner.law, data.sample, self._population
        shape, size = law.parametrisation, sample.size
        space, quantities, fields = self.inner.problem_fields(
            law, law.coordinates.typical_noise(self.inner.subset)
        )
        count, tilt = (
            len(space.free),
            np.zeros(0 if population is None else 1 + population[1].basis.shape[1]),
        )
        free, start = (
            np.append(space.free, shape.size + np.arange(len(tilt))),
            np.append(law.theta[space.free], tilt),
        )
        units, tolerances = (np.append(fields[name], 1 + tilt) for name in ("units", "tolerances"))
        stiffness = 1 / (size * (_PRIOR_SD * units) ** 2)

        def at(theta: Floats) -> Point:
            return Point(shape.estimate(space.whole(theta[:count]), law.log_odds), theta[count:])

        def row_mean(parts: list[Contrasts]) -> tuple[RowMean, float]:
            total = sum(float(part.weights.sum()) for part in parts)

            def mean(theta: Floats) -> Floats:
                values, gradients = zip(*(part.evaluate(at(theta)) for part in parts), strict=True)
                pull = stiffness * (theta - start)
                return np.hstack(
                    [
                        sum(values) / total - pull @ (theta - start) / 2,
                        np.sum(gradients, axis=0)[free] / total - pull,
                        0,
                    ]
                )

            return mean, total

        parts = self._contrasts(sample, sample)
        on_sample, total = row_mean(parts)

        def information(theta: Floats) -> tuple[Floats, Floats]:
            scores, sums, _ = zip(*(part.scores(at(theta)) for part in parts), strict=True)
            prior = np.diag(1 / (size * (_PRIOR_SD * loss.squared(units)) ** 2))
            hessian = np.sum(sums, axis=0)[np.ix_(free, free)] / total + prior
            return hessian, sample.score_covariance(np.vstack(scores)[:, free])

        def moved(theta: Floats) -> SelectedModel:
            found = law.at(at(theta).mixture)
            if population is not None and law.scatter_trend is not None:
                trend, factor = law.scatter_trend.stepped(
                    theta[count:], population[1], population[0]
                )
                found = replace(
                    found.with_scatter(found.mixture.line[-1] * factor), scatter_trend=trend
                )
            return SelectedModel(self.inner.at(found), self.selection)

        def distance(theta: Floats) -> float:
            """From the gain in likelihood, less what new contrasts alone would give."""
            if moved(theta).lost:
                return 0.0
            gain = 2 * (on_sample(theta)[0] - on_sample(start)[0]) - len(theta) / (2 * size)
            return float(np.sqrt(max(gain, 0)))

        loss = LikelihoodLoss(
            sample=sample,
            start=start,
            units=units,
            sds=fields["sds"],
            tolerances=tolerances,
            on_sample=on_sample,
            on_all=lambda: data.mean(lambda rows: row_mean(self._contrasts(rows, sample))),
            information=information,
        )
        return Problem(loss, self._with_tilt(quantities, count), moved, distance)

    def seen_fraction(self, covariance: Floats) -> tuple[float, float]:
        """The share of the population that is seen, and the standard error of its logarithm.
        `covariance` is that of the φ of this pilot's problem."""
        law, rows = self.inner.law, self.inner.subset
        parts, fixed = self._contrasts(rows, rows), self.inner.fixed(law.parametrisation)
        at = Point(law.estimate, np.zeros(len(covariance) + len(fixed) - len(law.theta)))
        stands_for = np.concatenate([part.tried for part in parts]) / CONTRASTS
        slopes = np.delete(stands_for @ np.vstack([part.scores(at)[2] for part in parts]), fixed)
        return 1 / stands_for.mean(), float(
            np.sqrt(abs(slopes @ covariance @ slopes)) / stands_for.sum()
        )


def with_best_size(
    model: SelectedModel, of_size: Callable[[int], NoisyMixture], control: Control
) -> SelectedModel:
    """By BIC. The seen rows' own mixture, which has bought components for the selection's edge,
    gives the contrasts and the largest size."""
    rows, seen = model.inner.subset, model.inner.law
    best, least, data = model, np.inf, Dataset.of(rows)
    for size in range(len(seen.mixture.weights), 0, -1):
        inner = replace(model.inner, law=of_size(size))
        problem = replace(model, inner=inner, anchor=seen).likelihood(data, control)
        theta = problem.loss.approach(replace(control.aside(), max_iter=_ROUGH_STEPS))
        criterion = 2 * len(rows) * problem.loss.evaluate(theta).loss + len(theta) * np.log(
            len(rows) + 100
        )
        if criterion < least and not problem.moved(theta).lost:
            best, least = problem.moved(theta), criterion
        elif size < len(best.inner.law.mixture.weights) - 1:
            break
    return best


def with_spare_component(model: SelectedModel) -> SelectedModel:
    """The covariates' law may change where little of it is seen, and the slopes' errors must allow
    for that. So a small component is put among the rows that are likeliest to be missed."""
    law, rows = model.inner.law, model.inner.subset
    mixture, m = law.mixture, law.parametrisation.m
    unseen = draw_until_seen(law, rows, model.selection, 1, True)[0].part(False)[0]
    if not 0 < m <= _SPARE_COLUMNS or len(unseen) < _SPARE_WEIGHT / 2 * len(rows):
        return model
    inside = law.coordinates.apply(unseen)
    mean, covariance = (part[(slice(m),) * part.ndim] for part in mixture.moments())
    place = (inside.values - inside.covariates @ mixture.shift.T)[:, :m].mean(axis=0)
    mixture = replace(
        mixture,
        weights=np.append((1 - _SPARE_WEIGHT) * mixture.weights, _SPARE_WEIGHT),
        means=np.vstack([mixture.means, mean + 2 * (place - mean)]),
        covariances=np.vstack([mixture.covariances, covariance[None] / 2]),
    )
    return replace(model, inner=replace(model.inner, law=replace(law, mixture=mixture)))


def with_tilted_scatter(model: SelectedModel, forced: bool, control: Control) -> SelectedModel:
    """With a trend in the scatter to fit, if the score test finds one."""
    law, rows = model.inner.law, model.inner.subset
    law = replace(law, scatter_trend=ScatterTrend.flat(law.coordinates, law.mixture))
    law = law.with_scatter(max(law.mixture.line[-1], LEAST_SCATTER))
    tilted = SelectedModel(replace(model.inner, law=law, known_scatter=True), model.selection)
    loss = tilted.likelihood(Dataset.of(rows), control).loss
    found, count = (
        loss.sandwich(loss.start),
        len(loss.start) - len(law.theta) + len(tilted.inner.fixed(law.parametrisation)) - 1,
    )
    if not count:
        return model
    step = (found.inverse_root @ (loss.evaluate(loss.start).gradient @ found.inverse_root))[-count:]
    statistic = step @ np.linalg.lstsq(found.covariance[-count:, -count:], step)[0]
    return tilted if forced or special.chdtrc(count, statistic) < TREND_LEVEL else model

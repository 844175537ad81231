"""A high-breakdown fit that grows from the rows that it trusts. Rows are equally weighted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import Design, least_squares, leverages
from ..._resistant.far_groups import column_limits
from ..._resistant.scale import MAD_TO_SD, centre_and_scale, mad, median
from ..._resistant.trimmed import trimmed_regression
from ..._typing import Bools, Floats
from ...models._univariate import IMPOSSIBLE
from .columns import Columns
from .families import Family, Gaussian, Logistic, NegativeBinomial, OverdispersedPoisson, Poisson
from .regression import HALF_TRUST, TAPER, Regression, Sample, taper
from .scale_trend import fit_scale_trend
from .scoring import climb

_OVERDISPERSION_LEVEL = 0.01
_UNSEEN = 1e6  # the leverage of a row in a direction that the trusted rows do not span
_NARROW = (
    2.0  # the score at which starts give up on a row, so that none wins by lying between groups
)
# With this share of the rows within twice its start, the taper starts at 3 and not at 3.5.
_CROWDED, _STRICTEST = 0.05, 6 / 7


class Scatter(NamedTuple):
    """What is given about the responses' scatter."""

    known: float | None  # the dispersion, if it is fixed
    varying: bool | None  # whether a Gaussian sd has a trend; None if the data are to say
    resolution: float  # see `resolution`


class Start(NamedTuple):
    law: Regression
    trust: Floats  # of the rows that it was fitted to


def resolution(y: Floats, grid: float) -> float:
    """The step within which responses cannot be told apart.

    That is their `grid`. But if more rows share one value than can be outliers, a flat line fits
    those exactly. The step is then the usual distance from that value to the others.
    """
    values, counts = np.unique(y, return_counts=True)
    if counts.max() <= MOST_OUTLIERS * len(y) or counts.max() < 5:
        return grid
    (low, high), tied = column_limits(y[:, None]), values[counts.argmax()]
    others = y[(y != tied) & (y >= low) & (y <= high)]
    return max(grid, float(median(np.abs(others - tied)))) if others.size else grid


def _judging(law: Regression, rows: Sample, trusted: Floats) -> tuple[Regression, Floats]:
    """The law with its leniency, and the rows' scores under it.

    A dispersion that rests on few rows calls for Student's quantiles. Outliers just beyond the
    taper call for a stricter one, or those at its edge would pull in the rest.
    """
    eta, leniency = law.eta(rows), 1.0
    law = replace(law, leniency=1.0, typical_eta=float(median(eta)))
    scores = law.tail_scores(rows.y, eta, law.dispersions(rows.X))
    if law.free_dispersion and not isinstance(law.family, Poisson):
        dof = max(float(rows.weights @ trusted) - len(law.coef), 1)
        leniency = float(special.stdtrit(dof, float(special.ndtr(HALF_TRUST))) / HALF_TRUST)
    near = np.mean((scores > TAPER[0] * leniency) & (scores < 2 * TAPER[0] * leniency))
    leniency *= 1 - (1 - _STRICTEST) * min(float(near) / _CROWDED, 1)
    return replace(law, leniency=leniency), np.where(scores < IMPOSSIBLE, scores / leniency, scores)


def _may_be_poisson(law: Regression) -> bool:
    return isinstance(law.family, NegativeBinomial) and law.least_dispersion > 0


def _overdispersed(start: Start, rows: Sample) -> bool:
    """Dean & Lawless's score test, on the trusted counts."""
    mean, weights = np.exp(start.law.eta(rows)), rows.weights * start.trust
    y, hidden = np.where(weights, rows.y, 0), mean * leverages(rows.full, mean, weights)
    # Over the mean, so that a few large counts do not decide.
    excess = weights @ (((y - mean) ** 2 - y + hidden) / (mean + 1))
    sd = np.sqrt(2 * weights @ (mean / (mean + 1)) ** 2)
    return bool(excess > -special.ndtri(_OVERDISPERSION_LEVEL) * sd)


def grown(law: Regression, rows: Sample, trusted: Floats) -> Start:
    """From a fit to the `trusted` rows, taking in the others that it could have predicted."""
    law, scores = _judging(law, rows, trusted)
    information = law.family.information(law.eta(rows), law.dispersions(rows.X))
    doubts = leverages(rows.full, information / np.mean(information), rows.weights * trusted)
    if not isinstance(law.family, Gaussian):
        doubts *= scores < IMPOSSIBLE
    scores = np.where(doubts > _UNSEEN, 0, scores / np.sqrt(1 + (1 - trusted) * doubts))
    law, trust = climb(law, rows, taper(scores), True)
    start = Start(_judging(law, rows, trust)[0], trust)
    if _may_be_poisson(law) and not law.free_dispersion and _overdispersed(start, rows):
        return grown(replace(law, free_dispersion=True), rows, trust)
    return start


def _gaussian_start(law: Regression, rows: Sample, residuals: Floats, scatter: Scatter) -> Start:
    n, p = rows.full.shape
    y, step = rows.y - rows.offsets, scatter.resolution
    # An exact fit still needs a scale that is wider than rounding error.
    least = 1e-8 * centre_and_scale(y[:, None])[1][0] + 1e-13 * abs(median(rows.y))
    spread = MAD_TO_SD * np.sort(np.abs(residuals))[min((n + p) // 2, n - 1)]
    kept = (np.abs(residuals) <= 3 * max(spread, least, step / 2)).astype(float)
    coef = least_squares(rows.full, y * kept, kept)
    coef += least_squares(rows.full, np.where(kept, y - rows.full @ coef, 0), kept)
    residuals = np.where(kept, y - rows.full @ coef, 0)
    variance = float(residuals @ residuals / max(kept.sum() - p, 1))
    step *= variance > least**2
    least = max(least**2, step**2 / 12)
    dispersion = scatter.known or max(variance, least)
    return Start(
        replace(law, coef=coef, dispersion=dispersion, least_dispersion=least, resolution=step),
        kept,
    )


def _ordinary(residuals: Floats) -> Bools:
    """On the link's scale, where gross outliers on the right can look like the law's own tail."""
    top = np.sort(residuals)[int(len(residuals) * (1 - MOST_OUTLIERS))]
    return np.asarray((residuals >= -2 * mad(residuals) - 1e-9) & (residuals <= max(top, 0) + 1e-9))


def _skewed_start(law: Regression, rows: Sample, eta: Floats, kept: Bools) -> Start:
    """From a rough η for the rows that are kept."""
    family, some = law.family, rows.take(kept)
    coef = least_squares(some.full, eta[kept] - some.offsets, some.weights)
    fixed = replace(law, coef=coef, free_dispersion=False)
    law = replace(law, coef=climb(fixed, some, np.ones(len(some.y)), False)[0].coef)
    if law.free_dispersion:
        mean = family.mean(law.eta(some))
        least = 1e-3 / max(float(mean.mean()), 1) if isinstance(family, Poisson) else 1e-10
        dispersion = np.clip(family.pearson(some.y, mean), least, family.largest_dispersion)
        law = replace(law, dispersion=float(dispersion), least_dispersion=least)
        # A chance overdispersion would let in the nearest outliers, and they the next.
        law = replace(law, free_dispersion=not _may_be_poisson(law))
    return Start(law, kept.astype(float))


def trimmed_start(
    family: Family, columns: Columns, design: Design, rows: Sample, scatter: Scatter
) -> Start:
    """For responses in the support. Counts of unknown dispersion get a negative binomial law."""
    free, everyone = scatter.known is None, np.ones(len(rows.y))
    if type(family) is Poisson and free:
        family = OverdispersedPoisson()
    law = Regression(family, columns, 0 * columns.constant, scatter.known or 0.5, free)
    if isinstance(family, Logistic):
        coef = -least_squares(rows.full, rows.offsets, everyone)
        return Start(*climb(replace(law, coef=coef), rows, everyone, False))
    target = family.link(rows.y)
    residuals = trimmed_regression(rows.X, target - rows.offsets, design)[1]
    if isinstance(family, Gaussian):
        start = _gaussian_start(law, rows, residuals, scatter)
        return grown(start.law, rows, start.trust)

    # Ties can trap a trimmed regression, and a wide law can mislead it. Neither harms a flat fit.
    flat = target - rows.offsets
    guesses = [(target - residuals, _ordinary(residuals))]
    if family.model._discrete:
        rates = rows.y / np.exp(rows.offsets - median(rows.offsets))
        kept = rates <= 2 * median(rates) + 3
        level = np.log(rows.y[kept].sum() + 0.5) - special.logsumexp(rows.offsets[kept])
        guesses.append((level + rows.offsets, kept))
    else:
        guesses.append((median(flat) + rows.offsets, _ordinary(flat - median(flat))))
    firsts = (_skewed_start(law, rows, *guess) for guess in guesses)
    starts = [grown(first.law, rows, first.trust) for first in firsts]
    narrowest = min((start.law for start in starts), key=lambda law: law.dispersion)
    return min(
        starts, key=lambda start: misfit(narrowest, rows, start.law.eta(rows), _NARROW).sum()
    )


def misfit(law: Regression, rows: Sample, eta: Floats, cap: float = HALF_TRUST) -> Floats:
    """Half of each row's deviance at η, under the law's scatter, up to that of a score of `cap`."""
    family, dispersions = law.family, law.dispersions(rows.X)
    if isinstance(family, Gaussian):
        lost = law.normal_scores(rows.y, eta, dispersions) ** 2 / 2
    else:
        best = np.clip(family.saturated(rows.y), *family.limits)
        fitted, most = (family.log_density(rows.y, at, dispersions) for at in (eta, best))
        lost = most - fitted
    return np.asarray(rows.weights * np.clip(lost, 0, cap**2 / 2))


def with_trend(start: Start, design: Design, rows: Sample, varying: bool | None) -> Start:
    """With an sd that varies, if that is asked for or the rows show it."""
    law = start.law
    if not isinstance(law.family, Gaussian) or varying is False:
        return start
    # Ties or an exact fit leave no residuals that could show a trend.
    if not (varying or law.dispersion > max(law.resolution**2, 1.01 * law.least_dispersion)):
        return start
    residuals, sd = rows.y - law.eta(rows), np.sqrt(law.dispersion)
    found = fit_scale_trend(
        design, rows.X, rows.full, residuals, sd, rows.weights[0], bool(varying)
    )
    if found is None:
        return start if law.trend is None else grown(replace(law, trend=None), rows, start.trust)
    change, sd, trend = found
    dispersion = max(sd**2, law.least_dispersion) if law.free_dispersion else law.dispersion
    law = replace(law, coef=law.coef + change, dispersion=dispersion, trend=trend)
    return grown(law, rows, start.trust)


def without_chance_overdispersion(start: Start, rows: Sample) -> Regression:
    """A dispersion of counts that cannot be told from zero is dropped, or held where it is if the
    negative binomial family was asked for."""
    law = start.law
    if not _may_be_poisson(law) or (law.free_dispersion and _overdispersed(start, rows)):
        return law
    if isinstance(law.family, OverdispersedPoisson):
        law = replace(law, family=Poisson(), dispersion=1.0)
    return replace(law, free_dispersion=False)

"""High-breakdown starts for regression. Rows are equally weighted."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import Design, least_squares, leverages, regularised
from ..._resistant.far_groups import column_limits
from ..._resistant.scale import MAD_TO_SD, centre_and_scale, mad, median
from ..._resistant.trimmed import trimmed_regression
from ..._typing import Bools, Floats
from .families import Family, Gaussian, NegativeBinomial, OverdispersedPoisson, Poisson
from .scale_trend import KEPT, ScaleTrend, fit_scale_trend

RIDGE = 0.01  # as a prior with an sd of 10 on each whitened coefficient
CENTRAL_LEVEL = 0.01  # at which the central rows contradict a fit that takes in the remote ones
DECISIVE_GAIN = 10  # remote rows with more `gain` than this all but decide a coefficient
_OVERDISPERSION_LEVEL = 0.01


class Scatter(NamedTuple):
    """What is given about the responses' scatter."""

    known: float | None  # the dispersion, if it is fixed
    varying: bool | None  # whether a Gaussian sd has a trend; None if the data are to say
    resolution: float  # see `resolution`


@dataclass(frozen=True)
class Start:
    family: Family
    coef: Floats  # on `design.with_intercept(X)`
    dispersion: float
    trusts_remote_rows: bool = True
    free_dispersion: bool = False
    trend: ScaleTrend | None = None
    resolution: float = 0.0

    def dispersions(self, X: Floats) -> Any:
        return self.dispersion if self.trend is None else self.dispersion * self.trend(X) ** 2

    def normal_scores(self, X: Floats, eta: Floats, y: Floats) -> Floats:
        return normal_scores(self.family, eta, self.dispersions(X), y, self.resolution)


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


def normal_scores(
    family: Family, eta: Floats, dispersion: Any, y: Floats, resolution: float = 0.0
) -> Floats:
    """The normal score of each response's tail probability, for η within the family's limits."""
    if isinstance(family, Gaussian):
        sd = np.maximum(np.sqrt(dispersion), resolution / 2)  # the next step is never an outlier
        return np.asarray(np.clip((y - eta) / sd, -40, 40))
    return family.model._data_scores(family.params(eta, dispersion), y, nearest=True)


def gain(full: Floats, information: Floats, central: Bools) -> float:
    """The largest factor, over directions, by which all rows know more than the central ones."""
    weighted = full.T * (information / information.mean())
    whole, part = (regularised((weighted * rows) @ full, RIDGE) for rows in (1, central))
    return float(np.linalg.eigvals(np.linalg.solve(part, whole)).real.max())


def _doubt(full: Floats, information: Floats, kept: Bools) -> Floats:
    """The factor by which the error of a fit to the kept rows widens each other row's residual."""
    return np.sqrt(1 + leverages(full, information, kept.astype(float)) * ~kept)


def _gaussian_start(
    design: Design, full: Floats, y: Floats, coef: Floats, central: Bools, scatter: Scatter
) -> Start:
    p, residuals = len(coef), np.clip(y - full @ coef, -1e100, 1e100)
    # An exact fit still needs a kernel that is wider than rounding error.
    least = 1e-8 * centre_and_scale(y[:, None])[1][0] + 1e-14 * abs(median(y))
    ordered, step = np.sort(np.abs(residuals[central])), scatter.resolution
    spread = max(MAD_TO_SD * ordered[min((len(ordered) + p) // 2, len(ordered) - 1)], least)
    for _ in range(4 if spread < step else 1):  # ties trap a trimmed fit, which has to grow
        reach = 3 * max(spread, step / 2)
        kept = central & (np.abs(residuals) <= reach)
        kept = np.abs(residuals) <= reach * _doubt(full, np.ones(len(y)), kept)
        change = least_squares(full, residuals, kept.astype(float))
        coef, residuals = coef + change, residuals - full @ change
        spread = float(np.sqrt(residuals[kept] @ residuals[kept] / max(kept.sum() - p, 1)))
    step *= spread > least
    spread, trend = max(spread, least, step / np.sqrt(12)), None
    # Ties or an exact fit leave no residuals that could show a trend.
    tried = scatter.varying or (scatter.varying is None and spread > max(step, least))
    if tried and (found := fit_scale_trend(design, full, residuals, spread, bool(scatter.varying))):
        coef, spread, trend = coef + found[0], found[1], found[2]
    free = scatter.known is None
    return Start(Gaussian(), coef, scatter.known or spread**2, True, free, trend, float(step))


def scoring(
    family: Family, full: Floats, y: Floats, coef: Floats, kept: Floats, dispersion: float = 1.0
) -> Floats:
    """Fisher scoring on weighted rows, with a ridge that keeps separated data finite."""
    for _ in range(12):
        eta = np.clip(full @ coef, *family.limits)
        mean, weights = family.mean(eta), kept * family.information(eta, dispersion)
        gram = regularised((full.T * weights) @ full, RIDGE)
        gradient = full.T @ (weights * (y - mean) / family.slope(mean))
        step = np.linalg.solve(gram, gradient - RIDGE * np.append(0, coef[1:]))
        moved = np.sqrt(kept @ (full @ step) ** 2 / kept.sum())
        coef = coef + step / max(moved, 1)
        if step @ gram @ step < 0.003 * len(y) and moved < 0.2:
            break
    return coef


def _refine(
    family: Family,
    full: Floats,
    y: Floats,
    coef: Floats,
    kept: Bools,
    central: Bools,
    known: float | None,
) -> tuple[Start, float]:
    """Alternates fits and trimming. Also gives a trimmed loss."""
    admitted, trusted, dispersion = central, True, known or 1.0
    for _ in range(8):
        coef = scoring(family, full, y, coef, kept.astype(float), dispersion)
        eta = np.clip(full @ coef, *family.limits)
        pearson = family.pearson(y[kept], family.mean(eta[kept]))
        dispersion = known or float(np.clip(pearson, 1e-10, family.largest_dispersion))
        z = np.abs(normal_scores(family, eta, dispersion, y))
        z *= ~np.asarray(family.excused(eta, y, float(median(eta))))
        excess = z / _doubt(full, family.information(eta, dispersion), kept) - KEPT
        agrees = (excess <= np.maximum(median(excess), 0)) & (z < 8)
        before, kept = kept, agrees & admitted
        if np.count_nonzero(before != kept) <= len(y) // 50:  # settled, so let the far rows in
            # If most of them disagree, so would the rest but for luck, and each pulls in the next.
            trusted = int(np.sum(~agrees & ~central)) <= max(int(np.sum(~central)) / 2, 3)
            admitted = central | trusted
            kept = agrees & admitted
        if not kept.any() or np.count_nonzero(before != kept) <= len(y) // 200:
            break
    start = Start(family, coef, dispersion, trusted, known is None)
    return start, float(np.minimum(z**2, KEPT**2).sum())


def _is_overdispersed(full: Floats, y: Floats, poisson: Start) -> bool:
    """Dean & Lawless's score test, on the rows that a Poisson fit keeps."""
    eta = np.clip(full @ poisson.coef, *Poisson.limits)
    kept = np.abs(normal_scores(poisson.family, eta, 1.0, y)) < KEPT
    mean, y = np.exp(eta[kept]), y[kept]
    hidden = mean * leverages(full[kept], mean, np.ones(len(y)))
    # Over the mean, so that a few large counts do not decide.
    excess = np.sum(((y - mean) ** 2 - y + hidden) / (mean + 1))
    sd = np.sqrt(2 * np.sum((mean / (mean + 1)) ** 2))
    return bool(excess > -special.ndtri(_OVERDISPERSION_LEVEL) * sd or kept.mean() < 0.5)


def regression_start(
    family: Family, X: Floats, y: Floats, design: Design, central: Bools, scatter: Scatter
) -> Start:
    """For responses in the support.

    The fit begins with the `central` rows, and takes in the others if they agree with it: even a
    trimmed fit can tilt towards a cluster of leverage points.
    """
    full = design.with_intercept(X)
    if central.sum() < 3 * full.shape[1]:
        central = np.ones_like(central)
    target = family.link(y)
    coef = trimmed_regression(X[central], target[central], design)[0]
    if isinstance(family, Gaussian):
        return _gaussian_start(design, full, y, coef, central, scatter)

    # Keep few rows at first: in logarithms, gross outliers on the right can look ordinary.
    residuals = target - full @ coef
    spread = mad(residuals[central]) + 1e-9
    starts = [(coef, central & (residuals >= -2 * spread) & (residuals <= 1.5 * spread))]
    if family.model._discrete and median(y) < 5:  # ties can trap a trimmed regression
        ordinary = central & (y <= 2 * median(y[central]) + 3)
        level = np.zeros(full.shape[1])
        level[0] = family.link(y[ordinary].mean())
        starts.append((level, ordinary))

    def best(family: Family, known: float | None) -> Start:
        fits = [_refine(family, full, y, coef, kept, central, known) for coef, kept in starts]
        return min(fits, key=lambda fit: fit[1])[0]

    if not isinstance(family, Poisson) or scatter.known is not None:
        return best(family, scatter.known)
    poisson, asked = best(Poisson(), 1.0), isinstance(family, NegativeBinomial)
    overdispersed = _is_overdispersed(full, y, poisson)
    if not (overdispersed or asked):
        return poisson
    # A dispersion that cannot be told from zero would run off to it, and is left at its start.
    start = best(family if asked else OverdispersedPoisson(), None)
    return replace(start, free_dispersion=overdispersed)

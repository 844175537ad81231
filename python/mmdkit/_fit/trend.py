"""Error bars that follow the value.

Pairing a row with its own error bar assumes that the bar says nothing about the row's value. Where
it does, the bar is split into a part that exact covariates explain, a function of the latent
value, and a residual. A model draw then takes the function at its own latent value, and the
residual of a random row.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from .._typing import Floats

_FALSE_ALARMS = 0.002  # the chance of finding a trend in data that have none
_MEASURED_MARGIN = 6.0  # in deviance
_KNOTS = 49
# Three points and weights that share a normal law's first five moments.
_POINTS = np.array([-(3**0.5), 0, 3**0.5])
_POINT_WEIGHTS = np.array([1, 4, 1]) / 6


@dataclass(frozen=True)
class Baseline:
    """The error bar that a row's exact covariates predict, at the typical latent value."""

    level: Floats  # (q,): the covariates' effect on the source column
    knots: Floats
    coef: Floats
    limits: tuple[float, float]

    def __call__(self, covariates: Floats) -> Floats:
        features = _baseline_features(covariates, self.level, self.knots)
        return np.asarray(np.exp(np.clip(features @ self.coef, *self.limits)))


@dataclass(frozen=True)
class Trend:
    column: int  # whose error bar it is
    source: int  # the column that it follows, less the effect of exact covariates
    grid: Floats  # increasing values of the source
    factors: Floats  # what multiplies the baseline there
    baseline: Baseline
    residuals: Floats  # those of the rows that it was estimated from

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.grid, self.factors))


@dataclass(frozen=True)
class Latents:
    """What is known of the true values of equally weighted rows, outliers left out.

    Measured values will not do, as large error bars make extreme measurements even without a
    trend. Posterior moments are uncorrelated with error bars unless there is one.
    """

    means: Floats  # (n, d), less the effect of exact covariates
    variances: Floats  # (n, d)
    covariates: Floats  # (n, q), standardised
    effects: Floats  # (d, q)
    size: float  # the number of independent observations that they stand for
    measured: Floats | None = None  # (n, d), on the scale of `means`
    prior: tuple[Floats, Floats] | None = None  # the mean and variance behind the posteriors


def _hinges(values: Floats, knots: Floats) -> Floats:
    return np.maximum(values[..., None] - knots, 0)


def _baseline_features(covariates: Floats, level: Floats, knots: Floats) -> Floats:
    return np.column_stack(
        [np.ones(len(covariates)), covariates, _hinges(covariates @ level, knots)]
    )


def _unexplained(features: Floats, target: Floats) -> Floats:
    return np.asarray(target - features @ np.linalg.lstsq(features, target, rcond=1e-8)[0])


def _evidence(latents: Latents, log_sds: Floats) -> Floats:
    """(columns, sources): a χ²(1) statistic for the stronger of a linear and a quadratic trend.

    It is a score test. A row's scores for the latent mean and variance are its posterior moments
    less the prior ones, and they are near zero in a noisy row. So each row counts by the square
    of its score, both in the statistic's variance and in what exact covariates explain.
    """
    n, d = latents.means.shape
    prior_mean, prior_variance = latents.prior or (latents.means.mean(axis=0), None)
    centred = latents.means - prior_mean
    squares = centred**2 + latents.variances
    scores = np.hstack(
        [centred, squares - (squares.mean(axis=0) if prior_variance is None else prior_variance)]
    )
    scores /= np.maximum(np.abs(scores).max(axis=0), 1e-300)
    design = np.column_stack([np.ones(n), latents.covariates])
    weighted = design.T * (scores**2 + 1e-9).T[:, None, :]
    grams = weighted @ design
    grams += 1e-12 * grams[:, :1, :1] * np.eye(design.shape[1])
    unexplained = log_sds - design @ np.linalg.solve(grams, weighted @ log_sds)
    unexplained[np.abs(unexplained) < 1e-6] = 0
    products = unexplained * scores.T[:, :, None]  # (2 d, n, columns)
    ratios = products.mean(axis=1) ** 2 / np.maximum(products.var(axis=1), 1e-300)
    statistics = max(latents.size - design.shape[1] - 1, 0) * ratios.T
    return np.asarray(np.maximum(statistics[:, :d], statistics[:, d:] - 4))


def _followed(latents: Latents, log_sds: Floats, source: int) -> tuple[Floats, Floats]:
    """The mean and variance of what an error bar was computed from.

    That is the true value, unless the measured one explains the bars clearly better, as when they
    are the square roots of counts. Either way, the real noise follows the true value.
    """
    means, variances = latents.means[:, source], latents.variances[:, source]
    if latents.measured is None:
        return means, variances
    measured = latents.measured[:, source]
    losses = []
    for values in (means, measured):
        scaled = special.ndtri(stats.rankdata(values) / (len(values) + 1))  # any monotone curve
        features = np.column_stack([np.ones(len(values)), latents.covariates, scaled])
        losses.append(np.sum(_unexplained(features, log_sds) ** 2) + 1e-12)
    better = latents.size * np.log(losses[0] / losses[1]) > _MEASURED_MARGIN
    return (measured, np.zeros_like(variances)) if better else (means, variances)


def _estimate(latents: Latents, sds: Floats, log_sds: Floats, column: int, source: int) -> Trend:
    (means, variances), size = _followed(latents, log_sds, source), latents.size
    points = means[:, None] + np.sqrt(variances[:, None]) * _POINTS
    inner = np.quantile(means, special.ndtr(np.linspace(-3, 3, _KNOTS)))
    grid = np.unique(np.r_[points.min(), inner, points.max()])
    unit = grid[-1] - grid[0]
    levels = latents.covariates @ latents.effects[source]
    level = latents.effects[source] / (np.ptp(levels) or 1)

    def fit(n_knots: int) -> tuple[float, Floats, Baseline]:
        """Piecewise-linear log error bars, with a knot at each of some quantiles."""
        # Evenly spaced in normal scores, since the tails are where a curve bends most.
        quantiles = special.ndtr(np.linspace(-1, 1, n_knots + 2)[1:-1] * np.sqrt(np.log(size)))
        knots = np.r_[grid[0], np.quantile(means, quantiles)]
        level_knots = np.quantile(latents.covariates @ level, quantiles if level.any() else [])
        own = np.einsum("ipk,p->ik", _hinges(points, knots), _POINT_WEIGHTS) / unit
        base = _baseline_features(latents.covariates, level, level_knots)
        features = np.hstack([own, base])
        coef: Floats = np.asarray(np.linalg.lstsq(features, log_sds, rcond=1e-8)[0])
        spread = np.mean((log_sds - features @ coef) ** 2) + 1e-6
        criterion = size * np.log(spread) + features.shape[1] * np.log(size)
        curve = _hinges(grid, knots) / unit @ coef[: len(knots)]
        typical = np.interp(means, grid, curve).mean()
        base_coef = coef[len(knots) :]
        base_coef[0] += typical
        limits = (float(log_sds.min()), float(log_sds.max()))
        return criterion, curve - typical, Baseline(level, level_knots, base_coef, limits)

    sizes = [n_knots for n_knots in (0, 1, 3, 7, 15) if 20 * n_knots <= size]
    _, curve, baseline = min(map(fit, sizes), key=lambda found: found[0])
    # Where noise hides the latent value, the regression overshoots. The curve cannot vary more
    # than the error bars themselves do.
    at_points = np.interp(points, grid, curve)
    variance = np.mean(at_points**2 @ _POINT_WEIGHTS) - np.mean(at_points @ _POINT_WEIGHTS) ** 2
    available = np.var(log_sds - np.log(baseline(latents.covariates)))
    curve *= np.sqrt(min(1, available / max(variance, 1e-300)))
    factors = np.exp(np.clip(curve, -np.ptp(log_sds), np.ptp(log_sds)))
    expected = np.sqrt(np.interp(points, grid, factors) ** 2 @ _POINT_WEIGHTS)
    expected *= baseline(latents.covariates)
    # Residuals are drawn apart from the curve. Together they must give the spread of the bars'
    # logarithms, and the bars' mean variance.
    clipped = np.exp(log_sds)
    power = np.sqrt(
        np.clip((available - variance) / (np.var(log_sds - np.log(expected)) + 1e-12), 0, 1)
    )
    simulated = np.mean(expected**2) * np.mean((clipped / expected) ** (2 * power))
    residuals = (sds / expected) ** power * np.sqrt(np.mean(clipped**2) / simulated)
    return Trend(column, source, grid, factors, baseline, residuals)


def find_trends(latents: Latents, sds: Floats) -> list[Trend]:
    """The columns of `sds`, (n, d), that follow a latent value."""
    varying = np.flatnonzero(np.ptp(sds, axis=0) > 1e-6 * sds.max(axis=0))
    if varying.size == 0:
        return []
    n, d = sds.shape
    # Zeros and placeholders such as 999 must not steer the regression.
    ordered = np.sort(sds, axis=0)
    low = np.maximum(ordered[n // 200], 1e-3 * ordered[-1 - n // 10])
    high = np.maximum(ordered[-1 - n // 200], low)
    log_sds = np.log(np.maximum(np.clip(sds, low, high), 1e-300))
    evidence = _evidence(latents, log_sds - log_sds[0])
    threshold = special.chdtri(1, _FALSE_ALARMS / varying.size)
    trends = []
    for column in varying:
        # Another column must do clearly better than the error bar's own.
        handicapped = evidence[column] - 2 * np.log(4 * d) * (np.arange(d) != column)
        source = int(np.argmax(handicapped))
        if handicapped[source] > threshold:
            trends.append(
                _estimate(latents, sds[:, column], log_sds[:, column], int(column), source)
            )
    return trends

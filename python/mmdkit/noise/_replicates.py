"""A noise law and error bars from repeated measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from .._input import read_table
from .._storage import Stored, public
from .._typing import Data, Floats
from ._laws import StudentT


@public("mmdkit.noise")
@dataclass(frozen=True)
class Replicates(Stored):
    """What `from_replicates` found.

    Attributes
    ----------
    mean : (n,) array
        Each row's mean measurement: the data to fit.
    err : (n,) array
        Its error bar.
    noise : "gaussian" or StudentT
        The law of its error, of unit variance.
    """

    mean: Floats
    err: Floats
    noise: Any


def _variance_curve(means: Floats, variances: Floats, dof: int) -> Floats:
    """One measurement's variance in each row: constant, or if the data insist, smooth in the mean.

    A row's own variance, from two or three readings, is too noisy to serve as its error bar.
    """
    pooled = variances.mean()
    ranks = stats.rankdata(means) / (len(means) + 1)
    if len(means) < 20 or np.ptp(ranks) == 0:
        return np.full(len(means), pooled)
    design = np.polynomial.hermite_e.hermevander(special.ndtri(ranks), 2)
    relative = variances / pooled

    def deviance(coef: Floats) -> tuple[float, Floats]:  # gamma regression with a log link
        linear = design[:, : len(coef)] @ coef
        ratios = relative * np.exp(-linear)
        return dof * float(np.sum(linear + ratios)), (dof * (1 - ratios)) @ design[:, : len(coef)]

    fits = [optimize.minimize(deviance, np.zeros(size), jac=True) for size in (1, 2, 3)]
    curves = [np.exp(design[:, : len(fit.x)] @ fit.x) for fit in fits]
    # Heavy tails make variances scatter more than chi-squares do.
    dispersion = max(np.mean(dof * (relative / curves[-1] - 1) ** 2) / 2, 1)
    criteria = [fit.fun / dispersion + len(fit.x) * np.log(len(means)) for fit in fits]
    # They also make an extreme mean go with a large variance, so a U shape is no evidence.
    _, slope, bend = fits[-1].x
    if abs(slope) < 3 * bend:
        del criteria[-1]
    return np.asarray(pooled * curves[int(np.argmin(criteria))])


def _law(contrasts: Floats) -> Any:
    """Gaussian, unless a unit-variance Student t fits the standardised contrasts clearly better."""

    def deviance(inverse_df: float) -> float:
        df = 1 / inverse_df
        return float(-2 * stats.t.logpdf(contrasts, df, scale=np.sqrt(1 - 2 / df)).sum())

    best = optimize.minimize_scalar(deviance, bounds=(0.01, 0.4), method="bounded")
    gain = -2 * stats.norm.logpdf(contrasts).sum() - best.fun
    return StudentT(1 / best.x) if gain > np.log(len(contrasts)) else "gaussian"


def from_replicates(measurements: Data) -> Replicates:
    """Turn repeated measurements of each true value into data, error bars and a noise law.

    Errors are taken to be independent and symmetric. Then flipping the signs of some does not
    change their law, so a balanced contrast of a row's readings has the law of its mean's error.

    Parameters
    ----------
    measurements : (n, r) array-like or data frame
        One row for each true value, and r ≥ 2 readings of it.

    Returns
    -------
    Replicates

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> readings = rng.normal(120, 15, (500, 1)) + rng.normal(0, 8, (500, 4))
    >>> found = mk.noise.from_replicates(readings)
    >>> found.noise, round(found.err.mean())
    ('gaussian', 4)
    >>> fit = mk.DeconvolutionMixture(noise=found.noise).fit(found.mean[:, None], err=found.err)
    """
    values = read_table("measurements", measurements, min_rows=3).values
    n, r = values.shape
    if r < 2:
        raise ValueError("measurements has one column; it needs two or more readings in each row")
    means, variances = values.mean(axis=1), values.var(axis=1, ddof=1)
    if not variances.any():
        return Replicates(means, np.zeros(n), "gaussian")
    single = _variance_curve(means, variances, r - 1)
    half = r // 2  # with odd r the last reading is left out, and the tails come out a little heavy
    contrasts = (values[:, :half] - values[:, half : 2 * half]).sum(axis=1) / np.sqrt(
        2 * half * single
    )
    spread = np.sqrt(np.mean(contrasts**2))
    return Replicates(
        means, np.sqrt(single / r), _law(contrasts / spread) if spread else "gaussian"
    )

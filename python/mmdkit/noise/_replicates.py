"""A noise law and error bars from repeated measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from .._input import read_ragged, reject_rows
from .._storage import Stored, public
from .._typing import Data, Floats, Ints
from ._laws import StudentT, estimated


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
        The law of its error, of unit variance. It also holds the uncertainty of the error bars,
        which a fit that gets it as ``noise=`` adds to its standard errors.
    """

    mean: Floats
    err: Floats
    noise: Any


def _variance_curve(means: Floats, squares: Floats, dof: Ints) -> Floats:
    """One measurement's variance in each row: constant, or if the data insist, smooth in the mean.

    `squares` are the sums of squares about each row's mean, on `dof` degrees of freedom. A row's
    own variance, from two or three readings, is too noisy to serve as its error bar.
    """
    pooled, repeated = squares.sum() / dof.sum(), dof > 0
    scores = special.ndtri(stats.rankdata(means) / (len(means) + 1))
    known = scores[repeated]
    if len(known) < 20 or np.ptp(known) == 0:
        return np.full(len(means), pooled)
    # Rows read once take the curve's value, which is not extrapolated.
    everywhere = np.polynomial.hermite_e.hermevander(scores.clip(known.min(), known.max()), 2)
    design, dof = everywhere[repeated], dof[repeated]
    relative = squares[repeated] / dof / pooled

    def deviance(coef: Floats) -> tuple[float, Floats]:  # gamma regression with a log link
        linear = design[:, : len(coef)] @ coef
        ratios = relative * np.exp(-linear)
        return float(dof @ (linear + ratios)), (dof * (1 - ratios)) @ design[:, : len(coef)]

    fits = [optimize.minimize(deviance, np.zeros(size), jac=True) for size in (1, 2, 3)]
    curves = [np.exp(everywhere[:, : len(fit.x)] @ fit.x) for fit in fits]
    # Heavy tails make variances scatter more than chi-squares do.
    dispersion = max(np.mean(dof * (relative / curves[-1][repeated] - 1) ** 2) / 2, 1)
    criteria = [fit.fun / dispersion + len(fit.x) * np.log(len(known)) for fit in fits]
    # They also make an extreme mean go with a large variance, so a U shape is no evidence.
    _, slope, bend = fits[-1].x
    if abs(slope) < 3 * bend:
        del criteria[-1]
    return np.asarray(pooled * curves[int(np.argmin(criteria))])


def _contrasts(residuals: Floats, counts: Ints) -> Floats:
    """Σ ±reading / √terms over each row's readings, with as many plus signs as minus signs.

    With an odd count the last reading is left out, and the tails come out a little heavy.
    """
    place, half = np.cumsum(~np.isnan(residuals), axis=1), counts[:, None] // 2
    signs = np.select([place <= half, place <= 2 * half], [1, -1])
    return np.asarray(np.nansum(signs * residuals, axis=1) / np.sqrt(2 * half[:, 0]))


def _law(contrasts: Floats) -> StudentT | None:
    """None for Gaussian, unless a Student t law fits the standardised contrasts clearly better."""

    def deviance(inverse_df: float) -> float:
        df = 1 / inverse_df
        return float(-2 * stats.t.logpdf(contrasts, df, scale=np.sqrt(1 - 2 / df)).sum())

    best = optimize.minimize_scalar(deviance, bounds=(0.01, 0.4), method="bounded")
    gain = -2 * stats.norm.logpdf(contrasts).sum() - best.fun
    return StudentT(1 / best.x) if gain > np.log(len(contrasts)) else None


def from_replicates(measurements: Data) -> Replicates:
    """Turn repeated measurements of each true value into data, error bars and a noise law.

    Errors are taken to be independent and symmetric. Then flipping the signs of some does not
    change their law, so a balanced contrast of a row's readings has the law of its mean's error.

    Parameters
    ----------
    measurements : (n, r) array-like or data frame, or n sequences of any lengths
        One row of readings for each true value. NaN, masked and null cells are readings that were
        not taken. Each row needs one reading, and at least three rows need two or more.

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

    Fewer readings give a longer error bar:

    >>> mk.noise.from_replicates([[1, 3], [4, 6], [7, 9], [5]]).err.round(2)
    array([1.  , 1.  , 1.  , 1.41])
    """
    values = read_ragged("measurements", measurements, min_rows=3)
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    reject_rows("measurements", counts == 0, "no reading", "drop that row")
    repeated = counts > 1
    if repeated.sum() < 3:
        raise ValueError(
            f"measurements has two or more readings in {repeated.sum()} row(s); it needs them in "
            "at least three"
        )
    means = np.nanmean(values, axis=1)
    residuals = values - means[:, None]
    squares = np.nansum(residuals**2, axis=1)
    if not squares.any():
        return Replicates(means, np.zeros(len(means)), "gaussian")
    single = _variance_curve(means, squares, counts - 1)
    contrasts = _contrasts(residuals[repeated], counts[repeated]) / np.sqrt(single[repeated])
    spread = np.sqrt(np.mean(contrasts**2))
    # The pooled variance is a weighted mean of the rows' own, which scatter at least as χ² do.
    dof = counts - 1
    excess = squares / single - dof
    error = np.sqrt(max(excess @ excess, 2 * dof.sum())) / dof.sum() / 2
    noise = estimated(_law(contrasts / spread) if spread else None, float(error))
    return Replicates(means, np.sqrt(single / counts), noise)

"""A goodness-of-fit test of the noise-convolved model, calibrated by parametric bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._fit.bootstrap import resample
from .._fit.pairing import Pairing, rescale
from .._fit.rows import Rows
from .._gram import witness
from .._storage import Stored, public
from .._typing import Floats
from ..kernels import Gaussian
from .fit import find_latent_trends, search_rows
from .fitted import FittedLaw

_LANDMARKS = 100
_MODEL_DRAWS = 8  # for each row


@public("mmdkit")
@dataclass(frozen=True)
class GoodnessOfFitResult(Stored):
    """The outcome of ``goodness_of_fit``.

    Attributes
    ----------
    statistic : float
        The mean squared witness between the data and the noise-convolved fit.
    pvalue : float
        Small if the model, its noise law or the error bars do not describe the data.
    null_distribution : (n_resamples,) array
        The statistic on data simulated from the fit, each refitted.
    """

    statistic: float
    pvalue: float
    null_distribution: Floats


def simulate(law: FittedLaw, rows: Rows, pairing: Pairing, rng: np.random.Generator) -> Rows:
    """Rows as the law would have made them, with the same exact covariates."""
    values, noise = law.draw(rows.covariates, rng), rows.noise
    if noise is None:
        return replace(rows, values=values)
    n = len(rows)
    if pairing.pooled:
        noise = noise.take(rng.integers(n, size=n))
    if pairing.trends:
        frame, factors = law.frame, np.ones_like(values)
        u = frame.apply(rows).covariates
        centred = values - frame.origin - u @ (frame.shift + frame.inverse @ law.latent.shift).T
        picks = rng.integers(len(pairing.trends[0].residuals), size=n)
        for trend in pairing.trends:
            factors[:, trend.column] = trend(centred[:, trend.source]) * trend.residuals[picks]
        noise = replace(noise, bars=rescale(pairing.row_noise(noise, u).bars, factors))
    return replace(rows, values=values + noise.draw(np.arange(n), rng), noise=noise)


def fitted_pairing(law: FittedLaw, rows: Rows, name: str) -> Pairing:
    """The pairing that a fit reported as `name`, set up again from its rows."""
    if name != "trend":
        return Pairing(pooled=name == "pooled")
    some = search_rows(rows)
    inliers = law.outlier_scores(some, some) < 0.5
    return Pairing(trends=find_latent_trends(law.frame.apply(some), law.frame, law.latent, inliers))


def goodness_of_fit(
    law: FittedLaw,
    rows: Rows,
    pairing_name: str,
    refit: Callable[[Rows, np.random.Generator], FittedLaw],
    n_resamples: int,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> GoodnessOfFitResult:
    """The witness is taken at a fixed number of points, so the cost is linear in the rows."""
    pairing = fitted_pairing(law, rows, pairing_name)

    def points(of: Rows) -> Floats:
        inside = law.frame.apply(of)
        return np.hstack([inside.values, inside.covariates])

    # In the frame a noisy component has unit sd. The fit has matched what is broader than that.
    kernel = Gaussian(0.4 * np.sqrt(points(rows).shape[1]))
    repeated = rows.take(np.tile(np.arange(len(rows)), _MODEL_DRAWS))

    def statistic(fit: FittedLaw, data: Rows, rng: np.random.Generator) -> float:
        model = points(simulate(fit, repeated, pairing, rng))
        landmarks = model[rng.integers(len(model), size=_LANDMARKS)]
        return float(np.mean(witness(points(data), model, kernel)(landmarks) ** 2))

    def null_statistic(rng: np.random.Generator) -> float:
        data = simulate(law, rows, pairing, rng)
        return statistic(refit(data, rng), data, rng)

    observed = statistic(law, rows, rng)
    null = np.array(resample(null_statistic, n_resamples, n_jobs, rng))
    return GoodnessOfFitResult(
        observed, float((1 + (null >= observed).sum()) / (1 + len(null))), null
    )

"""A goodness-of-fit test of the noise-convolved model, calibrated by parametric bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._data.rows import Rows
from .._engine.bootstrap import resample
from .._gram import witness
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.kernel import whitening
from .._models.mixture.pairing import simulation
from .._models.mixture.search import search_rows
from .._storage import Stored, public
from .._typing import Floats
from ..kernels import Gaussian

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
    null_distribution: Floats = field(repr=False)


def goodness_of_fit(
    fitted: FittedMixture,
    rows: Rows,
    pairing: str,
    refit: Callable[[Rows, np.random.Generator], FittedMixture],
    n_resamples: int,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> GoodnessOfFitResult:
    """The witness is taken at a fixed number of points, so the cost is linear in the rows."""
    old = fitted.law.coordinates
    coordinates = old.then(whitening(fitted.law.mixture, search_rows(rows), old))

    def points(of: Rows) -> Floats:
        inside = coordinates.apply(of)
        return np.hstack([inside.values, inside.covariates])

    # Here a noisy component has unit sd. The fit has matched what is broader than that.
    kernel = Gaussian(0.4 * np.sqrt(points(rows).shape[1]))
    repeats, simulate = (
        np.tile(np.arange(len(rows)), _MODEL_DRAWS),
        simulation(fitted, rows, pairing),
    )

    def statistic(fit: FittedMixture, data: Rows, rng: np.random.Generator) -> float:
        model = points(simulation(fit, data, pairing)(data.take(repeats), rng))
        landmarks = model[rng.integers(len(model), size=_LANDMARKS)]
        return float(np.mean(witness(points(data), model, kernel)(landmarks) ** 2))

    def null_statistic(rng: np.random.Generator) -> float:
        data = simulate(rows, rng)
        return statistic(refit(data, rng), data, rng)

    observed = statistic(fitted, rows, rng)
    null = np.array(resample(null_statistic, n_resamples, n_jobs, rng))
    return GoodnessOfFitResult(
        observed, float((1 + (null >= observed).sum()) / (1 + len(null))), null
    )

"""One Gaussian, or one point mass, as a parametric model: a mixture of one component."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._data.coordinates import Coordinates
from ..._data.dataset import Dataset
from ..._data.rows import PILOT_ROWS, Rows
from ..._engine.control import Control
from ..._engine.estimates import Named, Quantities, Scale
from ..._engine.mmd import MMDLoss, Objective
from ..._measurement.measurement import Measurement
from ..._resistant.scale import grid_step
from ..._resistant.scatter import robust_scatter
from ..._typing import Floats
from ...kernels import Kernel
from ...models import Dirac, Gaussian, MultivariateGaussian
from .kernel import UserKernel
from .likelihood import NoisyMixture
from .model import MixtureModel
from .pairing import with_pairing
from .parameters import Mixture, Parametrisation
from .starts import measured_cells

Normal = Gaussian | MultivariateGaussian | Dirac

_MOST_COLUMNS = 69  # for a free covariance, whose Hessian is dense


def _known(model: Normal, d: int) -> tuple[Floats | None, Floats | None]:
    """The fixed mean and covariance."""
    mean: Any
    if isinstance(model, Gaussian):
        mean, cov = model.loc, None if model.scale is None else np.array([[model.scale**2]])
    else:
        mean, cov = (
            (model.loc, np.zeros((d, d))) if isinstance(model, Dirac) else (model.mean, model.cov)
        )
    if (np.ndim(mean) and np.size(mean) != d) or (cov is not None and len(cov) != d):
        raise ValueError(f"X has {d} column(s), which does not match {model!r}")
    return None if mean is None else np.full(
        d, mean, dtype=float
    ), None if cov is None else np.array(cov)


def _quantities(
    model: Normal, coordinates: Coordinates, shape: Parametrisation, noise: Floats
) -> Quantities:
    inverse, scalar = (
        coordinates.inverse,
        shape.d == 1 and not isinstance(model, MultivariateGaussian),
    )
    columns = 0 if scalar else slice(None)

    def named(phi: Floats) -> Named:
        mixture = shape.from_squared(phi)
        mean = (mixture.means[..., 0, :] @ inverse.T)[..., columns]
        cov = (inverse @ mixture.covariances[..., 0, :, :] @ inverse.T)[..., columns, columns]
        return dict(zip(model._names, (mean, cov), strict=False))

    offsets = np.where(np.eye(shape.d), inverse**2 @ noise, np.inf)[columns, columns]
    scales = Scale(origin=coordinates.origin[columns]), Scale(offsets, root=scalar)
    return Quantities(named, dict(zip(model._names, scales, strict=False)))


def _near(
    model: Normal, mean: Floats, seen: Floats, kernel: Kernel | None, rows: Rows
) -> MixtureModel:
    """At a pilot mean and covariance of the noisy rows."""
    d = len(mean)
    known_mean, known_cov = _known(model, d)
    matrix = np.tril(np.linalg.inv(np.linalg.cholesky(seen)))
    origin = mean if known_mean is None else known_mean
    coordinates = Coordinates.without_covariates(origin, matrix, 1e-6 / np.diag(matrix))
    spreads = np.maximum(1 - coordinates.typical_noise(rows), 0.05)
    cov = np.diag(spreads) if known_cov is None else matrix @ known_cov @ matrix.T
    mixture = Mixture(np.ones(1), np.zeros((1, d)), cov[None], np.empty(0), coordinates.shift)
    user = None if kernel is None else UserKernel.read(kernel, rows.values, None, np.arange(d))
    known = (known_mean is not None, known_cov is not None)
    law = NoisyMixture(coordinates, mixture, spreads, np.array([-np.log(len(rows) + 100)]))
    return MixtureModel(law, Measurement(), rows, partial(_quantities, model), user, known)


def gaussian_pilot(
    model: Normal,
    data: Dataset,
    kernel: Kernel | None,
    noise_pairing: str,
    control: Control,
    selected: bool,
) -> MixtureModel:
    d = data.sample.values.shape[1]
    rows = data.sample.evenly_weighted(max(PILOT_ROWS, 20 * d))
    known_mean, known_cov = _known(model, d)
    if known_cov is None and d > _MOST_COLUMNS:
        raise ValueError(
            f"X has {d} columns, and a free covariance allows {_MOST_COLUMNS}; give cov a value, "
            "or use Dirac() for the centre alone"
        )
    complete = np.flatnonzero(measured_cells(rows).all(axis=1))
    plain = (rows.take(complete) if len(complete) > 3 * d else rows).with_gaussian_noise()
    point, noise = isinstance(model, Dirac), plain.typical_errors**2
    blur = (
        np.zeros(d)
        if point
        else np.array([(0.4 * grid_step(column)) ** 2 for column in plain.values.T])
    )
    mean, seen = robust_scatter(plain.values, blur + 0.3 * noise)
    if known_mean is not None:
        seen = seen + np.outer(mean - known_mean, mean - known_mean)
    if known_cov is not None and not point:
        seen = known_cov + np.diag(noise) + 1e-9 * np.diag(np.diag(seen))
    pilot = _near(model, mean, seen, kernel, rows)
    if point:  # its error bars have no value to follow
        return replace(pilot, measurement=Measurement.without_trend(data.sample, noise_pairing))
    if rows.varied_noise and noise_pairing == "auto":
        aside = control.aside()
        problem = pilot.likelihood(Dataset.of(rows), aside)
        pilot = problem.moved(problem.loss.approach(aside))
    return with_pairing(pilot, data, 1, noise_pairing, control, selected)


def gaussian_objective(model: Normal, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """For a model whose parameters are all fixed, and a kernel of one term."""
    d = rows.values.shape[1]
    spread = np.diag(kernel._terms(d)[0].inverse_bandwidth ** -2.0)
    problem = _near(model, np.zeros(d), spread, kernel, rows).mmd(
        Dataset.of(rows), Control("auto", 1.0, 1, seed=seed)
    )
    assert isinstance(problem.loss, MMDLoss)
    return problem.loss.drawn or problem.loss.on_sample

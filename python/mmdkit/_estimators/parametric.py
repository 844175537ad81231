"""Sets `MMDEstimator`'s models up for the engine, and collects what it found."""

from typing import Any

import numpy as np

from .._data.coordinates import clip_far
from .._data.dataset import Dataset
from .._data.rows import PILOT_ROWS, Rows
from .._engine import driver
from .._engine.control import Control
from .._engine.mmd import Objective
from .._models.laws.model import allow_for_integers, law_objective, law_pilot
from .._models.laws.support import into_support
from .._models.mixture.gaussian import gaussian_objective, gaussian_pilot
from .._models.mixture.search import find_measurement
from .._models.simulator.model import simulator_objective, simulator_pilot, with_settled_errors
from .._resistant.background import background_cells, outlier_posterior
from .._resistant.scale import centre_and_scale
from .._typing import Floats
from ..kernels import Gaussian as GaussianKernel
from ..kernels import Kernel
from ..models import Dirac, Gaussian, Model, MultivariateGaussian, Simulator
from ..models._base import Params
from ..models._univariate import Univariate
from .base import Fitted


def fixed_objective(model: Model, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """The MMD's terms, for a model whose parameters are all fixed."""
    if isinstance(model, Univariate):
        return law_objective(model, rows, kernel, seed)
    if isinstance(model, Simulator):
        return simulator_objective(model, rows, kernel, seed)
    assert isinstance(model, MultivariateGaussian | Dirac)
    return gaussian_objective(model, rows, kernel, seed)


def _smoothed_outlier_scores(model: Model, rows: Rows, kernel: Kernel, seed: int) -> Floats:
    """For a model with no density of its own, which gets one from a part of the fit's kernel."""
    d = rows.values.shape[1]
    matrix, term = max(kernel._parts(d), key=lambda part: part.term.inverse_bandwidth.sum())
    to_kernel = term.inverse_bandwidth[:, None] * (np.eye(d) if matrix is None else matrix)
    shrink = 1.0 if isinstance(model, Simulator) and d > 1 else 0.5 / np.sqrt(d)
    widths = shrink / np.maximum(np.linalg.norm(to_kernel, axis=0), 1e-100)
    smoothed = fixed_objective(model, rows, GaussianKernel(widths), seed).row_terms(np.empty(0))[
        :, 1, 0
    ]
    centre, scale = centre_and_scale(rows.values[rows.spread(PILOT_ROWS)])
    scale = np.hypot(scale, widths)
    noise = (
        np.zeros((1, d))
        if rows.noise is None
        else clip_far(rows.noise.bars.sds * rows.noise.sizes / scale)
    )
    cells, log_background = background_cells(clip_far((rows.values - centre) / scale), 1 + noise**2)
    log_model = np.log(smoothed, out=np.full_like(smoothed, -np.inf), where=smoothed > 0)
    return outlier_posterior(
        cells, log_background - log_model + np.log(np.sqrt(2 * np.pi) * widths / scale).sum(), rows
    )


def _estimated(model: Model, result: driver.FitResult[Any]) -> tuple[Params, Params, Model]:
    """The parameters, their standard errors, and the model at them."""
    estimates = result.estimates
    params = {name: estimates.value(name) for name in estimates.names}
    params |= {
        name: value
        for name, value in model._fixed.items()
        if np.ndim(params[name]) == np.ndim(value) == 0
    }
    inside = {}
    if isinstance(model, Univariate):
        params |= {name: round(params[name]) for name in model._integers}
        # An estimate may have reached the edge of its range, which a model does not take.
        inside = {
            name: max(params[name], 1e-100) for name, link in model._links.items() if link == "sd"
        }
    return params, {name: estimates.stderr(name) for name in params}, model._at(params | inside)


def fit_parametric(
    model: Model,
    data: Dataset,
    kernel: Kernel | None,
    pairing: str,
    had_error_bars: bool,
    control: Control,
) -> Fitted:
    result: driver.FitResult[Any]
    noisy, space, scores = data.sample.noise is not None, "raw", None
    if isinstance(model, Simulator):
        result = with_settled_errors(
            driver.fit(simulator_pilot(model, data, kernel, pairing, control), data, control)
        )
    elif isinstance(model, MultivariateGaussian | Dirac) or (
        isinstance(model, Gaussian) and noisy and kernel is None
    ):
        result = driver.fit(gaussian_pilot(model, data, kernel, pairing, control), data, control)
        if noisy or not isinstance(model, Dirac):
            scores = result.model.judged(data, result.refined and control.inlier_fraction != 1)[1]
    else:
        assert isinstance(model, Univariate)
        data, grid = (
            (data, 0.0) if noisy else into_support(model, data, "X", repr(model), kernel is None)
        )
        result = driver.fit(
            law_pilot(model, data, grid, kernel, find_measurement(data, pairing, control), control),
            data,
            control,
        )
        allow_for_integers(model, result)
        space = result.pilot.nodes.space
        if data.rows is not None:
            _, stderr, fitted = _estimated(model, result)
            scores = result.model.outlier_scores(fitted._fixed, stderr, data.rows)

    params, stderr, fitted = _estimated(model, result)
    if scores is None and data.rows is not None:
        seed = control.seed * (result.solution.solver == "sgd")
        scores = _smoothed_outlier_scores(fitted, data.rows, result.pilot.kernel, seed)
    attributes = {
        "params_": params,
        "stderr_": stderr,
        "model_": fitted,
        "kernel_space_": space,
        "noise_pairing_": result.pilot.measurement.name,
        "refined_": result.refined,
        "_incomplete": data.incomplete,
        "_had_error_bars": had_error_bars,
    }
    return Fitted(result, result.pilot.kernel, scores, attributes)

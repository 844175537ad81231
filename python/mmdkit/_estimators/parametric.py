"""Sets `MMDEstimator`'s models up for the engine, and collects what it found."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.coordinates import clip_far
from .._data.dataset import Dataset
from .._data.rows import PILOT_ROWS, Rows
from .._engine import driver
from .._engine.control import Control
from .._engine.mmd import Objective
from .._engine.pseudo_rows import Completion, is_incomplete
from .._engine.unseen import seen_share
from .._input.marks import marks_of
from .._measurement.selection import Selection, check_selected_pairing, unseen_notes
from .._models.laws.edges import flag_hidden_edges
from .._models.laws.lopsided import allow_for_lopsidedness
from .._models.laws.model import allow_for_integers, law_draws, law_objective, law_pilot
from .._models.laws.support import into_support
from .._models.mixture.gaussian import gaussian_objective, gaussian_pilot
from .._models.mixture.stages import Request, finish
from .._models.simulator.model import (
    model_draws,
    simulator_objective,
    simulator_pilot,
    with_settled_errors,
)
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


def completion_of(
    model: Model, selection: Selection | None, pairing: str, seed: int, params: Params
) -> Completion:
    draws = (
        law_draws(model, params) if isinstance(model, Univariate) else model_draws(model, params)
    )
    return Completion(draws, selection, pairing == "pooled", seed)


def _without_empty_rows(rows: Rows) -> Rows:
    """A row of gaps says nothing. If there is no other, one stays with next to no weight."""
    if rows.marks is None or not (empty := rows.marks.gaps.all(axis=1)).any():
        return rows
    if empty.all():
        return replace(rows.take(slice(1)), weights=np.array([1e-200]))
    rows = rows.take(np.flatnonzero(~empty))
    return replace(rows, marks=rows.marks and marks_of(rows.marks.kinds, rows.marks.skews))


def _fit_law(
    law: Univariate,
    data: Dataset,
    kernel: Kernel | None,
    pairing: str,
    selection: Selection | None,
    control: Control,
) -> tuple[driver.FitResult[Any], Floats | None]:
    grid = 0.0
    if data.sample.noise is None:
        data, grid = into_support(law, data, "X", repr(law), kernel is None)
    result = driver.fit(
        law_pilot(law, data, grid, kernel, pairing, selection, control), data, control
    )
    if result.refined:
        allow_for_lopsidedness(law, result, is_incomplete(data.sample, selection))
    allow_for_integers(law, result)
    if selection is not None:
        flag_hidden_edges(law, result, selection, data.sample)
    if data.rows is None:
        return result, None
    _, stderr, fitted = _estimated(law, result)
    return result, result.model.outlier_scores(fitted._fixed, stderr, data.rows)


def fit_parametric(
    model: Model,
    data: Dataset,
    kernel: Kernel | None,
    pairing: str,
    selection: Selection | None,
    had_error_bars: bool,
    control: Control,
) -> Fitted:
    result: driver.FitResult[Any]
    noisy, space, scores, given = data.sample.noise is not None, "raw", None, data.rows
    seen: tuple[float, float] | None = None
    plain = data.sample.marks is None and selection is None
    if isinstance(model, MultivariateGaussian | Dirac) or (
        isinstance(model, Gaussian) and noisy and plain and kernel is None
    ):
        if selection is not None:
            check_selected_pairing(pairing)
        start = gaussian_pilot(model, data, kernel, pairing, control, selection is not None)
        result, _, scores, seen = finish(start, data, Request(1, selection), control)
        scores = scores if noisy or not isinstance(model, Dirac) else None
        pairing = result.pilot.measurement.name
    elif isinstance(model, Simulator):
        data = data if plain else data.map(_without_empty_rows)
        pilot = simulator_pilot(model, data, kernel, pairing, selection, control)
        result = with_settled_errors(driver.fit(pilot, data, control))
        pairing = pilot.measurement.name
    else:
        assert isinstance(model, Univariate)
        data = data if plain else data.map(_without_empty_rows)
        result, scores = _fit_law(model, data, kernel, pairing, selection, control)
        space, pairing = result.pilot.nodes.space, result.model.pairing

    params, stderr, fitted = _estimated(model, result)
    completion = partial(completion_of, model, selection, pairing, control.seed)
    if scores is None and data.rows is not None:
        seed = control.seed * (result.solution.solver == "sgd")
        rows = completion(params).one_each(data.rows)
        scores = _smoothed_outlier_scores(fitted, rows, result.pilot.kernel, seed)
    if scores is not None and isinstance(model, Univariate | Simulator):
        assert given is not None and data.rows is not None
        if control.inlier_fraction is None:
            fraction = 1 - float(np.average(scores, weights=data.rows.weights))
            estimates = result.estimates
            result = replace(result, solution=replace(result.solution, inlier_fraction=fraction))
            vars(result)["estimates"] = estimates  # with the errors that were added to them
        if given.marks is not None and len(scores) < len(given):
            scores, others = np.full(len(given), 1 - result.solution.inlier_fraction), scores
            scores[~given.marks.gaps.all(axis=1)] = others
    if selection is not None and seen is None:
        seen = seen_share(result, completion, data.sample)
    attributes = {
        "params_": params,
        "stderr_": stderr,
        "model_": fitted,
        "kernel_space_": space,
        "noise_pairing_": pairing,
        "refined_": result.refined,
        "_incomplete": data.incomplete,
        "_had_error_bars": had_error_bars,
    }
    return Fitted(result, result.pilot.kernel, scores, attributes, unseen_notes(seen))

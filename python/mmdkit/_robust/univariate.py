"""The fit of a law on the line."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._fit.control import Control
from .._fit.pairing import Pairing
from .._fit.problem import Objective, Problem, profile
from .._fit.robust import centre_and_scale, median
from .._fit.rows import Rows
from .._fit.solvers import approach
from .._fit.source import Source, use_exact
from .._fit.threads import map_chunks
from .._fit.trend import Latents, Trend, find_trends
from .._typing import Floats
from ..kernels import Kernel
from ..models._base import Params
from ..models._univariate import Univariate
from .blurs import is_gaussian
from .common import (
    NEAR,
    PASSES,
    PILOT_ROWS,
    Outcome,
    Settings,
    as_gaussian,
    gaussian_ladder,
    make_problem,
    noise_sds,
    solve,
)
from .integers import robust_deviance, search_integers
from .law_view import FAR, LawView
from .support import check_support, into_support, rounding, step_inside


def _start_values(model: Univariate, some: Rows) -> Floats:
    """Sorted values in the support that are spread about as the true values are."""
    x = np.clip(as_gaussian(some).values[:, 0], -FAR, FAR)
    if some.noise is not None:
        centre, spread = centre_and_scale(x[:, None])
        x = centre + (x - centre) * np.sqrt(max(1 - (noise_sds(some)[0] / spread[0]) ** 2, 0.1))
        x = np.round(x) if model._discrete else x
    check_support(model, x, "X", repr(model))
    return np.sort(x[model._possible(x)])


def _origin(model: Univariate, x: Floats) -> float:
    return float(median(x)) if "loc" in model._links.values() else 0.0


def _default_kernel(
    model: Univariate, pilot: Params, some: Rows, grid: float
) -> tuple[Kernel, str]:
    # Noise is added in the data's units, so only exact data can be transformed.
    space = model._space if some.noise is None else "raw"
    noise, least = noise_sds(some)[0], 0.7 * grid * (space == "raw" and not model._discrete)
    widths = model._widths(pilot, some.size, space)
    return gaussian_ladder({max(np.hypot(h, noise), least): w for h, w in widths.items()}), space


def _quick_fit(view: LawView, control: Control) -> tuple[Params, float]:
    """The estimates and the loss on the view's sample, with any noise law taken as Gaussian."""
    some = as_gaussian(view.some)
    view = replace(view, some=some, pairing=Pairing())
    objective, theta = view.exact_objective(some), view.start
    problem = Problem(objective, objective, some, theta, np.ones_like(theta), view.sds)
    if theta.size:
        theta = approach(problem, Control("exact", control.inlier_fraction, 100))
    loss = profile(objective.evaluate(theta), control.inlier_fraction)[0]
    return _as_pilot(view, view.report().describe(problem, theta)), loss


def _as_pilot(view: LawView, params: Params) -> Params:
    """Estimates as the next pilot. A scale that reached zero could not set a kernel."""
    least = {name: view.pilot[name] / 4 for name, link in view.model._links.items() if link == "sd"}
    moved = {name: max(value, least.get(name, -np.inf)) for name, value in params.items()}
    return moved | view.model._fixed


def _trends(view: LawView, control: Control) -> list[Trend]:
    """Error bars that follow the value, found from each row's posterior under a quick fit."""
    some = view.some.evenly_weighted(2000)
    view = replace(view, pilot=_quick_fit(replace(view, some=some), control)[0])
    weights, means, variances = view.nodes[:, 0]
    assert some.noise is not None
    x, errors = view.place(as_gaussian(some).values), some.noise.bars.sds * some.noise.sizes
    totals = variances + errors**2 + (0.05 * view.model._spread(view.pilot)) ** 2
    squares = (x - means) ** 2 / totals
    posterior = weights * np.exp(-squares / 2) / np.sqrt(totals)
    inliers = (weights * np.exp(-squares / 2)).sum(axis=1) > 1e-5
    if inliers.sum() < 8:
        return []
    posterior = posterior[inliers] / posterior[inliers].sum(axis=1, keepdims=True)
    gains = (variances / totals)[inliers]
    centres = means + gains * (x[inliers] - means)
    points = centres + np.sqrt(variances * (1 - gains)) * np.array([-1, 1])[:, None, None]
    size, sds = min(some.size, len(some)) * inliers.mean(), some.noise.bars.sds[inliers]

    def trends(values: Floats, measured: Floats | None) -> list[Trend]:
        mean = (posterior * values.mean(axis=0)).sum(axis=1, keepdims=True)
        spread = (posterior * ((values - mean) ** 2).mean(axis=0)).sum(axis=1, keepdims=True)
        covariates, effects = np.empty((len(mean), 0)), np.empty((1, 0))
        return find_trends(Latents(mean, spread, covariates, effects, size, measured), sds)

    # The test for a trend would be led by a few rows in a heavy tail, so it sees tamer values.
    tame = np.arcsinh((points - median(x)) / (2 * view.model._spread(view.pilot)))
    return trends(tame, None) and trends(points, x[inliers])


def _fix_integers(view: LawView, x: Floats, by_likelihood: bool, control: Control) -> LawView:
    def distance(model: Univariate) -> float:
        try:
            pilot = model._start(x)
        except ValueError:
            return np.inf
        return _quick_fit(replace(view, model=model, pilot=pilot), control)[1]

    loss = robust_deviance(x) if by_likelihood else distance
    model = view.model._at(search_integers(view.model, view.pilot, loss))
    return replace(view, model=model, pilot=model._start(x))


def fit_univariate(
    model: Univariate, source: Source, settings: Settings, control: Control
) -> Outcome:
    user, grid = settings.kernel, 0.0
    if source.sample.noise is None:
        source, grid = into_support(model, source, "X", repr(model), user is None)
    some = source.sample.evenly_weighted(PILOT_ROWS)
    x = _start_values(model, some)

    def kernel_at(pilot: Params) -> tuple[Kernel, str]:
        return _default_kernel(model, pilot, some, grid) if user is None else (user, "raw")

    pilot = model._start(x)
    pairing = Pairing(pooled=some.varied_noise and settings.noise_pairing == "pooled")
    view = LawView(model, pilot, *kernel_at(pilot), _origin(model, x), some, pairing)
    if model._integers.keys() - model._fixed.keys():
        view = _fix_integers(view, x, user is None and some.noise is None, control)
    if some.varied_noise and settings.noise_pairing == "auto":
        view = replace(view, pairing=Pairing(trends=_trends(view, control)))
    exact = use_exact(view.obstacle(), source, control.solver)
    if not exact and is_gaussian(view.kernel._terms(1)):  # a good pilot saves SGD a pass
        view = replace(view, pilot=_quick_fit(view, control)[0])

    pilot = view.pilot
    for _ in range(PASSES):
        kernel, space = kernel_at(pilot)
        view = replace(view, pilot=pilot, kernel=kernel, space=space)
        draw = partial(view.simulated_objective, seed=settings.seed)
        build = view.exact_objective if exact else draw
        surrogate = None if exact or view.obstacle() else view.exact_objective
        problem = make_problem(source, build, view.start, surrogate, sds=view.sds)
        report = view.report()
        solution = solve(problem, report, exact, control)
        moved = np.abs(np.abs(solution.theta) - view.start)
        if control.remaining <= 0 or (moved < NEAR).all():
            break
        pilot = _as_pilot(view, report.describe(problem, solution.theta))

    estimates = report.estimates(problem, solution)
    params = {name: estimates.value(name) for name in estimates.names}
    for name, error in model._integer_errors(params, some.size).items():
        estimates.errors[name] = np.asarray(np.hypot(estimates.errors[name], error))
    if model._is_poisson(params):
        for name in params:
            estimates.flag(name, name not in model._fixed, "the data look like Poisson counts")
    return Outcome(solution, estimates, view.kernel, view.space, view.pairing.name)


def univariate_objective(model: Univariate, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """For a model whose parameters are all fixed."""
    origin = _origin(model, rows.values[:, 0])
    view = LawView(model, model._fixed, kernel, "raw", origin, rows, Pairing())
    return view.simulated_objective(rows, seed) if view.obstacle() else view.exact_objective(rows)


def surprise(model: Univariate, stderr: Params, rows: Rows) -> Floats:
    """The normal score of each exact value's tail probability, under a fitted model. A value just
    past an estimated edge of the support is no surprise."""
    params = model._fixed
    for name, side in model._edges.items():
        params[name] = max(params[name] + 4 * side * stderr[name], model._support[0] + 1e-300)
    grid = rounding(rows)

    def scores(part: Rows) -> Floats:
        return model._data_scores(params, step_inside(model, part.values[:, 0], grid), nearest=True)

    return np.concatenate(map_chunks(scores, rows))

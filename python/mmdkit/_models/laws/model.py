"""A law on the line as the engine fits it."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial, reduce

import numpy as np
from scipy import optimize, special

from ..._data.dataset import Dataset
from ..._data.rows import PILOT_ROWS, Rows, map_chunks
from ..._engine.completed import CompletedLoss
from ..._engine.control import Control
from ..._engine.driver import NEAR, FitResult, Problem, approach
from ..._engine.losses import Loss
from ..._engine.mmd import MMDLoss, Objective
from ..._engine.pseudo_rows import Completion, Draws, is_incomplete
from ..._measurement.blurs import is_gaussian
from ..._measurement.measurement import Measurement, has_density
from ..._measurement.selection import Selection
from ..._resistant.background import most_outliers, outlier_posterior, score_cells
from ..._resistant.scale import median
from ..._typing import Floats, Ints
from ...kernels import Gaussian, Kernel, Sum
from ...models._base import Params
from ...models._univariate import Univariate
from ..mixture.pilot import find_measurement
from .clumps import clump_fences
from .edges import widened
from .integers import profile_errors, robust_deviance, search_integers
from .likelihood import LawLikelihood
from .nodes import NodeLaw
from .readings import SD, SIDE, VALUE, needs_nodes, readings_of
from .start import centred, start_values
from .trend import Trend

_LONGEST_MOVE = 3.0  # of a pilot, in θ; further off, its nodes no longer stand for the law
_CLIMBED_ROWS, _CLIMBS = 1000, 4
_TREND_REACH = 3.0  # in about standard errors


def gaussian_ladder(widths: dict[float, float], scale: Floats | float = 1.0) -> Kernel:
    """A sum of Gaussian kernels, from bandwidths in units of `scale` and their weights."""
    parts = [Gaussian(np.squeeze(width * scale)) for width in widths]
    return parts[0] if len(parts) == 1 else Sum(parts, list(widths.values()))


def _origin(law: Univariate, x: Floats) -> float:
    return float(median(x)) if "loc" in law._links.values() else 0.0


def _draw(law: Univariate, params: Params, rows: Rows, copies: int, seed: int) -> Floats:
    """By inversion, so that draws move smoothly. Those of a single row are evenly spread."""
    if len(rows) == 1:
        z = special.ndtri((np.arange(copies) + 0.5) / copies)[None]
    else:
        z = np.random.default_rng(seed).standard_normal((len(rows), copies))
    return law._inverse_cdf(params, z)[..., None]


def law_draws(law: Univariate, params: Params) -> Draws:
    return partial(_draw, law, params)


def is_refinable(law: Univariate, rows: Rows) -> bool:
    """An edge that exact rows show has no score."""
    readings, free_edge = readings_of(rows), law._edges.keys() - law._fixed.keys()
    exact = not readings[needs_nodes(readings), SD].all()
    return has_density(rows.noise) and not (exact and (free_edge or len(law._edges) > 1))


@dataclass(frozen=True)
class LawModel:
    law: Univariate
    pilot: Params
    origin: float
    subset: Rows  # equally weighted
    measurement: Measurement
    user_kernel: Kernel | None
    grid: float  # the step that exact values were rounded to
    selection: Selection | None = None
    seeks_trend: bool = False  # whether the likelihood should test the error bars for one
    trend: Trend | None = None
    integer_errors: Params = field(default_factory=dict)  # if the law's own formulas do not hold
    needs_mmd = False  # `law_pilot` has seen to it

    @property
    def refinable(self) -> bool:
        return is_refinable(self.law, self.subset)

    @property
    def pairing(self) -> str:
        return "trend" if self.trend else self.measurement.name

    @cached_property
    def nodes(self) -> NodeLaw:
        law, rows, kernel, space = self.law, self.subset, self.user_kernel, "raw"
        if kernel is None:
            # Noise is added in the data's units, so only exact data can be transformed.
            space = law._space if rows.noise is None else "raw"
            noise, least = (
                rows.typical_errors[0],
                0.7 * self.grid * (space == "raw" and not law._discrete),
            )
            widths = law._widths(self.pilot, rows.size, space)
            kernel = gaussian_ladder({max(np.hypot(h, noise), least): w for h, w in widths.items()})
        return NodeLaw(law, self.pilot, kernel, space, self.origin, rows, self.measurement)

    @property
    def kernel(self) -> Kernel:
        return self.nodes.kernel

    def _problem(self, loss: Loss, nodes: NodeLaw) -> Problem["LawModel"]:
        def moved(theta: Floats) -> LawModel:
            """A scale that reached zero could not set a kernel."""
            theta = loss.start + (theta - loss.start) / max(_gap(loss, theta) / _LONGEST_MOVE, 1)
            found = nodes.params(theta)
            scales = (name for name, link in self.law._links.items() if link == "sd")
            found |= {name: max(found[name], self.pilot[name] / 4) for name in scales}
            return replace(self, pilot=found | self.law._fixed)

        return Problem(loss, nodes.quantities, moved)

    def completion(self, params: Params) -> Completion:
        pooled = self.measurement.pool is not None
        return Completion(law_draws(self.law, params), self.selection, pooled, 0, even=True)

    def mmd(self, data: Dataset, control: Control) -> Problem["LawModel"]:
        nodes, fences = self.nodes, []
        if self.user_kernel is None and control.inlier_fraction is None:
            fences = clump_fences(self.law, self.pilot, self.subset)

        def equalised(rows: Rows) -> Rows:
            rows = self.measurement.equalised(rows)
            return reduce(lambda kept, fence: fence(kept), fences, rows)

        if control.rough:
            nodes = replace(nodes, subset=_plain(self.subset), measurement=Measurement())

        def exact(rows: Rows) -> tuple[Objective, Floats]:
            rows = equalised(rows)
            return nodes.exact_objective(_plain(rows) if control.rough else rows), rows.weights

        def simulated(rows: Rows) -> tuple[Objective, Floats]:
            return nodes.simulated_objective(equalised(rows), control.seed), rows.weights

        why_not = nodes.why_no_closed_form()
        drawn = None if control.use_exact(data, why_not) else simulated
        arguments = (data, None if why_not else exact, drawn, control, nodes.start)
        if not is_incomplete(data.sample, self.selection):
            return self._problem(MMDLoss.build(*arguments, sds=nodes.sds), nodes)
        loss = CompletedLoss.complete(
            *arguments, lambda theta: self.completion(nodes.params(theta)), sds=nodes.sds
        )
        return replace(self._problem(loss, nodes), distance=loss.distance, finish=loss.finish)

    def _likelihood(self, size: float) -> LawLikelihood:
        return LawLikelihood(self.nodes, size, self.selection, self.trend)

    def likelihood(self, data: Dataset, control: Control) -> Problem["LawModel"]:
        likelihood, most = (
            self._likelihood(data.sample.size),
            most_outliers(control.inlier_fraction),
        )
        if self.seeks_trend:
            likelihood = likelihood.with_trend(data.sample, most)
        loss = likelihood.loss(data, most)
        problem = replace(self, trend=likelihood.trend)._problem(loss, likelihood.law)
        if likelihood.trend is None:
            return problem
        # A trend is fitted at the pilot, which must therefore be within a few standard errors.
        reach = min(NEAR, _TREND_REACH / np.sqrt(data.sample.size))
        return replace(problem, distance=lambda theta: NEAR / reach * _gap(loss, theta))

    def outlier_scores(self, params: Params, stderr: Params, rows: Rows) -> Floats:
        """At the estimates. A value just past an estimated edge of the support is no outlier."""
        law, params = self.law, dict(params)
        for name, side in law._edges.items():
            room = abs(law._support[side > 0] - params[name]) / 2
            params[name] += side * min(4 * stderr[name], 2 * law._spread(self.pilot), room)
        noisy, seen = self._likelihood(rows.size), 1.0
        if self.selection is not None and rows.noise is None:
            seen = self.completion(params).seen_share(self.subset.evenly_weighted(64))

        def compare(part: Rows) -> tuple[Ints, Floats]:
            if part.noise is not None:
                cells, terms = noisy.terms(part)
                return cells, -terms(noisy.law.start)[0]
            z, readings = (
                law._data_scores(params, part.values[:, 0], nearest=True),
                readings_of(part),
            )
            for side in (-1, 1):
                at = readings[:, SIDE] == side
                tails = np.clip(law._tail(params, readings[at, VALUE], side), 1e-300, 0.5)
                z[at] = -side * special.ndtri(tails)
            cells, log_ratios = score_cells(z)
            if self.selection is not None:
                chances = np.where(readings[:, SIDE] == 0, self.selection(part), 1)
                log_ratios -= np.log((chances + 1e-300) / seen)
            return cells, log_ratios

        cells, log_ratios = zip(*map_chunks(compare, rows), strict=True)
        return outlier_posterior(np.concatenate(cells), np.concatenate(log_ratios), rows)

    def deviance(self, law: Univariate, x: Floats) -> float:
        """Of incomplete rows, at the best value of a count law's other parameter if it has one.

        A floor on probabilities makes all gross outliers cost the same.
        """
        try:
            likelihood = replace(self, law=law, pilot=law._start(x))._likelihood(self.subset.size)
        except ValueError:
            return np.inf
        rows = self.subset.tidy()
        chances, counts = likelihood.chances(rows), rows.weights / self.subset.row_weight
        floor = 1e-3 / (
            counts.sum() * np.hypot(self.law._spread(self.pilot), rows.typical_errors[0])
        )

        def at(theta: Floats) -> float:
            return float(-2 * counts @ np.log(chances(theta) + floor))

        if not likelihood.law.start.size:
            return at(likelihood.law.start)
        found = optimize.minimize_scalar(
            lambda t: at(np.array([t])), bounds=(-3, 3), options={"xatol": 1e-3}
        )
        return float(found.fun)


def _gap(loss: Loss, theta: Floats) -> float:
    return float(np.abs(loss.off_zero(theta, 0)[0] - loss.start).max(initial=0))


def _plain(rows: Rows) -> Rows:
    """With symmetric Gaussian noise of about the same centre and size."""
    if rows.marks is None:
        return rows.with_gaussian_noise()
    plain = replace(rows, marks=None).with_gaussian_noise()
    return replace(plain, values=centred(rows)[:, None])


def _with_integers(model: LawModel, x: Floats, control: Control) -> LawModel:
    """With its whole-number parameters fixed at their best values."""
    aside, data = control.aside(), Dataset.of(model.subset)

    def distance(law: Univariate) -> float:
        try:
            candidate = replace(model, law=law, pilot=law._start(x), user_kernel=model.nodes.kernel)
        except ValueError:
            return np.inf
        loss = candidate.mmd(data, aside).loss
        return loss.evaluate(loss.approach(control.aside()) if loss.start.size else loss.start).loss

    if is_incomplete(model.subset, model.selection):
        deviance = cache(partial(model.deviance, x=x))
        law = model.law._at(search_integers(model.law, model.pilot, deviance))
        errors = profile_errors(model.law, law._fixed, deviance)
        return replace(model, law=law, pilot=law._start(x), integer_errors=errors)
    by_likelihood = model.user_kernel is None and model.subset.noise is None
    law = model.law._at(
        search_integers(model.law, model.pilot, robust_deviance(x) if by_likelihood else distance)
    )
    return replace(model, law=law, pilot=law._start(x))


def _climbed(model: LawModel, control: Control) -> LawModel:
    """At a quick maximum of the likelihood. A start knows nothing of a selection and little of
    limits, so the law's own tails are not yet open to the background."""
    rows = model.subset.evenly_weighted(_CLIMBED_ROWS)
    for _ in range(_CLIMBS):
        model = replace(model, pilot=widened(model.law, model.pilot, rows))
        likelihood = model._likelihood(rows.size)
        loss = likelihood.loss(Dataset.of(rows), most_outliers(control.inlier_fraction), near=False)
        problem = model._problem(loss, likelihood.law)
        model = problem.moved(
            theta := loss.approach(control.aside()) if loss.start.size else loss.start
        )
        if _gap(loss, theta) < 1:
            break
    return model


def law_pilot(
    law: Univariate,
    data: Dataset,
    grid: float,
    kernel: Kernel | None,
    pairing: str,
    selection: Selection | None,
    control: Control,
) -> LawModel:
    rows = data.sample.evenly_weighted(PILOT_ROWS)
    x = start_values(law, rows)
    refined = control.refine and is_refinable(law, rows)
    if refined or data.sample.marks is not None or selection is not None:
        measurement = Measurement.without_trend(data.sample, pairing)
    else:
        measurement = find_measurement(data, pairing, control)
    model = LawModel(
        law, law._start(x), _origin(law, x), rows, measurement, kernel, grid, selection
    )
    if law._integers.keys() - law._fixed.keys():
        model = _with_integers(model, x, control)
    drawn = control.solver == "sgd" or model.nodes.why_no_closed_form()
    if model.refinable and is_incomplete(rows, selection):
        model = _climbed(model, control)
    elif refined or (drawn and is_gaussian(model.nodes.kernel._terms(1))):
        model = approach(model, data, control)  # near outliers widen it less than a likelihood
    if refined and law._edges:
        model = replace(
            model, pilot=widened(law, model.pilot, data.sample.evenly_weighted(data.n_rows))
        )
    return replace(model, seeks_trend=pairing == "auto" and rows.varied_noise)


def allow_for_integers(law: Univariate, result: FitResult[LawModel]) -> None:
    """Adds to the standard errors what not knowing `law`'s whole-number parameters does."""
    estimates = result.estimates
    params = {name: estimates.value(name) for name in estimates.names}
    errors = law._integer_errors(params, result.loss.sample.size)
    for name, error in result.model.integer_errors.items():
        others = errors.keys() - law._integers.keys()  # which follow the integer
        growth = max(error / max(errors[name], 1e-300), 1)
        errors |= {key: min(errors[key] * growth, 1e300) for key in others}
        errors[name] = max(errors[name], error)
    for name, error in errors.items():
        estimates.errors[name] = np.asarray(np.hypot(estimates.errors[name], error))
        estimates.flag(name, error >= 1e300, "the rows that were seen allow any value")
    if law._is_poisson(params):
        for name in params:
            estimates.flag(name, name not in law._fixed, "the data look like Poisson counts")


def law_objective(law: Univariate, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """For a law whose parameters are all fixed."""
    nodes = NodeLaw(
        law, law._fixed, kernel, "raw", _origin(law, rows.values[:, 0]), rows, Measurement()
    )
    return (
        nodes.simulated_objective(rows, seed)
        if nodes.why_no_closed_form()
        else nodes.exact_objective(rows)
    )

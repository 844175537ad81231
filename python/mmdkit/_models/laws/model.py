"""A law on the line as the engine fits it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._data.coordinates import FAR
from ..._data.dataset import Dataset
from ..._data.rows import PILOT_ROWS, Rows, map_chunks
from ..._engine.control import Control
from ..._engine.driver import FitResult, Problem, approach
from ..._engine.losses import Loss
from ..._engine.mmd import MMDLoss, Objective
from ..._measurement.blurs import is_gaussian
from ..._measurement.measurement import Measurement, has_density
from ..._resistant.background import most_outliers, outlier_posterior, score_cells
from ..._resistant.scale import centre_and_scale, median
from ..._typing import Floats, Ints
from ...kernels import Gaussian, Kernel, Sum
from ...models._base import Params
from ...models._univariate import Univariate
from .integers import robust_deviance, search_integers
from .likelihood import LawLikelihood
from .nodes import NodeLaw
from .support import check_support


def gaussian_ladder(widths: dict[float, float], scale: Floats | float = 1.0) -> Kernel:
    """A sum of Gaussian kernels, from bandwidths in units of `scale` and their weights."""
    parts = [Gaussian(np.squeeze(width * scale)) for width in widths]
    return parts[0] if len(parts) == 1 else Sum(parts, list(widths.values()))


def _origin(law: Univariate, x: Floats) -> float:
    return float(median(x)) if "loc" in law._links.values() else 0.0


@dataclass(frozen=True)
class LawModel:
    law: Univariate
    pilot: Params
    origin: float
    subset: Rows  # equally weighted
    measurement: Measurement
    user_kernel: Kernel | None
    grid: float  # the step that exact values were rounded to
    needs_mmd = True

    @property
    def refinable(self) -> bool:
        """An edge that exact rows show has no score."""
        free_edge = self.law._edges.keys() - self.law._fixed.keys()
        exact = self.subset.noise is None or not self.subset.noise.bars.sds.all()
        return has_density(self.subset.noise) and not (
            exact and (free_edge or len(self.law._edges) > 1)
        )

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
            found = nodes.quantities.describe(loss.squared(theta))
            scales = (name for name, link in self.law._links.items() if link == "sd")
            found |= {name: max(found[name], self.pilot[name] / 4) for name in scales}
            return replace(self, pilot=found | self.law._fixed)

        return Problem(loss, nodes.quantities, moved)

    def mmd(self, data: Dataset, control: Control) -> Problem["LawModel"]:
        nodes, equalised = self.nodes, self.measurement.equalised
        if control.rough:
            nodes = replace(
                nodes, subset=self.subset.with_gaussian_noise(), measurement=Measurement()
            )

        def exact(rows: Rows) -> tuple[Objective, Floats]:
            rows = equalised(rows)
            return nodes.exact_objective(
                rows.with_gaussian_noise() if control.rough else rows
            ), rows.weights

        def simulated(rows: Rows) -> tuple[Objective, Floats]:
            return nodes.simulated_objective(equalised(rows), control.seed), rows.weights

        why_not = nodes.why_no_closed_form()
        drawn = None if control.use_exact(data, why_not) else simulated
        loss = MMDLoss.build(
            data, None if why_not else exact, drawn, control, nodes.start, sds=nodes.sds
        )
        return self._problem(loss, nodes)

    def likelihood(self, data: Dataset, control: Control) -> Problem["LawModel"]:
        likelihood = LawLikelihood(self.nodes, data.sample.size)
        return self._problem(
            likelihood.loss(data, most_outliers(control.inlier_fraction)), likelihood.law
        )

    def outlier_scores(self, params: Params, stderr: Params, rows: Rows) -> Floats:
        """At the estimates. A value just past an estimated edge of the support is no outlier."""
        law, params = self.law, dict(params)
        for name, side in law._edges.items():
            params[name] = max(params[name] + 4 * side * stderr[name], law._support[0] + 1e-300)
        noisy = LawLikelihood(self.nodes, rows.size)

        def compare(part: Rows) -> tuple[Ints, Floats]:
            if part.noise is None:
                return score_cells(law._data_scores(params, part.values[:, 0], nearest=True))
            cells, terms = noisy.terms(part)
            return cells, -terms(noisy.law.start)[0]

        cells, log_ratios = zip(*map_chunks(compare, rows), strict=True)
        return outlier_posterior(np.concatenate(cells), np.concatenate(log_ratios), rows)


def _start_values(law: Univariate, rows: Rows) -> Floats:
    """Sorted values in the support that are spread about as the true values are."""
    x = np.clip(rows.with_gaussian_noise().values[:, 0], -(FAR**2), FAR**2)
    if rows.noise is not None:
        centre, spread = centre_and_scale(x[:, None])
        x = centre + (x - centre) * np.sqrt(max(1 - (rows.typical_errors[0] / spread[0]) ** 2, 0.1))
        x = np.round(x) if law._discrete else x
    check_support(law, x, "X", repr(law))
    return np.sort(x[law._possible(x)])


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

    by_likelihood = model.user_kernel is None and model.subset.noise is None
    law = model.law._at(
        search_integers(model.law, model.pilot, robust_deviance(x) if by_likelihood else distance)
    )
    return replace(model, law=law, pilot=law._start(x))


def law_pilot(
    law: Univariate,
    data: Dataset,
    grid: float,
    kernel: Kernel | None,
    measurement: Measurement,
    control: Control,
) -> LawModel:
    rows = data.sample.evenly_weighted(PILOT_ROWS)
    x = _start_values(law, rows)
    model = LawModel(law, law._start(x), _origin(law, x), rows, measurement, kernel, grid)
    if law._integers.keys() - law._fixed.keys():
        model = _with_integers(model, x, control)
    drawn = control.solver == "sgd" or model.nodes.why_no_closed_form()
    if drawn and is_gaussian(model.nodes.kernel._terms(1)):  # a good pilot saves SGD a pass
        model = approach(model, data, control)
    return model


def allow_for_integers(law: Univariate, result: FitResult[LawModel]) -> None:
    """Adds to the standard errors what not knowing `law`'s whole-number parameters does."""
    estimates = result.estimates
    params = {name: estimates.value(name) for name in estimates.names}
    for name, error in law._integer_errors(params, result.loss.sample.size).items():
        estimates.errors[name] = np.asarray(np.hypot(estimates.errors[name], error))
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

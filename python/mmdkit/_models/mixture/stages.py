"""From a pilot to a finished fit of a mixture or a line.

A plain fit weighs its outliers as it goes. Under a selection or a held parameter, rows that are
real could look like outliers, so they are judged first, under a fit that has neither.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine import driver
from ..._engine.control import Control
from ..._engine.driver import FitResult
from ..._measurement.selection import Selection
from ..._typing import Bools, Floats
from .completion import completed
from .likelihood import NO_BACKGROUND, NoisyMixture
from .model import MixtureModel
from .search import resized, search_rows
from .selected import SelectedModel, with_best_size, with_spare_component, with_tilted_scatter
from .unseen import with_unseen
from .varying_scatter import with_scatter_trend

_PSEUDO_ROWS = 6  # for each row that an MMD cannot take as it is
_JUDGEMENTS = (
    2  # of outliers under a selection: by the seen rows' own law, then by the population's
)


@dataclass(frozen=True)
class Request:
    """What a user has asked of the model."""

    size: int | None = None  # the number of components, or None for the best
    selection: Selection | None = None
    scatter: str | float = "constant"
    through_origin: bool = False

    @property
    def holds_line(self) -> bool:
        return self.through_origin or not isinstance(self.scatter, str)


class Outcome(NamedTuple):
    result: FitResult[MixtureModel]
    law: NoisyMixture  # with its background
    scores: Floats | None  # of the user's rows
    seen: tuple[float, float] | None = None  # as `SelectedModel.seen_fraction`


def _held(model: MixtureModel, request: Request) -> MixtureModel:
    law = model.law.through_origin() if request.through_origin else model.law
    if not isinstance(request.scatter, str):
        law = law.with_scatter((request.scatter * law.coordinates.map[-1, -1]) ** 2)
        model = replace(model, known_scatter=True)
    return replace(model, law=law, through_origin=request.through_origin)


def _on_completed(
    likeliest: FitResult[MixtureModel], data: Dataset, selection: Selection | None, control: Control
) -> FitResult[MixtureModel]:
    """convMMD on pseudo-rows from the likelihood's fit. That fit is efficient, so the variance
    is the MMD's on real rows like these, plus what the likelihood loses for lack of them."""
    law = likeliest.model.law

    def complete(rows: Rows) -> Rows:
        rows = rows if selection is None else with_unseen(law, selection, _PSEUDO_ROWS, rows)
        return completed(law, rows, _PSEUDO_ROWS, np.random.default_rng(0))

    whole = data.remade(complete)
    model = replace(likeliest.model, subset=search_rows(whole.sample))
    result, ideal = driver.fit(model, whole, control), _likeliest(model, whole, control)
    result.estimates.widen(likeliest.estimates.covariance - ideal.estimates.covariance)
    return result


def _likeliest(model: MixtureModel, data: Dataset, control: Control) -> FitResult[MixtureModel]:
    aside = replace(control.aside(), refine=True, max_iter=control.max_iter)
    return driver.fit(replace(model, approximate=True), data, aside)


def _solve(model: MixtureModel, data: Dataset, control: Control) -> FitResult[MixtureModel]:
    if data.sample.marks is None or (control.refine and model.refinable):
        result = driver.fit(model, data, control)
        if model.exhausted:
            result = replace(result, solution=replace(result.solution, converged=False))
        return result
    return _on_completed(_likeliest(model, data, control), data, None, control)


def _flagged(model: MixtureModel, law: NoisyMixture, rows: Rows) -> Bools:
    return law.outlier_scores(model.measurement.corrected(rows)[1]) > 0.5


def _of_size(model: MixtureModel, request: Request, control: Control, size: int) -> NoisyMixture:
    return _held(replace(model, law=resized(model.law, model.subset, size, control)), request).law


def _refitted(
    found: FitResult[SelectedModel], larger: SelectedModel, data: Dataset, control: Control
) -> FitResult[SelectedModel]:
    """With a larger model, unless that is the same one or runs off."""
    if larger is found.model:
        return found
    refit = driver.fit(larger.approached(control), data, control)
    return found if refit.model.lost else refit


def _under_selection(
    model: MixtureModel, data: Dataset, request: Request, control: Control
) -> Outcome:
    assert request.selection is not None
    robust, refined = control.inlier_fraction != 1, control.refine and model.refinable
    solver = (
        control if refined else replace(control.aside(), refine=True, max_iter=control.max_iter)
    )
    selected, inliers, flags = SelectedModel(model, request.selection), data, None
    for judgement in range(_JUDGEMENTS if robust else 1):
        if robust:
            judge = selected.inner.law.with_background(model.subset, trend=True)
            before, flags = flags, _flagged(model, judge, data.sample)
            if before is not None and np.sum(before != flags) <= 0.001 * len(flags):
                break
            inliers = data.without(partial(_flagged, model, judge))
        inner = replace(selected.inner, subset=search_rows(inliers.sample))
        selected = replace(selected, inner=_held(inner, request) if judgement == 0 else inner)
        if judgement == 0 and request.size is None and len(inner.law.mixture.weights) > 1:
            selected = with_best_size(selected, partial(_of_size, inner, request, control), control)
        found = driver.fit(selected.approached(control), inliers, solver)
        if judgement == 0 or not inner.law.parametrisation.response:  # a line gains spare parts
            seen = found.pilot.seen_fraction(found.solution.covariance)
        if found.model.lost:
            selected, seen = found.model, (min(seen[0], 0.01), np.inf)
            break
        if judgement == 0 and request.size is None and inner.law.parametrisation.response:
            found = _refitted(found, with_spare_component(found.model), inliers, solver)
        selected = found.model
        if refined and request.scatter in ("auto", "varying") and not selected.inner.known_scatter:
            tilted = with_tilted_scatter(selected, request.scatter == "varying", control)
            found = _refitted(found, tilted, inliers, solver)
            selected = found.model
    result = FitResult(
        found.pilot.inner, selected.inner, found.solution, True, found.loss, found.quantities
    )
    law = selected.inner.law.with_background(model.subset, trend=True)
    if not refined:
        result = _on_completed(result, inliers, request.selection, control)
    return Outcome(result, law, data.per_row(law.outlier_scores), seen)


def finish(model: MixtureModel, data: Dataset, request: Request, control: Control) -> Outcome:
    if request.selection is not None:
        return _under_selection(model, data, request, control)
    robust, variance = control.inlier_fraction != 1, 0.0
    if request.holds_line and control.refine and robust:
        free = _likeliest(model, data, control)
        law, scores = free.model.judged(data, True)
        inliers = data.without(partial(_flagged, model, law))
        model = replace(
            free.model,
            subset=search_rows(inliers.sample),
            law=replace(free.model.law, log_odds=NO_BACKGROUND),
        )
        with control.on_inliers():
            result = finish(model, inliers, request, control).result
        return Outcome(result, replace(result.model.law.paired, judge=law), scores)
    if request.scatter in ("auto", "varying") and control.refine and model.refinable:
        if model.needs_mmd:
            model = replace(driver.approach(model, data, control), approached=True)
        model, variance = with_scatter_trend(
            model, data.sample, request.scatter == "varying", control
        )
    result = _solve(_held(model, request), data, control)
    if variance:
        estimates = result.estimates
        at, error = estimates.positions("scatter"), estimates.values["scatter"] * np.sqrt(variance)
        estimates.errors["scatter"], estimates.covariance[at, at] = np.asarray(error), error**2
    return Outcome(result, *result.model.judged(data, result.refined and robust))

"""From a pilot to a finished fit of a mixture or a line.

A plain fit weighs its outliers as it goes. Under a held parameter, rows that are real could look
like outliers, so they are judged first, under a fit that leaves it free.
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
from .selected import SelectedModel, with_best_size, with_tilted_scatter
from .unseen import with_unseen
from .varying_scatter import with_scatter_trend

_PSEUDO_ROWS = 6  # for each row that an MMD cannot take as it is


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


def _unrecorded(control: Control) -> Control:
    """For a whole fit by likelihood that is only a step."""
    return Control("exact", control.inlier_fraction, control.max_iter, refine=True)


def _likeliest(model: MixtureModel, data: Dataset, control: Control) -> FitResult[MixtureModel]:
    return driver.fit(replace(model, approximate=True), data, _unrecorded(control))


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


def _under_selection(
    model: MixtureModel, data: Dataset, request: Request, control: Control
) -> Outcome:
    assert request.selection is not None
    refined = control.refine and model.refinable
    solver = control if refined else _unrecorded(control)
    selected = SelectedModel(_held(model, request), request.selection)
    mixture = model.law.mixture
    if request.size is None and (len(mixture.weights) > 1 or mixture.line.size):
        of_size = partial(_of_size, selected.inner, request, control)
        selected = with_best_size(selected, of_size, control)
    selected = selected.approached(control)[0]
    if refined and request.scatter in ("auto", "varying") and not selected.inner.known_scatter:
        selected = with_tilted_scatter(selected, request.scatter == "varying", control)
    found = driver.fit(selected, data, solver)
    seen = found.model.seen_fraction(found.solution.covariance, control)
    result = FitResult(
        found.pilot.inner, found.model.inner, found.solution, True, found.loss, found.quantities
    )
    corrected = result.model.measurement.corrected
    law = result.model.law.with_background(corrected(model.subset)[1], trend=True)
    if not refined:
        inliers = data.without(partial(_flagged, model, law))
        result = _on_completed(result, inliers, request.selection, control)
    return Outcome(
        result, law, data.per_row(lambda rows: law.outlier_scores(corrected(rows)[1])), seen
    )


def finish(model: MixtureModel, data: Dataset, request: Request, control: Control) -> Outcome:
    robust, variance = control.inlier_fraction != 1, 0.0
    if request.holds_line and control.refine and robust:
        free, law, scores, _ = finish(
            replace(model, approximate=True),
            data,
            Request(request.size, request.selection),
            _unrecorded(control),
        )
        inliers = data.without(partial(_flagged, model, law))
        model = replace(
            free.model,
            subset=search_rows(inliers.sample),
            law=replace(free.model.law, log_odds=NO_BACKGROUND),
        )
        with control.on_inliers():
            result, _, _, seen = finish(model, inliers, request, control)
        return Outcome(result, replace(result.model.law.paired, judge=law), scores, seen)
    if request.selection is not None:
        return _under_selection(model, data, request, control)
    if request.scatter in ("auto", "varying") and control.refine and model.refinable:
        model = driver.approach(model, data, control) if model.needs_mmd else model
        model = replace(model, approached=True)
        model, variance = with_scatter_trend(
            model, data.sample, request.scatter == "varying", control
        )
    result = _solve(_held(model, request), data, control)
    if variance:
        estimates = result.estimates
        at, error = estimates.positions("scatter"), estimates.values["scatter"] * np.sqrt(variance)
        estimates.errors["scatter"], estimates.covariance[at, at] = np.asarray(error), error**2
    return Outcome(result, *result.model.judged(data, result.refined and robust))

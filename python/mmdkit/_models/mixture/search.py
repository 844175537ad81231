"""Finds a mixture's components and their number.

The search is by likelihood, which has the sharper eye for structure at every scale at once. The
background keeps outliers from pulling on components or earning their own.
"""

from dataclasses import replace

import numpy as np

from ..._data.rows import Rows
from ..._engine.control import Control
from ..._measurement.sites import with_even_bars
from ..._resistant.background import MOST_OUTLIERS
from .likelihood import NO_BACKGROUND, ROUGH, NoisyMixture
from .model import MixtureModel
from .parameters import Parametrisation
from .starts import hot_deck

MOST_COMPONENTS = 200
# The Hessian is dense.
_MOST_PARAMETERS = 2500
# A regression needs only the rough shape of its covariates' law.
_MOST_NUISANCE = 200
_BACKGROUND_SHARE = 0.1
_HIDING_NOISE = 0.1  # of a column's measured variance
_ROWS_A_SPARE_PARAMETER = 40
FIRST_ROWS, _GROWTH = 2000, 5  # a search goes on in ever larger samples


def check_size(shape: Parametrisation) -> None:
    if shape.size > _MOST_PARAMETERS:
        raise ValueError(
            f"X has too many columns for this model: it would have {shape.size:,} parameters, and "
            f"the limit is {_MOST_PARAMETERS:,}; use fewer columns with errors, or fewer components"
        )


def most_components(shape: Parametrisation, nuisance: bool) -> int:
    spare = _MOST_PARAMETERS - replace(shape, n_components=1).size
    spare = min(spare, _MOST_NUISANCE) if nuisance else spare
    return min(MOST_COMPONENTS, 1 + max(spare, 0) // (1 + shape.component_size))


def search_rows(sample: Rows) -> Rows:
    """The rows behind a start, a kernel and a regression's search."""
    return sample.evenly_weighted(max(FIRST_ROWS, 20 * sample.covariates.shape[1]))


def background_share(law: NoisyMixture) -> float:
    """The most, when sizes are compared. A larger diffuse part becomes a component, but rows off a
    line cannot."""
    return MOST_OUTLIERS if law.mixture.line.size else _BACKGROUND_SHARE


def _search(
    law: NoisyMixture, rows: Rows, size: int | None, most: int, robust: bool, control: Control
) -> tuple[NoisyMixture, bool]:
    """Also says whether the rows were enough to show `size` components clearly."""
    # New components are proposed where the values are, whether or not they were measured.
    likelihood = law.native(hot_deck(rows), law.nodes(rows, ROUGH), robust=robust)
    start = law.estimate
    if robust and not law.has_background:
        start = law.parametrisation.estimate(law.theta, np.array([-np.log(len(rows) + 100)]))
    noise = law.coordinates.typical_noise(rows)[: law.parametrisation.m]
    found, clear = likelihood.search(
        start,
        size or 0,
        most,
        robust * background_share(law),
        rows.row_weight,
        noise,
        lambda count: control.show(components=count),
    )
    return law.at(found.at), clear


def grown(
    law: NoisyMixture, sample: Rows, size: int | None, nuisance: bool, control: Control
) -> NoisyMixture:
    """More rows can show finer structure."""
    shape = law.parametrisation
    count = max(FIRST_ROWS, 5 * (size or 1) * shape.component_size, 20 * shape.q)
    enough = min(
        20 * np.sqrt(sample.size) if nuisance else np.inf,
        max(len(sample), min(sample.size, count)),
    )
    while True:
        rows, robust = sample.evenly_weighted(count), control.inlier_fraction != 1
        rows = with_even_bars(rows) if nuisance else rows
        law, clear = _search(law, rows, size, most_components(shape, nuisance), robust, control)
        if clear or count >= enough:
            return law
        count *= _GROWTH


def grown_lines(
    start: NoisyMixture, sample: Rows, size: int | None, control: Control
) -> list[NoisyMixture]:
    """Where a start leads. If new components took in outliers, also where it leads without them."""
    rows = search_rows(sample)
    if size == 1 or control.inlier_fraction == 1 or not start.parametrisation.m:
        return [grown(start, sample, size, True, control)]
    single = _search(start, with_even_bars(rows), 1, 1, True, control)[0]
    whole = grown(single, sample, size, True, control)
    before, after = (np.exp(law.log_odds).sum() for law in (single, whole))
    if before - after < whole.mixture.weights.min() / 2:
        return [whole]
    inliers = rows.take(np.flatnonzero(single.outlier_scores(rows) < 0.5))
    with control.on_inliers():
        law = grown(replace(single, log_odds=NO_BACKGROUND), inliers, size, True, control)
    return [law.with_background(rows), whole]


def resized(law: NoisyMixture, rows: Rows, size: int, control: Control) -> NoisyMixture:
    """With `size` components."""
    return _search(law, rows, size, size, control.inlier_fraction != 1, control)[0]


def shrunk(law: NoisyMixture, inliers: Rows, control: Control) -> NoisyMixture:
    """Without the components that do not pay."""
    return _search(law, inliers, None, 1, False, control)[0]


def affords_spare(law: NoisyMixture, rows: Rows) -> bool:
    """Whether the rows can pay for one more component in the law of a regression's covariates."""
    shape = replace(law.parametrisation, n_components=law.parametrisation.n_components + 1)
    return shape.line_begin <= min(_MOST_NUISANCE, rows.size / _ROWS_A_SPARE_PARAMETER)


def with_spare_component(model: MixtureModel, control: Control) -> MixtureModel:
    """For the covariates of a nonlinear response. A shape that the noise hides from BIC still
    biases its slopes, and one more component takes that bias out for little variance."""
    law, rows = model.law, model.measurement.corrected(model.subset)[0]
    if model.measurement.strong:  # it would trace the skew that corrected rows keep
        return model
    if not affords_spare(law, rows) or law.coordinates.typical_noise(rows).max() < _HIDING_NOISE:
        return model
    size = law.parametrisation.n_components + 1
    return replace(model, law=resized(law, with_even_bars(rows), size, control))

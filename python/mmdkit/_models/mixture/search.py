"""Finds a mixture's components, their number, and any trend in the error bars.

The search is by likelihood, which has the sharper eye for structure at every scale at once. The
background keeps outliers from pulling on components or earning their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._measurement.measurement import Measurement
from ..._measurement.sites import check_skews, with_even_bars
from ..._measurement.trend import Curve, Evidence, Indicator, find_trends, gaps
from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import whiten
from ..._resistant.scale import centre_and_scale, is_remote
from .fitted import FittedMixture
from .kernel import UserKernel
from .likelihood import NO_BACKGROUND, ROUGH, BarLines, NoisyMixture
from .model import MixtureModel, Presenter
from .parameters import Parametrisation
from .quantities import mixture_quantities
from .rivals import better_line
from .starts import hot_deck, mixture_start

MOST_COMPONENTS = 200
# The Hessian is dense.
_MOST_PARAMETERS = 2500
# A regression needs only the rough shape of its covariates' law.
_MOST_NUISANCE = 200
# When sizes are compared the background may hold this share, so that a diffuse part larger than
# that becomes a component. Rows off a line cannot become one.
_BACKGROUND_SHARE = 0.1
_HIDING_NOISE = 0.1  # of a column's measured variance
_ROWS_A_SPARE_PARAMETER = 40
_TREND_ROWS = 50_000  # behind the test for a trend
_CURVE_ROUNDS = 3  # of correcting rows for their error bars, and refitting
_FIRST_ROWS, _GROWTH = 2000, 5  # a search goes on in ever larger samples


def check_size(shape: Parametrisation) -> None:
    if shape.size > _MOST_PARAMETERS:
        raise ValueError(
            f"X has too many columns for this model: it would have {shape.size:,} parameters, and "
            f"the limit is {_MOST_PARAMETERS:,}; use fewer columns with errors, or fewer components"
        )


def _most_components(shape: Parametrisation, nuisance: bool) -> int:
    spare = _MOST_PARAMETERS - replace(shape, n_components=1).size
    spare = min(spare, _MOST_NUISANCE) if nuisance else spare
    return min(MOST_COMPONENTS, 1 + max(spare, 0) // (1 + shape.component_size))


def search_rows(sample: Rows) -> Rows:
    """The rows behind a start, a kernel and a regression's search."""
    return sample.evenly_weighted(max(_FIRST_ROWS, 20 * sample.covariates.shape[1]))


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
        robust * (MOST_OUTLIERS if law.mixture.line.size else _BACKGROUND_SHARE),
        rows.row_weight,
        noise,
        lambda count: control.show(components=count),
    )
    return law.at(found.at), clear


def _grown(
    law: NoisyMixture, sample: Rows, size: int | None, nuisance: bool, control: Control
) -> NoisyMixture:
    """More rows can show finer structure."""
    shape = law.parametrisation
    count = max(_FIRST_ROWS, 5 * (size or 1) * shape.component_size, 20 * shape.q)
    enough = min(
        20 * np.sqrt(sample.size) if nuisance else np.inf,
        max(len(sample), min(sample.size, count)),
    )
    while True:
        rows, robust = sample.evenly_weighted(count), control.inlier_fraction != 1
        rows = with_even_bars(rows) if nuisance else rows
        law, clear = _search(law, rows, size, _most_components(shape, nuisance), robust, control)
        if clear or count >= enough:
            return law
        count *= _GROWTH


def _lines(
    start: NoisyMixture, sample: Rows, size: int | None, control: Control
) -> list[NoisyMixture]:
    """Where a start leads. If new components took in outliers, also where it leads without them."""
    rows = search_rows(sample)
    if size == 1 or control.inlier_fraction == 1 or not start.parametrisation.m:
        return [_grown(start, sample, size, True, control)]
    single = _search(start, with_even_bars(rows), 1, 1, True, control)[0]
    grown = _grown(single, sample, size, True, control)
    before, after = (np.exp(law.log_odds).sum() for law in (single, grown))
    if before - after < grown.mixture.weights.min() / 2:
        return [grown]
    inliers = rows.take(np.flatnonzero(single.outlier_scores(rows) < 0.5))
    with control.on_inliers():
        law = _grown(replace(single, log_odds=NO_BACKGROUND), inliers, size, True, control)
    return [law.with_background(rows), grown]


def resized(law: NoisyMixture, rows: Rows, size: int, control: Control) -> NoisyMixture:
    """With `size` components."""
    return _search(law, rows, size, size, control.inlier_fraction != 1, control)[0]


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


def _with_trend(
    model: MixtureModel, sample: Rows, size: int | None, control: Control, selected: bool = False
) -> MixtureModel:
    """The model as it is, unless its error bars follow the value. Any further column of the sample
    is a response, which helps to tell whether they follow the true or the measured one."""
    law, rows = model.law, sample.evenly_weighted(min(max(len(sample), _FIRST_ROWS), _TREND_ROWS))
    own = np.arange(len(law.spreads))
    scores = law.outlier_scores(rows.select(own), law.nodes(rows.select(own), ROUGH))
    rows = rows.take(np.flatnonzero(scores < 0.99))
    if len(rows) < 2 or rows.noise is None:
        return model
    each = sample.size / (1 if law.mixture.line.size else len(law.mixture.weights))

    bulk = np.flatnonzero(~is_remote(rows.values, *centre_and_scale(rows.values)))
    # A component beyond the bulk may be junk, whose bars say nothing of its values.
    ambiguous = each < sample.size and len(bulk) == len(rows)

    def trends(rows: Rows) -> tuple[list[Curve], list[Indicator]]:
        (means, variances), u = (
            law.moments(rows.select(own)),
            law.coordinates.whitened(rows.covariates),
        )
        deviations = means - law.prior(rows)[0]
        return find_trends(
            rows,
            Evidence(means, deviations - deviations.mean(axis=0), variances, u, each, ambiguous),
            selected,
        )

    curves, indicators = trends(rows)
    hidden = not curves and not indicators and len(law.mixture.weights) > 1
    if hidden and len(rows) / 2 < len(bulk) < len(rows):  # by such junk, perhaps
        curves, indicators = trends(rows.take(bulk))
    if not curves and not indicators:
        return model

    rows, sample = rows.select(own), sample.select(own)
    assert rows.noise is not None
    sds = rows.noise.bars.sds
    common = np.array(
        [
            np.sqrt(np.mean(bars[~gaps(x, bars)] ** 2))
            for x, bars in zip(rows.values.T, sds.T, strict=True)
        ]
    )
    measurement = Measurement(None, tuple(curves), tuple(indicators), law, common)
    if not measurement.strong:
        return replace(model, measurement=measurement)
    judge = law.with_far_rings_only(len(rows))
    if indicators:
        design = whiten(np.column_stack([indicator(sds) for indicator in indicators]))
        shape = replace(law.parametrisation, r=design.basis.shape[1])
        law = replace(
            law,
            bars=BarLines(tuple(indicators), design, np.isin(shape.trend, shape.sds).astype(float)),
        )
    rows = sample.evenly_weighted(max(_FIRST_ROWS, 10 * law.parametrisation.size))
    model = replace(model, law=law, measurement=measurement)
    for _ in range(_CURVE_ROUNDS if any(curve.strength > 3 for curve in curves) else 1):
        corrected, judged = measurement.corrected(rows)
        kept = np.flatnonzero(judge.outlier_scores(judged) < 0.5)
        inliers = corrected.take(kept)
        # Pairing skews the noise, and may have bought components for that. None is added now, as
        # it might only trace the law of the error bars. Corrected rows keep some of that skew.
        if model.known is None and size is None:
            even = inliers if indicators else measurement.equalised(rows).take(kept)
            law = _search(law, even, None, 1, False, control)[0]
        likelihood = law.native(inliers, law.nodes(rows, ROUGH), robust=False)
        fixed = model.fixed(law.parametrisation)
        law = law.at(likelihood.climb(law.estimate, 0, rows.row_weight, 50, 0.01, fixed, None).at)
        judge = law.with_background(judged, trend=True)
        measurement = replace(measurement, pilot=replace(law, judge=judge))
        if np.mean(judge.outlier_scores(measurement.corrected(rows)[1])) > 0.5:  # it has run off
            break
        model = replace(model, law=law, measurement=measurement)
    return model


def with_pairing(
    model: MixtureModel,
    data: Dataset,
    size: int | None,
    noise_pairing: str,
    control: Control,
    selected: bool = False,
) -> MixtureModel:
    check_skews(data.sample, noise_pairing)
    if noise_pairing == "auto" and data.sample.varied_noise:
        return _with_trend(model, data.sample, size, control, selected)
    return replace(model, measurement=Measurement.without_trend(data.sample, noise_pairing))


def find_mixture(
    data: Dataset,
    starts: Sequence[NoisyMixture],
    size: int | None,
    present: Presenter,
    noise_pairing: str,
    kernel: UserKernel | None,
    control: Control,
    nuisance: bool = False,
    selected: bool = False,
) -> MixtureModel:
    """A pilot of `size` components, or for None of the best size, from starts of one.

    A mixture is a `nuisance` if it is only the law of a regression's covariates.
    """
    nuisance = nuisance or starts[0].parametrisation.response
    subset, paired = search_rows(data.sample), Measurement()
    if starts[0].parametrisation.response:
        laws = [law for start in starts for law in _lines(start, data.sample, size, control)]
    else:
        laws = [_grown(start, data.sample, size, nuisance, control) for start in starts]
    models = [MixtureModel(law.recentred(subset), paired, subset, present, kernel) for law in laws]
    model = reduce(partial(better_line, control=control), models)
    shape = model.law.parametrisation
    exhausted = (
        size is None and not nuisance and 1 < _most_components(shape, False) <= shape.n_components
    )
    return with_pairing(
        replace(model, exhausted=exhausted), data, size, noise_pairing, control, selected
    )


def find_measurement(data: Dataset, noise_pairing: str, control: Control) -> Measurement:
    """For any model of the rows. A mixture stands in for it in the search for a trend."""
    if noise_pairing != "auto" or not data.sample.varied_noise:
        return Measurement.without_trend(data.sample, noise_pairing)
    starts = [mixture_start(search_rows(data.sample).recentred())]
    return find_mixture(data, starts, None, mixture_quantities, "auto", None, control).measurement


def simulation(
    fitted: FittedMixture, rows: Rows, pairing: str
) -> Callable[[Rows, np.random.Generator], Rows]:
    """A function that makes rows as the fit would have, with the exact covariates of those that it
    is given. `pairing` is what the fit reported; a trend is found again in `rows`."""
    law, subset = fitted.law, search_rows(rows)
    model = MixtureModel(
        law,
        Measurement.without_trend(rows, pairing),
        subset,
        mixture_quantities,
        known=(True, True),
    )
    if pairing == "trend" and rows.varied_noise:
        judged = replace(model, law=law.with_background(subset))
        model = _with_trend(judged, rows.sample(), None, Control("exact", None, 100))

    def simulate(like: Rows, rng: np.random.Generator) -> Rows:
        given_bars = model.law.bars is not None
        true = (
            model.law.impute(like, rng, blind=True)
            if given_bars
            else fitted.draw(like.covariates, rng)
        )
        return model.measurement.measure(true, like, rng)

    return simulate

"""Looks for error bars that follow a mixture's values, and refits it to allow for them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._measurement.measurement import Measurement
from ..._measurement.sites import check_skews
from ..._measurement.trend import gaps
from ..._measurement.trend_search import Evidence, find_trends
from ..._resistant.design import whiten
from ..._resistant.scale import REMOTE
from ..._typing import Floats, Ints
from .bar_lines import BarLines, remote_sides
from .fitted import FittedMixture
from .likelihood import ROUGH, NoisyMixture
from .model import MixtureModel
from .quantities import mixture_quantities
from .search import FIRST_ROWS, search_rows, shrunk

_TREND_ROWS = 50_000  # behind the test for a trend
_CURVE_ROUNDS = 3  # of correcting rows for their error bars, and refitting
_OTHER_BARS = 1.5  # a difference in the mean log bar, in its sds within the bulk


def _have_other_bars(sides: Ints, sds: Floats) -> bool:
    """Whether the remote rows' bars differ from the bulk's, as they would if a trend went on."""
    logs, bulk = np.log(sds + 1e-300), ~sides.any(axis=1)
    logs = (logs - logs[bulk].mean(axis=0)) / (logs[bulk].std(axis=0) + 1e-9)
    remote = np.array([sides < 0, sides > 0])
    counts = remote.sum(axis=1)
    return bool(
        (np.abs(np.sum(logs * remote, axis=1)) > _OTHER_BARS * counts + 3 * counts**0.5).any()
    )


def _evidence(law: NoisyMixture, rows: Rows, size: float) -> tuple[Rows, Evidence, bool]:
    """The rows that can show a trend, what they show, and whether remote ones were left out.

    Diffuse junk can earn a component. It has the bars of ordinary rows, and would hide their trend.
    """
    own, mixture = np.arange(len(law.spreads)), law.mixture
    count, ambiguous, bulk_only = 1 if mixture.line.size else len(mixture.weights), False, False
    if count > 1:
        part = rows.select(own)
        assert part.noise is not None
        sides = remote_sides(law.coordinates.apply(part.recentred()).values, part)
        bulk = np.flatnonzero(~sides.any(axis=1))
        bulk_only = len(rows) / 2 < len(bulk) < len(rows)
        if bulk_only := bulk_only and not _have_other_bars(sides, part.noise.bars.sds):
            reach = np.abs(mixture.means) + np.sqrt(np.einsum("kjj->kj", mixture.covariances))
            rows, count = rows.take(bulk), max(int(np.sum(reach.max(axis=1) < REMOTE)), 1)
        ambiguous = count > 1 and len(bulk) == len(rows)
    (means, variances), u = law.moments(rows.select(own)), law.coordinates.whitened(rows.covariates)
    deviations = means - law.prior(rows)[0]
    deviations -= deviations.mean(axis=0)
    response = bool(mixture.line.size)
    return (
        rows,
        Evidence(means, deviations, variances, u, size / count, ambiguous, response),
        bulk_only,
    )


def _with_bar_lines(model: MixtureModel, sds: Floats, bulk_only: bool) -> MixtureModel:
    law, indicators = model.law, model.measurement.indicators
    design = whiten(np.column_stack([indicator(sds) for indicator in indicators]))
    shape = replace(law.parametrisation, r=design.basis.shape[1])
    bars = BarLines(indicators, design, np.isin(shape.trend, shape.sds).astype(float), bulk_only)
    return replace(model, law=replace(law, bars=bars))


def _refitted(
    model: MixtureModel, judge: NoisyMixture, rows: Rows, resize: bool, control: Control
) -> MixtureModel:
    """Corrects the rows by the fit and refits it, in turn. `judge` tells the outliers at first."""
    law, measurement = model.law, model.measurement
    for _ in range(_CURVE_ROUNDS if any(c.strength > 3 for c in measurement.curves) else 1):
        corrected, judged = measurement.corrected(rows)
        kept = np.flatnonzero(judge.outlier_scores(judged) < 0.5)
        inliers = corrected.take(kept)
        # Pairing skews the noise, and may have bought components for that. None is added now, as
        # it might only trace the law of the error bars. Corrected rows keep some of that skew.
        if resize:
            even = inliers if measurement.indicators else measurement.equalised(rows).take(kept)
            law = shrunk(law, even, control)
        shape, theta = law.parametrisation, law.theta.copy()
        theta[np.intersect1d(fixed := model.fixed(shape), shape.trend)] = 0
        likelihood = law.native(inliers, law.nodes(rows, ROUGH), robust=False)
        start = shape.estimate(theta, law.log_odds)
        law = law.at(likelihood.climb(start, 0, rows.row_weight, 50, 0.01, fixed, None).at)
        judge = law.with_background(judged, trend=True)
        measurement = replace(measurement, pilot=replace(law, judge=judge))
        if np.mean(judge.outlier_scores(measurement.corrected(rows)[1])) > 0.5:
            break  # a fit cannot reject its own majority
        model = replace(model, law=law, measurement=measurement)
    return model


def _with_trend(
    model: MixtureModel, sample: Rows, size: int | None, control: Control, selected: bool = False
) -> MixtureModel:
    """The model as it is, unless its error bars follow the value. Any further column of the sample
    is a response, which helps to tell whether they follow the true or the measured one."""
    law, rows = model.law, sample.evenly_weighted(min(max(len(sample), FIRST_ROWS), _TREND_ROWS))
    part = rows.select(own := np.arange(len(law.spreads)))
    rows = rows.take(np.flatnonzero(law.outlier_scores(part, law.nodes(part, ROUGH)) < 0.99))
    if len(rows) < 2 or rows.noise is None:
        return model
    rows, evidence, bulk_only = _evidence(law, rows, sample.size)
    curves, indicators = find_trends(rows, evidence, selected)
    if not curves and not indicators:
        return model

    rows = rows.select(own)
    assert rows.noise is not None
    sds = rows.noise.bars.sds
    columns = zip(rows.values.T, sds.T, strict=True)
    common = np.sqrt([np.mean(bars[~gaps(x, bars)] ** 2) for x, bars in columns])
    measurement = Measurement(None, tuple(curves), tuple(indicators), law, common)
    model, judge = replace(model, measurement=measurement), law.with_far_rings_only(len(rows))
    if not measurement.strong:
        return model
    if indicators:
        model = _with_bar_lines(model, sds, bulk_only)
    rows = sample.select(own).evenly_weighted(max(FIRST_ROWS, 10 * model.law.parametrisation.size))
    return _refitted(model, judge, rows, model.known is None and size is None, control)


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

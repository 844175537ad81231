"""Starts a regression on noisy covariates: their own mixture, and then regression calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._resistant.design import Design
from ..._resistant.rings import SetAside
from ..._typing import Floats
from ..mixture.fitted import TINY
from ..mixture.likelihood import NoisyMixture
from ..mixture.model import Presenter
from ..mixture.pairing import with_pairing
from ..mixture.pilot import find_mixture
from ..mixture.quantities import mixture_quantities
from ..mixture.search import search_rows, with_spare_component
from ..mixture.starts import covariate_start
from .cells import Response
from .model import ResponseModel, calibrated


class Calibrated(NamedTuple):
    """A robust fit that takes the noisy covariates' posterior means for their true values."""

    intercept: float
    slopes: Floats  # on the noisy covariates, and then the exact ones
    response: Response
    free_dispersion: bool
    aside: SetAside


def _with_predictor(law: NoisyMixture, start: Calibrated) -> NoisyMixture:
    """With one more column, η, in its own units."""
    old, mixture, m = law.coordinates, law.mixture, len(law.spreads)
    noisy, exact = start.slopes[:m], start.slopes[m:]
    direct = np.linalg.lstsq(old.basis, exact)[0] if old.basis.size else np.zeros(0)
    coordinates = replace(
        old,
        origin=np.append(old.origin, start.intercept + noisy @ old.origin + exact @ old.centre),
        map=linalg.block_diag(old.map, np.eye(1)),
        shift=np.vstack([old.shift, noisy @ old.shift + direct]),
        resolution=np.append(old.resolution, np.sqrt(TINY)),
    )
    slopes = noisy @ old.inverse
    joint = replace(
        mixture, line=np.r_[0, slopes, 0], shift=np.vstack([mixture.shift, slopes @ mixture.shift])
    )
    bars = law.bars
    if bars is not None:  # each bar's line gains a slope of zero on η
        ends = np.cumsum(np.append(0, m + 2 + np.arange(law.parametrisation.r)))[:-1]
        bars = bars._replace(theta=np.insert(bars.theta, ends + 1 + m, 0))
    return NoisyMixture(coordinates, joint, np.append(law.spreads, 1), bars=bars)


def response_pilot(
    data: Dataset,
    exact: Design,
    calibrate: Callable[[Rows], Calibrated],
    present: Presenter,
    through_origin: bool,
    control: Control,
) -> ResponseModel:
    """`calibrate` gets rows whose covariates hold those means, and whose values hold y."""
    columns, subset = np.arange(data.sample.values.shape[1] - 1), search_rows(data.sample)
    x, seen = Dataset.of(data.sample.select(columns)), subset.select(columns)
    # A covariate's long tail is no outlier, and far groups are gone already.
    with control.on_inliers():
        covariates = find_mixture(
            x,
            [covariate_start(seen.recentred(), exact)],
            None,
            mixture_quantities,
            "paired",
            None,
            control,
            nuisance=True,
        )
        ranked = data.sample.values.copy()  # in which no response is wild
        ranked[:, -1] = special.ndtri(stats.rankdata(ranked[:, -1]) / (len(ranked) + 1))
        beside = Dataset.of(replace(data.sample, values=ranked))
        covariates = with_pairing(covariates, beside, None, "auto", control)
        covariates = with_spare_component(covariates, control)
    plain = replace(
        subset,
        values=subset.values[:, -1:],
        covariates=calibrated(covariates, subset),
        noise=None,
        marks=None,
    )
    start = calibrate(plain)
    law = _with_predictor(covariates.law, start)
    if through_origin:
        law = law.through_origin().with_scatter(0)
    joint = replace(
        covariates,
        law=law,
        subset=subset,
        present=present,
        known_scatter=True,
        through_origin=through_origin,
    )
    model = ResponseModel(
        covariates,
        joint,
        start.response,
        start.free_dispersion,
        control.inlier_fraction != 1,
        start.aside,
    )
    return model.judging() if model.robust else model

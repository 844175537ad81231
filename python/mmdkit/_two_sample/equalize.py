"""Adds noise to two samples until they have the same, so that only their latent laws can differ."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from .._input import ErrorBars, Table, read_error_bars
from .._typing import Bools, Data, Floats
from ..noise._laws import Gaussian, Laplace
from ..noise._measurement import Noise, read_noise
from .ladder import column_spreads

# Evidence that error bars follow the value. Acting on a false alarm costs power where the noise
# can be topped up, but costs the user an answer where it cannot.
_LEVEL_TO_TOP_UP = 0.05
_LEVEL_TO_REFUSE = 0.001
# A trend too weak to show would still make matched noise reject too often; see `_blur`.
_USUAL_BARS = (0.1, 0.9)  # quantiles; the rows beyond them are too few to carry such a trend
_WIDEST_BLUR = 1.5  # interquartile ranges, or two sds; wider kernels would see only means
_FLOOR = 0.75  # quantile of the bars; a lower one lets trends through, and a higher one costs power


class Equalized(NamedTuple):
    samples: list[Floats]
    method: str  # what "auto" came to
    blur: Floats | None  # (d,): the least bandwidth that a kernel may have in each column


def read_errors(x: Table, y: Table, x_err: Data, y_err: Data, noise: Any) -> list[Noise] | None:
    """Each sample's noise, with an error bar for every row. A sample without any is exact."""
    bars = [read_error_bars(x, x_err, name="x_err"), read_error_bars(y, y_err, name="y_err")]
    shared = read_noise(noise, bars[0] or bars[1], x.d, "x_err or y_err")
    if shared is None or (x_err is None and y_err is None):
        return None
    return [
        replace(shared, bars=ErrorBars(np.broadcast_to(own.sds if own else 0.0, (t.n, t.d))))
        for own, t in zip(bars, (x, y), strict=True)
    ]


def equalize_noise(
    samples: list[Floats],
    errors: list[Noise],
    method: str,
    rng: np.random.Generator,
    *,
    can_blur: bool,
) -> Equalized:
    """The samples with equal noise. `can_blur` says that the kernels are still to be chosen."""
    x_sds, y_sds = (noise.bars.sds for noise in errors)
    divisible = _divisible(errors[0])
    varying = np.ptp(x_sds, axis=0) + np.ptp(y_sds, axis=0) > 0
    can_top_up, wary = divisible[varying].all(), method == "auto"
    if wary:
        pvalue = 2 * min(
            _independence_pvalue(*pair, rng) for pair in zip(samples, errors, strict=True)
        )
        if can_top_up:
            pvalue = min(pvalue, _slope_pvalue(samples, [x_sds, y_sds]))
        level = _LEVEL_TO_TOP_UP if can_top_up else _LEVEL_TO_REFUSE
        method = "common" if pvalue < level else "matched"
    if method == "common" and not can_top_up:
        raise ValueError(
            "x_err or y_err depends on the value, and only Gaussian or Laplace noise can then be "
            "made equal in both samples. If both were measured in the same way, leave out the "
            'error bars; if those are independent of the true values, pass equalize="matched"'
        )
    if method == "common":
        others, wary = _common(x_sds, y_sds, divisible), False
    else:
        others = _matched(x_sds, y_sds, rng)
    if wary and not can_blur:  # noise must do the kernel's job
        floor = np.maximum(*(np.quantile(s, _FLOOR, axis=0) for s in (x_sds, y_sds)))
        others = [np.maximum(other, floor * (divisible & varying)) for other in others]
    rows = zip(samples, errors, others, strict=True)
    samples = [values + _missing_noise(noise, other, rng) for values, noise, other in rows]
    return Equalized(samples, method, _blur(samples, x_sds, y_sds) if wary and can_blur else None)


def _blur(samples: list[Floats], x_sds: Floats, y_sds: Floats) -> Floats:
    """The bandwidth at which it hardly matters which rows have the large matched error bars.

    Whatever the trend, matched samples share their mean and variance, and differ only in detail.
    Topping up from a to b would erase that. It acts on the MMD as 2 (b² − a²) added to a squared
    bandwidth does, and the wider kernel costs less power than the noise.
    """
    low, high = np.maximum(*(np.quantile(s, _USUAL_BARS, axis=0) for s in (x_sds, y_sds)))
    needed = np.sqrt(2 * (high - low)) * np.sqrt(high + low)
    return np.asarray(np.minimum(needed, _WIDEST_BLUR * 2 * column_spreads(*samples)))


def _divisible(noise: Noise) -> Bools:
    """The columns whose noise can be topped up to a wider one of the same law."""
    return np.array([isinstance(law, Gaussian | Laplace) for law in noise.laws])


def _missing_noise(noise: Noise, other: Floats, rng: np.random.Generator) -> Floats:
    """What gives a row with its own error bar the noise of a row with `other`, and vice versa."""
    own = noise.bars.sds
    ratio = np.divide(own, other, out=np.ones(own.shape), where=own < other)
    sds = np.where(own == other, 0, other)  # any law: each row takes a draw of the other's noise
    for j, law in enumerate(noise.laws):
        if isinstance(law, Gaussian):
            sds[:, j] *= np.sqrt(1 - ratio[:, j] ** 2)
        elif isinstance(law, Laplace):
            # Laplace(a) plus, with probability 1 − a²/b², Laplace(b) is Laplace(b).
            sds[:, j] *= rng.random(len(sds)) >= ratio[:, j] ** 2
    return replace(noise, bars=ErrorBars(sds)).draw(np.arange(len(sds)), rng)


def _matched(x_sds: Floats, y_sds: Floats, rng: np.random.Generator) -> list[Floats]:
    """For each row, the error bar of the same rank in the other sample."""
    typical = np.maximum(x_sds.mean(axis=0), y_sds.mean(axis=0))
    typical[typical == 0] = 1
    # Ties are ranked at random, since rows may come sorted by value.
    x_order, y_order = (
        np.lexsort([rng.random(len(sds)), (sds / typical).sum(axis=1)]) for sds in (x_sds, y_sds)
    )
    partners = []
    for order, ranked in ((x_order, y_sds[y_order]), (y_order, x_sds[x_order])):
        # A rank covers an interval of quantiles, which overlaps some ranks of the other sample.
        fine = order.argsort() * len(ranked) + rng.integers(len(ranked), size=len(order))
        partners.append(ranked[fine // len(order)])
    return partners


def _common(x_sds: Floats, y_sds: Floats, divisible: Bools) -> list[Floats]:
    """For each row, one error bar as large as all but a few.

    Leaving √n / 4 rows above it moves the mean embedding by well under its sampling error, and
    keeps one wild error bar from drowning the data.
    """
    noisy = int(np.sum(x_sds.any(axis=0) | y_sds.any(axis=0))) or 1  # columns
    tops = [np.sort(s, axis=0)[-1 - int(np.sqrt(len(s)) / (4 * noisy))] for s in (x_sds, y_sds)]
    return [
        np.broadcast_to(np.where(divisible, np.maximum(*tops), other_top), sds.shape)
        for sds, other_top in zip((x_sds, y_sds), tops[::-1], strict=True)
    ]


def _slope_pvalue(samples: list[Floats], sds: list[Floats]) -> float:
    """Tests whether a column's mean moves with the rank of its error bar, under centred noise.

    Such a trend skews the sample, which even wide kernels see. Weighted least squares with a
    sandwich variance adds no noise, so it finds weaker ones than `_independence_pvalue` does.
    """
    scores = []
    for values, own in zip(samples, sds, strict=True):
        for j in np.flatnonzero(np.ptp(own, axis=0)):
            spread = column_spreads(values[:, [j]])[0] or 1.0
            weights = (spread / np.hypot(2 * spread, own[:, j])) ** 2 + np.finfo(float).tiny
            ranks, residuals = (
                v - np.average(v, weights=weights)
                for v in (stats.rankdata(own[:, j]), values[:, j])
            )
            terms = weights * ranks * residuals
            scores.append(abs(terms.sum()) / (np.hypot.reduce(terms) or 1.0))
    return float(2 * len(scores) * special.ndtr(-max(scores))) if scores else 1.0


def _independence_pvalue(values: Floats, noise: Noise, rng: np.random.Generator) -> float:
    """Tests whether rows with small and with large error bars share one latent law.

    Each column is split by its own error bars, and all are split by the overall ones.
    """
    sds = noise.bars.sds
    varying = np.flatnonzero(np.ptp(sds, axis=0))
    if not varying.size:
        return 1.0
    sizes = np.square(sds[:, varying] / sds[:, varying].max(axis=0))
    views = [(sizes.mean(axis=1), np.arange(values.shape[1]))]
    if not np.allclose(sizes, sizes[:, :1]):
        views += [(size, np.array([j])) for size, j in zip(sizes.T, varying, strict=True)]
    scores = [
        score
        for size, columns in views
        for large in (size > np.median(size), size > size.mean())
        if large.any() and not large.all()
        for score in _rank_scores(values[:, columns], noise.select(columns), large, rng)
    ]
    return float(2 * len(scores) * special.ndtr(-np.abs(scores).max())) if scores else 1.0


def _rank_scores(values: Floats, noise: Noise, large: Bools, rng: np.random.Generator) -> Floats:
    """Normal scores of the two parts' differences in location and in spread, at equal noise."""
    others = np.empty(values.shape)
    others[large], others[~large] = _matched(noise.bars.sds[large], noise.bars.sds[~large], rng)
    n, k = len(values), int(large.sum())
    ranks = stats.rankdata(values + _missing_noise(noise, others, rng), axis=0) - (n + 1) / 2
    features = np.hstack([ranks, np.square(ranks) - np.square(ranks).mean(axis=0)])
    sds = features.std(axis=0) * np.sqrt(k * (n - k) / (n - 1))
    return np.asarray(features[large].sum(axis=0) / np.where(sds > 0, sds, 1))

"""Adds noise to two samples until they have the same, so that only their latent laws can differ."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special, stats

from .._input import ErrorBars, Table, read_error_bars
from .._typing import Bools, Data, Floats
from ..noise._laws import Gaussian, Laplace
from ..noise._measurement import Noise, read_noise

# Evidence that error bars follow the value. Acting on a false alarm costs power where the noise
# can be topped up, but costs the user an answer where it cannot.
_LEVEL_TO_TOP_UP = 0.05
_LEVEL_TO_REFUSE = 0.001
# A trend too weak to show at the usual level still makes matched noise reject too often.
_LEVEL_OF_DOUBT = 0.3
_LATENT_SDS = np.geomspace(1 / 64, 16, 21)  # tried in a likelihood, in units of the values' spread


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
    samples: list[Floats], errors: list[Noise], method: str, rng: np.random.Generator
) -> tuple[list[Floats], str]:
    """The samples with equal noise, and the method that "auto" came to."""
    x_sds, y_sds = (noise.bars.sds for noise in errors)
    divisible = _divisible(errors[0])
    varying = np.ptp(x_sds, axis=0) + np.ptp(y_sds, axis=0) > 0
    can_top_up = divisible[varying].all()
    if method == "auto":
        pvalue = 2 * min(
            _independence_pvalue(*pair, rng) for pair in zip(samples, errors, strict=True)
        )
        level = _LEVEL_TO_TOP_UP if can_top_up else _LEVEL_TO_REFUSE
        doubt = can_top_up and _likelihood_pvalue(samples, [x_sds, y_sds]) < _LEVEL_OF_DOUBT
        method = "common" if pvalue < level or doubt else "matched"
    if method == "common" and not can_top_up:
        raise ValueError(
            "x_err or y_err depends on the value, and only Gaussian or Laplace noise can then be "
            "made equal in both samples. If both were measured in the same way, leave out the "
            'error bars; if those are independent of the true values, pass equalize="matched"'
        )
    others = (
        _matched(x_sds, y_sds, rng) if method == "matched" else _common(x_sds, y_sds, divisible)
    )
    rows = zip(samples, errors, others, strict=True)
    return [values + _missing_noise(noise, other, rng) for values, noise, other in rows], method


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
    tops = [
        np.sort(s, axis=0)[-1 - int(np.sqrt(len(s)) / (4 * s.shape[1]))] for s in (x_sds, y_sds)
    ]
    return [
        np.broadcast_to(np.where(divisible, np.maximum(*tops), other_top), sds.shape)
        for sds, other_top in zip((x_sds, y_sds), tops[::-1], strict=True)
    ]


def _likelihood_pvalue(samples: list[Floats], sds: list[Floats]) -> float:
    """The least of the columns' p-values from `_likelihood_ratio`, by Bonferroni's bound.

    It adds no noise, so it sees weaker trends than ranks do. Heavy tails only make it more wary.
    """
    ratios = [
        _likelihood_ratio(values[:, j], own[:, j])
        for values, own in zip(samples, sds, strict=True)
        for j in np.flatnonzero(np.ptp(own, axis=0))
    ]
    return len(ratios) * float(np.exp(-max(ratios))) if ratios else 1.0


def _likelihood_ratio(values: Floats, sds: Floats) -> float:
    """log L of two normal latent laws over one, for the thirds with the least and most noise.

    With no trend, twice this is χ² on two degrees of freedom.
    """
    low, high = np.quantile(sds, [1 / 3, 2 / 3])
    thirds = (sds <= low, sds >= high) if low < high else (sds < low, sds > high)
    thirds = tuple(third if third.any() else sds == low for third in thirds)
    centred = values - np.median(values)
    spread = np.median(np.abs(centred)) or np.abs(centred).max() or 1.0

    def moments(rows: Bools) -> Floats:
        """Σ w, Σ w v, and Σ (w v² − log w), with w = 1 / variance, for each latent sd."""
        with np.errstate(over="ignore"):
            v, s = (np.clip(a[rows] / spread, -1e50, 1e50) for a in (centred, sds))
        weights = (1 / (sd**2 + s**2) for sd in _LATENT_SDS)
        return np.array([(w.sum(), np.sum(w * v), np.sum(w * v**2 - np.log(w))) for w in weights]).T

    def best(sums: Floats) -> float:
        return float(np.max(sums[1] ** 2 / sums[0] - sums[2]) / 2)

    small, large = map(moments, thirds)
    return max(best(small) + best(large) - best(small + large), 0.0)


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

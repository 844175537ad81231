"""Fills in what was not seen with pseudo-rows, for any model that can be drawn from.

A row with limits or gaps becomes a few whole rows, spread over the model's law given what was seen
of it. Under a selection function, a row that had the chance Z of being seen also brings rows that
were not seen, of total weight (1 − Z) / Z.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.rows import Rows
from .._input.marks import GAP, LOWER, MEASURED, UPPER, marks_of
from .._measurement.measurement import draw_errors
from .._measurement.selection import Selection
from .._resistant.scale import centre_and_scale
from .._typing import Floats, Ints

# From rows, a number of copies and a seed to true values for each, (n, copies, d). One seed should
# give common random numbers at all parameters.
Draws = Callable[[Rows, int, int], Floats]
Kinds = NDArray[np.int8]

_PICKS = 4  # pseudo-rows for each observation
_FEWEST = 1000  # fewer observations are repeated up to this many, which averages out their picks
_MOST = 20_000  # a row that stands for many is repeated as often as fits in this many
_CANDIDATES = 128  # draws to pick from
_NEIGHBOURHOOD = 512  # the same where picks must lie near the row's measured cells
_GOLDEN = (5**0.5 - 1) / 2
_CHUNK = 2**18  # draws at a time
_THINNING = 64  # draws to an atom, where all rows share one law


def exact_rows(values: Floats) -> Rows:
    ones = np.ones(len(values))
    return Rows(values, values[:, :0], None, ones, ones)


def is_incomplete(rows: Rows, selection: Selection | None) -> bool:
    return selection is not None or (rows.marks is not None and bool(rows.marks.kinds.any()))


def spread_levels(count: int) -> Floats:
    """Between 0 and 1, and evenly spread in any run of them."""
    return (np.arange(count) * _GOLDEN + 0.5) % 1


def limits_reach(limits: Floats, measured: Floats, step: float = 0.0) -> float:
    """How far beyond them the values behind limits reach, if they are as dense as the measured
    ones next to them, which lie on a grid of this `step`."""
    gaps = np.sort(np.abs(measured - np.median(limits)))
    count = min(len(limits), len(gaps) // 3) + 1
    return float((gaps[count - 1] + step) * len(limits) / count)


def roughly_filled(rows: Rows) -> Rows:
    """Without a model: each column is filled in from its own measured values."""
    values, kinds = rows.values.copy(), _kinds(rows)
    for column, own in zip(values.T, kinds.T, strict=True):
        if not (measured := column[own == MEASURED]).size:
            continue
        for kind, side in ((UPPER, -1), (LOWER, 1)):
            if (at := np.flatnonzero(own == kind)).size:
                column[at] += side * spread_levels(at.size) * limits_reach(column[at], measured)
        column[own == GAP] = np.quantile(column[own != GAP], spread_levels(np.sum(own == GAP)))
    return _whole(rows, np.arange(len(rows)), values, rows.weights)


@dataclass(frozen=True)
class Part:
    """Weighted whole rows that stand for others."""

    rows: Rows
    # From numbers for these rows, (m, k), to their sums for each of the others, over its weight.
    gather: Callable[[Floats], Floats]


def _whole(rows: Rows, parents: Ints, values: Floats, weights: Floats) -> Rows:
    taken = rows.take(parents)
    marks = taken.marks and marks_of(0 * taken.marks.kinds, taken.marks.skews)
    return replace(taken, values=values, weights=weights, marks=marks, groups=None)


def _scattered(rows: Rows, parents: Ints, values: Floats, shares: Floats) -> Part:
    matrix = sparse.csr_array(
        (shares, (parents, np.arange(len(parents)))), (len(rows), len(parents))
    )
    return Part(
        _whole(rows, parents, values, shares * rows.weights[parents]),
        lambda terms: np.asarray(matrix @ terms),
    )


def _pick(weights: Floats, order: Ints, reach: Floats, offsets: Floats) -> Ints:
    """(n, picks): systematic resampling of the first `reach` of each row's weight in that order."""
    count = weights.shape[1]
    sums = np.cumsum(np.take_along_axis(weights, order, 1), axis=1)
    levels = (np.arange(_PICKS) + offsets[:, None]) * (reach[:, None] / _PICKS)
    places = (sums[:, None, :] < levels[:, :, None]).sum(axis=2)
    return np.take_along_axis(order, np.minimum(places, count - 1), 1)


def _moved_to(own: Floats, kinds: Kinds, picked: Floats, covariance: Floats) -> Floats:
    """Neighbours, (n, picks, d), moved along their regression onto the rows' measured cells."""
    measured = kinds == MEASURED
    for pattern in np.unique(measured[measured.any(axis=1)], axis=0):
        at = np.flatnonzero((measured == pattern).all(axis=1))
        slopes = np.linalg.lstsq(covariance[pattern][:, pattern], covariance[pattern])[0]
        picked[at] += (own[at, None] - picked[at])[..., pattern] @ slopes
    own, kinds = own[:, None], kinds[:, None]
    wrong = ((kinds == UPPER) & (picked > own)) | ((kinds == LOWER) & (picked < own))
    return np.where(wrong | (kinds == MEASURED), own, picked)


def _allowed(values: Floats, own: Floats, kinds: Kinds) -> Floats:
    """(n, copies): whether draws meet their rows' limits."""
    own, kinds = own[:, None], kinds[:, None]
    broken = ((kinds == UPPER) & (values >= own)) | ((kinds == LOWER) & (values <= own))
    return np.asarray(~broken.any(axis=2), dtype=float)


def _kinds(rows: Rows) -> Kinds:
    return np.zeros(rows.values.shape, np.int8) if rows.marks is None else rows.marks.kinds


@dataclass(frozen=True)
class Completion:
    """A model at some parameters, and how its draws become rows."""

    draws: Draws
    selection: Selection | None
    pooled: bool  # whether a draw takes the error bar of a random row
    seed: int
    even: bool = False  # whether the draws for a single row are quantiles

    def _measure(self, rows: Rows, at: Ints, copies: int, key: int) -> tuple[Floats, Floats]:
        """Noisy draws for these rows, (n, copies, d), and their chances of being seen."""
        rng, part = np.random.default_rng([self.seed, key]), rows.take(at)
        values = self.draws(part, copies, int(rng.integers(2**62)))
        flat, owners = values.reshape(-1, values.shape[2]), np.repeat(at, copies)
        bars = rng.choice(rows.spread(_MOST), len(owners)) if self.pooled else owners
        flat = flat + draw_errors(rows, bars, rng)
        if self.selection is None:
            return flat.reshape(values.shape), np.ones(values.shape[:2])
        drawn = replace(exact_rows(flat), covariates=rows.covariates[owners])
        return flat.reshape(values.shape), self.selection(drawn).reshape(values.shape[:2])

    def _repeated(self, rows: Rows, at: Ints, fewest: int) -> tuple[Ints, Floats]:
        """The rows `at`, once for each observation, and each repeat's share of its row."""
        counts = rows.weights[at] / rows.row_weight
        total = counts.sum()
        times = np.ceil(counts * np.clip(total, fewest, _MOST) / total - 1e-9).astype(np.intp)
        times = np.maximum(times, 1)
        return np.repeat(at, times), np.repeat(1 / times, times)

    def _chunks(self, rows: Rows, at: Ints, copies: int) -> Iterator[tuple[Ints, Floats, Floats]]:
        size = _CHUNK // copies
        for first in range(0, len(at), size):
            part = at[first : first + size]
            yield part, *self._measure(rows, part, copies, first + copies)

    def _filled(self, rows: Rows, fewest: int) -> Part:
        kinds, d = _kinds(rows), rows.values.shape[1]
        whole, open_rows = (np.flatnonzero(kinds.any(axis=1) == flag) for flag in (False, True))
        if not open_rows.size:
            return _scattered(rows, whole, rows.values, np.ones(len(rows)))
        at, shares = self._repeated(rows, open_rows, fewest)
        rng, found = np.random.default_rng(self.seed), [rows.values[whole]]
        for part, values, chances in self._chunks(
            rows, at, _NEIGHBOURHOOD if d > 1 else _CANDIDATES
        ):
            own, marks = rows.values[part], kinds[part]
            weights = chances * _allowed(values, own, marks)
            keys, reach = values[..., 0], weights.sum(axis=1)
            if d > 1:
                sample = (values[:, 1:9] - values[:, :8]).reshape(-1, d)
                scale = centre_and_scale(sample)[1]
                sample = np.clip(sample, -4 * scale, 4 * scale)
                measured, near = marks == MEASURED, (marks == MEASURED).any(axis=1)
                gaps = np.clip((values - own[:, None]) / scale, -1e100, 1e100)
                distances = np.einsum("ikj,ij->ik", gaps**2, measured)
                keys = np.where(near[:, None], distances, keys)
                reach = np.where(near, np.minimum(reach, _PICKS * weights.max(axis=1)), reach)
            picks = _pick(weights, np.argsort(keys), reach, rng.random(len(part)))
            picked = np.take_along_axis(values, picks[..., None], 1)
            picked[reach == 0] = own[reach == 0, None]  # which the model makes an outlier
            if d > 1:
                picked = _moved_to(own, marks, picked, sample.T @ sample)
            found.append(picked.reshape(-1, d))
        parents = np.r_[whole, np.repeat(at, _PICKS)]
        shares = np.r_[np.ones(len(whole)), np.repeat(shares / _PICKS, _PICKS)]
        return _scattered(rows, parents, np.vstack(found), shares)

    def _unseen(self, rows: Rows, fewest: int) -> Part:
        at, shares = self._repeated(rows, np.arange(len(rows)), fewest)
        rng, found, odds = np.random.default_rng([self.seed, 1]), [], []
        for part, values, chances in self._chunks(rows, at, _CANDIDATES + 1):
            missed = 1 - chances
            picks = _pick(
                missed, np.argsort(values[..., 0]), missed.sum(axis=1), rng.random(len(part))
            )
            found.append(np.take_along_axis(values, picks[..., None], 1))
            # The variance takes the first-order bias out of one over a mean.
            seen, count = chances.mean(axis=1), chances.shape[1]
            seen = np.where(
                seen > 0, seen + chances.var(axis=1) / (count * seen + 1e-300), 1 / count
            )
            odds.append(np.maximum(1 / seen - 1, 0))
        shares = np.repeat(shares * np.concatenate(odds) / _PICKS, _PICKS)
        values = np.concatenate(found).reshape(len(shares), -1)
        return _scattered(rows, np.repeat(at, _PICKS), values, shares)

    def shares_one_law(self, rows: Rows) -> bool:
        """Whether the rows are draws of one law on the line."""
        skewed = rows.marks is not None and rows.marks.skews is not None
        alike = not (rows.varied_noise or skewed)
        return alike and rows.values.shape[1] == 1 and not rows.covariates.size

    def _from_atoms(self, rows: Rows) -> tuple[Part, Part | None]:
        """Every row's pseudo-rows are the same quantiles, so their number does not grow."""
        count = int(np.clip(16 * np.sqrt(rows.size), 512, 4096))
        # A selection magnifies the error of random draws, and evenly spread ones have next to none.
        noisy, selected = rows.noise is not None, self.selection is not None
        thinning = _THINNING * (8 if noisy and selected else 1)
        if self.even and not noisy and not selected:
            thinning //= 8
        values, chances = self._measure(rows, np.zeros(1, np.intp), count * thinning, 0)
        order = np.argsort(values[0, :, 0])
        values, chances = values[0, order, 0], chances[0, order]
        atoms, masses = values[thinning // 2 :: thinning, None], chances.reshape(count, -1).sum(1)
        below = np.r_[0, np.cumsum(chances)]

        kinds, x = _kinds(rows)[:, 0], rows.values[:, 0]
        # A row takes the sorted draws from `first` up to `end`.
        first = np.where(kinds == LOWER, np.searchsorted(values, x, "right"), 0)
        end = np.where(kinds == UPPER, np.searchsorted(values, x), len(values))
        totals = below[end] - below[first]
        spread = (kinds != MEASURED) & (totals > 1e-9 * below[-1])
        kept, at = np.flatnonzero(~spread), np.flatnonzero(spread)
        first, end, totals = first[at], end[at], totals[at]
        changes = np.bincount(
            np.r_[first, end],
            np.r_[rows.weights[at] / totals, -rows.weights[at] / totals],
            len(below),
        )
        weights = np.maximum(np.cumsum(changes)[:-1] * chances, 0).reshape(count, -1).sum(axis=1)

        def gather(terms: Floats) -> Floats:
            own = np.vstack([terms[len(kept) :], 0 * terms[:1]])
            sums = np.vstack([0 * own[:1], np.cumsum(masses[:, None] * own[:-1], axis=0)])

            def up_to(places: Ints) -> Floats:
                atom = places // thinning
                rest = below[places] - below[atom * thinning]
                return np.asarray(sums[atom] + rest[:, None] * own[atom])

            found = np.empty((len(rows), terms.shape[1]))
            found[kept], found[at] = (
                terms[: len(kept)],
                (up_to(end) - up_to(first)) / totals[:, None],
            )
            return found

        anyone = np.zeros(count, np.intp)
        filled = np.vstack([rows.values[kept], atoms])
        seen = Part(
            _whole(rows, np.r_[kept, anyone], filled, np.r_[rows.weights[kept], weights]), gather
        )
        if self.selection is None:
            return seen, None
        odds = np.maximum(thinning - masses, 0) / max(below[-1], 1)
        unseen = _whole(rows, anyone, atoms, odds * rows.weights.sum())
        return seen, Part(unseen, lambda terms: np.tile(odds @ terms, (len(rows), 1)))

    def __call__(self, rows: Rows, fewest: int = _FEWEST) -> tuple[Part, Part | None]:
        """Whole rows for those that were seen, and with a selection those that were not."""
        if self.shares_one_law(rows):
            return self._from_atoms(rows)
        unseen = None if self.selection is None else self._unseen(rows, fewest)
        return self._filled(rows, fewest), unseen

    def one_each(self, rows: Rows) -> Rows:
        """The rows in their order, each filled in by one draw."""
        if not _kinds(rows).any():
            return rows
        ones = np.ones(len(rows))
        part = self._filled(replace(rows, weights=ones, unit_weights=ones, sampled=False), 1)
        open_rows = _kinds(rows).any(axis=1)
        values, count = rows.values.copy(), open_rows.sum()
        picks = part.rows.values[len(rows) - count :].reshape(count, _PICKS, -1)
        values[open_rows] = picks[np.arange(count), np.arange(count) % _PICKS]
        return _whole(rows, np.arange(len(rows)), values, rows.weights)

    def seen_share(self, rows: Rows) -> float:
        """Of the population that these equally weighted rows were selected from."""
        chances = self._measure(rows, np.arange(len(rows)), _NEIGHBOURHOOD, 1)[1].mean(axis=1)
        return float(1 / np.mean(1 / np.maximum(chances, 0.5 / _NEIGHBOURHOOD)))

    def log_scores(self, rows: Rows, widths: Floats) -> float:
        """The mean log probability of the rows' limits and density of their measured cells, given
        that they were seen. Draws are smoothed by a Gaussian of these `widths`, (d,)."""
        at, shares = self._repeated(rows, np.arange(len(rows)), _FEWEST)
        kinds, logs = _kinds(rows), []
        for part, values, chances in self._chunks(rows, at, _NEIGHBOURHOOD):
            own = rows.values[part]
            gaps = np.clip((values - own[:, None]) / widths, -1e100, 1e100)
            bumps = np.exp(-np.einsum("ikj,ij->ik", gaps**2, kinds[part] == MEASURED) / 2)
            found = (bumps * chances * _allowed(values, own, kinds[part])).sum(axis=1)
            # One draw's worth is the floor, so that all outliers cost the same.
            logs.append(np.log(found / (chances.sum(axis=1) + 1e-300) + 1 / _NEIGHBOURHOOD))
        return float(np.average(np.concatenate(logs), weights=shares * rows.weights[at]))

"""The rows that a fit sees, with their weights and their noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse

from .._input import ErrorBars, Marks
from .._input.marks import marks_of
from .._threads import map_threads
from .._typing import Floats, Ints
from ..noise._laws import Gaussian
from ..noise._measurement import Noise

# Up to here, rows are sorted and merged, and the sandwich uses them all.
_SMALL = 20_000
_LARGEST_SAMPLE = 200_000
PILOT_ROWS = 4000  # behind starts and default kernels
_CHUNK_ROWS = 2**15  # whose temporary arrays stay in the cache

T = TypeVar("T")


def sample_size(n: int) -> int:
    """How many of n rows set up a fit and give its standard errors."""
    return min(n, max(_SMALL, n // 10), _LARGEST_SAMPLE)


def sample_positions(n: int, size: int) -> Ints:
    """A fixed random subset, so that a fit without simulation is reproducible without a seed."""
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False, shuffle=False))


@dataclass(frozen=True)
class Rows:
    values: Floats  # (n, d): what the model draws
    covariates: Floats  # (n, q): what it conditions on
    noise: Noise | None
    weights: Floats  # (n,), positive
    # (n,): the weight of one observation, so that a row stands for weights / unit_weights of them
    unit_weights: Floats
    sampled: bool = False  # whether these rows stand for others
    marks: Marks | None = None  # None if every cell is an ordinary measurement
    groups: Ints | None = None  # (n,): clusters, within which rows may be dependent
    offsets: Floats | None = None  # (n,): added to a regression's linear predictor

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def size(self) -> float:
        """The number of observations; Kish's effective number if they differ in weight."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.unit_weights))

    def take(self, rows: Ints | slice) -> "Rows":
        def part(array: Floats) -> Floats:
            return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)

        noise, weights = self.noise and self.noise.take(rows), part(self.weights)
        return Rows(
            part(self.values),
            part(self.covariates),
            noise,
            weights,
            part(self.unit_weights),
            self.sampled,
            self.marks and self.marks.take(rows),
            None if self.groups is None else self.groups[rows],
            None if self.offsets is None else self.offsets[rows],
        )

    @cached_property
    def n_groups(self) -> int | None:
        return None if self.groups is None else len(np.unique(self.groups))

    def score_covariance(
        self, scores: Floats, weights: Floats | None = None, others: Floats | None = None
    ) -> Floats:
        """The covariance of the weighted mean of centred `scores`, (n, p): a sandwich's middle.

        `weights` replace the rows' own in that mean. With `others`, it is that of two such means.
        """
        shares = self.weights if weights is None else weights
        shares = shares / shares.sum()
        if self.groups is None:
            factors = (shares * np.sqrt(self.unit_weights / self.weights))[:, None]
            terms = factors * scores
            return np.asarray(terms.T @ (terms if others is None else factors * others))
        count = self.n_groups or 0
        sums = sparse.csr_array((shares, (self.groups, np.arange(len(self)))))
        terms = sums @ scores
        return np.asarray(
            terms.T @ (terms if others is None else sums @ others) * count / (count - 1)
        )

    def as_measured(self, values: Floats) -> "Rows":
        """With these values, of which none is a gap or a limit."""
        marks = self.marks and marks_of(0 * self.marks.kinds, self.marks.skews)
        return replace(self, values=values, marks=marks)

    def with_columns(self, columns: Ints, others: "Rows") -> "Rows":
        """With the values and the independent error bars of these in their place."""
        assert self.noise is not None and others.noise is not None
        values = self.values.copy()
        sds = np.array(np.broadcast_to(self.noise.bars.values, values.shape))
        values[:, columns], sds[:, columns] = others.values, others.noise.bars.values
        return replace(self, values=values, noise=replace(self.noise, bars=ErrorBars(sds)))

    def recentred(self) -> "Rows":
        """Less the middle of the noise, for heuristics that take errors to be centred."""
        if self.noise is None or not self.noise.middles.any():
            return self
        return replace(self, values=self.values - self.noise.offsets)

    def with_gaussian_noise(self) -> "Rows":
        """With Gaussian noise of about the same centre and size, for rough fits."""
        noise = self.noise
        if noise is None or noise.gaussian:
            return self
        normal = Noise((Gaussian(),) * len(noise.laws), ErrorBars(noise.bars.sds * noise.sizes))
        return replace(self.recentred(), noise=normal)

    @property
    def typical_errors(self) -> Floats:
        """(d,): the median sd of each column's noise."""
        if self.noise is None:
            return np.zeros(self.values.shape[1])
        return np.asarray(np.median(self.noise.bars.sds, axis=0) * self.noise.sizes)

    def select(self, columns: Ints) -> "Rows":
        if columns.tolist() == list(range(self.values.shape[1])):
            return self
        return replace(
            self,
            values=self.values[:, columns],
            noise=self.noise and self.noise.select(columns),
            marks=self.marks and self.marks.select(columns),
        )

    def tidy(self) -> "Rows":
        """Drop weightless rows. Sort a small sample and merge its repeats, so that the fit does
        not depend on row order, and a count acts just as repeated rows do.

        Rows with the same limits and gaps end up together, where the core takes them faster.
        """
        rows = self if self.weights.all() else self.take(np.flatnonzero(self.weights))
        rows = rows if len(rows) > _SMALL else rows._merged()
        return rows if rows.marks is None else rows.take(np.lexsort(rows.marks.kinds.T))

    def _merged(self) -> "Rows":
        rows = self.take(np.argsort(self.values[:, 0]))
        if np.diff(rows.values[:, 0]).all():
            return rows
        keys = [rows.values, rows.covariates, rows.unit_weights[:, None]]
        if rows.noise and len(rows.noise.bars.values) > 1:
            keys.append(rows.noise.bars.values.reshape(len(rows), -1))
        others = (rows.marks.kinds, rows.marks.skews) if rows.marks else ()
        key = np.column_stack(
            keys + [part for part in (*others, rows.groups, rows.offsets) if part is not None]
        )
        order = np.lexsort(key.T[::-1])
        firsts = np.flatnonzero(np.r_[True, np.diff(key[order], axis=0).any(axis=1)])
        weights = np.add.reduceat(rows.weights[order], firsts)
        return replace(rows.take(order[firsts]), weights=weights)

    def spread(self, count: int) -> Ints:
        """At most `count` row numbers, repeated so that they all have the same weight."""
        n = len(self)
        if (self.weights == self.weights[0]).all() and (n >= count or self.size < n + 0.5):
            return np.arange(n) if n <= count else sample_positions(n, count)
        whole = (self.unit_weights == 1).all()
        count = min(count, round(self.size) if whole else 4 * n)
        order = np.random.default_rng(0).permutation(n)
        cumulative = np.cumsum(self.weights[order])
        levels = (np.arange(count) + 0.5) * (cumulative[-1] / count)
        return np.sort(order[np.searchsorted(cumulative, levels)])

    @property
    def varied_noise(self) -> bool:
        """Whether each row has an error bar of its own."""
        return self.noise is not None and len(self.noise.bars.values) > 1

    @property
    def row_weight(self) -> float:
        """The weight that counts as one observation in these rows' own likelihood."""
        return float(
            self.weights.sum() / (min(self.size, len(self)) if self.sampled else self.size)
        )

    def evenly_weighted(self, count: int) -> "Rows":
        """At most `count` rows of equal weight that stand for all, and have about their `size`."""
        if len(self) <= count and (self.weights == 1).all():
            return self
        picked = self.spread(count)
        weights = np.full(len(picked), self.weights.sum() / len(picked))
        return replace(self.take(picked), weights=weights, sampled=True, groups=None)

    def sample(self) -> "Rows":
        """These rows, or a sample of them if there are very many. Clusters need all their rows."""
        count = sample_size(len(self))
        return (
            self if count == len(self) or self.groups is not None else self.evenly_weighted(count)
        )


def stacked(parts: Sequence[Rows]) -> Rows:
    """The rows of all parts, which come from one table. Groups and offsets are left out."""
    first, parts = parts[0], [part for part in parts if len(part)] or parts[:1]
    noise, marks = first.noise, None
    if noise is not None:
        bars = [part.noise.bars.values for part in parts if part.noise]
        if any(len(own) > 1 or (own != bars[0]).any() for own in bars):
            shapes = [(len(part), *bars[0].shape[1:]) for part in parts]
            bars = [np.concatenate(list(map(np.broadcast_to, bars, shapes)))]
        noise = replace(noise, bars=ErrorBars(bars[0]))
    if any(part.marks for part in parts):
        own = [part.marks or Marks(np.zeros(part.values.shape, np.int8)) for part in parts]
        skews = [np.zeros(m.kinds.shape) if m.skews is None else m.skews for m in own]
        marks = marks_of(np.vstack([m.kinds for m in own]), np.vstack(skews))
    values, covariates, weights, units = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "covariates", "weights", "unit_weights")
    )
    return Rows(values, covariates, noise, weights, units, first.sampled, marks)


def map_chunks(function: Callable[[Rows], T], rows: Rows) -> list[T]:
    """Apply a function to fixed chunks of rows, in parallel."""
    chunks = [rows.take(slice(i, i + _CHUNK_ROWS)) for i in range(0, len(rows), _CHUNK_ROWS)]
    return map_threads(function, chunks)


def check_enough_rows(rows: Rows, needed: int, purpose: str) -> None:
    if rows.size < needed - 1e-9:
        raise ValueError(
            f"X has too few rows (n_samples={rows.size:.3g}); {purpose} needs at least {needed}"
        )
    if rows.n_groups == 1:
        raise ValueError("groups has one cluster; clustered standard errors need at least two")

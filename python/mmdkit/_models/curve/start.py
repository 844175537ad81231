"""Candidates for a curve's parameters, from a rough start, by robust least squares.

The covariates are the posterior means of their true values (regression calibration).
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import regularised
from ..._resistant.far_groups import column_limits
from ..._resistant.remoteness import Remoteness
from ..._resistant.scale import median
from ..._typing import Bools, Floats
from .function import NO_EFFECT, CurveFunction, Undefined
from .law import Axes

_SEEDS_A_PARAMETER, _MOST_SEEDS = 2, 16
_FACTORS, _PLACES = 2.0 ** np.arange(-4, 5), np.linspace(0.04, 0.96, 16)  # that a scan tries
_STEPS, _LATER_STEPS = 60, 15  # of the first descent, and of those that look for a better one
_SETTLED = 0.02  # in sds of a residual: the move of the curve at which a descent ends
_SAME = 0.3  # and that within which two candidates are one
_SPLIT_COLUMNS = 3
_REMOTE, _OFF_CENTRE = 0.003, 0.02  # shares of a normal law
_KEPT = 3.3  # sds within which a candidate keeps a row
_CLUMP = 0.02  # the share of rows that can hide their own remoteness
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
OUTLIER_SHARE = 0.2  # that candidates are compared under

# From squared standardised residuals to each row's loss, and its derivative.
Loss = Callable[[Floats], tuple[Floats, Floats]]


def _squares(z2: Floats) -> tuple[Floats, Floats]:
    return z2, np.ones_like(z2)


def _absolute(z2: Floats) -> tuple[Floats, Floats]:
    root = np.sqrt(1 + z2)
    return 2 * root, 1 / root


def _bounded(z2: Floats) -> tuple[Floats, Floats]:
    """Geman and McClure's, which is half way up at two sds."""
    shrink = 1 / (1 + z2 / 4)
    return z2 * shrink, shrink**2


class Candidate(NamedTuple):
    params: Floats
    residuals: Floats  # in spreads of y
    variances: Floats  # of those, robustly
    steps: Floats  # for differences


def neighbour_density(y: Floats, least_width: float) -> Floats:
    """The log density of each value, from the span of its √n nearest in rank."""
    n, order = len(y), np.argsort(y, kind="stable")
    reach, ranks = max(round(np.sqrt(n) / 2), 2), np.arange(n)
    low, high = np.maximum(ranks - reach, 0), np.minimum(ranks + reach, n - 1)
    found = np.empty(n)
    found[order] = (high - low) / n / (y[order[high]] - y[order[low]] + least_width)
    return np.log(found)


@dataclass(frozen=True)
class Calibrated:
    """Equally weighted rows, with y and its error variances in units of its spread."""

    curve: CurveFunction
    axes: Axes
    X: Floats
    y: Floats
    noise: Floats

    def _values(self, params: Floats) -> Floats:
        axes = self.axes
        return axes.domain.values(self.curve, params, self.X, axes.y_extent[1])

    def _variances(self, residuals: Floats, rows: Bools) -> Floats:
        """Error variances, plus what makes the median standardised residual a normal law's."""
        squares = residuals[rows] ** 2 / _MEDIAN_SQUARE
        at = min((len(squares) + len(self.curve.names)) // 2, len(squares) - 1)
        excess = np.partition(squares - self.noise[rows], at)[at]
        return np.asarray(self.noise + max(excess, 0.01 * np.partition(squares, at)[at], 1e-18))

    def _steps(self, params: Floats, slopes: Floats) -> Floats:
        effects = np.abs(slopes).mean(axis=1) * self.axes.y_extent[1]
        return self.curve.steps(params, effects, self.axes.y_extent)

    def descend(
        self,
        params: Floats,
        loss: Loss,
        rows: Bools,
        known: list[Candidate],
        fitted: Bools | bool = True,
    ) -> Candidate:
        """Levenberg–Marquardt on reweighted rows. It ends early beside a `known` candidate."""
        curve, values, damping = self.curve, self._values(params), 1e-4
        steps = 1e-7 * curve.sizes(params)
        for _ in range(_LATER_STEPS if known else _STEPS):
            residuals = self.y - values
            precisions = rows / self._variances(residuals, rows)
            losses, weights = loss(residuals**2 * precisions)
            slopes = curve.slopes(self._values, params, values, steps)
            steps, weights = self._steps(params, slopes), weights * precisions
            sizes = np.abs(slopes).max(axis=1) + NO_EFFECT
            slopes /= sizes[:, None]
            pull = slopes @ (weights * residuals)
            free = fitted & np.where(pull > 0, params < curve.high, params > curve.low)
            gram = (slopes * weights) @ slopes.T * np.outer(free, free)
            while damping < 1e8:
                ridge = np.diag(damping * np.diag(gram) + 1e-20 * weights.sum())
                step = np.linalg.solve(gram + ridge, pull * free) / sizes
                tried = np.clip(params + step, curve.low, curve.high)
                try:
                    moved = self._values(tried)
                    if loss((self.y - moved) ** 2 * precisions)[0].sum() <= losses.sum():
                        break
                except Undefined:
                    pass
                damping = max(10 * damping, 1e-6)
            else:
                break
            change = weights @ (moved - values) ** 2 / rows.sum()
            params, values, slowed, damping = (
                tried,
                moved,
                damping > 1e-7,
                max(damping / 100, 1e-13),
            )
            if change < (_SETTLED / 100 if slowed else _SETTLED) ** 2 or self._among(
                self.y - values, known
            ):
                break
        return Candidate(
            params, self.y - values, self._variances(self.y - values, self._all), steps
        )

    @staticmethod
    def _among(residuals: Floats, known: list[Candidate]) -> bool:
        return any(
            np.minimum((residuals - other.residuals) ** 2 / other.variances, 9).mean() < _SAME**2
            for other in known
        )

    @cached_property
    def _all(self) -> Bools:
        return np.ones(len(self.y), dtype=bool)

    @cached_property
    def _background(self) -> Floats:
        return neighbour_density(self.y, 1e-9)

    def _remote(self, around: Bools, share: float) -> Bools:
        """The rows outside the ellipsoid that leaves out this share of a normal law."""
        remoteness = Remoteness.around(self.X[around])
        edge = special.chdtri(max(len(remoteness.centre), 1), share)
        return remoteness.distance(self.X) ** 2 > edge

    def _if_enough(self, rows: Bools) -> Bools:
        return rows if rows.sum() > 2 * len(self.curve.names) else self._all

    @cached_property
    def _central(self) -> Bools:
        return self._if_enough(~self._remote(self._all, _REMOTE))

    @cached_property
    def _inner(self) -> Bools:
        """The half of the rows that is nearest the middle, which a clump is not in."""
        distances = Remoteness.around(self.X).distance(self.X)
        return self._if_enough(distances <= median(distances))

    def bulk(self, candidates: list[Candidate]) -> Bools:
        """Less the rows that a candidate leaves out, and that are remote from those it keeps."""
        bulk = self._central.copy()
        for candidate in candidates if len(candidates) > 1 else ():
            kept = candidate.residuals**2 < _KEPT**2 * candidate.variances
            if (bulk & ~kept).mean() > _CLUMP and kept.mean() > 1 - MOST_OUTLIERS:
                bulk &= kept | ~self._remote(kept, _OFF_CENTRE)
        return bulk if bulk.mean() > 0.5 else self._central

    @cached_property
    def _linear(self) -> Bools:
        """The parameters in which the curve is linear."""
        curve, start, base = self.curve, self.curve.start, self._values(self.curve.start)

        def straight(j: int, move: float) -> bool:
            moved = np.where(
                np.arange(len(start)) == j, np.clip(start + move, curve.low, curve.high), start
            )
            try:
                half, whole = self._values((start + moved) / 2) - base, self._values(moved) - base
            except Undefined:
                return False
            return bool(np.abs(whole - 2 * half).max() < 1e-4 * np.abs(whole).max())

        # The place of a break shows as nonlinear only if it moves past some rows.
        return np.array(
            [
                straight(j, move)
                and all(straight(j, np.sign(move) * x.std()) for x in self._places(j))
                for j, move in enumerate(curve.near_start(0.5) - start)
            ]
        )

    def _places(self, j: int) -> list[Floats]:
        """The covariates whose range holds parameter j's start. It may be the place of a peak."""
        columns = self.X.T[:_SPLIT_COLUMNS]
        return [x for x in columns if x.min() <= self.curve.start[j] <= x.max() > x.min()]

    def anchored(self) -> list[Candidate]:
        """The start, with only its linear parameters fitted, unless all are. Noise in x blurs a
        kink or a peak, and least squares may then lose it."""
        with suppress(Undefined):
            if not self._linear.all():
                rough = self.descend(self.curve.start, _absolute, self._inner, [], self._linear)
                return [self.descend(rough.params, _bounded, self._central, [], self._linear)]
        return []

    def merits(self, candidate: Candidate) -> Floats:
        """Each row's log likelihood, if outliers follow y's own law. A curve then gains little by
        bending to a clump of them, or by widening its scatter to reach them."""
        variances = candidate.variances
        own = -(candidate.residuals**2 / variances + np.log(2 * np.pi * variances)) / 2
        return np.asarray(np.logaddexp(own, self._background + np.log(OUTLIER_SHARE)))

    def _merit(self, candidate: Candidate) -> float:
        return float(self.merits(candidate).sum())

    def _scans(self, y: Floats) -> Iterator[Floats]:
        """The start with each nonlinear parameter at the best of some values, by least squares in
        the linear ones."""
        curve, linear, sizes = self.curve, self._linear, self.curve.sizes(self.curve.start)
        moves = np.diag(curve.near_start(1.0) - curve.start)[linear]
        for j in np.flatnonzero(~linear).tolist():
            tries, best = [sizes[j] * _FACTORS, -sizes[j] * _FACTORS], (np.inf, curve.start)
            tries += [np.sort(x)[(len(x) * _PLACES).astype(np.intp)] for x in self._places(j)]
            for value in np.concatenate(tries):
                seed = np.where(np.arange(len(linear)) == j, value, curve.start)
                with suppress(Undefined):
                    if curve.low[j] <= value <= curve.high[j]:
                        base = self._values(seed)
                        design = np.array([self._values(seed + move) - base for move in moves])
                        design = design.reshape(len(moves), len(y))
                        gram, pull = (
                            regularised(design @ design.T, NO_EFFECT**2),
                            design @ (y - base),
                        )
                        coef = np.linalg.solve(gram, pull)
                        if (loss := np.sum((y - base - coef @ design) ** 2)) < best[0]:
                            best = loss, np.clip(seed + coef @ moves, curve.low, curve.high)
            yield best[1]

    def _seeds(self) -> Iterator[Floats]:
        """The start, and then others around it: each parameter is rescaled, may change its sign,
        or takes a covariate's value, as the place of a peak or a break would."""
        curve, rng = self.curve, np.random.default_rng(0)
        P, ranges = len(curve.start), curve.high - curve.low
        yield from (curve.start, curve.start)
        for _ in range(0 if self._linear.all() else min(_SEEDS_A_PARAMETER * P, _MOST_SEEDS)):
            signs = np.where(rng.random(P) < np.where(curve.start == 0, 0.5, 0.25), -1, 1)
            seed = (
                np.copysign(curve.sizes(curve.start), curve.start) * signs * rng.lognormal(0, 1, P)
            )
            places = np.sort(self.X[:, rng.integers(self.X.shape[1])])
            places = places[(len(places) * rng.uniform(0.05, 0.95, P)).astype(np.intp)]
            seed = np.where(rng.random(P) < 0.25, places, seed)
            anywhere = np.nan_to_num(curve.low, neginf=0) + np.nan_to_num(
                ranges, posinf=0
            ) * rng.random(P)
            outside = (seed < curve.low) | (seed > curve.high)
            yield np.where(outside, np.where(np.isfinite(ranges), anywhere, curve.start), seed)

    def _parts(self) -> Iterator[Bools]:
        """Majorities of the rows, one of which is likely to be free of a clump in X."""
        if len(self.y) < 4 * len(self.curve.names):
            return
        for column in self.X.T[:_SPLIT_COLUMNS]:
            ordered = np.sort(column)
            yield column <= ordered[3 * len(column) // 5]
            yield column >= ordered[2 * len(column) // 5]
        yield self._inner

    def candidates(self) -> list[Candidate]:
        """Distinct ones, with those that the user's own start led to first."""
        low, high = column_limits(self.y[:, None])
        tame = (low <= self.y) & (self.y <= high)
        rough: list[Candidate] = []
        found: list[Candidate] = []

        def add(to: list[Candidate], params: Floats, loss: Loss, rows: Bools) -> None:
            try:
                candidate = self.descend(params, loss, rows, to)
            except Undefined:
                if not to and to is rough:
                    raise
                return
            if not self._among(candidate.residuals, to):
                to.append(candidate)

        # Squares find a narrow peak, and absolute values survive gross outliers.
        for i, seed in enumerate(self._seeds()):
            add(rough, seed, *((_absolute, self._all) if i % 2 else (_squares, tame)))
        for seed in self._scans(np.clip(self.y, low, high)):
            add(rough, seed, _absolute, self._all)
        best = sorted(range(len(rough)), key=lambda i: -self._merit(rough[i]))[:3]
        for i in sorted({0, *best}):
            add(found, rough[i].params, _bounded, self._all)
        found += [
            rough[i] for i in sorted({0, best[0]}) if not self._among(rough[i].residuals, found)
        ]
        leader, partial = max(found, key=self._merit), list(found)
        for rows in self._parts():
            add(partial, leader.params, _absolute, rows)
        add(partial, self.curve.start, _absolute, self._central)
        for candidate in partial[len(found) :]:
            add(found, candidate.params, _bounded, self._central)
        return found

"""A curve with its scatter and the law of the true covariates, and their parameter vector.

With z the standardised noisy covariates and u the whitened exact ones,

    z ~ Σₖ wₖ N(μₖ + S u, Σₖ),    true y = f(X; β) + s exp((aᵀz + bᵀu) / 2) e.

θ lists β, s² in units of `Axes.y_scale`, a, b, and the mixture's φ, which holds variances.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ..._data.coordinates import FAR, Coordinates, clip_far
from ..._data.rows import Rows
from ..._measurement.trend import Curve
from ..._typing import Bools, Floats
from ..mixture.bar_lines import BarLines
from ..mixture.parameters import Mixture, Parametrisation, triangle
from .domain import Domain
from .function import CurveFunction

_LEAST_VARIANCE = 1e-6  # of a component, in z
_LARGEST, _LARGEST_LOG_ODDS = 1e20, 30.0  # of the mixture's parameters, lest a trial overflow
_STEEPEST = 12.0  # of a and b: the scatter grows 400-fold at most in one sd of a covariate
_X_STEP, _X_ROUNDING = 1e-6, 1e-11  # of a difference in x: times its spread, or its size

NativeParameters = tuple[Floats, Floats, Floats, Floats, float, Floats, Floats]


@dataclass(frozen=True)
class Axes:
    """How the user's columns are standardised."""

    domain: Domain
    coordinates: Coordinates  # of the noisy covariates, given the exact ones

    y_extent: tuple[float, float]  # the centre and the spread of y
    y_scale: float  # about the sd of a residual
    y_floor: float  # the sd of a y that has no error, which bounds the likelihood of a perfect fit

    @property
    def noisy(self) -> Bools:
        return self.domain.noisy

    @cached_property
    def x_steps(self) -> Floats:
        spreads = np.hypot.reduce(self.coordinates.inverse, axis=1, initial=0)
        return np.asarray(
            np.maximum(_X_STEP * spreads, _X_ROUNDING * np.abs(self.coordinates.origin))
        )

    def table(self, values: Floats, covariates: Floats) -> Floats:
        """X, from its noisy and its exact columns."""
        X = np.empty((len(values), len(self.noisy)), order="F")
        X[:, self.noisy], X[:, ~self.noisy] = values, covariates
        return X


@dataclass(frozen=True)
class CurveLaw:
    curve: CurveFunction
    axes: Axes
    n_components: int
    theta: Floats
    steps: Floats  # (P,): for differences in β
    # Error bars that follow the true values, and so shift the mixture as exact covariates do.
    bars: BarLines | None = None
    trends: tuple[Curve, ...] = ()  # of bars from the measured values, which the readings allow for

    @cached_property
    def shape(self) -> Parametrisation:
        m, q = self.axes.coordinates.shift.shape
        r = 0 if self.bars is None else self.bars.design.basis.shape[1]
        return Parametrisation(self.n_components, m, m, q + r)

    @property
    def n_params(self) -> int:
        return len(self.steps)

    @property
    def params(self) -> Floats:
        return self.theta[: self.n_params]

    @property
    def law_begin(self) -> int:
        return self.n_params + 1 + sum(self.axes.coordinates.shift.shape)

    @property
    def tilt(self) -> slice:
        """Where θ holds a and b."""
        return slice(self.n_params + 1, self.law_begin)

    @cached_property
    def mixture(self) -> Mixture:
        return self.shape.from_squared(self.theta[self.law_begin :])

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        low, high = np.full((2, len(self.theta)), [[-_LARGEST], [_LARGEST]])
        high[self.n_params] = FAR**2
        low[: self.n_params], high[: self.n_params] = self.curve.low, self.curve.high
        low[self.n_params] = low[self.law_begin + self.shape.sds] = 0
        odds = slice(self.law_begin, self.law_begin + self.n_components - 1)
        low[odds], high[odds] = -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS
        low[self.tilt], high[self.tilt] = -_STEEPEST, _STEEPEST
        return low, high

    def at(self, theta: Floats) -> Self:
        moved = type(self)(
            self.curve, self.axes, self.n_components, theta, self.steps, self.bars, self.trends
        )
        vars(moved).update(shape=self.shape, bounds=self.bounds)  # which θ does not change
        return moved

    def with_mixture(self, mixture: Mixture) -> Self:
        shape = mixture.parametrisation
        phi = shape.pack(mixture)
        phi[shape.sds] **= 2
        theta = np.append(self.theta[: self.law_begin], phi)
        law = replace(self, n_components=shape.n_components, theta=theta)
        return law.at(np.clip(theta, *law.bounds))

    def without_bars(self) -> Self:
        """Without trends in the error bars. The mixture is averaged over the bars that shift it,
        which are whitened."""
        if self.bars is None:
            return replace(self, trends=())
        mixture = self.mixture
        shift, moves = np.split(mixture.shift, [self.axes.coordinates.shift.shape[1]], axis=1)
        mixture = replace(mixture, covariances=mixture.covariances + moves @ moves.T, shift=shift)
        return replace(self, bars=None, trends=()).with_mixture(mixture)

    def restepped(self, X: Floats) -> Self:
        """With steps for differences that suit the curve at these points."""
        effects = np.abs(
            self.curve.slopes(partial(self.values, X), self.params, self.values(X), self.steps)
        )
        steps = self.curve.steps(
            self.params, effects.mean(axis=1) * self.axes.y_scale, self.axes.y_extent
        )
        return replace(self, steps=steps)

    def shifters(self, rows: Rows) -> Floats:
        """u, and then the error bars that shift the mixture too."""
        u = clip_far(self.axes.coordinates.whitened(rows.covariates))
        return u if self.bars is None else np.hstack([u, self.bars.features(rows)])

    @cached_property
    def _components(self) -> tuple[Floats, Floats, Floats]:
        mixture, floor = self.mixture, np.maximum(self.axes.coordinates.floor, _LEAST_VARIANCE)
        return np.log(mixture.weights), mixture.means, mixture.covariances + np.diag(floor)

    def native(self, shifters: Floats) -> NativeParameters:
        m, tilt = self.shape.m, self.theta[self.tilt]
        return (
            *self._components,
            shifters @ self.mixture.shift.T,
            float(self.theta[self.n_params]),
            shifters[:, : len(tilt) - m] @ tilt[m:],
            tilt[:m],
        )

    def _in_shapes(self, of_covariances: Floats) -> Floats:
        """From gradients G in Σ = U diag(σ²) Uᵀ: Uⱼᵀ G Uⱼ for σⱼ², and σⱼ² (G + Gᵀ) Uⱼ for Uⱼ."""
        m, K = self.shape.m, self.n_components
        if m < 2:
            return of_covariances
        lower, diagonal = np.zeros((K, m, m)), (..., range(m), range(m))
        own = self.theta[self.law_begin :][K - 1 : self.shape.line_begin].reshape(K, -1)
        lower[:, *triangle(m)] = own[:, m:]
        variances, lower[diagonal] = lower[diagonal], 1
        gradients = of_covariances.reshape(-1, K, m, m)
        pulls = (gradients + gradients.swapaxes(2, 3)) @ lower
        found = pulls * variances[:, None]
        found[diagonal] = np.sum(pulls * lower, axis=2) / 2
        return found[..., *triangle(m)]

    def in_theta(self, native: Floats, shifters: Floats) -> Floats:
        """Row scores in θ, from those of the core."""
        n, P, m, K = len(native), self.n_params, self.shape.m, self.n_components
        level, first = native[:, P + 1 : P + 2], P + 2 + m
        shares, rest = native[:, first : first + K], native[:, first + K :]
        means, covariances = (
            rest[:, : K * m].reshape(n, K, m),
            rest[:, K * m :].reshape(n, K, m * m),
        )
        parts = (
            native[:, : P + 1],
            native[:, P + 2 : first],
            level * shifters[:, : self.law_begin - P - 1 - m],
            shares[:, 1:] - shares.sum(axis=1, keepdims=True) * self.mixture.weights[1:],
            np.concatenate([means, self._in_shapes(covariances)], axis=2).reshape(n, -1),
            (means.sum(axis=1)[:, :, None] * shifters[:, None, :]).reshape(n, -1),
        )
        return np.concatenate(parts, axis=1)

    def values(self, X: Floats, params: Floats | None = None) -> Floats:
        """The curve at nodes, in units of `y_scale`."""
        axes, params = self.axes, self.params if params is None else params
        return axes.domain.values(self.curve, params, X, axes.y_scale)

    def slopes(self, X: Floats, values: Floats) -> Floats:
        """(P + m, n): of the curve in β and in z."""
        found = np.empty((self.n_params + self.shape.m, len(X)))
        self.curve.slopes(partial(self.values, X), self.params, values, self.steps, found)
        found[self.n_params :] = self.z_slopes(X, values)
        return found

    def z_slopes(self, X: Floats, values: Floats) -> Floats:
        """(m, n)."""
        slopes = np.empty((self.shape.m, len(X)))
        for slope, j, step in zip(
            slopes, np.flatnonzero(self.axes.noisy), self.axes.x_steps, strict=True
        ):
            moved = X.copy("F")
            moved[:, j] += step
            slope[:] = (self.values(moved) - values) / step
        inverse = self.axes.coordinates.inverse
        return slopes * inverse if len(inverse) == 1 else inverse.T @ slopes

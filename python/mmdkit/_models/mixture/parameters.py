"""A latent mixture in standardised coordinates, and its parameter vector.

cpp/models/mixture_layout.hpp gives the model and the order of θ.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ... import _core
from ..._typing import Floats, Ints


@functools.cache
def triangle(d: int) -> tuple[Ints, Ints]:
    rows, columns = np.tril_indices(d)
    return rows, columns


_DEAD = 1e-30  # a weight


@dataclass(frozen=True)
class Mixture:
    """m columns follow a Gaussian mixture, and one more may be a response. Arrays may have
    leading batch axes."""

    weights: Floats  # (K,)
    means: Floats  # (K, m)
    covariances: Floats  # (K, m, m)
    line: Floats  # (m + 2,): intercept, slopes and the scatter's variance; (0,) with no response
    shift: Floats  # (d, q): the effect of exact covariates

    @functools.cached_property
    def parametrisation(self) -> "Parametrisation":
        return Parametrisation(self.means.shape[-2], self.means.shape[-1], *self.shift.shape[-2:])

    def joint(self) -> tuple[Floats, Floats]:
        """Each component's mean and covariance, with the response."""
        if not self.line.size:
            return self.means, self.covariances
        lift = np.vstack([np.eye(self.means.shape[1]), self.line[1:-1]])
        means, covariances = self.means @ lift.T, lift @ self.covariances @ lift.T
        means[:, -1] += self.line[0]
        covariances[:, -1, -1] += self.line[-1]
        return means, covariances

    def without_strays(self) -> "Mixture":
        """No row holds a component that has lost its weight, so it copies the heaviest."""
        if not (dead := self.weights < _DEAD).any():
            return self
        source = np.where(dead, self.weights.argmax(), np.arange(len(dead)))
        return replace(self, means=self.means[source], covariances=self.covariances[source])

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the whole law, with the response."""
        means, covariances = self.joint()
        gaps = means - self.weights @ means
        within = np.tensordot(self.weights, covariances, 1)
        return self.weights @ means, within + (gaps.T * self.weights) @ gaps

    def transformed(self, matrix: Floats) -> "Mixture":
        """The law of `matrix` times the value, for a lower triangular matrix."""
        m = self.means.shape[1]
        block, line = matrix[:m, :m], self.line
        if line.size:
            scale = matrix[m, m]
            slopes = np.linalg.solve(block.T, matrix[m, :m] + scale * line[1:-1])
            line = np.concatenate([[scale * line[0]], slopes, [scale**2 * line[-1]]])
        covariances = block @ self.covariances @ block.T
        return Mixture(self.weights, self.means @ block.T, covariances, line, matrix @ self.shift)

    def translated(self, offset: Floats) -> "Mixture":
        """The law of the value plus `offset`."""
        m, line = self.means.shape[1], self.line.copy()
        if line.size:
            line[0] += offset[m] - line[1:-1] @ offset[:m]
        return replace(self, means=self.means + offset[:m], line=line)

    def take(self, components: Ints) -> "Mixture":
        weights = self.weights[components]
        return replace(
            self,
            weights=weights / weights.sum(),
            means=self.means[components],
            covariances=self.covariances[components],
        )

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """(n, d), without the shift."""
        labels = rng.choice(len(self.weights), n, p=self.weights)
        means, covariances = self.joint()
        draws = np.empty((n, means.shape[1]))
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            count = np.count_nonzero(labels == k)
            draws[labels == k] = rng.multivariate_normal(mean, covariance, count, "ignore")
        return draws


@dataclass(frozen=True)
class Parametrisation:
    n_components: int
    m: int  # columns of the mixture
    d: int  # with the response
    q: int  # exact covariates
    r: int = 0  # error bars that are further responses; their parameters are in no `Mixture`

    @property
    def response(self) -> bool:
        return self.m < self.d

    @property
    def component_size(self) -> int:
        return self.m * (self.m + 3) // 2

    @property
    def line_begin(self) -> int:
        return self.n_components * (1 + self.component_size) - 1

    @property
    def line_end(self) -> int:
        return self.line_begin + self.response * (self.m + 2)

    @property
    def _shift_begin(self) -> int:
        return self.line_end + self.r * (2 * self.d + self.r + 3) // 2

    @property
    def size(self) -> int:
        return self._shift_begin + (self.d + self.r) * self.q

    @property
    def trend(self) -> Ints:
        """Where θ holds the lines and the shifts of the error bars."""
        shifts = np.arange(self.size - self.r * self.q, self.size)
        return np.append(np.arange(self.line_end, self._shift_begin), shifts)

    @property
    def bars_on_response(self) -> Ints:
        """Where θ holds each error bar's slope on the last of the d columns."""
        return self.sds[len(self.sds) - self.r :] - np.arange(self.r) - 1

    def estimate(
        self, theta: Floats, log_odds: Floats, tilt: Floats | None = None
    ) -> _core.fit.MixtureEstimate:
        return _core.fit.MixtureEstimate(
            self.n_components, self.m, self.d + self.r, self.q, theta, log_odds, tilt
        )

    @property
    def sds(self) -> Ints:
        """Where θ holds standard deviations."""
        return _sd_positions(self)

    def native(self, covariates: Floats) -> _core.fit.LatentMixture:
        return _core.fit.LatentMixture(self.d, self.n_components, self.response, covariates)

    def _join(
        self,
        odds: Floats,
        means: Floats,
        shapes: Floats,
        line: Floats,
        shift: Floats,
        filler: float,
    ) -> Floats:
        components = np.concatenate([means, shapes[:, *triangle(self.m)]], axis=1)
        lines, shifts = (
            np.full(self._shift_begin - self.line_end, filler),
            np.full(self.r * self.q, filler),
        )
        return np.concatenate([odds[1:], components.ravel(), line, lines, shift.ravel(), shifts])

    def covariances(self, shapes: Floats) -> Floats:
        """U diag(σ²) Uᵀ, from triangles of U with σ² in place of its diagonal."""
        m = self.m
        if m == 1:
            return shapes[..., None]
        lower = np.zeros((*shapes.shape[:-1], m, m))
        lower[..., *triangle(m)] = shapes
        variances = lower[..., range(m), range(m)]
        lower[..., range(m), range(m)] = 1
        return (lower * variances[..., None, :]) @ np.swapaxes(lower, -1, -2)

    def pack(self, mixture: Mixture) -> Floats:
        """θ, through Σ = U diag(σ)² Uᵀ."""
        shapes = mixture.covariances.copy()
        for j in range(self.m):
            variance = np.maximum(shapes[:, j, j], 1e-14 * mixture.covariances[:, j, j] + 1e-200)
            shapes[:, j, j] = np.sqrt(variance)
            if j + 1 < self.m:
                # Rounding in a singular matrix could make a correlation exceed one, and then grow.
                rest = np.maximum(np.einsum("kjj->kj", shapes)[:, j + 1 :], 0)
                bound = np.sqrt(variance[:, None] * rest)
                shapes[:, j + 1 :, j] = np.clip(shapes[:, j + 1 :, j], -bound, bound)
                below = shapes[:, j + 1 :, j] / variance[:, None]
                shapes[:, j + 1 :, j + 1 :] -= below[:, :, None] * shapes[:, None, j + 1 :, j]
                shapes[:, j + 1 :, j] = below
        line = mixture.line.copy()
        line[-1:] = np.sqrt(line[-1:])
        odds = np.log(np.maximum(mixture.weights, 1e-30))
        return self._join(odds - odds[0], mixture.means, shapes, line, mixture.shift, 0.0)

    def units(self, mixture: Mixture, theta: Floats, noise: Floats) -> Floats:
        """Of a mixture's θ. `noise` is a typical error variance, (d,)."""
        m = self.m
        variances = theta[self.sds] ** 2
        spreads = np.sqrt(
            variances[: self.n_components * m].reshape(self.n_components, m) + noise[:m]
        )
        shapes = spreads[:, :, None] / spreads[:, None, :]
        np.einsum("kjj->kj", shapes)[:] = spreads
        overall, line = mixture.weights @ spreads, np.empty(0)
        if self.response:
            residual = np.sqrt(mixture.line[-1] + noise[m] + noise[:m] @ mixture.line[1:-1] ** 2)
            between = mixture.weights @ (mixture.means - mixture.weights @ mixture.means) ** 2
            line = np.concatenate(
                [[residual], residual / np.sqrt(overall**2 + between), [residual]]
            )
            overall = np.append(overall, residual)
        shift = np.repeat(overall[:, None], self.q, axis=1)
        units = self._join(np.ones(self.n_components), spreads, shapes, line, shift, 1.0)
        widths = np.sqrt(np.einsum("kjj->kj", mixture.covariances) + spreads**2)
        units[self.sds] = 1 / np.maximum(1 / units[self.sds], self._reach(theta, widths))
        return units

    def _reach(self, theta: Floats, widths: Floats) -> Floats:
        """How far each sd moves the later columns, in their `widths`. Where it has collapsed, its
        loadings are free to be huge."""
        m, count, total = self.m, self.n_components, self.d + self.r
        factors, own = np.zeros((count, m, m)), theta[count - 1 : self.line_begin]
        factors[:, *triangle(m)] = np.abs(own.reshape(count, self.component_size)[:, m:])
        within = (np.tril(factors, -1) / widths[:, :, None]).max(axis=1, initial=0)
        on_bars = np.zeros(total)
        for j, end in zip(range(self.d, total), self.sds[len(self.sds) - self.r :], strict=True):
            on_bars[:j] = np.maximum(on_bars[:j], np.abs(theta[end - j : end]))
        return np.append(np.maximum(within, on_bars[:m]), on_bars[m:])

    def unpack(self, theta: Floats) -> Mixture:
        phi = theta.copy()
        phi[self.sds] **= 2
        return self.from_squared(phi)

    def from_squared(self, phi: Floats) -> Mixture:
        """From θ with variances in place of sds, which may have leading batch axes."""
        batch, count, m = phi.shape[:-1], self.n_components, self.m
        odds = np.concatenate([np.zeros((*batch, 1)), phi[..., : count - 1]], axis=-1)
        weights = np.exp(odds - odds.max(axis=-1, keepdims=True))
        components = phi[..., count - 1 : self.line_begin].reshape(
            *batch, count, self.component_size
        )
        shift = phi[..., self._shift_begin : self.size - self.r * self.q]
        return Mixture(
            weights / weights.sum(axis=-1, keepdims=True),
            components[..., :m],
            self.covariances(components[..., m:]),
            phi[..., self.line_begin : self.line_end],
            shift.reshape(*batch, self.d, self.q),
        )


@functools.cache
def _sd_positions(parametrisation: Parametrisation) -> Ints:
    m, count = parametrisation.m, parametrisation.n_components
    within = [m + j * (j + 3) // 2 for j in range(m)]
    positions = [
        count - 1 + k * parametrisation.component_size + j for k in range(count) for j in within
    ]
    columns = np.arange(m, parametrisation.d + parametrisation.r)
    return np.append(positions, parametrisation.line_begin + np.cumsum(columns + 2) - 1).astype(
        np.intp
    )

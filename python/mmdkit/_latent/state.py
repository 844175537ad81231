"""The latent law in a frame's coordinates, and its parameter vector.

cpp/models/latent_mixture.hpp gives the model and the order of θ.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from .. import _core
from .._typing import Floats, Ints

# A solver cannot leave an sd of zero, where the gradient vanishes, so none starts below this.
_SMALLEST_START = 0.1


@functools.cache
def triangle(d: int) -> tuple[Ints, Ints]:
    rows, columns = np.tril_indices(d)
    return rows, columns


@dataclass(frozen=True)
class Latent:
    """m columns follow a Gaussian mixture, and one more may be a response. Arrays may have
    leading batch axes."""

    weights: Floats  # (K,)
    means: Floats  # (K, m)
    covariances: Floats  # (K, m, m)
    line: Floats  # (m + 2,): intercept, slopes and the scatter's variance; (0,) with no response
    shift: Floats  # (d, q): the effect of exact covariates

    @functools.cached_property
    def layout(self) -> "Layout":
        return Layout(self.means.shape[-2], self.means.shape[-1], *self.shift.shape[-2:])

    def joint(self) -> tuple[Floats, Floats]:
        """Each component's mean and covariance, with the response."""
        if not self.line.size:
            return self.means, self.covariances
        lift = np.vstack([np.eye(self.means.shape[1]), self.line[1:-1]])
        means, covariances = self.means @ lift.T, lift @ self.covariances @ lift.T
        means[:, -1] += self.line[0]
        covariances[:, -1, -1] += self.line[-1]
        return means, covariances

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of the whole law, with the response."""
        means, covariances = self.joint()
        gaps = means - self.weights @ means
        within = np.tensordot(self.weights, covariances, 1)
        return self.weights @ means, within + (gaps.T * self.weights) @ gaps

    def transformed(self, matrix: Floats) -> "Latent":
        """The law of `matrix` times the value, for a lower triangular matrix."""
        m = self.means.shape[1]
        block, line = matrix[:m, :m], self.line
        if line.size:
            scale = matrix[m, m]
            slopes = np.linalg.solve(block.T, matrix[m, :m] + scale * line[1:-1])
            line = np.concatenate([[scale * line[0]], slopes, [scale**2 * line[-1]]])
        covariances = block @ self.covariances @ block.T
        return Latent(self.weights, self.means @ block.T, covariances, line, matrix @ self.shift)

    def take(self, components: Ints) -> "Latent":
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
class Layout:
    n_components: int
    m: int
    d: int
    q: int

    @property
    def response(self) -> bool:
        return self.m < self.d

    @property
    def _component_size(self) -> int:
        return self.m * (self.m + 3) // 2

    @property
    def line_begin(self) -> int:
        return self.n_components * (1 + self._component_size) - 1

    @property
    def size(self) -> int:
        return self.line_begin + self.response * (self.m + 2) + self.d * self.q

    @property
    def sds(self) -> Ints:
        """Where θ holds standard deviations."""
        return _sd_positions(self)

    def native(self, covariates: Floats) -> _core.fit.LatentMixture:
        return _core.fit.LatentMixture(self.d, self.n_components, self.response, covariates)

    def _join(
        self, odds: Floats, means: Floats, shapes: Floats, line: Floats, shift: Floats
    ) -> Floats:
        components = np.concatenate([means, shapes[:, *triangle(self.m)]], axis=1)
        return np.concatenate([odds[1:], components.ravel(), line, shift.ravel()])

    def pack(self, latent: Latent) -> Floats:
        """θ, through Σ = U diag(σ)² Uᵀ."""
        shapes = latent.covariances.copy()
        for j in range(self.m):
            variance = np.maximum(shapes[:, j, j], 1e-14 * latent.covariances[:, j, j] + 1e-200)
            shapes[:, j, j] = np.sqrt(variance)
            if j + 1 < self.m:
                # Rounding in a singular matrix could make a correlation exceed one, and then grow.
                rest = np.maximum(np.einsum("kjj->kj", shapes)[:, j + 1 :], 0)
                bound = np.sqrt(variance[:, None] * rest)
                shapes[:, j + 1 :, j] = np.clip(shapes[:, j + 1 :, j], -bound, bound)
                below = shapes[:, j + 1 :, j] / variance[:, None]
                shapes[:, j + 1 :, j + 1 :] -= below[:, :, None] * shapes[:, None, j + 1 :, j]
                shapes[:, j + 1 :, j] = below
        line = latent.line.copy()
        line[-1:] = np.sqrt(line[-1:])
        odds = np.log(np.maximum(latent.weights, 1e-200))
        return self._join(odds - odds[0], latent.means, shapes, line, latent.shift)

    def start(self, latent: Latent, noise: Floats) -> tuple[Floats, Floats]:
        """θ to start a solver from, and its units. `noise` is a typical error variance, (d,)."""
        theta, m = self.pack(latent), self.m
        variances = theta[self.sds] ** 2
        spreads = np.sqrt(
            variances[: self.n_components * m].reshape(self.n_components, m) + noise[:m]
        )
        shapes = spreads[:, :, None] / spreads[:, None, :]
        np.einsum("kjj->kj", shapes)[:] = spreads
        overall, line = latent.weights @ spreads, np.empty(0)
        if self.response:
            residual = np.sqrt(variances[-1] + noise[m] + noise[:m] @ latent.line[1:-1] ** 2)
            between = latent.weights @ (latent.means - latent.weights @ latent.means) ** 2
            line = np.concatenate(
                [[residual], residual / np.sqrt(overall**2 + between), [residual]]
            )
            overall = np.append(overall, residual)
        shift = np.repeat(overall[:, None], self.q, axis=1)
        units = self._join(np.ones(self.n_components), spreads, shapes, line, shift)
        theta[self.sds] = np.maximum(theta[self.sds], _SMALLEST_START * units[self.sds])
        return theta, units

    def unpack(self, theta: Floats) -> Latent:
        phi = theta.copy()
        phi[self.sds] **= 2
        return self.from_squared(phi)

    def from_squared(self, phi: Floats) -> Latent:
        """From θ with variances in place of sds, which may have leading batch axes."""
        batch, count, m = phi.shape[:-1], self.n_components, self.m
        odds = np.concatenate([np.zeros((*batch, 1)), phi[..., : count - 1]], axis=-1)
        weights = np.exp(odds - odds.max(axis=-1, keepdims=True))
        components = phi[..., count - 1 : self.line_begin].reshape(
            *batch, count, self._component_size
        )
        if m == 1:
            covariances = components[..., 1:, None]
        else:
            shapes = np.zeros((*batch, count, m, m))
            shapes[..., *triangle(m)] = components[..., m:]
            variances = shapes[..., range(m), range(m)]
            shapes[..., range(m), range(m)] = 1
            covariances = (shapes * variances[..., None, :]) @ np.swapaxes(shapes, -1, -2)
        shift_begin = self.size - self.d * self.q
        return Latent(
            weights / weights.sum(axis=-1, keepdims=True),
            components[..., :m],
            covariances,
            phi[..., self.line_begin : shift_begin],
            phi[..., shift_begin:].reshape(*batch, self.d, self.q),
        )


@functools.cache
def _sd_positions(layout: Layout) -> Ints:
    m, count = layout.m, layout.n_components
    within = [m + j * (j + 3) // 2 for j in range(m)]
    positions = [count - 1 + k * layout._component_size + j for k in range(count) for j in within]
    return np.array(positions + [layout.line_begin + m + 1] * layout.response, dtype=np.intp)

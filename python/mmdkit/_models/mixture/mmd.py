"""The MMD objectives of a latent mixture: the closed form, and those that SGD draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ... import _core
from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._engine.mmd import simulated_objective
from ..._measurement.measurement import Measurement
from ..._measurement.nodes import Nodes, law_nodes
from ..._typing import Floats
from ...noise._quadrature import is_scale_mixture, mixed_columns
from .kernel import FitKernel
from .parameters import Mixture

_NOISE_DRAWS = 20_000  # behind the Hessian and the sandwich, where SGD draws the noise alone
_MOST_MIXED_COLUMNS = 8
_MOST_NODES = 1500  # whose pairs are all listed


@dataclass(frozen=True)
class MixtureMMD:
    coordinates: Coordinates
    mixture: Mixture  # the pilot
    kernel: FitKernel
    measurement: Measurement
    sample: Rows  # in the data's units
    weighted: bool = False  # whether rows count by their precision

    @cached_property
    def _typical_variances(self) -> tuple[Floats, Floats]:
        """(d,): of a component, and a floor on a row's, lest a few tiny error bars take over."""
        assert self.sample.noise is not None
        noise = np.sort(self.coordinates.noise_variances(self.sample.noise), axis=0)
        variances = np.einsum("kjj->kj", self.mixture.joint()[1]) + self.coordinates.floor
        typical = np.exp(self.mixture.weights @ np.log(variances + noise[0])) - noise[0]
        return typical, typical + noise[len(noise) // 10]

    def _precision_weights(self, noise: Floats) -> Floats:
        """For the location of a Gaussian of variance v under a kernel of variance h, a row's best
        weight is its curvature over the variance of its gradient. `noise` holds variances in z."""
        typical, least = self._typical_variances
        v, h = (
            np.maximum(typical + noise, least),
            np.exp(np.log(self.kernel.variances).mean(axis=0)),
        )
        capped = np.minimum(v, 10 * h)
        ratio = (h + 3 * capped) / (h + 2 * capped)
        located = slice(-1, None) if self.mixture.line.size else slice(None)
        heights = np.sqrt((1 + capped / h) * ratio).prod(axis=1)
        return np.asarray(heights * (ratio * h / v)[:, located].mean(axis=1))

    def prepare(self, rows: Rows) -> Rows:
        """Rows as the objectives take them."""
        rows = self.coordinates.apply(self.measurement.equalised(rows))
        if not self.weighted or rows.noise is None:
            return rows
        factors = self._precision_weights(self.coordinates.noise_variances(rows.noise))
        return replace(rows, weights=rows.weights * factors)

    @cached_property
    def _mixed(self) -> list[int]:
        return [] if self.sample.noise is None else mixed_columns(self.sample.noise)

    @property
    def _pooled(self) -> bool:
        return self.measurement.pool is not None

    def why_no_closed_form(self) -> str | None:
        if not self.kernel.gaussian:
            return "kernel must be Gaussian, or a sum of Gaussians, on all columns"
        noise = self.sample.noise
        if noise is None or not self._mixed:
            return None
        if not all(is_scale_mixture(noise.laws[j]) for j in self._mixed):
            return "noise must be Gaussian, Laplace or Student t"
        if len(self._mixed) > _MOST_MIXED_COLUMNS and not noise.bars.correlated:
            return f"at most {_MOST_MIXED_COLUMNS} columns may have independent non-Gaussian noise"
        if self._pooled and len(self._nodes) > _MOST_NODES:
            return "the error bars and the noise law together are too complex"
        return None

    def has_surrogate(self) -> bool:
        """Whether the closed form, with any noise law cut into bins, is near enough to the truth
        for a Hessian and a sandwich, and cheap enough."""
        noise, closed = self.sample.noise, self.why_no_closed_form() is None
        if noise is None or self._pooled:
            return closed and len(self._nodes) <= 200
        return self.kernel.gaussian and (
            len(self._mixed) <= 2 or (noise.bars.correlated and closed)
        )

    def exact_is_faster(self, n: int) -> bool:
        """Compares rough counts of nanoseconds."""
        shape, nodes = self.mixture.parametrisation, len(self._nodes)
        count, d, p = shape.n_components, shape.d, shape.size
        bumps = nodes * count
        pairs = bumps**2 / 2 if self._pooled else bumps * (count + 1) / 2
        self_rows = 8 if self._pooled else min(n, 300) if d <= 2 else n
        each = len(self.kernel.terms) * (2 + 0.3 * d**3)
        exact = each * ((20 + p) * (n * bumps + self_rows * pairs) + min(n, 20_000) * pairs)
        draws = 200 * n + p * max(_NOISE_DRAWS, 2 * n)
        return nodes == 1 or exact < draws * (each * count * (count + 3) / 2 + 20 * d)

    @property
    def _resolution(self) -> Floats:
        """(d,): in each raw column, the variance below which the kernel hardly sees an error."""
        return np.asarray(1 / ((1 / self.kernel.variances.min(axis=0)) @ self.coordinates.map**2))

    @property
    def _fineness(self) -> tuple[int, int]:
        most, budget = (6, 16) if self._pooled else (8, 36)
        return most, max(budget, 3 ** min(len(self._mixed), _MOST_MIXED_COLUMNS))

    @cached_property
    def _nodes(self) -> Nodes:
        d = len(self.coordinates.map)
        return self.measurement.nodes(self.sample.noise, d, *self._fineness, self._resolution)

    @cached_property
    def _pair_nodes(self) -> Nodes:
        if self._pooled:
            return self._nodes.differences()
        return law_nodes(
            self.sample.noise, len(self.coordinates.map), *self._fineness, difference=True
        )

    def exact_objective(self, rows: Rows, size: float) -> _core.fit.MixtureObjective:
        """For prepared rows, which may be one part of `size` observations."""
        d, roots = len(self.coordinates.map), None
        covariances = np.full((1, d, d), float(self._pooled))
        if rows.noise is not None and not self._pooled:
            bars = rows.noise.bars
            covariances = bars.covariances
            if self._nodes.biases.any():
                roots = bars.roots if bars.correlated else bars.values[:, :, None] * np.eye(d)
        blocks = _core.fit.RowBlocks(rows.values, rows.weights, covariances, roots)
        merged = (
            _merge_similar(covariances, rows.weights, self._resolution, size)
            if roots is None
            else None
        )
        return _core.fit.MixtureObjective(
            self.mixture.parametrisation.native(rows.covariates),
            blocks,
            merged or blocks,
            self.kernel.variances,
            self.kernel.heights,
            self._nodes.native(),
            self._pair_nodes.native(),
            self.coordinates.map,
        )

    def drawn_objective(
        self, model: _core.fit.Model, rows: Rows, seed: int
    ) -> _core.fit.StochasticObjective:
        """For prepared rows. It draws the true values and the noise."""
        kernel, noise = (
            _core.kernel.Kernel(self.kernel.terms),
            self.measurement.draws(rows, self.coordinates.map),
        )
        return simulated_objective(model, kernel, rows.values, rows.weights, noise, seed)

    def simulated_objective(self, rows: Rows, seed: int) -> _core.fit.StochasticObjective:
        """For prepared rows. Under a Gaussian kernel it integrates the true values out."""
        model, kernel = self.mixture.parametrisation.native(rows.covariates), self.kernel
        if not kernel.gaussian or rows.noise is None:
            return self.drawn_objective(model, rows, seed)
        rows = replace(rows, noise=rows.noise.tabulated(2**17 + 16 * len(rows)))
        noise, d = self.measurement.draws(rows, self.coordinates.map), len(self.coordinates.map)
        assert noise is not None
        blocks = _core.fit.RowBlocks(rows.values, rows.weights, np.zeros((1, d, d)), None)
        passes = max(_NOISE_DRAWS // len(rows), 2)
        return _core.fit.IntegratedObjective(
            model, blocks, kernel.variances, kernel.heights, noise, seed, passes
        )


def _merge_similar(
    covariances: Floats, weights: Floats, resolution: Floats, size: float
) -> _core.fit.RowBlocks | None:
    """Rows for the self term, with error covariances averaged in the cells of a grid.

    The error is of second order in the cell's width: a few percent of a standard error at most.
    """
    n, d, _ = covariances.shape
    if n == 1:
        return _core.fit.RowBlocks(np.zeros((1, d)), np.ones(1), covariances, None)
    width = 0.12 * size**-0.25
    totals = [covariances[:, j, j] / resolution[j] + 1 for j in range(d)]
    features = [np.log(total) for total in totals]
    for i, j in zip(*np.tril_indices(d, -1), strict=True):
        if covariances[:, i, j].any():
            features.append(
                covariances[:, i, j]
                / np.sqrt(totals[i] * totals[j] * resolution[i] * resolution[j])
            )
    cells, count = np.zeros(n, dtype=np.intp), 1
    for feature in features:
        steps = np.rint(feature / width).astype(np.intp)
        steps -= steps.min()
        cells, count = cells + count * steps, count * (int(steps.max()) + 1)
        if count > 20 * n:
            return None
    shares = np.asarray(np.bincount(cells, weights), dtype=float)
    used = np.flatnonzero(shares)
    sums = [np.bincount(cells, weights * entry)[used] for entry in covariances.reshape(n, -1).T]
    means = np.column_stack(sums) / shares[used, None]
    return _core.fit.RowBlocks(np.zeros((len(used), d)), shares[used], means, None)

"""Everything that is held fixed during a solve, and the objectives that it gives for any rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import _core
from .._fit.pairing import Pairing
from .._fit.rows import Rows
from .._fit.simulated import simulated_objective
from .._typing import Floats
from ..noise._quadrature import is_scale_mixture, mixed_columns
from .emphasis import Emphasis
from .frame import Frame
from .kernel import FitKernel
from .likelihood import row_blocks
from .nodes import Nodes, law_nodes, representatives, trend_nodes
from .state import Latent

_NOISE_DRAWS = 20_000  # behind the Hessian and the sandwich, where SGD draws the noise alone
_MOST_MIXED_COLUMNS = 8
_MOST_NODES = 1500  # whose pairs are all listed


@dataclass(frozen=True)
class Plan:
    frame: Frame
    latent: Latent  # the start
    kernel: FitKernel
    pairing: Pairing
    emphasis: Emphasis | None
    sample: Rows  # in the data's units

    def prepare(self, rows: Rows) -> tuple[Rows, Floats | None]:
        """Rows in the frame with the error bars that stay paired, and their emphasis."""
        rows = self.frame.apply(rows)
        if rows.noise is None:
            return rows, None
        noise = self.pairing.row_noise(rows.noise, rows.covariates)
        if self.emphasis is None:
            return replace(rows, noise=noise), None
        factors = self.emphasis(self.frame.noise_variances(noise))
        return replace(rows, noise=noise, weights=rows.weights * factors), factors

    def obstacle(self) -> str | None:
        """Why there is no closed form, if there is none."""
        if not self.kernel.gaussian:
            return "kernel must be Gaussian, or a sum of Gaussians, on all columns"
        noise = self.sample.noise
        mixed = [] if noise is None else mixed_columns(noise)
        if noise is None or not (mixed or self.pairing.trends):
            return None
        if not all(is_scale_mixture(noise.laws[j]) for j in mixed):
            return "noise must be Gaussian, Laplace or Student t"
        if len(mixed) > _MOST_MIXED_COLUMNS and not noise.bars.correlated:
            return f"at most {_MOST_MIXED_COLUMNS} columns may have independent non-Gaussian noise"
        sources = {trend.source for trend in self.pairing.trends}
        if len(sources) > 3 or (self.pairing.name != "paired" and len(self._nodes) > _MOST_NODES):
            return "the error bars and the noise law together are too complex"
        return None

    def has_surrogate(self) -> bool:
        """Whether the closed form, with any noise law cut into bins, is near enough to the truth
        for a Hessian and a sandwich, and cheap enough."""
        noise = self.sample.noise
        if noise is None or self.pairing.name != "paired":
            return self.obstacle() is None and len(self._nodes) <= 200
        columns = len(mixed_columns(noise))
        return self.kernel.gaussian and (
            columns <= 2 or (noise.bars.correlated and not self.obstacle())
        )

    def exact_is_faster(self, n: int) -> bool:
        """Compares rough counts of nanoseconds."""
        layout, nodes = self.latent.layout, self._nodes
        count, d, p = layout.n_components, layout.d, layout.size
        bumps = len(nodes) * (1 if self.pairing.trends else count)
        paired = self.pairing.name == "paired"
        pairs = len(nodes) * count * (count + 1) / 2 if paired else bumps**2 / 2
        self_rows = 8 if self.pairing.pooled else min(n, 300) if d <= 2 else n
        each = len(self.kernel.terms) * (2 + 0.3 * d**3)
        exact = each * ((20 + p) * (n * bumps + self_rows * pairs) + min(n, 20_000) * pairs)
        if not self.integrable:
            return exact < 3e5 * d * count**2 * max(n, 1000)
        draws = 200 * n + p * max(_NOISE_DRAWS, 2 * n)
        return exact < draws * (each * count * (count + 3) / 2 + 20 * d)

    @property
    def _cushion(self) -> Floats:
        """(d,): in each raw column, the variance below which the kernel hardly sees an error."""
        return np.asarray(1 / ((1 / self.kernel.variances.min(axis=0)) @ self.frame.map**2))

    def _law_nodes(self, difference: bool = False) -> Nodes:
        noise = self.sample.noise
        mixed = [] if noise is None else mixed_columns(noise)
        if self.pairing.name == "paired":
            most, budget = 8, max(36, 3 ** len(mixed))
        else:
            most, budget = 6, max(16, 3 ** len(mixed))
        return law_nodes(noise, len(self.frame.map), most, budget, difference)

    @cached_property
    def _nodes(self) -> Nodes:
        nodes, noise = self._law_nodes(), self.sample.noise
        if self.pairing.trends:
            narrowest = self.kernel.variances.min(axis=0)
            return trend_nodes(nodes, self.pairing.trends, self.latent, self.frame, narrowest)
        if noise is None or not self.pairing.pooled:
            return nodes
        count = int(np.clip(128 // len(nodes), 6, 24))
        return nodes.times(
            *representatives(noise.bars.covariances, self.sample.weights, self._cushion, count)
        )

    @cached_property
    def _pair_nodes(self) -> Nodes:
        paired = self.pairing.name == "paired"
        return self._law_nodes(difference=True) if paired else self._nodes.differences()

    def exact_objective(self, rows: Rows, size: float) -> _core.fit.MixtureObjective:
        """For prepared rows, which may be one part of `size` observations."""
        d, biased = len(self.frame.map), bool(self._nodes.biases.any())
        if self.pairing.pooled:
            covariances = np.ones((1, d, d))
        else:
            covariances = rows.noise.bars.covariances if rows.noise else np.zeros((1, d, d))
        blocks = row_blocks(rows, covariances, biased)
        return _core.fit.MixtureObjective(
            self.latent.layout.native(rows.covariates),
            blocks,
            (None if biased else _merge_similar(covariances, rows.weights, self._cushion, size))
            or blocks,
            self.kernel.variances,
            self.kernel.heights,
            self._nodes.native(),
            self._pair_nodes.native(),
            self.frame.map,
        )

    @property
    def integrable(self) -> bool:
        """Whether SGD can integrate the latent value out, and draw the noise alone."""
        return self.kernel.gaussian and self.sample.noise is not None and not self.pairing.trends

    def simulated_objective(self, rows: Rows, seed: int) -> _core.fit.StochasticObjective:
        """For prepared rows."""
        model, kernel = self.latent.layout.native(rows.covariates), self.kernel
        if self.integrable and rows.noise is not None:
            rows = replace(rows, noise=rows.noise.tabulated(2**17 + 16 * len(rows)))
        noise = self.pairing.native(rows, self.frame.map, self.latent.shift)
        if noise is None or not self.integrable:
            native = _core.kernel.Kernel(kernel.terms)
            return simulated_objective(model, native, rows.values, rows.weights, noise, seed)
        blocks = row_blocks(replace(rows, noise=None))
        passes = max(_NOISE_DRAWS // len(rows), 2)
        return _core.fit.IntegratedObjective(
            model, blocks, kernel.variances, kernel.heights, noise, seed, passes
        )


def _merge_similar(
    covariances: Floats, weights: Floats, cushion: Floats, size: float
) -> _core.fit.RowBlocks | None:
    """Rows for the self term, with error covariances averaged in the cells of a grid.

    The error is of second order in the cell's width: a few percent of a standard error at most.
    """
    n, d, _ = covariances.shape
    if n == 1:
        return _core.fit.RowBlocks(np.zeros((1, d)), np.ones(1), covariances, None)
    width = 0.12 * size**-0.25
    totals = [covariances[:, j, j] / cushion[j] + 1 for j in range(d)]
    features = [np.log(total) for total in totals]
    for i, j in zip(*np.tril_indices(d, -1), strict=True):
        if covariances[:, i, j].any():
            features.append(
                covariances[:, i, j] / np.sqrt(totals[i] * totals[j] * cushion[i] * cushion[j])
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

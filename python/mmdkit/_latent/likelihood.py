"""The density of noisy rows under a latent law, and posteriors of their true values."""

from dataclasses import dataclass

import numpy as np

from .. import _core
from .._fit.rows import Rows
from .._typing import Floats
from .frame import Frame
from .nodes import Nodes, law_nodes
from .state import Latent, Layout, triangle

# Gaussians that stand for a noise law, a column and in all.
ROUGH = (5, 16)
FINE = (64, 576)
_POSTERIOR_NUMBERS = 2**23


def row_blocks(
    rows: Rows, covariances: Floats | None = None, biased: bool = False
) -> _core.fit.RowBlocks:
    d = rows.values.shape[1]
    if covariances is None:
        covariances = rows.noise.bars.covariances if rows.noise else np.zeros((1, d, d))
    roots = None
    if biased and rows.noise:
        bars = rows.noise.bars
        roots = bars.roots if bars.correlated else bars.values[:, :, None] * np.eye(d)
    return _core.fit.RowBlocks(rows.values, rows.weights, covariances, roots)


class Likelihood:
    """For rows in a frame's coordinates, each with its own error bar."""

    def __init__(
        self, rows: Rows, frame: Frame, nodes: Nodes | tuple[int, int], floor: Floats | None = None
    ) -> None:
        self.rows, self.frame = rows, frame
        self.floor = frame.floor if floor is None else floor
        d = rows.values.shape[1]
        self.nodes = nodes if isinstance(nodes, Nodes) else law_nodes(rows.noise, d, *nodes)
        self._blocks = row_blocks(rows, biased=bool(self.nodes.biases.any()))
        self._natives: dict[Layout, _core.fit.MixtureLikelihood] = {}

    def native(self, layout: Layout) -> _core.fit.MixtureLikelihood:
        if layout not in self._natives:
            self._natives[layout] = _core.fit.MixtureLikelihood(
                layout.native(self.rows.covariates),
                self._blocks,
                self.floor,
                self.nodes.native(),
                self.frame.map,
            )
        return self._natives[layout]

    def log_density(self, latent: Latent) -> Floats:
        return self.native(latent.layout).posterior(latent.layout.pack(latent), False)[0]

    def scores(self, latent: Latent) -> Floats:
        """(n, K, ·): each component's posterior probability, then the gradients of the log density
        in its mean and in its covariance's triangle, an off-diagonal entry counted once."""
        return self.native(latent.layout).posterior(latent.layout.pack(latent), True)[1]


@dataclass(frozen=True)
class Posterior:
    means: Floats  # (n, d), in z and without the effect of exact covariates
    variances: Floats  # (n, d), in the data's units


def posterior(
    rows: Rows, frame: Frame, latent: Latent, nodes: Nodes | tuple[int, int]
) -> Posterior:
    """The true values' moments, by Tweedie's formulas: within a component, the mean moves by
    Σ ∇_μ log p, and the second moment about μ by 2 Σ (∇_Σ log p) Σ."""
    n, d = rows.values.shape
    centres, covariances = latent.joint()
    covariances = covariances + np.diag(frame.floor)
    lower, inverse = triangle(d), frame.inverse
    loadings = inverse @ covariances
    own = np.einsum("kij,ij->ki", loadings, inverse)
    squares = (
        loadings[:, :, lower[0]] * loadings[:, :, lower[1]] * np.where(lower[0] == lower[1], 2, 4)
    )

    means, variances = np.empty((n, d)), np.empty((n, d))
    step = max(_POSTERIOR_NUMBERS // (len(centres) * (d + 1) * (d + 2)), 1)
    for begin in range(0, n, step):
        part = np.arange(begin, min(begin + step, n))
        likelihood = Likelihood(rows.take(part), frame, nodes)
        nodes = likelihood.nodes
        scores = likelihood.scores(latent).transpose(1, 0, 2)
        shares, moves = scores[:, :, :1], scores[:, :, 1 : 1 + d] @ covariances
        means[part] = (shares * centres[:, None] + moves).sum(axis=0)
        gaps, moves = (centres[:, None] - means[part]) @ inverse.T, moves @ inverse.T
        changes = scores[:, :, 1 + d :] @ squares.transpose(0, 2, 1)
        variances[part] = (shares * (own[:, None] + gaps**2) + 2 * gaps * moves + changes).sum(
            axis=0
        )
    return Posterior(means, np.maximum(variances, 0))

"""The kernel of a fit, scaled to the structure that the search found."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from .._fit.robust import median
from .._fit.rows import Rows
from .._typing import Floats, Ints
from ..kernels import Gaussian, Kernel, Mapped, Sum
from ..kernels._base import Term, check_kernel
from .frame import Frame
from .state import Latent

# Bandwidths, in sds of a noisy component. A wide kernel is efficient and a narrow one robust.
# A mixture's ladder runs from one that resolves the most precise rows to one that sees the tails.
_NARROWEST, _WIDEST, _RUNG_RATIO = 0.6, 1.8, 5.0
# A regression needs only the rough shape of x, and a residual's outliers start near 4 sds.
_COVARIATE_WIDTH, _RESIDUAL_WIDTH = 1.5, 1.6
# Components whose widths are within this ratio share a kernel term.
_SAME_WIDTH = 2.5


@dataclass(frozen=True)
class FitKernel:
    """A kernel in a frame's coordinates."""

    terms: list[Term]
    public: Kernel  # the same, in the data's units

    @property
    def gaussian(self) -> bool:
        return all(t.profile == "Gaussian" and t.inverse_bandwidth.all() for t in self.terms)

    @property
    def variances(self) -> Floats:
        """(terms, d), for Gaussian terms."""
        return np.array([term.inverse_bandwidth**-2.0 for term in self.terms])

    @property
    def heights(self) -> Floats:
        """(terms,): each Gaussian term's weight times |H|^½."""
        return np.array([term.weight / term.inverse_bandwidth.prod() for term in self.terms])


def whitening(latent: Latent, rows: Rows, frame: Frame) -> Floats:
    """The lower triangular map after which a typical noisy component is about round.

    A response becomes its residual given the measured covariates.
    """
    covariances = latent.joint()[1] + np.diag(frame.floor)
    if rows.noise is not None:
        bars = rows.noise.bars
        root = frame.map * median(bars.sds) * rows.noise.sizes
        correlation = np.eye(len(root))
        if bars.correlated:
            sds = np.maximum(bars.sds, 1e-150)
            correlation = np.mean(bars.values / sds[:, :, None] / sds[:, None, :], axis=0)
        covariances += root @ correlation @ root.T
    # Each component has its say in the shape whatever its size, and the size is a geometric mean.
    sds = np.sqrt(np.einsum("kjj->kj", covariances))
    shape = np.tensordot(latent.weights, covariances / sds[:, :, None] / sds[:, None, :], 1)
    root = np.linalg.cholesky(shape + 1e-12 * np.eye(len(shape)))
    return np.asarray(np.tril(np.linalg.inv(root)) / np.exp(latent.weights @ np.log(sds)))


def _width_classes(log_sds: Floats, weights: Floats) -> list[list[int]]:
    classes: list[list[int]] = []
    for k in np.argsort(-weights):
        near = (
            c for c in classes if np.abs(log_sds[k] - log_sds[c[0]]).max() < np.log(_SAME_WIDTH)
        )
        if (home := next(near, None)) is None:
            classes.append([k])
        else:
            home.append(k)
    return classes


def _ladder(typical: Floats, precise: Floats) -> list[tuple[Floats, float]]:
    """Bandwidths and weights, from a component's sds in typical and in precise rows.

    A wider rung has a flatter gradient, so it takes a weight in proportion to its width.
    """
    low, high = _NARROWEST * precise, _WIDEST * typical
    ratio = np.exp(np.log(high / low).mean())
    steps = np.linspace(0, 1, min(int(np.log(ratio) / np.log(_RUNG_RATIO)), 2) + 2)
    weights = ratio**steps / np.sum(ratio**steps)
    return [
        (np.sqrt(len(low)) * low * (high / low) ** step, weight)
        for step, weight in zip(steps, weights, strict=True)
    ]


def default_kernel(latent: Latent, noises: list[Floats], frame: Frame) -> FitKernel:
    """Gaussian terms for each class of component widths.

    `noises` holds, for each component, the error variances of its rows.
    """
    d, variances = len(frame.map), np.einsum("kjj->kj", latent.joint()[1]) + frame.floor
    quantiles = np.array(
        [np.sort(noise, axis=0)[[len(noise) // 2, len(noise) // 10]] for noise in noises]
    )
    typical, precise = np.log(variances + quantiles.swapaxes(0, 1)) / 2
    classes = _width_classes(typical, latent.weights)
    terms = []
    for members in classes:
        shares = latent.weights[members] + 1e-12
        sds = [np.exp(shares @ logs[members] / shares.sum()) for logs in (typical, precise)]
        # No bandwidth is so narrow as to see the steps of rounded data.
        if latent.line.size:
            widths = [_COVARIATE_WIDTH * np.sqrt(d - 1)] * (d - 1) + [_RESIDUAL_WIDTH]
            rungs = [(np.maximum(sds[0] * widths, 4 * np.sqrt(frame.floor)), 1.0)]
        else:
            rungs = [(np.maximum(h, 1.5 * np.sqrt(frame.floor)), w) for h, w in _ladder(*sds)]
        terms += [Term("Gaussian", 1 / h, weight / len(classes)) for h, weight in rungs]

    tilted = np.tril(frame.map, -1).any()
    scale = np.ones(d) if tilted else np.diag(frame.map)
    parts = [Gaussian(np.squeeze(1 / (term.inverse_bandwidth * scale))) for term in terms]
    inner = parts[0] if len(parts) == 1 else Sum(parts, [term.weight for term in terms])
    return FitKernel(terms, Mapped(inner, frame.map) if tilted else inner)


@dataclass(frozen=True)
class UserKernel:
    """A user's kernel, on the columns that the model draws."""

    public: Kernel
    terms: list[Term]  # after `matrix`
    matrix: Floats

    @classmethod
    def read(
        cls, kernel: object, table: Floats, names: Sequence[Hashable] | None, drawn: Ints
    ) -> "UserKernel":
        """`table` holds all the user's columns, and the model draws those in `drawn`."""
        resolved, d = check_kernel("kernel", kernel), len(drawn)
        if not isinstance(resolved, Mapped):
            resolved = resolved._resolve([table], names)
            terms = resolved._terms(table.shape[1])
            terms = [
                term._replace(inverse_bandwidth=term.inverse_bandwidth[drawn]) for term in terms
            ]
            matrix = np.eye(d)
        else:
            matrix = np.array(resolved.matrix)
            if matrix.shape != (d, d) or np.triu(matrix, 1).any() or not np.diag(matrix).all():
                raise ValueError(
                    f"kernel: a Mapped kernel needs an invertible lower triangular {d} × {d} "
                    "matrix here, as in a fit's kernel_"
                )
            resolved = resolved._resolve([table[:, drawn]], None)
            terms = resolved.kernel._terms(d)
        if not np.sum([term.inverse_bandwidth for term in terms], axis=0).all():
            raise ValueError("kernel ignores a column that the fit must describe")
        return cls(resolved, terms, matrix)

    def scaled(self, scales: Floats) -> FitKernel:
        """In the coordinates `matrix` @ value / scales."""
        terms = [t._replace(inverse_bandwidth=t.inverse_bandwidth * scales) for t in self.terms]
        return FitKernel(terms, self.public)

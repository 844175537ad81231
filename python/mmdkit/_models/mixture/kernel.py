"""The kernel of a fit, scaled to the structure that the search found."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._typing import Floats, Ints
from ...kernels import Gaussian, Kernel, Mapped, Sum
from ...kernels._base import Term, check_kernel
from .parameters import Mixture

# Bandwidths, in sds of a noisy component. A wide kernel is efficient and a narrow one robust.
# A mixture's ladder runs from one that resolves the most precise rows to one that sees the tails.
_NARROWEST, _WIDEST, _RUNG_RATIO = 0.6, 1.8, 5.0
# A regression needs only the rough shape of x, and a residual's outliers start near 4 sds.
_COVARIATE_WIDTH, _RESIDUAL_WIDTH = 1.5, 1.6
# Components whose widths are within this ratio share a kernel term.
_SAME_WIDTH = 2.5
_VARIANCE_RATIO = 1.38  # of a single Gaussian's covariance entries, to maximum likelihood's


@dataclass(frozen=True)
class FitKernel:
    """A kernel in standardised coordinates."""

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


def whitening(mixture: Mixture, rows: Rows, coordinates: Coordinates) -> Floats:
    """The lower triangular map after which a typical noisy component is about round.

    A response becomes its residual given the measured covariates.
    """
    covariances = mixture.joint()[1] + np.diag(coordinates.floor)
    if rows.noise is not None:
        bars, to_z = rows.noise.bars, coordinates.map
        scales = np.abs(to_z).max(axis=0)
        plain = replace(coordinates, map=np.diag(scales), resolution=0 * scales)
        root, correlation = to_z * np.sqrt(plain.typical_noise(rows)) / scales, np.eye(len(to_z))
        if bars.correlated:
            sds = np.maximum(bars.sds, 1e-150)
            correlation = np.mean(bars.values / sds[:, :, None] / sds[:, None, :], axis=0)
        covariances += root @ correlation @ root.T
    # Each component has its say in the shape whatever its size, and the size is a geometric mean.
    sds = np.sqrt(np.einsum("kjj->kj", covariances))
    shape = np.tensordot(mixture.weights, covariances / sds[:, :, None] / sds[:, None, :], 1)
    root = np.linalg.cholesky(shape + 1e-12 * np.eye(len(shape)))
    return np.asarray(np.tril(np.linalg.inv(root)) / np.exp(mixture.weights @ np.log(sds)))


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


def default_kernel(mixture: Mixture, rows: Rows, coordinates: Coordinates) -> FitKernel:
    """Gaussian terms for each class of component widths."""
    d, variances = len(coordinates.map), np.einsum("kjj->kj", mixture.joint()[1])
    noise = least = coordinates.typical_noise(rows)
    if rows.noise is not None:
        ordered = np.sort(coordinates.noise_variances(rows.noise), axis=0)
        least = np.minimum(ordered[len(ordered) // 10] + coordinates.floor, noise)
    typical, precise = np.log(variances + noise) / 2, np.log(variances + least) / 2
    classes = _width_classes(typical, mixture.weights)
    terms = []
    for members in classes:
        shares = mixture.weights[members] + 1e-12
        sds = [np.exp(shares @ logs[members] / shares.sum()) for logs in (typical, precise)]
        # No bandwidth is so narrow as to see the steps of rounded data.
        if mixture.line.size:
            widths = [_COVARIATE_WIDTH * np.sqrt(d - 1)] * (d - 1) + [_RESIDUAL_WIDTH]
            ladder = [(np.maximum(sds[0] * widths, 4 * np.sqrt(coordinates.floor)), 1.0)]
        else:
            ladder = [
                (np.maximum(h, 1.5 * np.sqrt(coordinates.floor)), w) for h, w in _ladder(*sds)
            ]
        terms += [Term("Gaussian", 1 / h, weight / len(classes)) for h, weight in ladder]

    return _in_data_units(terms, coordinates)


def single_gaussian_kernel(coordinates: Coordinates, point: bool) -> FitKernel:
    """For one Gaussian, or an exact `point` mass, in coordinates where its rows are white.

    With γ = 1 / (1 + h²), a covariance's entries have (1 + γ² / (1 + 2γ))^(d/2 + 2) times the
    variance of maximum likelihood's, and the bandwidth h holds that ratio fixed.
    """
    d = len(coordinates.map)
    excess = _VARIANCE_RATIO ** (1 / (d / 2 + 2)) - 1
    bandwidth = 2.0 if point else np.sqrt(1 / (excess + np.sqrt(excess**2 + excess)) - 1)
    return _in_data_units([Term("Gaussian", np.full(d, 1 / bandwidth), 1.0)], coordinates)


def _in_data_units(terms: list[Term], coordinates: Coordinates) -> FitKernel:
    tilted = np.count_nonzero(coordinates.map) > len(coordinates.map)
    scale = 1.0 if tilted else np.diag(coordinates.map)
    parts = [Gaussian(np.squeeze(1 / (term.inverse_bandwidth * scale))) for term in terms]
    inner = parts[0] if len(parts) == 1 else Sum(parts, [term.weight for term in terms])
    return FitKernel(terms, Mapped(inner, coordinates.map) if tilted else inner)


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

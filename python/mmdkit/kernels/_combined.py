"""Kernels built from other kernels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.table import read_array
from .._storage import public
from .._typing import Floats
from ._base import Kernel, Part, Term, central_row, check_kernel


@public("mmdkit.kernels")
@dataclass(frozen=True)
class Sum(Kernel):
    """A weighted sum of kernels.

    Parameters
    ----------
    kernels : sequence of Kernel
    weights : sequence of float, optional
        Non-negative, and one each by default.

    Examples
    --------
    >>> narrow, wide = mk.kernels.Cauchy(1.0), mk.kernels.Cauchy(3.0)
    >>> mk.kernels.Sum([narrow, wide], [1, 2])([0], [3])
    array([[1.1]])
    """

    kernels: Any
    weights: Any = None

    def __post_init__(self) -> None:
        if not np.iterable(self.kernels):
            raise TypeError(f"kernels must be a list of kernels, not {self.kernels!r}")
        kernels = tuple(check_kernel("each of kernels", kernel) for kernel in self.kernels)
        given = self.weights is not None
        weights = read_array("weights", self.weights) if given else np.ones(len(kernels))
        if not kernels or weights.shape != (len(kernels),):
            raise ValueError(f"kernels lists {len(kernels)} but weights has shape {weights.shape}")
        if (weights < 0).any() or not weights.any():
            raise ValueError(f"weights must be non-negative and not all zero, not {weights}")
        object.__setattr__(self, "kernels", kernels)
        object.__setattr__(self, "weights", tuple(weights.tolist()))

    def _resolve(self, samples: Sequence[Floats], names: Sequence[Hashable] | None) -> "Sum":
        return Sum([kernel._resolve(samples, names) for kernel in self.kernels], self.weights)

    def _widened(self, factor: float) -> "Sum":
        return Sum([kernel._widened(factor) for kernel in self.kernels], self.weights)

    def _terms(self, d: int) -> list[Term]:
        return [
            term._replace(weight=weight * term.weight)
            for kernel, weight in zip(self.kernels, self.weights, strict=True)
            for term in kernel._terms(d)
            if weight > 0
        ]

    def _parts(self, d: int) -> list[Part]:
        return [
            Part(matrix, term._replace(weight=weight * term.weight))
            for kernel, weight in zip(self.kernels, self.weights, strict=True)
            for matrix, term in kernel._parts(d)
            if weight > 0
        ]


@public("mmdkit.kernels")
@dataclass(frozen=True)
class Mapped(Kernel):
    """``kernel(matrix @ x, matrix @ y)``: a kernel in other linear coordinates.

    Fits report their default kernel this way when it is tilted along a regression line or along
    correlated columns.

    Parameters
    ----------
    kernel : Kernel
        Acts on the q new coordinates.
    matrix : (q, d) array-like

    Examples
    --------
    >>> along_the_sum = mk.kernels.Mapped(mk.kernels.Cauchy(1.0), [[1, 1]])
    >>> along_the_sum([[0, 0]], [[1, -1], [1, 1]])
    array([[1. , 0.2]])
    """

    kernel: Kernel
    matrix: Any

    def __post_init__(self) -> None:
        check_kernel("kernel", self.kernel)
        matrix = read_array("matrix", self.matrix)
        if matrix.ndim != 2 or matrix.size == 0:
            raise ValueError(f"matrix has shape {matrix.shape}; it must be two-dimensional")
        object.__setattr__(self, "matrix", tuple(map(tuple, matrix.tolist())))

    def _matrix(self, d: int) -> Floats:
        matrix = np.array(self.matrix)
        if d != matrix.shape[1]:
            raise ValueError(f"kernel maps {matrix.shape[1]} column(s), but the data have {d}")
        return matrix

    def _map(self, samples: Sequence[Floats]) -> list[Floats]:
        """The samples in the inner kernel's coordinates, up to a common shift."""
        matrix = self._matrix(samples[0].shape[1])
        origin = central_row(samples[0])
        return [(sample - origin) @ matrix.T for sample in samples]

    def _resolve(self, samples: Sequence[Floats], names: Sequence[Hashable] | None) -> "Mapped":
        return Mapped(self.kernel._resolve(self._map(samples), None), self.matrix)

    def _widened(self, factor: float) -> "Mapped":
        return Mapped(self.kernel._widened(factor), self.matrix)

    def _terms(self, d: int) -> list[Term]:
        raise ValueError(
            "kernel: a Mapped kernel cannot be used here; apply its matrix to the data and "
            "pass its inner kernel"
        )

    def _parts(self, d: int) -> list[Part]:
        outer = self._matrix(d)
        return [
            Part(outer if inner is None else inner @ outer, term)
            for inner, term in self.kernel._parts(len(outer))
        ]

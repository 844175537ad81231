"""What every kernel offers, and how it is handed to the core."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._input import count_rows, read_two_samples
from .._storage import Stored, public
from .._typing import Data, Floats

MAX_GRAM_ENTRIES = 2**32


class Term(NamedTuple):
    """weight · profile(‖(x − y) ∘ inverse_bandwidth‖²)."""

    profile: str
    inverse_bandwidth: Floats  # (d,); zero for a column that the term ignores
    weight: float


class Part(NamedTuple):
    """A term on the coordinates ``rows @ matrix.T``, or on the rows themselves for None."""

    matrix: Floats | None
    term: Term


@public("mmdkit.kernels")
class Kernel(Stored, ABC):
    """The base class of all kernels. They are immutable, and in the units of the data.

    Examples
    --------
    >>> isinstance(mk.kernels.Gaussian(1.0), mk.kernels.Kernel)
    True
    """

    def __call__(self, x: Data, y: Data = None) -> Floats:
        """The Gram matrix, k(xᵢ, yⱼ).

        Parameters
        ----------
        x, y : (n,) or (n, d), and (m,) or (m, d) array-like
            `y` defaults to `x`. A ``"median"`` bandwidth comes from the rows given.

        Returns
        -------
        (n, m) ndarray

        Examples
        --------
        >>> mk.kernels.Cauchy(1.0)([0, 1], [0, 1, 3])
        array([[1. , 0.5, 0.1],
               [0.5, 1. , 0.2]])
        """
        n, m = count_rows(x), count_rows(x if y is None else y)
        if n * m > MAX_GRAM_ENTRIES:
            raise ValueError(
                f"x and y make a Gram matrix of {n:,} × {m:,}, over the limit of "
                f"{MAX_GRAM_ENTRIES:,} entries; mmd2, mmd_test and witness never store it"
            )
        first, second = read_two_samples(x, x if y is None else y)
        samples = [first.values, second.values]
        kernel = self._resolve(samples[:1] if y is None else samples, first.columns)
        (native,), (a, b) = embed([kernel], samples)
        return _core.gram.matrix(native, a, b)

    @abstractmethod
    def _resolve(self, samples: Sequence[Floats], names: Sequence[Hashable] | None) -> "Kernel":
        """This kernel for these data: `"median"` becomes a number and names become positions."""

    @abstractmethod
    def _terms(self, d: int) -> list[Term]:
        """The terms of a resolved kernel, on data with `d` columns."""

    @abstractmethod
    def _widened(self, factor: float) -> "Kernel":
        """A resolved kernel with every bandwidth multiplied."""

    def _native(self, d: int) -> _core.kernel.Kernel:
        return _core.kernel.Kernel(self._terms(d))

    def _parts(self, d: int) -> list[Part]:
        """Like `_terms`, for any resolved kernel, mapped ones included."""
        return [Part(None, term) for term in self._terms(d)]

    def _peak(self, d: int) -> float:
        """k(x, x), which is the kernel's largest value."""
        return sum(part.term.weight for part in self._parts(d))


def central_row(sample: Floats) -> Floats:
    """An origin among the rows, to subtract so that an offset costs no accuracy."""
    return np.asarray(np.median(np.asarray(sample[:: len(sample) // 64 + 1]), axis=0))


def embed(
    kernels: Sequence[Kernel], samples: Sequence[Floats]
) -> tuple[list[_core.kernel.Kernel], list[Floats]]:
    """Resolved kernels for the core, and the samples in the coordinates that those act on.

    Each distinct matrix of a mapped kernel gets its own run of columns.
    """
    d = samples[0].shape[1]
    parts = [kernel._parts(d) for kernel in kernels]

    def key(part: Part) -> bytes | None:
        return None if part.matrix is None else part.matrix.tobytes()

    matrices = {key(part): part.matrix for listed in parts for part in listed}
    if list(matrices) == [None]:
        return [_core.kernel.Kernel([p.term for p in listed]) for listed in parts], list(samples)

    def widen(part: Part) -> Term:
        runs = [
            part.term.inverse_bandwidth if at == key(part) else np.zeros(d if m is None else len(m))
            for at, m in matrices.items()
        ]
        return part.term._replace(inverse_bandwidth=np.concatenate(runs))

    origin = central_row(samples[0])
    mapped = [
        np.hstack([rows if m is None else (rows - origin) @ m.T for m in matrices.values()])
        for rows in samples
    ]
    return [_core.kernel.Kernel([widen(p) for p in listed]) for listed in parts], mapped


def check_kernel(name: str, kernel: object) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"{name} must be a kernel from mmdkit.kernels, such as Gaussian(1.0), not {kernel!r}"
        )
    return kernel

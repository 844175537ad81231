"""What every kernel offers, and how it is handed to the core."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .. import _core
from .._storage import Stored, public
from .._typing import Floats


class Term(NamedTuple):
    """weight · profile(‖(x − y) ∘ inverse_bandwidth‖²)."""

    profile: str
    inverse_bandwidth: Floats  # (d,); zero for a column that the term ignores
    weight: float


@public("mmdkit.kernels")
class Kernel(Stored, ABC):
    """The base class of all kernels."""

    @abstractmethod
    def _resolve(self, samples: Sequence[Floats], names: Sequence[Hashable] | None) -> "Kernel":
        """This kernel for these data: `"median"` becomes a number and names become positions."""

    @abstractmethod
    def _terms(self, d: int) -> list[Term]:
        """The terms of a resolved kernel, on data with `d` columns."""

    def _native(self, d: int) -> _core.kernel.Kernel:
        return _core.kernel.Kernel(self._terms(d))


def check_kernel(name: str, kernel: object) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"{name} must be a kernel from mmdkit.kernels, such as Gaussian(1.0), not {kernel!r}"
        )
    return kernel

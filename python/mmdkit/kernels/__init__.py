"""Kernels. Each is immutable, and callable: ``k(x, y)`` is the Gram matrix."""

from ._base import Kernel
from ._combined import Mapped, Sum
from ._radial import Cauchy, Gaussian, InverseMultiquadric, Laplace, Matern

__all__ = [
    "Cauchy",
    "Gaussian",
    "InverseMultiquadric",
    "Kernel",
    "Laplace",
    "Mapped",
    "Matern",
    "Sum",
]

"""Kernels that depend on r = ‖(x − y) / bandwidth‖ alone."""

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from .._input.table import read_array
from .._storage import public
from .._typing import Floats
from ._base import Kernel, Term
from ._median import median_distance


def _check_bandwidth(bandwidth: Any) -> float | tuple[float, ...] | str:
    expected = 'bandwidth must be a positive number, one for each column, or "median"'
    if isinstance(bandwidth, str):
        if bandwidth != "median":
            raise ValueError(f"{expected}, not {bandwidth!r}")
        return bandwidth
    if getattr(bandwidth, "unit", None) is not None:
        raise ValueError("bandwidth has a unit; give a bare number in the units of the data")
    values = read_array("bandwidth", bandwidth)
    if values.ndim > 1 or values.size == 0 or (values < np.finfo(float).tiny).any():
        raise ValueError(f"{expected}, not {bandwidth!r}")
    return tuple(values.tolist()) if values.ndim else float(values)


def _check_columns(columns: Any) -> tuple[int | str, ...] | None:
    if columns is None:
        return None
    listed = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
    valid = all(isinstance(c, numbers.Integral | str) and not isinstance(c, bool) for c in listed)
    if not listed or not valid or len(set(listed)) < len(listed):
        raise ValueError(f"columns must list distinct positions or names, not {columns!r}")
    return tuple(str(c) if isinstance(c, str) else int(c) for c in listed)


@dataclass(frozen=True, repr=False)
class Radial(Kernel):
    """A kernel whose profile, named after its class, is defined in the core."""

    bandwidth: Any = "median"
    _: KW_ONLY
    columns: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bandwidth", _check_bandwidth(self.bandwidth))
        object.__setattr__(self, "columns", _check_columns(self.columns))

    def __repr__(self) -> str:
        options = [f"{key}={value!r}" for key, value in vars(self).items() if value is not None]
        return f"{type(self).__name__}({', '.join(options)})"

    @property
    def _profile(self) -> str:
        return type(self).__name__

    def _positions(self, d: int, names: Sequence[Hashable] | None = None) -> list[int]:
        positions = []
        for column in range(d) if self.columns is None else self.columns:
            if isinstance(column, str) and names is not None and column in names:
                positions.append(names.index(column))
            elif isinstance(column, int) and -d <= column < d:
                positions.append(column % d)
            else:
                have = f"{d} column(s)" if names is None else f"columns {list(names)}"
                raise ValueError(f"kernel uses column {column!r}, but the data have {have}")
        if isinstance(self.bandwidth, tuple) and len(self.bandwidth) != len(positions):
            raise ValueError(
                f"kernel has {len(self.bandwidth)} bandwidths for {len(positions)} column(s)"
            )
        return positions

    def _resolve(self, samples: Sequence[Floats], names: Sequence[Hashable] | None) -> Self:
        positions = self._positions(samples[0].shape[1], names)
        columns = None if self.columns is None else positions
        if self.bandwidth != "median":
            return replace(self, columns=columns)
        used = samples if columns is None else [sample[:, columns] for sample in samples]
        return replace(self, bandwidth=median_distance(used), columns=columns)

    def _terms(self, d: int) -> list[Term]:
        inverse = np.zeros(d)
        inverse[self._positions(d)] = 1 / np.asarray(self.bandwidth)
        return [Term(self._profile, inverse, 1.0)]


@public("mmdkit.kernels")
class Gaussian(Radial):
    """exp(−r²/2), with r = ‖(x − y) / bandwidth‖."""


@public("mmdkit.kernels")
class Laplace(Radial):
    """exp(−r), with r = ‖(x − y) / bandwidth‖."""


@public("mmdkit.kernels")
@dataclass(frozen=True, repr=False)
class Matern(Radial):
    """(1 + s) exp(−s) with s = √3 r for nu = 1.5; (1 + s + s²/3) exp(−s) with s = √5 r for 2.5."""

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (1.5, 2.5):
            raise ValueError(f"nu must be 1.5 or 2.5, not {self.nu!r}; Laplace is nu = 0.5")

    @property
    def _profile(self) -> str:
        return "Matern32" if self.nu == 1.5 else "Matern52"


@public("mmdkit.kernels")
class Cauchy(Radial):
    """1 / (1 + r²), with r = ‖(x − y) / bandwidth‖."""


@public("mmdkit.kernels")
class InverseMultiquadric(Radial):
    """(1 + r²)^(−1/2), with r = ‖(x − y) / bandwidth‖."""

"""Kernels that depend on r = ‖(x − y) / bandwidth‖ alone."""

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._input.table import read_array
from .._storage import public
from .._typing import Data, Floats
from ._base import Kernel, Term
from ._median import median_distance


def _plain(values: Floats) -> float | tuple[float, ...]:
    return tuple(values.tolist()) if values.ndim else float(values)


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
    return _plain(values)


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
        if len(set(positions)) < len(positions):
            raise ValueError(f"kernel lists one column twice in {list(self.columns)}")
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

    def _widened(self, factor: float) -> Self:
        return replace(self, bandwidth=factor * np.asarray(self.bandwidth))

    def _terms(self, d: int) -> list[Term]:
        inverse = np.zeros(d)
        inverse[self._positions(d)] = 1 / np.asarray(self.bandwidth)
        return [Term(self._profile, inverse, 1.0)]


@public("mmdkit.kernels")
@dataclass(frozen=True, repr=False)
class Gaussian(Radial):
    """exp(−r²/2), with r = ‖(x − y) / bandwidth‖.

    Parameters
    ----------
    bandwidth : float, sequence of float or "median"
        One number, one for each column used, or the median non-zero distance in the data.
    columns : sequence of int or str, optional
        The columns to use, by position or by name. All by default.
    amplitude : float or sequence of float, default 1
        The kernel is a product over columns, and this multiplies each column's factor.
        `smoothed` sets it.

    Examples
    --------
    >>> mk.kernels.Gaussian(2.0)([0], [0, 2]).round(4)
    array([[1.    , 0.6065]])
    """

    amplitude: Any = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        values = read_array("amplitude", self.amplitude)
        if values.shape not in ((), np.shape(self.bandwidth)) or (values <= 0).any():
            raise ValueError(
                "amplitude must be a positive number, or one for each bandwidth, "
                f"not {self.amplitude!r}"
            )
        object.__setattr__(self, "amplitude", _plain(values))

    def __repr__(self) -> str:
        return super().__repr__().replace(", amplitude=1.0)", ")")

    def smoothed(self, sd: Data) -> "Gaussian":
        """The kernel E k(x + e, y + e′), for independent Gaussian errors e and e′.

        The MMD of two clean samples under it is their convMMD under this kernel. In each column
        the bandwidth h widens to √(h² + 2 sd²), and the amplitude falls by the same ratio.

        Parameters
        ----------
        sd : float or sequence of float
            The errors' standard deviation, or one for each column that the kernel uses.

        Returns
        -------
        Gaussian

        Examples
        --------
        >>> wider = mk.kernels.Gaussian(1.0).smoothed(2.0)
        >>> round(wider.bandwidth, 4), round(wider.amplitude, 4)
        (3.0, 0.3333)
        """
        if self.bandwidth == "median":
            raise ValueError('smoothed needs a bandwidth that is a number, not "median"')
        sds = read_array("sd", sd)
        sizes = {np.size(v) for v in (self.bandwidth, self.columns, sds) if np.ndim(v)}
        if sds.ndim > 1 or len(sizes) > 1 or 0 in sizes or (sds < 0).any():
            raise ValueError(
                f"sd must be a non-negative number, or one for each column of {self}, not {sd!r}"
            )
        wider = np.hypot(self.bandwidth, np.sqrt(2) * sds)
        ratio = np.asarray(self.bandwidth) / wider
        return replace(self, bandwidth=wider, amplitude=self.amplitude * ratio)

    def _terms(self, d: int) -> list[Term]:
        (term,) = super()._terms(d)
        amplitudes = np.broadcast_to(self.amplitude, len(self._positions(d)))
        return [term._replace(weight=float(amplitudes.prod()))]


@public("mmdkit.kernels")
class Laplace(Radial):
    """exp(−r), with r = ‖(x − y) / bandwidth‖.

    Parameters
    ----------
    bandwidth : float, sequence of float or "median"
        One number, one for each column used, or the median non-zero distance in the data.
    columns : sequence of int or str, optional
        The columns to use, by position or by name. All by default.

    Examples
    --------
    >>> mk.kernels.Laplace(2.0)([0], [0, 2]).round(4)
    array([[1.    , 0.3679]])
    """


@public("mmdkit.kernels")
@dataclass(frozen=True, repr=False)
class Matern(Radial):
    """The Matérn kernel of r = ‖(x − y) / bandwidth‖.

    (1 + s) exp(−s) with s = √3 r for nu = 1.5; (1 + s + s²/3) exp(−s) with s = √5 r for 2.5.

    Parameters
    ----------
    bandwidth : float, sequence of float or "median"
        One number, one for each column used, or the median non-zero distance in the data.
    nu : {1.5, 2.5}, default 1.5
    columns : sequence of int or str, optional
        The columns to use, by position or by name. All by default.

    Examples
    --------
    >>> mk.kernels.Matern(2.0, nu=1.5)([0], [0, 2]).round(4)
    array([[1.    , 0.4834]])
    """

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
    """1 / (1 + r²), with r = ‖(x − y) / bandwidth‖.

    Parameters
    ----------
    bandwidth : float, sequence of float or "median"
        One number, one for each column used, or the median non-zero distance in the data.
    columns : sequence of int or str, optional
        The columns to use, by position or by name. All by default.

    Examples
    --------
    >>> mk.kernels.Cauchy(3.0)([0], [0, 2]).round(4)
    array([[1.    , 0.6923]])
    """


@public("mmdkit.kernels")
class InverseMultiquadric(Radial):
    """(1 + r²)^(−1/2), with r = ‖(x − y) / bandwidth‖.

    Parameters
    ----------
    bandwidth : float, sequence of float or "median"
        One number, one for each column used, or the median non-zero distance in the data.
    columns : sequence of int or str, optional
        The columns to use, by position or by name. All by default.

    Examples
    --------
    >>> mk.kernels.InverseMultiquadric(2.0)([0], [0, 2]).round(4)
    array([[1.    , 0.7071]])
    """

"""The kernels that a test chooses among, and their labels."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._typing import Floats
from ..kernels import Gaussian, Kernel
from ..kernels._base import check_kernel
from ..kernels._median import typical_distances
from ..kernels._radial import Radial
from .backlog import Schema

# Bandwidths come from this many rows of each sample.
PILOT_ROWS = 128


def _check_kernel_count(name: str, count: int) -> None:
    if not 0 < count <= _core.stream.MAX_KERNELS:
        raise ValueError(
            f"{name} gives {count:,} kernels, but there must be from 1 to "
            f"{_core.stream.MAX_KERNELS:,}; one kernel can cover several columns (columns=)"
        )


def check_kernels(name: str, kernels: Any) -> tuple[Kernel, ...]:
    """One kernel, or a list of them."""
    if isinstance(kernels, str) or not np.iterable(kernels):
        return (check_kernel(name, kernels),)
    listed = tuple(check_kernel(f"each of {name}", kernel) for kernel in kernels)
    _check_kernel_count(name, len(listed))
    return listed


def resolve(
    kernels: Sequence[Kernel], x: Floats, y: Floats, columns: Sequence[Hashable] | None
) -> tuple[Kernel, ...]:
    pilot = [x[:PILOT_ROWS], y[:PILOT_ROWS]]
    return tuple(kernel._resolve(pilot, columns) for kernel in kernels)


def check_fit(kernels: Sequence[Kernel], schema: Schema) -> None:
    """Refuse kernels that do not fit a stream's columns, before it has rows to resolve them on."""
    row = np.zeros((1, schema["d"]))
    for kernel in resolve(kernels, row, row, schema["columns"]):
        kernel._terms(schema["d"])


def column_kernels(d: int) -> list[Kernel]:
    _check_kernel_count('kernels="columns"', d)
    return [Gaussian(columns=j) for j in range(d)]


def column_spreads(pooled: Floats) -> Floats:
    """Each column's median non-zero distance from its middle value; zero if it is constant."""
    deviations = np.sort(np.abs(pooled - np.sort(pooled, axis=0)[len(pooled) // 2]), axis=0)
    zeros = (deviations == 0).sum(axis=0)
    middle = np.minimum((zeros + len(pooled)) // 2, len(pooled) - 1)
    return np.asarray(deviations[middle, np.arange(pooled.shape[1])])


def _ladder(pooled: Floats, rarest: float) -> Floats:
    """Halvings of twice the median distance, while the mean of k² stays above `rarest`."""
    distances = np.sort(typical_distances([pooled]))
    middle = distances.size // 2
    bandwidths = [distances[middle] + distances[~middle]]
    while len(bandwidths) < 16:
        narrower = bandwidths[-1] / 2
        near = distances[: np.searchsorted(distances, 4 * narrower)]
        if np.exp(-np.square(near / narrower)).sum() < rarest * distances.size:
            break
        bandwidths.append(narrower)
    return np.array(bandwidths[::-1])


def default_kernels(x: Floats, y: Floats, pairs: float) -> tuple[Kernel, ...]:
    """Gaussians from wide down to the narrowest that `pairs` pairs of rows can still inform.

    If the columns differ in scale, a second ladder follows each column's own.
    """
    pooled = np.concatenate([x[:PILOT_ROWS], y[:PILOT_ROWS]])
    rarest = float(np.clip(5 / pairs, 5e-4, 0.05))
    spreads = column_spreads(pooled)
    unit = spreads.max() or 1.0
    kernels = [Gaussian(unit * bandwidth) for bandwidth in _ladder(pooled / unit, rarest)]
    spreads = np.where(spreads > 0, spreads, unit)
    if spreads.min() < unit / 3:
        kernels += [Gaussian(spreads * width) for width in _ladder(pooled / spreads, rarest)]
    return tuple(kernels)


def _describe(kernel: Kernel) -> str:
    if not isinstance(kernel, Radial):
        return type(kernel).__name__
    widths = np.atleast_1d(kernel.bandwidth)
    shown = [f"{width:.3g}" for width in widths[:3]] + ["…"] * (len(widths) > 3)
    return f"{type(kernel).__name__}({', '.join(shown)})"


def label_kernels(kernels: Sequence[Kernel], columns: Sequence[Hashable] | None) -> tuple[str, ...]:
    """Distinct short labels: the names of a kernel's columns, or its family and bandwidth."""

    def names(kernel: Kernel) -> str:
        used = getattr(kernel, "columns", None) or ()
        return ", ".join(str(columns[j]) if columns else f"column {j}" for j in used)

    labels = [names(kernel) or _describe(kernel) for kernel in kernels]
    counts = Counter(labels)
    labels = [
        f"{label}: {_describe(kernel)}" if counts[label] > 1 and names(kernel) else label
        for label, kernel in zip(labels, kernels, strict=True)
    ]
    counts = Counter(labels)
    return tuple(f"{label} [{i}]" if counts[label] > 1 else label for i, label in enumerate(labels))

"""The MMD of two laws.

A kernel k(|x − y|) is a signed mixture of triangles max(s − |x − y|, 0), with density k″(s). Under
one triangle the squared MMD is ∫ (g(x + s) − g(x))² dx, where g = F − G. That holds for atoms and
densities alike, whether they are far narrower or far wider than the kernel.
"""

import numpy as np

from .. import _core
from .._typing import Floats
from ..kernels import Kernel
from ..kernels._base import check_kernel
from ._gap import cdf_gap, widths_of
from ._law import Law
from ._read import centred

_OCTAVES = 2.0 ** np.arange(-500, 500)
_STEPS_AN_OCTAVE = 64  # k is linear between them, which is off by 2e-5 of its drop


def resolve(kernel: Kernel, p: Law, q: Law) -> Kernel:
    """A median bandwidth is that of evenly spaced quantiles of both laws."""
    levels = (np.arange(256) + 0.5) / 256
    samples = [law.quantiles(levels)[:, None] for law in (p, q)]
    return check_kernel("kernel", kernel)._resolve(samples, None)


def _drop(kernel: Kernel, distances: Floats) -> Floats:
    """k(0) − k(s) at rising s; as a power of s where that subtraction would lose it."""
    peak = kernel._peak(1)
    start = float(_OCTAVES[np.argmax(peak - kernel([0.0], _OCTAVES)[0] > 1e-7 * peak)])
    first, second = peak - kernel([0.0], [start, 2 * start])[0]
    power = first * (distances / start) ** np.log2(second / first)
    return np.asarray(np.where(distances < start, power, peak - kernel([0.0], distances)[0]))


def _shifts(kernel: Kernel, knots: Floats, gap: Floats) -> Floats:
    """From far below the scale of both the kernel and the gap, to where either has ended."""
    left = kernel([0.0], _OCTAVES)[0] / kernel._peak(1)
    # The narrowest stretch that holds a twentieth of the gap's variation, or a step and the next.
    varied = np.cumsum(np.abs(np.diff(gap, prepend=0)))
    ends = np.searchsorted(varied, varied + varied[-1] / 20)
    valid = ends < len(varied)
    span = float(knots[-1] - knots[0])
    narrowest = float((knots[ends[valid]] - knots[valid]).min(initial=span))
    half, spent = (float(_OCTAVES[np.argmax(left < share)]) for share in (0.5, 1e-10))
    low = 1e-3 * max(min(half, narrowest), 1e-140)
    high = max(min(spent, span), 2 * low)
    return np.geomspace(low, high, int(_STEPS_AN_OCTAVE * np.log2(high / low)) + 2)


@np.errstate(all="ignore")
def mmd(p: Law, q: Law, kernel: Kernel) -> float:
    """`kernel` is resolved."""
    p, q, _ = centred(p, q)
    knots = np.union1d(p.knots, q.knots)
    starts, ends = cdf_gap(p, q, knots[:-1]), cdf_gap(p, q, knots[1:], knots[:-1])
    if not (starts.any() or ends.any()):
        return 0.0
    shifts = _shifts(kernel, knots, np.append(starts, 0))
    slopes = np.diff(_drop(kernel, shifts), prepend=0) / np.diff(shifts, prepend=0)
    energies = _core.distances.shift_energies(widths_of(knots), starts, ends, shifts)
    return float(np.sqrt(max(float(slopes @ np.diff(energies, prepend=0)), 0)))

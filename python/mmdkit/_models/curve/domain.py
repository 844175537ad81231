"""Keeps nodes where the curve is defined.

Noise puts some outside its domain, as at x < 0 for a power law. Such a node takes the value at the
domain's edge, so that the likelihood stays continuous as nodes move.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._data.coordinates import FAR
from ..._typing import Bools, Floats
from .function import CurveFunction

# An edge is found to this many bits, so that differences across it stay smooth. For a few points,
# one call tries many places.
_BITS, _BITS_A_CALL, _FEW = 40, 8, 4
_PROBES = 2.0 ** np.arange(-2, 8)  # where edges are looked for, in spreads from the middle


def _last_defined(curve: CurveFunction, params: Floats, inner: Floats, outer: Floats) -> Floats:
    """On the way from each inner point to its outer one."""
    copies = np.arange(len(inner))
    if inner.shape[1] == 1:  # all those on one side share an edge
        _, some, copies = np.unique((outer > inner)[:, 0], return_index=True, return_inverse=True)
        inner, outer = inner[some], outer[some]
    bits = _BITS_A_CALL if len(inner) <= _FEW else 1
    step, marks = outer - inner, np.arange(1, 2**bits)[:, None, None]
    for _ in range(_BITS // bits):
        step = step / 2**bits
        tried = curve.raw(params, (inner + marks * step).reshape(-1, inner.shape[1]))
        passed = np.cumprod(~np.isnan(tried.reshape(len(marks), -1)), axis=0).sum(axis=0)
        inner = inner + passed[:, None] * step
    return inner[copies]


@dataclass(frozen=True)
class Domain:
    noisy: Bools  # (p,)
    middle: Floats  # (p,): of X
    # (2, p): the edges that do not depend on the parameters, if any. They save a search each time.
    box: Floats | None

    @classmethod
    def find(cls, curve: CurveFunction, noisy: Bools, middle: Floats, spreads: Floats) -> Self:
        """It probes beside the start, since a whole power is defined where no other is."""
        axes = np.eye(len(noisy))[noisy] * spreads[:, None]
        rays, edges = np.vstack([-axes, axes]), []
        probes = middle + _PROBES[:, None, None] * rays
        for shift in (0.013, 0.029) if rays.size else ():
            params = curve.near_start(shift)
            outside = np.isnan(curve.raw(params, probes.reshape(-1, len(noisy))))
            outside = outside.reshape(probes.shape[:2])
            if not outside.any() or np.isnan(curve.raw(params, middle[None])):
                return cls(noisy, middle, None)
            outer = probes[outside.argmax(axis=0), np.arange(len(rays))]
            found = _last_defined(curve, params, middle + 0 * rays, outer)
            edges.append(np.where(outside.any(axis=0), found[rays != 0], np.nan))
        box = np.full((2, len(noisy)), [[-np.inf], [np.inf]])
        if edges:
            fixed = (edges[0] == edges[1]).reshape(2, -1)
            box[:, noisy] = np.where(fixed, edges[0].reshape(2, -1), box[:, noisy])
        return cls(noisy, middle, box if np.isfinite(box).any() else None)

    def values(self, curve: CurveFunction, params: Floats, X: Floats, scale: float) -> Floats:
        """The curve at nodes, over `scale`."""
        X = X if self.box is None else np.clip(X, *self.box)
        with np.errstate(over="ignore"):
            values = curve.raw(params, X) * (1 / scale)
            ordinary = values @ values < FAR**2  # as no NaN is
        if not ordinary:
            outside = np.isnan(values)
            if outside.any():
                inner = np.where(self.noisy, self.middle, X[outside])
                for i in np.flatnonzero(np.isnan(curve.raw(params, inner)))[:1]:
                    raise curve.undefined(params, inner[i])
                found = curve.raw(params, _last_defined(curve, params, inner, X[outside]))
                values[outside] = np.clip(found, -FAR * scale, FAR * scale) / scale
            values = np.clip(values, -FAR, FAR)
        return values

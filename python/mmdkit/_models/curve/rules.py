"""Rules that split a standard normal vector into narrow Gaussians; see cpp/curve/quadrature.hpp."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special
from scipy.stats import qmc

from ..._typing import Floats

# From node to node, in sds. A node's variance is half the square of this, so the first rule is one
# node, and the ripple between neighbours is 1e-4.
_STEPS = (2**0.5, 1.0, 0.6, 0.3, 0.15, 0.075, 0.0375)
_REACH = 4.6  # in sds
_MOST_LINES = 32


class Rule(NamedTuple):
    step: float
    along: Floats  # (nodes,): log weights
    across: Floats  # (lines,): log weights
    middles: Floats  # (lines, m)

    @property
    def size(self) -> int:
        return len(self.across) * (len(self.along) + 2)


def _across(d: int, count: int) -> tuple[Floats, Floats]:
    """Gauss–Hermite nodes, or where those are too many quasi-random ones with exact moments."""
    if count**d <= _MOST_LINES:
        nodes, weights = hermegauss(count)
        picks = np.array(list(np.ndindex(*[count] * d)), dtype=np.intp)
        return special.log_softmax(np.log(weights[picks]).sum(axis=1)), nodes[picks]
    half = special.ndtri(qmc.Sobol(d, seed=0).random(_MOST_LINES // 2))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.full(_MOST_LINES, -np.log(_MOST_LINES)), np.vstack([half, -half])


@functools.cache
def rules(m: int) -> tuple[Rule, ...]:
    """Ever finer ones, for m noisy covariates. Lines run along the curve's gradient, so that few
    are needed across it."""
    found = []
    for level, step in enumerate(_STEPS[: 1 if m == 0 else None if m == 1 else 4]):
        sd = np.sqrt(1 - step**2 / 2) if level else 0.0
        count = round(_REACH * sd / step)
        nodes = np.arange(-count, count + 1) * step / (sd or 1)
        across, middles = _across(max(m - 1, 0), 2 + level)
        middles = np.hstack([np.zeros((len(across), min(m, 1))), middles])
        found.append(Rule(step, special.log_softmax(-(nodes**2) / 2), across, middles))
    return tuple(found)


def turns(gradients: Floats) -> Floats:
    """(n, m, m): reflections whose first columns lie along these gradients, (n, m)."""
    n, m = gradients.shape
    if m < 2:
        return np.ones((n, m, m))
    normals = gradients / (np.abs(gradients).max(axis=1, keepdims=True) + 1e-300)
    normals[:, 0] += np.copysign(np.linalg.norm(normals, axis=1) + 1e-20, normals[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.asarray(np.eye(m) - 2 * normals[:, :, None] * normals[:, None, :])

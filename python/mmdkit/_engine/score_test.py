"""The score test, with the outer product of the rows' scores for their information."""

import numpy as np
from scipy import special

from .._typing import Floats

# A direction whose scores are this much smaller than the others' is lost in their rounding.
_FLAT = 1e-7


def _basis(scores: Floats) -> Floats:
    """Orthonormal columns with the same span."""
    axes, singular, _ = np.linalg.svd(scores / (np.abs(scores).max(axis=0) + 1e-300), False)
    return np.asarray(axes[:, singular > _FLAT * singular.max(initial=0)])


def score_test(added: Floats, fitted: Floats, counts: Floats) -> float:
    """The p-value of some `added` parameters being zero, at the summit in the `fitted` ones. Both
    are scores, (n, parameters), of rows that stand for `counts` observations."""
    roots = np.sqrt(counts)
    fitted, added = _basis(fitted * roots[:, None]), added * roots[:, None]
    pulls = roots @ _basis(added - fitted @ (fitted.T @ added))
    return float(special.chdtrc(max(len(pulls), 1), pulls @ pulls))

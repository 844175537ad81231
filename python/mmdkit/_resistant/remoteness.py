"""How far rows are from the bulk of the covariates. Rows are equally weighted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.coordinates import clip_far
from .._typing import Bools, Floats
from .scale import centre_and_scale, median
from .scatter import robust_scatter

_ROWS_A_COLUMN = 10  # with fewer, a robust covariance makes remote rows of its own


def mostly_tied(X: Floats) -> Bools:
    """The columns whose MAD says little, since 40% or more of their values equal the median."""
    return np.asarray((median(X) == X).mean(axis=0) >= 0.4)


@dataclass(frozen=True)
class Remoteness:
    """In the columns that vary in most rows, so that a rare dummy makes no row remote."""

    columns: Bools
    centre: Floats
    whitening: Floats

    @classmethod
    def around(cls, X: Floats) -> Self:
        columns = ~mostly_tied(X)
        if not columns.any():
            return cls(columns, np.empty(0), np.empty((0, 0)))
        floor = (0.01 * centre_and_scale(X[:, columns])[1]) ** 2
        centre, covariance = robust_scatter(X[:, columns], floor)
        return cls(columns, centre, np.linalg.inv(np.linalg.cholesky(covariance)).T)

    def distance(self, X: Floats) -> Floats:
        """Mahalanobis's, under a high-breakdown mean and covariance."""
        z = clip_far((X[:, self.columns] - self.centre) @ self.whitening)
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", z, z)))

    def reliable(self, n: int) -> bool:
        """Whether the n rows behind it were enough."""
        return n >= _ROWS_A_COLUMN * max(len(self.centre), 1)

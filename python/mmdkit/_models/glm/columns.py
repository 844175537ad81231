"""The columns that a regression's coefficients multiply."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._data.coordinates import clip_far
from ..._resistant.design import whiten
from ..._typing import Bools, Floats


@dataclass(frozen=True)
class Columns:
    """constant + (X − centre) @ basis: k uncorrelated columns, of which one may be an intercept."""

    centre: Floats  # (p,); zero without an intercept
    basis: Floats  # (p, k)
    constant: Floats  # (k,): one at the intercept, and otherwise zero
    collinear: Bools  # (p,): covariates whose coefficients the data cannot determine

    @classmethod
    def of(cls, X: Floats, weights: Floats | None = None, intercept: bool = True) -> Self:
        if intercept:
            design = whiten(X, weights)
            basis = np.column_stack([np.zeros(X.shape[1]), design.basis])
            return cls(design.centre, basis, np.eye(1, basis.shape[1])[0], design.collinear)
        # With their mirror images, the rows are centred on the origin.
        design = whiten(np.vstack([X, -X]), None if weights is None else np.tile(weights, 2))
        if not design.basis.size:
            raise ValueError("X is zero in every row, so there is nothing to fit but an intercept")
        return cls(0 * X[0], design.basis, 0 * design.basis[0], design.collinear)

    @property
    def intercept(self) -> bool:
        return bool(self.constant.any())

    def __call__(self, X: Floats) -> Floats:
        full = clip_far((X - self.centre) @ self.basis)
        full += self.constant
        return full

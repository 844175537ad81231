"""What a density's band must add for the choice of the number of components.

Structure that was too faint to buy a component still biases the density. So each component may
bend, along each of its axes, by Hermite functions of orders 3 to 6. One Newton step from the fit
estimates their coefficients, under a prior that bounds those which the noise hides.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._resistant.design import regularised
from ..._typing import Floats
from .likelihood import ROUGH, NoisyMixture

MOST_COLUMNS = 2  # beyond which the bends would cost as much as the fit
_ORDERS = np.arange(3, 7)
_SHIFTS = 0.6 * np.arange(-3, 4)  # in sds: the copies of a component whose differences bend it
# Each order's weights on them: a derivative over the root of its factorial, which has unit size.
_WEIGHTS = (
    np.linalg.inv(np.vander(_SHIFTS, increasing=True))[_ORDERS]
    * np.sqrt(special.factorial(_ORDERS))[:, None]
)
_PRIOR_SD = 0.4  # the first bend of a half-normal law, which is a component cut off by an edge


def _scores(
    law: NoisyMixture, rows: Rows, robust: bool, floor: Floats | None
) -> tuple[Floats, Floats]:
    """Each row's gradients in the mixture's parameters, and in the bends."""
    likelihood, mixture = (
        law.native(rows, law.nodes(rows, ROUGH), robust=robust, floor=floor),
        law.mixture,
    )
    shape, base, bends = law.parametrisation, likelihood.posterior(law.estimate, False)[0], []
    variances, axes = np.linalg.eigh(mixture.covariances)
    for axis in np.moveaxis(axes * np.sqrt(np.abs(variances))[:, None], 2, 0):
        ratios, move = np.empty((len(_SHIFTS), len(rows), len(axis))), np.zeros(shape.size)
        move[len(axis) - 1 : shape.line_begin].reshape(len(axis), -1)[:, : shape.m] = axis
        for ratio, shift in zip(ratios, _SHIFTS, strict=True):
            moved = shape.estimate(law.theta + shift * move, law.log_odds)
            log_density, _, members = likelihood.posterior(moved, True)
            np.multiply(members, np.exp(np.minimum(log_density - base, 50))[:, None], out=ratio)
        bends += list((_WEIGHTS @ ratios.reshape(len(_SHIFTS), -1)).reshape(-1, *ratios.shape[1:]))
    return likelihood.row_scores(law.estimate), np.hstack(bends)


class Bends(NamedTuple):
    estimate: Floats
    covariance: Floats
    absorbed: Floats  # (parameters, bends): how much of each the mixture's own parameters take up

    @classmethod
    def fit(cls, law: NoisyMixture, rows: Rows) -> Self:
        """For equally weighted rows, and a law with its background."""
        own, bends = _scores(law, rows, True, None)
        absorbed = np.linalg.solve(regularised(own.T @ own, 1e-6), own.T @ bends)
        bends -= own @ absorbed
        each = min(rows.size / len(rows), 1)
        covariance = np.linalg.inv(regularised(each * bends.T @ bends, _PRIOR_SD**-2))
        return cls(
            covariance @ (each * bends.sum(axis=0)), np.asarray(covariance), np.asarray(absorbed)
        )

    def at(self, law: NoisyMixture, points: Floats, floor: Floats) -> tuple[Floats, Floats]:
        """The relative change in the latent density, and that change's mean squared error.

        One shrunken step falls short, and the more so the longer it is.
        """
        ones = np.ones(len(points))
        own, bends = _scores(law, Rows(points, points[:, :0], None, ones, ones), False, floor)
        bends -= own @ self.absorbed
        change = bends @ self.estimate
        return change, np.einsum("ij,ij->i", bends @ self.covariance, bends) + change**2 / 2

"""A clump of outliers in a law's own tail, which a kernel would draw the law out to."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.coordinates import FAR
from ..._data.rows import Rows
from ..._typing import Bools
from ...models._base import Params
from ...models._univariate import Univariate

# A law has 0.26% of its rows between these normal scores, and a kernel hardly sees beyond them.
_SCORES = np.array([2.8, 5.0])
_CLUMP, _FEWEST = 0.08, 6  # the share and the number of rows there that make a clump


@dataclass(frozen=True)
class Fence:
    """Called on rows, it puts those beyond it out of any kernel's sight."""

    middle: float
    reach: float  # from there, with its sign
    score: float  # which is also how many error bars are added to that, in quadrature

    def beyond(self, rows: Rows) -> Bools:
        sds = 0.0 if rows.noise is None else rows.noise.bars.sds[:, 0] * rows.noise.sizes
        gaps = np.copysign(1, self.reach) * (rows.recentred().values[:, 0] - self.middle)
        return np.asarray(gaps > np.hypot(self.reach, self.score * sds))

    def __call__(self, rows: Rows) -> Rows:
        far = np.copysign(FAR**2, self.reach)
        return replace(rows, values=np.where(self.beyond(rows)[:, None], far, rows.values))


def clump_fences(law: Univariate, pilot: Params, rows: Rows) -> list[Fence]:
    """For equally weighted rows. There is none where the support ends."""
    middle, fences = float(law._quantile(pilot, np.zeros(1))[0]), []
    for side in {-1, 1} - set(law._edges.values()):
        reaches = law._quantile(pilot, side * _SCORES) - middle + side * law._discrete
        near, far = (Fence(middle, *pair) for pair in zip(reaches, _SCORES, strict=True))
        between = near.beyond(rows) & ~far.beyond(rows)
        if rows.marks is not None:
            between &= rows.marks.kinds[:, 0] == 0
        if between.sum() >= max(_CLUMP * len(rows), _FEWEST):
            fences.append(near)
    return fences

"""The far-group rule, for covariates that are measured with error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._data.rows import Rows
from ..._resistant.far_groups import FarGroups
from ..._resistant.rings import SetAside
from ..._resistant.scale import centre_and_scale, median
from ..._typing import Bools, Floats
from ..glm.columns import Columns
from ..glm.families import Family
from ..glm.pilot import find_start
from ..glm.start import Scatter
from .starts import hot_deck

_REACH = 2.0  # in error bars
_ALL_NOISE = 1.4  # a column's variance over its noise's, below which it shows no slope
_OTHER_LEVEL = 3.0  # in sds of the other responses


@dataclass(frozen=True)
class FarRows:
    """A value that a large error bar may have carried far is first drawn back."""

    centre: Floats  # of the noisy covariates
    scale: Floats
    groups: FarGroups | None = None
    aside: SetAside | None = None  # a regression's verdict, without which a far group joins

    @classmethod
    def among(cls, rows: Rows, m: int) -> Self:
        """For equally weighted rows whose first m columns are noisy covariates."""
        rows = hot_deck(rows)
        plain = cls(*centre_and_scale(rows.values[:, :m]))
        return cls(plain.centre, plain.scale, FarGroups.among(plain._places(rows)))

    def judged(self, rows: Rows, family: Family, known: float | None) -> Self | None:
        """For a regression, whose y is the last column. A group joins if it follows the line, or
        if it has a level of its own and the others' spread is all noise."""
        if not (far := self(rows)).any():
            return self
        m, y = len(self.centre), rows.values[:, -1]
        if rows.noise is not None:
            others, errors = rows.take(np.flatnonzero(~far)), rows.typical_errors[:m]
            (centre, scale), level = (
                centre_and_scale(hot_deck(others).values),
                median(rows.values[far]),
            )
            offsets = np.abs(level - centre) / scale
            blind = scale[:m] ** 2 < _ALL_NOISE * errors**2
            if offsets[-1] > _OTHER_LEVEL and (blind & (offsets[:m] > _OTHER_LEVEL)).any():
                return None
        if rows.marks is not None:
            rows = rows.take(np.flatnonzero(~rows.marks.kinds.any(axis=1)))
        if (
            len(rows) < 3 * (m + rows.covariates.shape[1] + 1)
            or not family.model._possible(y).any()
        ):
            return self
        plain = replace(
            rows, values=rows.values[:, -1:], covariates=self._places(rows), noise=None, marks=None
        )
        aside = find_start(family, Columns.of(plain.covariates), plain, Scatter(known, None, 0.0))[
            1
        ]
        return (
            replace(self, aside=aside)
            if 2 * np.sum(aside(plain.covariates) & (far := self(rows))) < far.sum()
            else self
        )

    def _places(self, rows: Rows) -> Floats:
        m = len(self.centre)
        x = rows.values[:, :m] - self.centre
        if rows.noise is not None:
            excess = np.maximum((rows.noise.bars.sds * rows.noise.sizes)[:, :m] - self.scale, 0)
            x -= np.clip(x, -_REACH * excess, _REACH * excess)
        return np.hstack([x, rows.covariates])

    def __call__(self, rows: Rows) -> Bools:
        assert self.groups is not None
        places, m = self._places(rows), len(self.centre)
        if rows.marks is None or not (open_cells := rows.marks.kinds[:, :m] > 0).any():
            far = self.groups(places)
        else:  # such a row has no distance in all columns together
            places[:, :m] *= ~open_cells
            beyond = ((places < self.groups.low) | (places > self.groups.high)).any(axis=1)
            far = self.groups(places) & (beyond | ~open_cells.any(axis=1))
        return far if self.aside is None else far & self.aside(places)

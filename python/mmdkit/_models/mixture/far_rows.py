"""The far-group rule, for covariates that are measured with error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._data.rows import Rows
from ..._resistant.far_groups import FarGroups, column_scales
from ..._resistant.rings import SetAside
from ..._resistant.scale import centre_and_scale, is_remote, median
from ..._typing import Bools, Floats
from ..glm.columns import Columns
from ..glm.families import Family, Gaussian
from ..glm.pilot import find_start
from ..glm.start import Scatter
from .starts import hot_deck

_REACH = 2.0  # in error bars
_ALL_NOISE = 1.25  # a column's variance over its noise's, surely below which it shows no slope
_APART = 3.0  # in sds of the other rows


@dataclass(frozen=True)
class FarRows:
    """A value that a large error bar may have carried far is first drawn back."""

    centre: Floats  # of the noisy covariates
    scale: Floats
    groups: FarGroups | None = None
    aside: SetAside | None = None  # a regression's verdict on far groups and remote rows
    joins: bool = False  # whether a far group counts unless that verdict is against it
    bulk: tuple[Floats, Floats] | None = None  # the centre and scale of each column of places

    @classmethod
    def among(cls, rows: Rows, m: int) -> Self:
        """For equally weighted rows whose first m columns are noisy covariates."""
        rows = hot_deck(rows)
        plain = cls(*centre_and_scale(rows.values[:, :m]))
        return cls(plain.centre, plain.scale, FarGroups.among(plain._places(rows)))

    def judged(
        self, rows: Rows, family: Family, known: float | None, selected: bool
    ) -> Self | None:
        """For a regression, whose y is the last column. A group joins if it follows the line, or
        if it has a level of its own and the others' spread is all noise. Limits on y and a
        selection flatten the line through the complete rows, so that it can vouch for no group."""
        cut = selected or (rows.marks is not None and rows.marks.limits[:, -1].any())
        m, complete = len(self.centre), rows.marks is None or ~rows.marks.kinds.any(axis=1)
        rows = rows.take(np.flatnonzero(complete & family.model._possible(rows.values[:, -1])))
        far, places = self(rows), self._places(rows)
        if np.sum(~far) < 3 * (m + rows.covariates.shape[1] + 1):
            return self
        rule = replace(self, bulk=column_scales(places))
        if not (far | rule._remote(places)).any():
            return self
        plain = replace(rows, values=rows.values[:, -1:], covariates=places, noise=None, marks=None)
        line, aside = find_start(family, Columns.of(places), plain, Scatter(known, None, 0.0))
        rule = replace(rule, aside=aside)
        if cut or not far.any():
            return rule
        if 2 * np.sum(aside(places) & far) < far.sum():
            return replace(rule, joins=True)
        centre, scale = centre_and_scale(rows.values[~far])
        apart = np.abs(median(rows.values[far]) - centre) > _APART * scale
        if rows.noise is None or not isinstance(family, Gaussian) or not apart[-1]:
            return rule
        # That regression knew nothing of the error bars.
        sds = np.broadcast_to(rows.noise.bars.sds * rows.noise.sizes, rows.values.shape)
        largest = rows.values[~far, :m].var(axis=0) * (1 + 2 * np.sqrt(2 / np.sum(~far)))
        blind = apart[:m] & (largest < _ALL_NOISE * median(sds[~far, :m]) ** 2)
        noise = sds[far] ** 2 @ np.append((line.columns.basis @ line.coef)[:m], 1) ** 2
        residuals = (plain.values[:, 0] - line.eta(plain))[far]
        return None if blind.any() or np.mean(residuals**2 < _REACH**2 * noise) > 0.5 else rule

    def _places(self, rows: Rows) -> Floats:
        m = len(self.centre)
        x = rows.values[:, :m] - self.centre
        if rows.noise is not None:
            excess = np.maximum((rows.noise.bars.sds * rows.noise.sizes)[:, :m] - self.scale, 0)
            x -= np.clip(x, -_REACH * excess, _REACH * excess)
        return np.hstack([x, rows.covariates])

    def _remote(self, places: Floats) -> Bools:
        """So far out, noise in x alone does not put a row off the line."""
        assert self.bulk is not None
        return is_remote(places, *self.bulk)

    def __call__(self, rows: Rows) -> Bools:
        assert self.groups is not None
        places, m = self._places(rows), len(self.centre)
        if rows.marks is None or not (open_cells := rows.marks.kinds[:, :m] > 0).any():
            far = self.groups(places)
        else:  # such a row has no distance in all columns together
            places[:, :m] *= ~open_cells
            beyond = ((places < self.groups.low) | (places > self.groups.high)).any(axis=1)
            far = self.groups(places) & (beyond | ~open_cells.any(axis=1))
        if self.aside is None:
            return far
        return (far & (not self.joins)) | ((far | self._remote(places)) & self.aside(places))

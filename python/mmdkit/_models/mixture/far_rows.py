"""The far-group rule, for covariates that are measured with error."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._data.rows import Rows
from ..._resistant.far_groups import FarGroups
from ..._resistant.scale import centre_and_scale
from ..._typing import Bools, Floats
from .starts import hot_deck


@dataclass(frozen=True)
class FarRows:
    """A value that only its error bar has carried far is first drawn back by that bar."""

    centre: Floats  # of the noisy covariates
    scale: Floats
    groups: FarGroups | None = None

    @classmethod
    def among(cls, rows: Rows, m: int) -> Self:
        """For equally weighted rows whose first m columns are noisy covariates."""
        rows = hot_deck(rows)
        plain = cls(*centre_and_scale(rows.values[:, :m]))
        return cls(plain.centre, plain.scale, FarGroups.among(plain._places(rows)))

    def _places(self, rows: Rows) -> Floats:
        m = len(self.centre)
        x = rows.values[:, :m] - self.centre
        if rows.noise is not None:
            x /= np.maximum((rows.noise.bars.sds * rows.noise.sizes)[:, :m] / self.scale, 1)
        return np.hstack([x, rows.covariates])

    def __call__(self, rows: Rows) -> Bools:
        assert self.groups is not None
        places, m = self._places(rows), len(self.centre)
        if rows.marks is None or not (open_cells := rows.marks.kinds[:, :m] > 0).any():
            return self.groups(places)
        # Such a row has no distance in all columns together.
        places[:, :m] *= ~open_cells
        beyond = ((places < self.groups.low) | (places > self.groups.high)).any(axis=1)
        return self.groups(places) & (beyond | ~open_cells.any(axis=1))

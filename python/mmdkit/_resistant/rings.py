"""Rows in rings about the bulk of the covariates. Rows are equally weighted."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import special

from .._data.coordinates import clip_far
from .._typing import Bools, Floats, Ints
from .far_groups import FarGroups, Span, column_scales
from .remoteness import Remoteness

_OUTSIDE = 0.02  # the share of a normal law's rows that are beyond ring 0
GAPPED = 7  # the first ring of the far groups, which lie beyond all others


@dataclass(frozen=True)
class Rings:
    """Each ring reaches twice as far as the last, in any one column or in all together."""

    far: FarGroups
    centre: Floats  # (p,)
    reach: Floats  # (p,): of ring 0, in each column
    radius: float  # of ring 0, in the far groups' robust distance
    span: Span  # of the central rows. Rows that leave it are needed, and join ring 0.

    @classmethod
    def among(cls, X: Floats) -> Self:
        far, (centre, scale) = FarGroups.among(X), column_scales(X)
        d = max(len(far.remoteness.centre), 1)
        reach = -scale * special.ndtri(_OUTSIDE / 2 / X.shape[1])
        radius = np.sqrt(special.chdtri(d, _OUTSIDE)) if far.remoteness.reliable(len(X)) else np.inf
        return cls(far, centre, reach, float(radius), Span(centre, np.empty((len(centre), 0))))

    def spanning(self, X: Floats) -> Self:
        """With X as the rows that other rows may add no direction to."""
        return replace(self, span=Span.of(X))

    def cells(self, X: Floats) -> Floats:
        """(n, p): each cell's distance, which is one at the edge of ring 0."""
        return np.abs(clip_far((X - self.centre) / self.reach))

    def distance(self, X: Floats) -> Floats:
        together = self.far.remoteness.distance(X) / self.radius
        return np.asarray(np.maximum(self.cells(X).max(axis=1), together))

    def __call__(self, X: Floats) -> Ints:
        rings = np.ceil(np.log2(np.clip(self.distance(X), 1, 2 ** (GAPPED - 1)))).astype(np.intp)
        rings += GAPPED * self.far(X)
        rings[rings > 0] *= self.span.holds(X[rings > 0])
        return np.asarray(rings)


def in_box(X: Floats, box: Floats | None) -> Bools:
    """`box` is (2, p): the least and the greatest value of each column."""
    if box is None:
        return np.ones(len(X), dtype=bool)
    return np.asarray(((box[0] <= X) & (box[1] >= X)).all(axis=1))


@dataclass(frozen=True)
class SetAside:
    """Called on rows, it is true for those that do not count."""

    rings: Rings | None = None
    boxes: dict[int, Floats | None] = field(default_factory=dict)  # by ring; None for all of it

    def __call__(self, X: Floats) -> Bools:
        aside = np.zeros(len(X), dtype=bool)
        if self.rings is not None:
            rings = self.rings(X)
            for number, box in self.boxes.items():
                aside[rings == number] = in_box(X[rings == number], box)
        return aside

    def to_plain(self) -> dict[str, Any] | None:
        return None if self.rings is None else asdict(self.rings) | {"boxes": self.boxes}

    @classmethod
    def from_plain(cls, plain: dict[str, Any] | None) -> Self:
        if plain is None:
            return cls()
        far = plain["far"]
        parts = {"remoteness": Remoteness(**far["remoteness"]), "span": Span(**far["span"])}
        sizes = plain["centre"], plain["reach"], plain["radius"]
        return cls(Rings(FarGroups(**far | parts), *sizes, Span(**plain["span"])), plain["boxes"])

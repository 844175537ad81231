"""Chooses the rows that a regression rests on, and starts from them.

A fit grows outwards, ring by ring of the covariates, and skips a group that is mostly
outliers. Then, from the outside in, it sheds groups of rows whose covariates are junk.
"""

from dataclasses import replace

import numpy as np

from ..._data.rows import PILOT_ROWS, Rows
from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import Design, leverages, whiten
from ..._resistant.far_groups import JUMP
from ..._resistant.rings import GAPPED, Rings, SetAside, in_box
from ..._resistant.scale import median
from ..._typing import Bools, Floats, Ints
from .clusters import central_start
from .columns import Columns
from .families import Family, Logistic
from .junk import is_junk
from .regression import TAPER, Regression, Sample
from .start import Scatter, Start, grown, with_trend, without_chance_overdispersion

_ROWS_A_COEFFICIENT = 3  # that the innermost fit needs
_UNPREDICTED = 0.25  # the leverage of a row that under four of the pilot's rows are like
_WRONG_LABEL = -2.0  # the log odds of a label that is wrong one time in eight at most
_SHAPE_ROWS = 10  # from which the shape of a tail can be told

Stage = tuple[Bools, Start]  # the rows that count, and the fit to them


def pilot_rows(family: Family, columns: Columns, sample: Rows) -> Rows:
    """Equally weighted rows that stand for the sample, with those that they could not predict."""
    # Where events are rare, a pilot needs all the rows that it can get.
    sparse = family.model._discrete and np.mean(sample.values != median(sample.values)) < 0.1
    count = max(PILOT_ROWS * (50 if sparse else 1), 20 * len(columns.centre))
    if len(sample) <= count:
        return sample.evenly_weighted(count)
    picked, ones = sample.spread(count), np.ones(len(sample))
    doubts = leverages(columns(sample.covariates), ones, np.bincount(picked, None, len(ones)) / 1)
    doubts[picked] = 0
    picked = np.append(picked, np.flatnonzero(doubts > _UNPREDICTED)[: count // 10])
    weights = np.full(len(picked), sample.weights.sum() / len(picked))
    return replace(sample.take(picked), weights=weights, sampled=True, groups=None)


def _first_ring(family: Family, rings: Ints, y: Floats, p: int) -> int:
    """The first within which the rows are a majority, and can estimate the coefficients."""
    for ring in np.unique(rings)[:-1].tolist():
        inside = y[rings <= ring]
        needed = _ROWS_A_COEFFICIENT * p if np.any((rings > ring) & (rings < GAPPED)) else p + 1
        events = np.sum(inside != median(inside)) if family.model._discrete else p
        if len(inside) >= max(needed, len(y) / 2) and events >= p:
            return int(ring)
    return int(rings.max())


def _outlying_part(law: Regression, rows: Sample, ring: Ints, number: int) -> Floats | None:
    """The box about a ring's outliers if they are most of it, since the few rows that agreed by
    luck would pull in the others. A long tail may bend away, and its rows are judged one by one."""
    own, tail = rows.take(ring == number), np.sum((ring > number) & (ring < GAPPED))
    if not 2 * tail < len(own.y) <= MOST_OUTLIERS * len(ring):
        return None
    eta = law.eta(own)
    if isinstance(law.family, Logistic):
        outlying, most = eta * (2 * own.y - 1) < _WRONG_LABEL, 1 / 3  # junk is right half the time
    else:
        outlying, most = law.tail_scores(own.y, eta, law.dispersions(own.X)) > TAPER[0], 1 / 2
    if outlying.mean() <= most:
        return None
    ends = np.array([own.X[outlying].min(axis=0), own.X[outlying].max(axis=0)])
    return np.asarray(ends + np.outer([-0.1, 0.1], ends[1] - ends[0]))  # for those just beyond


def _diffuse(distances: Floats, edge: float) -> bool:
    """Whether rows are spread far beyond an edge, without thinning out as a long tail does.

    The ratio below is 0.8 for a uniform law, 2.3 for an exponential one, and more for a power law.
    """
    middle, end = np.quantile(distances, [0.5, 0.9])
    flat = middle > 2 * edge and (end - middle) / (middle - edge) < 1.5
    return bool(flat and len(distances) >= _SHAPE_ROWS)


def _without_junk(stages: list[Stage], rows: Sample, ring: Ints, distances: Floats) -> Stage:
    """The last stage whose outer rings are no junk. A long tail is never suspected."""
    counted, start = stages[-1]
    for inside, inner in reversed(stages[:-1]):
        if np.mean(~inside) > MOST_OUTLIERS:
            break
        remote, edge = counted & ~inside, distances[inside].max()
        own = distances[remote]
        gapped = ring[remote].min() >= GAPPED
        gapped &= ring[inside].max() < GAPPED or own.min() > JUMP * edge
        # Junk that fills the next two rings does not stop at their edge.
        beyond = distances[ring > ring[remote].max()]
        swamped = np.sum(beyond < 4 * own.max()) > max(len(own), _SHAPE_ROWS)
        if (gapped or swamped or _diffuse(own, edge)) and is_junk(
            inner.law, start, rows.take(counted), inside[counted], gapped, swamped
        ):
            counted, start = inside, inner
    return counted, start


def find_start(
    family: Family, columns: Columns, subset: Rows, scatter: Scatter
) -> tuple[Regression, SetAside]:
    """`subset` is from `pilot_rows`."""
    rows = Sample.of(subset, columns, subset.row_weight)
    rows = rows.take(family.model._possible(rows.y))
    design = Design(columns.centre, columns.basis[:, 1:], columns.collinear)
    design = design if columns.intercept else whiten(rows.X)
    rings = Rings.among(rows.X)
    ring, distances = rings(rows.X), rings.distance(rows.X)
    first = _first_ring(family, ring, rows.y, len(columns.constant))
    rings = rings.spanning(rows.X[ring <= first])
    ring = np.maximum(ring * rings.span.holds(rows.X), first)

    some = rows.take(counted := ring == first)
    start = central_start(family, columns, design, some, scatter, distances[counted])
    stages = [(counted, with_trend(start, design, some, scatter.varying))]
    boxes: dict[int, Floats | None] = {}
    for number in np.unique(ring)[1:].tolist():
        (counted, start), joining = stages[-1], ring == number
        if (box := _outlying_part(start.law, rows, ring, number)) is not None:
            boxes[number] = box if number < GAPPED else None
            joining &= ~in_box(rows.X, boxes[number])
        if joining.any():
            trusted, some = np.zeros(len(ring)), rows.take(wider := counted | joining)
            trusted[counted] = start.trust
            start = grown(start.law, some, trusted[wider])
            stages.append((wider, with_trend(start, design, some, scatter.varying)))

    counted, start = _without_junk(stages, rows, ring, distances)
    if (junk := stages[-1][0] & ~counted).any():
        boxes |= dict.fromkeys(range(ring[junk].min(), 2 * GAPPED))
    law = without_chance_overdispersion(start, rows.take(counted))
    return law, SetAside(rings if boxes else None, boxes)

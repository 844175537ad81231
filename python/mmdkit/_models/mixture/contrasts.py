"""Draws for the likelihood of selected rows, whose formula is in cpp/likelihood/selected.hpp."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ... import _core
from ..._data.rows import Rows, stacked
from ..._input.marks import MEASURED, marks_of
from ..._measurement.measurement import PAIRED, Measurement
from ..._measurement.selection import Selection
from ..._measurement.sites import limit_signs, sides, with_even_bars
from ..._resistant.design import Design
from ..._typing import Bools, Floats, Ints
from .completion import beyond_zero
from .likelihood import ACCURATE, NO_BACKGROUND, ROUGH, NoisyMixture
from .unseen import Draws, deciding_columns, draw_until_seen

_PROPOSALS, _COMPLETIONS = 32, 8
_WIDER = 1.5  # the proposals' sd over the posterior's
# What the prior takes from the log likelihood for each member of the population, per seen row. It
# matters only where a few percent are seen.
_PRIOR = 0.05


def _with_cells(rows: Rows, cells: Bools, values: Floats) -> Rows:
    """With these values measured in those cells."""
    assert rows.marks is not None
    marks = marks_of(np.where(cells, np.int8(MEASURED), rows.marks.kinds), rows.marks.skews)
    return replace(rows, values=np.where(cells, values, rows.values), marks=marks)


def _completions(law: NoisyMixture, selection: Selection, rows: Rows, cells: Bools) -> Rows:
    """Equally likely rows for each of these, with `cells` drawn given the rest and given that the
    row was seen. They are resampled from stratified normal proposals."""
    assert rows.marks is not None
    (n, d), rng = rows.values.shape, np.random.default_rng(0)
    means, variances = law.moments(rows)
    sds = _WIDER * np.sqrt(variances + np.maximum(*sides(rows)) ** 2) + law.coordinates.resolution
    levels = (np.arange(_PROPOSALS)[:, None] + rng.uniform(1e-9, 1, (n, 1, d))) / _PROPOSALS
    for j in np.flatnonzero(cells.any(axis=0))[1:]:
        levels[..., j] = rng.permuted(levels[..., j], axis=1)
    parents, levels = np.repeat(np.arange(n), _PROPOSALS), levels.reshape(-1, d)
    many, means, sds, cells = rows.take(parents), means[parents], sds[parents], cells[parents]
    values, signs = means.copy(), limit_signs(many) * cells
    gaps, limits = cells & (signs == 0), signs != 0
    values[gaps] += sds[gaps] * special.ndtri(levels[gaps])
    moves = beyond_zero((means - many.values)[limits], sds[limits], signs[limits], levels[limits])
    # One proposal is the limit itself, in case the selection leaves little room beyond it.
    nearest = levels[limits] > 1 - 1 / _PROPOSALS
    values[limits] = many.values[limits] + moves[0] * ~nearest
    many = _with_cells(many, cells, values)
    even = with_even_bars(many)
    logs = law.native(even, law.nodes(rows, ROUGH), robust=False).posterior(law.estimate, False)[0]
    logs += np.sum(((values - means) / sds) ** 2, axis=1) / 2 + np.log(selection(many) + 1e-100)
    totals = np.cumsum(special.softmax(logs.reshape(n, -1), axis=1), axis=1)[:, None, :-1]
    marks = (np.arange(_COMPLETIONS) + rng.random((n, 1))) / _COMPLETIONS
    picks = (totals < marks[..., None]).sum(axis=2) + _PROPOSALS * np.arange(n)[:, None]
    return many.take(picks.ravel())


def _own_rows(
    law: NoisyMixture, selection: Selection, rows: Rows, columns: Ints
) -> tuple[Rows, Ints]:
    """The rows, with completions in place of those that leave one of `columns` open. Also gives
    the row that each stands for."""
    cells = np.zeros(rows.values.shape, dtype=bool)
    if rows.marks is not None:
        cells[:, columns] = rows.marks.kinds[:, columns] != MEASURED
    at, whole = np.flatnonzero(cells.any(axis=1)), np.flatnonzero(~cells.any(axis=1))
    if not at.size:
        return rows, whole
    filled = _completions(law, selection, rows.take(at), cells[at])
    return stacked([filled, rows.take(whole)]), np.append(at.repeat(_COMPLETIONS), whole)


class _Slots(NamedTuple):
    """Each row has the same number of contrasts, which divides the core's block."""

    rows: Rows
    itself: Floats  # (n, slots): the shares of the row's own, which come first and sum to one
    drawn: Bools  # (n, slots): the draws that follow. Any slots that are left are not used.


def _slots(own: Rows, parents: Ints, draws: Draws, width: int) -> _Slots:
    owned = np.bincount(parents)[:, None]
    found = np.bincount(draws.parents, minlength=len(owned))[:, None]
    itself = np.arange(width) < owned
    drawn, picks = ~itself & (np.arange(width) < owned + found), np.zeros(itself.shape, np.intp)
    picks[itself] = np.argsort(parents, kind="stable")
    picks[drawn] = len(own) + np.argsort(draws.parents, kind="stable")
    every = stacked([own.as_measured(own.values), draws.rows]).take(picks.ravel())
    return _Slots(every, itself / owned, drawn)


def _tilted(law: NoisyMixture, design: Design | None, rows: Rows) -> tuple[Floats, Floats]:
    """Each row's scatter, and the features on which its log has a tilt."""
    if law.scatter_trend is None or design is None:
        return np.empty(0), np.empty((len(rows), 0))
    x = law.scatter_trend.covariates(rows)
    return law.mixture.line[-1] * law.scatter_trend.at(x), design.with_intercept(x)


class Contrasted(NamedTuple):
    """For any mixture in the pilot's coordinates."""

    likelihood: _core.fit.SelectedLikelihood
    stands_for: Floats  # (n,): the members of the population behind each row, if it is an inlier


def contrasted(
    law: NoisyMixture,
    selection: Selection,
    rows: Rows,
    size: float,
    robust: bool,
    design: Design | None = None,
    rough: bool = False,
    measurement: Measurement = PAIRED,
) -> Contrasted:
    """For some rows of a fit to `size` observations. A scatter's trend needs its `design`. A
    `rough` fit keeps uneven bars only in the columns that decide."""
    (n, d), nodes = rows.values.shape, law.nodes(rows, ACCURATE)
    cells, log_background = np.zeros(n, np.intp), np.full(n, NO_BACKGROUND[0])
    if robust:
        cells, log_background = law.background(measurement.corrected(rows)[1])
    columns = deciding_columns(law, rows, selection)
    others = np.isin(np.arange(d), columns, invert=True)
    rows = with_even_bars(rows, others) if rough else rows
    plain = law.native(measurement.corrected(rows)[0], nodes, robust=False)
    log_pilot = plain.posterior(law.estimate, False)[0]

    # A scatter that varies ties y's chance to all the other cells.
    own, parents = _own_rows(law, selection, rows, columns if design is None else np.arange(d))
    width, count = (16, 15) if own is rows else (32, 32 - _COMPLETIONS)
    draws, tried = draw_until_seen(law, rows, selection, count, False, measurement)
    if not len(draws.rows):
        raise ValueError("selection is zero for nearly all rows that resemble those of X")
    every, itself, drawn = _slots(own, parents, draws, width)
    every, tries = measurement.corrected(every)[0], tried / count
    totals = 1 + drawn.sum(axis=1, keepdims=True)
    if design is None:
        contrasts = law.native_marginal(every.select(columns), columns)
        shares, own_offsets = (itself + drawn) / totals, np.full(n, NO_BACKGROUND[0])
    else:  # uneven bars would be most of the cost, and without them no slot is the row itself
        every = with_even_bars(every, others)
        contrasts = law.native(every, nodes, robust=False)
        shares, own_offsets = drawn / totals, -log_pilot - np.log(totals[:, 0])
    offsets = np.log(shares, out=np.full(shares.shape, NO_BACKGROUND), where=shares > 0)

    odds = law.log_odds[np.minimum(cells, len(law.log_odds) - 1)]
    inliers = rows.weights * (special.expit(log_pilot - log_background - odds) + 1e-9)
    population, seen = np.average(tries, weights=inliers), inliers[:, None] * drawn
    scatter, features = _tilted(law, design, own)
    likelihood = _core.fit.SelectedLikelihood(
        law.parametrisation.estimate(law.theta, law.log_odds, np.zeros(features.shape[1])),
        (
            plain
            if own is rows
            else law.native(measurement.corrected(own)[0], nodes, robust=False),
            parents,
            (log_pilot - np.log(np.bincount(parents)))[parents],
            scatter,
            features,
        ),
        (contrasts, np.indices(drawn.shape)[0], offsets, *_tilted(law, design, every)),
        rows.weights,
        cells,
        log_background - np.log(population),  # as the model's density is that of the population
        own_offsets,
        seen / (population * np.sum(seen * shares)),
        _PRIOR / size,
    )
    return Contrasted(likelihood, tries)

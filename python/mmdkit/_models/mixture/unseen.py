"""Draws rows from a fitted population, and lets a selection function see or miss them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.rows import Rows, stacked
from ..._input.marks import marks_of
from ..._measurement.measurement import PAIRED, Measurement
from ..._measurement.selection import Selection
from ..._typing import Bools, Floats, Ints
from .likelihood import NoisyMixture

_SEEN_DRAWS = 16  # behind an estimate of a row's Z
_CHUNK_ROWS = 2048  # whose draws are in memory together
_PROBES = 2000
_MOST_DRAWS = 2000  # for one row, of which fewer than one in a hundred is then seen


def _measured_like(
    law: NoisyMixture, rows: Rows, rng: np.random.Generator, measurement: Measurement = PAIRED
) -> Rows:
    """New complete rows from the population, with the error bars and exact covariates of these."""
    true = law.draw_without_trend(rows.covariates, rng)
    drawn = measurement.measure(true, rows.as_measured(rows.values), rng)
    return law.with_trend_scatter(drawn, rng)


def deciding_columns(law: NoisyMixture, rows: Rows, selection: Selection) -> Ints:
    """Those in which a swap of values between draws changes their chances, or else the last."""
    rng = np.random.default_rng(0)
    draws = _measured_like(law, rows.take(rng.integers(len(rows), size=_PROBES)), rng)
    chances, swapped = selection(draws), np.roll(draws.values, 1, axis=0)
    decides = np.array(
        [
            (selection(replace(draws, values=np.where(at, swapped, draws.values))) != chances).any()
            for at in np.eye(rows.values.shape[1], dtype=bool)
        ]
    )
    decides[-1] |= not decides.any()
    return np.flatnonzero(decides)


class Draws(NamedTuple):
    """Rows like each of some others, drawn until enough of them were seen."""

    rows: Rows
    parents: Ints
    seen: Bools

    def part(self, seen: bool) -> tuple[Rows, Ints]:
        at = np.flatnonzero(self.seen == seen)
        return self.rows.take(at), self.parents[at]


def draw_until_seen(
    law: NoisyMixture,
    rows: Rows,
    selection: Selection,
    count: int,
    keep_unseen: bool = False,
    measurement: Measurement = PAIRED,
) -> tuple[Draws, Floats]:
    """Also gives the number of draws that each row took."""
    n, rng = len(rows), np.random.default_rng(np.argsort(rows.values[:32, 0]))  # differs by block
    wanted, tried, found = np.full(n, count), np.zeros(n), []
    for chunk in np.array_split(np.arange(n), 1 + n // _CHUNK_ROWS):
        batch = 2 * count
        while (active := chunk[(wanted[chunk] > 0) & (tried[chunk] < _MOST_DRAWS)]).size:
            parents = np.repeat(active, batch)
            drawn = _measured_like(law, rows.take(parents), rng, measurement)
            seen = (rng.random(len(drawn)) < selection(drawn)).reshape(-1, batch)
            counted = np.cumsum(seen, axis=1) - seen < wanted[active, None]
            wanted[active] -= (seen & counted).sum(axis=1)
            tried[active] += counted.sum(axis=1)
            at = np.flatnonzero(counted & (seen | keep_unseen))
            found.append((drawn.take(at), parents[at], seen.ravel()[at]))
            batch = int(np.clip(2 * count * len(chunk) // len(active), batch, 3 * batch))
    parts, *labels = zip(*found, strict=True)
    return Draws(stacked(parts), *map(np.concatenate, labels)), tried


def log_seen(law: NoisyMixture, rows: Rows, selection: Selection) -> Floats:
    """(n,): an estimate of each row's log Z, which is unbiased unless Z is tiny."""
    draws, tried = draw_until_seen(law, rows, selection, _SEEN_DRAWS)
    seen = np.maximum(np.bincount(draws.parents, minlength=len(rows)), 1)
    return np.asarray(special.digamma(seen) - special.digamma(tried))


def with_unseen(law: NoisyMixture, selection: Selection, count: int, rows: Rows) -> Rows:
    """The population: these rows, and `count` sets of weighted draws of the unseen ones."""
    unseen, parents = draw_until_seen(law, rows, selection, count, True)[0].part(False)
    whole = rows.take(np.append(np.arange(len(rows)), parents))
    marks = whole.marks
    if marks is not None:
        marks = marks_of(marks.kinds * (np.arange(len(whole)) < len(rows))[:, None], marks.skews)
    weights = np.append(rows.weights, unseen.weights / count)
    return replace(
        whole, values=np.vstack([rows.values, unseen.values]), weights=weights, marks=marks
    )

"""Fills incomplete rows in, with draws from their law given what was seen."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._input.marks import GAP, MEASURED
from ..._measurement.sites import (
    Unseen,
    column_units,
    gaussian_part,
    limit_signs,
    sides,
    split_cells,
)
from ..._typing import Floats
from .likelihood import ROUGH, NoisyMixture

_PROPOSALS = 4  # behind a single draw


def beyond_zero(mean: Floats, sd: Floats, signs: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Quantiles of normal laws that are cut to these signs, and the log chance of that sign."""
    margins = np.clip(signs * mean / sd, -1e4, 1e4)
    log_chances = special.log_ndtr(margins)
    return signs * sd * np.maximum(
        margins - special.ndtri_exp(np.log(levels) + log_chances), 0
    ), log_chances


def _split_draws(
    mean: Floats, sd: Floats, bars: Floats, levels: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """From normal laws times split normals with `bars`, (2, n); and that product's log integral."""
    totals = sd**2 + bars**2
    shares = bars**2 / totals
    draws, logs = beyond_zero(
        mean * shares, sd * np.sqrt(shares), np.array([[-1.0], [1.0]]), levels
    )
    logs += (np.log(shares) - mean**2 / totals) / 2
    above = rng.logistic(size=len(mean)) < logs[1] - logs[0]
    return np.where(above, draws[1], draws[0]), np.logaddexp(*logs)


def completions(
    law: NoisyMixture, rows: Rows, count: int, rng: np.random.Generator, symmetric: bool = True
) -> tuple[Rows, Floats]:
    """`count` complete rows for each row, and their shares of it, (n, count).

    A component is drawn, and then the open cells in turn, with the importance weights of Geweke,
    Hajivassiliou and Keane. With `symmetric`, a cell of unequal bars is measured anew under their
    mean.
    """
    assert rows.marks is not None
    law, coordinates, (n, d) = law.paired, law.coordinates, rows.values.shape
    members = law.native(rows, law.nodes(rows, ROUGH), robust=False).posterior(law.estimate, True)[
        2
    ]
    members = (members + 1e-12) / (members + 1e-12).sum(axis=1, keepdims=True)
    parents = np.repeat(np.arange(n), count)
    rows, units = rows.take(parents), column_units(coordinates)
    assert rows.marks is not None

    def levels() -> Floats:  # stratified within each row
        strata = rng.permuted(np.tile(np.arange(count), (n, 1)), axis=1)
        return np.asarray((strata.ravel() + rng.uniform(1e-9, 1, n * count)) / count)

    labels = (np.cumsum(members, axis=1)[parents, :-1] < levels()[:, None]).sum(axis=1)
    plain = gaussian_part(rows)
    (means, covariances), inside = law.mixture.joint(), coordinates.apply(plain.recentred())
    covariances = covariances[labels] + np.diag(coordinates.floor)
    if (excess := law.excess_scatter(rows)) is not None:
        covariances[:, -1, -1] += excess
    gaps = means[labels] + inside.covariates @ law.mixture.shift.T - inside.values
    unseen = Unseen.under(gaps, covariances, plain, coordinates)
    logs = np.log(law.mixture.weights[labels] / members[parents, labels] + 1e-300)

    kinds, split, signs = rows.marks.kinds.T, split_cells(rows).T, limit_signs(rows).T
    bars, moves = np.array(sides(rows)).T / units[:, None, None], np.zeros((d, n * count))
    for stage in ((kinds == MEASURED) & ~split, split, signs != 0, kinds == GAP):
        for j in map(int, np.flatnonzero(stage.any(axis=1))):
            at, sd = np.flatnonzero(stage[j]), unseen.sd(j)
            mean, own = unseen.mean[j, at], sd[at]
            if stage is split:
                moves[j, at], gain = _split_draws(mean, own, bars[j, at].T, levels()[at], rng)
            elif signs[j, at[0]]:
                moves[j, at], gain = beyond_zero(mean, own, signs[j, at], levels()[at])
            elif kinds[j, at[0]] == GAP:
                moves[j, at], gain = mean + own * special.ndtri(levels()[at]), np.zeros(1)
            else:
                gain = -((mean / own) ** 2) / 2 - np.log(own)
            logs[at] += gain
            unseen.condition(j, stage[j], moves[j], sd)

    values = rows.values + (moves * ~split).T * units
    if symmetric and rows.noise is not None and split.any():
        values += split.T * (moves.T * units + rows.noise.draw(np.arange(len(rows)), rng))
    shares = special.softmax(logs.reshape(n, count), axis=1)
    return replace(rows, values=values, marks=None) if symmetric else rows.as_measured(
        values
    ), shares


def completed(law: NoisyMixture, rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """With `count` weighted rows in place of each incomplete one, or with a single draw."""
    if rows.marks is None or not (touched := rows.marks.touched).any():
        return replace(rows, marks=None)
    at, kept = np.flatnonzero(touched), np.flatnonzero(~touched)
    filled, shares = completions(law, rows.take(at), max(count, _PROPOSALS), rng)
    if count == 1:
        picks = (np.log(shares + 1e-300) + rng.gumbel(size=shares.shape)).argmax(axis=1)
        values = rows.values.copy()
        values[at] = filled.values[picks + _PROPOSALS * np.arange(len(at))]
        return replace(rows, values=values, marks=None)
    whole = rows.take(np.append(kept, np.repeat(at, shares.shape[1])))
    values = np.vstack([rows.values[kept], filled.values])
    weights = whole.weights * np.append(np.ones(len(kept)), shares + 1e-12)
    return replace(whole, values=values, weights=weights, marks=None)

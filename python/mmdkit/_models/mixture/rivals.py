"""Chooses between lines that different starts have led to."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.mmd import profile
from ..._measurement.sites import without_response
from ..._resistant.scale import centre_and_scale, median
from ..._typing import Bools
from .fitted import FittedMixture
from .likelihood import ROUGH, NoisyMixture
from .model import MixtureModel

_FAR = 6.0  # in robust sds
_CONTRADICTION = 0.001  # the level at which one line's rows reject another


def _lower_mmd(first: MixtureModel, second: MixtureModel, control: Control) -> MixtureModel:
    """Under the first one's kernel. A likelihood would give too much to fit a few far rows, and the
    MMD weighs rows by their number alone."""
    rows = first.subset
    if rows.marks is not None:  # the cells that a fit filled in would speak for that fit
        rows = rows.take(
            np.argsort(rows.marks.kinds.any(axis=1), kind="stable")[
                : max(np.sum(~rows.marks.kinds.any(axis=1)), 10)
            ]
        )
    rows = rows.with_gaussian_noise()  # which is enough to rank starts
    judge = replace(replace(first, user_kernel=None).objectives(rows), weighted=False)

    def loss(model: MixtureModel) -> float:
        coordinates = replace(model.law.coordinates, map=judge.coordinates.map)
        mixture = model.law.mixture.transformed(coordinates.map @ model.law.coordinates.inverse)
        own = replace(judge, coordinates=coordinates, mixture=mixture)
        terms = own.exact_objective(own.prepare(rows), rows.size).evaluate(
            mixture.parametrisation.pack(mixture)
        )
        return profile(terms, control.inlier_fraction).loss

    return min(first, second, key=loss)


def _contradict(rows: Rows, share: float, law: NoisyMixture, other: NoisyMixture) -> bool:
    """Whether the rows of one line reject another, of whose rows they are this `share`: by y given
    the measured x, or by both together. Slopes can hide where x's true values have collapsed."""

    def gain(part: Rows) -> float:
        fits = (
            FittedMixture(each, np.full((2, part.values.shape[1]), np.inf)) for each in (law, other)
        )
        return float(np.sum(np.subtract(*(fit.log_density(part, sharp=False) for fit in fits))))

    shape, joint = law.parametrisation, gain(rows)
    gains = np.array([joint - gain(without_response(rows)), joint + len(rows) * np.log(share)])
    limits = special.chdtri([shape.d + shape.q + 1, shape.size], _CONTRADICTION)
    return bool((2 * gains * min(rows.size / len(rows), 1) > limits).any())


def _has_own_components(rows: Rows, group: Bools, law: NoisyMixture) -> bool:
    """Whether most of a group is in components that hold little else."""
    likelihood = law.native(rows, law.nodes(rows, ROUGH), robust=True)
    members = likelihood.posterior(law.estimate, True)[2]
    counts = members[group].sum(axis=0)
    return bool(2 * counts[counts > 0.8 * members.sum(axis=0)].sum() > group.sum())


def _differs_in_y_alone(rows: Rows, group: Bools, rest: Bools, law: NoisyMixture) -> bool:
    """Far in y, or so far off the line that `law` has given it components of its own."""
    if not group.any():
        return False
    table = np.hstack([rows.covariates, rows.values])
    centre, scale = centre_and_scale(table[rest])
    gaps = np.abs(median(table[group]) - centre) / scale
    return bool(gaps[:-1].max() < 1 and (gaps[-1] > _FAR or _has_own_components(rows, group, law)))


def better_line(first: MixtureModel, second: MixtureModel, control: Control) -> MixtureModel:
    """A line can take in a far group at the price of more scatter, and so have the lower MMD. Where
    one line describes the other's rows and more, it wins unless those rows contradict it.

    It can also give a group that differs in y alone a component of its own, a hair's breadth away
    in the true x, and reach it by an enormous slope. Then it loses.
    """
    rows = first.subset
    inliers = [model.law.outlier_scores(rows) < 0.5 for model in (first, second)]
    (narrow, core), (wide, all_rows) = sorted(
        zip((first, second), inliers, strict=True), key=lambda pair: pair[1].sum()
    )
    if not core.any() or all_rows[core].mean() < 0.9:
        return _lower_mmd(first, second, control)
    shared, added = core & all_rows, all_rows & ~core
    if _differs_in_y_alone(rows, added, shared, wide.law):
        return narrow
    share = shared.sum() / all_rows.sum()
    contradicted = _contradict(rows.take(np.flatnonzero(shared)), share, narrow.law, wide.law)
    return narrow if contradicted else wide

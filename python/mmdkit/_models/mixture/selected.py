"""A latent mixture or a line, fitted to rows that a selection function let through.

A seen row has the density s p_θ / Z, where Z depends on θ and on the row's error bars and exact
covariates. So each row gets contrasts: rows like it, drawn from s p₀ at a pilot θ₀. With
r = p_θ / p₀, the chance that it is the real one among them is its r over the sum of theirs. That is
a likelihood in which Z cancels. M contrasts leave 1 / (M + 1) of the information unused.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ... import _core
from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.driver import Problem
from ..._engine.losses import LikelihoodLoss
from ..._input.marks import marks_of
from ..._measurement.selection import Selection
from ..._measurement.sites import sides, split_cells
from ..._typing import Floats, Ints
from .completion import completions
from .fitted import FittedMixture
from .likelihood import ACCURATE, NoisyMixture
from .model import MixtureModel

_CONTRASTS = 16
_MOST_DRAWS = 2000  # for one row, of which fewer than one in a hundred is then seen
_COMPLETIONS = 8
_CHUNK_ROWS = 2048
# A prior sd, in the parameters' units. It only keeps a fit finite where the data allow any value.
_PRIOR_SD = 10.0


def _measured_like(law: NoisyMixture, rows: Rows, rng: np.random.Generator) -> Rows:
    """New complete rows from the population, with the error bars and exact covariates of these."""
    values = FittedMixture(law, np.empty(0)).draw(rows.covariates, rng)
    marks = rows.marks and marks_of(0 * rows.marks.kinds, rows.marks.skews)
    rows = replace(rows, marks=marks)
    if rows.noise is not None:
        errors = rows.noise.draw(np.arange(len(rows)), rng)
        if marks is not None:
            (down, up), sds = sides(rows), rows.noise.bars.sds
            side = np.where(rng.random(down.shape) * (down + up) < up, -up, down)
            errors = np.where(split_cells(rows), side * np.abs(errors) / (sds + 1e-300), errors)
        values += errors
    return replace(rows, values=values)


class Draws(NamedTuple):
    """Rows like each of some others, drawn until enough of them were seen."""

    rows: Rows
    parents: Ints
    seen: np.typing.NDArray[np.bool_]

    def part(self, seen: bool) -> tuple[Rows, Ints]:
        at = np.flatnonzero(self.seen == seen)
        return self.rows.take(at), self.parents[at]


def draw_until_seen(
    law: NoisyMixture, rows: Rows, selection: Selection, count: int, keep_unseen: bool = False
) -> tuple[Draws, Floats]:
    """Also gives the number of draws that each row took."""
    n, rng = len(rows), np.random.default_rng(np.argsort(rows.values[:32, 0]))  # differs by block
    wanted, tried, batch, found = np.full(n, count), np.zeros(n), 2 * count, []
    while (active := np.flatnonzero((wanted > 0) & (tried < _MOST_DRAWS))).size:
        parents = np.repeat(active, batch)
        drawn = _measured_like(law, rows.take(parents), rng)
        seen = (rng.random(len(drawn)) < selection(drawn)).reshape(-1, batch)
        counted = np.cumsum(seen, axis=1) - seen < wanted[active, None]
        wanted[active] -= (seen & counted).sum(axis=1)
        tried[active] += counted.sum(axis=1)
        at = np.flatnonzero(counted & (seen | keep_unseen))
        found.append((drawn.values[at], parents[at], seen.ravel()[at]))
        batch = int(np.clip(8 * count * n // len(active), batch, 2 * batch))
    values, parents, seen = map(np.concatenate, zip(*found, strict=True))
    like = rows.take(parents)
    marks = like.marks and marks_of(0 * like.marks.kinds, like.marks.skews)
    return Draws(replace(like, values=values, marks=marks), parents, seen), tried


def log_seen(law: NoisyMixture, rows: Rows, selection: Selection) -> Floats:
    """(n,): an estimate of each row's log Z, which is unbiased unless Z is tiny."""
    draws, tried = draw_until_seen(law, rows, selection, _CONTRASTS)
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


@dataclass(frozen=True)
class _Ratios:
    """r for some rows that each belong to a real one."""

    likelihood: _core.fit.MixtureLikelihood
    parents: Ints
    offsets: Floats  # log p₀, less the log of any weight

    def logs(self, at: _core.fit.MixtureEstimate) -> Floats:
        return np.asarray(self.likelihood.posterior(at, False)[0] - self.offsets)

    def gradient(self, at: _core.fit.MixtureEstimate, weights: Floats) -> Floats:
        self.likelihood.set_weights(weights)
        return self.likelihood.evaluate(at)[1]


class Contrasts:
    """The likelihood of some rows, for any mixture in the pilot's coordinates."""

    def __init__(self, law: NoisyMixture, selection: Selection, rows: Rows, sample: Rows) -> None:
        n, nodes, self.rows = len(rows), law.nodes(sample, ACCURATE), rows

        def ratios(part: Rows, parents: Ints, weights: Floats | float = 1.0) -> _Ratios:
            likelihood = law.native(part, nodes, robust=False)
            return _Ratios(
                likelihood, parents, likelihood.posterior(law.estimate, False)[0] - np.log(weights)
            )

        draws, self.tried = draw_until_seen(law, rows, selection, _CONTRASTS)
        if not len(draws.rows):
            raise ValueError("selection is zero for nearly all rows that resemble those of X")
        self.own, self.others = ratios(rows, np.arange(n)), ratios(draws.rows, draws.parents)
        # Being seen tells of a row's open cells too: r gains the factor E_θ s / E₀ s.
        self.filled: _Ratios | None = None
        if rows.marks is not None and (at := np.flatnonzero(rows.marks.kinds.any(axis=1))).size:
            filled, shares = completions(
                law, rows.take(at), _COMPLETIONS, np.random.default_rng(0), False
            )
            self.log_chances = np.log(selection(filled).reshape(shares.shape) + 1e-12)
            self.log_chances -= np.log(np.sum(shares * np.exp(self.log_chances), axis=1))[:, None]
            self.filled = ratios(filled, at, shares.ravel() + 1e-300)

    def _shares(self, at: _core.fit.MixtureEstimate) -> tuple[Floats, Floats, Floats]:
        """Each row's log chance of being the real one; each contrast's chance; and how the
        selection changes the shares of the completions."""
        own, changes, parents = self.own.logs(at), np.empty(0), self.others.parents
        if self.filled is not None:
            logs = self.filled.logs(at).reshape(self.log_chances.shape)
            totals = [
                special.logsumexp(each, axis=1, keepdims=True)
                for each in (logs + self.log_chances, logs)
            ]
            own[self.filled.parents] += (totals[0] - totals[1])[:, 0]
            changes = np.exp(logs + self.log_chances - totals[0]) - np.exp(logs - totals[1])
        odds = np.exp(np.minimum(self.others.logs(at) - own[parents], 600))
        total = 1 + np.bincount(parents, odds, len(own))
        return -np.log(total), odds / total[parents], changes

    def evaluate(self, at: _core.fit.MixtureEstimate) -> tuple[float, Floats]:
        """The weighted sum of the log chances, and its gradient in θ."""
        (logs, chances, changes), weights = self._shares(at), self.rows.weights
        missed = -weights * np.expm1(logs)
        gradient = self.own.gradient(at, missed)
        gradient -= self.others.gradient(at, weights[self.others.parents] * chances)
        if self.filled is not None:  # the core skips weights that sum to zero
            signed = (missed[self.filled.parents, None] * changes).ravel()
            gradient += self.filled.gradient(at, np.maximum(signed, 0)) - self.filled.gradient(
                at, np.maximum(-signed, 0)
            )
        return float(weights @ logs), gradient

    def scores(self, at: _core.fit.MixtureEstimate) -> tuple[Floats, Floats, Floats]:
        """In φ: each row's score, their summed information, and each row's gradient of log Z."""
        (logs, chances, changes), parents = self._shares(at), self.others.parents
        own, others = self.own.likelihood.row_scores(at), self.others.likelihood.row_scores(at)
        if self.filled is not None:
            filled = self.filled.likelihood.row_scores(at).reshape(*changes.shape, -1)
            own[self.filled.parents] += np.einsum("ij,ijk->ik", changes, filled)
        means, weights = np.exp(logs)[:, None] * own, self.rows.weights
        np.add.at(means, parents, chances[:, None] * others)
        own, others = own - means, others - means[parents]
        if self.rows.marks is not None and self.rows.marks.kinds.any():
            # The contrasts are complete, and would overstate what an incomplete row tells.
            incomplete = self.rows.marks.kinds.any(axis=1)
            chances, logs = chances * ~incomplete[parents], logs * ~incomplete
        information = (
            own.T * (weights * np.exp(logs)) @ own
            + others.T * (weights[parents] * chances) @ others
        )
        return own, information, means


@dataclass(frozen=True)
class SelectedModel:
    inner: MixtureModel
    selection: Selection
    anchor: NoisyMixture | None = None  # where contrasts are drawn, if not at the inner model's law
    refinable, needs_mmd = True, False

    def mmd(self, data: Dataset, control: Control) -> Problem["SelectedModel"]:
        raise TypeError("the MMD is taken on rows that this fit completes")

    def contrasts(self, rows: Rows, sample: Rows) -> list[Contrasts]:
        chunks = (rows.take(slice(i, i + _CHUNK_ROWS)) for i in range(0, len(rows), _CHUNK_ROWS))
        return [
            Contrasts(self.anchor or self.inner.law, self.selection, chunk, sample)
            for chunk in chunks
        ]

    def likelihood(self, data: Dataset, control: Control) -> Problem["SelectedModel"]:
        law, sample = self.inner.law, data.sample
        shape, size = law.parametrisation, sample.size
        space, quantities, fields = self.inner.problem_fields(
            law, law.coordinates.typical_noise(self.inner.subset)
        )
        free, start, units = space.free, law.theta[space.free], fields["units"]
        stiffness = 1 / (size * (_PRIOR_SD * units) ** 2)

        def at(theta: Floats) -> _core.fit.MixtureEstimate:
            return shape.estimate(space.whole(theta), law.log_odds)

        def row_mean(parts: list[Contrasts]) -> tuple[RowMean, float]:
            total = sum(float(part.rows.weights.sum()) for part in parts)

            def mean(theta: Floats) -> Floats:
                values, gradients = zip(*(part.evaluate(at(theta)) for part in parts), strict=True)
                pull = stiffness * (theta - start)
                return np.hstack(
                    [
                        sum(values) / total - pull @ (theta - start) / 2,
                        np.sum(gradients, axis=0)[free] / total - pull,
                        0,
                    ]
                )

            return mean, total

        parts = self.contrasts(sample, sample)
        on_sample, total = row_mean(parts)

        def information(theta: Floats) -> tuple[Floats, Floats]:
            scores, sums, _ = zip(*(part.scores(at(theta)) for part in parts), strict=True)
            prior = np.diag(1 / (size * (_PRIOR_SD * loss.squared(units)) ** 2))
            hessian = np.sum(sums, axis=0)[np.ix_(free, free)] / total + prior
            return hessian, sample.score_covariance(np.vstack(scores)[:, free])

        def moved(theta: Floats) -> SelectedModel:
            return replace(self, inner=self.inner.at(law.at(at(theta))), anchor=None)

        loss = LikelihoodLoss(
            sample=sample,
            start=start,
            on_sample=on_sample,
            on_all=lambda: data.mean(lambda rows: row_mean(self.contrasts(rows, sample))),
            information=information,
            **fields,
        )
        return Problem(loss, quantities, moved)

    def seen_fraction(self, rows: Rows, covariance: Floats) -> tuple[float, float]:
        """The share of the population that is seen, and the standard error of its logarithm.
        `covariance` is that of the free φ at this pilot."""
        law, parts = self.inner.law, self.contrasts(rows, rows)
        free = np.delete(np.arange(len(law.theta)), self.inner.fixed(law.parametrisation))
        stands_for = np.concatenate([part.tried for part in parts]) / _CONTRASTS
        slopes = stands_for @ np.vstack([part.scores(law.estimate)[2] for part in parts])[:, free]
        return 1 / stands_for.mean(), float(
            np.sqrt(slopes @ covariance @ slopes) / stands_for.sum()
        )


def with_best_size(
    model: SelectedModel, of_size: Callable[[int], NoisyMixture], control: Control
) -> SelectedModel:
    """By BIC. The seen rows' own mixture, which has bought components for the selection's edge,
    gives the contrasts and the largest size."""
    rows, seen = model.inner.subset, model.inner.law
    best, least, data = model, np.inf, Dataset.of(rows)
    for size in range(len(seen.mixture.weights), 0, -1):
        inner = replace(model.inner, law=of_size(size))
        problem = replace(model, inner=inner, anchor=seen).likelihood(data, control)
        theta = problem.loss.approach(control.aside())
        criterion = 2 * len(rows) * problem.loss.evaluate(theta).loss + len(theta) * np.log(
            len(rows) + 100
        )
        if criterion < least:
            best, least = problem.moved(theta), criterion
        elif size < len(best.inner.law.mixture.weights) - 1:
            break
    return best

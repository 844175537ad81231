"""Fisher scoring on a weighted likelihood whose weights follow the fit.

It solves Σ wᵢ sᵢ = 0, with sᵢ a row's score and wᵢ the `taper` of its normal score.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._resistant.design import regularised
from ..._typing import Floats
from .families import Gaussian
from .regression import Regression, Sample, taper

_RIDGE, _RIDGE_ROWS = 0.01, 100
_DIFFERENCE = 0.01  # in the log dispersion, for its score
_STEPS = 30


class RowScores(NamedTuple):
    """Each row's terms, without its weight."""

    trust: Floats  # w
    in_eta: Floats  # the score in η
    information: Floats  # and its expected slope
    log_density: Floats
    in_dispersion: Floats  # the score in the log dispersion; zero unless that is free
    bend: Floats  # minus its slope


def row_scores(law: Regression, rows: Sample, hidden: float, trust: Floats | None) -> RowScores:
    """`hidden` is the mean leverage. Without a `trust`, the law's own taper gives it."""
    family, eta, dispersions = law.family, law.eta(rows), law.dispersions(rows.X)
    if trust is None:
        trust = taper(law.tail_scores(rows.y, eta, dispersions))
    mean = family.mean(eta)
    y = np.where(trust > 0, rows.y, mean)
    in_eta, information = family.scores(y, eta, dispersions)

    def log_density(factor: float) -> Floats:
        # The second term allows for the fitted coefficients (Cox & Reid 1987). For the Gaussian
        # family it turns the n of a variance into n − p.
        lost = hidden / 2 * np.log(family.information(eta, factor * dispersions))
        return np.asarray(family.log_density(y, eta, factor * dispersions) - lost)

    if not law.free_dispersion:
        zeros = np.zeros(len(y))
        return RowScores(
            trust, in_eta, information, family.log_density(y, eta, dispersions), zeros, zeros
        )
    if isinstance(family, Gaussian):
        halves = in_eta**2 / information / 2
        value = np.log(information) / 2 - halves
        return RowScores(trust, in_eta, information, value, halves - (1 - hidden) / 2, halves)
    below, value, above = map(log_density, np.exp([-_DIFFERENCE, 0, _DIFFERENCE]))
    slope, bend = (above - below) / (2 * _DIFFERENCE), (2 * value - above - below) / _DIFFERENCE**2
    return RowScores(trust, in_eta, information, value, slope, bend)


class Sums(NamedTuple):
    """Of the `RowScores`, over observations."""

    trusted: float
    log_density: float
    in_dispersion: float
    bend: float
    gradient: Floats  # (k,), in the coefficients
    information: Floats  # (k, k)

    @classmethod
    def of(cls, scores: RowScores, rows: Sample) -> "Sums":
        weights = rows.weights * scores.trust
        parts = (scores.log_density, scores.in_dispersion, scores.bend)
        value, slope, bend = (float(weights @ part) for part in parts)
        gram = rows.full.T * (weights * scores.information) @ rows.full
        return cls(weights.sum(), value, slope, bend, weights * scores.in_eta @ rows.full, gram)

    def flat(self) -> Floats:
        return np.concatenate([self[:4], self.gradient, self.information.ravel()])

    @classmethod
    def from_flat(cls, flat: Floats, k: int) -> "Sums":
        trusted, value, slope, bend = flat[:4]
        return cls(trusted, value, slope, bend, flat[4 : 4 + k], flat[4 + k :].reshape(k, k))


def hidden_share(law: Regression, trusted: float) -> float:
    return min(len(law.coef) / max(trusted, 1), 0.9)


def ridge(law: Regression, size: float) -> Floats:
    """(k,): as a prior with an sd of 10 on each whitened slope, which keeps separated data finite.

    It is weaker in proportion under 100 observations, so that it does not outweigh them.
    """
    if isinstance(law.family, Gaussian):  # whose coefficients have the units of y
        return 0 * law.coef
    return _RIDGE * min(size / _RIDGE_ROWS, 1) * (1 - law.columns.constant)


def penalised_information(law: Regression, sums: Sums) -> Floats:
    least = 1e-12 / (law.dispersion if isinstance(law.family, Gaussian) else 1)
    return regularised(sums.information, ridge(law, sums.trusted) + least)


class Step(NamedTuple):
    change: Floats  # in the coefficients
    growth: float  # of the log dispersion
    length: float  # in standard errors

    @classmethod
    def of(cls, law: Regression, sums: Sums) -> "Step":
        information, growth = penalised_information(law, sums), 0.0
        change = np.linalg.solve(information, sums.gradient - ridge(law, sums.trusted) * law.coef)
        change = (law.coef + change) - law.coef  # what is lost to rounding is no step
        length = abs(change @ information @ change)
        if not isinstance(law.family, Gaussian):  # a quadratic model holds for about a unit of η
            change /= max(float(np.abs(change).max() / max(np.abs(law.coef).max() / 4, 1)), 1)
        if law.free_dispersion:
            growth = sums.in_dispersion / max(sums.bend, abs(sums.in_dispersion), 1e-100)
            ends = np.array([law.least_dispersion, law.family.largest_dispersion])
            growth = float(np.clip(growth, *np.log(ends / law.dispersion)))
        return cls(
            np.asarray(change), growth, float(np.sqrt(length + abs(growth * sums.in_dispersion)))
        )

    def applied(self, law: Regression) -> Regression:
        dispersion = law.dispersion * float(np.exp(self.growth))
        return replace(law, coef=law.coef + self.change, dispersion=dispersion)


def climb(law: Regression, rows: Sample, trust: Floats, follow: bool) -> tuple[Regression, Floats]:
    """To within a standard error of the solution, with each row's weight there.

    The first step is under the given `trust`. If the weights are to `follow`, the others are not.
    """
    for count in range(_STEPS):
        hidden = hidden_share(law, float(rows.weights @ trust))
        scores = row_scores(law, rows, hidden, None if follow and count else trust)
        step = Step.of(law, Sums.of(scores, rows))
        law, trust = step.applied(law), scores.trust
        if step.length < 0.5 and (count or not follow):
            break
    return law, trust

"""Checks standard errors against the profile likelihood.

The curvature at the summit says little of a parameter that the data barely determine, such as the
place of a faint peak. So each is held four standard errors away while the others are refitted. If
the data do not reject that at 0.1%, its error is a quarter of the distance at which they do.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..._typing import Bools, Floats
from .ascent import Summit, climb, first_inverse
from .function import Undefined
from .law import CurveLaw
from .likelihood import CurveLikelihood
from .valley import Valley

_LEVEL = 0.001
_ERRORS = 4.0
_GROWTH, _WIDENINGS = 2.5, 4  # beyond these, a parameter is not identified
_FAR_OFF = 6.0  # times the fall that rejects: twice what the curvature predicts
_GAIN, _STEPS = 0.1, 10  # of a climb


@dataclass(frozen=True)
class Profile:
    likelihood: CurveLikelihood
    background: Floats
    free: Bools
    summit: Summit

    @cached_property
    def _inverse(self) -> Floats:
        return first_inverse(self.likelihood, self.summit, self.free)

    @cached_property
    def _valley(self) -> Valley:
        law, likelihood = self.summit.law, self.likelihood
        return Valley.at(law, likelihood.probes(law, self.summit.inliers, likelihood.describe(law)))

    @cached_property
    def _fall(self) -> float:
        """In log likelihood, at which a t test rejects."""
        rows = self.likelihood.rows
        n = max(float(rows.weights @ self.summit.inliers) / rows.row_weight, 1.0)
        dof = max(n - self.summit.law.n_params, 1.0)
        return float(n / 2 * np.log1p(special.stdtrit(dof, _LEVEL / 2) ** 2 / dof))

    def _refit(self, theta: Floats, free: Bools) -> Summit | None:
        """As far as it takes to tell whether the data reject what is held."""
        law, goal = self.summit.law, self.summit.log_likelihood - self._fall
        try:
            start = law.at(np.clip(theta, *law.bounds))
            return climb(self.likelihood, start, self.background, free, _GAIN, _STEPS, goal=goal)
        except Undefined:
            return None

    def _fallen(self, found: Summit | None) -> float:
        """Over 1 if the data reject it."""
        top = self.summit.log_likelihood
        return np.inf if found is None else (top - found.log_likelihood) / self._fall

    def _held(self, j: int, value: float, before: CurveLaw) -> Summit | None:
        """The best fit with parameter j at this value. The others start where the curvature puts
        them, and failing that where they keep the curve as it was."""
        free, law, column = self.free.copy(), self.summit.law, self._inverse[j]
        free[j], P, found = False, law.n_params, None
        if before is law and column[j] > 0:
            step = column * (value - law.theta[j]) / column[j]
            found = self._refit(self._valley.follow(step, free)[0], free)
            if self._fallen(found) < _FAR_OFF:
                return found
        theta = before.theta.copy()
        theta[j] = value
        theta[:P] = self._valley.match(theta[:P], self._valley.values, free[:P], _STEPS)
        return min(found, self._refit(theta, free), key=self._fallen)

    def _rivals(self, candidates: Sequence[Floats], errors: Floats) -> Iterator[Floats]:
        """How far other curves reach that the data do not reject, from these values of β."""
        law = self.summit.law
        for params in candidates:
            rival = self._refit(np.append(params, law.theta[law.n_params :]), self.free)
            if rival and self._fallen(rival) < 1:
                reach = np.abs(self._valley.nearest_alias(rival.law.params) - law.params)
                if (reach > _ERRORS * errors).any():  # another basin has a range of its own
                    variances = np.diag(first_inverse(self.likelihood, rival, self.free))
                    reach += 2 * np.sqrt(variances[: law.n_params])
                yield reach

    def _walk(self, j: int, step: float, reaches: Floats) -> None:
        """Moves parameter j until the data reject it, and extends all `reaches` on the way."""
        before = law = self.summit.law
        for _ in range(_WIDENINGS):
            value = np.clip(law.params[j] + step, law.curve.low[j], law.curve.high[j])
            distance, bounded = abs(value - law.params[j]), value != law.params[j] + step
            if distance < 0.999 * reaches[j]:  # a bound is nearer, or the step is lost in rounding
                if bounded:
                    return
                break
            found = self._held(j, value, before)
            if found is None or self._fallen(found) > 1:
                # Between the two, where a parabola would cross. Beside a bound it is none.
                if before is not law:
                    share = 1 if bounded else 1 / np.sqrt(self._fallen(found))
                    reaches[j] = max(reaches[j], share * distance)
                return
            before, step = found.law, step * _GROWTH
            np.maximum(reaches, np.abs(before.params - law.params), out=reaches)
            if bounded:
                return
        reaches[j] = np.inf

    def widened(self, errors: Floats, candidates: Sequence[Floats]) -> Floats:
        """The standard errors of β: these, unless the profile or a candidate says more."""
        reaches = _ERRORS * np.where(errors > 0, errors, np.inf)
        reaches = np.max([reaches, *self._rivals(candidates, errors)], axis=0)
        for j, side in itertools.product(range(len(errors)), (-1, 1)):
            if 0 < reaches[j] < np.inf:
                self._walk(j, side * reaches[j], reaches)
        return np.asarray(reaches / _ERRORS)

"""Bends a step in β along the valley in which parameters make up for one another.

In a + b exp(c x) a straight step soon leaves that valley. Least squares at a few points brings the
curve back to where the step meant to put it, for far less than the likelihood costs.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ..._typing import Bools, Floats
from .function import NO_EFFECT, Undefined
from .law import CurveLaw

_STRAIGHT = 0.3  # a step is straight if it misses by less than this share of its own move
_CORRECTIONS, _ALIAS_STEPS = 3, 8
_SAME = 0.05  # of its distance from here, the most by which an alias misses a curve


def _length(values: Floats) -> float:
    return float(np.hypot.reduce(values))


@dataclass(frozen=True)
class Valley:
    law: CurveLaw
    X: Floats
    values: Floats
    slopes: Floats  # (P, points)

    @classmethod
    def at(cls, law: CurveLaw, X: Floats) -> Self:
        values = law.values(X)
        return cls(
            law, X, values, law.curve.slopes(partial(law.values, X), law.params, values, law.steps)
        )

    def match(self, params: Floats, target: Floats, free: Bools, steps: int) -> Floats:
        """The parameters that give about the `target` values, by Gauss–Newton from these."""
        curve, evaluate = self.law.curve, partial(self.law.values, self.X)
        try:
            values = evaluate(params)
            for _ in range(steps):
                slopes = curve.slopes(evaluate, params, values, self.law.steps) * free[:, None]
                sizes, missed = np.abs(slopes).max(axis=1) + NO_EFFECT, _length(target - values)
                step = np.linalg.lstsq(slopes.T / sizes, target - values, 1e-7)[0] / sizes * free
                for share in (1, 0.3, 0.1):
                    tried = np.clip(params + share * step, curve.low, curve.high)
                    if _length(target - (values := evaluate(tried))) < missed:
                        break
                else:
                    break
                params = tried
                if _length(target - values) > 0.9 * missed:
                    break
        except Undefined:
            pass
        return params

    def follow(self, step: Floats, free: Bools) -> tuple[Floats, bool]:
        """θ after a step, and whether that had to be bent."""
        law, P = self.law, self.law.n_params
        theta = np.clip(law.theta + step, *law.bounds)
        move = (theta[:P] - law.params) @ self.slopes
        try:
            missed = _length(law.values(self.X, theta[:P]) - self.values - move)
        except Undefined:
            return theta, False
        if bent := missed > _STRAIGHT * _length(move) + 1e-6:
            theta[:P] = self.match(theta[:P], self.values + move, free[:P], _CORRECTIONS)
        return theta, bent

    def nearest_alias(self, params: Floats) -> Floats:
        """Parameters near here for the same curve, if there are any. A width may have either sign,
        and a phase any number of turns."""
        target = self.law.values(self.X, params)
        alias = self.match(self.law.params, target, np.ones(len(params), dtype=bool), _ALIAS_STEPS)
        missed = _length(self.law.values(self.X, alias) - target)
        return alias if missed <= _SAME * _length(self.values - target) + 1e-3 else params

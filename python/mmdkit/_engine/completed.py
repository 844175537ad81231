"""The MMD of incomplete rows, whose pseudo-rows come from the fit itself.

With G(θ, θ′) the gradient at θ for pseudo-rows drawn at θ′, the estimate solves G(θ, θ) = 0. A
solve holds θ′ at the pilot. If H = ∂G/∂θ and A is the derivative of G(θ, θ), the root is A⁻¹H times
as far from the pilot as that solution is, and A⁻¹H multiplies its errors too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import Rows, stacked
from .._typing import Floats
from .control import Control
from .driver import NEAR
from .mmd import Builder, MMDLoss, Objective, profile
from .pseudo_rows import Completion, Part
from .sandwich import Curvature
from .solvers import Solution

_STEP = 0.05  # for A, in the loss's units; twice this where picked neighbours move in jumps
_LINEAR = 0.1  # in the same units: a solution that is further off is simply the next pilot
_LEAST_SEEN = 1e-3  # a direction in which the seen rows hold less of the information is flat
_VAGUE = 4.0  # a standard error, in the loss's units, at which a step is halved
_LAST_STEP = 1.5  # in standard errors
# With more unseen rows than this to each seen one, the pseudo-rows' own errors decide the fit.
_MOST_UNSEEN = 20.0
# The simulation error that SGD may leave, in tenths of a standard error. It adds 2% to one.
_TOLERANCE = 2.0
_LONGEST_STEP = 1.0  # in the loss's units


def joined(first: Rows, second: Rows, factor: float) -> Rows:
    """Whole rows. The weights of the second are multiplied by `factor`."""
    return stacked([first, replace(second, weights=factor * second.weights)])


@dataclass(frozen=True)
class CompletedObjective:
    """An objective of pseudo-rows, whose row terms are those of the rows that they stand for."""

    inner: Any
    shares: Floats  # of those rows
    seen: Part
    unseen: Part | None
    odds: float  # the unseen rows for each inlier that was seen
    inliers: float  # the share of the seen rows that bring unseen ones
    estimated: bool  # whether that share was

    def evaluate(self, theta: Floats, /) -> Floats:
        return np.asarray(self.inner.evaluate(theta))

    def row_terms(self, theta: Floats, /) -> Floats:
        terms, count = self.inner.row_terms(theta), len(self.seen.rows)
        flat, shape = terms.reshape(len(terms), -1), (-1, *terms.shape[1:])
        own = self.seen.gather(flat[:count]).reshape(shape)
        if self.unseen is None:
            return own
        others, pi = self.unseen.gather(flat[count:]).reshape(shape), self.inliers
        total = own + pi * others
        if self.estimated:  # each row also moves π, and with it the weight of all unseen rows
            scale = (1 + self.odds) / (1 + pi * self.odds)
            misfit = total[:, 1, 0] - pi * scale * total[:, 0, 0]
            slope = self.shares @ (scale * total[:, 0, 0] - others[:, 1, 0])
            moves = (misfit - self.shares @ misfit) / max(float(slope), 1e-300)
            total += moves[:, None, None] * np.tensordot(self.shares, others, 1)
        return np.asarray(total / (1 + pi * self.odds))

    def twin(self) -> Self:
        return replace(self, inner=self.inner.twin())

    def sgd(self, *arguments: Any, **options: Any) -> Any:
        return self.inner.sgd(*arguments, **options)


def _odds(seen: Part, unseen: Part | None) -> float:
    return 0.0 if unseen is None else float(unseen.rows.weights.sum() / seen.rows.weights.sum())


def _balanced(
    build: Builder, seen: Part, unseen: Part | None, theta: Floats, inliers: float | None
) -> tuple[Floats, float]:
    """S and C for seen and unseen rows together, and the share π of the seen ones that are inliers.

    Outliers bring no unseen rows, so an estimated π must agree with the C / S that it leads to.
    """
    own, odds, pi = build(seen.rows)[0].evaluate(theta), _odds(seen, unseen), inliers or 1.0
    if unseen is None or not odds:
        return own, pi
    other = build(unseen.rows)[0].evaluate(theta)
    for _ in range(4 if inliers is None else 0):
        mean = (own[0, 0] + pi * odds * other[0, 0]) / (1 + pi * odds)
        rest = max((1 + odds) * mean - odds * other[1, 0], 1e-300)
        pi = float(np.clip(own[1, 0] / rest, 0.1, 1.2))
    return (own + pi * odds * other) / (1 + pi * odds), pi


def _completed(
    build: Builder, completion: Completion, theta: Floats, inliers: float | None, rows: Rows
) -> tuple[Objective, Floats]:
    """For pseudo-rows that were drawn at θ. `inliers` is None if their share is estimated."""
    (seen, unseen), pi = completion(rows), inliers or 1.0
    if unseen is not None and inliers is None:
        pi = _balanced(build, seen, unseen, theta, None)[1]
    inner = build(seen.rows if unseen is None else joined(seen.rows, unseen.rows, pi))[0]
    shares, odds = rows.weights / rows.weights.sum(), _odds(seen, unseen)
    return CompletedObjective(inner, shares, seen, unseen, odds, pi, inliers is None), rows.weights


@dataclass(kw_only=True)
class CompletedLoss(MMDLoss):
    completion: Callable[[Floats], Completion]  # at θ
    builder: Builder  # of the objective on the sample, for A
    given_fraction: float | None  # the inliers' share of the rows that were seen
    _hessian: Floats | None = None
    _left: float | None = None  # the last step, in standard errors

    @classmethod
    def complete(
        cls,
        data: Dataset,
        exact: Builder | None,
        simulated: Builder | None,
        control: Control,
        start: Floats,
        completion: Callable[[Floats], Completion],
        **fields: Any,
    ) -> "CompletedLoss":
        """As `MMDLoss.build`, from builders for whole rows. Its problem needs `finish`."""
        arguments = (completion(start), start, control.inlier_fraction)
        first, second = (b and partial(_completed, b, *arguments) for b in (exact, simulated))
        fields |= {"completion": completion, "given_fraction": control.inlier_fraction}
        fields = {"builder": exact or simulated, "tolerances": _TOLERANCE} | fields
        loss = cls.build(data, first, second, control, start, **fields)
        assert isinstance(loss, CompletedLoss)
        loss.inlier_fraction = loss._among_all(loss._odds)
        return loss

    @property
    def _odds(self) -> float:
        return cast(CompletedObjective, self.on_sample).odds

    def _among_all(self, odds: float) -> float | None:
        """A given inlier fraction, once the unseen rows have joined."""
        pi = self.given_fraction
        return pi and pi * (1 + odds) / (1 + pi * odds)

    def curvature(self, theta: Floats) -> Curvature:
        found = super().curvature(theta)
        self._hessian = found.hessian
        return found

    def _gradient(self, phi: Floats) -> Floats:
        """G(θ, θ), in φ. The inlier fraction is not kept below one, as it is not in H.

        G falls as the square of the share that was seen, and is scaled up so as to have no root
        where nothing is.
        """
        theta = phi.copy()
        theta[self.sds] = np.sqrt(phi[self.sds])
        seen, unseen = self.completion(theta)(self.sample)
        terms = _balanced(self.builder, seen, unseen, theta, self.given_fraction)[0]
        odds = _odds(seen, unseen)
        pi = self._among_all(odds) or terms[1, 0] / max(terms[0, 0], 1e-300)
        scale = ((1 + odds) / (1 + self._odds)) ** 2
        return np.asarray(scale * profile(terms, pi).gradient / self.off_zero(theta, 0)[1])

    def _seen_information(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """H⁻¹A as U diag(s) V⁻¹: in each direction, the share of the information that was seen."""
        assert self._hessian is not None
        phi, units = self.squared(self.off_zero(theta, _STEP)[0]), self.squared(self.units)
        moves = np.diag(_STEP * units * (1 if self.sample.values.shape[1] == 1 else 2))
        lower = phi - moves
        lower[:, self.sds] = np.maximum(lower[:, self.sds], phi[self.sds] / 4)
        pairs = zip(phi + moves, lower, strict=True)
        slopes = np.array(
            [(self._gradient(a) - self._gradient(b)) / (a - b).sum() for a, b in pairs]
        )
        values, axes = np.linalg.eigh(self._hessian * np.outer(units, units))
        sizes = np.maximum(np.abs(values), 1e-7 * np.abs(values).max() + 1e-300)
        root = units[:, None] * axes / np.sqrt(sizes)
        left, shares, right = np.linalg.svd(root.T @ slopes.T @ root)
        left *= np.where(
            np.einsum("ij,ji->j", left, right) < 0, -1, 1
        )  # only noise turns one round
        return root @ left, shares, root @ right.T

    def finish(self, solution: Solution) -> Solution:
        """From the solution for the pilot's pseudo-rows to that for its own."""
        odds, pi = self._odds, solution.inlier_fraction
        solution = replace(solution, inlier_fraction=pi / (1 + odds - pi * odds))
        pilot, units = self.squared(self.start), self.squared(self.units)
        plain = self.squared(solution.theta) - pilot
        length = float(np.max(np.abs(plain) / units, initial=0))
        errors = np.sqrt(np.abs(np.diag(solution.covariance))) + 1e-300
        if odds > _MOST_UNSEEN or not pilot.size:
            self._left = 0.0
            return replace(solution, theta=self.start, flat=np.diag(units))
        if length > _LINEAR and (np.abs(plain) > 2 * errors).any():
            self._left = np.inf
            return solution

        # A is measured at the solution, where the well-determined part of G has gone. What is left
        # of G makes a small share uncertain, so a step trusts none below its own length.
        left, shares, right = self._seen_information(solution.theta)
        gain, cautious = (
            right / np.clip(shares, least, 2) @ np.linalg.inv(left)
            for least in (_LEAST_SEEN, max(length, _LEAST_SEEN))
        )
        covariance = gain @ solution.covariance @ gain.T
        # Along a direction that the rows hardly determine, the root is noise or does not exist.
        step = (
            np.linalg.inv(np.eye(len(pilot)) + covariance / (_VAGUE * units) ** 2)
            @ cautious
            @ plain
        )
        self._left = max(
            float(np.max(np.abs(step) / (np.sqrt(np.abs(np.diag(covariance))) + 1e-300))),
            float(np.max(np.abs(plain) / errors)) / 2,
        )
        theta = pilot + step / max(np.max(np.abs(step) / units) / _LONGEST_STEP, 1)
        theta[self.sds] = np.sqrt(np.maximum(theta[self.sds], pilot[self.sds] / 16))
        flat = np.hstack([solution.flat, right[:, shares < _LEAST_SEEN]])
        return replace(solution, theta=theta, covariance=covariance, flat=flat)

    def distance(self, theta: Floats) -> float:
        """For a `Problem`. A step is trusted to a part of its length, so the last must be short."""
        moved = float(np.max(np.abs(theta - self.start) / self.units, initial=0))
        return moved if self._left is None else max(moved / 2, NEAR * self._left / _LAST_STEP)

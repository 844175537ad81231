"""Named estimates with their standard errors and intervals, by the delta method."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from .._typing import Floats
from .losses import Loss
from .solvers import Solution

Named = dict[str, Floats]


@dataclass(frozen=True)
class Scale:
    """How one quantity is shown, and the scale on which its interval is symmetric."""

    # Finite for a quantity that cannot be negative: symmetric in log(value + log_offset). For a
    # variance that is seen through noise, that is the noise variance.
    log_offset: Floats | float = np.inf
    fraction: bool = False  # symmetric in the log odds
    root: bool = False  # a variance that is shown as a standard deviation
    origin: Floats | float = 0.0  # added last, so that an offset of 1e9 costs no accuracy


@dataclass(frozen=True)
class Estimates:
    """Quantities by name. Names that start with an underscore are not shown to users."""

    values: Named
    errors: Named  # infinite where the data do not determine the value
    scales: dict[str, Scale]
    covariance: Floats  # of all values, flattened in order
    dof: float  # of the t distribution behind intervals
    unidentified: dict[str, str] = field(default_factory=dict)  # name → reason

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"scales": {name: vars(scale) for name, scale in self.scales.items()}}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Estimates":
        scales = {name: Scale(**scale) for name, scale in plain["scales"].items()}
        return cls(**{**plain, "scales": scales})

    @property
    def names(self) -> list[str]:
        return [name for name in self.values if not name.startswith("_")]

    def positions(self, *names: str) -> list[int]:
        """Where these quantities are in `covariance`."""
        ends = dict(
            zip(self.values, np.cumsum([v.size for v in self.values.values()]), strict=True)
        )
        return [i for name in names for i in range(ends[name] - self.values[name].size, ends[name])]

    def multiplier(self, level: float) -> float:
        return float(special.stdtrit(self.dof, (1 + level) / 2))

    def value(self, name: str) -> Any:
        return shown(self.values[name], self.scales[name])

    def stderr(self, name: str) -> Any:
        value, error = self.values[name], self.errors[name]
        if self.scales[name].root:  # half the width of ± one error, which stays finite at zero
            error = (np.sqrt(value + error) - np.sqrt(np.maximum(value - error, 0))) / 2
        return shown(error, Scale())

    def interval(self, name: str, level: float) -> Floats:
        """The value's shape, then (low, high)."""
        scale = self.scales[name]
        value = self.values[name][..., None]
        reach = self.errors[name][..., None] * self.multiplier(level) * np.array([-1, 1])
        log_offset = np.asarray(scale.log_offset)[..., None]
        with np.errstate(all="ignore"):
            if scale.fraction:
                bent = special.expit(special.logit(value) + reach / (value * (1 - value)))
                ends = np.where(np.isnan(bent), np.clip(value + reach, 0, 1), bent)
            else:
                bent = value + (value + log_offset) * np.expm1(reach / (value + log_offset))
                ends = np.where(np.isnan(bent), value + reach, bent)
                ends = np.where(np.isfinite(log_offset), np.maximum(ends, 0), value + reach)
        return np.stack([shown(ends[..., end], scale) for end in (0, 1)], axis=-1)

    def line_variances(self, design: Floats) -> Floats:
        """(n,): of a line's value, at these distances from its pivot."""
        design, at = (
            np.column_stack([np.ones(len(design)), design]),
            self.positions("_height", "coef"),
        )
        variances = np.einsum("ij,ij->i", design @ self.covariance[np.ix_(at, at)], design)
        variances[design[:, 1:][:, np.isinf(self.errors["coef"])].any(axis=1)] = np.inf
        return np.asarray(np.abs(variances))

    def band(self, design: Floats, level: float) -> Floats:
        """(n, 2): the limits of a line about its value, at these distances from its pivot."""
        return np.outer(np.sqrt(self.line_variances(design)) * self.multiplier(level), [-1, 1])

    def widen(self, extra: Floats) -> None:
        """Add the positive part of a matrix to the covariance."""
        scale = np.sqrt(np.abs(np.diag(self.covariance)) + np.abs(np.diag(extra))) + 1e-150
        values, axes = np.linalg.eigh(extra / scale / scale[:, None])
        root = scale[:, None] * axes * np.sqrt(np.maximum(values, 0))
        self.covariance[:] += root @ root.T
        for name, error in self.errors.items():
            added = np.linalg.norm(root[self.positions(name)], axis=1).reshape(error.shape)
            self.errors[name] = np.asarray(np.hypot(error, added))

    def flag_slopes(self, columns: Any, reason: str) -> None:
        """Mark some slopes of a regression as not determined, and with them its intercept."""
        self.flag("coef", columns, reason)
        self.flag("intercept", np.any(columns), reason)

    def flag(self, name: str, where: Any, reason: str) -> None:
        """Mark entries of a quantity as not determined by the data."""
        if np.any(where):
            self.errors[name] = np.where(where, np.inf, self.errors[name])
            self.unidentified.setdefault(name, reason)


def shown(value: Floats, scale: Scale) -> Any:
    """A quantity as users see it: a float or a new array."""
    result = (np.sqrt(np.maximum(value, 0)) if scale.root else value) + scale.origin
    return float(result) if np.ndim(result) == 0 else result


# Multiplies a matrix from the left by the derivative of all quantities, flattened, in φ.
Jacobian = Callable[[Floats], Floats]


def differences(function: Callable[[Floats], Floats], phi: Floats, units: Floats) -> Floats:
    """(…, outputs, p): the derivative of a function of φ, (…, p), that takes leading batch axes."""
    p, steps = phi.shape[-1], 1e-3 * units
    moves = np.eye(p).reshape(p, *[1] * (phi.ndim - 1), p) * steps
    above, below = np.split(function(phi + np.concatenate([moves, -moves])), 2)
    return np.asarray(np.moveaxis(above - below, 0, -1) / (2 * steps[..., None, :]))


@dataclass(frozen=True)
class Quantities:
    """What a fit reports, as functions of its parameters."""

    # From φ, which is θ with its sds squared, to quantities by name. It takes leading batch axes.
    function: Callable[[Floats], Named]
    scales: dict[str, Scale] = field(default_factory=dict)
    # From φ and its units, for a large model in which each quantity depends on few parameters.
    jacobian: Callable[[Floats, Floats], Jacobian] | None = None

    def describe(self, phi: Floats) -> dict[str, Any]:
        return {
            name: shown(value, self.scales.get(name, Scale()))
            for name, value in self.function(phi).items()
            if not name.startswith("_")
        }

    def _dense_jacobian(self, phi: Floats, units: Floats) -> Jacobian:
        def flat(batch: Floats) -> Floats:
            parts = self.function(batch).values()
            return np.hstack(
                [part.reshape(len(batch), math.prod(part.shape[1:])) for part in parts]
            )

        return differences(flat, phi, units).__matmul__

    def estimates(self, loss: Loss, solution: Solution) -> Estimates:
        phi, units = loss.squared(solution.theta), loss.squared(loss.units)
        jacobian = (self.jacobian or self._dense_jacobian)(phi, units)
        covariance = jacobian(jacobian(solution.covariance).T)
        errors = np.sqrt(np.abs(np.diag(covariance)))
        free = np.zeros(len(errors), dtype=bool)
        if solution.flat.size:
            flat = solution.flat / np.linalg.norm(solution.flat / units[:, None], axis=0)
            sensitivity = np.linalg.norm(jacobian(np.diag(units)), axis=1)
            free = np.linalg.norm(jacobian(flat), axis=1) > 0.1 * sensitivity

        values = {name: np.array(value) for name, value in self.function(phi).items()}
        scales = {name: self.scales.get(name, Scale()) for name in values}
        estimates, end = Estimates(values, {}, scales, covariance, loss.dof), 0
        for name, value in values.items():
            at = slice(end, end := end + value.size)
            estimates.errors[name] = errors[at].reshape(value.shape)
            estimates.flag(name, free[at].reshape(value.shape), "the objective is flat along it")
        return estimates

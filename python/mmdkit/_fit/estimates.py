"""Named estimates with their standard errors and intervals, by the delta method."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from scipy import special

from .._typing import Floats
from .problem import Problem
from .solvers import Solution

Named = dict[str, Floats]


@dataclass(frozen=True)
class Scale:
    """How one quantity is shown, and the scale on which its interval is symmetric."""

    # Finite for a quantity that cannot be negative: symmetric in log(value + cushion). A variance
    # seen through noise has the noise variance as its cushion.
    cushion: Floats | float = np.inf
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
        return asdict(self)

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
        cushion = np.asarray(scale.cushion)[..., None]
        with np.errstate(all="ignore"):
            if scale.fraction:
                bent = special.expit(special.logit(value) + reach / (value * (1 - value)))
                ends = np.where(np.isnan(bent), np.clip(value + reach, 0, 1), bent)
            else:
                bent = value + (value + cushion) * np.expm1(reach / (value + cushion))
                ends = np.where(np.isnan(bent), value + reach, bent)
                ends = np.where(np.isfinite(cushion), np.maximum(ends, 0), value + reach)
        return np.stack([shown(ends[..., end], scale) for end in (0, 1)], axis=-1)

    def flag(self, name: str, where: Any, reason: str) -> None:
        """Mark entries of a quantity as not determined by the data."""
        if np.any(where):
            self.errors[name] = np.where(where, np.inf, self.errors[name])
            self.unidentified.setdefault(name, reason)


def shown(value: Floats, scale: Scale) -> Any:
    """A quantity as users see it: a float or a new array."""
    result = (np.sqrt(np.maximum(value, 0)) if scale.root else value) + scale.origin
    return float(result) if np.ndim(result) == 0 else result


@dataclass(frozen=True)
class Report:
    """How a model's parameters are presented."""

    # From θ, with its sds squared, to quantities by name. It takes leading batch axes.
    function: Callable[[Floats], Named]
    scales: dict[str, Scale] = field(default_factory=dict)

    def describe(self, problem: Problem, theta: Floats) -> dict[str, Any]:
        values = self.function(problem.squared(theta))
        return {
            name: shown(value, self.scales.get(name, Scale()))
            for name, value in values.items()
            if not name.startswith("_")
        }

    def estimates(self, problem: Problem, solution: Solution) -> Estimates:
        phi, units = problem.squared(solution.theta), problem.squared(problem.units)
        p, step = len(phi), 1e-3
        moves = np.diag(step * units)
        batch = self.function(phi + np.vstack([np.zeros(p), moves, -moves]))
        flat = np.hstack([value.reshape(2 * p + 1, -1) for value in batch.values()])
        jacobian = (flat[1 : p + 1] - flat[p + 1 :]).T / (2 * step * units)
        covariance = jacobian @ solution.covariance @ jacobian.T
        errors = np.sqrt(np.abs(np.diag(covariance)))
        sensitivity = np.linalg.norm(jacobian * units, axis=1)
        free = np.linalg.norm(jacobian @ solution.flat, axis=1) > 0.1 * sensitivity

        estimates = Estimates(
            {name: np.array(value[0]) for name, value in batch.items()},
            {},
            {name: self.scales.get(name, Scale()) for name in batch},
            covariance,
            max(problem.sample.size - p, 1),
        )
        for name, value in estimates.values.items():
            at = estimates.positions(name)
            estimates.errors[name] = errors[at].reshape(value.shape)
            estimates.flag(name, free[at].reshape(value.shape), "the objective is flat along it")
        return estimates

"""A fitted line seen from another direction: across it, or along one of its covariates."""

from collections.abc import Sequence

import numpy as np

from .._engine.estimates import Estimates, Scale
from .._engine.summary import Summary, table_covariance, write_summary
from .._input import check_number
from .._typing import Floats
from .base import estimate_attributes


def _derived(
    line: Estimates, values: dict[str, Floats], jacobian: Floats, scatter_factor: float
) -> Estimates:
    """By the delta method, from a derivative in the intercept, the slopes and the scatter's
    variance. `scatter_factor` is the new variance over the old."""
    names = ("intercept", "coef", "scatter")
    at = line.positions(*names)
    covariance = jacobian @ line.covariance[np.ix_(at, at)] @ jacobian.T
    unknown = np.isinf(np.hstack([line.errors[name] for name in names]))
    errors = np.where(jacobian[:, unknown].any(axis=1), np.inf, np.abs(np.diag(covariance)) ** 0.5)
    scatter = Scale(line.scales["scatter"].log_offset * scatter_factor, root=True)
    scales = {name: scatter if name == "scatter" else Scale() for name in values}
    found = Estimates(values, {}, scales, covariance, line.dof)
    for name, value in values.items():
        found.errors[name] = errors[found.positions(name)].reshape(value.shape)
    return found


def orthogonal_scatter(line: Estimates) -> Estimates:
    """Holds "scatter": s / √(1 + |coef|²)."""
    coef = line.value("coef")
    factor = 1 / (1 + coef @ coef)
    variance = np.asarray(line.values["scatter"] * factor)
    jacobian = np.r_[0, -2 * variance * factor * coef, factor]
    return _derived(line, {"scatter": variance}, jacobian[None], factor)


def inverse_line(line: Estimates, column: int) -> Estimates:
    """y = a + Σ bᵢxᵢ ± s, solved for xⱼ: −a / bⱼ + y / bⱼ − Σ_{i≠j} bᵢxᵢ / bⱼ ± s / |bⱼ|."""
    old = np.r_[line.value("intercept"), line.value("coef"), line.values["scatter"]]
    at, slope = 1 + column, old[1 + column]
    if slope == 0:
        raise ValueError(f"the slope of column {column} is zero, so the line has no inverse there")
    factors = np.append(np.full(len(old) - 1, -1 / slope), slope**-2)
    new, jacobian = old * factors, np.diag(factors)
    new[at] = 1 / slope
    jacobian[:, at] = -new / slope
    jacobian[-1, at] *= 2
    values = {"intercept": np.array(new[0]), "coef": new[1:-1], "scatter": np.array(new[-1])}
    found = _derived(line, values, jacobian, factors[-1])
    # Fieller's confidence set for a ratio is then unbounded.
    if abs(slope) < line.multiplier(0.95) * line.errors["coef"][column]:
        for name in values:
            found.flag(name, True, "the slope cannot be told from zero")
    return found


class InverseRelation:
    """A fitted line, solved for one covariate. y takes that covariate's place among the slopes.

    Attributes
    ----------
    coef_ : (p,) array
    intercept_, scatter_ : float
    coef_stderr_, intercept_stderr_, scatter_stderr_
    """

    coef_: Floats
    intercept_: float
    scatter_: float

    def __init__(self, line: Estimates, names: Sequence[str], column: int) -> None:
        self._estimates, self._response = inverse_line(line, column), names[column]
        self._labels = {"coef": ["y" if j == column else name for j, name in enumerate(names)]}
        vars(self).update(estimate_attributes(self._estimates))

    def __repr__(self) -> str:
        return str(self.summary())

    def conf_int(self, level: float = 0.95) -> dict[str, Floats]:
        """Confidence intervals, laid out as an estimator's."""
        estimates, level = self._estimates, check_number("level", level, 0, 1)
        return {name: estimates.interval(name, level) for name in estimates.names}

    def cov_params(self) -> Floats:
        """The covariance of the estimates, in the order of `summary`."""
        return table_covariance(self._estimates, self._labels)

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the estimates."""
        heading = [f"The fitted line, solved for {self._response}"]
        notes = [f"Not identified: {why}." for why in set(self._estimates.unidentified.values())]
        level = check_number("level", level, 0, 1)
        return write_summary(heading, self._estimates, self._labels, notes, level)

"""Regression families: a law on the line whose mean follows a linear predictor η.

Var y = dispersion · V(mean), but for the negative binomial family. The dispersion is the variance
for the Gaussian family.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import optimize, special

from ... import models
from ..._typing import Floats
from ...models._base import Params
from ...models._univariate import Univariate

_SNAP = 0.5  # rows whose laws are within this many sds of each other share a rule and a kernel


class Family(ABC):
    model: ClassVar[Univariate]
    law: ClassVar[str]
    direction: ClassVar[tuple[float, ...]] = (1.0,)  # of η in the core's φ
    # The direction in φ of the free dispersion parameter: an sd, or the log of a precision.
    dispersion_direction: ClassVar[tuple[float, ...] | None] = None
    space: ClassVar[str] = "scores"  # where the default kernel acts
    bandwidth: ClassVar[float] = 1.0  # there, or in residual sds
    limits: ClassVar[tuple[float, float]] = (-150.0, 150.0)  # of the η that rules are made for
    largest_dispersion: ClassVar[float] = np.inf

    @abstractmethod
    def link(self, y: Floats) -> Any:
        """A rough η for each response."""

    @abstractmethod
    def mean(self, eta: Floats) -> Any: ...

    @abstractmethod
    def slope(self, mean: Floats) -> Any:
        """The mean's derivative in η."""

    @abstractmethod
    def variance(self, mean: Floats) -> Any: ...

    @abstractmethod
    def params(self, eta: Floats, dispersion: float) -> Params:
        """Of `model`."""

    def origin(self, dispersion: float) -> Floats:
        """φ at η = 0."""
        return np.zeros(1)

    def dispersion(self, phi: Floats) -> Any:
        """From φ at η = 0, with any leading axes."""
        return np.ones(phi.shape[:-1])

    def snap(self, eta: Floats, dispersion: float) -> Floats:
        """η on a grid whose neighbouring laws are close."""
        step = _SNAP * np.sqrt(dispersion)
        return np.asarray(np.round(eta / step) * step)

    def row_weights(self, eta: Floats, typical: float) -> Any:
        """Row weights that make the default kernel efficient. `typical` is the mean information."""
        return 1.0

    def excused(self, eta: Floats, y: Floats, level: float) -> Any:
        """Rows that count however unlikely they are. `level` is a typical η."""
        return False

    def pearson(self, y: Floats, mean: Floats) -> float:
        """The dispersion at which Pearson residuals have a mean square of one."""
        return float(np.mean((y - mean) ** 2 / self.variance(mean)))

    def scale(self, dispersion: Floats, mean: float) -> Floats:
        """The dispersion as it is reported. `mean` is that of the responses."""
        return dispersion

    def information(self, eta: Floats, dispersion: Floats | float) -> Floats:
        """Each row's Fisher information in η, about."""
        mean = self.mean(np.clip(eta, *self.limits))
        return np.asarray(self.slope(mean) ** 2 / (dispersion * self.variance(mean)))

    def saturated(self, y: Floats) -> Any:
        """The η whose mean is y."""
        return self.link(y)

    def log_density(self, y: Floats, eta: Floats, dispersion: Any) -> Floats:
        """Less any term in y alone."""
        return np.asarray(self.model._log_density(self.params(eta, dispersion), y))

    def score_moments(self, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        """Minus the expected slope in η of `scores`, and their variance."""
        information = self.information(eta, dispersion)
        return information, information

    def scores(self, y: Floats, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        """The function of each row that a likelihood sets to zero, and minus its expected slope."""
        mean, slopes = self.mean(eta), self.score_moments(eta, dispersion)[0]
        return (y - mean) / self.slope(mean) * slopes, slopes


class Gaussian(Family):
    model = models.Gaussian()
    law = "scale_mixture"
    direction = (1.0, 0.0)
    dispersion_direction = (0.0, 1.0)
    space = "raw"
    limits = (-1e150, 1e150)

    def link(self, y: Floats) -> Any:
        return y

    def mean(self, eta: Floats) -> Any:
        return eta

    def slope(self, mean: Floats) -> Any:
        return np.ones_like(mean)

    def variance(self, mean: Floats) -> Any:
        return np.ones_like(mean)

    def params(self, eta: Floats, dispersion: float) -> Params:
        return {"loc": eta, "scale": np.sqrt(dispersion)}

    def origin(self, dispersion: float) -> Floats:
        return np.array([0, np.sqrt(dispersion)])

    def information(self, eta: Floats, dispersion: Floats | float) -> Floats:
        return np.full(np.shape(eta), 1 / dispersion)


class _LogLink(Family):
    def link(self, y: Floats) -> Any:
        return np.log(y + 0.5 * self.model._discrete)

    def saturated(self, y: Floats) -> Any:
        return np.log(np.maximum(y, 1e-300))

    def mean(self, eta: Floats) -> Any:
        return np.exp(np.minimum(eta, 700))

    def slope(self, mean: Floats) -> Any:
        return mean


class Exponential(_LogLink):
    model: ClassVar[Univariate] = models.Exponential()
    law = "gamma"
    direction = (0.0, -1.0)

    def variance(self, mean: Floats) -> Any:
        return mean**2

    def params(self, eta: Floats, dispersion: float) -> Params:
        return {"rate": np.exp(-eta)}

    def origin(self, dispersion: float) -> Floats:
        return np.full(2, -np.log(dispersion))


class Gamma(Exponential):
    model = models.Gamma()
    dispersion_direction = (1.0, 1.0)

    def params(self, eta: Floats, dispersion: float) -> Params:
        return {"shape": 1 / dispersion, "rate": np.exp(-eta) / dispersion}

    def dispersion(self, phi: Floats) -> Any:
        return np.exp(-np.clip(phi[..., 0], -5, 25))


class Poisson(_LogLink):
    model: ClassVar[Univariate] = models.Poisson()
    law = "tilted"
    limits = (-30.0, 30.0)

    def variance(self, mean: Floats) -> Any:
        return mean

    def params(self, eta: Floats, dispersion: float) -> Params:
        return {"rate": np.exp(eta)}

    def snap(self, eta: Floats, dispersion: float) -> Floats:
        # Twice the root of a large count has an sd of one.
        steps = np.round(np.where(eta < 0, eta, 2 * np.expm1(eta / 2)) / _SNAP) * _SNAP
        return np.where(steps < 0, steps, 2 * np.log1p(np.abs(steps) / 2))

    def row_weights(self, eta: Floats, typical: float) -> Any:
        return 1 + 0.25 / (np.exp(eta) + 0.5 * min(typical, 1))

    def excused(self, eta: Floats, y: Floats, level: float) -> Any:
        # Where events are rare, each one is unlikely, yet they are all that there is to fit.
        return (y == 1) & (eta < 0) & (eta > level - 5)


class NegativeBinomial(Poisson):
    """Var y = mean + dispersion · mean²."""

    model = models.NegativeBinomial()
    law = "negative_binomial"
    direction = (0.0, -1.0)
    dispersion_direction = (1.0, 1.0)

    def params(self, eta: Floats, dispersion: float) -> Params:
        return {"n": 1 / dispersion, "p": special.expit(-eta - np.log(dispersion))}

    def origin(self, dispersion: float) -> Floats:
        return np.full(2, -np.log(dispersion))

    def dispersion(self, phi: Floats) -> Any:
        return np.exp(-np.clip(phi[..., 0], -5, 25))

    def snap(self, eta: Floats, dispersion: float) -> Floats:
        # 2 asinh(√(dispersion · count)) / √dispersion has an sd of one, for large counts.
        root = np.sqrt(dispersion)
        sds = 2 * (np.arcsinh(root * np.exp(eta / 2)) - np.arcsinh(root)) / root
        steps = np.round(np.where(eta < 0, eta, sds) / _SNAP) * _SNAP
        large = 2 * np.log(np.sinh(np.abs(steps) * root / 2 + np.arcsinh(root)) / root)
        return np.where(steps < 0, steps, large)

    def log_density(self, y: Floats, eta: Floats, dispersion: Any) -> Floats:
        n, log_odds = 1 / dispersion, eta + np.log(dispersion)
        ways = -special.betaln(n, y + 1) - np.log(n + y)
        return np.asarray(ways + y * special.log_expit(log_odds) + n * special.log_expit(-log_odds))

    def pearson(self, y: Floats, mean: Floats) -> float:
        def excess(log_dispersion: float) -> float:
            return float(np.mean((y - mean) ** 2 / (mean + np.exp(log_dispersion) * mean**2)) - 1)

        ends = np.log([1e-3 / max(mean.mean(), 1), 100])  # from all but a Poisson law
        if excess(ends[0]) <= 0 or excess(ends[1]) >= 0:
            return float(np.exp(ends[int(excess(ends[0]) > 0)]))
        return float(np.exp(optimize.brentq(excess, ends[0], ends[1], xtol=0.01)))

    def information(self, eta: Floats, dispersion: Floats | float) -> Floats:
        return np.asarray(1 / (np.exp(-np.clip(eta, *self.limits)) + dispersion))


class OverdispersedPoisson(NegativeBinomial):
    """Rows are weighted as for a Poisson law, so where the mean is not quite log-linear, the
    coefficients are still those of Poisson regression."""

    def score_moments(self, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        mean = self.mean(eta)
        return mean, mean + dispersion * mean**2

    def scale(self, dispersion: Floats, mean: float) -> Floats:
        return 1 + dispersion * mean  # the variance over the mean, which is 1 for a Poisson law


class _LogitLink(Family):
    limits = (-30.0, 30.0)

    def link(self, y: Floats) -> Any:
        return special.logit(y)

    def mean(self, eta: Floats) -> Any:
        return special.expit(eta)

    def slope(self, mean: Floats) -> Any:
        return mean * (1 - mean)

    def variance(self, mean: Floats) -> Any:
        return mean * (1 - mean)


class Beta(_LogitLink):
    model = models.Beta()
    law = "beta_by_mean"
    direction = (1.0, 0.0)
    dispersion_direction = (0.0, 1.0)
    limits = (-15.0, 15.0)
    largest_dispersion = 0.99

    def params(self, eta: Floats, dispersion: float) -> Params:
        precision = 1 / dispersion - 1
        return {"a": precision * special.expit(eta), "b": precision * special.expit(-eta)}

    def origin(self, dispersion: float) -> Floats:
        return np.array([0, -special.logit(dispersion)])

    def dispersion(self, phi: Floats) -> Any:
        return special.expit(-np.clip(phi[..., 1], -5, 25))

    def snap(self, eta: Floats, dispersion: float) -> Floats:
        return super().snap(eta, min(4 * dispersion, 1))

    def score_moments(self, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        a, b = self.params(eta, dispersion).values()
        trigammas = sum(1 / x**2 + 1 / (x + 0.5 + 0.11 / (x + 1)) for x in (a, b))  # to 0.1%
        information = (a * b / (a + b)) ** 2 * trigammas
        return information, information

    def scores(self, y: Floats, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        a, b = self.params(eta, dispersion).values()
        gaps = special.logit(y) - special.digamma(a) + special.digamma(b)
        return a * b / (a + b) * gaps, self.score_moments(eta, dispersion)[0]


class Logistic(_LogitLink):
    model = models.Binomial(n=1)
    law = "tilted"
    space = "raw"
    bandwidth = 0.25
    weight_floor = 0.1  # with none, the weights would give maximum likelihood

    def params(self, eta: Floats, dispersion: float) -> Params:
        return {"n": 1, "p": special.expit(eta)}

    def snap(self, eta: Floats, dispersion: float) -> Floats:
        return np.zeros_like(eta)

    def log_density(self, y: Floats, eta: Floats, dispersion: Any) -> Floats:
        return np.asarray(special.log_expit(eta * (2 * y - 1)))

    def row_weights(self, eta: Floats, typical: float) -> Any:
        return 1 / (self.information(eta, 1) + self.weight_floor * typical)


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "exponential": Exponential(),
    "gamma": Gamma(),
    "beta": Beta(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
}

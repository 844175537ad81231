"""Models for `mmdkit.MMDEstimator`. A parameter that is given a value is held fixed."""

from ._base import Model
from ._counts import Binomial, DiscreteUniform, Geometric, NegativeBinomial, Poisson
from ._location import Cauchy, Gaussian, Laplace, StudentT, Uniform
from ._multivariate import Dirac, MultivariateGaussian
from ._simulator import Simulator
from ._skewed import Beta, Exponential, Gamma, LogNormal, Pareto

__all__ = [
    "Beta",
    "Binomial",
    "Cauchy",
    "Dirac",
    "DiscreteUniform",
    "Exponential",
    "Gamma",
    "Gaussian",
    "Geometric",
    "Laplace",
    "LogNormal",
    "Model",
    "MultivariateGaussian",
    "NegativeBinomial",
    "Pareto",
    "Poisson",
    "Simulator",
    "StudentT",
    "Uniform",
]

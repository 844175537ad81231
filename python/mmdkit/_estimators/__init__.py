"""The five estimators, and the results that they give."""

from .._fit.bootstrap import BootstrapResult
from .._fit.control import FitProgress
from .._fit.summary import Summary
from .._latent import DeconvolutionMixture, ErrorsInVariablesRegressor, GoodnessOfFitResult
from .._robust import MMDClassifier, MMDEstimator, MMDRegressor

__all__ = [
    "BootstrapResult",
    "DeconvolutionMixture",
    "ErrorsInVariablesRegressor",
    "FitProgress",
    "GoodnessOfFitResult",
    "MMDClassifier",
    "MMDEstimator",
    "MMDRegressor",
    "Summary",
]

"""Estimators whose latent law is a Gaussian mixture: deconvolution and errors in variables."""

from .goodness import GoodnessOfFitResult
from .mixture import DeconvolutionMixture
from .regressor import ErrorsInVariablesRegressor

__all__ = ["DeconvolutionMixture", "ErrorsInVariablesRegressor", "GoodnessOfFitResult"]

"""The estimators, and the results that they give."""

from .._engine.bootstrap import BootstrapResult
from .._engine.control import FitProgress
from .._engine.summary import Summary
from .classifier import MMDClassifier
from .curve import CurveRegressor
from .errors_in_variables import ErrorsInVariablesRegressor
from .estimator import MMDEstimator
from .goodness import GoodnessOfFitResult
from .mixture import DeconvolutionMixture
from .regressor import MMDRegressor

__all__ = [
    "BootstrapResult",
    "CurveRegressor",
    "DeconvolutionMixture",
    "ErrorsInVariablesRegressor",
    "FitProgress",
    "GoodnessOfFitResult",
    "MMDClassifier",
    "MMDEstimator",
    "MMDRegressor",
    "Summary",
]

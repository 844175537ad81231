"""Robust estimation and regression by minimum MMD."""

from .classifier import MMDClassifier
from .estimator import MMDEstimator
from .regressor import MMDRegressor

__all__ = ["MMDClassifier", "MMDEstimator", "MMDRegressor"]

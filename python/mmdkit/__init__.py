"""Inference by Maximum Mean Discrepancy."""

import importlib
import importlib.metadata
from types import ModuleType

from . import _runtime, datasets, distances, exceptions, kernels, models, noise
from ._estimators import (
    BootstrapResult,
    CurveRegressor,
    DeconvolutionMixture,
    ErrorsInVariablesRegressor,
    FitProgress,
    GoodnessOfFitResult,
    MMDClassifier,
    MMDEstimator,
    MMDRegressor,
    Summary,
)
from ._gram import Witness, conv_mmd2, mmd2, witness
from ._runtime import show_config
from ._stream import (
    LinearMMDResult,
    SequentialMMDTest,
    StreamingMMD,
    StreamingMMDResult,
    linear_mmd_test,
)
from ._two_sample import (
    BandwidthProfile,
    ColumnTestsResult,
    MMDInterval,
    MMDTestResult,
    ReferenceTest,
    bandwidth_profile,
    column_tests,
    conv_mmd_interval,
    mmd_interval,
    mmd_test,
)

__all__ = [
    "BandwidthProfile",
    "BootstrapResult",
    "ColumnTestsResult",
    "CurveRegressor",
    "DeconvolutionMixture",
    "ErrorsInVariablesRegressor",
    "FitProgress",
    "GoodnessOfFitResult",
    "LinearMMDResult",
    "MMDClassifier",
    "MMDEstimator",
    "MMDInterval",
    "MMDRegressor",
    "MMDTestResult",
    "ReferenceTest",
    "SequentialMMDTest",
    "StreamingMMD",
    "StreamingMMDResult",
    "Summary",
    "Witness",
    "bandwidth_profile",
    "column_tests",
    "conv_mmd2",
    "conv_mmd_interval",
    "datasets",
    "distances",
    "exceptions",
    "kernels",
    "linear_mmd_test",
    "mmd2",
    "mmd_interval",
    "mmd_test",
    "models",
    "noise",
    "show_config",
    "witness",
]
__version__ = importlib.metadata.version("mmdkit")

_runtime.start()


def __getattr__(name: str) -> ModuleType:
    # matplotlib is optional and slow to import.
    if name == "plot":
        return importlib.import_module("mmdkit.plot")
    raise AttributeError(f"module 'mmdkit' has no attribute {name!r}")

"""Permutation tests, bandwidth profiles and confidence intervals."""

from .columns import ColumnTestsResult, column_tests
from .interval import MMDInterval, conv_mmd_interval, mmd_interval
from .omnibus import mmd_test
from .profile import BandwidthProfile, bandwidth_profile
from .reference import ReferenceTest
from .result import MMDTestResult

__all__ = [
    "BandwidthProfile",
    "ColumnTestsResult",
    "MMDInterval",
    "MMDTestResult",
    "ReferenceTest",
    "bandwidth_profile",
    "column_tests",
    "conv_mmd_interval",
    "mmd_interval",
    "mmd_test",
]

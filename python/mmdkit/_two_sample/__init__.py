"""Permutation tests, bandwidth profiles and confidence intervals."""

from .interval import MMDInterval, conv_mmd_interval, mmd_interval
from .profile import BandwidthProfile, bandwidth_profile
from .quadratic import MMDTestResult, mmd_test

__all__ = [
    "BandwidthProfile",
    "MMDInterval",
    "MMDTestResult",
    "bandwidth_profile",
    "conv_mmd_interval",
    "mmd_interval",
    "mmd_test",
]

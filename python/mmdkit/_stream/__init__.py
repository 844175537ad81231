"""Tests whose cost is linear in the number of rows."""

from .linear import LinearMMDResult, linear_mmd_test
from .sequential import SequentialMMDTest
from .streaming import StreamingMMD, StreamingMMDResult

__all__ = [
    "LinearMMDResult",
    "SequentialMMDTest",
    "StreamingMMD",
    "StreamingMMDResult",
    "linear_mmd_test",
]

"""Statistics built on sums over all pairs of rows."""

from .convolved import conv_mmd2
from .mmd import mmd2
from .witness_function import Witness, witness

__all__ = ["Witness", "conv_mmd2", "mmd2", "witness"]

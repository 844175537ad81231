"""Plots, on matplotlib. Each function draws on ``ax``, or on a new figure, and returns the axes."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "mmdkit.plot needs matplotlib; install it with `pip install matplotlib`, or with "
        "`pip install '.[plot]'` in a checkout of mmdkit",
        name="matplotlib",
    ) from error

from ._columns import column_tests
from ._convergence import convergence
from ._corner import corner
from ._density import density
from ._explore import Explorer, explore
from ._laws import judge, separation
from ._regression import regression
from ._residuals import residuals
from ._tests import bandwidth_profile, kernel_weights, null_distribution
from ._witness import witness

__all__ = [
    "Explorer",
    "bandwidth_profile",
    "column_tests",
    "convergence",
    "corner",
    "density",
    "explore",
    "judge",
    "kernel_weights",
    "null_distribution",
    "regression",
    "residuals",
    "separation",
    "witness",
]

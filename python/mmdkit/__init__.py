"""Inference by Maximum Mean Discrepancy."""

import importlib
import importlib.metadata
from types import ModuleType

from . import _runtime, datasets, distances, exceptions, kernels, models, noise  # noqa: F401
from ._fit.bootstrap import BootstrapResult  # noqa: F401
from ._fit.control import FitProgress  # noqa: F401
from ._fit.summary import Summary  # noqa: F401
from ._gram import *  # noqa: F403
from ._latent import *  # noqa: F403
from ._robust import *  # noqa: F403
from ._runtime import show_config  # noqa: F401
from ._stream import *  # noqa: F403
from ._two_sample import *  # noqa: F403

__version__ = importlib.metadata.version("mmdkit")

_runtime.start()


def __getattr__(name: str) -> ModuleType:
    # matplotlib is optional and slow to import.
    if name == "plot":
        return importlib.import_module("mmdkit.plot")
    raise AttributeError(f"module 'mmdkit' has no attribute {name!r}")

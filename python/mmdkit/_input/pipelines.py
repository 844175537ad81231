"""Catches a scikit-learn pipeline that rescales X, and passes its error bars on unchanged."""

import inspect
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._typing import Bools, Floats

_ROUNDING = 1e-6  # of a mean and a standard deviation that a scaler made 0 and 1, in float32


def _earlier_steps() -> list[Any]:
    """The transformers of the pipelines whose `fit` has called this.

    scikit-learn does not tell a step that it is in a pipeline, so this asks the call stack.
    """
    steps, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name.startswith("fit") and frame.f_code.co_varnames[:1] == ("self",):
            caller = frame.f_locals.get("self")
            if isinstance(caller, Pipeline):
                steps += [step for _, step in caller.steps[:-1]]
    return steps


def check_not_rescaled(X: Floats, noisy: Bools) -> None:
    """Refuse to fit if an earlier step has rescaled a column that is `noisy`.

    A scaler that is a step shows by its `scale_`. One inside another transformer shows by leaving
    a column exactly standardised. Outside a pipeline, the user may have scaled the bars too.
    """
    if not noisy.any() or not (steps := _earlier_steps()):
        return
    scaler = any(getattr(step, "scale_", None) is not None for step in steps)
    moments = np.array([np.nanmean(X[:, noisy], axis=0), np.nanstd(X[:, noisy], axis=0) - 1])
    if scaler or (np.abs(moments) < _ROUNDING).all(axis=0).any():
        raise ValueError(
            "X was rescaled by a scaler in the Pipeline, but its error bars were not, which would "
            "bias the fit; remove the scaler, as mmdkit's fits do not depend on the units of X"
        )

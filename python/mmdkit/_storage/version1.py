"""Reads the states of format version 1. Only this file knows their names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

State = dict[str, Any]

_REFINED = {"DeconvolutionMixture", "ErrorsInVariablesRegressor", "MMDEstimator"}


def _estimates(old: State) -> State:
    def scale(fields: State) -> State:
        return {"log_offset" if key == "cushion" else key: value for key, value in fields.items()}

    return old | {"scales": {name: scale(fields) for name, fields in old["scales"].items()}}


def _latent_law(old: State) -> State:
    """It had no background, and its coordinates were centred on the data and scaled to them."""
    coordinates = old["frame"]
    scale = np.linalg.norm(np.linalg.inv(coordinates["map"]), axis=1)
    return {
        "coordinates": coordinates,
        "mixture": old["latent"],
        "spreads": np.ones(len(scale)),
        "log_odds": np.array([-1e300]),
        "scatter_trend": None,
        "judge": None,
        "bends": None,
        "extent": np.array([coordinates["origin"], scale]),
    }


def upgrade(classes: Sequence[str], old: State) -> State:
    """The current state of an object, given the names of its class and of that class's bases."""
    state = dict(old)
    if "_plain_estimates" in old:
        state["_plain_estimates"] = _estimates(old["_plain_estimates"])
        state |= {"_levels": None, "_y_unit": None, "_n_groups": None, "_incomplete": {}}
    if "_plain_law" in old:
        state["_plain_law"] = _latent_law(old["_plain_law"])
    if _REFINED.intersection(classes):
        # A fit was plain convMMD, and its bootstrap must refit the same estimator.
        fitted = "_plain_estimates" in old
        state |= {"refine": False, "refined_": False} if fitted else {"refine": True}
        state["selection"] = None
    if "ErrorsInVariablesRegressor" in classes:
        fitted = "_plain_estimates" in old
        state |= {"scatter": "constant" if fitted else "auto", "fit_intercept": True}
        state |= {"_reduced_chi2": np.nan} if fitted else {}
    if "LinearPredictor" in classes:
        state["fit_intercept"] = True
        if "_plain_estimates" in old:
            state |= {"_had_offset": False, "_aside": None, "_resolution": 0.0}
    if "MMDRegressor" in classes:
        state |= {"refine": False, "refined_": False} if "coef_" in old else {"refine": True}
    if "LinearPredictor" in classes:
        state["noise"] = "gaussian"
        if "_plain_estimates" in old:
            state |= {"_plain_law": None, "_drawn": None, "_had_error_bars": False}
    if "MMDRegressor" in classes and "_plain_estimates" in old:
        state |= {"_scale_trend": None, "_overdispersion": 0.0}
    if "MMDTestResult" in classes:
        state["method"] = "exact"
    if "SequentialMMDTest" in classes and old["_state"]["games"] is not None:
        state["_state"] = old["_state"] | {"games": old["_state"]["games"] | {"replay": None}}
    return state

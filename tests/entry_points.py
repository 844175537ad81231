"""Every public call that takes data, in one form, for the tests that all of them must pass."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import mmdkit as mk

N = 40


@dataclass(frozen=True)
class Entry:
    """`call` takes the arguments in `roles` by keyword, and returns numbers.

    A role is one of:
      "sample"   (n, d), the first argument
      "other"    (n, d), more rows of the same variables
      "sds"      (n, d), error bars of the nearest sample before it
      "response" (n,), and "label" (n,) of 0 and 1, for the rows of the sample
      "row_sd"   (n,), error bars of the response, and "weight" (n,)
    """

    call: Callable
    roles: dict[str, str]
    d: int = 2
    min_rows: int = 1
    fitted: bool = False  # its columns must match those of earlier data, named by COLUMNS
    moves: bool = False  # its numbers move with an offset in the data
    gaps: tuple[
        str, ...
    ] = ()  # the arguments in which a missing cell is data, and no error; in the
    # error bars of these, infinity is a missing cell too

    def __call__(self, **arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mk.exceptions.IdentificationWarning)
            warnings.simplefilter("ignore", mk.exceptions.InlierFractionWarning)
            found = self.call(**arguments)
        parts = found if isinstance(found, tuple) else [found]
        return np.concatenate([np.ravel(part) for part in parts]).astype(float)

    def data(self, n=N):
        """Small whole numbers, which every dtype holds exactly."""
        rng = np.random.default_rng(1)
        sample = np.round(rng.normal(100, 20, (n, self.d))).clip(0, 255)
        line = sample.mean(axis=1) + rng.normal(0, 10, n)
        draw = {
            "sample": lambda: sample,
            "other": lambda: np.round(rng.normal(110, 25, (n, self.d))).clip(0, 255),
            "sds": lambda: rng.integers(1, 5, (n, self.d)),
            "response": lambda: np.round(line),
            "label": lambda: line > 100,
            "row_sd": lambda: rng.integers(1, 5, n),
            "weight": lambda: rng.integers(1, 3, n),
        }
        return {name: draw[role]().astype(float) for name, role in self.roles.items()}


COLUMNS = ["a", "b"]
KERNEL = mk.kernels.Gaussian([20.0, 35.0])
SEEDED = {"random_state": 0}
PAIR = {"x": "sample", "y": "other"}
LAWS = {"p": "sample", "q": "other"}
CONVOLVED = {"observed": "sample", "err": "sds", "latent": "other"}
ROWS = {"X": "sample"}
NOISY = ROWS | {"err": "sds"}
LINE = ROWS | {"y": "response"}
NOISY_LINE = ROWS | {"x_err": "sds", "y": "response", "y_err": "row_sd"}
LABELLED = ROWS | {"y": "label"}
WEIGHTED = {"sample_weight": "weight"}


def _tilted(params, X):
    return params["slope"] * X.sum(axis=1)


_QUICK = {"scatter": 10, "noise_pairing": "paired", "n_components": 1, "contamination": 0}

ESTIMATORS = {
    "CurveRegressor": (
        functools.partial(mk.CurveRegressor, _tilted, {"slope": 0.5}, **_QUICK),
        NOISY_LINE,
    ),
    "DeconvolutionMixture": (functools.partial(mk.DeconvolutionMixture, 1), NOISY),
    "ErrorsInVariablesRegressor": (functools.partial(mk.ErrorsInVariablesRegressor, 1), NOISY_LINE),
    "MMDEstimator": (functools.partial(mk.MMDEstimator, mk.models.MultivariateGaussian()), NOISY),
    "MMDRegressor": (mk.MMDRegressor, LINE),
    "MMDClassifier": (mk.MMDClassifier, LABELLED),
}


def _gaps(roles):
    """Fits with error bars take gaps."""
    return ("X", "y") if "sds" in roles.values() else ()


def _reading(function, *attributes, **options):
    def call(**arguments):
        result = function(**arguments, **options)
        return tuple(getattr(result, name) for name in attributes) or result

    return call


def _fit(name, **options):
    def call(**arguments):
        fit = ESTIMATORS[name][0](**SEEDED, **options).fit(**arguments)
        # Widths, unlike estimates, do not move with an offset.
        return tuple(
            np.diff(interval) for key, interval in fit.conf_int().items() if key != "intercept"
        )

    return call


def _with_names(data, first):
    import pandas as pd

    return data | {first: pd.DataFrame(data[first], columns=COLUMNS)}


@functools.cache
def _fitted(name):
    make, roles = ESTIMATORS[name]
    return make(**SEEDED).fit(**_with_names(Entry(None, roles).data(200), "X"))


def _method(name, method, roles, *attributes, gaps=(), **options):
    def call(**arguments):
        return getattr(_fitted(name), method)(**arguments)

    return Entry(
        _reading(call, *attributes, **options),
        roles,
        fitted=True,
        moves=True,
        gaps=gaps or _gaps(roles),
    )


def _bootstrap(name):
    def call(**arguments):
        result = _fitted(name).bootstrap(**arguments, n_resamples=2, n_jobs=1, **SEEDED)
        return tuple(result.samples.values())

    roles = ESTIMATORS[name][1]
    return Entry(call, roles, min_rows=2, fitted=True, moves=True, gaps=_gaps(roles))


@functools.cache
def _exact_curve():
    return ESTIMATORS[_CURVE][0]().fit(**_with_names(Entry(None, LINE).data(200), "X"))


def _bootstrap_curve(**arguments):
    """Without error bars, which would make each of these many fits four times as long."""
    return _exact_curve().bootstrap(**arguments, **_RESAMPLES).samples["slope"]


def _witness_at(points):
    return mk.witness(**_with_names(Entry(None, PAIR).data(), "x"), kernel=KERNEL)(points)


def _against(reference, batch):
    return mk.ReferenceTest(reference, **_FEW).test(batch).statistic


def _stream(x, y):
    return mk.StreamingMMD(KERNEL).update(x, y).result().statistic


def _sequential(x, y):
    return mk.SequentialMMDTest(KERNEL, **SEEDED).update(x, y).pvalue


def _distance(function, *attributes, **options):
    return Entry(_reading(function, *attributes, **options), LAWS, d=1)


_FEW = {"n_permutations": 19, **SEEDED}
_RESAMPLES = {"n_resamples": 2, "n_jobs": 1, **SEEDED}
_CURVE = "CurveRegressor"  # whose parameters are in the units of the data, offset and all
_MIXTURE, _EIV = "DeconvolutionMixture", "ErrorsInVariablesRegressor"

ENTRIES = {
    "mmd2": Entry(mk.mmd2, PAIR, min_rows=2),
    "conv_mmd2": Entry(_reading(mk.conv_mmd2, kernel=KERNEL, **SEEDED), CONVOLVED, min_rows=2),
    "mmd_interval": Entry(_reading(mk.mmd_interval, "estimate", kernel=KERNEL), PAIR),
    "conv_mmd_interval": Entry(_reading(mk.conv_mmd_interval, "estimate", **SEEDED), CONVOLVED),
    "mmd_test": Entry(
        _reading(mk.mmd_test, "statistic", "pvalue", **_FEW),
        {"x": "sample", "x_err": "sds", "y": "other", "y_err": "sds"},
        min_rows=2,
    ),
    "column_tests": Entry(
        _reading(mk.column_tests, "scores", "pvalue", **_FEW), PAIR, min_rows=2, gaps=("x", "y")
    ),
    "ReferenceTest.test": Entry(_against, {"reference": "sample", "batch": "other"}, min_rows=2),
    "bandwidth_profile": Entry(_reading(mk.bandwidth_profile, "mmd2", **_FEW), PAIR, min_rows=4),
    "linear_mmd_test": Entry(
        _reading(mk.linear_mmd_test, "statistic", "pvalue", kernels=KERNEL, **SEEDED),
        PAIR,
        min_rows=2,
    ),
    "StreamingMMD.update": Entry(_stream, PAIR, min_rows=0),
    "SequentialMMDTest.update": Entry(_sequential, PAIR, min_rows=0),
    "witness": Entry(_reading(mk.witness, "scale", kernel=KERNEL, normalize=True), PAIR),
    "Witness.__call__": Entry(
        _witness_at, {"points": "sample"}, min_rows=0, fitted=True, moves=True
    ),
    "kernels.Kernel.__call__": Entry(KERNEL, PAIR),
    "distances.wasserstein1": _distance(mk.distances.wasserstein1),
    "distances.dudley": _distance(mk.distances.dudley),
    "distances.mmd": _distance(mk.distances.mmd, kernel=mk.kernels.Gaussian(20.0)),
    "distances.best_judge": _distance(mk.distances.best_judge, "gap"),
    "distances.total_variation": _distance(mk.distances.total_variation),
    "distances.kl_divergence": _distance(mk.distances.kl_divergence),
    "distances.ramp": Entry(
        _reading(mk.distances.ramp, "gap", centre=105, budget=0.5), LAWS, d=1, moves=True
    ),
    "noise.Empirical": Entry(
        _reading(mk.noise.Empirical, "draws"), {"draws": "sample"}, d=1, min_rows=2, moves=True
    ),
    "noise.from_replicates": Entry(
        _reading(mk.noise.from_replicates, "err"),
        {"measurements": "sample"},
        min_rows=3,
        gaps=("measurements",),
    ),
    **{
        f"{name}.fit": Entry(_fit(name), roles | WEIGHTED, min_rows=2, gaps=_gaps(roles))
        for name, (_, roles) in ESTIMATORS.items()
    },
    **{f"{name}.score": _method(name, "score", roles) for name, (_, roles) in ESTIMATORS.items()},
    **{f"{name}.bootstrap": _bootstrap(name) for name in ESTIMATORS},
    "offset in MMDRegressor.fit": Entry(
        _fit("MMDRegressor"), LINE | {"offset": "row_sd"}, min_rows=2
    ),
    "offset in MMDClassifier.predict_proba": _method(
        "MMDClassifier", "predict_proba", ROWS | {"offset": "row_sd"}
    ),
    f"{_MIXTURE}.score_samples": _method(_MIXTURE, "score_samples", ROWS, gaps=("X",)),
    f"{_MIXTURE}.confidence_band": _method(_MIXTURE, "confidence_band", ROWS),
    f"{_MIXTURE}.denoise": _method(_MIXTURE, "denoise", NOISY),
    f"{_MIXTURE}.predict": _method(_MIXTURE, "predict", NOISY),
    f"{_MIXTURE}.predict_proba": _method(_MIXTURE, "predict_proba", NOISY),
    f"{_MIXTURE}.goodness_of_fit": _method(
        _MIXTURE, "goodness_of_fit", NOISY, "statistic", **_RESAMPLES
    ),
    f"{_CURVE}.fit": Entry(
        _fit(_CURVE), NOISY_LINE | WEIGHTED, d=1, min_rows=2, moves=True, gaps=("X", "y")
    ),
    f"{_CURVE}.bootstrap": Entry(
        _bootstrap_curve, LINE, min_rows=2, fitted=True, moves=True, gaps=("y",)
    ),
    f"{_CURVE}.predict": _method(_CURVE, "predict", ROWS | {"x_err": "sds"}),
    f"{_CURVE}.confidence_band": _method(_CURVE, "confidence_band", ROWS),
    f"{_EIV}.predict": _method(_EIV, "predict", ROWS | {"x_err": "sds"}),
    f"{_EIV}.predict_interval": _method(_EIV, "predict_interval", ROWS | {"x_err": "sds"}),
    f"{_EIV}.confidence_band": _method(_EIV, "confidence_band", ROWS),
    f"{_EIV}.denoise": _method(_EIV, "denoise", NOISY_LINE),
    f"{_EIV}.goodness_of_fit": _method(
        _EIV, "goodness_of_fit", NOISY_LINE, "statistic", **_RESAMPLES
    ),
    **{
        f"MMDRegressor.{method}": _method("MMDRegressor", method, ROWS)
        for method in ("predict", "predict_interval", "confidence_band", "sample")
    },
    **{
        f"MMDClassifier.{method}": _method("MMDClassifier", method, ROWS)
        for method in (
            "predict",
            "predict_proba",
            "predict_log_proba",
            "decision_function",
            "confidence_band",
            "sample",
        )
    },
}

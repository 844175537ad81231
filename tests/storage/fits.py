"""Default fits of a spread of problems, and the script that stores them with what they compute.

    python -m tests.storage.fits

Run it with a released mmdkit, once for each format version. The files never change.
"""

import pickle

import numpy as np

import mmdkit as mk
from bench.accuracy._noisy import line, mix
from mmdkit._storage import FORMAT_VERSION
from tests.storage.examples import FIXTURES


def problems():
    """By name: an estimator, and the arguments of its fit."""
    rng, found = np.random.default_rng(0), {}
    for variant in ("plain", "t", "leverage", "trend", "trend-measured", "correlated", "dummy"):
        data = line(0, variant, 400)
        found[f"line, {variant}"] = (
            mk.ErrorsInVariablesRegressor(noise=data.noise),
            {"X": data.X, "y": data.y, **data.bars},
        )
    for law in ("gaussian", "laplace"):
        X, err = mix(0, law, 600)
        found[f"mixture, {law}"] = mk.DeconvolutionMixture(noise=law), {"X": X, "err": err}
    true = rng.choice([-2, 2], (600, 1)) + rng.normal(0, 0.5, (600, 1))
    err = 0.5 * np.exp(0.3 * true)
    found["mixture, trend"] = mk.DeconvolutionMixture(), {"X": rng.normal(true, err), "err": err}
    found["gamma"] = mk.MMDEstimator(mk.models.Gamma()), {"X": rng.gamma(3, 2, (400, 1))}
    return found


def results(fit, arguments):
    found, X = fit.conf_int(), arguments["X"][:20]
    if isinstance(fit, mk.ErrorsInVariablesRegressor):
        found |= {"line": fit.predict(X), "band": fit.confidence_band(X)}
        found["measured"] = fit.predict(X, x_err=[[0.3, 0][: X.shape[1]]])
    if isinstance(fit, mk.DeconvolutionMixture):
        found |= {"density": fit.score_samples(X), "band": fit.confidence_band(X)}
    if hasattr(fit, "denoise"):
        found["denoised"] = np.array(fit.denoise(**arguments))[:, :60]
    return found


if __name__ == "__main__":
    stored = {}
    for name, (estimator, arguments) in problems().items():
        estimator.fit(**arguments)
        stored[name] = pickle.dumps(estimator, 4), arguments, results(estimator, arguments)
    (FIXTURES / "fits" / f"version{FORMAT_VERSION}.pickle").write_bytes(pickle.dumps(stored, 4))

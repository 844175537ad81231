"""One object of each public class, and the script that stores them for the current format.

    python -m tests.storage.examples

Run it once for each new format version. The files of a released version never change.
"""

import dataclasses
import pickle
from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd

import mmdkit as mk
from mmdkit._storage import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


def draw_normal(params, n, rng):
    """Stored simulators refer to this function by name, so it must stay here."""
    return rng.normal(params["loc"], 1, n)


def bowl(params, X):
    """Stored curves refer to this function by name too."""
    return X @ [params["a"], params["b"]] + params["c"] * X[:, 0] ** 2


def make_data():
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 150, 2))
    y = x @ [1.0, -1.0] + rng.normal(size=150)
    return {"x": x, "other": other + 0.5, "y": y, "err": rng.uniform(0.1, 0.3, 150)}


def _kernels_and_laws():
    k, models = mk.kernels, mk.models
    yield k.Gaussian([1.0, 2.0]).smoothed(0.5)
    yield from (k.Laplace(), k.Matern(2.0, nu=2.5), k.Cauchy(1.0, columns=[1]))
    yield k.InverseMultiquadric(1.0)
    yield k.Sum([k.Gaussian(1.0), k.Laplace(2.0)], [1, 3])
    yield k.Mapped(k.Gaussian(1.0), [[1, 1], [0, 2]])
    yield from (mk.noise.StudentT(4), mk.noise.Empirical([-1, 0, 2]))
    for name in models.__all__:
        model = getattr(models, name)
        if dataclasses.is_dataclass(model) and model is not models.Simulator:
            yield model(10) if model is models.Binomial else model()
    yield models.Simulator(draw_normal, {"loc": 0.0}, {"loc": (-5, None)})


def _tests(x, other):
    kernel, seeded = mk.kernels.Gaussian(1.0), {"random_state": 0}
    yield mk.mmd_test(x, other, n_permutations=19, **seeded)
    yield mk.bandwidth_profile(x, other, [1, 2], n_permutations=19, **seeded)
    yield mk.column_tests(x, other, n_permutations=19, **seeded)
    yield mk.ReferenceTest(x[:20], kernel, n_permutations=19, **seeded)
    yield mk.mmd_interval(x, other)
    yield mk.linear_mmd_test(x, other, **seeded)
    yield mk.witness(x * u.m, other * u.m)
    yield mk.distances.best_judge(x[:, 0], other[:, 0])
    yield from ((found := mk.noise.from_replicates(x)), found.noise)
    # Enough rows to fill a page, and some left waiting.
    long_x, long_other = np.random.default_rng(1).normal(size=(2, 4200, 2))
    yield (stream := mk.StreamingMMD(kernel).update(long_x * u.m, long_other[3:] * u.m))
    yield stream.result()
    yield mk.SequentialMMDTest(kernel, n_features=8, **seeded).update(x * u.m, other[3:] * u.m)


def _fits(x, y, err):
    seeded, steps = {"random_state": 0}, []
    mixture = mk.DeconvolutionMixture(1, noise="laplace", **seeded).fit(x * u.m, err=err)
    yield from (mixture, mixture.summary())
    yield mixture.bootstrap(x, err=err, n_resamples=3, n_jobs=1, **seeded)
    yield mixture.goodness_of_fit(x, err=err, n_resamples=3, n_jobs=1, **seeded)
    line = mk.ErrorsInVariablesRegressor(1, noise=mk.noise.StudentT(5), **seeded)
    yield line.fit(x, y, x_err=np.outer(err, [1, 0]), y_err=err)
    curve = mk.CurveRegressor(bowl, {"a": 0, "b": 0, "c": 0}, {"a": (0, None)}, n_components=1)
    yield curve.fit(x, y, x_err=np.outer(err, [1, 0]), y_err=err)
    yield mk.MMDEstimator(mk.models.MultivariateGaussian(), **seeded).fit(x, err=err)
    yield mk.MMDRegressor(**seeded).fit(x, y)
    yield mk.MMDClassifier(**seeded).fit(x, np.where(y > 0, "yes", "no"))
    mk.MMDRegressor(callback=steps.append).fit(pd.DataFrame(x, columns=["a", "b"]), y)
    yield steps[0]


def make_examples(data):
    made = [*_kernels_and_laws(), *_tests(data["x"], data["other"])]
    made += _fits(data["x"], data["y"], data["err"])
    return {f"{type(thing).__module__}.{type(thing).__name__}": thing for thing in made}


def behaviour(thing, data):
    """What the object computes from its state, without random numbers. It may change a stream."""
    x, other, y, err = (data[name] for name in ("x", "other", "y", "err"))
    match thing:
        case mk.kernels.Kernel():
            return {"gram": thing(x[:5], other[:5])}
        case mk.Witness() | mk.distances.Judge():
            return {"values": thing(other[:5])}
        case mk.StreamingMMD():
            result = thing.update(x, other).result()
            return {"result": [result.statistic, result.stderr, result.n_rows]}
        case mk.SequentialMMDTest():
            return {"log_pvalue": np.log(thing.update(other, x[::-1]).pvalue), "n": thing.n_rows}
        case mk.ReferenceTest():
            return {"statistic": thing.test(other[:20]).statistic}
        case mk.ColumnTestsResult():
            return {"changed": len(thing.changed())}
        case mk.BootstrapResult():
            return thing.conf_int()
        case mk.DeconvolutionMixture():
            found = {"density": thing.score_samples(x), "band": thing.confidence_band(x)}
        case mk.ErrorsInVariablesRegressor():
            found = {"line": thing.predict(x), "band": thing.confidence_band(x)}
        case mk.CurveRegressor():
            found = {"mean": thing.predict(x, x_err=[[0.2, 0]]), "band": thing.confidence_band(x)}
        case mk.MMDEstimator():
            found = {"score": thing.score(x, y, err=err)}
        case mk.MMDRegressor():
            found = {"line": thing.predict(x)}
        case mk.MMDClassifier():
            found = {"odds": thing.predict_proba(x), "yes": thing.predict(x) == "yes"}
        case _:
            return {}
    return found | thing.conf_int()


if __name__ == "__main__":
    # Under its own name, so that pickles do not refer to `__main__`.
    from tests.storage import examples

    inputs = make_data()
    pickles = {
        name: pickle.dumps(thing, 4) for name, thing in examples.make_examples(inputs).items()
    }
    results = {name: behaviour(pickle.loads(stored), inputs) for name, stored in pickles.items()}
    FIXTURES.mkdir(exist_ok=True)
    with open(FIXTURES / f"version{FORMAT_VERSION}.pickle", "wb") as file:
        pickle.dump({"data": inputs, "pickles": pickles, "results": results}, file, 4)

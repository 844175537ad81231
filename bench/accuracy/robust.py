"""Default fits of every model and family at n = 1,000: efficiency, coverage and robustness.

Errors are root mean squared, and each cell shows the worst parameter. Maximum likelihood is fitted
to the same clean samples. Outliers replace 10% of the rows of those samples.
"""

import warnings
from functools import partial

import numpy as np
from scipy import optimize, special, stats

import mmdkit as mk

from ..harness import print_table, repeat

N = 1000
BAD = N // 10
M = mk.models
COV = np.array([[1.0, 0.6, 0.0], [0.6, 2.0, -0.5], [0.0, -0.5, 0.5]])
COEF = np.array([0.5, 0.8, -0.5, 0.3])  # the intercept first

# The truth, the parameters that a fit is given, and the SciPy law of any parameters.
LAWS = {
    "Gaussian": (M.Gaussian(3.0, 2.0), (), stats.norm, lambda m, s: (m, s)),
    "Cauchy": (M.Cauchy(3.0, 2.0), (), stats.cauchy, lambda m, s: (m, s)),
    "Student t": (M.StudentT(4.0, 3.0, 2.0), (), stats.t, lambda df, m, s: (df, m, s)),
    "Laplace": (M.Laplace(3.0, 2.0), (), stats.laplace, lambda m, s: (m, s)),
    "log-normal": (M.LogNormal(1.0, 0.8), (), stats.lognorm, lambda m, s: (s, 0, np.exp(m))),
    "Pareto, known scale": (M.Pareto(2.5, 3.0), ("scale",), stats.pareto, lambda a, s: (a, 0, s)),
    "Pareto": (M.Pareto(2.5, 3.0), (), stats.pareto, lambda a, s: (a, 0, s)),
    "exponential": (M.Exponential(0.5), (), stats.expon, lambda r: (0, 1 / r)),
    "gamma": (M.Gamma(2.0, 0.5), (), stats.gamma, lambda a, r: (a, 0, 1 / r)),
    "beta": (M.Beta(2.0, 5.0), (), stats.beta, lambda a, b: (a, b)),
    "uniform": (M.Uniform(1.0, 4.0), (), stats.uniform, lambda a, b: (a, b - a)),
    "Poisson": (M.Poisson(4.0), (), stats.poisson, lambda r: (r,)),
    "geometric": (M.Geometric(0.3), (), stats.geom, lambda p: (p,)),
    "binomial, known n": (M.Binomial(20, 0.3), ("n",), stats.binom, lambda n, p: (n, p)),
    "negative binomial": (M.NegativeBinomial(3.0, 0.4), (), stats.nbinom, lambda n, p: (n, p)),
}
IRREGULAR = {"Pareto", "uniform"}  # maximum likelihood finds their edges at rate n
EXACT = {
    "binomial, unknown n": (M.Binomial(10, 0.8), "n"),
    "discrete uniform": (M.DiscreteUniform(-3, 40), "low high"),
    "Dirac": (M.Dirac(0.1), "loc"),
    "Dirac, 3 columns": (M.Dirac([0.1, -7.0, 1e3]), "loc"),
}
SCALES = {
    "gaussian": 1.5,
    "exponential": 1,
    "gamma": 0.4,
    "beta": 0.08,
    "poisson": 1,
    "logistic": 1,
}


def likeliest(log_density, start):
    """Maximum likelihood, within half a unit of the truth."""
    bounds = np.add.outer(start, [-0.5, 0.5])
    with np.errstate(all="ignore"):
        return optimize.minimize(lambda t: -log_density(t).sum(), start, bounds=bounds).x


def record(fits, names, truth, likelihood):
    """Errors of the clean fit, of maximum likelihood and of the others; then interval hits."""
    intervals = fits[0].conf_int()
    low, high = np.vstack([intervals[name].reshape(-1, 2) for name in names]).T

    def values(fit):
        found = getattr(fit, "params_", None) or {k: getattr(fit, f"{k}_") for k in names}
        return np.concatenate([np.ravel(found[name]) for name in names])

    clean, *others = map(values, fits)
    return np.array([clean, likelihood, *others]) - truth, (low <= truth) & (truth <= high)


def law_trial(name, seed):
    truth, given, law, arguments = LAWS[name]
    rng, known = np.random.default_rng(seed), vars(truth)
    free = [key for key in known if key not in given]
    values = np.array([known[key] for key in free])
    X = truth.sample(N, rng)
    # From where the law's tail holds one row in a million, to where it holds one in a billion.
    far = X.copy()
    far[:BAD, 0] = law.isf(10 ** rng.uniform(-9, -6, BAD), *arguments(*known.values()))
    far[:BAD] += {"uniform": rng.uniform(0.5, 3, (BAD, 1))}.get(name, 0)
    log_density = law.logpmf if hasattr(law, "logpmf") else law.logpdf

    def at(ratios):
        params = known | dict(zip(free, values * ratios, strict=True))
        return log_density(X[:, 0], *arguments(*params.values())) / N

    best = values * (np.nan if name in IRREGULAR else likeliest(at, np.ones(len(free))))
    model = type(truth)(**{key: known[key] for key in given})
    return record([mk.MMDEstimator(model).fit(data) for data in (X, far)], free, values, best)


def joint_trial(seed):
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(3), COV, N)
    far = X.copy()
    far[:BAD] = 0.3 * X[:BAD] + np.linalg.cholesky(COV) @ np.full(3, 6 / np.sqrt(3))
    fits = [mk.MMDEstimator(M.MultivariateGaussian()).fit(data) for data in (X, far)]
    best = np.append(X.mean(axis=0), np.cov(X.T, bias=True))
    return record(fits, ["mean", "cov"], np.append(np.zeros(3), COV), best)


def response_law(family, eta, scale):
    """A SciPy law and its arguments."""
    mean = special.expit(eta) if family in ("beta", "logistic") else np.exp(eta)
    return {
        "gaussian": (stats.norm, (eta, scale)),
        "exponential": (stats.expon, (0, mean)),
        "gamma": (stats.gamma, (1 / scale, 0, mean * scale)),
        "beta": (stats.beta, (mean * (1 / scale - 1), (1 - mean) * (1 / scale - 1))),
        "poisson": (stats.poisson, (mean,)),
        "logistic": (stats.bernoulli, (mean,)),
    }[family]


def family_trial(family, seed):
    rng, scale = np.random.default_rng(seed), SCALES[family]
    coef = COEF * (2 if family == "logistic" else 1)
    X = rng.normal(size=(N, 3))
    law, arguments = response_law(family, coef[0] + X @ coef[1:], scale)
    y = law.rvs(*arguments, random_state=rng).astype(float)
    tails = 10 ** rng.uniform(-9, -6, N)
    raised = np.where(np.arange(N) < BAD, law.isf(tails, *arguments), y)
    # A cluster five sds out along the first covariate, whose responses belong on the other side.
    moved, pulled = X.copy(), y.copy()
    moved[:BAD] = 0.5 * X[:BAD] + [5 if family == "logistic" else -5, 0, 0]
    far = response_law(family, coef[0] + moved[:BAD] @ coef[1:], scale)[1]
    pulled[:BAD] = 0 if family == "logistic" else law.isf(tails[:BAD], *far)

    free = family in ("gaussian", "gamma", "beta")
    truth = np.append(coef, [scale] * free)

    def at(t):
        arguments = response_law(family, t[0] + X @ t[1:4], t[4] * scale if free else 1)[1]
        return (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(y, *arguments) / N

    units = np.append(np.ones(4), [scale] * free)
    best = likeliest(at, truth / units) * units
    make = mk.MMDClassifier if family == "logistic" else partial(mk.MMDRegressor, family)
    samples = [(X, y), *([] if family == "logistic" else [(X, raised)]), (moved, pulled)]
    names = ["intercept", "coef"] + ["scale"] * free
    return record([make().fit(*sample) for sample in samples], names, truth, best)


def exact_trial(name, seed):
    truth, names = EXACT[name]
    rng = np.random.default_rng(seed)
    X = truth.sample(N, rng)
    far = X.copy()
    far[:BAD] = X.max(axis=0) + rng.integers(3, 30, (BAD, X.shape[1]))
    fits = [mk.MMDEstimator(type(truth)()).fit(data) for data in (X, far)]
    return [
        all(np.array_equal(fit.params_[key], getattr(truth, key)) for key in names.split())
        for fit in fits
    ]


def quietly(trial, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return trial(seed)


def row(name, trial, repeats):
    errors, hits = map(np.array, zip(*repeat(partial(quietly, trial), repeats), strict=True))
    clean, likelihood, *others = np.sqrt(np.mean(errors**2, axis=0))
    coverage = 100 * hits.mean(axis=0)
    efficiency = (clean / likelihood).max()
    return [
        name,
        "not regular" if np.isnan(efficiency) else efficiency,
        f"{coverage.min():.1f}–{coverage.max():.1f}",
        *[(other / clean).max() for other in others],
    ]


def run(quick):
    repeats = 20 if quick else 300
    header = ["error / ML's", "95% coverage", "error with outliers / clean"]
    trials = {name: partial(law_trial, name) for name in LAWS} | {
        "Gaussian, 3 columns": joint_trial
    }
    print_table(["model", *header], (row(name, trial, repeats) for name, trial in trials.items()))

    rows = (row(family, partial(family_trial, family), repeats) for family in SCALES)
    print_table(
        ["family", *header[:2], "outliers in y / clean", "at leverage points / clean"],
        (cells if len(cells) == 5 else [*cells[:3], "", cells[3]] for cells in rows),
    )

    rows = (
        [name, *(100 * np.mean(repeat(partial(exact_trial, name), repeats), axis=0))]
        for name in EXACT
    )
    print_table(["model", "% exact, clean", "% exact, with outliers"], rows)

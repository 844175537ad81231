"""Default fits of ordinary mixtures and regressions, standard errors included, beside pygmmis."""

import logging
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from sklearn.mixture import GaussianMixture

import mmdkit as mk

from ..accuracy._noisy import LAWS
from ..harness import peer, print_table, timed

# (rows, columns, components, overlapping, correlated errors)
MIXTURES = [
    (1_000, 1, 3, False, False),
    (1_000, 3, 8, True, True),
    (10_000, 1, 3, False, False),
    (10_000, 1, 3, True, False),
    (10_000, 2, 8, False, True),
    (10_000, 2, 8, True, False),
    (10_000, 3, 16, True, True),
    (10_000, 3, 30, False, False),
    (10_000, 5, 8, True, False),
    (10_000, 10, 3, True, True),
    (10_000, 10, 30, False, False),
    (100_000, 1, 3, True, False),
    (100_000, 3, 8, False, True),
    (1_000_000, 1, 3, False, False),
]
# (rows, covariates)
REGRESSIONS = [(1_000, 1), (1_000, 5), (10_000, 1), (3_000, 10), (30_000, 3), (1_000_000, 1)]
_LAPLACE_NUMBERS = 200_000  # rows × columns × components, up to which Laplace noise is timed too


def mixture(
    n: int, d: int, count: int, overlapping: bool, correlated: bool, law: str = "gaussian"
) -> tuple[Any, Any]:
    """X and its error covariances. A component's nearest neighbour is 3 or 8 of its sds away."""
    rng, means = np.random.default_rng([d, count]), np.zeros((1, d))
    while len(means) < count:
        step = rng.normal(size=d)
        candidate = rng.choice(means) + step / np.linalg.norm(step)
        if np.linalg.norm(means - candidate, axis=1).min() > 0.999:
            means = np.vstack([means, candidate])
    roots = np.linalg.cholesky(
        stats.wishart(4 * d + 4, np.eye(d) / (4 * d + 4)).rvs(count, rng).reshape(-1, d, d)
    )
    labels = rng.choice(count, n, p=rng.dirichlet(np.full(count, 8)))
    true = (3 if overlapping else 8) * means[labels] + (roots[labels] @ rng.normal(size=(n, d, 1)))[
        ..., 0
    ]
    errors = rng.uniform(0.2, 0.8, (n, d, 1)) * (
        np.eye(d) + correlated * np.tril(rng.normal(0, 0.3, (n, d, d)), -1)
    )
    X = true + (errors @ LAWS[law][1].rvs((n, d, 1), rng))[..., 0]
    return X, errors @ errors.transpose(0, 2, 1)


def fit_mixture(
    X: Any, covariances: Any, count: Any, correlated: bool, law: str = "gaussian"
) -> Any:
    bars = (
        {"err_cov": covariances}
        if correlated
        else {"err": np.sqrt(np.einsum("njj->nj", covariances))}
    )
    return partial(mk.DeconvolutionMixture(count, noise=law, verbose=False).fit, X, **bars)


def _log_likelihood(X: Any, covariances: Any, weights: Any, means: Any, spreads: Any) -> float:
    X, covariances, logs = X[:5000], covariances[:5000], []
    for weight, mean, spread in zip(weights, means, spreads, strict=True):
        total, gaps = covariances + spread, (X - mean)[..., None]
        squares = np.sum(gaps * np.linalg.solve(total, gaps), axis=(1, 2))
        logs.append(np.log(weight) - (squares + np.linalg.slogdet(total)[1]) / 2)
    return float(np.logaddexp.reduce(logs).mean())


def _pygmmis(module: Any, X: Any, covariances: Any, count: int) -> tuple[float, float]:
    logging.getLogger("pygmmis").setLevel(logging.ERROR)
    found, start = module.GMM(K=count, D=X.shape[1]), time.perf_counter()
    # Its own k-means start leaves some components empty, and the fit then fails.
    first = GaussianMixture(count, max_iter=1, random_state=0).fit(X[:10_000])
    found.amp[:], found.mean[:], found.covar[:] = first.weights_, first.means_, first.covariances_
    module.fit(found, X, covar=covariances, init_method="none", tol=1e-6, maxiter=100)
    return time.perf_counter() - start, _log_likelihood(
        X, covariances, found.amp, found.mean, found.covar
    )


def mixture_row(n: int, d: int, count: int, overlapping: bool, correlated: bool) -> list[Any]:
    X, covariances = mixture(n, d, count, overlapping, correlated)
    seconds, fit = timed(fit_mixture(X, covariances, count, correlated), 0.3)
    auto, chosen = timed(fit_mixture(X, covariances, "auto", correlated), 0)
    laplace: Any = "–"
    if n * d * count <= _LAPLACE_NUMBERS:
        laplace = timed(
            fit_mixture(
                *mixture(n, d, count, overlapping, correlated, "laplace"),
                count,
                correlated,
                "laplace",
            ),
            0,
        )[0]
    row = [
        f"{n:,}",
        d,
        count,
        "overlapping" if overlapping else "separated",
        "full" if correlated else "diagonal",
    ]
    row += [seconds, f"{auto:.3g} ({chosen.n_components_})", laplace]
    if (module := peer("pygmmis")) is None:
        return [*row, np.nan, np.nan, np.nan]
    others, theirs = _pygmmis(module, X, covariances, count)
    ours = _log_likelihood(X, covariances, fit.weights_, fit.means_, fit.covariances_)
    return [*row, others, others / seconds, f"{ours - theirs:+.3f}"]


def _regression_rows(sizes: list[tuple[int, int]]) -> Iterator[list[Any]]:
    for n, d in sizes:
        rng, row = np.random.default_rng(d), [f"{n:,}", d]
        true = rng.normal(size=(n, d))
        true, bars = (
            np.column_stack([true, true.sum(axis=1) + rng.normal(size=n)]),
            rng.uniform(0.2, 0.8, (n, d + 1)),
        )
        for law in ("gaussian", "laplace"):
            Z, fit = (
                true + bars * LAWS[law][1].rvs(true.shape, rng),
                mk.ErrorsInVariablesRegressor(noise=law, verbose=False).fit,
            )
            row.append(
                timed(partial(fit, Z[:, :d], Z[:, d], x_err=bars[:, :d], y_err=bars[:, d]), 0.2)[0]
            )
        yield row


def run(quick: bool) -> None:
    warnings.simplefilter("ignore")
    cases = MIXTURES[:4] if quick else MIXTURES
    rows = [mixture_row(*case) for case in cases]
    header = [
        "rows",
        "columns",
        "components",
        "layout",
        "errors",
        "mmdkit, s",
        '"auto", s (size)',
        "Laplace, s",
    ]
    print_table([*header, "pygmmis, s", "ratio", "log likelihood a row, over pygmmis's"], rows)
    ratios = [row[-2] for row, case in zip(rows, cases, strict=True) if case[0] >= 10_000]
    low, middle, high = np.quantile(ratios, [0, 0.5, 1])
    print(
        f"From 10,000 rows up the ratio runs from {low:.3g} to {high:.3g}, median {middle:.3g}.\n"
    )
    print_table(
        ["rows", "covariates", "Gaussian, s", "Laplace, s"],
        _regression_rows(REGRESSIONS[: 2 if quick else None]),
    )

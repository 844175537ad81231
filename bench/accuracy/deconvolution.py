"""The latent density of a noisy mixture, beside extreme deconvolution."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import mmdkit as mk

from ..harness import print_table, repeat
from ._baselines import extreme_deconvolution
from ._noisy import LAWS, MIX_MEANS, mix, mix_error

# name: (noise law, share of junk rows)
CASES = {
    "Gaussian": ("gaussian", 0.0),
    "Laplace": ("laplace", 0.0),
    "Student t(3)": ("t", 0.0),
    "Gaussian, 3% junk": ("gaussian", 0.03),
    "uniform": ("uniform", 0.0),
    "skewed": ("skewed", 0.0),
}


def _mix_trial(law: str, junk: float, seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    X, err = mix(seed, law, junk=junk)
    chosen, three = (
        mk.DeconvolutionMixture(size, noise=LAWS[law][0], random_state=seed).fit(X, err=err)
        for size in ("auto", 3)
    )
    plain = mk.DeconvolutionMixture(3, noise=LAWS[law][0], refine=False, random_state=seed).fit(
        X, err=err
    )
    low, high = three.conf_int()["means"][:, 0].T
    return [
        mix_error(three.weights_, three.means_, three.covariances_),
        mix_error(chosen.weights_, chosen.means_, chosen.covariances_),
        mix_error(plain.weights_, plain.means_, plain.covariances_),
        mix_error(*extreme_deconvolution(X, err)),
        chosen.n_components_ == 3,
        np.mean((low <= MIX_MEANS) & (high >= MIX_MEANS)),
    ]


def _five_dimensions(seed: int, n: int = 3000) -> list[Any]:
    """Three random components, and a random error covariance for every row."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    means = 2.5 * stats.ortho_group.rvs(5, random_state=rng)[:3] * np.sqrt(2)
    covariances = stats.wishart(10, np.eye(5) / 20).rvs(3, rng)
    err_cov = stats.wishart(6, np.eye(5) / 15).rvs(n, rng)
    labels = rng.choice(3, n, p=[0.25, 0.35, 0.4])
    roots = np.linalg.cholesky(covariances[labels] + err_cov)
    X = means[labels] + (roots @ rng.normal(size=(n, 5, 1)))[:, :, 0]
    fit = mk.DeconvolutionMixture().fit(X, err_cov=err_cov)
    nearest = np.linalg.norm(means[:, None] - fit.means_, axis=2).argmin(axis=1)
    low, high = np.moveaxis(fit.conf_int()["covariances"][nearest], -1, 0)
    return [
        fit.n_components_ == 3,
        np.mean((fit.means_[nearest] - means) ** 2),
        np.mean((fit.covariances_[nearest] - covariances) ** 2),
        np.mean((low <= covariances) & (covariances <= high)),
    ]


def run(quick: bool) -> None:
    repeats = 20 if quick else 200
    rows = []
    for name, case in CASES.items():
        *errors, theirs, three, covered = np.mean(repeat(partial(_mix_trial, *case), repeats), 0)
        ours, ratios = errors[0], [error / theirs for error in errors]
        rows.append([name, ours, *ratios, f"{three:.1%}", f"{covered:.1%}"])
    print(f"Three components, n = 2,000, {repeats} repeats; XD is extreme deconvolution.\n")
    header = [
        "noise",
        "mean ISE",
        "over XD's",
        'the same, "auto"',
        "the same, refine=False",
        '"auto" picks 3',
        "means covered",
    ]
    print_table(header, rows)

    three, means, covariances, covered = np.mean(repeat(_five_dimensions, repeats), axis=0)
    print(f"Five dimensions with correlated errors, n = 3,000, {repeats} repeats.\n")
    print_table(
        ['"auto" picks 3', "RMSE of means", "RMSE of covariances", "covariances covered"],
        [[f"{three:.1%}", means**0.5, covariances**0.5, f"{covered:.1%}"]],
    )

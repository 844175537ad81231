"""How often the latent density's 95% band holds the truth, at five quantiles of each law."""

import warnings
from functools import partial

import numpy as np
from scipy import stats

import mmdkit as mk

from ..harness import print_table, repeat

LAWS = {
    "Gaussian": stats.norm(),
    "uniform": stats.uniform(-(3**0.5), 12**0.5),
    "Student t(3)": stats.t(3, scale=3**-0.5),
    "log-normal": stats.lognorm(0.8, scale=0.77),
}
_SET_UPS = [(300, 0.5), (2000, 0.5), (10_000, 0.25)]


def trial(name: str, n: int, err: float, seed: int) -> tuple[float, float]:
    """The share of points covered, and the median half-width over the density."""
    law, rng = LAWS[name], np.random.default_rng([seed, n])
    X, points = (
        law.rvs((n, 1), rng) + err * rng.normal(size=(n, 1)),
        law.ppf(np.arange(1, 10, 2) / 10),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        band = mk.DeconvolutionMixture().fit(X, err=err).confidence_band(points[:, None])
    low, high = band.T / law.pdf(points)
    return float(np.mean((low <= 1) & (high >= 1))), float(np.median(high - low) / 2)


def run(quick: bool) -> None:
    repeats = 30 if quick else 200
    print(f"{repeats} fits each: coverage, and the median half-width as a share of the density.\n")

    def cell(name: str, n: int, err: float) -> str:
        covered, widths = np.array(repeat(partial(trial, name, n, err), repeats)).T
        return f"{covered.mean():.0%}, ±{np.median(widths):.0%}"

    header = ["law", *(f"{n:,} rows, error {err}" for n, err in _SET_UPS)]
    print_table(header, ([name, *(cell(name, *each) for each in _SET_UPS)] for name in LAWS))

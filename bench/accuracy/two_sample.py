"""The permutation test's level and power, and the coverage of standard errors and intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import signal

import mmdkit as mk

from ..harness import print_table, repeat
from ._samples import blobs

Draw = Callable[[np.random.Generator], dict[str, Any]]


def pair(x: Any, y: Any, **options: Any) -> dict[str, Any]:
    return {"x": x, "y": y, **options}


def standard_noise(rng: np.random.Generator, noise: Any, shape: Any) -> Any:
    if noise == "gaussian":
        return rng.normal(size=shape)
    if noise == "laplace":
        return rng.laplace(0, 0.5**0.5, shape)
    return rng.standard_t(noise.df, shape) * np.sqrt(1 - 2 / noise.df)


def measured(
    x_bar: Any, y_bar: Any, noise: Any = "gaussian", shape: Any = 100, shift: float = 0
) -> Draw:
    """Standard normal true values t, with error bars `bar(rng, t)`."""

    def draw(rng: np.random.Generator) -> dict[str, Any]:
        x, y = rng.normal(size=shape), rng.normal(shift, size=shape)
        x_err, y_err = x_bar(rng, x), y_bar(rng, y)
        x += x_err * standard_noise(rng, noise, shape)
        y += y_err * standard_noise(rng, noise, shape)
        return pair(x, y, x_err=x_err, y_err=y_err, noise=noise)

    return draw


def between(low: float, high: float) -> Any:
    return lambda rng, t: rng.uniform(low, high, t.shape)


def following(rate: float) -> Any:
    return lambda rng, t: 0.6 * np.exp(-rate * t)


def ignoring_bars(draw: Draw) -> Draw:
    return lambda rng: {name: value for name, value in draw(rng).items() if name in ("x", "y")}


def clustered(rng: np.random.Generator) -> dict[str, Any]:
    groups = [np.repeat(np.arange(count), rng.integers(2, 9, count)) for count in (12, 20)]
    x, y = (rng.normal(size=20)[g] + rng.normal(0, 0.5, len(g)) for g in groups)
    return pair(x, y, x_groups=groups[0], y_groups=groups[1])


def serial(rng: np.random.Generator) -> dict[str, Any]:
    x, y = signal.lfilter([1], [1, -0.5], rng.normal(size=(2, 220)))[:, 20:]
    return pair(x, y, block_size=20)


def from_measured(rng: np.random.Generator) -> dict[str, Any]:
    drawn = measured(following(0.6), SMALL)(rng)
    return {**drawn, "x_err": following(0.6)(rng, drawn["x"])}


T3 = mk.noise.StudentT(3)
SMALL, LARGE = between(0.1, 0.1), between(1, 1)
NULLS: dict[str, Draw] = {
    "Normal, 50 and 50 rows, d = 5": lambda r: pair(*r.normal(size=(2, 50, 5))),
    "Unbalanced, 10 and 150": lambda r: pair(r.normal(size=10), r.normal(size=150)),
    "Five rows a sample, enumerated": lambda r: pair(*r.normal(size=(2, 5)), n_permutations=999),
    "Cauchy, d = 2": lambda r: pair(*r.standard_cauchy((2, 50, 2))),
    "Poisson(1)": lambda r: pair(r.poisson(1, 40), r.poisson(1, 70)),
    "Sorted": lambda r: pair(*np.sort(r.normal(size=(2, 50)))),
    "Columns in different units": lambda r: pair(*r.normal(size=(2, 40, 2)) * [1, 1e4]),
    "Laplace kernel, sorted path": lambda r: pair(
        *r.normal(size=(2, 200)), kernel=mk.kernels.Laplace()
    ),
    "Clusters of 2 to 8 rows, with groups": clustered,
    "AR(1) with ρ = 0.5, blocks of 20": serial,
    "Error bars 0.1 and 1": measured(SMALL, LARGE),
    "Error bars U(0.1, 0.5) and U(0.2, 2)": measured(between(0.1, 0.5), between(0.2, 2)),
    "The same, d = 3": measured(between(0.1, 0.5), between(0.2, 2), shape=(100, 3)),
    "The same, Laplace noise": measured(between(0.1, 0.5), between(0.2, 2), "laplace"),
    "The same, Student t(3) noise": measured(between(0.1, 0.5), between(0.2, 2), T3),
    "Error bars U(0, 5) in both": measured(between(0, 5), between(0, 5)),
    "Error bars 0.6 exp(−0.6 t) and 0.1": measured(following(0.6), SMALL),
    "The same, 25 rows a sample": measured(following(0.6), SMALL, shape=25),
    "The same, 300 rows a sample": measured(following(0.6), SMALL, shape=300),
    "The same, 100 rows, bars worked out from measured values": from_measured,
    "Error bars 0.6 exp(−0.6 t) and 1, Laplace noise": measured(following(0.6), LARGE, "laplace"),
    "Error bars 0.6 exp(∓0.15 t)": measured(following(0.15), following(-0.15)),
    "Error bars 0.1 + 0.6 abs(t) and 1": measured(lambda r, t: 0.1 + 0.6 * np.abs(t), LARGE),
    "Error bars exp(0.5 t) and 0, 50 rows": measured(
        lambda r, t: np.exp(t / 2), between(0, 0), shape=50
    ),
    "Error bars 0.2 + abs(t) and 0, 50 rows": measured(
        lambda r, t: 0.2 + np.abs(t), between(0, 0), shape=50
    ),
    "Error bars 0.1 + 0.6 abs(t) and 0, 50 rows": measured(
        lambda r, t: 0.1 + 0.6 * np.abs(t), between(0, 0), shape=50
    ),
}
ALTERNATIVES: dict[str, Draw] = {
    "Blobs, 400 rows a sample": lambda r: pair(*blobs(r, 400)),
    "Mean shift of 0.5, 50 rows": lambda r: pair(r.normal(size=50), r.normal(0.5, size=50)),
    "Scale × 1.15, d = 20, 50 rows": lambda r: pair(
        r.normal(size=(50, 20)), r.normal(0, 1.15, (50, 20))
    ),
    "Mean shift of 0.2, d = 20, 50 rows": lambda r: pair(
        r.normal(size=(50, 20)), r.normal(0.2, 1, (50, 20))
    ),
    "Shift in a column of small units, 50 rows": lambda r: pair(
        *r.normal([[[0, 0]], [[0.8, 0]]], [1, 100], (2, 50, 2))
    ),
    "Latent shift of 0.7, error bars 0.1 and 1": measured(SMALL, LARGE, shift=0.7),
    "The same, error bars U(0.1, 0.5) and U(0.2, 2)": measured(
        between(0.1, 0.5), between(0.2, 2), shift=0.7
    ),
    "The same, error bars 0.6 exp(−0.6 t) and 0.1": measured(following(0.6), SMALL, shift=0.7),
}


def rejects(draw: Draw, options: dict[str, Any], seed: int) -> float:
    """1 or 0 at the 5% level, and NaN if the test refuses the error bars."""
    rng = np.random.default_rng(seed)
    arguments = {"n_permutations": 99, **draw(rng), **options}
    try:
        return float(mk.mmd_test(**arguments, random_state=rng).pvalue <= 0.05)
    except ValueError as error:
        if "depends on the value" not in str(error):
            raise
        return np.nan


def rates(draw: Draw, count: int, **options: Any) -> tuple[float, float]:
    """The percentages of answers that reject, and of calls that are refused."""
    outcomes = np.array(repeat(partial(rejects, draw, options), count))
    return float(100 * np.nanmean(outcomes)), float(100 * np.isnan(outcomes).mean())


def errors_and_coverage(shift: float, n: int, seed: int) -> tuple[float, float, bool, bool]:
    def mmd(variance: float) -> float:
        width = 1 + 2 * variance
        return float(np.sqrt(2 * (1 - np.exp(-(shift**2) / (2 * width))) / np.sqrt(width)))

    rng, kernel = np.random.default_rng(seed), mk.kernels.Gaussian(1.0)
    x, y = rng.normal(size=n), rng.normal(shift, size=n)
    profile = mk.bandwidth_profile(x, y, [1.0], n_permutations=19, random_state=rng)
    plain = mk.mmd_interval(x, y, kernel)
    noisy = mk.conv_mmd_interval(x + rng.normal(size=n), y, kernel, err=1, random_state=rng)
    covered = plain.low <= mmd(1) <= plain.high, noisy.low <= mmd(2) <= noisy.high
    return profile.mmd2[0], profile.stderr[0], *covered


def run(quick: bool) -> None:
    nulls, others = (20, 10) if quick else (2000, 200)
    print(f"False rejections at a nominal 5%, over {nulls} repeats\n")
    print_table(
        ["Null", "Rejected (%)", "Refused (%)"],
        ([name, *rates(draw, nulls)] for name, draw in NULLS.items()),
    )
    print(f"The same nulls with their options left out, over {others} repeats\n")
    naive = [
        "Error bars 0.1 and 1",
        "Clusters of 2 to 8 rows, with groups",
        "AR(1) with ρ = 0.5, blocks of 20",
    ]
    print_table(
        ["Null", "Rejected (%)"],
        ([name, rates(ignoring_bars(NULLS[name]), others)[0]] for name in naive),
    )
    print(f"Power at 5% with 999 permutations, over {others} repeats\n")
    print_table(
        ["Alternative", "Default (%)", 'Gaussian("median") (%)'],
        (
            [
                name,
                *(
                    rates(draw, others, kernel=k, n_permutations=999)[0]
                    for k in (None, mk.kernels.Gaussian())
                ),
            ]
            for name, draw in ALTERNATIVES.items()
        ),
    )
    rows = []
    for shift, n in [(0.0, 100), (1.0, 30), (1.0, 300)]:
        results = np.array(repeat(partial(errors_and_coverage, shift, n), 5 * others))
        ratio = np.median(results[:, 1]) / results[:, 0].std()
        rows.append([shift, n, ratio, *100 * results[:, 2:].mean(axis=0)])
    print(f"N(0, 1) against N(shift, 1) at bandwidth 1, over {5 * others} repeats\n")
    header = ["Shift", "Rows", "Median stderr / true sd", "MMD covered (%)", "convMMD covered (%)"]
    print_table(header, rows)

"""How often the linear-time tests reject a true null, at a nominal 5%."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter

import mmdkit as mk

from ..harness import print_table, repeat
from ._samples import blobs

Draw = Callable[[np.random.Generator, int], np.ndarray]


def normal(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.normal(size=(n, 3))


def autoregressive(rho: float, d: int, rng: np.random.Generator, n: int) -> np.ndarray:
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n, d)), axis=0)


# Each law, the rows of x and y, and whether it is continuous.
NULLS: dict[str, tuple[Draw, int, int, bool]] = {
    "normal, 1,000 rows": (normal, 1000, 1000, True),
    "normal, 40 rows": (normal, 40, 40, True),
    "unbalanced, 400 and 4,000": (normal, 400, 4000, True),
    "Cauchy": (lambda rng, n: rng.standard_cauchy((n, 2)), 1000, 1000, True),
    "blobs": (lambda rng, n: blobs(rng, n)[0], 1000, 1000, True),
    "sorted": (lambda rng, n: np.sort(rng.normal(size=n)), 1000, 1000, True),
    "Poisson(2)": (lambda rng, n: rng.poisson(2, n), 1000, 1000, False),
    "Bernoulli(0.05)": (lambda rng, n: rng.random(n) < 0.05, 1000, 1000, False),
}


def sequential(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> float:
    """The smallest p-value over a look after every 100 rows; NaN if every look withheld it."""
    test = mk.SequentialMMDTest(random_state=rng)
    looks = range(0, min(len(x), len(y)), 100)
    return np.fmin.reduce([test.update(x[i : i + 100], y[i : i + 100]).pvalue for i in looks])


def blocks(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> float:
    size = int(np.sqrt(min(len(x), len(y)) / 8))
    return mk.linear_mmd_test(x, y, block_size=max(size, 2), random_state=rng).pvalue


def selecting(selection: str, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> float:
    return mk.linear_mmd_test(x, y, selection=selection, random_state=rng).pvalue


TESTS = {
    "linear": partial(selecting, "opt"),
    "block": blocks,
    "chunks": lambda x, y, rng: mk.linear_mmd_test(iter([x]), iter([y])).pvalue,
    "stream": lambda x, y, rng: mk.StreamingMMD(mk.kernels.Gaussian()).update(x, y).result().pvalue,
    "sequential": sequential,
}


def pvalues(tests: list[Callable], draw: Draw, n: int, m: int, repeats: int) -> np.ndarray:
    """(tests, repeats)."""

    def trial(seed: int) -> list[float]:
        rng = np.random.default_rng(seed)
        x, y = draw(rng, n), draw(rng, m)
        return [test(x, y, rng) for test in tests]

    return np.transpose(repeat(trial, repeats))


def rate(found: np.ndarray, at_least: float = 0) -> str:
    rejected, withheld = np.mean(found <= 0.05), np.isnan(found).mean()
    missed = not (at_least * (withheld < 0.5) <= rejected <= 0.065)
    return f"{rejected:.1%}" + (f" ({withheld:.1%})" if withheld else "") + " MISS" * missed


def run(quick: bool) -> None:
    repeats = 200 if quick else 2000
    print(f"Rejections over {repeats} repeats; in brackets, a reason in place of a p-value.\n")

    def null_row(name: str) -> list[str]:
        draw, n, m, continuous = NULLS[name]
        found = zip(TESTS, pvalues(list(TESTS.values()), draw, n, m, repeats), strict=True)
        return [name, *(rate(p, 0.035 * (continuous and t != "sequential")) for t, p in found)]

    print_table(["Null", *TESTS], map(null_row, NULLS))

    others = {name: partial(selecting, name) for name in ("ratio", "l2", "max_mmd", "median")}
    others["columns"] = lambda x, y, rng: (
        mk.linear_mmd_test(x, y, "columns", random_state=rng).pvalue
    )
    others["10 blocks of 50"] = lambda x, y, rng: (
        mk.linear_mmd_test(x, y, block_size=50, random_state=rng).pvalue
    )
    found = pvalues(list(others.values()), normal, 1000, 1000, repeats)
    print_table(["Null", *others], [["normal, 1,000 rows", *(rate(p, 0.035) for p in found)]])

    print("Serially dependent streams of 1,000 rows, where no level is promised.\n")

    def dependent_row(rho: float, d: int) -> list[str]:
        tests = [
            TESTS["stream"],
            lambda x, y, rng: mk.SequentialMMDTest(random_state=rng).update(x, y).pvalue,
        ]
        found = pvalues(tests, partial(autoregressive, rho, d), 1000, 1000, repeats // 2)
        return [f"ρ = {rho}, d = {d}", *(rate(p).removesuffix(" MISS") for p in found)]

    cases = [(0.02, 1), (0.04, 1), (0.06, 1), (0.1, 1), (0.3, 1), (0.9, 1), (0.015, 10), (0.1, 10)]
    print_table(["AR(1)", "stream", "sequential"], (dependent_row(*case) for case in cases))

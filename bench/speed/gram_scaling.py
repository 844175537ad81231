"""How the sums over all pairs scale with threads, vector width, rows and awkward data."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mmdkit as mk
from mmdkit._typing import Floats

from ..harness import peak_megabytes, peer, print_table, simd_times, thread_speedup, timed
from ._gram_peers import numpy_mmd2, samples

FIGURE = Path(__file__).parents[2] / "docs" / "benchmarks" / "gram_scaling.png"
CALLS: dict[str, Callable[[Floats, Floats], Any]] = {
    "mmd2": mk.mmd2,
    "mmd_test, one kernel": partial(mk.mmd_test, kernel=mk.kernels.Gaussian(), random_state=0),
    "mmd_test, default": partial(mk.mmd_test, random_state=0),
    "blocked NumPy mmd2": partial(numpy_mmd2, bandwidth=4.0),
}


def job(name: str, n: int, d: int) -> Callable[[], Any]:
    return partial(CALLS[name], *samples(n, d))


def threads_and_paths(unit: int, budget: float) -> None:
    cases = [("mmd2", 10, 10), ("mmd2", 5, 100), ("mmd2", 1000, 1), ("mmd_test, one kernel", 3, 10)]
    rows = []
    for name, size, d in cases:
        call = job(name, size * unit, d)
        paths = simd_times(call, budget)
        rows.append([name, size * unit, d, thread_speedup(call, 8 * budget), *paths.values()])
    print_table(["Job", "n = m", "d", "Two threads (×)", *(f"{p} (s)" for p in paths)], rows)


def growth(unit: int, budget: float) -> None:
    rows = []
    for name, n, d in [
        ("mmd2", 5 * unit, 10),
        ("mmd2", 100 * unit, 1),
        ("mmd_test, one kernel", unit, 10),
    ]:
        small, large = (timed(job(name, size, d), budget)[0] for size in (n, 10 * n))
        memory = [peak_megabytes(job, name, size, d) for size in (n, 10 * n)]
        rows.append([name, n, d, large / small, *memory])
    print_table(["Job", "n = m", "d", "Time at 10 n (×)", "Extra MB at n", "At 10 n"], rows)


def awkward_data(n: int, budget: float) -> None:
    def variants(d: int) -> dict[str, float]:
        x, y = samples(n, d)
        every = np.arange(n)[:, None]
        cases = {
            "Plain": (x, y, 1),
            "Bandwidth / 30": (x, y, 1 / 30),
            "Bandwidth / 1,000": (x, y, 1e-3),
            "1% of rows up to 1e12 away": (
                *(np.where(every % 100, s, 1e12 * s) for s in (x, y)),
                1,
            ),
            "Offset of 1e9": (x + 1e9, y + 1e9, 1),
            "Two clusters 1e9 apart": (x + 1e9 * (every % 2), y + 1e9 * (every % 2), 1),
        }
        return {
            name: 1e3 * timed(partial(mk.mmd2, a, b, mk.kernels.Gaussian(h * d**0.5)), budget)[0]
            for name, (a, b, h) in cases.items()
        }

    columns = {d: variants(d) for d in (1, 10, 100)}
    print_table(
        [f"mmd2, n = m = {n:,}", *(f"d = {d} (ms)" for d in columns)],
        ([name, *(column[name] for column in columns.values())] for name in columns[1]),
    )


def plot(pyplot: Any) -> None:
    figure, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    curves = [
        ("mmd_test, one kernel", 10, 8e3, "#D55E00", "^"),
        ("blocked NumPy mmd2", 10, 8e3, "#666666", "x"),
        ("mmd2", 10, 32e3, "#0072B2", "o"),
        ("mmd2", 1, 2048e3, "#009E73", "s"),
    ]
    for name, d, most, colour, marker in curves:
        sizes = [n for n in 125 * 4 ** np.arange(8) if n <= most]
        seconds = [timed(job(name, n, d), 0.05)[0] for n in sizes]
        ax.loglog(sizes, seconds, color=colour, marker=marker, label=f"{name}, d = {d}")
    ax.set(xlabel="rows in each sample", ylabel="seconds")
    ax.legend(frameon=False)
    figure.savefig(FIGURE, dpi=110)
    print(f"Wrote {FIGURE.name}\n")


def run(quick: bool) -> None:
    unit, budget = (50, 0.0) if quick else (1000, 0.2)
    threads_and_paths(unit, budget)
    growth(unit, budget)
    awkward_data(5 * unit, budget)
    megabytes = peak_megabytes(job, "mmd_test, default", 20 * unit, 10)
    print(
        f"The default mmd_test on {20 * unit:,} rows a sample, d = 10: {megabytes:.0f} MB extra\n"
    )
    if not quick and (pyplot := peer("matplotlib.pyplot")):
        plot(pyplot)

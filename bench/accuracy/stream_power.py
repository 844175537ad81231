"""The power of the linear-time tests: selections, columns, block sizes and monitoring."""

import numpy as np

import mmdkit as mk

from ..harness import print_table, repeat
from ._samples import blobs, features

SELECTIONS = ("opt", "ratio", "l2", "max_mmd", "median")


def selections_on_blobs(repeats: int) -> None:
    def trial(seed: int) -> list[bool]:
        rng = np.random.default_rng(seed)
        x, y = blobs(rng, 20_000)
        tests = (mk.linear_mmd_test(x, y, selection=s, random_state=seed) for s in SELECTIONS)
        return [test.pvalue <= 0.05 for test in tests]

    power = np.mean(repeat(trial, repeats), axis=0)
    print_table(["Blobs, 20,000 rows", *SELECTIONS], [["power (opt: at least 0.7)", *power]])


def block_sizes_on_blobs(repeats: int) -> None:
    sizes = (2, 4, 16, 64)

    def trial(seed: int) -> list[bool]:
        x, y = blobs(np.random.default_rng(seed), 2000)
        tests = (mk.linear_mmd_test(x, y, block_size=size, random_state=seed) for size in sizes)
        return [test.pvalue <= 0.05 for test in tests]

    power = np.mean(repeat(trial, repeats), axis=0)
    print_table(["Blobs, 2,000 rows; block size", *map(str, sizes)], [["power", *power]])


def columns_on_features(repeats: int) -> None:
    def row(d: int, n: int) -> list[object]:
        kernels = [mk.kernels.Gaussian(3.0, columns=j) for j in range(d)]

        def trial(seed: int) -> list[float]:
            x, y = features(np.random.default_rng(seed), n, d)
            opt = mk.linear_mmd_test(x, y, kernels, random_state=seed)
            ratio = mk.linear_mmd_test(x, y, kernels, selection="ratio", random_state=seed)
            # Kernels that are fixed beforehand, on as many rows as the others test.
            fixed = mk.StreamingMMD([*kernels[:2], mk.kernels.Gaussian(3.0)])
            singles = fixed.update(x[: n // 2], y[: n // 2]).result().pvalue
            return [
                opt.weights[:2].sum(),
                *(p <= 0.05 for p in (opt.pvalue, ratio.pvalue, *singles)),
            ]

        return [d, f"{n:,}", *np.mean(repeat(trial, repeats), axis=0)]

    header = ["Columns", "Rows", "Weight on 0, 1", "opt", "ratio", "column 0", "column 1", "all"]
    print(
        "Features: the weight that opt gives the right columns, then the power of two selections"
        " and of fixed kernels.\n"
    )
    print_table(header, (row(d, n) for d in (5, 10, 30) for n in (20_000, 50_000)))


def monitoring(repeats: int) -> None:
    def delay(change: str, quiet_rows: int, seed: int) -> float:
        rng = np.random.default_rng(seed)
        test = mk.SequentialMMDTest(random_state=rng)
        draws = {
            "mean + 0.5 in one of 3 columns": lambda: rng.normal(
                [[[0] * 3], [[0.5, 0, 0]]], 1, (2, 50, 3)
            ),
            "blobs": lambda: blobs(rng, 50),
        }
        if quiet_rows and test.update(*rng.normal(size=(2, quiet_rows, 3))).rejected:
            return np.nan  # a false alarm
        while not test.rejected and test.n_rows < quiet_rows + 20_000:
            test.update(*draws[change]())
        return test.n_rows - quiet_rows

    def row(change: str, quiet_rows: int) -> list[object]:
        delays = repeat(lambda seed: delay(change, quiet_rows, seed), repeats)
        return [change, quiet_rows, *np.nanquantile(delays, [0.5, 0.9])]

    shift = "mean + 0.5 in one of 3 columns"
    header = ["Sequential test", "Equal rows before", "Rows to reject: median", "90%"]
    print_table(header, (row(*case) for case in [(shift, 0), (shift, 20_000), ("blobs", 0)]))


def run(quick: bool) -> None:
    repeats = 100 if quick else 1000
    selections_on_blobs(repeats)
    block_sizes_on_blobs(repeats // 2)
    columns_on_features(repeats * 2 // 5)
    monitoring(repeats // 10)

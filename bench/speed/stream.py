"""The linear-time tests: throughput, threads, instruction sets, memory and growth."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk

from ..harness import SKIPPED, peak_megabytes, peer, print_table, simd_times, thread_speedup, timed

BANDWIDTH = 1.3
KERNEL = mk.kernels.Gaussian(BANDWIDTH)
CHUNK = 250_000


def uniform(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).random((2, n, d))


def stream(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    state = mk.StreamingMMD(KERNEL)
    for first in range(0, len(x), CHUNK):
        state.update(x[first : first + CHUNK], y[first : first + CHUNK])
    result = state.result()
    return result.statistic, result.stderr


def numpy_stream(x: np.ndarray, y: np.ndarray, chunk: int = 4096) -> tuple[float, float]:
    """Chunks that fit the cache. It checks neither the input nor serial dependence."""

    def k(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        gap = a - b
        return np.exp(np.einsum("ij,ij->i", gap, gap) * (-0.5 / BANDWIDTH**2))

    total = squares = 0.0
    for first in range(0, len(x), chunk):
        a, b = x[first : first + chunk], y[first : first + chunk]
        h = k(a[::2], a[1::2]) + k(b[::2], b[1::2]) - k(a[::2], b[1::2]) - k(a[1::2], b[::2])
        total, squares = total + h.sum(), squares + h @ h
    n = len(x) // 2
    return total / n, np.sqrt((squares - total**2 / n) / (n - 1) / n)


def throughput(n: int, budget: float) -> None:
    def row(d: int) -> list[Any]:
        x, y = uniform(n * 10 // d, d)
        with ThreadPoolExecutor(2) as pool:
            reading = timed(lambda: list(pool.map(np.max, (x, y))), budget)[0]
        ours, found = timed(lambda: stream(x, y), budget)
        theirs, expected = timed(lambda: numpy_stream(x, y), 0)
        np.testing.assert_allclose(found, expected, rtol=1e-7)
        gigabytes = 2 * x.nbytes / 1e9
        share = f"{reading / ours:.0%}"
        return [d, len(x) / ours / 1e6, gigabytes / ours, gigabytes / reading, share, theirs / ours]

    header = ["d", "Million rows/s", "GB/s", "Reading, GB/s", "Share", "Times NumPy"]
    print("One kernel. Targets at d = 10: a share of 50%, and 10 times NumPy.\n")
    print_table(header, map(row, (1, 10, 100)))


JOBS: dict[str, tuple[int, Callable[[np.ndarray, np.ndarray], Any]]] = {
    "StreamingMMD": (1, stream),
    "linear_mmd_test": (1, partial(mk.linear_mmd_test, random_state=0)),
    "block_size=64": (10, partial(mk.linear_mmd_test, block_size=64, random_state=0)),
    "SequentialMMDTest": (100, lambda x, y: mk.SequentialMMDTest(random_state=0).update(x, y)),
}


def prepare(name: str, n: int) -> Callable[[], Any]:
    return partial(JOBS[name][1], *uniform(n, 10))


def scaling(n: int, budget: float) -> None:
    def row(name: str) -> list[Any]:
        rows = n // JOBS[name][0]
        job = prepare(name, rows)
        paths = simd_times(job, budget)
        seconds = min(paths.values())
        growth = seconds / timed(prepare(name, rows // 10), budget)[0]
        shown = ", ".join(f"{path} {1e3 * value:.3g}" for path, value in paths.items())
        memory = (f"{peak_megabytes(prepare, name, size):.0f}" for size in (rows // 10, rows))
        return [name, f"{rows:,}", shown, thread_speedup(job, budget), growth, " → ".join(memory)]

    header = ["d = 10", "Rows", "ms", "Two threads over one", "Time at 10× rows", "Extra MB"]
    print_table(header, map(row, JOBS))


def long_stream(chunks: int) -> Callable[[], None]:
    x, y = uniform(10**6, 1)

    def job() -> None:
        state = mk.StreamingMMD(KERNEL)
        for _ in range(chunks):
            state.update(x, y)
        assert state.result().n_rows == chunks * len(x)

    return job


def flat_memory(chunk_counts: tuple[int, ...]) -> None:
    rows = ([f"{count * 10**6:,}", peak_megabytes(long_stream, count)] for count in chunk_counts)
    print_table(["Rows streamed, d = 1", "Extra MB"], rows)


def small_updates() -> None:
    x, y = uniform(2000, 10)

    def row(make: Callable[[], Any]) -> list[Any]:
        state, start = make(), time.perf_counter()
        for i in range(len(x)):
            state.update(x[i : i + 1], y[i : i + 1])
        return [type(state).__name__, (time.perf_counter() - start) / len(x) * 1e6]

    makers = partial(mk.StreamingMMD, KERNEL), mk.SequentialMMDTest
    print_table(["One row at a time", "µs an update"], map(row, makers))


def on_dask(n: int) -> None:
    """On Dask's threads, in ten chunks a sample."""
    array = peer("dask.array")

    def row(rows: int) -> list[Any]:
        if array is None:
            return [f"{rows:,}", SKIPPED, ""]
        test = partial(mk.linear_mmd_test, random_state=0)
        x, y = uniform(rows, 10)
        lazy = [array.from_array(sample, (rows // 10, -1), name=False) for sample in (x, y)]
        (seconds, found), (direct, expected) = (
            timed(lambda: test(*lazy), 0),
            timed(lambda: test(x, y), 0),
        )
        np.testing.assert_allclose(found.pvalue, expected.pvalue, rtol=1e-6)
        return [f"{rows:,}", seconds, direct]

    print_table(["linear_mmd_test, d = 10", "Dask, s", "In memory, s"], map(row, (n // 10, n)))


def run(quick: bool) -> None:
    n, budget = (200_000, 0.05) if quick else (2_000_000, 0.3)
    throughput(n, 2 * budget)
    scaling(n, budget)
    flat_memory((1, 10) if quick else (10, 1000))
    small_updates()
    on_dask(n)

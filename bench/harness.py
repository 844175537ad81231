"""Timing, memory, repeats and tables, for every benchmark."""

import importlib
import multiprocessing
import platform
import re
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from mmdkit import _core, _runtime

T = TypeVar("T")
SKIPPED = "skipped (not installed)"


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()


def timed(job: Callable[[], T], budget: float = 1.0) -> tuple[float, T]:
    """The best time in seconds over `budget` seconds of runs, and the job's result."""
    time.sleep(0.2)  # lets the previous job's thread pool stop spinning
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
        if time.perf_counter() > deadline:
            return best, result


def thread_speedup(job: Callable[[], Any], budget: float = 1.0) -> float:
    """Time on one thread over time on two."""
    seconds = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            seconds.append(timed(job, budget)[0])
    return seconds[0] / seconds[1]


def simd_times(job: Callable[[], Any], budget: float = 0.5) -> dict[str, float]:
    """Seconds on each instruction set that this CPU has."""
    before, seconds = _core.runtime.active_simd(), {}
    for name in _core.runtime.supported_simd():
        _runtime.select_simd(name)
        seconds[name] = timed(job, budget)[0]
    _runtime.select_simd(before)
    return seconds


def _resident_megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def _measure_memory(prepare: Callable[..., Callable[[], Any]], arguments: Sequence[Any]) -> float:
    job = prepare(*arguments)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident_megabytes("VmRSS")
    job()
    return _resident_megabytes("VmHWM") - before


def peak_megabytes(prepare: Callable[..., Callable[[], Any]], *arguments: Any) -> float:
    """Peak extra memory of the job that `prepare(*arguments)` returns, in a new process (Linux)."""
    if platform.system() != "Linux":
        return float("nan")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_memory, prepare, arguments).result()


def repeat(trial: Callable[[int], T], count: int) -> list[T]:
    """trial(seed) for each seed below `count`, on all cores."""
    return list(Parallel(n_jobs=-1)(delayed(trial)(seed) for seed in range(count)))


def peer(name: str) -> ModuleType | None:
    """Another package's module, or None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()

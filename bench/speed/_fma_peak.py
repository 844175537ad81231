"""Measures the machine's peak rate of fused multiply-adds, with a loop compiled for it."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from mmdkit import _core

_LANES = {"baseline": 2, "avx2": 4, "avx512": 8}
_SOURCE = """
#include <omp.h>
#include <stdio.h>
typedef double Vec __attribute__((vector_size(8 * LANES)));
volatile double one = 1, sink;
int main(void) {
  const long steps = 10000000;
  double best = 0;
  for (int run = 0; run < 20; ++run) {
    const double start = omp_get_wtime();
#pragma omp parallel num_threads(THREADS)
    {
      Vec x = one + (Vec){0}, sums[12];
      for (int i = 0; i < 12; ++i) sums[i] = x * (double)i;
      for (long step = 0; step < steps; ++step)
        for (int i = 0; i < 12; ++i) sums[i] = sums[i] * x + x;
      for (int i = 1; i < 12; ++i) sums[0] += sums[i];
      for (int lane = 0; lane < LANES; ++lane) sink = sums[0][lane];
    }
    const double rate = 12.0 * steps * LANES * THREADS / (omp_get_wtime() - start);
    if (rate > best) best = rate;
  }
  printf("%g", best);
}
"""


def fma_peak() -> float:
    """Multiply-adds a second on the core's threads and vector width; NaN without GCC."""
    if shutil.which("gcc") is None:
        return float("nan")
    sizes = [
        f"-DLANES={_LANES[_core.runtime.active_simd()]}",
        f"-DTHREADS={_core.runtime.thread_count()}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "peak"
        build = ["gcc", "-O3", "-march=native", "-fopenmp", *sizes, "-xc", "-", "-o", program]
        subprocess.run(build, input=_SOURCE, text=True, check=True)
        return float(subprocess.check_output([program]))

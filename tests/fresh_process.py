"""Runs code in an interpreter of its own, for tests that could hang, crash or change a process."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def run_python(code, **variables):
    """Returns what the code printed. The time limit only ends a hang; it measures nothing."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("OMP_NUM_THREADS", "MMDKIT_SIMD")}
    with subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", code],
        cwd=Path(__file__).parents[1],
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.kill()
    assert process.returncode == 0, f"exit {process.returncode}\n{out[-500:]}\n{err[-5000:]}"
    return out


def in_forked_child(function):
    """Whether `function` returns a true value in a forked child, which ends itself if it hangs."""
    if (pid := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(200)
        status = 1
        try:
            status = 0 if function() else 1
        finally:
            os._exit(status)
    return os.waitpid(pid, 0)[1] == 0

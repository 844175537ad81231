"""The instruction set and the threads that the core runs on."""

import atexit
import importlib
import importlib.metadata
import os
import platform
import threading

import joblib

from . import _core
from ._threads import guard_against_forks


def select_simd(name: str) -> None:
    """Route all vector code through one instruction set."""
    supported = _core.runtime.supported_simd()
    if name not in supported:
        raise ValueError(f"MMDKIT_SIMD={name!r} cannot run here; the choices are {supported}")
    _core.runtime.select_simd(importlib.import_module(f"mmdkit._simd_{name}").table)


def show_config() -> None:
    """Print the version, compiler, instruction set and thread count.

    Examples
    --------
    >>> mk.show_config()  # doctest: +ELLIPSIS
    mmdkit: ...
    """
    runtime = _core.runtime
    openmp = runtime.openmp_version()
    lines = {
        "mmdkit": importlib.metadata.version("mmdkit"),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "compiler": runtime.compiler,
        "SIMD": f"{runtime.active_simd()} (supported: {', '.join(runtime.supported_simd())})",
        "OpenMP": openmp or "no; built without OpenMP, so every call uses one thread",
        "threads": runtime.thread_count(),
    }
    for name, value in lines.items():
        print(f"{name}: {value}")


def start() -> None:
    """Set the core up, once, at import."""
    select_simd(os.environ.get("MMDKIT_SIMD") or _core.runtime.supported_simd()[0])
    # OpenMP follows affinity but not container quotas; joblib reads both.
    quota = 2**31 - 1 if os.environ.get("OMP_NUM_THREADS") else joblib.cpu_count()
    _core.runtime.initialise(quota)
    _core.runtime.set_main_thread(threading.main_thread().ident or 0)
    # Whichever thread forks becomes the child's main thread, and so takes its signals.
    os.register_at_fork(after_in_child=lambda: _core.runtime.set_main_thread(threading.get_ident()))
    guard_against_forks()
    atexit.register(_core.runtime.park_daemon_threads)

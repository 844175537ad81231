import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mmdkit as mk
from mmdkit import _core, _runtime
from mmdkit._threads import one_blas_thread
from tests.fresh_process import in_forked_child, run_python
from tests.process.jobs import JOBS

needs_openmp = pytest.mark.skipif(not _core.runtime.openmp_version(), reason="no OpenMP")
COUNT = "import mmdkit; print(mmdkit._core.runtime.thread_count())"


@needs_openmp
@pytest.mark.parametrize("name", JOBS)
def test_same_bits_on_any_thread_count(name):
    call = JOBS[name](30_000 if "Stream" in name or "linear" in name else 1500)
    results = []
    for threads in (1, 2, 5):
        with threadpool_limits(threads):
            results.append(np.asarray(call()).tobytes())
    assert results[0] == results[1] == results[2]


def test_calls_from_several_python_threads():
    calls = [job(400) for job in JOBS.values()]
    pools = threadpool_info()
    expected = [call() for call in calls]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda call: call(), [call for call in calls for _ in range(2)]))
    for i, result in enumerate(found):
        np.testing.assert_array_equal(result, expected[i // 2])
    assert threadpool_info() == pools


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_overlapping_fits_each_limit_blas_and_leave_it_as_it_was():
    def counts():
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "openmp"}

    before, seen = counts(), []
    started, first_ended = threading.Event(), threading.Event()

    def second():
        with one_blas_thread():
            started.set()
            first_ended.wait()
            seen.append(counts())

    with one_blas_thread():
        (thread := threading.Thread(target=second)).start()
        started.wait()
        seen.append(counts())
    restored_in_child = in_forked_child(lambda: counts() == before or _core.runtime.pool_lost())
    first_ended.set()
    thread.join()
    assert seen[0] == seen[1] <= {1}
    assert counts() == before and restored_in_child


@needs_openmp
@pytest.mark.parametrize("threads", [1, 3])
def test_threadpoolctl_sets_the_count(threads, capsys):
    if threads == os.cpu_count():
        pytest.skip("this is the default, which a quota may cap")
    with threadpool_limits(threads, user_api="openmp"):
        mk.show_config()
    assert f"threads: {threads}\n" in capsys.readouterr().out


@needs_openmp
def test_omp_num_threads_overrides_a_quota():
    cpus = str(os.cpu_count())
    assert run_python(COUNT, OMP_NUM_THREADS=cpus, LOKY_MAX_CPU_COUNT="1").strip() == cpus


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity here")
def test_the_default_follows_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin + COUNT).strip() == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux only")
def test_the_default_follows_a_container_quota(tmp_path):
    (quota := tmp_path / "cpu.max").write_text("100000 100000\n")
    code = f"""
import builtins, os.path
real_open, real_exists = open, os.path.exists
moved = lambda path: {str(quota)!r} if path == "/sys/fs/cgroup/cpu.max" else path
builtins.open = lambda path, *args, **options: real_open(moved(path), *args, **options)
os.path.exists = lambda path: real_exists(moved(path))
{COUNT}"""
    assert run_python(code).strip() == "1"


def test_joblib_workers_do_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def count():
        import mmdkit

        return mmdkit._core.runtime.thread_count()

    counts = joblib.Parallel(2)(joblib.delayed(count)() for _ in range(2))
    assert max(counts) <= max(joblib.cpu_count() // 2, 1)


def test_an_unknown_simd_path_is_refused():
    with pytest.raises(ValueError, match=r"MMDKIT_SIMD='sse9'.*baseline"):
        _runtime.select_simd("sse9")

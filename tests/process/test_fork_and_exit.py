import sys
import threading

import numpy as np
import pytest
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_info, threadpool_limits

import mmdkit as mk
from tests.fresh_process import in_forked_child, run_python
from tests.process.jobs import JOBS, normal

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize("name", ["mmd_test", "DeconvolutionMixture", "MMDRegressor"])
def test_a_child_forked_after_us_and_scikit_learn_works(name):
    call = JOBS[name](1000)
    with threadpool_limits(2):
        expected = call()
        KMeans(3, n_init=1, random_state=0).fit(normal(5000, 2)[0])
        assert in_forked_child(
            lambda: (
                np.array_equal(call(), expected)
                and in_forked_child(lambda: np.array_equal(call(), expected))
            )
        )
        np.testing.assert_array_equal(call(), expected)


def test_a_child_forked_after_us_can_use_blas():
    run_python("""
import numpy as np, mmdkit as mk
from tests.fresh_process import in_forked_child
x = np.random.default_rng(0).normal(size=(1000, 300))
mk.mmd2(x, x + 1)
x @ x.T
assert in_forked_child(lambda: (x @ x.T).any())
""")


def test_a_child_can_import_mmdkit_after_its_parent_ran_scikit_learn():
    run_python("""
import numpy as np
from sklearn.cluster import KMeans
from tests.fresh_process import in_forked_child
x = np.random.default_rng(0).normal(size=(3000, 2))
KMeans(3, n_init=1).fit(x)
def child():
    import mmdkit as mk
    return mk.mmd2(x, x + 1) > 0 and mk.DeconvolutionMixture(2).fit(x, err=0.1)
assert in_forked_child(child)
""")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process that it was forked")
@pytest.mark.skipif(not mk._core.runtime.openmp_version(), reason="no OpenMP")
def test_a_child_that_imports_mmdkit_avoids_a_pool_that_its_parent_started():
    pools = [pool["filepath"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    run_python(
        f"""
import ctypes, numpy as np
from tests.fresh_process import in_forked_child
for path in {pools}:
    nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL(path).GOMP_parallel(nothing, None, 2, 0)
def child():
    import mmdkit as mk
    x = np.random.default_rng(0).normal(size=(3000, 5))
    return mk.mmd2(x, x + 1) > 0 and in_forked_child(lambda: mk.mmd2(x, x + 1) > 0)
assert in_forked_child(child)
""",
        OMP_NUM_THREADS="2",
    )


def test_a_child_forked_during_another_thread_s_update_can_use_the_stream():
    stream = mk.StreamingMMD(mk.kernels.Gaussian(1.0))
    x, y = normal(100, 1)
    reading, forked = threading.Event(), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            reading.set()
            forked.wait()
            return x

    thread = threading.Thread(target=stream.update, args=(Slow(), y))
    thread.start()
    reading.wait()
    try:
        assert in_forked_child(lambda: stream.update(x, y).result().n_rows == 100)
    finally:
        forked.set()
        thread.join()


def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_call():
    run_python("""
import threading, numpy as np, mmdkit as mk
x, started = np.random.default_rng(0).normal(size=(1500, 3)), threading.Event()
def work():
    while True:
        mk.mmd2(x, x, mk.kernels.Gaussian(1.0))
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
""")

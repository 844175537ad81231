import inspect
import pickle
import random

import numpy as np

import mmdkit as mk
from tests.entry_points import ENTRIES
from tests.fresh_process import run_python


def global_state():
    tiny, eps = np.array([np.finfo(float).tiny, np.finfo(float).eps])
    return (
        (tiny / 4 * 4).tobytes(),  # zero if subnormals are flushed
        [(sign * (1 + eps * 0.75), sign + sign * eps / 4) for sign in (1, -1)],  # rounding mode
        np.geterr(),
        np.get_printoptions(),
        pickle.dumps(np.random.get_state()),  # noqa: NPY002
        random.getstate(),
    )


def test_import_changes_no_global_state():
    run_python(f"""
import pickle, random, signal, sys, numpy as np
{inspect.getsource(global_state)}
before, handler = global_state(), signal.getsignal(signal.SIGINT)
import mmdkit
for name in mmdkit._core.runtime.supported_simd():
    mmdkit._runtime.select_simd(name)
assert global_state() == before and signal.getsignal(signal.SIGINT) is handler
assert not {{"matplotlib", "dask", "astropy", "polars"}} & set(sys.modules)
""")


def test_calls_change_no_global_state(simd, rng):
    before = global_state()
    for entry in ENTRIES.values():
        entry(**entry.data())
    x, y = rng.normal(size=(2, 200, 1))
    mk.mmd_test(x, y, x_err=0.1, y_err=0.2)  # unseeded, as are those below
    mk.linear_mmd_test(x, y)
    mk.SequentialMMDTest().update(x, y)
    mk.DeconvolutionMixture(1, solver="sgd").fit(x, err=0.1).sample(3)
    assert global_state() == before

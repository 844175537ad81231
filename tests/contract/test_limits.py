"""Past a size limit, a call refuses before it allocates, and names the alternative."""

import contextlib
import dataclasses
import sys
import tracemalloc

import numpy as np
import pytest

import mmdkit as mk
from tests.entry_points import ENTRIES
from tests.fresh_process import run_python

ALL_PAIRS = ["mmd2", "conv_mmd2", "mmd_interval", "conv_mmd_interval", "witness"]
ALL_PAIRS += ["bandwidth_profile"]


@contextlib.contextmanager
def within_bytes(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def refuse(name, rows):
    """Calls an entry point on `rows` rows that take no memory until they are converted."""
    entry = ENTRIES[name]
    data = entry.data(1)
    huge = {k: np.broadcast_to(v.astype("f4"), (rows, *v.shape[1:])) for k, v in data.items()}
    with pytest.raises(ValueError, match=r"limit of [\d,]+.*(linear_mmd_test|mmd2|Dask)"):
        entry(**huge)


CASES = [(name, 10**10) for name in ENTRIES if name != "linear_mmd_test"]
CASES += [(name, 10**8) for name in ENTRIES if name.startswith(("distances.", "kernels."))]
CASES += [(name, 10**8) for name in ALL_PAIRS]


@pytest.mark.parametrize(("name", "rows"), CASES)
def test_refused_before_allocating(name, rows):
    ENTRIES[name](**ENTRIES[name].data())
    with within_bytes(2**24):
        refuse(name, rows)


@pytest.mark.parametrize("name", [name for name in ENTRIES if name.endswith(".fit")])
def test_too_many_columns_are_refused_before_allocating(name):
    entry = dataclasses.replace(ENTRIES[name], d=3000)
    data = entry.data(50)
    with within_bytes(2**25), pytest.raises(ValueError, match=r"^X has .*columns"):
        entry(**data)


def under_a_memory_cap():
    import resource

    x = np.random.default_rng(0).normal(size=(12_000, 2))  # a Gram matrix of 1.15 GB
    expected = mk.mmd2(x, x + 1)
    for entry in ENTRIES.values():
        entry(**entry.data())
    with open("/proc/self/statm") as status:
        cap = int(status.read().split()[0]) * resource.getpagesize() + 2**28
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for case in CASES:
        refuse(*case)
    with pytest.raises(MemoryError):
        mk.kernels.Gaussian(1.0)(x)
    assert mk.mmd2(x, x + 1) == expected
    assert mk.mmd_test(x, x + 1, mk.kernels.Gaussian(1.0), n_permutations=19).pvalue == 0.05


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_under_a_memory_cap():
    run_python(f"from {__name__} import under_a_memory_cap; under_a_memory_cap()")

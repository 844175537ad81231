import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from mmdkit import _core, _runtime

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=_core.runtime.supported_simd())
def simd(request):
    """Runs a test on every instruction set that this CPU has."""
    before = _core.runtime.active_simd()
    _runtime.select_simd(request.param)
    yield request.param
    _runtime.select_simd(before)
